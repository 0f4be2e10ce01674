"""For each host, rack or zone: if it died, could its workloads restart elsewhere?"""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from scheduler.engine.arrays import Bools
from scheduler.engine.checks import Picked
from scheduler.engine.claims import is_guest
from scheduler.engine.domains import domains
from scheduler.engine.entries import Book, Booked
from scheduler.engine.placement import best_attempt
from scheduler.engine.pools import STORAGES
from scheduler.engine.ranking import Ranking, ranking_of
from scheduler.engine.selection import select
from scheduler.engine.shape import Shape
from scheduler.engine.shaping import failed_over
from scheduler.model.books import Booking, Change
from scheduler.model.plan import FailoverPlan, Stranded, UnsafeDomain
from scheduler.model.units import plural
from scheduler.plans.costs import largest_first
from scheduler.plans.report import held_back, unmovable, with_lateness, without_room
from scheduler.plans.sandbox import OutOfTimeError, Sandbox, entry_of, target_of

# The question is whether there is a way, and not which is best.
_TIGHT = {"tight_fit": 1.0}
_MAX_RETRIES = 2


def plan_failover(box: Sandbox, key: str) -> FailoverPlan:
    box.read()
    by, rows_of = box.fleet.derived(domains, key), defaultdict[str | None, list[int]](list)
    for row in range(len(box.fleet.hosts)):
        rows_of[by.of_host(row)].append(row)
    outside = len(rows_of.pop(None, ()))
    unsafe, checked = [], 0
    try:
        for name in sorted(filter(None, rows_of)):
            if stranded := _Loss(box, rows_of[name]).stranded():
                unsafe.append(UnsafeDomain(domain=name, stranded=stranded))
            checked += 1
    except OutOfTimeError:
        pass
    stopped_early = checked < len(rows_of)
    message = f"Of {plural(checked, key)} checked, {len(unsafe) or 'none'} would leave workloads stranded."
    if outside:
        message += f" Not checked: {plural(outside, 'host')} without a {key}."
    return FailoverPlan(
        **with_lateness(message, stopped_early),
        safe=False if unsafe else None if stopped_early else True,
        unsafe=tuple(unsafe),
        domains=len(rows_of),
        checked=checked,
        hosts_outside=outside,
    )


