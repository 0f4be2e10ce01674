"""Confirms reservations: on a call, or when the workload shows up in inventory."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import msgspec

from scheduler.managers.books import Books
from scheduler.managers.status import find_placement, held_by, status_of
from scheduler.managers.writer import Writer
from scheduler.model.books import Booking, Change, PlacementStatus
from scheduler.model.errors import ConflictError
from scheduler.model.workload import Constraints, Workload

_REMEMBERED_FIELDS = (*Constraints.__struct_fields__, "name", "requested")


class CompletedManager:
    def __init__(self, writer: Writer) -> None:
        self._writer = writer

    def confirm(self, placement_id: str) -> PlacementStatus:
        return self._writer.run(partial(_confirm, placement_id))

    def arrive(self, known: Booking | None, report: Mapping[str, Any]) -> Booking:
        """The booking once a source has reported these fields of a workload: one booking, confirmed.

        Of a workload that we placed, what the report states wins and what it leaves out remains, so a source
        that knows nothing of constraints or devices frees no room by its silence.
        """
        if not known or not known.placement:
            return Booking(workload=Workload(**report))
        ours = known.workload
        remembered = {field: getattr(ours, field) for field in _REMEMBERED_FIELDS}
        if report["host"] == ours.host:
            remembered["devices"] = ours.devices
        return Booking(workload=Workload(**{**remembered, **report}), placement=known.placement)


def _confirm(placement_id: str, books: Books) -> PlacementStatus:
    placement = find_placement(books.transaction, placement_id)
    if placement.expired:
        raise ConflictError("expired", f"placement {placement_id!r} expired before it was confirmed")
    held = held_by(books.transaction, placement).values()
    if not held:
        raise ConflictError("released", f"placement {placement_id!r} was released")
    books.change(
        [
            Change("workloads", booking.id, booking, msgspec.structs.replace(booking, expires_at_ms=None))
            for booking in held
            if booking.state == "pending"
        ]
    )
    return status_of(books.transaction, placement)
