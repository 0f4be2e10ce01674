"""What has been asked of the demo region: its running services, two refusals, and what is still pending."""

import random
from collections.abc import Iterator

from scheduler.api.schemas.placements import PlacementRequestSchema
from scheduler.demo.region import GIB, TIB, Fields
from scheduler.managers.scheduler import SchedulerManager

# The Fleet page shows the refusals of the last day.
_REPEAT_REFUSALS_MS = 12 * 3_600_000

_DOMAINS = {"storefront": "retail", "payments": "retail", "platform": "engineering", "research": "engineering"}

_LOCAL_ROOT = {"size_mib": 40 * GIB, "type": "local", "medium": "ssd"}
_SHARED_ROOT = {"size_mib": 40 * GIB, "type": "rbd"}
_VM = {"host_type": "hypervisor", "arch": "x86_64", "disks": [_LOCAL_ROOT], "nics": [{}]}
_POD = {"cpus": 0.5, "memory_mib": 2 * GIB, "host_type": "container", "nics": [{}]}


def _vm(cpus: float, memory_gib: int, **fields: object) -> Fields:
    return {**_VM, "cpus": cpus, "memory_mib": memory_gib * GIB, **fields}


_QUEUE = {
    "cpus": 24,
    "memory_mib": 96 * GIB,
    "host_type": "baremetal",
    "raid": [{"level": "raid1", "count": 2, "medium": "ssd"}, {"level": "raid10", "medium": "rotate"}],
    "disks": [{"size_mib": 100 * GIB, "medium": "ssd"}, {"size_mib": TIB, "medium": "rotate", "fill": True}],
    "nics": [{"bond": True}],
}

# Each service: its project, how many requests it made, how many workloads in each, and their shape.
_SERVICES: dict[str, tuple[str, int, int, Fields]] = {
    "web": ("storefront", 6, 30, _vm(4, 8, disks=[_SHARED_ROOT], groups=["web"])),
    "edge": ("storefront", 1, 4, _vm(4, 8, nics=[{"ipv6": True}, {"network": "dmz"}])),
    "api": ("payments", 6, 14, _vm(8, 24)),
    "vault": ("payments", 1, 4, _vm(8, 32, require_tags=["pci"])),
    "ledger": ("payments", 1, 1, _vm(8, 32, disks=[_LOCAL_ROOT, _SHARED_ROOT], standby=True, standby_domain="rack")),
    "etcd": ("platform", 1, 5, _vm(2, 8, groups=["etcd"])),
    "router": ("platform", 1, 2, _vm(4, 8, zone="north", nics=[{"network": "north-fast", "device": {"type": "nic"}}])),
    "build": ("platform", 2, 8, _vm(16, 48, arch="aarch64")),
    # Each keeps to its zone, so that the rollout changes nothing in the north, which the guides use.
    "cron-north": ("platform", 1, 45, {**_POD, "zone": "north"}),
    "cron-east": ("platform", 1, 45, {**_POD, "zone": "east"}),
    "cron-south": ("platform", 1, 30, {**_POD, "zone": "south"}),
    "queue": ("platform", 1, 3, _QUEUE),
    "analytics": ("research", 1, 4, _vm(8, 32, disks=[_LOCAL_ROOT, {"size_mib": 2 * TIB}], groups=["analytics"])),
    "train": ("research", 3, 2, _vm(48, 384, devices=[{"type": "gpu", "count": 4, "models": ["A100"]}])),
    "infer": ("research", 3, 9, _vm(4, 12, devices=[{"type": "gpu", "share": 0.5}])),
}


def requests(chance: random.Random) -> Iterator[Fields]:
    # The databases come first: each needs a third of a large host, in every zone.
    for group in ("db-1", "db-2", "db-3"):
        database = _vm(32, 320, disks=[_LOCAL_ROOT, {**_LOCAL_ROOT, "size_mib": TIB}], groups=[group], movable=False)
        yield _request(group, "payments", 3, database, confirm=True)
    running = [
        _request(f"{service}-{number}", project, count, shape, confirm=True)
        for service, (project, request_count, count, shape) in _SERVICES.items()
        for number in range(1, request_count + 1)
    ]
    chance.shuffle(running)
    yield from running
    yield from _too_large()
    # One GPU with most of its host's CPUs, which strands the other seven.
    feeder = _vm(104, 256, devices=[{"type": "gpu", "models": ["A100"]}])
    yield _request("video-decode", "research", 1, feeder, confirm=True)
    yield _request("trading", "payments", 1, _vm(12, 64, zone="north", numa_policy="single-numa-node"), confirm=True)
    yield _request("holiday-peak", "storefront", 60, _vm(4, 8), dry_run=True, policy="spread")
    yield _request("checkout", "storefront", 2, _vm(4, 8))
    yield {"id": "maintenance", "workloads": [{"move": "web-1-0", "live": True}]}


def repeat_refusals(manager: SchedulerManager) -> None:
    for request in _too_large():
        last = manager.history.get(request["id"])
        if last.decision.outcome == "refused" and manager.snapshot.copy().now_ms - last.at_ms > _REPEAT_REFUSALS_MS:
            manager.tasks.place(PlacementRequestSchema().load(request))


def _too_large() -> Iterator[Fields]:
    training = {"cpus": 96, "memory_mib": 768 * GIB, "devices": [{"type": "gpu", "count": 8}]}
    yield _request("big-training-run", "research", 4, training)
    yield _request("warehouse", "payments", 1, {"cpus": 32, "memory_mib": 640 * GIB, "zone": "south", "arch": "x86_64"})


def _request(id: str, project: str, count: int, shape: Fields, **options: object) -> Fields:
    workload = {"count": count, "project": project, "domain": _DOMAINS[project], **shape}
    return {"id": id, "policy": "pack" if "devices" in shape else "balanced", "workloads": [workload], **options}
