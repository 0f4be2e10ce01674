"""The demo's inventory: three zones, sixty hosts, and what they share."""

from collections.abc import Iterator
from typing import Any

Fields = dict[str, Any]

GIB = 1024
TIB = 1024 * GIB
ZONES = ("north", "east", "south")

_TAGS: list[Fields] = [
    {"id": "pci", "name": "Card-holder data", "default_strategy": "exclude"},
    {
        "id": "gpu",
        "name": "Kept for workloads that ask for a GPU",
        "default_strategy": "exclude",
        "requests": [{"condition": 'workload.devices.type == "gpu"', "strategy": "prefer"}],
    },
    {"id": "quiet", "condition": "host.guest_count < 2"},
    {
        "id": "bulk",
        "resource": "storage",
        "condition": 'storage.medium == "rotate"',
        "requests": [{"condition": f'disk.size_mib >= {2 * TIB} && disk.medium == ""', "strategy": "prefer"}],
    },
]
_GROUPS: list[Fields] = [
    *({"id": f"db-{number}", "domain": "zone"} for number in (1, 2, 3)),
    {"id": "etcd", "domain": "rack"},
    {"id": "web", "max_per_domain": 12, "strict": False},
    {"id": "analytics", "policy": "together", "domain": "zone"},
]
_QUOTAS = [
    {"id": "retail", "domain": "retail", "cpus": 3000, "memory_mib": 12 * TIB},
    {"id": "research", "project": "research", "devices": 80, "disk_mib": 40 * TIB},
    {"id": "platform-south", "project": "platform", "zone": "south", "cpus": 400},
    {"id": "sandbox", "project": "sandbox", "workloads": 5, "cpus": 16, "memory_mib": 64 * GIB},
]


def _gpus(count: int, **fields: Any) -> list[Fields]:
    return [{"id": f"gpu{n}", "type": "gpu", "vendor": "NVIDIA", **fields} for n in range(count)]


def _disks(medium: str, count: int, size_mib: int) -> list[Fields]:
    controller = {"driver": "MegaRaid", "min_strip_kib": 64, "max_strip_kib": 1024}
    return [{"id": f"{medium}{n}", "medium": medium, "size_mib": size_mib, **controller} for n in range(count)]


def _two_sockets(cpus: int, memory_mib: int) -> list[Fields]:
    """With two threads to a core, numbered as Linux does."""
    cores = cpus // 4
    return [
        {
            "id": node,
            "cpus": ",".join(f"{first}-{first + cores - 1}" for first in (node * cores, (node + 2) * cores)),
            "memory_mib": memory_mib // 2,
            "siblings": [f"{core},{core + 2 * cores}" for core in range(node * cores, (node + 1) * cores)],
            "distances": [10 if other == node else 21 for other in range(2)],
        }
        for node in range(2)
    ]


_GPU_HOST = {"tags": ["gpu"], "device_held_cpus": 16, "device_held_memory_mib": 64 * GIB}
_SMALL_DISKS = [*_disks("ssd", 2, 480 * GIB), *_disks("rotate", 4, 4 * TIB)]
_LARGE_DISKS = [*_disks("ssd", 4, 960 * GIB), *_disks("rotate", 8, 8 * TIB)]

# Each kind of host: how many there are in each zone, and its fields.
_HOST_KINDS: dict[str, tuple[tuple[int, int, int], Fields]] = {
    "general": ((8, 8, 6), {"cpus": 64, "memory_mib": 256 * GIB, "cpu_ratio": 2}),
    "highmem": ((2, 2, 2), {"cpus": 96, "memory_mib": TIB, "cpu_ratio": 2, "numa_nodes": _two_sockets(96, TIB)}),
    "arm": ((0, 2, 2), {"cpus": 128, "memory_mib": 512 * GIB, "arch": "aarch64"}),
    "kube": ((3, 3, 2), {"cpus": 32, "memory_mib": 128 * GIB, "type": "container", "max_workloads": 110}),
    "train": (
        (4, 2, 0),
        {"cpus": 128, "memory_mib": TIB, "devices": _gpus(8, model="A100", memory_mib=80 * GIB), **_GPU_HOST},
    ),
    "infer": (
        (2, 2, 2),
        {
            "cpus": 48,
            "memory_mib": 192 * GIB,
            "devices": _gpus(4, model="T4", memory_mib=16 * GIB, shared=True),
            **_GPU_HOST,
        },
    ),
    "metal": (
        (2, 2, 1),
        {"cpus": 32, "memory_mib": 128 * GIB, "type": "baremetal", "boot_mode": "bios", "physical_disks": _SMALL_DISKS},
    ),
    "metal-xl": (
        (1, 1, 1),
        {"cpus": 96, "memory_mib": 768 * GIB, "type": "baremetal", "boot_mode": "uefi", "physical_disks": _LARGE_DISKS},
    ),
}
_CPU_MODELS = {"highmem": "EPYC-7643", "arm": "Neoverse-N1", "train": "EPYC-7763"}
_EXCEPTIONS: dict[str, Fields] = {
    "east-general-8": {"enabled": False},
    "south-general-6": {"online": False},
    "north-general-7": {"tags": ["pci"]},
    "north-general-8": {"tags": ["pci"]},
    "east-general-7": {"allowed_projects": ["research"]},
}


