"""The types of the service's replies. Written by `bin/generate`; do not edit."""

# fmt: off
from typing import Any, Generic, Literal, NotRequired, TypedDict, TypeVar

_T = TypeVar("_T")
Inventory = dict[str, list[dict[str, Any]]]
State = Literal["queued", "pending", "confirmed", "released", "expired"]
Outcome = Literal["placed", "partial", "refused", "queued"]
Cause = Literal["placement", "confirmation", "extension", "release", "timeout", "edit", "document", "source", "agent",
    "adapter", "rollout", "queue", "clock"]
Purpose = Literal["drain", "make_room", "detour", "misplaced", "broken_group", "overfilled", "preference", "spread",
    "load", "consolidate"]
PlanKind = Literal["drain", "rebalance", "consolidate", "make_room", "failover", "capacity"]

class Page(TypedDict, Generic[_T]):
    items: list[_T]
    total: int

class Item(TypedDict):
    id: str
    name: str | None
    source: str

class Marked(Item):
    enabled: bool
    tags: list[str]
    labels: dict[str, str]

class Owned(Marked):
    allowed_domains: list[str]
    allowed_projects: list[str]

class Usage(TypedDict):
    total: float
    ratio: float
    reserved: float
    held: float
    used: float
    pending: float
    free: float
    measured_free: NotRequired[int]

class Pool(Owned):
    usage: Usage
    host_count: int
    overcommitted: bool

class HugePages(TypedDict):
    size_kib: int
    count: int

class NodeRoom(TypedDict):
    node: int
    free_cpus: int
    free_memory_mib: NotRequired[int]
    free_huge_pages: NotRequired[list[HugePages]]
    free_devices: NotRequired[int]

class DeviceUsage(TypedDict):
    free: float

class PageUsage(TypedDict):
    size_kib: int
    total: int
    free: int

class NodeUsage(NodeRoom):
    pinned_cpus: str

class GpuUsage(TypedDict):
    models: list[str]
    total: int
    free: float

class HostUsage(TypedDict):
    cpus: Usage
    memory_mib: Usage
    devices: dict[str, DeviceUsage]
    storages: dict[str, Usage]
    workloads: int
    huge_pages: NotRequired[list[PageUsage]]
    numa_nodes: NotRequired[list[NodeUsage]]
    gpus: NotRequired[GpuUsage]
    notes: NotRequired[list[str]]

class Selector(TypedDict):
    require_tags: NotRequired[list[str]]
    exclude_tags: NotRequired[list[str]]
    prefer_tags: NotRequired[list[str]]
    avoid_tags: NotRequired[list[str]]
    allow_tags: NotRequired[list[str]]
    require_labels: NotRequired[dict[str, list[str]]]
    exclude_labels: NotRequired[dict[str, list[str]]]

class Zone(Marked):
    region: str | None
    failover_domain: str | None

class RequestRule(TypedDict):
    condition: str
    strategy: Literal["require", "exclude", "prefer", "avoid"]

class Tag(Item):
    resource: Literal["host", "storage", "network"]
    default_strategy: Literal["require", "exclude", "prefer", "avoid"] | None
    condition: str | None
    requests: list[RequestRule]

class Storage(Pool):
    capacity_mib: int
    type: str
    medium: str | None
    online: bool
    ratio: float
    reserved_mib: int
    held_mib: int
    device_held_mib: int
    measured_used_mib: int | None

class Network(Pool):
    addresses: int
    held_addresses: int
    kind: str
    auto_allocate: bool
    ipv6: bool

class Group(Item):
    policy: Literal["apart", "together"]
    domain: str
    max_per_domain: int | None
    max_skew: int | None
    strict: bool
    members: dict[str, int]

class Guarantee(TypedDict):
    workloads: int | None
    cpus: float | None
    memory_mib: int | None
    disk_mib: int | None
    devices: float | None
    nics: int | None

class Quota(Item):
    project: str | None
    domain: str | None
    zone: str | None
    region: str | None
    host_labels: dict[str, list[str]]
    workloads: int | None
    cpus: float | None
    memory_mib: int | None
    disk_mib: int | None
    devices: float | None
    nics: int | None
    guaranteed: Guarantee | None
    weight: float
    usage: dict[str, Usage]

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

