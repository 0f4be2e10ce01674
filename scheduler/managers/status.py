"""How a placement stands, which follows from what the books hold of its workloads."""

from scheduler.model.books import Booking, Placement, PlacementStatus, State
from scheduler.model.errors import NotFoundError
from scheduler.store import bookings, placements
from scheduler.store.transaction import Transaction


def find_placement(transaction: Transaction, id: str) -> Placement:
    placement = placements.by_ids(transaction, [id]).get(id)
    if not placement:
        raise NotFoundError("placement", id)
    return placement


def held_by(transaction: Transaction, placement: Placement) -> dict[str, Booking]:
    """Its workloads that are still in the books. A released id may since have gone to another placement."""
    found = bookings.by_ids(transaction, [assignment.id for assignment in placement.workloads])
    return {id: booking for id, booking in found.items() if booking.placement == placement.id}


def status_of(transaction: Transaction, placement: Placement) -> PlacementStatus:
    held, expired = held_by(transaction, placement), set(placement.expired)

    def state_of(id: str) -> State:
        if id in held:
            return "expired" if held[id].is_overdue(transaction.now_ms) else held[id].state
        return "expired" if id in expired else "released"

    return PlacementStatus(placement, {each.id: state_of(each.id) for each in placement.workloads})
