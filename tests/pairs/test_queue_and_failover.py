"""The queue beside rollouts, moves in flight, and a zone's `failover_domain`."""

import pytest

from tests.support.plans import plan
from tests.support.queue import finish, job, nodes, placement, rules_of, settle, start, states, submit
from tests.support.rollouts import Rollout, pending

GUARDED = [{"id": "z", "failover_domain": "host"}]


def test_request_waits_while_maintenance_has_its_spare_host_down(api):
    api.apply(*nodes(2, zone="z"), zones=GUARDED)
    rollout = Rollout(api, "maintenance", hosts=["n00"])
    service = rollout.until_service()

    assert submit(api, "vm", job())["waiting_for"][0]["rule"] == "failover"

    rollout.report(service)
    settle(api)
    assert states(api, "vm") == ["confirmed"]


def test_request_that_no_failover_could_ever_restart_is_not_queued(api):
    api.apply(*nodes(2, zone="z"), zones=GUARDED)

    assert "failover" in rules_of(api.place(job(count=2), gang=True, queue_seconds=60))


def test_queue_leaves_maintenance_the_spare_capacity_and_the_zone_ends_safe(api):
    api.apply(*(hosts := nodes(4, zone="z")), zones=GUARDED)
    ids = [f"job{n}" for n in range(8)]
    for id in ids:
        submit(api, id, job(4))
    rollout = Rollout(api, "maintenance", zone="z")

    for _ in rollout.rounds():
        settle(api)
    settle(api)

    assert (rollout.show()["progress"]["hosts_done"], plan(api, "failover")["safe"]) == (len(hosts), True)
    assert states(api, *ids) == ["confirmed"] * 6 + ["queued"] * 2


def test_head_does_not_count_on_a_host_that_a_drain_has_cordoned(api):
    api.apply(*nodes(3))
    [first], [second] = (start(api, id, job(), run_seconds=seconds) for id, seconds in (("a", 100), ("b", 200)))
    submit(api, "head", job(count=2))

    Rollout(api, "drain", hosts=[first]).drive()
    settle(api)

    assert {first, second} & set(api.get("/v1/queue").json["items"][0]["set_aside"]) == {second}
    finish(api, "a", "b")
    assert first not in {each["host"] for each in placement(api, "head")["workloads"]}


def test_gang_in_one_rack_is_admitted_only_where_another_rack_could_restart_it(api):
    api.apply(*nodes(4, per_rack=2, zone="z"), zones=[{"id": "z", "failover_domain": "rack"}])
    start(api, "small", job(1))
    assert submit(api, "gang", job(count=2), together={"domain": "rack"})["state"] == "queued"

    finish(api, "small")

    assert (states(api, "gang"), plan(api, "failover", domain="rack")["safe"]) == (["confirmed"], True)


@pytest.mark.parametrize("together", [{"domain": "host"}, {"domain": "rack"}, {"domain": "rack", "strict": False}])
def test_guarded_zone_takes_new_work_after_a_gang_has_ended(api, together):
    api.apply(*nodes(4, per_rack=2, zone="z"), zones=GUARDED)
    start(api, "gang", job(2, count=2), together=together)
    start(api, "beside", job(1))

    finish(api, "gang")

    assert len(start(api, "next", job(count=2))) == 2


@pytest.mark.parametrize("is_started", [False, True])
def test_victim_with_a_move_in_flight_frees_its_target_and_ends_its_step(api, is_started):
    api.apply(*nodes(2))
    [host] = start(api, "low", job())
    rollout = Rollout(api, "drain", hosts=[host])
    [step] = rollout.steps()
    if is_started:
        rollout.claim(step)

    victims = api.place(job(priority=1), preempt=True).json["victims"]

    assert (victims, start(api, "high", job(priority=1), release=victims)) == (["low-0"], [step["to"]])
    assert (rollout.next()["state"], pending(api), rollout.report(step)["state"]) == ("done", 0, "cancelled")
