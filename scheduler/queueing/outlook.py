"""Whether what is held for later fits at its time, once the work that ends by then has gone.

A hold is tied to no host. The engine places its workloads to show that they would fit, and they are taken off again.
Those hosts are only a witness: work that leaves them alone needs no further check.
"""

import heapq
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from itertools import compress, islice, takewhile
from operator import is_, itemgetter
from typing import NamedTuple

import msgspec
import numpy as np
from msgspec.structs import replace

from scheduler.engine.effort import Effort, counting, limit_for
from scheduler.engine.fleet import Fleet
from scheduler.engine.placement import guard_of, prelude_of, without_solver
from scheduler.engine.rules.quota import quotas_limiting
from scheduler.engine.search.entries import entries_of
from scheduler.engine.search.ranking import ranking_of
from scheduler.engine.search.shaping import shape_of_new
from scheduler.engine.shape import Shape
from scheduler.engine.state.claims import claims_of
from scheduler.engine.state.endings import Ending
from scheduler.engine.state.pools import NETWORKS, STORAGES, PoolKind
from scheduler.engine.state.terms import affinity_terms, marks_of
from scheduler.model.placement.booking import Booking, Change, net_effect
from scheduler.model.placement.queue import CapacityReservation, Queued, SetAside
from scheduler.model.placement.request import PlacementRequest, WorkloadRequest
from scheduler.queueing.draining import TIGHT, book_on_draining_hosts, fewest_missing
from scheduler.queueing.reservations import wanted_for

_FIRST_OVERRUN_MS = 60_000
MANY_ENDINGS = 200
# A change that leaves a host's sums as they were can still undo a witness, so none is believed for ever.
_BELIEVED_MS = 10_000
_READ = ("hosts", "zones", "tags", "storages", "networks", "quotas")
_MOST_LIMITS_CACHED = 64


class Hold(NamedTuple):
    holder: Queued | CapacityReservation
    starts_at_ms: int
    ends_at_ms: int
    set_aside: SetAside | None = None
    slots: Sequence[int] = ()
    """For a capacity reservation, what is left of each shape."""

    @property
    def is_draining(self) -> bool:
        """Its start is unknown, so it waits on hosts whose work may end at any moment."""
        return bool(self.set_aside and self.set_aside.starts_at_ms is None)

    def request(self, fleet: Fleet) -> PlacementRequest:
        """The slash keeps its ids distinct from every real workload's. A group that has gone since is left out."""
        if isinstance(holder := self.holder, Queued):
            shapes, together = Counter[bytes](), holder.request.together
            for each in holder.request.workloads:
                groups = tuple(id for id in each.groups if fleet.groups.get(id))
                shapes[msgspec.json.encode(replace(each, id=None, count=1, groups=groups))] += each.count
            wanted = [replace(msgspec.json.decode(key, type=WorkloadRequest), count=n) for key, n in shapes.items()]
        else:
            left, together = zip(holder.workloads, self.slots, strict=True), holder.together
            wanted = [replace(wanted_for(holder, shape), count=count) for shape, count in left if count]
        return PlacementRequest(id=f"/{type(holder).__name__}/{holder.id}", workloads=tuple(wanted), together=together)


_Requests = list[tuple[Hold, PlacementRequest]]


