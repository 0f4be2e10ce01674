"""Storages, networks, groups, tags and quotas, through the API."""

import random

import pytest

from tests.support.api import at_once, failure
from tests.support.builders import GIB, disk, host, network, storage, vm
from tests.support.chance import HOST_IDS, random_host, random_region, random_shape


@pytest.fixture
def region(api):
    api.apply(
        host("h1", storages=["s"], networks=["n"]),
        storages=[storage("s")],
        networks=[network("n")],
        groups=[{"id": "g"}],
    )
    api.place(vm(id="vm", disks=[disk(10)], nics=[{}], groups=["g"]))
    return api


def test_each_collection_shows_what_is_booked_on_it(region):
    assert (
        region.get("/v1/storages/s").json["usage"]["pending"]
        == region.usage("h1", "storages")["s"]["pending"]
        == 10 * GIB
    )
    assert region.get("/v1/networks").json["items"][0]["usage"]["free"] == 99
    assert region.get("/v1/groups/g").json["members"] == {"h1": 1}
    region.apply(networks=[network("x")], tags=[{"id": "x"}])
    assert [region.ids(f"/v1/candidates?{query}") for query in ("storage=s", "network=x", "tag=x")] == [["h1"], [], []]


@pytest.mark.parametrize(
    ("method", "path", "body", "named"),
    [
        ("DELETE", "/v1/storages/s", None, "storage 's'"),
        ("DELETE", "/v1/networks/n", None, "network 'n'"),
        ("DELETE", "/v1/groups/g", None, "group 'g'"),
        ("PATCH", "/v1/hosts/h1", {"storages": []}, "storage 's'"),
        ("PATCH", "/v1/hosts/h1", {"networks": None}, "network 'n'"),
        ("PUT", "/v1/inventory", {"hosts": [host("h1"), host("new")], "groups": []}, "group 'g'"),
    ],
)
def test_what_a_workload_uses_cannot_be_taken_away(region, method, path, body, named):
    before = region.get("/v1/inventory").json

    reply = region.call(method, path, body)

    assert failure(reply) == (409, "in_use")
    assert named in reply.json["message"]
    assert "workload 'vm'" in reply.json["message"]
    assert region.get("/v1/inventory").json == before


@pytest.mark.parametrize(
    ("inventory", "field"),
    [
        ({"hosts": [host("h2", storages=["x"])]}, "hosts[0].storages[0]"),
        ({"hosts": [host("h2", ports=[{"id": "p", "networks": ["x"]}])]}, "hosts[0].ports[0].networks[0]"),
        ({"quotas": [{"id": "q", "zone": "x"}]}, "quotas[0].zone"),
        ({"workloads": [vm(id="w", host="h1", nics=[{"network": "x"}])]}, "workloads[0].nics[0].network"),
        ({"workloads": [vm(id="w", host="h1", standby_host="x")]}, "workloads[0].standby_host"),
        ({"tags": [{"id": "t", "condition": "host.guest_count <"}]}, "tags[0].condition"),
        (
            {"tags": [{"id": "t", "requests": [{"condition": "host.cpus > 1", "strategy": "avoid"}]}]},
            "tags[0].requests[0].condition",
        ),
    ],
)
def test_bad_inventory_names_the_field(region, inventory, field):
    assert list(region.patch("/v1/inventory", inventory).json["errors"]) == [field]


@pytest.mark.parametrize(
    ("workload", "field"),
    [
        (vm(groups=["x"]), "groups[0]"),
        (vm(disks=[disk(1, storage="x")]), "disks[0].storage"),
        (vm(disks=[disk(0)]), "disks[0].size_mib"),
        (vm(nics=[{"network": "x"}]), "nics[0].network"),
        (vm(nics=[{"ignore_ownership": True}]), "nics[0].ignore_ownership"),
        (vm(raid=[{}]), "raid"),
        (vm(host_type="baremetal", raid=[{"level": "raid0", "splits": ["60%", "60%"]}]), "raid[0].splits"),
        (vm(standby_domain="zone"), "standby_domain"),
        (vm(require_labels={"a": 1}), "require_labels.a"),
        ({"move": "vm", "cpus": 1}, "cpus"),
        ({"resize": "vm"}, "resize"),
    ],
)
def test_bad_workload_names_the_field(region, workload, field):
    assert list(region.place(workload).json["errors"]) == [f"workloads[0].{field}"]


def test_quota_counts_what_ran_before_it_was_set_and_follows_a_host_to_another_zone(api):
    api.apply(host("h1", zone="a"), host("h2", zone="a"), zones=[{"id": "a"}, {"id": "b"}])
    api.place(vm(cpus=3, project="blue", domain="east", hosts=["h1"]))
    api.put("/v1/quotas/q", {"domain": "east", "zone": "a", "cpus": 4})

    refusal = api.place(vm(cpus=2, project="red", domain="east")).json
    assert {"rule": "quota", "subject": "q", "free": 1, "pending": 3}.items() <= refusal["near_misses"][0][
        "shortfalls"
    ][0].items()
    assert api.place(vm(cpus=2, domain="west")).status_code == 201

    api.patch("/v1/hosts/h1", {"zone": "b"})
    assert api.get("/v1/quotas/q").json["usage"]["cpus"]["free"] == 4


@pytest.mark.parametrize(
    "workload",
    [vm(project="blue"), vm(disks=[disk(20)]), vm(nics=[{}]), vm(groups=["g"])],
    ids=lambda each: next(iter(each)),
)
def test_limits_that_span_hosts_hold_under_concurrency(start_replica, workload):
    replicas = [start_replica(), start_replica()]
    replicas[0].apply(
        *(host(f"h{n}", zone="z", storages=["ceph"], networks=["n"]) for n in range(9)),
        zones=[{"id": "z"}],
        storages=[storage("ceph")],
        networks=[network("n", 5)],
        groups=[{"id": "g", "domain": "zone", "max_per_domain": 5}],
        quotas=[{"id": "q", "project": "blue", "workloads": 5}],
    )

    replies = at_once([lambda api=api: api.place(workload | {"cpus": 1}) for api in replicas * 6])

    assert sorted(reply.status_code for reply in replies) == [201] * 5 + [409] * 7


@pytest.mark.parametrize("seed", range(3))
def test_export_of_any_region_applies_without_change_and_reloads_to_the_same_books(start_replica, seed):
    chance, api = random.Random(seed), start_replica()
    api.apply(*(random_host(chance, id) for id in HOST_IDS), **random_region(chance))
    for number in range(60):
        api.place(random_shape(chance) | {"id": f"w{number}"}, confirm=True)
        api.place({"move": f"w{chance.randrange(number + 1)}"}, confirm=chance.random() < 0.7)

    tally = api.put("/v1/inventory", api.get("/v1/inventory").json).json

    assert {kind for counts in tally.values() for kind, count in counts.items() if count} == {"unchanged"}
    reloaded = start_replica()
    for collection in ("hosts", "storages", "networks", "groups", "quotas"):
        assert api.get(f"/v1/{collection}").json == reloaded.get(f"/v1/{collection}").json
