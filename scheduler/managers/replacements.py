"""The moves of workloads that have a `controller`: the workload ends, and a new one takes the reserved target."""

from msgspec.structs import replace

from scheduler.ledger.unit_of_work import UnitOfWork
from scheduler.model.placement.booking import Booking, Change, Move, expiry_of
from scheduler.store.queries import bookings, placements
from scheduler.store.transaction import Transaction

# A controller that has been scaled down sends no replacement, so the wait for one has an end.
_WAIT_MS = 300_000


def reserved_for_replacements(transaction: Transaction) -> list[Booking]:
    waiting = bookings.present(transaction, bookings.pending(transaction))
    moving = filter(moves_by_replacement, bookings.moving(transaction))
    return [*(each for each in waiting if each.awaits_replacement), *moving]


def moves_by_replacement(booking: Booking) -> bool:
    return bool(booking.workload.controller and isinstance(booking.change, Move) and booking.pending_placement)


def is_left_to_replacement(booking: Booking) -> bool:
    """The moving workload is stopping or has ended. Until then, a new one of its controller is no replacement."""
    return booking.awaits_replacement or (booking.workload.stopping and moves_by_replacement(booking))


def keep_target(uow: UnitOfWork, ended: Booking) -> None:
    """Frees the source of a moving workload that has ended. Its booking becomes a pending arrival on the target."""
    there = replace(ended.confirmed().workload, source=None, placeholder="target", stopping=False)
    kept = Booking(workload=there, placement=ended.pending_placement, expires_at_ms=ended.pending_until_ms)
    uow.change([Change("workloads", ended.id, ended, _with_short_wait(uow, kept))])


def hand_over(uow: UnitOfWork, moved: Booking, host: str) -> None:
    """Frees the target. The move counts as made if that is where the replacement goes."""
    is_made = host == moved.confirmed().workload.host
    cause, uow.transaction.cause = uow.transaction.cause, "confirmation" if is_made else "release"
    uow.change([expiry_of(moved)])
    uow.note_in_placements("changes_made", [moved] if is_made else [])
    uow.transaction.cause = cause


def shorten_wait(uow: UnitOfWork, booking: Booking) -> None:
    if (after := _with_short_wait(uow, booking)) != booking:
        uow.change([Change("workloads", booking.id, booking, after)])


def _with_short_wait(uow: UnitOfWork, booking: Booking) -> Booking:
    transaction, id = uow.transaction, booking.pending_placement or ""
    until_ms = min(booking.pending_until_ms or 0, transaction.now_ms + _WAIT_MS)
    if len((placement := placements.by_ids(transaction, [id])[id]).workloads) == 1:
        placements.replace(transaction, [replace(placement, expires_at_ms=until_ms)])
    return booking.expiring_at(until_ms)