class NumaNode(TypedDict):
    id: int
    cpus: str
    memory_mib: int
    siblings: list[str]
    distances: list[int]
    huge_pages: list[HugePages]

class PhysicalDisk(TypedDict):
    id: str
    size_mib: int
    medium: str | None
    driver: str | None
    adapter: int
    slot: int | None
    min_strip_kib: int | None
    max_strip_kib: int | None

class Port(TypedDict):
    id: str
    networks: list[str]
    up: bool

class Taint(TypedDict):
    key: str
    value: str
    effect: Literal["bar", "evict", "avoid"]

class Cordon(TypedDict):
    reason: str | None
    by: str | None
    at: str | None

class HostAgent(TypedDict):
    silent: bool
    online_if_heard: bool
    warnings: list[str]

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

class Host(Owned):
    zone: str | None
    type: Literal["hypervisor", "baremetal", "container"]
    online: bool
    arch: str | None
    cpus: float
    memory_mib: int
    cpu_ratio: float
    memory_ratio: float
    overcommit: Literal["fixed", "measured"]
    reserved_cpus: float
    reserved_memory_mib: int
    held_cpus: float
    held_memory_mib: int
    device_held_cpus: float
    device_held_memory_mib: int
    max_workloads: int | None
    max_workload_cpus: float | None
    max_attachments: dict[str, int]
    storages: list[str]
    networks: list[str]
    devices: list[Device]
    numa_nodes: list[NumaNode]
    reserved_cpu_set: str
    pins_per_cpu: int
    boot_mode: Literal["bios", "uefi"] | None
    physical_disks: list[PhysicalDisk]
    ports: list[Port]
    taints: list[Taint]
    counters: dict[str, int]
    overridden: dict[str, Any]
    cordon: Cordon | None
    agent: HostAgent | None
    load: Measurement | None
    usage: HostUsage
    available: bool
    overcommitted: bool

class RaidEntry(TypedDict):
    level: NotRequired[Literal["none", "raid0", "raid1", "raid5", "raid10"]]
    count: NotRequired[int]
    slots: NotRequired[list[int]]
    medium: NotRequired[str]
    driver: NotRequired[str]
    adapter: NotRequired[int]
    strip_kib: NotRequired[int]
    splits: NotRequired[list[str]]

class EvenSplit(TypedDict):
    host_label: NotRequired[str]
    nodes: NotRequired[int]
    near: NotRequired[list[int]]
    memory_step_mib: NotRequired[int]

class Alternative(TypedDict):
    hosts: NotRequired[list[str]]
    exclude_hosts: NotRequired[list[str]]
    require_labels: NotRequired[dict[str, list[str]]]
    exclude_labels: NotRequired[dict[str, list[str]]]
    labels_above: NotRequired[dict[str, int]]
    labels_below: NotRequired[dict[str, int]]

class HostPreference(Alternative):
    weight: NotRequired[int]

class AffinityTerm(TypedDict):
    policy: NotRequired[Literal["together", "apart"]]
    domain: NotRequired[str]
    weight: NotRequired[int]
    require_labels: NotRequired[dict[str, list[str]]]
    exclude_labels: NotRequired[dict[str, list[str]]]
    projects: NotRequired[list[str]]
    all_projects: NotRequired[bool]
    exclude_projects: NotRequired[list[str]]
    approximate: NotRequired[bool]

class AttachedVolume(TypedDict):
    id: str
    driver: NotRequired[str]
    any_of: NotRequired[list[Alternative]]
    exclusive: NotRequired[bool]

class SpreadTerm(TypedDict):
    domain: NotRequired[str]
    max_skew: NotRequired[int]
    min_domains: NotRequired[int]
    weight: NotRequired[int]
    require_labels: NotRequired[dict[str, list[str]]]
    exclude_labels: NotRequired[dict[str, list[str]]]
    projects: NotRequired[list[str]]
    count_unmatched_hosts: NotRequired[bool]
    count_tainted_hosts: NotRequired[bool]

class HostPort(TypedDict):
    port: int
    protocol: NotRequired[Literal["tcp", "udp", "sctp"]]
    address: NotRequired[str]

