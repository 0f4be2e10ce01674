"""What the ledger holds about promises, and the changes that it logs."""

from collections.abc import Iterable, Mapping
from typing import Any, Literal, NamedTuple

from scheduler.model.decision import Assignment, Refusal
from scheduler.model.inventory import Host, Zone
from scheduler.model.record import Record
from scheduler.model.workload import Workload

State = Literal["pending", "confirmed", "released", "expired"]


class Booking(Record, frozen=True, kw_only=True):
    """A workload in the books. It is pending while it has a time to expire."""

    workload: Workload
    placement: str | None = None
    expires_at_ms: int | None = None

    @property
    def id(self) -> str:
        return self.workload.id

    @property
    def state(self) -> State:
        return "confirmed" if self.expires_at_ms is None else "pending"

    def is_overdue(self, now_ms: int) -> bool:
        return self.expires_at_ms is not None and self.expires_at_ms <= now_ms


class WorkloadFilter(Record, frozen=True, kw_only=True):
    state: Literal["pending", "confirmed"] | None = None
    host: str | None = None
    project: str | None = None
    source: str | None = None
    placement: str | None = None


class Placement(Record, frozen=True, kw_only=True):
    """The answer that a request got. It outlives its entry in history while any of its workloads runs."""

    id: str
    fingerprint: str
    workloads: tuple[Assignment, ...]
    unplaced: tuple[str, ...] = ()
    refusal: Refusal | None = None
    expires_at_ms: int | None = None
    expired: tuple[str, ...] = ()


class PlacementStatus(NamedTuple):
    placement: Placement
    states: Mapping[str, State]

    @property
    def state(self) -> State:
        present = set(self.states.values())
        precedence: tuple[State, ...] = ("pending", "confirmed", "expired")
        return next((state for state in precedence if state in present), "released")


COLLECTIONS: dict[str, type[Record]] = {"zones": Zone, "hosts": Host, "workloads": Booking}
"""Everything that the change log follows. A collection refers only to those before it."""


def noun_of(collection: str) -> str:
    return collection.removesuffix("s").replace("_", " ")


class Change(NamedTuple):
    """One object created (no `before`), replaced, or removed (no `after`)."""

    collection: str
    id: str
    before: Any
    after: Any

    def reversed(self) -> "Change":
        return Change(self.collection, self.id, self.after, self.before)


def net_effect(changes: Iterable[Change]) -> list[Change]:
    """At most one change for each object, from its first state to its last."""
    merged: dict[tuple[str, str], Change] = {}
    for change in changes:
        earlier = merged.get(change[:2])
        merged[change[:2]] = change._replace(before=earlier.before) if earlier else change
    return [change for change in merged.values() if change.before != change.after]


class LogPosition(NamedTuple):
    """A point in the change log: everything before it had happened, and nothing from it on."""

    revision: int
    step: int
