"""Plans propose only the moves that a region would make."""

import pytest

from tests.support.builders import GIB
from tests.support.cloudpods_calls import call, guest, schedule


@pytest.fixture
def region(cloud):
    cloud.region.host("h1")
    cloud.region.host("h2")
    cloud.region.storage("ceph", ["h1", "h2"], storage_type="rbd")
    return cloud.region


def plan(api, kind, **fields):
    return api.post("/v1/plans", {"kind": kind, **fields}).json


def targets(api, host="h1"):
    return [move["to"] for move in plan(api, "drain", hosts=[host])["moves"]]


def read_again(api):
    call(api, "clean-cache?sync_clean=true")


@pytest.mark.parametrize(
    ("fields", "advice"),
    [
        ({"devices": ["gpu1"]}, "isolated devices"),
        ({"backup_host": "h3"}, "server-delete-backup"),
        ({"status": "migrate_failed"}, "server-syncstatus"),
        ({"hypervisor": "pod"}, "a pod"),
    ],
)
def test_guest_that_the_region_cannot_migrate_is_stranded_with_the_reason(region, follow, fields, advice):
    region.host("h3")
    region.device("gpu1", "h1")
    region.device("gpu2", "h2")
    region.guest("vm", "h1", [GIB], **fields)

    drain = plan(follow(), "drain", hosts=["h1"])

    assert drain["moves"] == []
    assert advice in drain["stranded"][0]["message"]


def test_guest_that_was_placed_here_can_move_again_once_its_failure_is_cleared(region, follow):
    api = follow()
    schedule(api, guest(guest_ids=["vm"]))
    region.guest("vm", "h1", status="migrate_failed")
    read_again(api)
    assert targets(api) == []

    region.change("servers", "vm", status="running")
    read_again(api)

    assert targets(api) == ["h2"]


@pytest.mark.parametrize("other", [{"host_type": "esxi"}, {"resource_type": "prepaid"}])
def test_kvm_guest_is_moved_to_no_other_kind_of_host(region, follow, other):
    region.change("hosts", "h2", **other)
    region.guest("vm", "h1", [GIB])

    assert targets(follow()) == []


def test_guest_of_another_platform_stays_with_its_provider(region, follow):
    for provider, hosts in {"vcenter": ["e1", "e3"], "other": ["e2"]}.items():
        region.provider(provider)
        for host in hosts:
            region.host(host, host_type="esxi", manager_id=provider)
    region.guest("vm", "e1", [GIB], hypervisor="esxi")
    region.guest("neighbour", "e3", hypervisor="esxi")

    assert targets(follow(), "e1") == ["e3"]


def test_pinned_guest_is_moved_only_to_a_host_that_pins_it_again(region, follow):
    node = {"id": 0, "cores": [{"logical_processors": [cpu]} for cpu in range(32)]}
    pinning = {"enable_numa_allocate": True, "sys_info": {"topology": {"nodes": [node]}}}
    region.change("hosts", "h1", **pinning)
    region.host("h3", **pinning)
    region.guest("neighbour", "h3", vmem_size=64 * GIB)
    region.guest("vm", "h1", cpu_numa_pin=[{"node_id": 0, "cpu_pin": [0, 1]}])

    assert targets(follow()) == ["h3"]


def test_host_that_a_create_named_neither_holds_the_guest_nor_opens_excluded_hosts_to_it(region, follow):
    region.host("dedicated", cpu_count=256, mem_size=1024 * GIB)
    region.schedtag("own", on=["dedicated"], default_strategy="exclude")
    api = follow()
    schedule(api, guest(guest_ids=["vm"], prefer_host_id="h1"))
    region.guest("vm", "h1")
    read_again(api)

    assert targets(api) == ["h2"]

    region.move_guest("vm", "h2")
    read_again(api)
    assert plan(api, "rebalance")["moves"] == []


def test_disk_without_a_guest_is_never_moved_and_only_a_local_one_holds_its_host(region, follow):
    region.disk("local", "h1-local", GIB)
    region.disk("shared", "ceph", GIB)

    drain = plan(follow(), "drain", hosts=["h1"])

    rules = {each["workload"]: each["reasons"][0]["rule"] for each in drain["stranded"]}
    assert (drain["moves"], rules) == ([], {"local": "stays_because", "shared": "serves_host"})


def test_reserved_move_of_a_stopped_guest_needs_no_memory_on_its_target(region, follow):
    region.guest("vm", "h1", [GIB], status="ready")
    region.guest("large", "h2", vmem_size=128 * GIB)
    api = follow()
    assert api.place({"move": "vm"}).status_code == 201

    [answer] = schedule(api, guest(host_id="h1", guest_ids=["vm"], prefer_host_id="h2", disks=[{"size": GIB}]))

    assert (answer["host_id"], answer["disks"][0]["storage_ids"]) == ("h2", ["h2-local"])


def test_stopped_guest_that_counted_while_it_migrated_is_not_disputed_when_it_rests_again(region, follow):
    region.guest("vm", "h1", [GIB], status="ready")
    api = follow()
    api.post(f"/v1/placements/{api.place({'move': 'vm'}).json['id']}/confirm")
    region.move_guest("vm", "h2")

    for status in ("migrating", "ready"):
        region.change("servers", "vm", status=status)
        read_again(api)

    assert (api.usage("h2", "cpus")["used"], targets(api, "h2")) == (0, ["h1"])