def expected_endings(fleet: Fleet) -> Iterator[Ending]:
    """In order. A workload that overruns is expected to overrun by a minute, and then by twice as much each time."""
    now_ms, endings, overdue = fleet.now_ms, fleet.endings.in_order, fleet.endings.count_until(fleet.now_ms)
    moved = [
        each._replace(
            at_ms=each.at_ms + (_FIRST_OVERRUN_MS << ((now_ms - each.at_ms) // _FIRST_OVERRUN_MS).bit_length())
        )
        for each in endings[:overdue]
    ]
    # The slice is a copy, since callers take workloads off the fleet as they go.
    return heapq.merge(sorted(moved, key=itemgetter(0)), endings[overdue:], key=itemgetter(0))


def expected_by(fleet: Fleet, at_ms: int) -> Iterator[Ending]:
    return takewhile(lambda each: each.at_ms <= at_ms, expected_endings(fleet))


def starts_of(holds: Sequence[Hold], at_ms: int, now_ms: int) -> list[int]:
    """For each hold that is in force at a time, from when it needs its hosts.

    Work does not change hosts, so a capacity reservation must fit where there was room at its own start. Beside a
    set-aside, whose start is only an estimate, all count from that one time.
    """
    is_estimate = any(hold.set_aside for hold in holds)
    return [at_ms if is_estimate else max(hold.starts_at_ms, now_ms) for hold in holds]


@contextmanager
def applied(fleet: Fleet, changes: list[Change]) -> Iterator[list[Change]]:
    """Undoes the changes when the block ends, with any that the block has applied and added to the list."""
    fleet.apply(changes)
    try:
        yield changes
    finally:
        fleet.apply(change.reversed() for change in net_effect(changes))


class Outlook:
    """The holds that are in force at one time. It leaves the fleet as it was."""

    def __init__(
        self, fleet: Fleet, at_ms: int, holds: Sequence[Hold], near: Collection[str] = (), allowed: int | None = None
    ) -> None:
        """`near` were a witness before. It gives up once it knows that more than `allowed` workloads are missing."""
        self.at_ms, self.holds, self.is_draining = at_ms, holds, any(hold.is_draining for hold in holds)
        self.is_tight = False
        """Some request has had to go elsewhere for its sake, so the next may as well avoid its hosts at once."""
        self.missing: int
        """How many of the held workloads do not fit."""
        self.is_hopeless = False
        """Some would not fit even if every workload ended."""
        self._made: list[Change]
        self._ids_of_heads: set[str] = set()
        requests = [(hold, request) for hold in holds if (request := hold.request(fleet)).workloads]
        # Where many workloads end, those on the former hosts usually settle the question at a fraction of the cost.
        is_quick = bool(near) and fleet.endings.count_until(at_ms) > MANY_ENDINGS
        stages = self._stages(fleet, requests)
        for hosts in [set(near), None] if is_quick else [None]:
            self.missing, self._made = self._book_in_stages(fleet, stages, hosts, 0 if hosts else allowed)
            if not self.missing:
                break
        if self.missing and len(stages) > 1:
            # An earlier reservation may have taken the only hosts of a later one, though it had others.
            backwards = self._book_in_stages(fleet, stages[::-1], None, allowed)
            self.missing, self._made = min((self.missing, self._made), backwards, key=itemgetter(0))
        self._witness = _Use(fleet, self._made)
        self.hosts = sorted(self._witness.hosts)
        self._rows = np.array([fleet.hosts.row_of[host] for host in self.hosts], np.int64)
        wanted = (each for _, request in requests for each in request.workloads)
        self._short_shapes = [shape_of_new(fleet, each) for each in wanted] if self.missing else []
        self._made_at_ms, self._tables = fleet.now_ms, [fleet.tables[name] for name in _READ]
        self._state, self._fitting = fleet.state_of_hosts(self._rows), self._hosts_that_fit(fleet)
        self._departures_seen = fleet.departures
        self._limits: dict[bytes, dict[str, int]] = {}

    def hosts_of_heads(self) -> tuple[str, ...]:
        """Its hosts, without those that only a capacity reservation needs."""
        own = (each for each in self._made if each.collection == "workloads" and each.id in self._ids_of_heads)
        return tuple(sorted({host for each in own for host in each.after.hosts}))

    def is_current(self, fleet: Fleet, holds: Sequence[Hold]) -> bool:
        return (
            self.holds == holds
            and 0 <= fleet.now_ms - self._made_at_ms < _BELIEVED_MS
            and all(map(is_, self._tables, map(fleet.tables.get, _READ)))
            and np.array_equal(self._state, fleet.state_of_hosts(self._rows))
            and not self._has_more_room(fleet)
        )

    def _has_more_room(self, fleet: Fleet) -> bool:
        if self._departures_seen != fleet.departures and self._fitting != self._hosts_that_fit(fleet):
            return True
        self._departures_seen = fleet.departures
        return False

    def is_disturbed_by(self, fleet: Fleet, changes: Sequence[Change]) -> bool:
        """Whether changes that are on the fleet touch anything that the witness uses."""
        own, theirs = self._witness, _Use(fleet, changes)
        is_shared = own.hosts & theirs.hosts or own.groups & theirs.groups or own.quotas & theirs.quotas
        return bool(
            is_shared or own.selects(theirs) or theirs.selects(own) or own.overdraws(fleet, theirs) or guard_of(fleet)
        )

    def is_overdrawn_by(self, fleet: Fleet, changes: Sequence[Change]) -> bool:
        return self._witness.overdraws(fleet, _Use(fleet, changes))

    def limits_for(self, fleet: Fleet, shapes: Sequence[Shape]) -> dict[str, int]:
        """By host, how many workloads it may have if workloads of these shapes are to leave room for the witness."""
        if (key := msgspec.json.encode(shapes)) not in self._limits:
            rows, devices = self._rows, fleet.devices
            now = np.array([ranking_of(fleet, shape, {}).copies()[rows] for shape in shapes])
            counts = fleet.workload_count(rows)
            with applied(fleet, [*self._departures(fleet, set(self.hosts), self.at_ms), *self._made]):
                then = np.array([ranking_of(fleet, shape, {}).copies()[rows] for shape in shapes])
                # A witness on a draining host may have devices that are still in use, and then wants the free ones too.
                lacks_devices = devices.members.any_per_owner(devices.free < 0)[rows]
            then[np.outer([bool(shape.devices) for shape in shapes], lacks_devices)] = 0
            most = (counts + np.where(now > 0, then, np.inf).min(axis=0)).tolist()
            if len(self._limits) == _MOST_LIMITS_CACHED:
                self._limits.clear()
            self._limits[key] = {self.hosts[at]: int(most[at]) for at in np.flatnonzero((then < now).any(axis=0))}
        return self._limits[key]

    def _stages(self, fleet: Fleet, requests: _Requests) -> list[tuple[int, _Requests]]:
        """The requests by their start. Those between whose starts no work ends go together."""
        stages: dict[int, tuple[int, _Requests]] = {}
        starts = starts_of([hold for hold, _ in requests], self.at_ms, fleet.now_ms)
        for at_ms, each in sorted(zip(starts, requests, strict=True), key=itemgetter(0)):
            stages.setdefault(fleet.endings.count_until(at_ms), (at_ms, []))[1].append(each)
        return list(stages.values())

    def _book_in_stages(
        self, fleet: Fleet, stages: list[tuple[int, _Requests]], hosts: Collection[str] | None, allowed: int | None
    ) -> tuple[int, list[Change]]:
        """How many workloads are missing, and the bookings of the others."""
        missing, made = 0, list[Change]()
        for at_ms, requests in stages:
            with applied(fleet, [*self._departures(fleet, hosts, at_ms), *made]) as changes:
                start = len(changes)
                missing += self._book(fleet, requests, changes, allowed)
                made += changes[start:]
        return missing, made

    def _departures(self, fleet: Fleet, hosts: Collection[str] | None, at_ms: int) -> list[Change]:
        """Work that overruns is a capacity reservation's victim, so only the queue has to wait for it.

        A workload that draws on one of the reservations stays, because its slot would go back to that reservation.
        """
        endings: Iterator[Ending] = islice(fleet.endings.in_order, fleet.endings.count_until(at_ms))
        reserved = {hold.holder.id for hold in self.holds if not hold.set_aside}
        if any(hold.set_aside for hold in self.holds):
            endings = expected_by(fleet, at_ms)
        return [
            Change("workloads", id, booking, None)
            for _, id, booking in endings
            if (hosts is None or booking.workload.host in hosts)
            and booking.workload.capacity_reservation not in reserved
        ]

    def _book(self, fleet: Fleet, requests: _Requests, changes: list[Change], allowed: int | None) -> int:
        """Returns how many workloads are missing.

        Holds that may go anywhere are placed as one request, so that the engine arranges them around each other.
        """
        loose = [(hold, request) for hold, request in requests if _is_loose(hold, request)]
        turns = [(hold.set_aside, request) for hold, request in requests if not _is_loose(hold, request)]
        self._ids_of_heads.update(id for set_aside, request in turns if set_aside for id in request.workload_ids())
        if loose:
            shapes = tuple(each for _, request in loose for each in request.workloads)
            turns.append((None, merged := PlacementRequest(id=f"/held{requests[0][1].id}", workloads=shapes)))
            is_head = (bool(hold.set_aside) for hold, request in loose for _ in range(request.workload_count))
            self._ids_of_heads.update(compress(merged.workload_ids(), is_head))
        if allowed is not None and (fewest := sum(fewest_missing(fleet, request) for _, request in turns)) > allowed:
            return fewest
        missing, start = 0, len(changes)
        for set_aside, request in sorted(turns, key=lambda turn: bool(turn[0] and turn[0].starts_at_ms is None)):
            fleet.apply(prelude := prelude_of(fleet, request, {}))
            changes += prelude
            entries = entries_of(fleet, request, {}, 0)
            with counting(Effort(limit_for(request.workload_count))):
                if set_aside and set_aside.starts_at_ms is None:
                    held = [each for each in changes[start:] if each.collection == "workloads"]
                    placed, waiting = book_on_draining_hosts(fleet, entries, held, set_aside)
                else:
                    placed, waiting = (
                        [change for _, change in without_solver(fleet, entries, TIGHT).placed.values()],
                        [],
                    )
            changes += (*placed, *waiting)
            missing += request.workload_count - len(placed)
            self.is_hopeless |= bool(set_aside) and len(placed) + len(waiting) < request.workload_count
        return missing

    def _hosts_that_fit(self, fleet: Fleet) -> list[int]:
        """While some are missing, capacity that comes free on any host is theirs."""
        return [ranking_of(fleet, shape, {}).candidate_count() for shape in self._short_shapes]


def _is_loose(hold: Hold, request: PlacementRequest) -> bool:
    return not (request.together or hold.is_draining)


class _Use:
    """The hosts of some new bookings, and what they take that hosts share."""

    def __init__(self, fleet: Fleet, changes: Sequence[Change]) -> None:
        bookings: list[Booking] = [each.after for each in changes if each.collection == "workloads" and each.after]
        owners = {(each.workload.project, each.workload.domain): each.workload for each in bookings}
        self.hosts = {host for each in bookings for host in each.hosts}
        self.groups = {id for each in bookings for id in each.workload.groups}
        self.quotas = {id for owner in owners.values() for id in quotas_limiting(fleet, owner)}
        self._workloads = [each.workload for each in bookings]
        self._selectors = {
            term.selector for each in self._workloads for term in affinity_terms(each) if not term.weight
        }
        self._pooled = Counter[tuple[PoolKind, str]]()
        for claim in (
            claim for each in bookings if each.workload.disks or each.workload.nics for claim in claims_of(each)
        ):
            for disk in (disk for disk in claim.disks if not disk.existing):
                self._pooled.update({(STORAGES, disk.storage): disk.size_mib} if disk.storage else {})
            self._pooled.update((NETWORKS, nic.network) for nic in claim.nics if not nic.existing)

    def selects(self, other: "_Use") -> bool:
        """Whether a required affinity term of these workloads selects one of the other's."""
        marks = set(map(marks_of, other._workloads)) if self._selectors else ()
        return any(selector.selects(each) for selector in self._selectors for each in marks)

    def overdraws(self, fleet: Fleet, other: "_Use") -> bool:
        """Whether a storage or network that both use has less free now than this one takes."""
        return any(
            fleet.pools[kind].free()[fleet.pools[kind].table.row_of[id]] < self._pooled[kind, id]
            for kind, id in self._pooled.keys() & other._pooled.keys()
        )
