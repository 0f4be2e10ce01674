"""A decision as history remembers it."""

from typing import Annotated, Any

from msgspec import field

from scheduler.model.fields import Spec
from scheduler.model.load import LoadMark
from scheduler.model.placement.booking import LogPosition
from scheduler.model.placement.decision import Decision, Outcome
from scheduler.model.placement.queue import Kept
from scheduler.model.placement.request import PlacementRequest, WorkloadRequest
from scheduler.model.placement.rule_settings import RuleSettings
from scheduler.model.placement.workload_change import Size, WorkloadChange, size_after
from scheduler.model.record import Record
from scheduler.model.values.units import Amount, from_milli, to_milli

_NAMES_IN_SUMMARY = 5


class Timings(Record, frozen=True, kw_only=True):
    queued_ms: float
    decided_ms: float


class Summary(Record, frozen=True, kw_only=True):
    """A line of the history list, stored apart so that listing does not read whole requests."""

    id: str
    at_ms: int
    outcome: Outcome
    dry_run: bool
    actor: Annotated[str | None, Spec("Who asked.")]
    policy: str
    requested: Annotated[int, Spec("The number of workloads.")]
    placed: int
    cpus: Annotated[Amount, Spec("Of all the requested workloads: as they are if moved, and after a resize.")]
    memory_mib: int
    projects: Annotated[tuple[str, ...], Spec("The first few.")]
    hosts: Annotated[tuple[str, ...], Spec("The first few.")]
    rule: Annotated[str | None, Spec("The rule that came nearest to a fit.")]
    name: Annotated[str | None, Spec("The name that all its workloads share, such as a pod's.")] = None
    names: Annotated[tuple[str, ...], Spec("The first few, if they do not share one.")] = ()
    request_id: Annotated[str | None, Spec("The `X-Request-Id` of the call that asked for it.")] = None
    changes: Annotated[tuple[WorkloadChange, ...], Spec("The first few moves and resizes that it asked for.")] = ()

    @property
    def has_placement(self) -> bool:
        return self.outcome != "refused" and not self.dry_run


class HistoryEntry(Record, frozen=True, kw_only=True):
    """A decision with all that it depended on, which is what makes replay exact."""

    request: PlacementRequest
    decision: Decision
    at_ms: int
    position: LogPosition
    weights: dict[str, float]
    timings: Timings
    actor: str | None = None
    request_id: str | None = None
    """The id of the HTTP request that asked for the decision."""
    note: dict[str, Any] = field(default_factory=dict)
    """The request and reply in the protocol of the adapter that they came through."""
    subject_projects: tuple[str, ...] = ()
    """The projects of the workloads that it moved, resized or released, which the request does not name."""
    moved_from: dict[str, str] = field(default_factory=dict)
    """The host of each workload or standby that it was asked to move or resize. The request names no host."""
    sizes_before: dict[str, Size] = field(default_factory=dict)
    """Of the workloads that it was asked to move or resize."""
    subject_names: dict[str, str] = field(default_factory=dict)
    """By id, of the workloads that it was asked to move, resize or release."""
    loads: LoadMark | None = None
    """None if no host had a report."""
    rule_settings: RuleSettings = RuleSettings()
    stopped_at_steps: int | None = None
    """The limit of the search, if it was reached. A replay stops at the same step."""
    kept: tuple[Kept, ...] = ()
    """The limits that kept it off capacity that was held for later."""

    def names(self) -> list[str | None]:
        """The distinct names of the request's workloads, with None for those that have no name."""
        known = self.subject_names.get
        return list(
            dict.fromkeys(entry.name or known(entry.move or entry.resize or "") for entry in self.request.workloads)
        )

    def projects(self) -> list[str]:
        named = (entry.project for entry in self.request.workloads)
        return list(filter(None, dict.fromkeys([*named, *self.subject_projects])))

    def hosts(self) -> list[str]:
        hosts = (host for each in self.decision.workloads for host in (each.host, each.standby_host))
        return list(filter(None, dict.fromkeys(hosts)))

    def chosen_hosts(self, decision: Decision) -> dict[str, str]:
        """By workload, in a decision of this request."""
        standbys = {entry.move for entry in self.request.workloads if entry.moves_standby}
        return {each.id: each.chosen_host(for_standby=each.id in standbys) for each in decision.workloads}

    def changes(self) -> list[WorkloadChange]:
        """The moves and resizes that it asked for. The first release did not record a resize's former size."""
        if not (asked := [entry for entry in self.request.workloads if entry.move or entry.resize]):
            return []
        hosts = self.chosen_hosts(self.decision)

        def change_of(id: str, entry: WorkloadRequest) -> WorkloadChange:
            source, target, size = self.moved_from.get(id), hosts.get(id), self.sizes_before.get(id)
            source = source if entry.move else source or target
            return WorkloadChange(
                workload=id,
                name=self.subject_names.get(id),
                kind="standby_move" if entry.moves_standby else "move" if entry.move else "resize",
                migrates=target not in (None, source) and not entry.moves_standby,
                from_host=source,
                to_host=target,
                from_size=size if entry.resize else None,
                to_size=size_after(size or Size(), entry) if entry.resize else None,
            )

        return [change_of(entry.subject or "", entry) for entry in asked]

    def _size_of(self, entry: WorkloadRequest) -> Size | WorkloadRequest:
        if not (entry.move or entry.resize):
            return entry
        before = self.sizes_before.get(entry.subject or "", Size())
        return size_after(before, entry) if entry.resize else before

    def summary(self) -> Summary:
        entries, refusal, names = self.request.workloads, self.decision.refusal, self.names()
        sizes = [(self._size_of(entry), entry.count) for entry in entries]
        return Summary(
            id=self.request.id,
            at_ms=self.at_ms,
            outcome=self.decision.outcome,
            dry_run=self.request.dry_run,
            actor=self.actor,
            policy=self.request.policy,
            requested=sum(entry.count for entry in entries),
            placed=len(self.decision.workloads),
            cpus=from_milli(sum(to_milli(size.cpus or 0) * count for size, count in sizes)),
            memory_mib=sum((size.memory_mib or 0) * count for size, count in sizes),
            projects=tuple(self.projects()[:_NAMES_IN_SUMMARY]),
            hosts=tuple(self.hosts()[:_NAMES_IN_SUMMARY]),
            rule=refusal.reasons[0].rule if refusal and refusal.reasons else None,
            name=names[0] if len(names) == 1 else None,
            names=tuple(filter(None, names))[:_NAMES_IN_SUMMARY] if names[1:] else (),
            request_id=self.request_id,
            changes=tuple(self.changes()[:_NAMES_IN_SUMMARY]),
        )


class HistoryFilter(Record, frozen=True, kw_only=True):
    since_ms: int | None = None
    until_ms: int | None = None
    outcome: Outcome | None = None
    dry_run: bool | None = None
    project: str | None = None
    host: str | None = None
    workload: str | None = None
    name: str | None = None
    namesakes: tuple[str, ...] | None = None
    """The ids of the workloads that have that name now, if the caller has searched for them already."""
    request_id: str | None = None
