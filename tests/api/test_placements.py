from datetime import datetime

from tests.support.api import failure, hosts_of
from tests.support.builders import GIB, gpu, gpus, host, vm


def test_placement_answers_with_hosts_and_devices_in_request_order(api):
    api.apply(host("gpu-host", devices=gpus(2)), host("plain"))

    reply = api.place(vm(count=2, cpus=8, devices=[gpu()]), vm(id="head", cpus=2), id="train", ttl_seconds=60)

    assert (reply.status_code, reply.json["state"]) == (201, "pending")
    assert reply.json["workloads"] == [
        {"id": "train-0", "host": "gpu-host", "devices": [{"id": "gpu0", "share": 1}]},
        {"id": "train-1", "host": "gpu-host", "devices": [{"id": "gpu1", "share": 1}]},
        {"id": "head", "host": "plain"},
    ]
    assert datetime.fromisoformat(reply.json["expires_at"]).timestamp() == api.clock.now_seconds + 60
    assert api.get("/v1/placements/train").json == reply.json


def test_confirming_turns_pending_into_used_once(api):
    api.apply(host("h1"))
    api.place(vm(memory_mib=GIB), id="p")
    assert (api.usage("h1")["pending"], api.usage("h1")["used"]) == (GIB, 0)

    replies = [api.post("/v1/placements/p/confirm") for _ in range(2)]
    api.clock.advance(3600)

    assert [(each.status_code, each.json["state"]) for each in replies] == [(200, "confirmed")] * 2
    assert (api.usage("h1")["pending"], api.usage("h1")["used"]) == (0, GIB)


def test_confirm_flag_skips_the_pending_state(api):
    api.apply(host("h1"))

    reply = api.place(vm(memory_mib=GIB), confirm=True)

    assert (reply.json["state"], reply.json["expires_at"], api.usage("h1")["used"]) == ("confirmed", None, GIB)


def test_releasing_twice_frees_once(api):
    api.apply(host("h1"))
    api.place(vm(memory_mib=GIB), id="kept")
    api.place(vm(memory_mib=GIB), id="gone")

    statuses = [api.delete(path).status_code for path in ["/v1/placements/gone", "/v1/workloads/gone-0"] * 2]

    assert (statuses, api.usage("h1")["pending"]) == ([204] * 4, GIB)
    assert api.get("/v1/placements/gone").json["state"] == "released"
    assert failure(api.post("/v1/placements/gone/confirm")) == (409, "released")


def test_releasing_a_placement_again_spares_the_next_owner_of_its_workload_id(api):
    api.apply(host("h1"))
    api.place(vm(id="vm"), id="first")
    api.delete("/v1/placements/first")
    api.place(vm(id="vm"), id="second")

    api.delete("/v1/placements/first")

    assert api.get("/v1/placements/second").json["state"] == "pending"


def test_room_is_free_from_the_moment_of_expiry_for_readers_too(api):
    api.apply(host("h1", memory_mib=8 * GIB))
    api.place(vm(id="vm", memory_mib=8 * GIB), id="p", ttl_seconds=60)
    api.clock.advance(59)
    assert api.usage("h1")["free"] == 0

    api.clock.advance(1)

    assert api.usage("h1")["free"] == 8 * GIB
    assert api.get("/v1/placements/p").json["state"] == "expired"
    assert (api.ids("/v1/workloads"), api.get("/v1/workloads/vm").status_code) == ([], 404)
    assert api.place(vm(id="vm", memory_mib=8 * GIB), dry_run=True).status_code == 200


def test_late_confirmation_conflicts_and_a_late_arrival_flags_the_host(api):
    api.apply(host("h1", memory_mib=8 * GIB))
    api.place(vm(id="a", memory_mib=8 * GIB), id="A", ttl_seconds=1)
    api.clock.advance(2)
    assert api.place(vm(memory_mib=8 * GIB), id="B").status_code == 201

    assert failure(api.post("/v1/placements/A/confirm")) == (409, "expired")
    api.apply(workloads=[vm(id="a", host="h1", memory_mib=8 * GIB)])

    assert api.get("/v1/hosts/h1").json["overcommitted"] is True


def test_expiry_frees_only_the_workloads_that_are_still_pending(api):
    api.apply(host("h1"))
    api.place(vm(count=2, memory_mib=GIB), id="p", ttl_seconds=10)
    api.apply(workloads=[vm(id="p-0", host="h1", memory_mib=GIB)])
    assert api.get("/v1/placements/p").json["state"] == "pending"

    api.clock.advance(10)
    api.manager.expire.sweep()

    shown = api.get("/v1/placements/p").json
    assert (shown["state"], [each.get("state") for each in shown["workloads"]]) == ("confirmed", [None, "expired"])
    assert (api.usage("h1")["used"], api.usage("h1")["pending"]) == (GIB, 0)