class Toleration(TypedDict):
    key: NotRequired[str]
    value: NotRequired[str]
    effect: NotRequired[Literal["bar", "evict", "avoid"]]

class DeviceUse(TypedDict):
    id: str
    share: float
    memory_mib: NotRequired[int]

class DiskUse(TypedDict):
    storage: NotRequired[str]
    volume: NotRequired[int]
    size_mib: int
    existing: NotRequired[bool]

class NicUse(TypedDict):
    network: str
    device: NotRequired[str]
    ports: NotRequired[list[str]]
    existing: NotRequired[bool]

class Volume(TypedDict):
    level: Literal["none", "raid0", "raid1", "raid5", "raid10"]
    disks: list[str]
    size_mib: int

class Pin(TypedDict):
    node: int
    cpus: str
    memory_mib: int
    huge_pages: NotRequired[HugePages]

class DeviceRequest(TypedDict):
    type: NotRequired[str]
    count: NotRequired[int]
    ids: NotRequired[list[str]]
    vendor: NotRequired[str]
    models: NotRequired[list[str]]
    mode: NotRequired[str]
    path: NotRequired[str]
    networks: NotRequired[list[str]]
    min_memory_mib: NotRequired[int]
    allow_unknown_memory: NotRequired[bool]
    share: NotRequired[float]
    memory_mib: NotRequired[int]

class DiskRequest(Selector):
    size_mib: int
    storage: NotRequired[str]
    type: NotRequired[str]
    medium: NotRequired[str]
    shared: NotRequired[bool]
    existing: NotRequired[bool]
    fill: NotRequired[bool]

class NicRequest(Selector):
    network: NotRequired[str]
    kinds: NotRequired[list[str]]
    ipv6: NotRequired[bool]
    bond: NotRequired[bool]
    ignore_ownership: NotRequired[bool]
    device: NotRequired[DeviceRequest]
    existing: NotRequired[bool]

class Requested(TypedDict):
    devices: NotRequired[list[DeviceRequest]]
    disks: NotRequired[list[DiskRequest]]
    nics: NotRequired[list[NicRequest]]

class PendingChange(TypedDict):
    kind: Literal["move", "resize", "standby_move", "disputed"]
    placement: str | None
    expires_at: str
    host: str
    cpus: float
    memory_mib: int
    huge_pages: NotRequired[HugePages]
    standby_host: NotRequired[str]
    disks: NotRequired[list[DiskUse]]

class Workload(TypedDict):
    require_tags: list[str]
    exclude_tags: list[str]
    prefer_tags: list[str]
    avoid_tags: list[str]
    allow_tags: list[str]
    require_labels: dict[str, list[str]]
    exclude_labels: dict[str, list[str]]
    name: str | None
    cpus: float
    memory_mib: int
    host_type: Literal["hypervisor", "baremetal", "container"] | None
    region: str | None
    zone: str | None
    zones: list[str] | None
    hosts: list[str] | None
    exclude_hosts: list[str]
    arch: str | None
    assume_arch: str | None
    project: str | None
    domain: str | None
    priority: int
    movable: bool
    move_policy: Literal["any", "maintenance"]
    serves_host: bool
    labels: dict[str, str]
    groups: list[str]
    standby_domain: str
    standby_hosts: list[str] | None
    boot_mode: Literal["bios", "uefi"] | None
    exact_size: bool
    raid: list[RaidEntry]
    numa_policy: Literal["best-effort", "restricted", "single-numa-node", "numeric"] | None
    numa_split: EvenSplit | None
    huge_pages: HugePages | None
    any_of: list[Alternative] | None
    prefer_hosts: list[HostPreference]
    affinity: list[AffinityTerm]
    attachments: list[AttachedVolume]
    spread: list[SpreadTerm]
    host_ports: list[HostPort]
    counters: dict[str, int]
    tolerations: list[Toleration]
    unmodelled: list[str]
    placeholder: Literal["growth", "target"] | None
    id: str
    host: str
    devices: list[DeviceUse]
    devices_from: Literal["binding", "agent"] | None
    disks: list[DiskUse]
    nics: list[NicUse]
    volumes: list[Volume]
    numa: list[Pin]
    standby_host: str | None
    standby_numa: list[Pin]
    standby_devices: list[DeviceUse]
    standby_volumes: list[Volume]
    standby_disks: list[DiskUse]
    requested: Requested | None
    ends_at: str | None
    gang: str | None
    capacity_reservation: str | None
    stays_because: str | None
    stopping: bool
    controller: str | None
    disruption_budgets: list[str]
    source: str | None
    change: PendingChange | None
    state: Literal["pending", "confirmed"]
    placement: str | None
    expires_at: str | None

