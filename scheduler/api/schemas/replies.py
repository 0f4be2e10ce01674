"""The shapes of replies that are not simply a record. `scheduler.api.views` writes them, and tests check that it does.

The OpenAPI document and the client's types derive from these.
"""

from functools import cache
from inspect import get_annotations
from typing import Annotated, Any, ClassVar, Literal

from msgspec import Struct

from scheduler.model import plan
from scheduler.model.event import Cause
from scheduler.model.fields import Declared, Spec, declared, declared_fields
from scheduler.model.history import Summary, Timings
from scheduler.model.inventory import source
from scheduler.model.inventory.agent import HostGpus
from scheduler.model.inventory.governance import Group, Quota
from scheduler.model.inventory.numa import HugePages, NodeRoom
from scheduler.model.inventory.objects import Host, Network, Storage
from scheduler.model.load import Measurement
from scheduler.model.placement import decision, shortfall
from scheduler.model.placement.booking import COLLECTIONS, DOCUMENT_RECORDS, Kind, State
from scheduler.model.placement.parts import DiskUse
from scheduler.model.placement.queue import CapacityReservation
from scheduler.model.placement.request import PlacementRequest
from scheduler.model.placement.workload import Workload
from scheduler.model.placement.workload_change import WorkloadChange

Timestamp = Annotated[str, Spec(format="date-time")]


class Reply:
    """Declares a JSON object. A field with `= None` may be absent; any other is always there."""

    every_field_of: ClassVar[type[Struct] | None] = None
    """A record whose fields the reply has too, even those at their defaults."""
    stored_fields_of: ClassVar[type[Struct] | None] = None
    """Likewise, but fields at their defaults are left out."""
    optional_fields_of: ClassVar[tuple[type[Struct], ...]] = ()
    without: ClassVar[tuple[str, ...]] = ()


def reply_fields(shape: type, *, with_defaults: bool = False) -> dict[str, Declared]:
    """The fields of a `Reply`, or of a record as it is encoded."""
    if issubclass(shape, Struct):
        is_whole = with_defaults or not shape.__struct_config__.omit_defaults
        return {
            key: field._replace(required=True) if is_whole or field.required else field._replace(nullable=False)
            for key, field in declared_fields(shape).items()
        }
    assert issubclass(shape, Reply)
    found = reply_fields(shape.every_field_of, with_defaults=True) if shape.every_field_of else {}
    found |= reply_fields(shape.stored_fields_of) if shape.stored_fields_of else {}
    for record in shape.optional_fields_of:
        found |= {key: each._replace(required=False) for key, each in reply_fields(record).items() if key not in found}
    return {key: field for key, field in found.items() if key not in shape.without} | own_fields(shape)


def own_fields(shape: type) -> dict[str, Declared]:
    """The fields that a `Reply` declares itself, rather than takes from a record."""
    return {
        key: (field := declared(annotation))._replace(required=False, nullable=field.options.get("nullable", False))
        if key in vars(base)
        else declared(annotation)
        for base in reversed(shape.__mro__)
        for key, annotation in get_annotations(base).items()
        if base is not Reply
    }


@cache
def page_of(item: Any) -> type[Reply]:
    members = {"items": list[item], "total": Annotated[int, Spec("Across all pages.")]}
    return type(f"{item.__name__.removesuffix('Reply')}Page", (Reply,), {"__annotations__": members})


class ErrorReply(Reply):
    code: str
    message: str
    errors: Annotated[dict[str, str] | None, Spec("By field path, for 400 and 422.")] = None


class Usage(Reply):
    every_field_of = shortfall.Usage
    measured_free: Annotated[int | None, Spec("What a storage's measured use leaves, less pending disks.")] = None


class DeviceUsage(Reply):
    free: Annotated[float, Spec("1 is the whole device.")]


class NodeUsage(Reply):
    stored_fields_of = NodeRoom
    pinned_cpus: str


class PageUsage(Reply):
    size_kib: int
    total: int
    free: Annotated[int, Spec("Less what all workloads take. A node's figure leaves out those that are not pinned.")]


class GpuUsage(Reply):
    models: list[str]
    total: int
    free: Annotated[float, Spec("Without those that are disabled.")]


class HostUsage(Reply):
    cpus: Usage
    memory_mib: Usage
    devices: Annotated[dict[str, DeviceUsage], Spec("By id.")]
    storages: Annotated[dict[str, Usage], Spec("By id.")]
    workloads: int
    huge_pages: Annotated[list[PageUsage] | None, Spec("By size. Absent if the host has none.")] = None
    numa_nodes: Annotated[list[NodeUsage] | None, Spec("Absent if the host lists none.")] = None
    gpus: Annotated[GpuUsage | None, Spec("The sum of its devices of the type `gpu`. Absent if it has none.")] = None
    notes: Annotated[list[str] | None, Spec("Why capacity is held, or cannot be had, for people to read.")] = None


