"""A Proxmox export is applied while a rollout moves one of its guests, whose disk is local."""

import json

import pytest

from scheduler.importers.options import Options
from scheduler.importers.reading import read_inventory
from tests.support.api import failure
from tests.support.builders import GIB
from tests.support.queue import in_seconds
from tests.support.rollouts import Rollout, pending

BYTES = 2**30
NODES = ("pve1", "pve2", "pve3")


@pytest.fixture
def apply(api, tmp_path):
    def apply(guest_on, *, gib=8, nodes=NODES, age_seconds=0):
        storage = {"type": "storage", "storage": "lvm", "content": "images", "status": "available", "shared": 0}
        rows = [
            *({"id": f"node/{id}", "type": "node", "node": id, "status": "online", "maxcpu": 8} for id in nodes),
            *({"id": f"storage/{id}/lvm", "node": id, "maxdisk": 100 * BYTES, **storage} for id in nodes),
        ]
        rows = [{"maxmem": 64 * BYTES, **row} for row in rows]
        guest = {"id": "qemu/100", "type": "qemu", "vmid": 100, "node": guest_on, "status": "running", "maxcpu": 2}
        rows += [guest | {"maxmem": gib * BYTES, "maxdisk": 10 * BYTES}] if guest_on else []
        (path := tmp_path / "resources.json").write_text(json.dumps(rows))
        api.clock.advance(5)
        inventory = {"workloads": [], **read_inventory([str(path)], Options()).document.content}
        return api.put("/v1/inventory", inventory | {"observed_at": in_seconds(api, -age_seconds)})

    return apply


@pytest.fixture
def moving(api, apply):
    """The rollout, and its step, which has started."""
    assert apply("pve1").status_code == 200
    rollout = Rollout(api, "drain", hosts=["pve1"])
    [step] = rollout.steps()
    assert (step["to"], rollout.claim(step).status_code) == ("pve2", 200)
    return rollout, step


def booked(api):
    """On each node, the GiB of memory and of disk."""
    usages = ((api.usage(id), api.get(f"/v1/storages/{id}-lvm").json["usage"]) for id in NODES)
    return [tuple((each["used"] + each["pending"]) // GIB for each in pair) for pair in usages]


@pytest.mark.parametrize("gib", [8, 16])
def test_export_from_during_the_move_keeps_the_target_and_the_cordon(api, apply, moving, gib):
    assert apply("pve1", gib=gib).status_code == 200

    assert (booked(api), api.get("/v1/hosts/pve1").json["enabled"]) == ([(gib, 10), (gib, 10), (0, 0)], False)
    moving[0].report(moving[1])
    assert booked(api) == [(0, 0), (gib, 10), (0, 0)]


def test_export_from_after_the_move_completes_it(api, apply, moving):
    apply("pve2")

    assert (booked(api), moving[0].next()["state"]) == ([(0, 0), (8, 10), (0, 0)], "done")


def test_export_from_during_the_move_does_not_undo_it_afterwards(api, apply, moving):
    api.clock.advance(10)
    moving[0].report(moving[1])

    assert apply("pve1", age_seconds=10).json["workloads"]["outdated"] == 1
    assert booked(api) == [(0, 0), (8, 10), (0, 0)]


def test_export_from_after_the_move_counts_though_the_step_was_claimed_and_renewed_since(api, apply, moving):
    api.clock.advance(60)
    api.post(f"/v1/placements/{moving[1]['placement']}/extend", {"ttl_seconds": 7200})

    apply("pve2", age_seconds=30)

    assert booked(api) == [(0, 0), (8, 10), (0, 0)]


def test_guest_that_went_elsewhere_counts_there_once_its_step_has_failed(api, apply, moving):
    apply("pve3")
    moving[0].report(moving[1], "failed")

    assert (booked(api), moving[0].next()["state"]) == ([(0, 0), (0, 0), (8, 10)], "done")


def test_export_without_the_guest_frees_both_hosts(api, apply, moving):
    apply(None)

    assert (booked(api), pending(api), moving[0].next()["state"]) == ([(0, 0)] * 3, 0, "done")


def test_export_without_the_target_is_refused(api, apply, moving):
    assert failure(apply("pve1", nodes=("pve1", "pve3"))) == (409, "in_use")
