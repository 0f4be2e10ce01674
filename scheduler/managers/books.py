"""The books, open for writing: one transaction, and the snapshot that moves with it."""

from collections import defaultdict
from collections.abc import Sequence

import msgspec

from scheduler.engine.fleet import Fleet
from scheduler.model.books import Booking, Change
from scheduler.store import bookings, changelog, inventory, placements
from scheduler.store.transaction import Transaction


class Books:
    """Every change goes through here, so the rows, the log and the snapshot cannot part ways."""

    def __init__(self, transaction: Transaction, fleet: Fleet) -> None:
        self.transaction = transaction
        self.fleet = fleet
        self.applied: list[Change] = []

    def change(self, changes: Sequence[Change]) -> None:
        self.fleet.apply(changes)
        self.record(changes)

    def record(self, changes: Sequence[Change]) -> None:
        """Store changes that are already on the snapshot, as the engine leaves its placements."""
        self.applied += changes
        workload_changes = [change for change in changes if change.collection == "workloads"]
        inventory.save(self.transaction, [change for change in changes if change.collection != "workloads"])
        bookings.save(self.transaction, workload_changes)
        changelog.append(self.transaction, changes)
        left = {each.before.placement for each in workload_changes if not each.after} - {None}
        placements.mark_for_review(self.transaction, sorted(left), self.transaction.now_ms)

    def expire_overdue(self) -> None:
        overdue = bookings.overdue(self.transaction, self.transaction.now_ms)
        expired_ids: defaultdict[str, list[str]] = defaultdict(list)
        for booking in overdue:
            expired_ids[booking.placement or ""].append(booking.id)
        if overdue:
            affected = placements.by_ids(self.transaction, list(expired_ids)).values()
            marked = [msgspec.structs.replace(each, expired=tuple(expired_ids[each.id])) for each in affected]
            placements.replace(self.transaction, marked)
            self.change([removal_of(booking) for booking in overdue])


def removal_of(booking: Booking) -> Change:
    return Change("workloads", booking.id, booking, None)
