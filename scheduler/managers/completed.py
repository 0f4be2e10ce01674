"""Confirms reservations: on a call, or when the workload shows up in inventory."""

from collections.abc import Callable, Sequence
from functools import partial

from scheduler.ledger.unit_of_work import UnitOfWork
from scheduler.ledger.writer import Writer
from scheduler.managers.placement_status import find_placement, held_by, status_of
from scheduler.managers.replacements import moves_by_replacement
from scheduler.model.errors import ConflictError
from scheduler.model.placement.booking import Change, PlacementStatus


class CompletedManager:
    def __init__(self, writer: Writer) -> None:
        self._writer = writer
        self.on_reports: list[Callable[[UnitOfWork, Sequence[Change]], None]] = []
        """Each is given the workloads that a report changed, to end reservations that were made under other ids."""

    def confirm(self, placement_id: str) -> PlacementStatus:
        return self._writer.run(partial(_confirm, placement_id), placement_id)

    def note_arrivals(self, uow: UnitOfWork, changes: Sequence[Change]) -> None:
        reports = [each for each in changes if each.collection == "workloads" and each.after not in (None, each.before)]
        uow.note_in_placements(
            "changes_made",
            [each.before for each in reports if each.before and each.before.change and not each.after.change],
        )
        for listener in self.on_reports if reports else ():
            listener(uow, reports)


def _confirm(placement_id: str, uow: UnitOfWork) -> PlacementStatus:
    placement = find_placement(uow.transaction, placement_id)
    if placement.queue_state and (state := status_of(uow.transaction, placement).state) != "released":
        raise ConflictError(state, f"placement {placement_id!r} is {state}, and has not been admitted")
    if placement.expired:
        raise ConflictError("expired", f"placement {placement_id!r} expired before it was confirmed")
    held = held_by(uow.transaction, placement).values()
    if not held and not placement.changes_made:
        raise ConflictError("released", f"placement {placement_id!r} was released")
    pending = [booking for booking in held if booking.pending_placement == placement_id]
    # Nothing runs there until the replacement comes, which confirms the move itself.
    pending = [each for each in pending if not (each.awaits_replacement or moves_by_replacement(each))]
    uow.transaction.cause = "confirmation"
    uow.change([Change("workloads", booking.id, booking, booking.confirmed()) for booking in pending])
    uow.note_in_placements("changes_made", [booking for booking in pending if booking.change])
    return status_of(uow.transaction, find_placement(uow.transaction, placement_id))
