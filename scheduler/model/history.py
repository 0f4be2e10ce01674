"""A decision as history remembers it."""

from scheduler.model.books import LogPosition
from scheduler.model.decision import Decision, Outcome
from scheduler.model.record import Record
from scheduler.model.request import PlacementRequest
from scheduler.model.units import Amount


class Timings(Record, frozen=True, kw_only=True):
    queued_ms: float
    decided_ms: float


class Summary(Record, frozen=True, kw_only=True):
    """A line of the history list, stored apart so that listing does not read whole requests."""

    id: str
    at_ms: int
    outcome: Outcome
    dry_run: bool
    policy: str
    requested: int
    placed: int
    cpus: Amount
    memory_mib: int
    projects: tuple[str, ...]
    hosts: tuple[str, ...]
    """The first few."""
    rule: str | None
    """The rule that came nearest to a fit, when something was refused."""


class HistoryEntry(Record, frozen=True, kw_only=True):
    """A decision with all that it depended on, which is what makes replay exact."""

    request: PlacementRequest
    decision: Decision
    at_ms: int
    position: LogPosition
    weights: dict[str, float]
    timings: Timings


class HistoryFilter(Record, frozen=True, kw_only=True):
    since_ms: int | None = None
    until_ms: int | None = None
    outcome: Outcome | None = None
    dry_run: bool | None = None
    project: str | None = None
    host: str | None = None
    workload: str | None = None
