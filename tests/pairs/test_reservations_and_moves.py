"""Moves, plans and rollouts leave a capacity reservation its capacity, or say that they do not."""

import random

import pytest

from tests.support.api import failure, hosts_of
from tests.support.plans import carry_out, moves_of, plan, stranded_in
from tests.support.queue import job, nodes, promise, rules_of, start
from tests.support.rollouts import Rollout, cordoned


def short(api):
    return api.get("/v1/capacity_reservations/launch").json["short"]


def fleet(api, *gpus_in_use, reserved=1, **fields):
    """Nodes of 8 GPUs, with the workload `vmN` on node N, and a reservation for whole nodes."""
    running = [
        {"id": f"vm{n}", "host": f"n{n:02}", "cpus": gpus, "devices": [{"id": f"g{at}"} for at in range(gpus)]}
        for n, gpus in enumerate(gpus_in_use)
        if gpus
    ]
    api.apply(*nodes(len(gpus_in_use)), workloads=running)
    assert promise(api, "launch", job(count=reserved), **fields).status_code == 200


@pytest.mark.parametrize("starts", [None, 3600])
def test_drain_goes_round_the_host_that_a_reservation_needs(api, starts):
    fleet(api, 2, 4, 0, starts=starts)

    carry_out(api, made := plan(api, "drain", hosts=["n00"], policy="spread"))

    api.patch("/v1/hosts/n00", {"enabled": False})
    assert (moves_of(made), made["newly_short"], short(api)) == ([("vm0", "n01")], {}, 0)


def test_drain_strands_what_fits_only_in_a_reservation_and_names_it(api):
    fleet(api, 6, 4, 0)

    made = plan(api, "drain", hosts=["n00"])

    assert (stranded_in(made), made["optimal"]) == ({"vm0": "capacity_reservation"}, False)
    assert "held by reservation launch" in made["stranded"][0]["message"]


def test_drain_of_a_host_that_a_reservation_needs_says_so_and_is_not_rolled_out(api):
    fleet(api, 2, 0)
    request = {"id": "r", "plan": {"kind": "drain", "hosts": ["n01"]}}

    made, refused = plan(api, "drain", hosts=["n01"]), api.post("/v1/rollouts", request)

    assert (made["newly_short"], failure(refused), cordoned(api)) == ({"launch": 1}, (409, "no_capacity"), [])
    for message in (made["message"], refused.json["message"]):
        assert "the capacity reservation launch would have no place for 1 workload" in message
    api.patch("/v1/hosts/n01", {"enabled": False})
    assert api.post("/v1/rollouts", request).status_code == 201


def test_drain_moves_work_that_will_have_ended_into_a_later_reservation(api):
    api.apply(*nodes(2))
    [host] = start(api, "brief", job(), run_seconds=100)
    promise(api, "launch", job(), starts=100)

    carry_out(api, made := plan(api, "drain", hosts=[host]))

    assert (len(made["moves"]), made["newly_short"], short(api)) == (1, {}, 0)


def test_gang_that_moves_as_one_goes_round_the_rack_that_a_reservation_needs(api):
    api.apply(*nodes(6, per_rack=2))
    hosts = start(api, "gang", job(count=2), together={"domain": "rack"})
    for rack in ("r1", "r2"):
        promise(api, "launch", job(require_labels={"rack": [rack]}))

        made = plan(api, "drain", hosts=hosts)

        targets = {api.get(f"/v1/hosts/{move['to']}").json["labels"]["rack"] for move in made["moves"]}
        assert targets == {"r1", "r2"} - {rack}


def test_move_is_kept_off_a_reservation_and_replays(api):
    fleet(api, 2, 4, 0)

    assert "capacity_reservation" in rules_of(api.place({"move": "vm0", "hosts": ["n02"]}, id="refused"))
    assert hosts_of(api.place({"move": "vm0"}, policy="spread", id="steered")) == ["n01"]
    assert [api.post(f"/v1/history/{id}/replay", {}).json["same"] for id in ("refused", "steered")] == [True, True]


@pytest.mark.parametrize(("gpus", "target", "newly_short"), [(2, "n01", {}), (6, "n02", {"launch": 1})])
def test_workload_of_an_offline_host_takes_a_reservation_only_as_a_last_resort(api, gpus, target, newly_short):
    fleet(api, gpus, 4, 0)
    api.patch("/v1/hosts/n00", {"online": False})

    made = plan(api, "drain", hosts=["n00"], policy="spread")

    assert (moves_of(made), made["newly_short"]) == ([("vm0", target)], newly_short)
    assert hosts_of(api.place({"move": "vm0"}, policy="spread")) == [target]


