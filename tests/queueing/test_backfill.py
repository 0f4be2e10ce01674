"""Capacity is set aside for the head of a line, and others go ahead only if they do not delay it."""

import random

import pytest

from tests.support.builders import GIB
from tests.support.queue import (
    DAY,
    finish,
    job,
    nodes,
    placement,
    promise,
    rules_of,
    seconds_until,
    settle,
    start,
    states,
    submit,
)


@pytest.fixture
def waiting(api):
    """One of two nodes is free, and the head needs both. The other is free in 100 s."""
    api.apply(*nodes(2))
    start(api, "running", job(), run_seconds=100)
    submit(api, "head", job(count=2, priority=5), run_seconds=1000)
    return api


@pytest.mark.parametrize("run_seconds", [None, 600])
def test_large_gang_starts_though_small_jobs_keep_coming(api, run_seconds):
    chance, timed = random.Random(1), {"run_seconds": run_seconds}
    api.apply(*nodes(64))
    running = [f"old-{n}" for n in range(128)]
    for id in running:
        start(api, id, job(4), **timed)
    submit(api, "gang", job(count=8, priority=100), gang=True)
    chance.shuffle(running)

    later = []

    while running and states(api, "gang") == ["queued"]:
        later.append(api.place(job(4), confirm=True, **timed).status_code)
        api.clock.advance(1)
        finish(api, running.pop())

    assert states(api, "gang") == ["confirmed"]
    assert later.count(201) > 50


@pytest.mark.parametrize(("run_seconds", "state"), [(100, "confirmed"), (101, "queued"), (None, "queued")])
def test_request_goes_ahead_only_if_it_ends_before_the_head_can_start(waiting, run_seconds, state):
    assert submit(waiting, "small", job(1), run_seconds=run_seconds)["state"] == state


def test_request_goes_ahead_on_what_the_head_does_not_need(waiting):
    assert submit(waiting, "cpus", {"cpus": 56, "count": 2})["state"] == "confirmed"
    assert submit(waiting, "more", {"cpus": 1})["state"] == "queued"

    finish(waiting, "running")

    assert states(waiting, "head") == ["confirmed"]


def test_request_takes_a_host_that_is_set_aside_if_the_head_has_another_in_time(api):
    api.apply(*nodes(3))
    start(api, "running", job(count=2, hosts=["n01", "n02"]), run_seconds=100)
    submit(api, "head", job(count=2))

    assert submit(api, "long", job())["workloads"][0]["host"] == "n00"


def test_shortest_goes_ahead_first(api):
    api.apply(*nodes(2))
    start(api, "long", job(), run_seconds=100)
    start(api, "short", job())
    submit(api, "head", job(count=2))
    for seconds in (90, 30, 60):
        submit(api, f"runs-{seconds}", job(), run_seconds=seconds)

    finish(api, "short")

    assert states(api, "runs-90", "runs-30", "runs-60") == ["queued", "confirmed", "queued"]


def test_set_aside_binds_a_request_that_does_not_queue_only_at_a_lower_priority(waiting):
    refused = waiting.place(job(1, priority=4), id="low")
    assert rules_of(refused)[0] == "queue"
    assert "set aside for head in the queue. Work whose run_seconds end by" in refused.json["message"]

    assert waiting.place(job(1, priority=4), run_seconds=100).status_code == 201
    assert waiting.place(job(1, priority=5)).status_code == 201


def test_decision_that_a_set_aside_steered_replays_after_the_queue_has_emptied(waiting):
    waiting.apply(*nodes(1, first=2, gpus=0, cpus=60))
    assert start(waiting, "steered", {"cpus": 60}, policy="spread") == ["n02"]
    waiting.place(job(1), id="refused")
    finish(waiting, "running", "head")

    assert [waiting.post(f"/v1/history/{id}/replay", {}).json["same"] for id in ("steered", "refused")] == [True, True]
    assert waiting.get("/v1/history/refused/hosts/n01").json["shortfalls"][0]["rule"] == "queue"


def test_set_aside_never_binds_a_move_or_a_resize(waiting):
    start(waiting, "vm", {"cpus": 1, "hosts": ["n01"]})

    assert waiting.place({"resize": "vm-0", "cpus": 64}, dry_run=True).status_code == 200
    assert waiting.place({"move": "running-0"}).status_code == 201


def test_capacity_plan_leaves_out_what_is_set_aside(waiting):
    counts = [waiting.post("/v1/plans", {"kind": "capacity", "workload": job(1, priority=each)}) for each in (0, 5)]

    assert [each.json["fits"] for each in counts] == [0, 8]


