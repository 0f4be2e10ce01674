"""The places where workloads can run, and what they share."""

from typing import Annotated, Any, Literal

import msgspec

from scheduler.model.fields import (
    Cores,
    CpuList,
    DiskMebibytes,
    Id,
    Links,
    LongName,
    LongText,
    Mebibytes,
    Name,
    Names,
    NodeId,
    Ratio,
    Spec,
    UInt16,
)
from scheduler.model.inventory.numa import NumaNode, NumaNodes
from scheduler.model.record import Record
from scheduler.model.values import limits

PLACEMENT_SOURCE = "placement"
"""Owns the group of a request with `together`, which goes with its last member."""
API_SOURCE = "api"
AGENT_SOURCE = "agent"

Counters = dict[str, Annotated[int, Spec(most=limits.COUNTER)]]
HostType = Literal["hypervisor", "baremetal", "container"]
Overcommit = Literal["fixed", "measured"]
BootMode = Literal["bios", "uefi"]
TaintEffect = Literal["bar", "evict", "avoid"]


class Item(Record, frozen=True, kw_only=True):
    """Anything in inventory but a workload."""

    id: Id
    name: Annotated[LongText | None, Spec("A display name.")] = None
    source: Annotated[Name, Spec("The system that owns the object.")] = API_SOURCE


class Marked(Item, frozen=True, kw_only=True):
    """Something that requests can choose by its tags and labels."""

    enabled: bool = True
    tags: Names = ()
    labels: dict[str, LongText] = msgspec.field(default_factory=dict)


class Owned(Marked, frozen=True, kw_only=True):
    """Open to everyone while both lists are empty, and otherwise to those in either."""

    allowed_domains: Annotated[Names, Spec("If this or `allowed_projects` is set, only those listed may use it.")] = ()
    allowed_projects: Names = ()


class Zone(Marked, frozen=True, kw_only=True):
    region: Name | None = None
    failover_domain: Annotated[
        Name | None, Spec("`host` or the key of a label. The zone keeps capacity for the loss of any one such domain.")
    ] = None


class Storage(Owned, frozen=True, kw_only=True):
    capacity_mib: DiskMebibytes
    type: Annotated[Name, Spec("It is shared when several hosts list it, whatever its type.")] = "local"
    medium: Annotated[Name | None, Spec("Such as `ssd` or `rotate`.")] = None
    online: bool = True
    ratio: Ratio = 1
    reserved_mib: Annotated[DiskMebibytes, Spec("Kept for the storage itself, before the ratio.")] = 0
    held_mib: Annotated[DiskMebibytes, Spec("Held back after the ratio.")] = 0
    device_held_mib: Annotated[DiskMebibytes, Spec("Held back for workloads that have devices.")] = 0
    measured_used_mib: Annotated[
        DiskMebibytes | None, Spec("The space really in use. New disks must also fit in the rest.")
    ] = None


class Network(Owned, frozen=True, kw_only=True):
    addresses: Annotated[int, Spec("How many addresses it has. Each NIC takes one.", most=limits.ADDRESSES)]
    held_addresses: Annotated[int, Spec("Addresses taken by things other than workloads.", most=limits.ADDRESSES)] = 0
    kind: Name = "guest"
    auto_allocate: Annotated[bool, Spec("Whether a NIC that names no network may get it.")] = True
    ipv6: bool = False


class Device(Record, frozen=True, kw_only=True):
    id: Annotated[Id, Spec("Unique on its host.")]
    type: Annotated[Name, Spec("Such as `gpu`.")]
    vendor: Annotated[Name | None, Spec("A name or a PCI id.")] = None
    model: Name | None = None
    mode: Annotated[Name | None, Spec("How it is shared, such as `sriov` or `mdev`.")] = None
    path: Name | None = None
    memory_mib: Mebibytes | None = None
    shared: Annotated[bool, Spec("Whether workloads may each take a part.")] = False
    slots: Annotated[int, Spec("How many workloads can each take it whole.", least=1, most=limits.SLOTS_PER_DEVICE)] = 1
    networks: Annotated[Links, Spec("The networks that it is wired to.")] = ()
    enabled: bool = True
    numa_node: Annotated[NodeId | None, Spec("Default: equally near to every node.")] = None


Devices = Annotated[tuple[Device, ...], Spec(most=limits.DEVICES_PER_HOST, unique="id")]


class Port(Record, frozen=True, kw_only=True):
    id: Id
    networks: Links = ()
    up: bool = True


class PhysicalDisk(Record, frozen=True, kw_only=True):
    id: Id
    size_mib: DiskMebibytes
    medium: Name | None = None
    driver: Annotated[Name | None, Spec("Its controller, such as `MegaRaid` or `PCIE`.")] = None
    adapter: UInt16 = 0
    slot: Annotated[UInt16 | None, Spec("Default: its position on its driver and adapter.")] = None
    min_strip_kib: Annotated[int | None, Spec(most=2**20)] = None
    max_strip_kib: Annotated[int | None, Spec(most=2**20)] = None


