"""Requests for plans, their answers, and the registry of the kinds of plan."""

from typing import Annotated, Any, NamedTuple

from msgspec import Struct, field

from scheduler.model.fields import HostIds, Id, Name, Spec
from scheduler.model.inventory.governance import LabelMatch
from scheduler.model.placement.request import OrderedLabels, PlacementRequest, SameLabels, WorkloadRequest
from scheduler.model.placement.shortfall import NearMiss, Reason
from scheduler.model.record import Record
from scheduler.model.values import limits
from scheduler.model.values.units import Amount

PURPOSES = (
    "drain",
    "make_room",
    "detour",
    "misplaced",
    "broken_group",
    "overfilled",
    "preference",
    "spread",
    "load",
    "consolidate",
)


class PlanRequest(Record, frozen=True, kw_only=True):
    budget_seconds: Annotated[Amount, Spec("The time limit of the search.", least=0.001, most=limits.PLAN_SECONDS)] = 30


class Relocation(PlanRequest, frozen=True, kw_only=True):
    live: Annotated[bool, Spec("Only moves that can be made live.")] = False
    same_labels: SameLabels = None
    ordered_labels: OrderedLabels = ()
    failed_moves: Annotated[dict[str, tuple[str, ...]], Spec(internal=True)] = field(default_factory=dict)
    """From a rollout: by workload, the targets that it has failed to reach."""

    def move_to(self, workload: str, target: str, *, is_standby: bool) -> WorkloadRequest:
        """Reserves one of the plan's moves."""
        if is_standby:
            return WorkloadRequest(move=workload, hosts=(target,), standby=True)
        labels: dict[str, Any] = {"same_labels": self.same_labels, "ordered_labels": self.ordered_labels}
        return WorkloadRequest(move=workload, hosts=(target,), live=self.live, **labels)


class Drain(Relocation, frozen=True, kw_only=True):
    hosts: Annotated[HostIds, Spec("The hosts to empty.", least=1)] = ()
    zone: Annotated[Id | None, Spec("All the hosts of this zone.", nullable=False)] = None
    labels: Annotated[LabelMatch, Spec("All the hosts with these labels; with `zone`, only those in it.")] = field(
        default_factory=dict
    )
    policy: Name = "balanced"


class Waves(Drain, frozen=True, kw_only=True):
    """What a maintenance rollout asks: the rest of the wave that is `down`, or else the next wave of `hosts`."""

    max_hosts_down: int
    down: tuple[str, ...] = ()
    stuck: tuple[str, ...] = ()
    """Those of `hosts` that could not be emptied before. They are tried last, in this order."""
    others_down: tuple[str, ...] = ()
    """By other rollouts."""
    to_the_end: bool = False
    """Give every wave, and no moves."""


class Rebalance(Relocation, frozen=True, kw_only=True):
    max_moves: Annotated[int | None, Spec("Default: no limit.", most=limits.OBJECTS_PER_COLLECTION)] = None
    tolerance: Annotated[Amount, Spec("The gap that may remain between hosts, in each resource.", most=1)] = 0.1
    load: Annotated[str, Spec("The kind of load to even out.", choices=("booked", "measured"))] = "booked"


class Consolidate(Relocation, frozen=True, kw_only=True):
    max_moves: Annotated[int | None, Spec("Default: no limit.", most=limits.OBJECTS_PER_COLLECTION)] = None
    free: Annotated[str, Spec("What to free.", choices=("hosts", "devices"))] = "hosts"


class MakeRoom(Relocation, frozen=True, kw_only=True):
    workloads: Annotated[
        tuple[WorkloadRequest, ...],
        Spec("The new workloads to make room for.", least=1, most=limits.WORKLOADS_PER_REQUEST, unique="workload_id"),
    ]
    policy: Name = "balanced"


class Failover(PlanRequest, frozen=True, kw_only=True):
    domain: Annotated[Name, Spec("`host` (the default), `zone` or the key of a label.")] = "host"


class Purchase(Record, frozen=True, kw_only=True):
    """Empty hosts that are like one in the inventory, or as `changes` says, or both."""

    like: str | None = None
    count: int = 1
    changes: dict[str, Any] = field(default_factory=dict)


class Capacity(PlanRequest, frozen=True, kw_only=True):
    workload: Annotated[WorkloadRequest, Spec("What to count.")]
    policy: Name = "balanced"
    add_hosts: Annotated[tuple[Purchase, ...], Spec("Count as if these were added.")] = ()
    remove_hosts: Annotated[HostIds, Spec("Count as if these were drained and removed.", unique=True)] = ()
    wanted: Annotated[
        int | None,
        Spec("How many must fit. It needs `like`.", least=1, most=limits.OBJECTS_PER_COLLECTION, nullable=False),
    ] = None
    like: Annotated[Id | None, Spec("With `wanted`: the host of which more would be bought.", nullable=False)] = None