def test_without_run_times_every_freed_device_that_the_head_can_use_is_kept(api):
    api.apply(*nodes(4))
    for n in range(32):
        start(api, f"j{n}", job(1, hosts=[f"n{n % 4:02}"]))
    assert submit(api, "head", job(1, count=4))["estimated_start"] is None
    submit(api, "small", job(1), run_seconds=1)

    finish(api, "j0", "j1", "j2")
    assert states(api, "head", "small") == ["queued", "queued"]

    finish(api, "j3")
    assert states(api, "head", "small") == ["confirmed", "queued"]


def test_without_run_times_only_the_nearest_hosts_drain(api):
    api.apply(*nodes(3))
    for host, gpus in (("n00", 6), ("n01", 2), ("n02", 5)):
        start(api, host, job(1, count=gpus, hosts=[host]))
    submit(api, "head", job())

    started = submit(api, "small", job(1, count=5))

    assert {each["host"] for each in started["workloads"]} == {"n00", "n02"}
    assert (submit(api, "more", job(1))["state"], api.get("/v1/queue").json["items"][0]["set_aside"]) == (
        "queued",
        ["n01"],
    )


def test_work_that_takes_nothing_that_the_head_lacks_does_not_move_the_set_aside(api):
    api.apply(*nodes(2))
    start(api, "running", job(count=2))
    submit(api, "head", job(priority=1))

    start(api, "vm", {"cpus": 1, "hosts": ["n01"]})
    settle(api)

    assert api.get("/v1/queue").json["items"][0]["set_aside"] == ["n01"]


def test_hosts_on_which_nothing_ends_are_given_up_for_others(api):
    api.apply(*nodes(2))
    start(api, "for-years", job(1, hosts=["n00"]))
    start(api, "batch", job(1, count=8, hosts=["n01"]))
    submit(api, "head", job())
    assert submit(api, "small", job(1))["state"] == "queued"

    api.clock.advance(3600)
    settle(api)

    assert (api.get("/v1/queue").json["items"][0]["set_aside"], states(api, "small")) == (["n01"], ["confirmed"])


def test_gang_that_must_be_together_drains_one_domain(api):
    api.apply(*nodes(4, per_rack=2))
    for host in ("n01", "n02", "n03"):
        start(api, host, job(hosts=[host]))
    submit(api, "head", job(count=2), together={"domain": "rack"})
    submit(api, "small", job())

    finish(api, "n02")
    assert [each["host"] for each in placement(api, "small")["workloads"]] == ["n02"]

    finish(api, "n01")
    assert {each["host"] for each in placement(api, "head")["workloads"]} == {"n00", "n01"}


def test_lines_that_want_other_hosts_have_a_head_each(api):
    api.apply(*nodes(2, zone="a"), *nodes(2, first=2, zone="b"), zones=[{"id": "a"}, {"id": "b"}])
    for zone, seconds in (("a", 100), ("b", 200)):
        start(api, zone, job(zone=zone), run_seconds=seconds)
        assert seconds_until(api, submit(api, f"head-{zone}", job(count=2, zone=zone))["estimated_start"]) == seconds

    assert submit(api, "small", job(zone="b"))["state"] == "queued"


def test_head_that_wants_one_host_leaves_a_gang_behind_it_its_set_aside(api):
    api.apply(*nodes(3))
    start(api, "endless", job(hosts=["n00"]))
    start(api, "running", job(), run_seconds=100)
    submit(api, "pinned", job(hosts=["n00"], priority=101))

    assert seconds_until(api, submit(api, "gang", job(count=2, priority=100))["estimated_start"]) == 100
    assert submit(api, "small", job())["state"] == "queued"

    finish(api, "running")
    assert states(api, "pinned", "gang", "small") == ["queued", "confirmed", "queued"]


def test_head_does_not_wait_for_a_head_behind_it_that_wants_its_host_too(api):
    api.apply(*nodes(2))
    start(api, "running", job(count=2), run_seconds=100)
    submit(api, "pinned", job(hosts=["n00"]))
    submit(api, "gang", job(count=2))

    finish(api, "running")

    assert states(api, "pinned", "gang") == ["confirmed", "queued"]


def test_request_that_waits_for_its_quota_holds_nobody_up(api):
    api.apply(*nodes(2), quotas=[{"id": "q", "project": "p", "devices": 8}])
    start(api, "own", job(project="p"), run_seconds=DAY)
    assert submit(api, "over", job(project="p", priority=9))["waiting_for"][0]["rule"] == "quota"

    assert submit(api, "other", job(project="other"))["state"] == "confirmed"


def test_shared_storage_that_the_head_needs_is_kept_too(api):
    api.apply(*nodes(3, storages=["ceph"]), storages=[{"id": "ceph", "capacity_mib": 100 * GIB}])
    start(api, "running", job(count=2), run_seconds=100)
    submit(api, "head", job(count=2, disks=[{"size_mib": 40 * GIB}]))

    assert submit(api, "large", {"cpus": 1, "disks": [{"size_mib": 21 * GIB}]})["state"] == "queued"
    assert submit(api, "small", {"cpus": 1, "disks": [{"size_mib": 20 * GIB}]})["state"] == "confirmed"


