"""Plans and rollouts on the inventory of a stand-in Cloudpods region."""

import pytest

from tests.support.builders import GIB
from tests.support.cloudpods_calls import call, guest, schedule
from tests.support.plans import moves_of, plan, stranded_in
from tests.support.rollouts import Rollout, pending


@pytest.fixture
def region(cloud):
    for id in ("h1", "h2", "h3"):
        cloud.region.host(id)
    cloud.region.group("db")
    for id, host in (("db1", "h1"), ("db2", "h2")):
        cloud.region.guest(id, host, disks=[GIB], nics=["n1"], groups=["db"])
    return cloud.region


def read_again(api):
    for host in ("h1", "h2", "h3"):
        call(api, f"clean-cache/{host}?sync_clean=true")


def begin_migration(api, region, id, **preference):
    region.change("servers", id, status="start_migrate")
    source = region.row("servers", id)["host_id"]
    [entry] = schedule(api, guest(host_id=source, guest_ids=[id], disks=[{"size": GIB}], **preference))
    region.change("servers", id, status="live_migrating")
    read_again(api)
    return entry["host_id"]


def end_migration(api, region, id, target):
    region.move_guest(id, target)
    region.change("servers", id, status="running")
    read_again(api)


def test_maintenance_moves_guests_through_the_region_and_keeps_their_group_apart(region, follow):
    api, serviced = follow(), []
    rollout = Rollout(api, "maintenance", zone="z1", live=True)

    for step in (step for steps in rollout.rounds() for step in steps):
        assert rollout.claim(step).status_code == 200
        if step["kind"] == "service":
            serviced += [(step["host"], region.rows("servers", host_id=step["host"]))]
            continue
        assert begin_migration(api, region, step["workload"], prefer_host_id=step["to"]) == step["to"]
        assert rollout.next()["state"] == "running"
        end_migration(api, region, step["workload"], step["to"])
        assert len({row["host_id"] for row in region.rows("servers")}) == 2

    assert (sorted(serviced), pending(api)) == ([("h1", []), ("h2", []), ("h3", [])], 0)


def test_guest_that_the_region_is_migrating_is_not_moved_a_second_time(region, follow):
    region.guest("web", "h1")
    api = follow()
    target = begin_migration(api, region, "web", prefer_host_id="h2")

    made = plan(api, "drain", hosts=["h1"])

    assert (moves_of(made), stranded_in(made)) == ([("db1", "h3")], {"web": "stays_because"})
    end_migration(api, region, "web", target)
    assert "web" in dict(moves_of(plan(api, "drain", hosts=[target])))


def test_no_plan_moves_a_guest_off_its_wire(region, follow):
    region.wire("w2")
    region.host("other-wire", wires=["w2"])
    region.change("hosts", "h3", enabled=False)

    assert list(stranded_in(plan(follow(), "drain", hosts=["h1"]))) == ["db1"]


def test_failover_domain_of_a_regions_zone_outlasts_a_reading_and_binds_its_new_guests(region, follow):
    region.guest("large", "h1", vmem_size=100 * GIB)
    region.guest("larger", "h2", vmem_size=100 * GIB)
    api = follow()
    api.patch("/v1/zones/z1", {"failover_domain": "host"})
    call(api, "cleanup", {})

    assert call(api, "forecast", guest(memory_mib=100 * GIB))["can_create"] is False
    assert plan(api, "capacity", workload={"memory_mib": 100 * GIB})["fits"] == 0