class HostAgent(Reply):
    silent: Annotated[bool, Spec("If true, the host is shown as offline.")]
    online_if_heard: Annotated[bool, Spec("The host's `online`, as its owner states it.")]
    warnings: Annotated[list[str], Spec("What the agent last found amiss on the host.")]


class HostReply(Reply):
    every_field_of = Host
    agent: HostAgent | None
    load: Measurement | None
    usage: HostUsage
    available: bool
    overcommitted: bool


class PoolReply(Reply):
    usage: Usage
    host_count: Annotated[int, Spec("The hosts that list it.")]
    overcommitted: bool


class StorageReply(PoolReply):
    every_field_of = Storage


class NetworkReply(PoolReply):
    every_field_of = Network


class GroupReply(Reply):
    every_field_of = Group
    members: Annotated[dict[str, int], Spec("By domain.")]


class QuotaReply(Reply):
    every_field_of = Quota
    usage: Annotated[dict[str, Usage], Spec("By limit.")]


class CapacityReservationReply(Reply):
    every_field_of = CapacityReservation
    state: Literal["upcoming", "active", "ended"]
    left: Annotated[list[int], Spec("For each shape, how many no workload has drawn.")]
    short: Annotated[int, Spec("How many reserved workloads would not fit at its start, as after the loss of hosts.")]


class PendingChange(Reply):
    kind: Annotated[
        Literal["move", "resize", "standby_move", "disputed"], Spec("`disputed`: a late report still shows this state.")
    ]
    placement: str | None
    expires_at: Timestamp
    host: str
    cpus: float
    memory_mib: int
    huge_pages: Annotated[HugePages | None, Spec("What it will have, if a resize states them.")] = None
    standby_host: Annotated[str | None, Spec("Where its standby will be, if that moves.")] = None
    disks: Annotated[list[DiskUse] | None, Spec("All that it will have, if a resize changes them.")] = None


class WorkloadReply(Reply):
    every_field_of = Workload
    change: PendingChange | None
    state: Literal["pending", "confirmed"]
    placement: str | None
    expires_at: Timestamp | None


_WITH_DERIVED_FIELDS: dict[type, type] = {
    reply.every_field_of: reply
    for reply in (
        HostReply,
        StorageReply,
        NetworkReply,
        GroupReply,
        QuotaReply,
        WorkloadReply,
        CapacityReservationReply,
    )
}
ITEM_REPLIES: dict[str, type] = {
    collection: _WITH_DERIVED_FIELDS.get(record, record) for collection, record in DOCUMENT_RECORDS.items()
}
"""By collection, the reply for one object: the record itself, unless the service adds fields to it."""


class Tally(Reply):
    created: int
    updated: int
    removed: int
    unchanged: int
    outdated: Annotated[int | None, Spec("Ignored, because the ledger has a newer fact. Absent if none.")] = None


class FieldChange(Reply):
    before: Any
    after: Any


class PlannedChange(Reply):
    kind: Annotated[str, Spec("As for an event, such as `host.created`, `host.updated` or `host.removed`.")]
    id: str
    changes: dict[str, FieldChange]


_APPLIED = dict.fromkeys(COLLECTIONS, Tally) | {"changes": Annotated[list[PlannedChange], Spec("Only for a dry run.")]}
ApplyReply = type("ApplyReply", (Reply,), {"__annotations__": _APPLIED, **dict.fromkeys(_APPLIED)})


class Assignment(Reply):
    stored_fields_of = decision.Assignment
    state: Annotated[State | None, Spec("Only where it differs from the placement's.")] = None


class Why(Reply):
    """Has the fields of a refusal if some workload found no host."""

    optional_fields_of = (decision.Refusal,)


class Thought(Reply):
    every_field_of = plan.Plan


class RefusalReply(ErrorReply, Why):
    id: str | None = None
    victims: Annotated[
        list[str] | None, Spec("The workloads to evict, if it may name any. Empty if no eviction helps.")
    ] = None
    preemption: Thought | None = None


class WaitReason(Reply):
    every_field_of = shortfall.Reason
    ahead: Annotated[list[str] | None, Spec("Under the rule `queue`: the first few requests that are ahead.")] = None
    ahead_count: int | None = None