def test_rebalance_does_not_spread_onto_the_host_that_a_reservation_needs(api):
    api.apply(*nodes(3), workloads=[{"id": f"vm{n}", "host": "n00", "cpus": 10} for n in range(6)])
    promise(api, "launch", {"cpus": 64})

    carry_out(api, made := plan(api, "rebalance"))

    assert (len(made["moves"]), short(api)) == (3, 0)


@pytest.mark.parametrize(("idle_hosts", "freed"), [(0, 1), (1, 2)])
def test_consolidation_frees_only_hosts_that_the_reservations_can_do_without(api, idle_hosts, freed):
    api.apply(*nodes(3 + idle_hosts), workloads=[{"id": f"vm{n}", "host": f"n{n:02}", "cpus": 20} for n in range(3)])
    promise(api, "launch", {"cpus": 40})

    carry_out(api, made := plan(api, "consolidate"))

    for host in made["freed_hosts"]:
        api.patch(f"/v1/hosts/{host}", {"enabled": False})
    assert (len(made["freed_hosts"]), made["newly_short"], short(api)) == (freed, {}, 0)


def test_room_is_made_beside_a_reservation(api):
    fleet(api, 2, 2, 0)

    carry_out(api, made := plan(api, "make_room", workloads=[job()]))

    assert (made["fits_after"], len(made["moves"]), api.place(job()).status_code, short(api)) == (True, 1, 201, 0)


def test_move_waits_for_an_earlier_one_that_gives_a_reservation_its_place(api):
    for seed in range(6):
        chance, hosts = random.Random(seed), nodes(4, gpus=0)
        running = [{"id": f"vm{n}", "host": f"n{n % 2:02}", "cpus": chance.choice([6, 10])} for n in range(12)]
        api.put("/v1/inventory?allow_mass_removal=true", {"workloads": [], "capacity_reservations": []})
        api.clock.advance(600)
        api.apply(*hosts, workloads=running)
        assert promise(api, "launch", {"cpus": 30, "count": 3}).status_code == 200

        carry_out(api, made := plan(api, "rebalance"), chance)

        assert (bool(made["moves"]), short(api)) == (True, 0)


def test_wave_is_smaller_where_a_reservation_needs_the_hosts(api):
    fleet(api, 2, 2, 0, 0, reserved=2)
    rollout = Rollout(api, "maintenance", hosts=["n00", "n01", "n02", "n03"], limits={"max_hosts_down": 4})

    assert {short(api) for _ in rollout.rounds()} == {0}

    assert rollout.show()["state"] == "done"


def test_maintenance_waits_for_a_host_that_a_reservation_needs_and_says_so(api):
    fleet(api, 8, 0)
    rollout, why = Rollout(api, "maintenance", hosts=["n01"]), "Without n01, the capacity reservation launch would"

    standing = rollout.next()

    assert (standing["state"], cordoned(api), rollout.forecast["stuck_hosts"]) == ("blocked", [], ["n01"])
    assert [why in each for each in (*standing["reasons"], *rollout.forecast["warnings"])] == [True, True]
    api.delete("/v1/workloads/vm0")
    assert [step["host"] for step in rollout.drive()] == ["n01"]


def test_reservation_made_during_a_drain_is_kept_by_the_moves_that_were_planned_before(api):
    api.apply(*nodes(2), workloads=[{"id": f"vm{n}", "host": "n00", "cpus": 20} for n in range(3)])
    rollout = Rollout(api, "drain", hosts=["n00"])
    rollout.report(rollout.steps()[0])
    assert promise(api, "launch", {"cpus": 20}).status_code == 200

    assert (len(rollout.drive()), rollout.show()["state"], short(api)) == (1, "blocked", 0)

    assert "held by reservation launch" in rollout.show()["reasons"][0]
    api.delete("/v1/capacity_reservations/launch")
    assert (len(rollout.drive()), rollout.show()["state"]) == (1, "done")


def test_wave_says_that_it_waits_for_a_reserved_move_to_give_a_reservation_its_place(api):
    api.apply(*nodes(3), workloads=[{"id": "vm", "host": "n00", "cpus": 40}])
    move = api.place({"move": "vm", "hosts": ["n01"]}).json["id"]
    promise(api, "launch", {"cpus": 40})
    rollout = Rollout(api, "maintenance", hosts=["n02"])

    standing = rollout.next()

    assert (standing["state"], short(api)) == ("blocked", 0)
    assert standing["reasons"][0].startswith("Until the reserved moves end, the capacity reservation launch")
    api.post(f"/v1/placements/{move}/confirm")
    assert [step["host"] for step in rollout.drive()] == ["n02"]
