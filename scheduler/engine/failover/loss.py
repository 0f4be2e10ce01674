"""Plays out the loss of one domain with the engine itself, under every rule."""

from collections import Counter, defaultdict
from collections.abc import Callable, Container, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from scheduler.engine.arrays import EVERY_HOST
from scheduler.engine.checks import Picked
from scheduler.engine.failover.restarts import can_take_over, is_tied_to_its_host, shape_of_restart
from scheduler.engine.fleet import Fleet
from scheduler.engine.search.attempt import Attempt
from scheduler.engine.search.entries import Booked, Entry, book_move
from scheduler.engine.search.ranking import Ranking, ranking_of
from scheduler.engine.search.selection import select
from scheduler.engine.search.shaping import failed_over
from scheduler.engine.state.claims import is_guest
from scheduler.engine.state.pools import STORAGES
from scheduler.engine.state.terms import marks_of
from scheduler.engine.views.usage import excess_of, overcommitted_hosts
from scheduler.model.placement.booking import Booking, Change, Move, removal_of
from scheduler.model.placement.decision import Weights
from scheduler.model.placement.parts import DiskUse

Search = Callable[[Fleet, list[Entry], Weights], Attempt]
"""As `placement.best_attempt`."""

# One cheap score is enough, because the question is whether the workloads fit and not where they fit best.
_TIGHT = {"tight_fit": 1.0}
_TERMS = {"placement": "failover", "expires_at_ms": 0}


class HeldBack(NamedTuple):
    """A workload that cannot restart, whatever capacity is free."""

    booking: Booking
    lost_disk: DiskUse | None
    """None if it may not be moved."""

    @property
    def id(self) -> str:
        return self.booking.id


class Loss(NamedTuple):
    held_back: list[HeldBack]
    left: list[Booking]
    """No host was found for these."""
    is_proved: bool
    """There is no way to restart all the workloads."""
    has_rivals: bool
    """Others were restarted, and may have taken the capacity."""