class PlacementReply(Why):
    id: str
    state: Literal[State, "dry_run"]
    expires_at: Annotated[Timestamp | None, Spec("Null unless queued, pending or expired.")]
    position: Annotated[int | None, Spec("From 1. Only while it is queued, like the estimate and the victims.")] = None
    estimated_start: Annotated[
        Timestamp | None, Spec("Null if it depends on work without `run_seconds`.", nullable=True)
    ] = None
    waiting_for: Annotated[list[WaitReason] | None, Spec("Who is ahead, and why it does not fit now.")] = None
    message: Annotated[str | None, Spec("What it waits for, in words; or why it left the queue unadmitted.")] = None
    victims: Annotated[list[str] | None, Spec("The workloads to evict, if it may name any.")] = None
    preemption: Thought | None = None
    workloads: list[Assignment]
    unplaced: Annotated[list[str], Spec("With `best_effort`, the ids of those that did not fit.")]
    changes: Annotated[list[WorkloadChange] | None, Spec("Its moves and resizes. Absent if it has none.")] = None


class ListedPlacement(PlacementReply):
    kinds: list[Kind]
    projects: list[str]


class Result(Why):
    every_field_of, without = decision.Decision, ("refusal",)
    outcome: decision.Outcome
    code: Annotated[str | None, Spec("`no_capacity`, if nothing was placed.")] = None
    message: str | None = None
    workloads: list[Assignment]
    superseded: Annotated[list[Assignment], Spec("First choices whose capacity other writes took before the commit.")]


class HistoryItem(Reply):
    every_field_of, without = Summary, ("at_ms",)
    at: Timestamp
    state: Annotated[State | None, Spec("The placement's present state. Null if the decision reserved nothing.")]
    expires_at: Annotated[Timestamp | None, Spec("Null unless pending or expired.")]


class HistoryReply(HistoryItem):
    changes: Annotated[list[WorkloadChange], Spec("The moves and resizes that it asked for.")]
    request: PlacementRequest
    result: Result
    weights: Annotated[dict[str, float], Spec("The policy at the time of the decision.")]
    default_host_types: Annotated[list[str], Spec("The setting at the time of the decision.")]
    timings: Timings
    explanation: Annotated[list[str], Spec("The decision in words, line by line.")]


class ReplayReply(Reply):
    approximate: Annotated[bool, Spec("Load reports that the decision saw have been pruned.")]
    same: Annotated[bool, Spec("Whether every workload got the same assignment again.")]
    policy: str
    result: Result
    original: Result
    explanation: list[str]


class VerdictReply(Reply):
    every_field_of = decision.Verdict
    explanation: list[str]


class EventReply(Reply):
    cursor: Annotated[str, Spec("Give it as `after` to go on after this event.")]
    at: Timestamp
    kind: Annotated[str, Spec("Such as `host.cordoned`. Later releases may add kinds.")]
    id: Annotated[str, Spec("Of the object, placement or source.")]
    actor: Annotated[str | None, Spec("The caller or the source. Null for the service's own work.")]
    request_id: str | None
    cause: Cause | None
    message: Annotated[str, Spec("For people to read. Its wording may change.")]
    changes: dict[str, FieldChange]
    object: Annotated[dict[str, Any] | None, Spec("The inventory object after the change, without its empty fields.")]
    workloads: Annotated[list[str], Spec("Those of a placement's workloads that the event is about.")]
    hosts: list[str]
    projects: list[str]


class EventsReply(Reply):
    items: list[EventReply]
    cursor: Annotated[str, Spec("The next call's `after`. It moves on even when no event matched.")]
    has_more: Annotated[bool, Spec("The limit was reached, or the search stopped before the end of the log.")]


class PlanReply(Thought):
    optional_fields_of = tuple(kind.answer for kind in plan.PLAN_KINDS.values())
    kind: Annotated[str, Spec(choices=tuple(plan.PLAN_KINDS))]


class SourceHealth(Reply):
    age_seconds: Annotated[float | None, Spec("Since its last good reading; null before the first.")]
    failing: bool
    problem_count: Annotated[int, Spec("What the last reading could not read or map.")]
    held_count: Annotated[int, Spec("The objects whose removal is held.")]


class HeldRemoval(Reply):
    every_field_of, without = source.HeldRemoval, ("since_ms",)
    since: Timestamp


class SourceReply(SourceHealth):
    held: HeldRemoval | None
    name: str
    error: str | None
    problems: Annotated[list[str], Spec("The first few.")]