class _Loss:
    """Takes a domain's workloads off the fleet, starts them elsewhere, and puts everything back."""

    def __init__(self, box: Sandbox, rows: list[int]) -> None:
        self._box = box
        self._fleet = fleet = box.fleet
        self._rows = rows
        self._dead = {fleet.hosts.ids[row] for row in rows}
        alive = np.ones(len(fleet.hosts), np.bool_)
        alive[rows] = False
        self._alive = alive
        self._is_reachable: Bools | None = None
        self._restarted: list[Booking] = []

    def stranded(self) -> tuple[Stranded, ...]:
        box, fleet = self._box, self._fleet
        box.check_time()
        running = [each for host in self._dead for each in box.tenants_of(host) if each.workload.host == host]
        needed = (each for each in running if not each.workload.serves_host)
        down = sorted((each for each in needed if not self._has_standby(each)), key=largest_first)
        causes = {booking.id: self._cause(booking) for booking in down}
        # A disk alone has nothing to restart, and a workload that is moving away has its room.
        to_start = [
            each for each in down if not causes[each.id] and is_guest(each.workload) and not self._has_target(each)
        ]
        gone = [*to_start, *(each for each in down if causes[each.id])]
        changes = [Change("workloads", each.id, each, None) for each in gone]
        # Those that live on elsewhere take their seats in their groups with them.
        survivors = (each for each in running if each.workload.groups and not causes.get(each.id))
        changes += (Change("workloads", each.id, each, after) for each in survivors if (after := self._living_on(each)))
        fleet.close(self._rows)
        fleet.apply(changes)
        stranded = [*filter(None, causes.values()), *self._restart([replace(each, change=None) for each in to_start])]
        self._stop_restarted()
        fleet.apply(change.reversed() for change in changes)
        fleet.close(self._rows, is_closed=False)
        return tuple(sorted(stranded, key=lambda each: each.workload))

    def _is_up(self, host: str | None) -> bool:
        return bool(host and host not in self._dead and self._fleet.hosts.need(host).is_up)

    def _has_standby(self, booking: Booking) -> bool:
        return self._is_up(booking.workload.standby_host)

    def _has_target(self, booking: Booking) -> bool:
        return self._is_up(target_of(booking))

    def _living_on(self, booking: Booking) -> Booking | None:
        if self._has_standby(booking):
            return Booking(workload=failed_over(self._fleet, booking.workload, booking.workload.standby_host or ""))
        return booking.confirmed() if self._has_target(booking) else None

    def _cause(self, booking: Booking) -> Stranded | None:
        """Why it could not restart, however much room there were."""
        for disk in booking.workload.disks:
            if not disk.storage or not self._survives(disk.storage):
                where = disk.storage or "the machine's own disks"
                return held_back(booking, "storage", f"It has a disk on {where}, which no other host would reach.")
        is_free_to_go = booking.workload.movable and not booking.workload.unmodelled
        return None if is_free_to_go or not is_guest(booking.workload) else unmovable(booking)

    def _survives(self, storage: str) -> bool:
        if self._is_reachable is None:
            self._is_reachable = self._fleet.links(STORAGES).per_target(self._alive.astype(np.float64)) > 0
        return bool(self._is_reachable[self._fleet.pools[STORAGES].table.row_of[storage]])

    def _restart(self, bookings: Sequence[Booking]) -> list[Stranded]:
        shapes = [self._shape_of(booking) for booking in bookings]
        if all(map(self._start, bookings, shapes)):
            return []
        # Largest first has failed, so it is worth the engine's whole effort: hardest first, groups gathered, repacked.
        self._stop_restarted()
        self._box.check_time()
        entries = [entry_of(booking, shape) for booking, shape in zip(bookings, shapes, strict=True)]
        attempt = best_attempt(self._fleet, [each._replace(book=_as_restart(each.book)) for each in entries], _TIGHT)
        self._restarted = [change.after for _, change in attempt.placed.values()]
        pairs = list(zip(bookings, shapes, strict=True))
        left = [pair for pair in pairs if pair[0].id not in attempt.placed and not self._start(*pair)]
        stranded = [without_room(booking, self._ranking(shape)) for booking, shape in left]
        # Where little is missing, it may be only a matter of who chooses first.
        for _ in range(_MAX_RETRIES if len(left) <= _MAX_RETRIES else 0):
            if left:
                self._stop_restarted()
                pairs = list({pair[0].id: pair for pair in (*left, *pairs)}.values())
                left = [pair for pair in pairs if not self._start(*pair)]
        return stranded if left else []

    def _shape_of(self, booking: Booking) -> Shape:
        """It has left its host and its groups already, and a standby that died with it binds it to nothing."""
        self._box.check_time()
        workload = booking.workload
        return replace(
            self._box.shape_of(workload.without_standby() if workload.standby_host else workload), origin=None
        )

    def _ranking(self, shape: Shape) -> Ranking:
        self._box.check_time()
        return ranking_of(self._fleet, shape, _TIGHT)

    def _start(self, booking: Booking, shape: Shape) -> bool:
        row, picked, _ = select(self._ranking(shape))
        if row is not None:
            _, change = _as_restart(entry_of(booking, shape).book)(booking.id, self._fleet.hosts.ids[row], picked)
            self._fleet.add(change.after)
            self._restarted.append(change.after)
        return row is not None

    def _stop_restarted(self) -> None:
        while self._restarted:
            self._fleet.add(self._restarted.pop(), sign=-1)


def _as_restart(book_move: Book) -> Book:
    """The workload is off the fleet, so it arrives on its new host and leaves none."""

    def book(id: str, host: str, picked: Picked) -> Booked:
        assignment, change = book_move(id, host, picked)
        return assignment, Change("workloads", id, None, change.after.confirmed())

    return book