def test_retry_gets_the_first_assignment_and_its_present_state(api):
    api.apply(host("h1"), host("h2"))
    first = api.place(vm(cpus=4), id="p")
    api.post("/v1/placements/p/confirm")

    again = api.place(vm(count=1, cpus=4.0), policy="balanced", ttl_seconds=1800, id="p")

    assert (again.status_code, again.json["state"]) == (200, "confirmed")
    assert again.json["workloads"] == first.json["workloads"]
    assert api.ids("/v1/workloads") == ["p-0"]
    assert api.ids("/v1/history") == ["p"]


def test_retry_of_a_placement_that_holds_nothing_says_how_it_ended(api):
    api.apply(host("h1"))
    api.place(vm(), id="expired", ttl_seconds=1)
    api.place(vm(), id="released")
    api.delete("/v1/placements/released")
    api.clock.advance(1)

    assert failure(api.place(vm(), id="expired", ttl_seconds=1)) == (409, "expired")
    assert failure(api.place(vm(), id="released")) == (409, "released")


def test_id_in_use_is_a_conflict(api):
    api.apply(host("h1"), workloads=[vm(id="running", host="h1")])
    api.place(vm(cpus=1), id="p")

    assert failure(api.place(vm(cpus=2), id="p")) == (409, "id_conflict")
    assert failure(api.place(vm(id="other"), id="p", dry_run=True)) == (409, "id_conflict")
    assert failure(api.place(vm(id="p-0"))) == (409, "id_conflict")
    assert failure(api.place(vm(id="running"), dry_run=True)) == (409, "id_conflict")
    assert api.ids("/v1/history") == ["p"]


def test_refused_id_may_try_again_and_history_shows_the_latest_attempt(api):
    assert failure(api.place(vm(cpus=1), id="p")) == (409, "no_capacity")
    assert api.get("/v1/placements/p").status_code == 404
    api.apply(host("h1"))

    assert api.place(vm(cpus=1), id="p").status_code == 201
    assert api.get("/v1/history/p").json["outcome"] == "placed"


def test_dry_run_counts_what_fits_and_holds_nothing(api):
    api.apply(host("h1", memory_mib=3 * GIB))

    replies = [api.place(vm(count=5, memory_mib=GIB), id="p", dry_run=True) for _ in range(2)]

    assert [(each.status_code, each.json["fits"], each.json["reasons"][0]["rule"]) for each in replies] == [
        (409, 3, "memory")
    ] * 2
    assert api.place(vm(count=3, memory_mib=GIB), id="p", dry_run=True).status_code == 200
    assert api.usage("h1")["free"] == 3 * GIB
    assert api.place(vm(count=3, memory_mib=GIB), id="p").status_code == 201


def test_best_effort_names_those_left_out_and_why(api):
    api.apply(host("h1", cpus=2))

    reply = api.place(vm(count=3, cpus=1), id="p", best_effort=True)

    assert (reply.status_code, hosts_of(reply), reply.json["unplaced"]) == (201, ["h1", "h1"], ["p-2"])
    assert reply.json["reasons"][0]["rule"] == "cpus"
    assert failure(api.place(vm(count=3, cpus=1), best_effort=True)) == (409, "no_capacity")


def test_refusal_shows_the_arithmetic_of_the_nearest_miss(api):
    api.apply(
        host("h1", memory_mib=66 * GIB, reserved_memory_mib=2 * GIB, memory_ratio=2, held_memory_mib=16 * GIB),
        workloads=[vm(id="running", host="h1", memory_mib=96 * GIB)],
    )
    api.place(vm(memory_mib=4 * GIB))

    refusal = api.place(vm(memory_mib=16 * GIB)).json

    arithmetic = {"total": 128, "reserved": 2, "held": 16, "used": 96, "pending": 4, "free": 12, "wanted": 16}
    assert refusal["near_misses"][0]["shortfalls"] == [
        {"rule": "memory", "unit": "mib", "ratio": 2} | {name: gib * GIB for name, gib in arithmetic.items()}
    ]
    assert "h1 is short of memory (wanted 16 GiB, free 12 GiB)" in refusal["message"]


def test_unknown_placement_is_not_found(api):
    replies = [api.get("/v1/placements/x"), api.delete("/v1/placements/x"), api.post("/v1/placements/x/confirm")]

    assert {failure(reply) for reply in replies} == {(404, "not_found")}
