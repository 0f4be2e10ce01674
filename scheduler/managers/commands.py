"""What an adapter may read and change in one atomic step. `Gateway` opens the step and passes one of these in."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeVar

from msgspec.structs import replace

from scheduler.engine.fleet import Fleet
from scheduler.engine.search.repeats import Repeats
from scheduler.ledger.snapshot import View
from scheduler.ledger.unit_of_work import UnitOfWork
from scheduler.managers import replacements
from scheduler.managers.decider import Annotate, Decider, conclude
from scheduler.managers.expire import extend
from scheduler.managers.placement_status import held_by
from scheduler.managers.problem import Problem
from scheduler.managers.queue.records import end_waiting, enqueue
from scheduler.managers.tasks import answer_again
from scheduler.model.history import HistoryEntry
from scheduler.model.placement.booking import Booking, Change, Placement, PlacementStatus, removal_of
from scheduler.model.placement.decision import Weights
from scheduler.model.placement.disruption_budget import DisruptionBudget
from scheduler.model.placement.request import PlacementRequest
from scheduler.store.queries import bookings, disruption_budgets, key_value, placements, stale_hosts

T = TypeVar("T")


class State:
    """The fleet and its reservations at one revision."""

    def __init__(self, basis: View | UnitOfWork) -> None:
        self._transaction = basis.transaction
        self.fleet: Fleet = basis.fleet
        self.now_ms = basis.transaction.now_ms
        self.revision = basis.transaction.revision

    def workloads(self, ids: Sequence[str]) -> dict[str, Booking]:
        """By id, without reservations that are overdue."""
        return bookings.present_by_ids(self._transaction, ids)

    def workloads_on(self, hosts: Sequence[str]) -> list[Booking]:
        """Like `pending`, in a view this includes reservations that are overdue."""
        return bookings.on_hosts(self._transaction, hosts)

    def workloads_of(self, placement: Placement) -> list[Booking]:
        return list(held_by(self._transaction, placement).values())

    def pending(self) -> list[Booking]:
        return bookings.pending(self._transaction)

    def reserved_for_replacements(self) -> list[Booking]:
        """The reserved moves of workloads that have a `controller`, whether those still run or have ended."""
        return replacements.reserved_for_replacements(self._transaction)

    def disruption_budgets(self, ids: Iterable[str]) -> dict[str, DisruptionBudget]:
        return disruption_budgets.by_ids(self._transaction, ids)

    def placements(self, ids: Sequence[str]) -> dict[str, Placement]:
        return placements.by_ids(self._transaction, ids)

    def value(self, name: str, default: T) -> T:
        """What `Edit.keep` last stored under the name."""
        return key_value.get(self._transaction, name, default)


class Preview(State):
    """A private copy of the fleet. Changing the copy affects nobody."""

    def __init__(self, view: View, policies: Mapping[str, Weights]) -> None:
        super().__init__(view)
        self._view = view
        self._policies = policies

    def prepare(self, request: PlacementRequest) -> Problem:
        """Checks a request against this copy, for `Gateway.dry_run`."""
        return Problem(self._view, request, self._policies)


class Edit(State):
    """The live fleet under the write lock. All the changes of one edit commit together, or not at all."""

    def __init__(self, uow: UnitOfWork) -> None:
        super().__init__(uow)
        self._uow = uow

    def release(self, held: Iterable[Booking]) -> None:
        self._uow.change([removal_of(booking) for booking in held])

    def note_ended(self, ended: Sequence[Booking]) -> None:
        """Releases the workloads. A target that is reserved for one's replacement stays reserved for a while."""
        self.release(each for each in ended if not replacements.moves_by_replacement(each))
        for booking in filter(replacements.moves_by_replacement, ended):
            replacements.keep_target(self._uow, booking)

    def note_replaced(self, moved: Booking, host: str) -> None:
        """Ends the reserved move of a workload whose replacement goes to that host."""
        replacements.hand_over(self._uow, moved, host)

    def extend(self, placement: str, ttl_seconds: int) -> None:
        extend(placement, ttl_seconds, self._uow)

    def withdraw(self, placements: Sequence[str], why: str) -> None:
        """Takes those of them that wait out of the queue."""
        end_waiting(
            self._uow, list(filter(None, map(self.fleet.queue.get, dict.fromkeys(placements)))), "released", why
        )

    def amend(self, changes: Sequence[Change]) -> None:
        """Replaces, restores or releases workloads, with no check of capacity."""
        self._uow.change(changes)

    def set_note(self, placement: Placement, note: dict[str, Any]) -> None:
        placements.replace(self._transaction, [replace(placement, note=note)])

    def keep(self, name: str, value: object) -> None:
        """Stores a small value that every worker must agree on."""
        key_value.put(self._transaction, name, value)

    def mark_stale(self, source: str, host: str | None, placement: str | None = None) -> int:
        """Has the source read the host again, or all hosts. Returns the revision to give `Follower.wait_for`."""
        return stale_hosts.mark(self._transaction, source, host, placement).revision


class Reserving(Edit):
    """An edit that decides requests, against the same fleet that they were translated for."""

    def __init__(self, uow: UnitOfWork, decider: Decider) -> None:
        super().__init__(uow)
        self._decider = decider

    def earlier_answer(self, id: str, fingerprint: str) -> PlacementStatus | None:
        """The placement's status, if the request is a retry."""
        return answer_again(self._transaction, id, fingerprint)

    def look_up(self, ids: Sequence[str]) -> None:
        """Fetches the placements and the workloads with these ids at once, instead of one by one."""
        placements.look_ahead(self._transaction, ids)
        bookings.look_ahead(self._transaction, ids)

    def expect(self, requests: Sequence[PlacementRequest]) -> None:
        """Announces the request objects that will be reserved next, in order, so equal ones can be decided together."""
        self._uow.repeats = Repeats(self.fleet, requests)

    def reserve_or_queue(self, request: PlacementRequest) -> HistoryEntry:
        """A request that does not fit is queued even if no host could take it, since an autoscaler may add one."""
        entry, changes = self._decider.decide(self._uow, request)
        return (enqueue(self._uow, entry, "") if entry.decision.refusal else conclude(self._uow, entry, changes))[0]

    def would_fit(self, request: PlacementRequest) -> bool:
        return self._decider.would_fit(self._uow, request)

    def reserve(
        self, request: PlacementRequest, fingerprint: str = "", annotate: Annotate | None = None
    ) -> HistoryEntry:
        return self._decider.reserve(self._uow, request, fingerprint, annotate)[0]
