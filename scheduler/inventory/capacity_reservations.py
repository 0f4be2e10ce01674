"""Lets a capacity reservation into the ledger only if it can be promised, and says whether it still can."""

from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from scheduler.engine.fleet import Fleet
from scheduler.engine.views.usage import ItemUsage, item_usages
from scheduler.model.errors import ConflictError, InvalidError
from scheduler.model.placement.booking import Change
from scheduler.model.placement.queue import CapacityReservation
from scheduler.model.values import limits
from scheduler.model.values.times import iso_time
from scheduler.model.values.units import plural
from scheduler.queueing.holds import moments, outlook_of, reserved, shortages
from scheduler.queueing.outlook import applied
from scheduler.queueing.reservations import slots_left, window_of


def with_start(before: CapacityReservation | None, after: CapacityReservation, now_ms: int) -> CapacityReservation:
    """One that does not say when it starts keeps its start, or starts now."""
    return after if after.starts_at else replace(after, starts_at=before.starts_at if before else iso_time(now_ms))


def usages(fleet: Fleet, collection: str, rows: list[int]) -> list[ItemUsage]:
    """As `item_usages`, which is in the engine and so knows nothing of what is held for later."""
    if collection != "capacity_reservations":
        return item_usages(fleet, collection, rows)
    short = shortages(fleet, {fleet.capacity_reservations.ids[row] for row in rows})

    def derived(reservation: CapacityReservation) -> dict[str, Any]:
        starts_at_ms, ends_at_ms = window_of(reservation)
        state = "ended" if ends_at_ms <= fleet.now_ms else "upcoming" if starts_at_ms > fleet.now_ms else "active"
        return {"state": state, "left": slots_left(fleet, reservation), "short": short.get(reservation.id, 0)}

    return [ItemUsage(each, derived(each)) for each in map(fleet.capacity_reservations.__getitem__, rows)]


def check_promises(fleet: Fleet, changes: Sequence[Change]) -> None:
    """The changes are on the fleet. Reservations that had fallen short before may stay so, or shrink."""
    if not (written := [each for each in changes if each.collection == "capacity_reservations" and each.after]):
        return
    if len(fleet.capacity_reservations) > limits.CAPACITY_RESERVATIONS:
        raise InvalidError({"capacity_reservations": f"there may be at most {limits.CAPACITY_RESERVATIONS:,}"})
    for _, id, before, after in written:
        if not before and window_of(after)[0] >= window_of(after)[1]:
            raise InvalidError({"ends_at": f"has passed already, for the capacity reservation {id!r}"})
    ids = {each.id for each in written}
    for at_ms, holds in moments(reserved(fleet), fleet.now_ms):
        own = [hold.holder.id for hold in holds if hold.holder.id in ids]
        if not (own and (missing := outlook_of(fleet, at_ms, holds).missing)):
            continue
        with applied(fleet, [each.reversed() for each in written]):
            former = [hold for hold in reserved(fleet) if hold.starts_at_ms <= at_ms < hold.ends_at_ms]
            missing -= outlook_of(fleet, at_ms, former).missing
        if missing > 0:
            raise ConflictError(
                "no_capacity",
                f"the capacity reservation {own[0]!r} cannot be promised: at {iso_time(at_ms)} no place was found for "
                f"{plural(missing, 'workload')}, beside other reservations and the work that has not said it will end",
            )