class Preemption(PlanRequest, frozen=True, kw_only=True):
    request: PlacementRequest
    by_priority: bool = True
    """Work of a lower priority may be named. Otherwise only borrowers and work that overruns may."""
    named_before: tuple[str, ...] = ()
    """These are named again if they still may be and are enough, since their eviction may have begun."""
    spared: tuple[str, ...] = ()
    """These are not named, since their eviction has just been refused."""
    shortlisted: bool = False
    """Search only the most promising hosts, and stop early if that does not settle it."""


class PlannedMove(Struct, frozen=True, kw_only=True):
    workload: str
    name: str | None
    standby: Annotated[bool, Spec("It is the workload's standby that moves. Reserve it with `standby` too.")]
    source: str = field(name="from")
    target: str = field(name="to")
    cpus: Amount
    memory_mib: int
    local_disk_mib: Annotated[int, Spec("What it has to copy besides memory.")]
    purpose: Annotated[str, Spec(choices=PURPOSES)]
    step: Annotated[int, Spec("Counts from 1. Moves with the same step are reserved in one request.")]
    depends_on: Annotated[tuple[str, ...], Spec("The workloads whose earlier or reserved moves must end first.")]
    ready: Annotated[bool, Spec("It depends on none, so it can be reserved now, with every other that is ready.")]


class Stranded(Struct, frozen=True, kw_only=True):
    workload: str
    name: str | None
    host: str
    reasons: Annotated[
        tuple[Reason, ...], Spec("As in a refusal; or one with no hosts, whose cause is the workload's own.")
    ]
    near_misses: tuple[NearMiss, ...] = ()
    message: str


class ResourceLoad(Struct, frozen=True, kw_only=True):
    """The share of one resource that is in use, from 0 to 1, over the hosts that are open to new work."""

    highest: float
    lowest: float
    mean: float
    deviation: Annotated[float, Spec("The standard deviation.")]


class Load(Struct, frozen=True, kw_only=True):
    """Of the hosts that are open to new work. A host's load is the fuller of its CPUs and its memory, from 0 to 1."""

    highest: Annotated[float, Spec("A host's load is the fuller of its CPUs and its memory, from 0 to 1.")]
    lowest: float
    mean: float
    hosts_in_use: int
    cpus: ResourceLoad
    memory: ResourceLoad


class LoadChange(Struct, frozen=True, kw_only=True):
    before: float
    after: float


class HostLoad(Struct, frozen=True, kw_only=True):
    host: str
    before: Annotated[float, Spec("The fuller of its CPUs and its memory, like `after`.")]
    after: float
    cpus: LoadChange
    memory: LoadChange


class Unresolved(Struct, frozen=True, kw_only=True):
    problem: Annotated[str, Spec(choices=("misplaced", "broken_group", "overfilled", "hot_spot"))]
    subject: Annotated[str, Spec("The workload, the group or the host.")]
    message: str


class FreedDevice(Struct, frozen=True, kw_only=True):
    host: str
    id: str


class Exposure(Struct, frozen=True, kw_only=True):
    key: Annotated[str, Spec("`host`, or the label that is the zone's `failover_domain`.")]
    domain: str
    stranded: Annotated[tuple[str, ...], Spec("The workloads that could not restart after its loss.")]


class Plan(Struct, frozen=True, kw_only=True):
    """Answers are not stored, so unlike records they spell out every field."""

    message: Annotated[str, Spec("The answer in a sentence or two.")]
    stopped_early: Annotated[bool, Spec("The search hit a limit, so the answer is valid but incomplete.")]


class MovePlan(Plan, frozen=True, kw_only=True):
    moves: Annotated[tuple[PlannedMove, ...], Spec("In an order that is valid after every step.")]
    before: Load
    after: Load
    host_loads: Annotated[tuple[HostLoad, ...], Spec("Of the hosts that the moves touch.")]
    optimal: Annotated[bool, Spec("It is proved that no plan does better. False says only that this is not proved.")]
    unresolved: Annotated[tuple[Unresolved, ...], Spec("The problems that remain after the moves.")]
    unresolved_scope: Annotated[
        str,
        Spec(
            "Where they were sought: everywhere, or on the hosts that the plan empties or that its moves touch.",
            choices=("fleet", "involved_hosts"),
        ),
    ]
    newly_unsafe: Annotated[
        tuple[Exposure, ...], Spec("The losses that would strand more after the moves, with the emptied hosts gone.")
    ] = ()
    newly_short: Annotated[
        dict[str, int], Spec("The capacity reservations that would be shorter then, each with its `short`.")
    ] = field(default_factory=dict)