class ReservedShape(TypedDict):
    require_tags: list[str]
    exclude_tags: list[str]
    prefer_tags: list[str]
    avoid_tags: list[str]
    allow_tags: list[str]
    require_labels: dict[str, list[str]]
    exclude_labels: dict[str, list[str]]
    name: str | None
    cpus: float
    memory_mib: int
    host_type: Literal["hypervisor", "baremetal", "container"] | None
    region: str | None
    zone: str | None
    zones: list[str] | None
    hosts: list[str] | None
    exclude_hosts: list[str]
    arch: str | None
    assume_arch: str | None
    project: str | None
    domain: str | None
    priority: int
    movable: bool
    move_policy: Literal["any", "maintenance"]
    serves_host: bool
    labels: dict[str, str]
    groups: list[str]
    standby_domain: str
    standby_hosts: list[str] | None
    boot_mode: Literal["bios", "uefi"] | None
    exact_size: bool
    raid: list[RaidEntry]
    numa_policy: Literal["best-effort", "restricted", "single-numa-node", "numeric"] | None
    numa_split: EvenSplit | None
    huge_pages: HugePages | None
    any_of: list[Alternative] | None
    prefer_hosts: list[HostPreference]
    affinity: list[AffinityTerm]
    attachments: list[AttachedVolume]
    spread: list[SpreadTerm]
    host_ports: list[HostPort]
    counters: dict[str, int]
    tolerations: list[Toleration]
    unmodelled: list[str]
    placeholder: Literal["growth", "target"] | None
    count: int
    devices: list[DeviceRequest]
    disks: list[DiskRequest]
    nics: list[NicRequest]

class Together(TypedDict):
    domain: str
    strict: bool

class CapacityReservation(Item):
    project: str
    workloads: list[ReservedShape]
    together: Together | None
    starts_at: str | None
    ends_at: str | None
    state: Literal["upcoming", "active", "ended"]
    left: list[int]
    short: int

class Tally(TypedDict):
    created: int
    updated: int
    removed: int
    unchanged: int
    outdated: NotRequired[int]

class FieldChange(TypedDict):
    before: Any
    after: Any

class PlannedChange(TypedDict):
    kind: str
    id: str
    changes: dict[str, FieldChange]

class Reason(TypedDict):
    rule: str
    hosts: int
    short: int

class Shortfall(TypedDict):
    rule: str
    subject: NotRequired[str]
    detail: NotRequired[str]
    unit: NotRequired[Literal["cpus", "mib", "devices", "count"]]
    wanted: NotRequired[float]
    free: NotRequired[float]
    total: NotRequired[float]
    ratio: NotRequired[float]
    reserved: NotRequired[float]
    held: NotRequired[float]
    held_for_devices: NotRequired[float]
    used: NotRequired[float]
    pending: NotRequired[float]
    measured_free: NotRequired[int]
    nodes: NotRequired[list[NodeRoom]]
    load: NotRequired[Measurement]

class NearMiss(TypedDict):
    host: str
    shortfalls: list[Shortfall]

class Why(TypedDict):
    workload: NotRequired[str]
    fits: NotRequired[int]
    reasons: NotRequired[list[Reason]]
    near_misses: NotRequired[list[NearMiss]]
    notes: NotRequired[list[str]]
    search_exhausted: NotRequired[bool]

class Reclaimable(TypedDict):
    reclaimable_cpus: float
    reclaimable_memory_mib: int

class Size(TypedDict):
    cpus: NotRequired[float]
    memory_mib: NotRequired[int]
    disks_mib: NotRequired[list[int]]
    huge_pages: NotRequired[HugePages]