class Taint(Record, frozen=True, kw_only=True):
    key: LongName
    value: LongText = ""
    effect: Annotated[
        TaintEffect, Spec("`avoid` only lowers the host's score. With `evict`, the host's owner also stops workloads.")
    ] = "bar"


class Attachment(Record, frozen=True, kw_only=True):
    """What a host keeps of its agent's last report."""

    silent: bool = False
    numa_nodes: tuple[NumaNode, ...] = ()
    gpu_nodes: tuple[tuple[str, int | None], ...] = ()
    """Each GPU's address and NUMA node, in the order of the bus."""
    warnings: tuple[str, ...] = ()


class Cordon(Record, frozen=True, kw_only=True):
    """An operator has closed the host. No report or document opens it again."""

    reason: LongText | None = None
    by: Annotated[LongText | None, Spec("Who set it. PATCH fills this in.")] = None
    at: Annotated[str | None, Spec("When it was set, in ISO 8601. PATCH fills this in.", longest=64)] = None


class Host(Owned, frozen=True, kw_only=True):
    zone: Id | None = None
    type: HostType = "hypervisor"
    online: bool = True
    arch: Name | None = None
    cpus: Cores
    memory_mib: Mebibytes
    cpu_ratio: Ratio = 1
    memory_ratio: Ratio = 1
    overcommit: Annotated[Overcommit, Spec("If `measured`, the ratios are ceilings.")] = "fixed"
    reserved_cpus: Annotated[Cores, Spec("Kept for the host itself, before the ratio.")] = 0
    reserved_memory_mib: Annotated[Mebibytes, Spec("Kept for the host itself, before the ratio.")] = 0
    held_cpus: Annotated[Cores, Spec("Held back after the ratio.")] = 0
    held_memory_mib: Annotated[Mebibytes, Spec("Held back after the ratio.")] = 0
    device_held_cpus: Annotated[Cores, Spec("Held back for workloads that have devices.")] = 0
    device_held_memory_mib: Annotated[Mebibytes, Spec("Held back for workloads that have devices.")] = 0
    max_workloads: Annotated[int | None, Spec(most=limits.OBJECTS_PER_COLLECTION)] = None
    max_workload_cpus: Annotated[Cores | None, Spec("The most cores that one workload may have.")] = None
    max_attachments: Annotated[
        dict[str, Annotated[int, Spec(most=2**31 - 1)]], Spec("For each driver, how many volumes it can attach.")
    ] = msgspec.field(default_factory=dict)
    storages: Links = ()
    networks: Links = ()
    devices: Devices = ()
    numa_nodes: NumaNodes = ()
    reserved_cpu_set: Annotated[
        CpuList, Spec("CPUs that are never pinned, such as `0,16`. They count as `reserved_cpus` if that is less.")
    ] = ""
    pins_per_cpu: Annotated[int, Spec("How many pins one CPU takes.", least=1, most=limits.RATIO)] = 1
    boot_mode: BootMode | None = None
    physical_disks: Annotated[tuple[PhysicalDisk, ...], Spec(most=limits.PHYSICAL_DISKS_PER_HOST, unique="id")] = ()
    ports: Annotated[tuple[Port, ...], Spec(most=limits.PARTS_PER_WORKLOAD, unique="id")] = ()
    taints: Annotated[tuple[Taint, ...], Spec("The host takes only workloads that tolerate each of these.")] = ()
    counters: Annotated[Counters, Spec("Named amounts that its workloads use up.")] = msgspec.field(
        default_factory=dict
    )
    overridden: Annotated[
        dict[str, Any], Spec("For each field that an operator has set, the value that the source reports.")
    ] = msgspec.field(default_factory=dict)
    cordon: Annotated[
        Cordon | None,
        Spec("Set and lifted by PATCH; while set, `enabled` is false. A document can set it only on a new host."),
    ] = None
    agent: Annotated[Attachment | None, Spec(internal=True)] = None

    @property
    def is_up(self) -> bool:
        """The host's owner sets `online`. The agent's silence is stored separately, so neither overwrites the other."""
        return self.online and not (self.agent and self.agent.silent)


HostOrder = Literal["id", "fullness", "free_cpus", "free_memory"]


class HostFilter(Record, frozen=True, kw_only=True):
    types: tuple[HostType, ...] = ()
    zone: str | None = None
    available: bool | None = None
    closed: bool | None = None
    """Unavailable, and not merely because it is occupied."""
    overcommitted: bool | None = None
    tag: str | None = None
    device_model: str | None = None
    search: str = ""
    storage: str | None = None
    network: str | None = None
    names: tuple[str, ...] = ()
    """Ids or names."""
    labels: dict[str, tuple[str, ...]] = msgspec.field(default_factory=dict)