def test_long_search_is_bound_like_a_short_one(waiting):
    assert "queue" in rules_of(waiting.place({"cpus": 0.05, "count": 2400}))
    assert waiting.place({"cpus": 0.05, "count": 2240}).status_code == 201


def test_head_of_one_line_does_not_wait_for_the_shared_storage_of_a_head_behind_it(api):
    hosts = [*nodes(1, zone="a", storages=["ceph"]), *nodes(1, first=1, zone="b", storages=["ceph"])]
    api.apply(*hosts, zones=[{"id": "a"}, {"id": "b"}], storages=[{"id": "ceph", "capacity_mib": 100 * GIB}])
    start(api, "running", job(count=2), run_seconds=100)
    for zone in "ab":
        submit(api, zone, job(zone=zone, disks=[{"size_mib": 60 * GIB}]))

    finish(api, "running")

    assert states(api, "a", "b") == ["confirmed", "queued"]


def test_backfill_does_not_take_a_heads_storage_because_a_smaller_head_behind_it_would_still_fit(api):
    hosts = [*nodes(1, zone="a", storages=["ceph"]), *nodes(1, first=1, zone="b", storages=["ceph"])]
    api.apply(*hosts, zones=[{"id": "a"}, {"id": "b"}], storages=[{"id": "ceph", "capacity_mib": 100 * GIB}])
    start(api, "running", job(count=2), run_seconds=100)
    for zone, gib in (("a", 90), ("b", 30)):
        submit(api, zone, job(zone=zone, disks=[{"size_mib": gib * GIB}]))

    assert submit(api, "small", {"cpus": 1, "disks": [{"size_mib": 20 * GIB}]})["state"] == "queued"


def test_gang_is_no_head_while_any_of_its_shapes_wants_the_hosts_of_a_head_before_it(api):
    api.apply(*nodes(1, zone="a"), *nodes(1, first=1, zone="b"), zones=[{"id": "a"}, {"id": "b"}])
    start(api, "running", job(count=2), run_seconds=100)
    submit(api, "first", job(zone="a"))
    submit(api, "gang", job(zone="b"), job(zone="a"))
    assert [each["set_aside"] for each in api.get("/v1/queue").json["items"]] == [["n00"], None]

    finish(api, "running")

    assert states(api, "first", "gang") == ["confirmed", "queued"]


def test_head_keeps_its_start_when_only_its_quota_is_left_in_its_way(api):
    api.apply(*nodes(2, zone="a"), zones=[{"id": "a"}], quotas=[{"id": "q", "project": "p", "zone": "a", "cpus": 16}])
    start(api, "own", {"cpus": 1, "project": "p"}, run_seconds=100)
    start(api, "running", job(), run_seconds=50)
    submit(api, "head", job(count=2, project="p", priority=1))
    submit(api, "long", job(count=2))

    finish(api, "running")

    assert (states(api, "long"), seconds_until(api, placement(api, "head")["estimated_start"])) == (["queued"], 100)


def test_request_goes_ahead_though_one_like_it_would_take_the_quota_that_the_head_needs(api):
    api.apply(*nodes(2), quotas=[{"id": "q", "project": "p", "cpus": 16}])
    start(api, "running", job(), run_seconds=100)
    start(api, "cpus", {"cpus": 56}, {"cpus": 64})
    submit(api, "head", job(count=2, project="p", priority=1))
    for project in ("p", "other"):
        submit(api, project, {"cpus": 1, "project": project}, run_seconds=200 + len(project))

    finish(api, "cpus")

    assert states(api, "p", "other") == ["queued", "confirmed"]


def test_head_that_would_run_into_a_capacity_reservation_starts_when_that_ends(api):
    api.apply(*nodes(3))
    promise(api, "r", job(count=2), starts=100, ends=1000)
    assert seconds_until(api, submit(api, "head", job(count=2), run_seconds=200)["estimated_start"]) == 1000

    api.clock.advance(1000)
    settle(api)

    assert (states(api, "head"), api.get("/v1/capacity_reservations/r").json["state"]) == (["confirmed"], "ended")


@pytest.mark.parametrize("run_time", [{"run_seconds": 100}, {}])
def test_head_s_set_aside_names_none_of_a_reservation_s_hosts(api, run_time):
    api.apply(*nodes(1), *nodes(1, gpus=0, first=1))
    start(api, "running", job(), **run_time)
    assert promise(api, "r", {"cpus": 60}).status_code == 200

    submit(api, "head", job(count=2, gpus=4))
    settle(api)

    assert api.get("/v1/queue").json["items"][0]["set_aside"] == ["n00"]
