import json

import pytest

from scheduler.audit.run import audit
from scheduler.demo import load_demo
from scheduler.store import tables
from scheduler.store.transaction import write
from tests.support.api import hosts_of
from tests.support.builders import GIB, disk, gpu, gpus, host, network, storage, vm

on_sqlite = pytest.mark.parametrize("database_kind", ["sqlite"])


def findings(api):
    return [(each.problem, each.id, each.detail) for each in audit(api.manager.database).findings]


def on(host, count, **fields):
    return [vm(id=f"{host}-{n}", host=host, **fields) for n in range(count)]


def test_demo_region_holds(api, database, command):
    load_demo(api.manager)

    status, output = command("check", "--database", database)

    assert (status, output.startswith("The ledger is consistent: 60 hosts")) == (0, True), output


def test_findings_are_listed_with_exit_status_1(api, database, command):
    api.apply(host("h1", cpus=1), workloads=on("h1", 1, cpus=1.5))
    detail = "cpus: 1.5 booked, room for 1"

    table, document = command("check", "--database", database), command("check", "--database", database, "--json")

    assert (table[0], detail in table[1], document[0]) == (1, True, 1)
    assert json.loads(document[1])["findings"] == [
        {"problem": "overfilled", "collection": "hosts", "id": "h1", "detail": detail}
    ]


@on_sqlite
@pytest.mark.parametrize(
    ("machine", "each", "others", "expected"),
    [
        (
            {"cpus": 3, "reserved_cpus": 1, "cpu_ratio": 2, "held_cpus": 1},
            {"cpus": 1},
            {},
            "cpus: 4 booked, room for 3",
        ),
        ({"memory_mib": 20, "memory_ratio": 1.5}, {"memory_mib": 10}, {}, "memory_mib: 40 booked, room for 30"),
        ({"max_workloads": 3}, {}, {}, "workloads: 4 booked, room for 3"),
        ({"devices": gpus(1, slots=3)}, {"devices": [{"id": "gpu0"}]}, {}, "device 'gpu0': 4 booked, room for 3"),
        (
            {"devices": gpus(1, shared=True, memory_mib=24 * GIB)},
            {"devices": [{"id": "gpu0", "memory_mib": 8 * GIB}]},
            {},
            "device 'gpu0': 1.33333 booked, room for 1",
        ),
        (
            {"storages": ["s"]},
            {"disks": [disk(1, storage="s")]},
            {"storages": [storage("s", 3 * GIB, reserved_mib=GIB, ratio=2, held_mib=GIB)]},
            "size_mib: 4096 booked, room for 3072",
        ),
        (
            {"networks": ["n"]},
            {"nics": [{"network": "n"}]},
            {"networks": [network("n", 4, held_addresses=1)]},
            "addresses: 4 booked, room for 3",
        ),
        (
            {"zone": "z"},
            {"cpus": 1, "project": "blue"},
            {
                "zones": [{"id": "z", "region": "r", "labels": {"class": "gold"}}],
                "quotas": [
                    {"id": "q", "project": "blue", "region": "r", "host_labels": {"class": ["gold"]}, "cpus": 3},
                    {"id": "other-project", "project": "red", "cpus": 0},
                    {"id": "other-hosts", "host_labels": {"class": ["tin"]}, "cpus": 0},
                ],
            },
            "cpus: 4 booked, room for 3",
        ),
        (
            {},
            {"groups": ["g", "lax"]},
            {"groups": [{"id": "g", "max_per_domain": 3}, {"id": "lax", "strict": False}]},
            "host 'h1' has 4 members, and may have 3",
        ),
    ],
)
def test_exactly_full_is_sound_and_one_more_is_found(api, machine, each, others, expected):
    api.apply(host("h1", **machine), workloads=on("h1", 3, **each), **others)
    assert findings(api) == []

    api.apply(workloads=on("h1", 4, **each))

    assert [detail for *_, detail in findings(api)] == [expected]


@on_sqlite
def test_volume_counts_once_towards_the_attachments_of_its_host(api):
    shared, other = ({"id": id, "driver": "ebs"} for id in "ab")
    api.apply(host("h1", max_attachments={"ebs": 1}), workloads=on("h1", 2, attachments=[shared]))
    assert findings(api) == []

    api.apply(workloads=on("h1", 2, attachments=[shared, other]))

    assert findings(api) == [("overfilled", "h1", "attachments of ebs: 2 booked, room for 1")]


@on_sqlite
def test_standbys_moves_and_resizes_count_until_they_are_overdue(api):
    api.apply(host("h1"), host("h2"), workloads=on("h1", 1, cpus=1) + on("h2", 1, cpus=2))
    api.place(
        {"move": "h1-0"}, {"resize": "h2-0", "cpus": 4}, vm(cpus=8, hosts=["h1"], standby=True, standby_hosts=["h2"])
    )
    api.apply(host("h2", cpus=2))
    assert findings(api) == [("overfilled", "h2", "cpus: 13 booked, room for 2")]

    api.manager._jobs.pause()
    api.clock.advance(1800)

    assert findings(api) == []


@on_sqlite
def test_moving_workload_breaks_neither_its_groups_nor_its_quota(api):
    groups = [{"id": "apart", "domain": "zone"}, {"id": "together", "policy": "together"}]
    mover = on("h1", 1, groups=["apart", "together"])
    rules = {"zones": [{"id": "z"}], "groups": groups, "quotas": [{"id": "q", "workloads": 1}]}
    api.apply(host("h1", zone="z"), host("h2", zone="z"), **rules, workloads=mover)

    assert hosts_of(api.place({"move": "h1-0"})) == ["h2"]
    assert findings(api) == []


@on_sqlite
def test_strict_group_that_is_split_is_found(api):
    members = on("h1", 1, groups=["g"]) + on("h2", 1, groups=["g"])
    api.apply(host("h1"), host("h2"), groups=[{"id": "g", "policy": "together"}], workloads=members)

    assert findings(api) == [("broken_group", "g", "is split by host, over 'h1', 'h2'")]


@on_sqlite
def test_group_over_its_max_skew_is_found_among_open_hosts(api):
    members = on("h1", 3, groups=["g"]) + on("h2", 1, groups=["g"])
    api.apply(host("h1"), host("h2"), groups=[{"id": "g", "max_skew": 1}], workloads=members)

    assert findings(api) == [("broken_group", "g", "host 'h1' has 3 members and 'h2' 1, and its max_skew is 1")]
    api.patch("/v1/hosts/h2", {"enabled": False})
    assert findings(api) == []


def test_rows_that_are_missing_or_unreadable_are_found(api):
    api.apply(host("h1", storages=["s"], devices=gpus(1)), host("h2", storages=["s"]), storages=[storage("s")])
    api.place(vm(id="vm", devices=[gpu()]), id="p")
    with write(api.manager.database) as transaction:
        transaction.execute(tables.inventory.delete().where(tables.inventory.c.id == "h1"))
        transaction.execute(tables.inventory.update().where(tables.inventory.c.id == "s").values(body=b"{}"))
        transaction.execute(tables.placements.delete())

    assert findings(api) == [
        ("dangling", "h2", "storages[0]: there is no storage 's'"),
        ("dangling", "vm", "devices[0].id: there is no device 'gpu0' on host 'h1'"),
        ("dangling", "vm", "host: there is no host 'h1'"),
        ("dangling", "vm", "placement: there is no placement 'p'"),
        ("unreadable", "s", "Object missing required field `id`"),
    ]
