"""A workload, as it is asked for and as it stands on a host."""

from typing import Annotated, Any, Literal

import msgspec

from scheduler.model.fields import Cores, HostIds, Id, Ids, LongName, LongText, Mebibytes, Name, Names, Spec, Time
from scheduler.model.inventory.numa import EvenSplit, HugePages, NumaPolicy, Pins
from scheduler.model.inventory.objects import API_SOURCE, BootMode, Counters, HostType
from scheduler.model.placement.parts import (
    AffinityTerm,
    Alternative,
    AttachedVolume,
    DeviceRequests,
    DeviceUses,
    DiskRequests,
    DiskUses,
    HostPort,
    HostPreference,
    NicRequests,
    NicUse,
    RaidEntry,
    Selector,
    SpreadTerm,
    Toleration,
    Volume,
)
from scheduler.model.record import Record
from scheduler.model.values import limits

Placeholder = Literal["growth", "target"]


class Constraints(Selector, frozen=True, kw_only=True):
    """What a workload asks of a host, and goes on asking once it is placed."""

    name: Annotated[LongText | None, Spec("A display name.")] = None
    cpus: Cores = 0
    memory_mib: Mebibytes = 0
    host_type: Annotated[HostType | None, Spec("Default: any of the setting `default_host_types`.")] = None
    region: Name | None = None
    zone: Id | None = None
    zones: Annotated[Ids | None, Spec("Only these zones.", least=1)] = None
    hosts: Annotated[HostIds | None, Spec("Only these hosts.", least=1)] = None
    exclude_hosts: HostIds = ()
    arch: Annotated[Name | None, Spec("Such as `x86_64` or `aarch64`.")] = None
    assume_arch: Annotated[Name | None, Spec("The architecture of a host that does not say.")] = None
    project: Name | None = None
    domain: Annotated[Name | None, Spec("The domain that its project belongs to.")] = None
    priority: Annotated[int, Spec(least=-limits.PRIORITY - 1, most=limits.PRIORITY)] = 0
    movable: bool = True
    move_policy: Annotated[
        Literal["any", "maintenance"], Spec("With `maintenance`, no plan moves it but a drain of its host.")
    ] = "any"
    serves_host: Annotated[
        bool, Spec("It is needed only while its host is, so plans neither move it nor count it as lost.")
    ] = False
    labels: Annotated[
        dict[str, LongText], Spec("The workload's own labels, for `affinity`, `spread`, conditions and plugins.")
    ] = msgspec.field(default_factory=dict)
    groups: Annotated[Ids, Spec(most=limits.PARTS_PER_WORKLOAD, unique=True)] = ()
    standby_domain: Annotated[
        Name, Spec("What it and its standby must differ in: `host` (the default), `zone` or a label.")
    ] = "host"
    standby_hosts: Annotated[HostIds | None, Spec("For its standby, instead of `hosts`.", least=1)] = None
    boot_mode: BootMode | None = None
    exact_size: Annotated[bool, Spec("The host must have exactly the CPUs and memory asked for.")] = False
    raid: Annotated[tuple[RaidEntry, ...], Spec("For bare metal.", most=limits.PARTS_PER_WORKLOAD)] = ()
    numa_policy: Annotated[NumaPolicy | None, Spec("Pin its CPUs and memory, near its devices.")] = None
    numa_split: Annotated[EvenSplit | None, Spec("Equal parts on each of its NUMA nodes.")] = None
    huge_pages: Annotated[
        HugePages | None, Spec("On top of `memory_mib`. With a `numa_policy`, on the same nodes.")
    ] = None
    any_of: Annotated[tuple[Alternative, ...] | None, Spec("The host must meet all the terms of one of these.")] = None
    prefer_hosts: Annotated[
        tuple[HostPreference, ...], Spec("The more weight a host gains, the better.", most=limits.PARTS_PER_WORKLOAD)
    ] = ()
    affinity: Annotated[
        tuple[AffinityTerm, ...], Spec("The workloads to be near or away from.", most=limits.PARTS_PER_WORKLOAD)
    ] = ()
    attachments: Annotated[
        tuple[AttachedVolume, ...], Spec("The outside volumes that its host must attach.", unique="id")
    ] = ()
    spread: Annotated[
        tuple[SpreadTerm, ...], Spec("The workloads to keep even over domains.", most=limits.PARTS_PER_WORKLOAD)
    ] = ()
    host_ports: Annotated[
        tuple[HostPort, ...], Spec("No other workload on its host may have them.", most=limits.HOST_PORTS_PER_WORKLOAD)
    ] = ()
    counters: Annotated[Counters, Spec("How much it uses of its host's `counters`.")] = msgspec.field(
        default_factory=dict
    )
    tolerations: Annotated[tuple[Toleration, ...], Spec("The taints that it accepts.")] = ()
    unmodelled: Annotated[
        tuple[LongName, ...], Spec("Constraints that no rule can check. A workload with any is never moved.")
    ] = ()
    placeholder: Annotated[
        Placeholder | None,
        Spec(
            "Set by an adapter that reserves the `growth`, or a migration's `target`, of a workload that is "
            "already counted. Growth counts towards quotas' sizes; a target does not."
        ),
    ] = None


