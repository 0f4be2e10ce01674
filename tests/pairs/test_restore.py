"""What was under way when the backup was taken: queued requests, events and rollouts."""

import pytest

from tests.support.api import Api, backup_of, failure, restore_into
from tests.support.events import Consumer, rebuilt
from tests.support.queue import DAY, events, job, nodes, placement, promise, settle, start, states, submit
from tests.support.rollouts import Rollout, cordoned, fill


@pytest.fixture
def restore(api, tmp_path):
    """Gives a replica on a restored copy, some time after the backup."""
    started = []

    def restore(backup, after_seconds=1):
        api.clock.advance(after_seconds)
        restore_into(url := f"sqlite:///{tmp_path}/restored.db", backup, api.clock)
        started.append(Api(url, api.clock))
        settle(started[0])
        return started[0]

    yield restore
    for replica in started:
        replica.manager.stop()


@pytest.fixture
def restored(api, restore):
    """At the backup, `first` was pending on the only node and `next` waited. The reservation has lapsed since."""
    api.apply(*nodes(1))
    api.place(job(), id="first", ttl_seconds=60)
    submit(api, "next", job())
    return restore(backup_of(api), after_seconds=3600)


def running(id):
    return {"id": id, "host": "n00", "cpus": 8, "devices": [{"id": f"g{n}"} for n in range(8)]}


def test_request_from_the_backup_waits_ten_minutes_for_the_inventory_and_says_so(restored):
    assert "The ledger was restored, so it waits until" in restored.get("/v1/queue").json["items"][0]["message"]

    for seconds, state in ((599, "queued"), (1, "confirmed")):
        restored.clock.advance(seconds)
        settle(restored)
        assert states(restored, "next") == [state]


def test_request_from_the_backup_is_not_admitted_onto_a_forgotten_workload(restored):
    restored.apply(workloads=[running("first-0")])
    restored.clock.advance(600)
    settle(restored)

    assert (states(restored, "next"), restored.ids("/v1/hosts?overcommitted=true")) == (["queued"], [])


def test_request_that_started_after_the_backup_does_not_start_again(restored):
    restored.apply(workloads=[running("next-0")])
    restored.delete("/v1/workloads/next-0")
    restored.clock.advance(600)
    settle(restored)

    assert (states(restored, "next"), restored.ids("/v1/workloads")) == (["released"], [])
    assert "it started after the backup" in events(restored, "placement.released")[0]["message"]


def test_request_queued_after_the_restore_is_not_paused(restored):
    start(restored, "new", job())
    submit(restored, "later", job())

    restored.delete("/v1/placements/new")
    settle(restored)

    assert states(restored, "next", "later") == ["queued", "confirmed"]


def test_queue_keeps_its_order_its_retries_and_its_deadlines(api, restore):
    api.apply(*nodes(1))
    start(api, "running", job())
    for id, priority, seconds in (("old", 0, DAY), ("urgent", 1, DAY), ("brief", 0, 10), ("new", 0, DAY)):
        submit(api, id, job(priority=priority), queue_seconds=seconds)

    restored = restore(backup_of(api), after_seconds=10)

    assert (restored.ids("/v1/queue"), states(restored, "brief")) == (["urgent", "old", "new"], ["expired"])
    assert submit(restored, "old", job(priority=0), queue_seconds=DAY) == placement(restored, "old")


def test_consumer_lists_again_and_then_sees_each_admission_once(api, restore):
    api.apply(*nodes(2))
    promise(api, "launch", job())
    start(api, "running", job())
    submit(api, "next", job())
    stale, restored = Consumer(api).cursor, restore(backup_of(api))
    assert failure(Consumer(restored, stale).ask()) == (410, "cursor_expired")
    consumer = Consumer(restored, restored.get("/v1/queue").headers["X-Event-Cursor"])

    restored.delete("/v1/capacity_reservations/launch")
    restored.clock.advance(600)
    settle(restored)

    assert consumer.told(kind="placement") == [("placement.confirmed", "next")]
    kept = rebuilt(restored.get("/v1/events").json["items"])
    assert sorted(id for noun, id in kept if noun != "host") == ["next-0", "running-0"]


def test_rollout_is_paused_and_takes_the_moves_made_since_from_the_inventory(api, restore):
    fill(api, hosts=2)
    [step], backup = (rollout := Rollout(api, "drain", hosts=["h1"])).steps(), backup_of(api)

    rollout.api = restored = restore(backup)

    assert (failure(rollout.claim(step)), cordoned(restored)) == ((409, "paused"), ["h1"])
    restored.apply(workloads=[{"id": id, "host": "h2", "cpus": 1, "memory_mib": 8192} for id in ("h1-0", "h1-1")])
    assert rollout.post("resume", {}).status_code == 200
    assert (rollout.drive(), rollout.show()["state"]) == ([], "done")
