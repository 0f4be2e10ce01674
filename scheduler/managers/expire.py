"""Releases reservations that were cancelled or timed out, and extends those that need longer."""

from functools import partial

from msgspec.structs import replace

from scheduler.inventory.preconditions import IfMatch, check_precondition
from scheduler.ledger.unit_of_work import UnitOfWork
from scheduler.ledger.writer import Writer
from scheduler.managers.placement_status import find_placement, held_by, status_of
from scheduler.managers.queue.records import end_waiting
from scheduler.model.errors import ConflictError
from scheduler.model.placement.booking import Change, PlacementStatus, expiry_of, removal_of
from scheduler.model.values.units import Amount, to_milli
from scheduler.store.database import Database
from scheduler.store.queries import bookings, observations, placements
from scheduler.store.transaction import read


class ExpireManager:
    def __init__(self, database: Database, writer: Writer) -> None:
        self._database = database
        self._writer = writer

    def release_placement(self, placement_id: str) -> None:
        self._writer.run(partial(_release_placement, placement_id), placement_id)

    def release_workload(self, workload_id: str, if_match: IfMatch = None) -> None:
        self._writer.run(partial(_release_workload, workload_id, if_match))

    def extend(self, placement_id: str, ttl_seconds: Amount) -> PlacementStatus:
        return self._writer.run(partial(extend, placement_id, ttl_seconds), placement_id)

    def sweep(self) -> None:
        """Deletes overdue reservations. Their capacity is free already; this spares readers from subtracting them."""
        with read(self._database) as transaction:
            any_overdue = bool(bookings.overdue(transaction, transaction.now_ms))
            any_to_forget = observations.any_to_forget(transaction)
        if any_to_forget:
            self._writer.run(lambda uow: observations.forget_removed(uow.transaction))
        if any_overdue:
            self._writer.run(UnitOfWork.expire_overdue)


def extend(placement_id: str, ttl_seconds: Amount, uow: UnitOfWork) -> PlacementStatus:
    transaction = uow.transaction
    status = status_of(transaction, placement := find_placement(transaction, placement_id))
    if status.state != "pending":
        raise ConflictError(
            status.state, f"placement {placement_id!r} is {status.state}; only a pending one can be extended"
        )
    at_ms = transaction.now_ms + to_milli(ttl_seconds)
    if at_ms == placement.expires_at_ms:
        return status
    pending = [each for each in held_by(transaction, placement).values() if each.pending_placement == placement_id]
    transaction.cause = "extension"
    uow.change([Change("workloads", each.id, each, each.expiring_at(at_ms)) for each in pending])
    placements.replace(transaction, [placement := replace(placement, expires_at_ms=at_ms)])
    return status._replace(placement=placement)


def _release_placement(placement_id: str, uow: UnitOfWork) -> None:
    placement = find_placement(uow.transaction, placement_id)
    if (queued := uow.fleet.queue.get(placement_id)) and queued.expires_at_ms > uow.transaction.now_ms:
        uow.transaction.cause = "release"
        end_waiting(uow, [queued], "released", "it was withdrawn from the queue")
        return
    held = held_by(uow.transaction, placement).values()
    if placement.changes_made and not held:
        message = f"the change to {placement.changes_made[0]!r} is confirmed; to undo it, move or resize it again"
        raise ConflictError("confirmed", message)
    uow.transaction.cause = "release"
    uow.change([removal_of(each) if each.placement == placement_id else expiry_of(each) for each in held])


def _release_workload(workload_id: str, if_match: IfMatch, uow: UnitOfWork) -> None:
    check_precondition(uow, "workloads", workload_id, if_match)
    uow.transaction.cause = "release"
    uow.change([removal_of(booking) for booking in bookings.by_ids(uow.transaction, [workload_id]).values()])
