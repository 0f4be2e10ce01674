"""An example region, generated from a fixed seed and filled by the real engine."""

import random
from collections.abc import Iterator
from typing import Any

import msgspec

from scheduler.managers.scheduler import SchedulerManager
from scheduler.model.inventory import Device
from scheduler.model.request import PlacementRequest

GIB = 1024
ZONES = ("north", "east", "south")

# Each kind of host: how many there are in each zone, and its fields.
_HOST_KINDS: dict[str, tuple[tuple[int, int, int], dict[str, Any]]] = {
    "general": ((8, 8, 6), {"cpus": 64, "memory_mib": 256 * GIB, "cpu_ratio": 2}),
    "highmem": ((2, 2, 2), {"cpus": 96, "memory_mib": 1024 * GIB, "cpu_ratio": 2}),
    "arm": ((0, 2, 2), {"cpus": 128, "memory_mib": 512 * GIB, "arch": "aarch64"}),
    "kube": ((3, 3, 2), {"cpus": 32, "memory_mib": 128 * GIB, "type": "container"}),
    "train": ((4, 2, 0), {"cpus": 128, "memory_mib": 1024 * GIB}),
    "infer": ((2, 2, 2), {"cpus": 48, "memory_mib": 192 * GIB}),
    "metal": ((2, 2, 1), {"cpus": 32, "memory_mib": 128 * GIB, "type": "baremetal"}),
    "metal-xl": ((1, 1, 1), {"cpus": 96, "memory_mib": 768 * GIB, "type": "baremetal"}),
}
_GPUS = {"train": (8, "A100", 80 * GIB, False), "infer": (4, "T4", 16 * GIB, True)}

# Each service: its project, how many requests it made, how many workloads in each, and their shape.
_SERVICES: dict[str, tuple[str, int, int, dict[str, Any]]] = {
    "web": (
        "storefront",
        6,
        30,
        {"cpus": 4, "memory_mib": 8 * GIB, "host_type": "hypervisor", "arch": "x86_64"},
    ),
    "api": (
        "payments",
        6,
        14,
        {"cpus": 8, "memory_mib": 24 * GIB, "host_type": "hypervisor", "arch": "x86_64"},
    ),
    "db": ("payments", 3, 3, {"cpus": 32, "memory_mib": 320 * GIB, "arch": "x86_64", "movable": False}),
    "build": ("platform", 2, 8, {"cpus": 16, "memory_mib": 48 * GIB, "arch": "aarch64"}),
    "cron": ("platform", 3, 40, {"cpus": 0.5, "memory_mib": 2 * GIB, "host_type": "container"}),
    "queue": ("platform", 1, 3, {"cpus": 24, "memory_mib": 96 * GIB, "host_type": "baremetal"}),
    "train": (
        "research",
        3,
        2,
        {"cpus": 48, "memory_mib": 384 * GIB, "devices": [{"type": "gpu", "count": 4, "models": ["A100"]}]},
    ),
    "infer": (
        "research",
        3,
        9,
        {"cpus": 4, "memory_mib": 12 * GIB, "devices": [{"type": "gpu", "share": 0.5}]},
    ),
}


def load_demo(manager: SchedulerManager) -> None:
    zones = [{"id": zone, "name": zone.title(), "region": "demo"} for zone in ZONES]
    manager.data.apply({"zones": zones, "hosts": list(_hosts())})
    for request in _requests(random.Random(7)):
        manager.tasks.place(msgspec.convert(request, PlacementRequest))


def _hosts() -> Iterator[dict[str, Any]]:
    for kind, (counts, fields) in _HOST_KINDS.items():
        count, model, memory_mib, shared = _GPUS.get(kind, (0, "", 0, False))
        gpus = [
            Device(id=f"gpu{n}", type="gpu", model=model, memory_mib=memory_mib, shared=shared) for n in range(count)
        ]
        reserved = {} if fields.get("type") == "baremetal" else {"reserved_cpus": 2, "reserved_memory_mib": 8 * GIB}
        for zone, hosts_in_zone in zip(ZONES, counts, strict=True):
            for number in range(1, hosts_in_zone + 1):
                id = f"{zone}-{kind}-{number}"
                yield {
                    "id": id,
                    "zone": zone,
                    "arch": "x86_64",
                    "enabled": id != "east-general-8",
                    "online": id != "south-general-6",
                    "labels": {"rack": f"{zone}-r{number % 4 + 1}"},
                    "devices": tuple(gpus),
                    **reserved,
                    **fields,
                }


def _requests(chance: random.Random) -> Iterator[dict[str, Any]]:
    running = [
        {
            "id": f"{service}-{number}",
            "policy": "pack" if "devices" in shape else "balanced",
            "confirm": True,
            "workloads": [{"count": count, "project": project, **shape}],
        }
        for service, (project, requests, count, shape) in _SERVICES.items()
        for number in range(1, requests + 1)
    ]
    chance.shuffle(running)
    yield from running
    research = {
        "project": "research",
        "cpus": 96,
        "memory_mib": 768 * GIB,
        "devices": [{"type": "gpu", "count": 8}],
    }
    yield {"id": "big-training-run", "policy": "pack", "workloads": [{"count": 4, **research}]}
    warehouse = {"project": "payments", "cpus": 32, "memory_mib": 640 * GIB, "zone": "south", "arch": "x86_64"}
    yield {"id": "warehouse", "workloads": [warehouse]}
    shop = {"project": "storefront", "cpus": 4, "memory_mib": 8 * GIB}
    yield {"id": "holiday-peak", "dry_run": True, "policy": "spread", "workloads": [{"count": 60, **shop}]}
    yield {"id": "checkout", "workloads": [{"count": 2, **shop}]}