class WorkloadChange(TypedDict):
    workload: str
    name: NotRequired[str]
    kind: Literal["move", "resize", "standby_move"]
    migrates: bool
    from_host: str | None
    to_host: str | None
    from_size: NotRequired[Size]
    to_size: NotRequired[Size]

class HistoryItem(TypedDict):
    id: str
    outcome: Outcome
    dry_run: bool
    actor: str | None
    policy: str
    requested: int
    placed: int
    cpus: float
    memory_mib: int
    projects: list[str]
    hosts: list[str]
    rule: str | None
    name: str | None
    names: list[str]
    request_id: str | None
    changes: list[WorkloadChange]
    at: str
    state: State | None
    expires_at: str | None

class HeldRemoval(TypedDict):
    reason: str
    counts: dict[str, int]
    examples: dict[str, list[str]]
    since: str

class Source(TypedDict):
    age_seconds: float | None
    failing: bool
    problem_count: int
    held_count: int
    held: HeldRemoval | None
    name: str
    error: str | None
    problems: list[str]

class WaitReason(Reason):
    ahead: NotRequired[list[str]]
    ahead_count: NotRequired[int]

class Thought(TypedDict):
    message: str
    stopped_early: bool

class Assignment(TypedDict):
    id: str
    host: str
    devices: NotRequired[list[DeviceUse]]
    disks: NotRequired[list[DiskUse]]
    nics: NotRequired[list[NicUse]]
    volumes: NotRequired[list[Volume]]
    numa: NotRequired[list[Pin]]
    standby_host: NotRequired[str]
    standby_numa: NotRequired[list[Pin]]
    standby_devices: NotRequired[list[DeviceUse]]
    standby_volumes: NotRequired[list[Volume]]
    standby_disks: NotRequired[list[DiskUse]]
    state: NotRequired[State]

class Placement(Why):
    id: str
    state: Literal["queued", "pending", "confirmed", "released", "expired", "dry_run"]
    expires_at: str | None
    position: NotRequired[int]
    estimated_start: NotRequired[str | None]
    waiting_for: NotRequired[list[WaitReason]]
    message: NotRequired[str]
    victims: NotRequired[list[str]]
    preemption: NotRequired[Thought]
    workloads: list[Assignment]
    unplaced: list[str]
    changes: NotRequired[list[WorkloadChange]]

class ListedPlacement(Placement):
    kinds: list[Literal["create", "move", "resize", "standby_move"]]
    projects: list[str]

class CapacityTotals(TypedDict):
    total: float
    held: float
    used: float
    pending: float
    free: float
    closed: float

class HostTotals(TypedDict):
    hosts: int
    closed_hosts: int
    overcommitted_hosts: int
    workloads: int
    pending_workloads: int
    cpus: CapacityTotals
    memory_mib: CapacityTotals

Step = TypedDict("Step", {
    "id": str,
    "kind": Literal["move", "service"],
    "state": Literal["offered", "started", "done", "failed", "cancelled"],
    "host": NotRequired[str],
    "workload": NotRequired[str],
    "name": NotRequired[str],
    "standby": NotRequired[bool],
    "from": NotRequired[str],
    "to": NotRequired[str],
    "placement": NotRequired[str],
    "owner": str | None,
    "message": str | None,
    "overdue": bool,
    "offered_at": str,
    "started_at": str | None,
    "ended_at": str | None,
})

class RolloutProgress(TypedDict):
    hosts: int
    hosts_done: int
    moves_done: int
    moves_failed: int
    moves_left: int
    copied_mib: int

class RolloutStanding(TypedDict):
    id: str
    kind: Literal["drain", "maintenance", "rebalance", "consolidate", "make_room"]
    state: Literal["running", "paused", "blocked", "done", "cancelled", "dry_run"]
    reasons: list[str]
    steps: list[Step]
    progress: RolloutProgress
    failed_hosts: list[str]
    actor: str | None
    created_at: str
    progressed_at: str
    ended_at: str | None

class Wave(TypedDict):
    hosts: list[str]
    moves: int
    copied_mib: int

class Stranded(TypedDict):
    workload: str
    name: str | None
    host: str
    reasons: list[Reason]
    near_misses: list[NearMiss]
    message: str

