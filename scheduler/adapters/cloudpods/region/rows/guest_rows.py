"""The fields that are kept of guests and what they hold, under the region's names."""

from typing import Annotated

from msgspec import Meta

from scheduler.adapters.cloudpods.region.rows.base import (
    Count,
    Cpus,
    ExpectedIf,
    Id,
    Item,
    Link,
    Memory,
    Omissible,
    Part,
    Row,
    Small,
    Space,
)
from scheduler.topology.cpu_lists import HIGHEST_CPU_ID
from scheduler.topology.hints import HIGHEST_NODE_ID

CpuId = Annotated[int, Meta(ge=0, le=HIGHEST_CPU_ID)]


class VcpuPin(Part, frozen=True):
    pcpu: CpuId = 0


class NumaPin(Part, frozen=True):
    """It has two forms: the scheduler's, and the one with `vcpu_pin` and `size_mb` that the host agent takes."""

    node_id: Annotated[int, Meta(ge=0, le=HIGHEST_NODE_ID)] = 0
    cpu_pin: Omissible[Annotated[tuple[CpuId, ...], Meta(max_length=1024)]] = ()
    vcpu_pin: Omissible[Annotated[tuple[VcpuPin, ...], Meta(max_length=1024)]] = ()
    mem_size_mb: Omissible[Memory | None] = None
    size_mb: Omissible[Memory | None] = None
    extra_cpu_count: Omissible[Small] = 0


class Guest(Item, frozen=True):
    host_id: Annotated[Id, ExpectedIf("status", "running")] = ""
    backup_host_id: Omissible[Id] = ""
    tenant_id: Id = ""
    domain_id: Id = ""
    hypervisor: Omissible[str] = ""
    status: str = ""
    pending_deleted: bool = False
    vcpu_count: Cpus = 0
    vmem_size: Memory = 0
    cpu_numa_pin: Omissible[Annotated[tuple[NumaPin, ...], Meta(max_length=HIGHEST_NODE_ID + 1)]] = ()


class CpuSet(Row, frozen=True):
    """The CPUs that a guest was bound to by hand, from its metadata."""

    id: Id = ""
    """The guest's."""
    value: str = ""
    """JSON, with a list `cpus`."""


class Disk(Item, frozen=True):
    status: Omissible[str] = ""
    storage_id: Annotated[Id, ExpectedIf("status", "ready")] = ""
    backup_storage_id: Omissible[Id] = ""
    tenant_id: Id = ""
    domain_id: Id = ""
    disk_size: Space = 0


class GuestPart(Link, frozen=True):
    guest_id: Id = ""


class OrderedPart(GuestPart, frozen=True):
    index: int = 0


class GuestDisk(OrderedPart, frozen=True):
    disk_id: Id = ""


class GuestNic(OrderedPart, frozen=True):
    network_id: Id = ""
    virtual: bool = False


class GuestDevice(OrderedPart, frozen=True):
    isolated_device_id: Id = ""
    device_memory_size: Memory = 0
    network_index: int = -1


class GuestGroup(GuestPart, frozen=True):
    group_id: Id = ""


class Group(Item, frozen=True):
    enabled: bool = False
    granularity: Count = 1
    force_dispersion: bool = True
