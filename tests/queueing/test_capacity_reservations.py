"""Capacity that is promised to a project from a date, on no host in particular."""

import pytest

from tests.support.api import failure
from tests.support.queue import events, finish, job, nodes, promise, rules_of, seconds_until, start


def shown(api, *fields):
    reservation = api.get("/v1/capacity_reservations/r").json
    return [reservation[field] for field in fields]


@pytest.fixture
def launch(api):
    """Two of three nodes, from 100 s to 1,000 s."""
    api.apply(*nodes(3))
    assert promise(api, "r", job(count=2), starts=100, ends=1000).status_code == 200
    return api


def test_reservation_starts_now_and_holds_against_any_priority(api):
    api.apply(*nodes(2))
    assert seconds_until(api, promise(api, "r", job()).json["starts_at"]) == 0
    start(api, "other", job())

    refused = api.place(job(1, priority=1000), id="refused", run_seconds=1)

    assert (rules_of(refused)[0], shown(api, "state", "left", "short")) == ("capacity_reservation", ["active", [1], 0])
    assert api.post("/v1/history/refused/replay", {}).json["same"]
    assert api.delete("/v1/capacity_reservations/r").status_code == 204
    assert api.place(job()).status_code == 201


def test_reservation_that_cannot_be_promised_is_refused_and_changes_nothing(launch):
    start(launch, "ends", job(), run_seconds=500)

    assert failure(promise(launch, "s", job(), starts=499)) == (409, "no_capacity")
    assert failure(launch.patch("/v1/capacity_reservations/r", {"workloads": [job(count=3)]})) == (409, "no_capacity")
    assert (launch.ids("/v1/capacity_reservations"), shown(launch, "left")) == (["r"], [[2]])
    assert promise(launch, "s", job(), starts=500).status_code == 200


def test_reservations_at_different_times_share_hosts(launch):
    assert failure(promise(launch, "early", job(count=3), ends=101)) == (409, "no_capacity")

    assert promise(launch, "early", job(count=3), ends=100).status_code == 200
    assert promise(launch, "late", job(count=3), starts=1000).status_code == 200
    start(launch, "drawn", job(count=3, project="p"), capacity_reservation="early")


def test_work_that_will_have_ended_may_use_it_before_it_starts(launch):
    assert "capacity_reservation" in rules_of(launch.place(job(count=2), run_seconds=101))
    assert launch.place(job(count=3), run_seconds=100).status_code == 201


def test_work_that_overruns_is_named_as_a_victim_whatever_its_priority(launch):
    start(launch, "for-good", job())
    start(launch, "late", job(priority=1000, movable=False), run_seconds=100)
    launch.clock.advance(100)

    launch.manager.queue.victims.sweep()
    refused = launch.place(job(count=2, project="p"), capacity_reservation="r")

    assert refused.json["victims"] == events(launch, "capacity_reservation.overrun")[0]["workloads"] == ["late-0"]
    assert launch.place(job(count=2, project="p"), capacity_reservation="r", release=["late-0"]).status_code == 201


def test_rest_of_a_host_stays_held_while_work_overruns_there(api):
    api.apply(*nodes(1))
    start(api, "late", job(1), run_seconds=10)
    promise(api, "r", job(), starts=10)
    api.clock.advance(500)

    assert rules_of(api.place(job(1))) == ["capacity_reservation"]


def test_draws_use_it_up_and_give_it_back(launch):
    launch.clock.advance(100)
    start(launch, "other", job())
    start(launch, "first", job(project="p"), capacity_reservation="r")
    assert (shown(launch, "left"), rules_of(launch.place(job(project="p")))[0]) == ([[1]], "capacity_reservation")

    start(launch, "second", job(4, project="p"), capacity_reservation="r")
    assert "1 too few left" in launch.place(job(1, project="p"), capacity_reservation="r").json["message"]

    finish(launch, "first")
    assert (shown(launch, "left"), rules_of(launch.place(job()))[0]) == ([[1]], "capacity_reservation")


def test_workload_that_draws_is_never_a_victim(launch):
    launch.clock.advance(100)
    start(launch, "drawn", job(count=2, project="p"), capacity_reservation="r")

    assert launch.place(job(count=2, priority=9), preempt=True).json["victims"] == []


