"""The queue in the ledger: what the audit finds wrong with it, and its way through a backup."""

import msgspec
import pytest
from msgspec.structs import replace

from scheduler.audit.run import audit
from scheduler.store import tables
from scheduler.store.queries import bookings, placements
from scheduler.store.transaction import write
from tests.support.api import Api, backup_of, restore_into
from tests.support.queue import finish, in_seconds, job, nodes, rules_of, start, states, submit

pytestmark = pytest.mark.parametrize("database_kind", ["sqlite"])


@pytest.fixture
def api(api):
    api.apply(*nodes(2))
    start(api, "gang", job(), run_seconds=100, together={"domain": "rack"})
    submit(api, "head", job(count=2), run_seconds=100)
    return api


def findings(api):
    return [(each.problem, each.collection, each.id) for each in audit(api.manager.database).findings]


def lose_the_queue(transaction):
    transaction.execute(tables.inventory.delete().where(tables.inventory.c.collection == "queue"))


def lose_the_placement(transaction):
    placements.delete(transaction, ["head"])


def end_only_the_placement(transaction):
    placements.replace(transaction, [replace(placements.by_ids(transaction, ["head"])["head"], queue_state="expired")])


def assign_it_hosts(transaction):
    found = placements.by_ids(transaction, ["head", "gang"])
    placements.replace(transaction, [replace(found["head"], workloads=found["gang"].workloads)])


def book_it_a_workload(transaction):
    booking = replace(bookings.by_ids(transaction, ["gang-0"])["gang-0"], placement="head")
    transaction.execute(tables.workloads.update().values(placement="head", body=msgspec.json.encode(booking)))


def lose_the_gang(transaction):
    transaction.execute(tables.workloads.delete())


@pytest.mark.parametrize(
    ("corrupt", "expected"),
    [
        (lose_the_queue, [("dangling", "placements", "head"), ("dangling", "set_asides", "head")]),
        (lose_the_placement, [("dangling", "queue", "head")]),
        (end_only_the_placement, [("dangling", "queue", "head")]),
        (assign_it_hosts, [("claimed_twice", "queue", "head")]),
        (book_it_a_workload, [("claimed_twice", "queue", "head")]),
        (lose_the_gang, [("dangling", "groups", "together-gang")]),
    ],
)
def test_rows_that_disagree_with_the_queue_are_found(api, corrupt, expected):
    api.manager._jobs.pause()
    assert findings(api) == []

    with write(api.manager.database) as transaction:
        corrupt(transaction)

    assert findings(api) == expected


def test_wait_and_gang_whose_expiry_is_not_written_yet_are_no_finding(api):
    api.manager._jobs.pause()
    submit(api, "short", job(count=2), queue_seconds=5)
    assert api.place({"cpus": 1}, together={"domain": "rack"}, ttl_seconds=5).status_code == 201

    api.clock.advance(5)

    assert findings(api) == []


def test_backup_carries_the_queue_the_set_asides_and_the_capacity_reservations(api, tmp_path):
    submit(api, "next", job())
    promise = {"project": "p", "workloads": [job()], "starts_at": in_seconds(api, 500)}
    assert api.put("/v1/capacity_reservations/launch", promise).status_code == 200
    # No time passes, so the requests are not paused as those from before a restore are.
    restore_into(url := f"sqlite:///{tmp_path}/restored.db", backup_of(api), api.clock)

    restored = Api(url, api.clock)
    try:
        for path in ("/v1/queue", "/v1/capacity_reservations"):
            assert restored.get(path).json["items"] == api.get(path).json["items"] != []
        assert rules_of(restored.place(job(priority=-1), run_seconds=200))[0] == "queue"
        finish(restored, "gang")
        assert (states(restored, "head", "next"), findings(restored)) == (["confirmed", "queued"], [])
        finish(restored, "head", "next")
        assert rules_of(restored.place(job(count=2)))[0] == "capacity_reservation"
    finally:
        restored.manager.stop()
