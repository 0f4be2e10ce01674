"""A request with all that the engine needs of the ledger, so that it can be decided with no transaction open."""

import time
from collections.abc import Mapping, Sequence
from functools import partial

from msgspec.structs import replace

from scheduler.engine.effort import Effort
from scheduler.engine.fleet import Fleet
from scheduler.engine.placement import Result, place
from scheduler.engine.policies import weights_of
from scheduler.inventory.references import check_request_references
from scheduler.ledger.snapshot import View
from scheduler.ledger.unit_of_work import UnitOfWork
from scheduler.managers.resize_checks import resize_problems
from scheduler.model.caller import serving
from scheduler.model.errors import ConflictError, InvalidError
from scheduler.model.history import HistoryEntry, Timings
from scheduler.model.placement.booking import Booking, Change, LogPosition
from scheduler.model.placement.decision import Weights
from scheduler.model.placement.queue import Kept
from scheduler.model.placement.request import PlacementRequest
from scheduler.model.placement.workload_change import size_before
from scheduler.queueing.holds import HoldGuard
from scheduler.queueing.reservations import check_draw
from scheduler.store.queries import bookings
from scheduler.store.transaction import Transaction
from scheduler.telemetry.loads import load_mark


class Problem:
    def __init__(self, basis: View | UnitOfWork, request: PlacementRequest, policies: Mapping[str, Weights]) -> None:
        self._started = time.perf_counter()
        transaction, fleet = basis.transaction, basis.fleet
        position = LogPosition(transaction.revision + 1, 0) if isinstance(basis, View) else transaction.position
        self.fleet, self.request, self.now_ms = fleet, request, transaction.now_ms
        self._repeats = None if isinstance(basis, View) else basis.repeats
        self.weights = weights_of(request.policy, policies)
        check_request_references(fleet, request)
        check_draw(fleet, request)
        self.subjects = subjects = _subjects(transaction, fleet, request)
        changed = [(each, subjects[id].workload) for each in request.workloads if (id := each.move or each.resize)]
        self._entry = partial(
            HistoryEntry,
            request=request,
            at_ms=transaction.now_ms,
            position=position,
            weights=dict(self.weights),
            rule_settings=fleet.rule_settings,
            request_id=serving.get(),
            subject_projects=tuple(dict.fromkeys(filter(None, (each.workload.project for each in subjects.values())))),
            moved_from={
                workload.id: (each.moves_standby and workload.standby_host) or workload.host
                for each, workload in changed
            },
            sizes_before={workload.id: size_before(workload, each) for each, workload in changed},
            subject_names={id: each.workload.name for id, each in subjects.items() if each.workload.name},
            loads=load_mark(transaction, fleet, position, subjects.values()),
        )

    def hold_guard(self) -> HoldGuard:
        return HoldGuard(self.fleet, self.request, self.subjects)

    def solve(
        self, effort: Effort, arrived: float, actor: str | None, *, leave_pending: bool = False
    ) -> tuple[HistoryEntry, Sequence[Change]]:
        """The decision, and the changes that it has left on the fleet."""
        request = replace(self.request, confirm=False) if leave_pending else self.request

        def attempt(kept: tuple[Kept, ...]) -> Result:
            # A replay makes only the last attempt, so each counts its steps from nothing.
            effort.steps, effort.ran_out = 0, False
            repeated = self._repeats and not kept and self._repeats.place(request, self.weights, self.now_ms, effort)
            return repeated or place(
                self.fleet, request, self.weights, now_ms=self.now_ms, subjects=self.subjects, effort=effort, kept=kept
            )

        result, kept = self.hold_guard().place(attempt)
        entry = self._entry(
            decision=result.decision,
            kept=kept,
            actor=actor,
            stopped_at_steps=int(effort.limit_steps) if effort.ran_out else None,
            timings=Timings(
                queued_ms=round((self._started - arrived) * 1000, 3),
                decided_ms=round((time.perf_counter() - self._started) * 1000, 3),
            ),
        )
        return entry, result.changes


def _subjects(transaction: Transaction, fleet: Fleet, request: PlacementRequest) -> dict[str, Booking]:
    """The workloads that the request changes or releases. Any other of its ids must be free."""
    found = bookings.present_by_ids(transaction, [*request.workload_ids(), *request.release])
    # A workload to release that has gone already is skipped.
    subjects = {id: found.pop(id) for id in request.release if id in found}
    for index, entry in enumerate(request.workloads):
        if not entry.subject:
            continue
        booking, field = found.pop(entry.subject, None), f"workloads[{index}].{'move' if entry.move else 'resize'}"
        if not booking:
            raise InvalidError({field: f"there is no workload {entry.subject!r}"})
        if booking.pending_placement:
            message = (
                f"{field}: {booking.id!r} is pending in {booking.pending_placement!r}; confirm or release that first"
            )
            raise ConflictError("change_pending", message)
        if booking.change:
            message = f"{field}: a late report disputes {booking.id!r}; wait for one that agrees, or up to 10 minutes"
            raise ConflictError("change_pending", message)
        if entry.move and not booking.workload.movable:
            raise ConflictError("not_movable", f"{field}: {booking.id!r} is not movable")
        if entry.moves_standby and not booking.workload.standby_host:
            raise InvalidError({f"workloads[{index}].standby": f"{booking.id!r} has no standby to move"})
        if entry.resize and (problems := dict(resize_problems(fleet, booking.workload, entry))):
            raise InvalidError({f"workloads[{index}].{path}": problem for path, problem in problems.items()})
        subjects[booking.id] = booking
    if found:
        raise ConflictError("id_conflict", f"workloads: the id {next(iter(found))!r} is in use")
    return subjects
