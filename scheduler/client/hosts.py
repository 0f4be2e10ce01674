"""The types of a host, with its parts, its usage and its load."""

from typing import NotRequired, TypedDict

from scheduler.client.inventory import Owned, Usage


class Device(TypedDict):
    id: str
    type: str
    vendor: str | None
    model: str | None
    mode: str | None
    path: str | None
    memory_mib: int | None
    shared: bool
    slots: int
    networks: list[str]
    enabled: bool
    numa_node: int | None


class HugePages(TypedDict):
    size_kib: int
    count: int


class NumaNode(TypedDict):
    id: int
    cpus: str
    memory_mib: int
    siblings: list[str]
    distances: list[int]
    huge_pages: list[HugePages]


class Port(TypedDict):
    id: str
    networks: list[str]
    up: bool


class PhysicalDisk(TypedDict):
    id: str
    size_mib: int
    medium: str | None
    driver: str | None
    adapter: int
    slot: int | None
    min_strip_kib: int | None
    max_strip_kib: int | None


class Taint(TypedDict):
    key: str
    value: str
    effect: str


class DeviceUsage(TypedDict):
    free: float


class NodeRoom(TypedDict):
    node: int
    free_cpus: int
    free_memory_mib: NotRequired[int]
    free_huge_pages: NotRequired[list[HugePages]]
    free_devices: NotRequired[int]


class NodeUsage(NodeRoom):
    pinned_cpus: str


class HostUsage(TypedDict):
    cpus: Usage
    memory_mib: Usage
    devices: dict[str, DeviceUsage]
    storages: dict[str, Usage]
    workloads: int
    numa_nodes: NotRequired[list[NodeUsage]]


class Reckoning(TypedDict):
    allocatable: float
    requested: float
    unreported: float
    used: float
    target: float
    assumed_load: float
    measured_ratio: float
    ceiling: float
    ratio: float


class Measurement(TypedDict):
    stale: bool
    age_seconds: float | None
    cpus: Reckoning
    memory_mib: Reckoning


class Receipt(TypedDict):
    accepted: int
    ignored: list[str]


class HostAgent(TypedDict):
    silent: bool
    online_if_heard: bool


class Cordon(TypedDict):
    reason: str | None
    by: str | None
    at: str | None


class AgentReceipt(TypedDict):
    source: str
    offline_after_seconds: float


class Host(Owned):
    zone: str | None
    type: str
    online: bool
    arch: str | None
    cpus: float
    memory_mib: int
    cpu_ratio: float
    memory_ratio: float
    overcommit: str
    reserved_cpus: float
    reserved_memory_mib: int
    held_cpus: float
    held_memory_mib: int
    device_held_cpus: float
    device_held_memory_mib: int
    max_workloads: int | None
    max_workload_cpus: float | None
    storages: list[str]
    networks: list[str]
    devices: list[Device]
    numa_nodes: list[NumaNode]
    reserved_cpu_set: str
    pins_per_cpu: int
    boot_mode: str | None
    physical_disks: list[PhysicalDisk]
    ports: list[Port]
    taints: list[Taint]
    cordon: Cordon | None
    agent: HostAgent | None
    usage: HostUsage
    load: Measurement | None
    available: bool
    overcommitted: bool
