"""The fields that we keep of each kind of row, under the region's names. All else is dropped as it is read."""

from typing import Annotated, Literal

import msgspec
from msgspec import Meta

from scheduler.model import limits
from scheduler.topology.cpu_lists import HIGHEST_CPU_ID
from scheduler.topology.hints import HIGHEST_NODE_ID

ID_FORM = r"\A(?!\.\.?\Z)[!-.0-~]{0,255}\Z"

Id = Annotated[str, Meta(pattern=ID_FORM)]
Cpus = Annotated[int, Meta(ge=0, le=limits.CPUS)]
Memory = Annotated[int, Meta(ge=0, le=limits.MEMORY_MIB)]
Space = Annotated[int, Meta(ge=-1, le=limits.DISK_MIB)]
"""The region writes -1 for a size that it does not know yet."""
Count = Annotated[int, Meta(ge=0, le=2**31)]
Small = Annotated[int, Meta(ge=0, le=2**16)]
CpuId = Annotated[int, Meta(ge=0, le=HIGHEST_CPU_ID)]
Strip = Annotated[int, Meta(le=2**20)]
Bound = Annotated[float, Meta(ge=-limits.RATIO, le=limits.RATIO)]
Limit = Annotated[int, Meta(le=limits.QUOTA // 1000)]
Class = tuple[tuple[str, str], ...]
"""The pairs of the metadata whose keys start with `cls:`, sorted."""
Strategy = Literal["", "require", "exclude", "prefer", "avoid"]


class Part(msgspec.Struct, frozen=True, gc=False):
    """The region leaves out empty values, so every field has a default."""


class Row(Part, frozen=True):
    faults: tuple[str, ...] = ()
    """Ours: the fields that could not be read."""


class Item(Row, frozen=True):
    id: Id = ""
    name: str = ""


class Link(Row, frozen=True):
    row_id: int = 0


class Reference(Part, frozen=True):
    id: Id = ""


class Shared(Item, frozen=True):
    domain_id: Id = ""
    is_public: bool = False
    public_scope: str = ""
    shared_domains: tuple[Reference, ...] = ()


class Project(Item, frozen=True):
    domain_id: Id = ""
    metadata: Class = ()


class Zone(Item, frozen=True):
    cloudregion_id: Id = ""
    status: str = ""


class Provider(Item, frozen=True):
    enabled: bool = False
    status: str = ""
    health_status: str = ""


class Vpc(Item, frozen=True):
    manager_id: Id = ""


class Wire(Item, frozen=True):
    vpc_id: Id = ""


class HostNic(Part, frozen=True):
    mac: Id = ""
    wire_id: Id = ""
    nic_type: str = ""
    link_up: bool = False


class Core(Part, frozen=True):
    logical_processors: tuple[int, ...] = ()


class NodeMemory(Part, frozen=True):
    total_usable_bytes: int = 0


class NumaNode(Part, frozen=True):
    id: int = 0
    cores: tuple[Core, ...] = ()
    distances: tuple[int, ...] = ()
    memory: NodeMemory = NodeMemory()


class Topology(Part, frozen=True):
    nodes: tuple[NumaNode, ...] = ()


class NodeHugePages(Part, frozen=True):
    node_id: int = 0
    hugepage_nr: int = 0


class SystemInfo(Part, frozen=True):
    kernel_version: str = ""
    topology: Topology = Topology()
    node_hugepages: tuple[NodeHugePages, ...] = ()
    hugepage_size_kb: int = 0


class Host(Shared, frozen=True):
    zone_id: Id = ""
    manager_id: Id = ""
    host_type: str = ""
    resource_type: str = ""
    status: str = ""
    host_status: str = ""
    enabled: bool = False
    cpu_count: Cpus = 0
    cpu_reserved: Cpus = 0
    cpu_cmtbound: Bound = 0
    cpu_commit_bound: Bound = 0
    mem_size: Memory = 0
    mem_reserved: Memory = 0
    mem_cmtbound: Bound = 0
    mem_commit_bound: Bound = 0
    page_size_kb: Count = 0
    cpu_architecture: str = ""
    ovn_version: str = ""
    sys_info: SystemInfo = SystemInfo()
    enable_numa_allocate: bool = False
    reserved_cpus_info: str = ""
    """From its metadata."""
    nic_info: tuple[HostNic, ...] = ()
    metadata: Class = ()
    provider: str = ""
    brand: str = ""
    cloud_env: str = ""
    account_id: str = ""


class PhysicalDisk(Part, frozen=True):
    size: Annotated[int, Meta(ge=0, le=limits.DISK_MIB)] = 0
    rotate: bool = False
    driver: str = ""
    adapter: Small = 0
    index: Small = 0
    min_strip_size: Strip = 0
    max_strip_size: Strip = 0


class Ipmi(Part, frozen=True):
    cdrom_boot: bool = False


class Uefi(Part, frozen=True):
    pxe_boot_num: str = ""


class Hardware(Item, frozen=True):
    """The columns of a host that a list has only when they are asked for by name."""

    cpu_desc: str = ""
    cpu_microcode: str = ""
    kvm_cap_max_vcpu: Cpus = 0
    storage_info: Annotated[tuple[PhysicalDisk, ...], Meta(max_length=limits.PHYSICAL_DISKS_PER_HOST)] = ()
    ipmi_info: Ipmi = Ipmi()
    uefi_info: Uefi = Uefi()


class Storage(Shared, frozen=True):
    zone_id: Id = ""
    manager_id: Id = ""
    storagecache_id: Id = ""
    storage_type: str = ""
    medium_type: str = ""
    capacity: Space = 0
    reserved: Space = 0
    actual_capacity_used: Space = 0
    cmtbound: Bound = 0
    commit_bound: Bound = 0
    status: str = ""
    enabled: bool = False


class HostStorage(Link, frozen=True):
    host_id: Id = ""
    storage_id: Id = ""


class AdditionalWire(Part, frozen=True):
    wire_id: Id = ""


class Network(Shared, frozen=True):
    tenant_id: Id = ""
    shared_projects: tuple[Reference, ...] = ()
    wire_id: Id = ""
    additional_wires: tuple[AdditionalWire, ...] = ()
    guest_ip_start: str = ""
    guest_ip_end: str = ""
    guest_ip6_start: str = ""
    guest_ip6_end: str = ""
    server_type: str = ""
    is_auto_alloc: bool = True
    exit: bool = False
    bm_vnics: Count = 0
    bm_reused_vnics: Count = 0
    lb_vnics: Count = 0
    eip_vnics: Count = 0
    group_vnics: Count = 0
    reserve_vnics: Count = 0
    rds_vnics: Count = 0
    nat_vnics: Count = 0
    networkinterface_vnics: Count = 0


class Device(Item, frozen=True):
    host_id: Id = ""
    wire_id: Id = ""
    dev_type: str = ""
    sharing_mode: str = ""
    model: str = ""
    vendor_device_id: str = ""
    device_path: str = ""
    memory_size: Memory = 0
    virtual_num: Count = 1
    reserved_cpu: Cpus = 0
    reserved_memory: Memory = 0
    reserved_storage: Space = 0


class VcpuPin(Part, frozen=True):
    pcpu: CpuId = 0


class NumaPin(Part, frozen=True):
    """It has two forms: the scheduler's, and the one with `vcpu_pin` and `size_mb` that the host agent takes."""

    node_id: Annotated[int, Meta(ge=0, le=HIGHEST_NODE_ID)] = 0
    cpu_pin: Annotated[tuple[CpuId, ...], Meta(max_length=1024)] = ()
    vcpu_pin: Annotated[tuple[VcpuPin, ...], Meta(max_length=1024)] = ()
    mem_size_mb: Memory | None = None
    size_mb: Memory | None = None
    extra_cpu_count: Small = 0


class Guest(Item, frozen=True):
    host_id: Id = ""
    backup_host_id: Id = ""
    tenant_id: Id = ""
    domain_id: Id = ""
    status: str = ""
    pending_deleted: bool = False
    vcpu_count: Cpus = 0
    vmem_size: Memory = 0
    cpu_numa_pin: Annotated[tuple[NumaPin, ...], Meta(max_length=HIGHEST_NODE_ID + 1)] = ()


class Disk(Item, frozen=True):
    storage_id: Id = ""
    backup_storage_id: Id = ""
    tenant_id: Id = ""
    domain_id: Id = ""
    disk_size: Space = 0


class GuestPart(Link, frozen=True):
    guest_id: Id = ""
    index: int = 0


class GuestDisk(GuestPart, frozen=True):
    disk_id: Id = ""


class GuestNic(GuestPart, frozen=True):
    network_id: Id = ""
    virtual: bool = False


class GuestDevice(GuestPart, frozen=True):
    isolated_device_id: Id = ""
    device_memory_size: Memory = 0
    network_index: int = -1


class GuestGroup(GuestPart, frozen=True):
    group_id: Id = ""


class Group(Item, frozen=True):
    enabled: bool = False
    granularity: Count = 1
    force_dispersion: bool = True


class Schedtag(Item, frozen=True):
    resource_type: Literal["hosts", "storages", "networks", "zones", "cloudregions", "cloudproviders"] = "hosts"
    default_strategy: Strategy = ""


class Tagging(Link, frozen=True):
    """Each of the six collections has one of the resources' ids."""

    schedtag_id: Id = ""
    host_id: Id = ""
    storage_id: Id = ""
    network_id: Id = ""
    zone_id: Id = ""
    cloudregion_id: Id = ""
    cloudprovider_id: Id = ""


class TagRule(Item, frozen=True):
    """A sched policy, or without a strategy a dynamic schedtag."""

    created_at: str = ""
    schedtag_id: Id = ""
    condition: str = ""
    strategy: Strategy = ""
    enabled: bool = False


class Sku(Item, frozen=True):
    cloudregion_id: Id = ""
    zone_id: Id = ""
    enabled: bool = False
    prepaid_status: str = ""
    postpaid_status: str = ""


class ImageProperties(Part, frozen=True):
    uefi_support: bool | str = False
    bios_support: bool | str = False


class ImageInfo(Part, frozen=True):
    properties: ImageProperties = ImageProperties()


class Image(Item, frozen=True):
    external_id: str = ""
    image_type: str = ""
    uefi: bool = False
    info: ImageInfo = ImageInfo()


class CachedImage(Link, frozen=True):
    storagecache_id: Id = ""
    cachedimage_id: Id = ""
    status: str = ""


class Quota(Item, frozen=True):
    """Its id is ours, made of its keys."""

    domain_id: Id = ""
    tenant_id: Id = ""
    region_id: Id = ""
    zone_id: Id = ""
    provider: str = ""
    brand: str = ""
    cloud_env: str = ""
    account_id: str = ""
    manager_id: str = ""
    hypervisor: str = ""
    count: Limit = -1
    cpu: Limit = -1
    memory: Limit = -1
    storage: Limit = -1
    isolated_device: Limit = -1
    port: Limit = -1
    eport: Limit = -1