@pytest.mark.parametrize(
    ("seconds", "workload", "id", "status", "words"),
    [
        (0, job(project="p"), "r", 409, "starts at"),
        (1000, job(project="p"), "r", 409, "ended at"),
        (100, job(project="q"), "r", 422, "workloads[0].project: must be 'p'"),
        (100, job(project="p", cpus=9), "r", 422, "more than any shape"),
        (100, job(project="p"), "absent", 422, "there is no capacity reservation 'absent'"),
    ],
)
def test_draw_that_it_does_not_cover_says_why(launch, seconds, workload, id, status, words):
    launch.clock.advance(seconds)

    reply = launch.place(workload, capacity_reservation=id)

    assert (reply.status_code, words in reply.json["message"]) == (status, True)


def test_it_is_tied_to_no_host(launch):
    for host in ("n00", "n01", "n02"):
        assert launch.place(job(hosts=[host]), dry_run=True).status_code == 200


def test_one_that_is_short_keeps_what_it_has_left(launch):
    for host in ("n00", "n01"):
        launch.patch(f"/v1/hosts/{host}", {"enabled": False})

    assert (shown(launch, "short"), "capacity_reservation" in rules_of(launch.place(job(1)))) == ([1], True)
    assert launch.place({"cpus": 1}).status_code == 201


def test_resize_cannot_take_what_is_reserved(api):
    api.apply(*nodes(1))
    start(api, "vm", {"cpus": 1})
    promise(api, "r", job())

    assert api.place({"resize": "vm-0", "cpus": 56}, dry_run=True).status_code == 200
    assert "capacity_reservation" in rules_of(api.place({"resize": "vm-0", "cpus": 57}))


def test_two_that_fall_short_serve_whoever_draws_first(api):
    api.apply(*nodes(2))
    promise(api, "r", job())
    promise(api, "s", job())
    api.patch("/v1/hosts/n01", {"online": False})

    start(api, "drawn", job(project="p"), capacity_reservation="s")


def test_draw_cannot_take_another_reservations_hosts(api):
    api.apply(*nodes(1, zone="a"), *nodes(1, first=1, zone="b"), zones=[{"id": "a"}, {"id": "b"}])
    promise(api, "r", job(zone="b"))
    promise(api, "s", job(zone="a"))

    assert start(api, "drawn", job(project="p"), capacity_reservation="r") == ["n01"]


def test_reservation_for_a_gang_keeps_one_domain_whole(api):
    api.apply(*nodes(4, per_rack=2))
    promise(api, "r", job(count=2), together={"domain": "rack"})

    assert len({int(start(api, f"j{n}", job(4), policy="spread")[0][1:]) // 2 for n in range(4)}) == 1
    start(api, "gang", job(count=2, project="p"), capacity_reservation="r", together={"domain": "rack"})


def test_it_survives_an_export_and_a_round_trip(launch):
    assert launch.put("/v1/inventory", launch.get("/v1/inventory").json).json["capacity_reservations"]["unchanged"] == 1
    assert launch.put("/v1/capacity_reservations/r", launch.get("/v1/capacity_reservations/r").json).status_code == 200
    assert (
        len(
            events(launch, "capacity_reservation.created", project="p") + events(launch, "capacity_reservation.updated")
        )
        == 1
    )


@pytest.mark.parametrize(
    ("shape", "fields", "field"),
    [
        (job(), {"starts": 10, "ends": 10}, "ends_at"),
        (job(), {"ends": -10}, "ends_at"),
        (job(), {"starts_at": "tomorrow"}, "starts_at"),
        (job(hosts=["n00"]), {}, "workloads[0].hosts"),
        (job(zone="absent"), {}, "workloads[0].zone"),
        (job(project="q"), {}, "workloads[0].project"),
    ],
)
def test_bad_reservation_names_its_field(launch, shape, fields, field):
    assert list(promise(launch, "bad", shape, **fields).json["errors"]) == [field]


@pytest.mark.parametrize(("rack", "status"), [("r0", 409), ("r1", 200)])
def test_promise_does_not_count_on_an_earlier_reservation_changing_hosts(api, rack, status):
    api.apply(*nodes(2, per_rack=1))
    start(api, "running", job(hosts=["n01"]), run_seconds=150)
    assert promise(api, "early", job(), starts=100).status_code == 200

    assert promise(api, "later", job(require_labels={"rack": [rack]}), starts=200).status_code == status


def test_short_work_may_not_push_an_earlier_reservation_onto_the_host_of_a_later_one(api):
    api.apply(*nodes(2, per_rack=1))
    for id, shape, seconds in (("early", job(), 100), ("later", job(require_labels={"rack": ["r0"]}), 200)):
        assert promise(api, id, shape, starts=seconds).status_code == 200

    assert rules_of(api.place(job(hosts=["n01"]), run_seconds=150))[0] == "capacity_reservation"
    assert start(api, "short", job(), run_seconds=150) == ["n00"]