class Losses:
    """Works on a copy of the fleet, which must not change meanwhile."""

    def __init__(self, fleet: Fleet, key: str, search: Search, check_time: Callable[[], None] | None = None) -> None:
        assert fleet.residents
        self._check_time = check_time
        self._residents, self._key, self._search = fleet.residents, key, search
        self._leaving: defaultdict[str, list[Booking]] = defaultdict(list)
        for booking in fleet.residents.moving.values():
            self._leaving[booking.workload.host].append(booking)
        self._neighbours = fleet.neighbours
        """Has the affinity terms of the workloads that are down, too."""
        self._fleet = fleet = fleet.copy()
        fleet.residents, fleet.closed_are_down = None, True
        fleet.closed = np.zeros(len(fleet.hosts), np.bool_) if fleet.retired is None else fleet.retired.copy()
        self._overfilled = overcommitted_hosts(fleet, EVERY_HOST)
        self._dead: set[str] = set()
        self._restarted: list[Booking] = []
        self._unbacked: set[str] = set()
        """The workloads whose standby, or whose move's target, is on a host that has no capacity to run them."""

    def ranking(self, booking: Booking) -> Ranking:
        if self._check_time:
            self._check_time()
        terms = list(self._neighbours.selecting(marks_of(booking.workload)))
        return ranking_of(self._fleet, shape_of_restart(self._fleet, booking.workload, self._key, terms), _TIGHT)

    @contextmanager
    def playing(self, rows: Sequence[int], wanted: Container[str] | None) -> Iterator[Loss]:
        """Within the block, the hosts are down and their workloads restarted: those in `wanted`, or with None all."""
        fleet = self._fleet
        self._dead = {fleet.hosts.ids[row] for row in rows}
        running = sorted((each for host in self._dead for each in self._running_on(host)), key=_largest_first)
        needed = [each for each in running if not each.workload.serves_host]
        self._unbacked = self._without_backing(needed)
        down = [each for each in self._among(needed, wanted) if not self._has_standby(each)]
        held_back = list(filter(None, map(partial(self._held_back, self._cut_off(rows, down)), down)))
        lost = {each.id for each in held_back}
        # A lone disk has nothing to restart, and a workload that is moving away already has capacity reserved.
        starting = [
            each for each in down if each.id not in lost and is_guest(each.workload) and not self._survivor(each)
        ]
        if not starting:
            yield Loss(held_back, [], bool(held_back), False)
            return
        # Workloads that survive on a standby or a move's target take their group slots with them.
        changes = [
            Change("workloads", each.id, each, None if each.id in lost else self._survivor(each)) for each in needed
        ]
        changes = [
            each
            for each in changes
            if not each.after or each.before.workload.groups or self._neighbours.binds(each.before.workload)
        ]
        closing = [row for row in rows if fleet.closed is not None and not fleet.closed[row]]
        fleet.close(closing)
        fleet.apply(changes)
        left, is_proved = self._restart([_as_new(each) for each in starting])
        yield Loss(held_back, left, is_proved or bool(held_back), bool(self._restarted))
        self._stop_restarted()
        fleet.apply(change.reversed() for change in changes)
        fleet.close(closing, is_closed=False)

    def _among(self, bookings: list[Booking], wanted: Container[str] | None) -> list[Booking]:
        """Where one member of a group goes limits the others, so those in groups are restarted all or none."""
        if wanted is None:
            return bookings
        members = {
            each.id for each in bookings if each.workload.groups and not is_tied_to_its_host(self._fleet, each.workload)
        }
        has_members = any(id in wanted for id in members)
        return [each for each in bookings if each.id in wanted or (has_members and each.id in members)]

    def _running_on(self, host: str) -> Iterator[Booking]:
        moving = self._residents.moving
        yield from (each.booking() for id, each in self._residents.on(host).items() if id not in moving)
        yield from self._leaving.get(host, ())

    def _without_backing(self, bookings: Sequence[Booking]) -> set[str]:
        """The workloads whose standby or target lacks real capacity on an overfilled host. Higher priorities win."""
        fleet, self._unbacked, unbacked = self._fleet, set(), set()
        survivors = ((each, self._survivor(each)) for each in bookings) if self._overfilled.any() else ()
        uncertain = [(each, after) for each, after in survivors if after and self._overfilled[self._row_of(after)]]
        uncertain.sort(key=lambda pair: -pair[0].workload.priority)
        changes = [removal_of(each) for each, _ in uncertain]
        fleet.apply(changes)
        for booking, after in uncertain:
            excess = excess_of(fleet, self._row_of(after))
            self._add(after)
            if excess_of(fleet, self._row_of(after)) > excess:
                self._stop_restarted(keep=len(self._restarted) - 1)
                unbacked.add(booking.id)
        self._stop_restarted()
        fleet.apply(change.reversed() for change in changes)
        return unbacked

    def _row_of(self, booking: Booking) -> int:
        return self._fleet.hosts.row_of[booking.workload.host]

    def _can_take_over(self, booking: Booking, host: str | None) -> bool:
        is_there = host and host not in self._dead and booking.id not in self._unbacked
        return bool(is_there and can_take_over(self._fleet, booking.workload, host or ""))

    def _has_standby(self, booking: Booking) -> bool:
        return self._can_take_over(booking, booking.workload.standby_host)

    def _survivor(self, booking: Booking) -> Booking | None:
        if self._has_standby(booking):
            return Booking(workload=failed_over(self._fleet, booking.workload, booking.workload.standby_host or ""))
        target = booking.change.host if isinstance(booking.change, Move) and not booking.change.is_dispute else None
        return booking.confirmed() if self._can_take_over(booking, target) else None

    def _cut_off(self, rows: Sequence[int], bookings: Sequence[Booking]) -> set[str | None]:
        """Of these workloads' storages, those that no other host reaches. None stands for a machine's own disks."""
        links, table = self._fleet.links(STORAGES), self._fleet.pools[STORAGES].table
        storages = {disk.storage for each in bookings for disk in each.workload.disks}
        reached = Counter(at for row in (rows if storages else ()) for at in links.of_host(row).tolist())
        return {
            None,
            *(id for id in storages if id and reached[table.row_of[id]] == links.host_counts[table.row_of[id]]),
        }

    def _held_back(self, cut_off: set[str | None], booking: Booking) -> HeldBack | None:
        workload = booking.workload
        if disk := next((each for each in workload.disks if each.storage in cut_off), None):
            return HeldBack(booking, disk)
        is_free_to_go = workload.movable and not workload.unmodelled
        return None if is_free_to_go or not is_guest(workload) else HeldBack(booking, None)

    def _restart(self, bookings: list[Booking]) -> tuple[list[Booking], bool]:
        """If not all fit, each priority is restarted before the next lower one."""
        left, is_proved = self._fit(bookings)
        if left and len(priorities := {each.workload.priority for each in bookings}) > 1:
            self._stop_restarted()
            levels = ([each for each in bookings if each.workload.priority == at] for at in sorted(priorities)[::-1])
            left = [each for level in levels for each in self._fit(level)[0]]
        return left, is_proved and bool(left)

    def _fit(self, bookings: list[Booking]) -> tuple[list[Booking], bool]:
        """Restarts as many as it can, beside those restarted already. Returns the others, and whether some must be."""
        mark = len(self._restarted)
        if all(map(self._start, bookings)):
            return [], False
        self._stop_restarted(keep=mark)
        # Smallest first often strands fewer than a search that stops once it has proved that some must be.
        small_first = sum(not self._start(each) for each in reversed(bookings))
        self._stop_restarted(keep=mark)
        entries = [Entry(self.ranking(each).shape, [each.id], partial(_book_restart, each)) for each in bookings]
        attempt = self._search(self._fleet, entries, _TIGHT)
        self._restarted += [change.after for _, change in attempt.placed.values()]
        left = [each for each in bookings if each.id not in attempt.placed and not self._start(each)]
        if small_first < len(left):
            self._stop_restarted(keep=mark)
            left = [each for each in reversed(bookings) if not self._start(each)]
        return left, bool(attempt.refusal and not attempt.refusal.search_exhausted)

    def _start(self, booking: Booking) -> bool:
        row, picked, _ = select(self.ranking(booking))
        if row is not None:
            self._add(_book_restart(booking, booking.id, self._fleet.hosts.ids[row], picked)[1].after)
        return row is not None

    def _add(self, booking: Booking) -> None:
        self._fleet.add(booking)
        self._restarted.append(booking)

    def _stop_restarted(self, keep: int = 0) -> None:
        while len(self._restarted) > keep:
            self._fleet.add(self._restarted.pop(), sign=-1)


def _largest_first(booking: Booking) -> tuple[int, int, float, str]:
    workload = booking.workload
    return -len(workload.devices), -workload.memory_mib, -workload.cpus, booking.id


def _as_new(booking: Booking) -> Booking:
    """The restart has no standby, as that could not take over."""
    return replace(booking, workload=booking.workload.without_standby(), change=None)


def _book_restart(booking: Booking, id: str, host: str, picked: Picked) -> Booked:
    """Like a move, but it only adds the workload to its new host, since the workload is off the fleet."""
    assignment, change = book_move(booking, _TERMS, id, host, picked)
    return assignment, Change("workloads", id, None, change.after.confirmed())