class Forecast(TypedDict):
    message: str
    waves: list[Wave]
    moves: int
    copied_mib: int
    stranded: list[Stranded]
    stuck_hosts: list[str]
    warnings: list[str]

class Rollout(RolloutStanding):
    plan: dict[str, Any]
    max_moves_in_flight: int
    max_moves_per_host: int
    max_hosts_down: int
    overdue_after_seconds: float
    waves: list[list[str]]
    hosts_down: list[str]
    hosts_left: list[str]
    skipped_hosts: list[str]
    forecast: Forecast

class Refusal(TypedDict):
    workload: str
    fits: int
    reasons: list[Reason]
    near_misses: list[NearMiss]
    notes: list[str]
    search_exhausted: bool
    code: str
    message: str
    errors: NotRequired[dict[str, str]]
    id: str
    victims: NotRequired[list[str]]
    preemption: NotRequired[Thought]

class Amounts(TypedDict):
    workloads: NotRequired[int]
    cpus: NotRequired[float]
    memory_mib: NotRequired[int]
    disk_mib: NotRequired[int]
    devices: NotRequired[float]
    nics: NotRequired[int]

class QueuedRequest(TypedDict):
    id: str
    state: Literal["queued"]
    position: int
    estimated_start: str | None
    waiting_for: list[WaitReason]
    message: str
    project: str | None
    priority: int
    wants: Amounts
    run_seconds: float | None
    queued_at: str
    expires_at: str
    set_aside: list[str] | None
    victims: NotRequired[list[str]]
    preemption: NotRequired[Thought]

class ProjectShare(TypedDict):
    project: str | None
    weight: float
    guaranteed: Amounts | None
    used: Amounts
    dominant_resource: Literal["cpus", "memory_mib", "devices"]
    share: float
    borrowed_share: float
    weight_share: float
    waiting: int

class Queue(TypedDict):
    items: list[QueuedRequest]
    total: int
    projects: list[ProjectShare]
    at: str

PlannedMove = TypedDict("PlannedMove", {
    "workload": str,
    "name": str | None,
    "standby": bool,
    "from": str,
    "to": str,
    "cpus": float,
    "memory_mib": int,
    "local_disk_mib": int,
    "purpose": Purpose,
    "step": int,
    "depends_on": list[str],
    "ready": bool,
})

class ResourceLoad(TypedDict):
    highest: float
    lowest: float
    mean: float
    deviation: float

class Load(TypedDict):
    highest: float
    lowest: float
    mean: float
    hosts_in_use: int
    cpus: ResourceLoad
    memory: ResourceLoad

class LoadChange(TypedDict):
    before: float
    after: float

class HostLoad(TypedDict):
    host: str
    before: float
    after: float
    cpus: LoadChange
    memory: LoadChange

class Unresolved(TypedDict):
    problem: Literal["misplaced", "broken_group", "overfilled", "hot_spot"]
    subject: str
    message: str

class Exposure(TypedDict):
    key: str
    domain: str
    stranded: list[str]

class FreedDevice(TypedDict):
    host: str
    id: str

class PlannedHost(TypedDict):
    id: str
    host: str

class StrandingCause(TypedDict):
    rule: str
    message: str
    workloads: int
    domains: int
    example: str

class UnsafeDomain(TypedDict):
    domain: str
    stranded: list[Stranded]

class Plan(Thought):
    moves: NotRequired[list[PlannedMove]]
    before: NotRequired[Load]
    after: NotRequired[Load]
    host_loads: NotRequired[list[HostLoad]]
    optimal: NotRequired[bool]
    unresolved: NotRequired[list[Unresolved]]
    unresolved_scope: NotRequired[Literal["fleet", "involved_hosts"]]
    newly_unsafe: NotRequired[list[Exposure]]
    newly_short: NotRequired[dict[str, int]]
    stranded: NotRequired[list[Stranded]]
    leaving: NotRequired[list[str]]
    waiting: NotRequired[list[str]]
    freed_hosts: NotRequired[list[str]]
    freed_devices: NotRequired[list[FreedDevice]]
    emptying_hosts: NotRequired[list[str]]
    fits_after: NotRequired[bool | None]
    workloads: NotRequired[list[PlannedHost]]
    safe: NotRequired[bool | None]
    causes: NotRequired[list[StrandingCause]]
    unsafe: NotRequired[list[UnsafeDomain]]
    undecided: NotRequired[list[str]]
    domains: NotRequired[int]
    checked: NotRequired[int]
    hosts_outside: NotRequired[int]
    fits: NotRequired[int]
    by_zone: NotRequired[dict[str, int]]
    limited_by: NotRequired[str | None]
    reasons: NotRequired[list[Reason]]
    hosts_needed: NotRequired[int | None]
    kind: PlanKind