class CapacityTotals(Reply):
    total: float
    held: Annotated[float, Spec("With what is left on hosts that are at their limit of workloads.")]
    used: float
    pending: float
    free: Annotated[float, Spec("On hosts that are open to new work.")]
    closed: Annotated[float, Spec("Free, but on hosts that take no work.")]


class HostTotals(Reply):
    hosts: int
    closed_hosts: Annotated[int, Spec("Offline, disabled or in a disabled zone.")]
    overcommitted_hosts: int
    workloads: Annotated[int, Spec("With standbys, the targets of moves, and those that are pending.")]
    pending_workloads: int
    cpus: CapacityTotals
    memory_mib: CapacityTotals


class ZoneTotals(HostTotals):
    id: Annotated[str | None, Spec("Null for the hosts without a zone.")]


class GpuTotals(Reply):
    model: str | None
    total: float
    booked: float
    usable: float
    stranded: Annotated[float, Spec("Free, but no recent kind of request could use them.")]
    closed: float


class RefusalCause(Reply):
    rule: Annotated[str | None, Spec("The rule that came nearest to a fit.")]
    refusals: Annotated[int, Spec("With partial placements and dry runs.")]
    dry_runs: int
    latest: Annotated[str, Spec("The id of the latest.")]


class StatusReply(HostTotals):
    at: Timestamp
    silent_agents: int
    zones: list[ZoneTotals]
    gpus: Annotated[list[GpuTotals], Spec("By model.")]
    refusals: Annotated[list[RefusalCause], Spec("Of the last 24 hours, the commonest cause first.")]
    refusals_cut_at: Annotated[int | None, Spec("If there may be more refusals, how many of the latest were counted.")]
    sources: list[SourceReply]


class HealthReply(Reply):
    sources: dict[str, SourceHealth] | None = None
    status: Literal["ok", "degraded"]
    version: str | None = None
    failing_jobs: dict[str, str] | None = None


class AgentReceiptReply(Reply):
    source: Annotated[str, Spec("The host's source. Unless it is `agent`, only the topology was taken.")]
    offline_after_seconds: Annotated[float, Spec("The next report must come sooner.")]


class HostGpusReply(Reply):
    every_field_of = HostGpus


class ReceiptReply(Reply):
    accepted: Annotated[int, Spec("How many reports are now their host's latest.")]
    ignored: Annotated[list[str], Spec("The hosts whose report is older than their last, or than an hour.")]


class UsageReceipt(Reply):
    accepted: int
    too_old: Annotated[int, Spec("Samples left out, since they would have aged out already.")]
    evicted: Annotated[int, Spec("Containers that were forgotten to stay within `usage.max_containers`.")]


class Reclaimable(Reply):
    reclaimable_cpus: Annotated[float, Spec("What running copies request beyond the buffered recommendation.")]
    reclaimable_memory_mib: int


class RecommendationReply(Reclaimable):
    namespace: str
    workload: str
    container: str
    cpus: Annotated[float | None, Spec("The recommended request, unbuffered: at least 0.01. Null if never sampled.")]
    memory_mib: Annotated[int | None, Spec("Rounded up. After an OOM kill, above the memory at that kill.")]
    peak_cpus: Annotated[float | None, Spec("No sample was higher.")]
    peak_memory_mib: Annotated[int | None, Spec("No sample was higher.")]
    limit_cpus: Annotated[float | None, Spec("The peak, kept within one to ten times the recommended request.")]
    limit_memory_mib: Annotated[int | None, Spec("As `limit_cpus`.")]
    samples: int
    cpu_level: Annotated[int, Spec("The level of escalation after throttling.")]
    memory_level: Annotated[int, Spec("The level of escalation after OOM kills.")]
    request_cpus: Annotated[float | None, Spec("What most copies requested at the last report.")]
    request_memory_mib: Annotated[int | None, Spec("As `request_cpus`.")]
    copies: Annotated[int, Spec("The copies that are known to run now.")]
    seen_at: Annotated[str, Spec("The time of the latest sample.")]


class RecommendationPage(Reclaimable):
    items: list[RecommendationReply]
    buffer_percent: Annotated[float, Spec("What the webhook adds to a recommendation. It is not reclaimable.")]
    total: Annotated[int, Spec("Across all pages.")]


class Bin(Reply):
    low: Annotated[float, Spec("Cores or MiB. The bin includes `low` and excludes `high`.")]
    high: float
    count: int


class Bins(Reply):
    cpus: Annotated[list[Bin], Spec("In order, without the empty ones.")]
    memory_mib: list[Bin]


class HistogramsReply(RecommendationReply):
    ordinary: Bins
    measured: Bins