class DrainPlan(MovePlan, frozen=True, kw_only=True, tag_field="kind", tag="drain"):
    stranded: Annotated[tuple[Stranded, ...], Spec("Workloads of emptied hosts that fit nowhere.")]
    leaving: Annotated[tuple[str, ...], Spec("Workloads that have yet to leave, by a reserved move or by stopping.")]
    waiting: Annotated[tuple[str, ...], Spec("Workloads that can move only once their pending placement has ended.")]


class Wave(Struct, frozen=True, kw_only=True):
    hosts: tuple[str, ...]
    moves: int
    copied_mib: Annotated[int, Spec("The memory and local disks that the moves copy.")]


class WavesPlan(Plan, frozen=True, kw_only=True):
    waves: tuple[Wave, ...] = ()
    moves: tuple[PlannedMove, ...] = ()
    stranded: tuple[Stranded, ...] = ()
    leaving: tuple[str, ...] = ()
    waiting: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    needed: dict[str, str] = field(default_factory=dict)
    """The hosts that cannot go down because a capacity reservation needs them, with the reason."""


class PlannedHost(Struct, frozen=True, kw_only=True):
    id: str
    host: str


class MakeRoomPlan(MovePlan, frozen=True, kw_only=True, tag_field="kind", tag="make_room"):
    fits_after: Annotated[bool | None, Spec("Whether the workloads fit after the moves. Null if neither is proved.")]
    workloads: Annotated[tuple[PlannedHost, ...], Spec("Hosts on which they then fit, in request order.")]


class RebalancePlan(MovePlan, frozen=True, kw_only=True, tag_field="kind", tag="rebalance"):
    pass


class ConsolidatePlan(MovePlan, frozen=True, kw_only=True, tag_field="kind", tag="consolidate"):
    freed_hosts: tuple[str, ...]
    freed_devices: tuple[FreedDevice, ...]
    emptying_hosts: Annotated[tuple[str, ...], Spec("Hosts that are free only once those in `leaving` have gone.")]
    leaving: Annotated[tuple[str, ...], Spec("Workloads that have yet to leave, by a reserved move.")]


class UnsafeDomain(Struct, frozen=True, kw_only=True):
    domain: str
    stranded: tuple[Stranded, ...]


class StrandingCause(Struct, frozen=True, kw_only=True):
    rule: str
    message: str
    workloads: Annotated[int, Spec("How many are stranded for this cause, over all domains.")]
    domains: Annotated[int, Spec("How many domains have one of those.")]
    example: Annotated[str, Spec("One of those workloads.")]


class FailoverPlan(Plan, frozen=True, kw_only=True, tag_field="kind", tag="failover"):
    safe: Annotated[bool | None, Spec("Null if neither answer is proved.")]
    causes: Annotated[tuple[StrandingCause, ...], Spec("The commonest first.")]
    unsafe: tuple[UnsafeDomain, ...]
    undecided: Annotated[tuple[str, ...], Spec("Domains for which no way was found, though one may exist.")]
    domains: Annotated[int, Spec("How many domains there are.")]
    checked: Annotated[int, Spec("How many domains were tried.")]
    hosts_outside: Annotated[int, Spec("The hosts that are in no such domain.")]


class CapacityPlan(Plan, frozen=True, kw_only=True, tag_field="kind", tag="capacity"):
    fits: int
    by_zone: Annotated[dict[str, int], Spec('"" is for no zone.')]
    limited_by: Annotated[str | None, Spec("The rule that stops the most hosts.")]
    reasons: Annotated[tuple[Reason, ...], Spec("Why the next would be refused.")]
    hosts_needed: Annotated[
        int | None, Spec("How many more hosts `like` that one make `wanted` fit. Null if none do, or if not asked.")
    ]
    stranded: Annotated[tuple[Stranded, ...], Spec("Workloads of emptied hosts that fit nowhere.")]


class Eviction(Plan, frozen=True, kw_only=True):
    victims: tuple[str, ...]
    hosts: dict[str, str] = field(default_factory=dict)
    """For a request with `victims_from`: where each of its workloads would then go. Empty if it would not fit."""


class PlanKind(NamedTuple):
    request: type[PlanRequest]
    answer: type[Plan]


PLAN_KINDS = {
    "drain": PlanKind(Drain, DrainPlan),
    "rebalance": PlanKind(Rebalance, RebalancePlan),
    "consolidate": PlanKind(Consolidate, ConsolidatePlan),
    "make_room": PlanKind(MakeRoom, MakeRoomPlan),
    "failover": PlanKind(Failover, FailoverPlan),
    "capacity": PlanKind(Capacity, CapacityPlan),
}
"""The registry of what `POST /v1/plans` answers. Its request, its reply and the client's types derive from this."""