class AgentReceipt(TypedDict):
    source: str
    offline_after_seconds: float

class GpuShare(TypedDict):
    workload: str
    device: str
    share: float
    memory_mib: NotRequired[int]

class HostGpus(TypedDict):
    gpus: list[Device]
    shares: list[GpuShare]

class Receipt(TypedDict):
    accepted: int
    ignored: list[str]

class ScoredHost(TypedDict):
    host: str
    score: float
    parts: dict[str, float]
    load: NotRequired[Measurement]

class Choice(TypedDict):
    workload: str
    candidates: int
    weights: dict[str, float]
    winner: ScoredHost
    runners_up: list[ScoredHost]
    notes: NotRequired[list[str]]

class Result(Why):
    workloads: list[Assignment]
    unplaced: list[str]
    choices: list[Choice]
    other_refusals: list[Refusal]
    repacked: bool
    rearranged: bool
    superseded: list[Assignment]
    queued: bool
    outcome: Outcome
    code: NotRequired[str]
    message: NotRequired[str]

class Timings(TypedDict):
    queued_ms: float
    decided_ms: float

class Decision(HistoryItem):
    request: dict[str, Any]
    result: Result
    weights: dict[str, float]
    default_host_types: list[str]
    timings: Timings
    explanation: list[str]

class Stage(TypedDict):
    rule: str
    is_shortage: bool
    removed: int

class Funnel(TypedDict):
    hosts: int
    stages: list[Stage]

class Verdict(TypedDict):
    workload: str
    host: str
    shortfalls: list[Shortfall]
    scored: ScoredHost | None
    choice: Choice | None
    funnel: Funnel
    placed_before: int
    approximate: bool
    explanation: list[str]

class Replay(TypedDict):
    approximate: bool
    same: bool
    policy: str
    result: Result
    original: Result
    explanation: list[str]

class Event(TypedDict):
    cursor: str
    at: str
    kind: str
    id: str
    actor: str | None
    request_id: str | None
    cause: Cause | None
    message: str
    changes: dict[str, FieldChange]
    object: dict[str, Any] | None
    workloads: list[str]
    hosts: list[str]
    projects: list[str]

class Events(TypedDict):
    items: list[Event]
    cursor: str
    has_more: bool

class UsageReceipt(TypedDict):
    accepted: int
    too_old: int
    evicted: int

class Recommendation(Reclaimable):
    namespace: str
    workload: str
    container: str
    cpus: float | None
    memory_mib: int | None
    peak_cpus: float | None
    peak_memory_mib: int | None
    limit_cpus: float | None
    limit_memory_mib: int | None
    samples: int
    cpu_level: int
    memory_level: int
    request_cpus: float | None
    request_memory_mib: int | None
    copies: int
    seen_at: str

class Recommendations(Reclaimable):
    items: list[Recommendation]
    buffer_percent: float
    total: int

class Bin(TypedDict):
    low: float
    high: float
    count: int

class Bins(TypedDict):
    cpus: list[Bin]
    memory_mib: list[Bin]

class UsageHistograms(Recommendation):
    ordinary: Bins
    measured: Bins

class ZoneTotals(HostTotals):
    id: str | None

class GpuTotals(TypedDict):
    model: str | None
    total: float
    booked: float
    usable: float
    stranded: float
    closed: float

class RefusalCause(TypedDict):
    rule: str | None
    refusals: int
    dry_runs: int
    latest: str

class Status(HostTotals):
    at: str
    silent_agents: int
    zones: list[ZoneTotals]
    gpus: list[GpuTotals]
    refusals: list[RefusalCause]
    refusals_cut_at: int | None
    sources: list[Source]