class Wants(Constraints, frozen=True, kw_only=True):
    """The constraints, and the parts that are still to be assigned."""

    devices: DeviceRequests = ()
    disks: DiskRequests = ()
    nics: NicRequests = ()
    standby: Annotated[bool, Spec("Hold its full size on a second host too.")] = False
    with_devices: Annotated[
        bool, Spec("In history only: an adapter let it have what is held for devices.", read_only=True)
    ] = False
    ignore_rules: Annotated[
        Names, Spec("In history only: the rules that an adapter switched off.", read_only=True)
    ] = ()
    tag_weights: Annotated[
        dict[str, Annotated[int, Spec(least=1, most=limits.TAG_WEIGHT)]],
        Spec("In history only: how much an adapter made each preferred or avoided tag count.", read_only=True),
    ] = msgspec.field(default_factory=dict)


class Requested(Record, frozen=True, kw_only=True):
    """The parts as they were asked for, kept so that the workload can be placed again."""

    devices: DeviceRequests = ()
    disks: DiskRequests = ()
    nics: NicRequests = ()


class Workload(Constraints, frozen=True, kw_only=True):
    id: Id
    host: Id
    devices: DeviceUses = ()
    devices_from: Annotated[
        Literal["binding", "agent"] | None,
        Spec(
            "`binding`: the service booked its share of a GPU when it bound it, and the host's agent delivers that. "
            "`agent`: the host chose its GPUs, and the agent reported them. Its source changes neither."
        ),
    ] = None
    disks: DiskUses = ()
    nics: Annotated[tuple[NicUse, ...], Spec(most=limits.PARTS_PER_WORKLOAD)] = ()
    volumes: tuple[Volume, ...] = ()
    numa: Annotated[Pins, Spec("Its pins on each NUMA node.")] = ()
    standby_host: Id | None = None
    standby_numa: Annotated[Pins, Spec("The pins on the standby's host.")] = ()
    standby_devices: DeviceUses = ()
    standby_volumes: tuple[Volume, ...] = ()
    standby_disks: Annotated[DiskUses, Spec("The standby's copies of the local disks.")] = ()
    requested: Annotated[Requested | None, Spec("What was asked for when it was placed.")] = None
    ends_at: Annotated[Time | None, Spec("When it said that it would end. Nothing stops it then.")] = None
    gang: Annotated[Id | None, Spec("Workloads with the same gang are preempted all together, or not at all.")] = None
    capacity_reservation: Annotated[Id | None, Spec("The one that it draws on.")] = None
    stays_because: Annotated[
        LongText | None, Spec("Why no plan moves it, in words for the operator. It can still be preempted.")
    ] = None
    stopping: Annotated[bool, Spec("It has been told to end, so plans wait for it instead of moving it.")] = False
    controller: Annotated[
        Id | None, Spec("What replaces it when it ends. It moves by being replaced, and the new one takes the target.")
    ] = None
    disruption_budgets: Annotated[
        tuple[LongText, ...], Spec("Those of its source's budgets that cover it.", unique=True)
    ] = ()
    source: Annotated[
        Name | None, Spec("The system that owns it. Null if it was placed here and nobody has reported it.")
    ] = API_SOURCE

    def without_standby(self) -> "Workload":
        return msgspec.structs.replace(
            self, standby_host=None, standby_devices=(), standby_disks=(), standby_volumes=(), standby_numa=()
        )


def fields_of(record: Record, kind: type[Record]) -> dict[str, Any]:
    """The values of those of a record's fields that `kind` has."""
    return {field: getattr(record, field) for field in kind.__struct_fields__}


def ways_to_name(name: str) -> set[str]:
    """What a search may call a workload: its name, or what follows the last `/`, as for a pod in its namespace."""
    return {name, name.rpartition("/")[2]} - {""}