def inventory() -> dict[str, list[Fields]]:
    hosts: list[Fields] = []
    storages = [_ceph(zone) for zone in ZONES]
    for kind, (counts, _) in _HOST_KINDS.items():
        for zone, count in zip(ZONES, counts, strict=True):
            for number in range(1, count + 1):
                host, own_storages = _host(kind, zone, number)
                hosts.append(host)
                storages += own_storages
    return {
        "zones": [{"id": zone, "name": zone.title(), "region": "demo"} for zone in ZONES],
        "tags": _TAGS,
        "storages": storages,
        "networks": list(_networks()),
        "groups": _GROUPS,
        "quotas": _QUOTAS,
        "hosts": hosts,
    }


def _ceph(zone: str) -> Fields:
    size = {"capacity_mib": 100 * TIB, "reserved_mib": 10 * TIB, "ratio": 1.5, "measured_used_mib": 6 * TIB}
    return {"id": f"{zone}-ceph", "type": "rbd", "medium": "ssd", **size}


def _networks() -> Iterator[Fields]:
    yield {"id": "dmz", "addresses": 62, "held_addresses": 6, "auto_allocate": False, "tags": ["public"]}
    for zone in ZONES:
        yield {"id": f"{zone}-guest", "addresses": 4094}
        yield {"id": f"{zone}-v6", "addresses": 1022, "ipv6": True}
        yield {"id": f"{zone}-fast", "addresses": 254, "auto_allocate": False}
        yield {"id": f"{zone}-pods", "addresses": 4094, "kind": "container"}
        yield {"id": f"{zone}-metal", "addresses": 126, "kind": "baremetal"}


def _host(kind: str, zone: str, number: int) -> tuple[Fields, list[Fields]]:
    """A host, and the storages that are its alone."""
    id = f"{zone}-{kind}-{number}"
    host: Fields = {"id": id, "zone": zone, "arch": "x86_64", "labels": {"rack": f"{zone}-r{number % 4 + 1}"}}
    host |= _HOST_KINDS[kind][1] | _EXCEPTIONS.get(id, {})
    if host.get("type") == "baremetal":
        networks = [f"{zone}-metal"]
        return host | {"networks": networks, "ports": [{"id": f"eth{n}", "networks": networks} for n in (0, 1)]}, []

    host |= {"reserved_cpus": 2, "reserved_memory_mib": 8 * GIB}
    storages = [{"id": f"{id}-ssd", "medium": "ssd", "capacity_mib": 4 * TIB, "reserved_mib": 64 * GIB}]
    if host.get("type") == "container":
        return host | {"storages": [f"{id}-ssd"], "networks": [f"{zone}-pods"]}, storages

    if kind == "general":
        storages.append({"id": f"{id}-hdd", "medium": "rotate", "capacity_mib": 16 * TIB})
    host["storages"] = [*(each["id"] for each in storages), f"{zone}-ceph"]
    host["networks"] = [f"{zone}-guest", f"{zone}-v6", "dmz"]
    # Two generations of general hosts, so that a live move has fewer targets than a cold one.
    cpu_model = _CPU_MODELS.get(kind, "Xeon-6338" if number <= 4 else "Xeon-6430")
    host["labels"] |= {"cpu_model": cpu_model, "kernel": "6.1", "page_size_kib": "4"}
    if kind == "general" and number == 1:
        host["networks"].append(f"{zone}-fast")
        card = {"id": "nic0", "type": "nic", "vendor": "Mellanox", "model": "ConnectX-6", "mode": "sriov", "slots": 8}
        host["devices"] = [{**card, "networks": [f"{zone}-fast"]}]
    return host, storages
