"""Keeps a request off the capacity that is held for later, for the head of a line or by a capacity reservation."""

from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from itertools import count

import msgspec
from msgspec.structs import replace

from scheduler.engine.arrays import only
from scheduler.engine.checks import Picked, Supply, Veto
from scheduler.engine.fleet import Fleet
from scheduler.engine.placement import Result, prelude_of, veto_of
from scheduler.engine.rules.holds import CAPACITY_RESERVATION, QUEUE
from scheduler.engine.search.entries import end_of, entries_of
from scheduler.engine.shape import Shape
from scheduler.model.placement.booking import Booking, Change
from scheduler.model.placement.queue import Kept, Queued, SetAside
from scheduler.model.placement.request import PlacementRequest, WorkloadRequest
from scheduler.model.placement.shortfall import Shortfall
from scheduler.model.values.times import NEVER_MS
from scheduler.queueing.nominations import HOLDERS_NAMED, kept_for_nominees
from scheduler.queueing.order import run_ms_of
from scheduler.queueing.outlook import Hold, Outlook, applied, starts_of
from scheduler.queueing.reservations import slots_left, window_of

MOST_HOSTS_TRIED = 8
_MOST_OUTLOOKS_CACHED = 2048
# How far a request is kept from one outlook: not at all, within limits on its hosts, off its hosts, off every host.
_FREE, _LIMITED, _OFF_ITS_HOSTS, _OFF_EVERY_HOST = range(4)


def reserved(fleet: Fleet, drawing: PlacementRequest | None = None) -> list[Hold]:
    """The capacity reservations that have not ended, less what `drawing` is about to take."""
    own = drawing and drawing.capacity_reservation
    return [
        Hold(each, *window, slots=slots_left(fleet, each, drawing if each.id == own else None))
        for each in fleet.capacity_reservations
        if (window := window_of(each))[1] > fleet.now_ms
    ]


def hold_for(head: Queued, set_aside: SetAside, now_ms: int) -> Hold:
    """A set-aside whose start is unknown, or has passed, is in force from now on."""
    if (starts_at_ms := set_aside.starts_at_ms or 0) <= now_ms:
        return Hold(head, 0, NEVER_MS, set_aside)
    return Hold(head, starts_at_ms, starts_at_ms + run_ms_of(head), set_aside)


def moments(holds: Sequence[Hold], now_ms: int) -> Iterator[tuple[int, list[Hold]]]:
    """Each time at which a hold starts, with those then in force: the reservations alone, and with the set-asides.

    Several set-asides may not all fit, so each also comes alone. Otherwise one could lose its place to another.
    """
    for at_ms in sorted({max(hold.starts_at_ms, now_ms) for hold in holds}):
        in_force = [hold for hold in holds if hold.starts_at_ms <= at_ms < hold.ends_at_ms]
        reservations = [hold for hold in in_force if not hold.set_aside]
        if any(max(hold.starts_at_ms, now_ms) == at_ms for hold in reservations):
            yield at_ms, reservations
        if len(in_force) > len(reservations):
            yield at_ms, in_force
        for hold in in_force if len(in_force) > len(reservations) + 1 else ():
            if hold.set_aside and max(hold.starts_at_ms, now_ms) == at_ms:
                yield at_ms, [*reservations, hold]


def outlook_of(fleet: Fleet, at_ms: int, holds: Sequence[Hold], allowed: int | None = None) -> Outlook:
    """From the fleet's cache, if nothing that it depends on has changed."""
    key = at_ms > fleet.now_ms and at_ms, *((hold.holder.id, not hold.set_aside) for hold in holds)
    former: Outlook | None = fleet.outlooks.get(key)
    if former and allowed is None and former.is_current(fleet, holds):
        return former
    near = former.hosts if former else [host for hold in holds if hold.set_aside for host in hold.set_aside.hosts]
    outlook = Outlook(fleet, at_ms, holds, near, allowed)
    if allowed is None or outlook.missing <= allowed:
        if len(fleet.outlooks) == _MOST_OUTLOOKS_CACHED:
            fleet.outlooks.clear()
        outlook.is_tight, fleet.outlooks[key] = bool(former and former.is_tight and allowed is None), outlook
    return outlook


def shortages(fleet: Fleet, among: Container[str] | None = None) -> dict[str, int]:
    """For each capacity reservation that has not ended, how many of its workloads would not fit at its start."""
    holds = reserved(fleet)
    in_force = dict(moments(holds, fleet.now_ms))
    starts = (
        (hold, max(hold.starts_at_ms, fleet.now_ms)) for hold in holds if among is None or hold.holder.id in among
    )
    return {hold.holder.id: min(outlook_of(fleet, at, in_force[at]).missing, sum(hold.slots)) for hold, at in starts}


def holds_binding(fleet: Fleet, request: PlacementRequest, *, after_drawing: bool = False) -> list[Hold]:
    """A set-aside binds only new workloads, of a lower priority or behind it in the queue."""
    if not (len(fleet.capacity_reservations) or len(fleet.set_asides)):
        return []
    if all(each.placeholder == "target" for each in request.workloads):
        return []
    holds = reserved(fleet, request if after_drawing else None)
    if request.capacity_reservation or all(each.subject or each.placeholder for each in request.workloads):
        return holds
    least_priority = request.priority + (not request.queue_seconds)
    for set_aside in fleet.set_asides:
        head = fleet.queue.get(set_aside.id)
        if head and head.id != request.id and head.priority >= least_priority and head.expires_at_ms > fleet.now_ms:
            holds.append(hold_for(head, set_aside, fleet.now_ms))
    return holds


def veto_for(fleet: Fleet, wanted: WorkloadRequest) -> Veto | None:
    """The holds and the rule `failover` for one new workload, for callers that go through a ranking themselves."""
    request, failover = PlacementRequest(id="/new", workloads=(replace(wanted, id=None),)), veto_of(fleet, wanted)
    if not (kept := (guard := HoldGuard(fleet, request, {})).limits()):
        return failover
    [entry], trials = entries_of(fleet, request, {}, 0), count()
    limits = [each for rule in (CAPACITY_RESERVATION, QUEUE) for each in rule.checks(fleet, Shape(kept=kept))]

    def veto(row: int, picked: Picked) -> Shortfall | None:
        limit = next((each for each in limits if isinstance(each, Supply) and not each.free(only(row)).item()), None)
        if limit and next(trials) < MOST_HOSTS_TRIED:
            # The hold may fit elsewhere.
            with applied(fleet, [entry.book(entry.ids[0], fleet.hosts.ids[row], picked)[1]]) as changes:
                limit = limit if guard.broken_by(changes) else None
        return limit.shortfall(row) if limit else failover and failover(row, picked)

    return veto


class HoldGuard:
    """For one request, on a fleet that does not have its workloads yet."""

    def __init__(self, fleet: Fleet, request: PlacementRequest, subjects: Mapping[str, Booking]) -> None:
        self._fleet, self._request, self._subjects = fleet, request, subjects
        self._for_nominees = kept_for_nominees(fleet, request)
        self._outlooks: list[Outlook] = []
        self._allowed: list[int] = []
        """For each outlook, how many of its workloads were missing before. A request must not add to those."""
        self.is_evacuation = all(_leaves_offline_host(fleet, each, subjects) for each in request.workloads)
        """Its workloads are down until they move, so they may take what is held if nothing else suits them."""
        # A gang has had its turn in the queue, so the place that was kept for it is not the head's to take.
        is_replacement = any(each.is_kept_place for each in subjects.values())
        if not (holds := [each for each in holds_binding(fleet, request) if not (is_replacement and each.set_aside)]):
            return
        with applied(fleet, prelude_of(fleet, request, subjects)):
            self._outlooks = self._outlooks_of(holds)
            self._allowed = [each.missing for each in self._outlooks]
            if request.capacity_reservation:
                self._outlooks = self._outlooks_of(holds_binding(fleet, request, after_drawing=True))

    def place(self, attempt: Callable[[tuple[Kept, ...]], Result]) -> tuple[Result, tuple[Kept, ...]]:
        """Makes attempts under ever closer limits. Returns the first that leaves room for all holds, and its limits."""
        if not self._outlooks:
            return attempt(self._for_nominees), self._for_nominees
        levels = [_LIMITED if each.is_tight else _FREE for each in self._outlooks]
        is_guess = any(each.is_tight and not each.is_draining for each in self._outlooks)
        while True:
            result = attempt(kept := self._kept(levels))
            if is_guess and result.decision.refusal:
                levels = [_FREE] * len(levels)
            elif self.is_evacuation and kept and result.decision.refusal:
                self._fleet.apply(change.reversed() for change in result.changes)
                return attempt(()), ()
            elif broken := [at for at in self.broken_by(result.changes) if levels[at] < _OFF_EVERY_HOST]:
                for at in broken:
                    levels[at], self._outlooks[at].is_tight = levels[at] + 1, True
            else:
                return result, kept
            is_guess = False
            self._fleet.apply(change.reversed() for change in result.changes)

    def broken_by(self, changes: Sequence[Change]) -> list[int]:
        """The positions of the outlooks that the request's changes, which are on the fleet, leave too little for."""
        return [at for at in range(len(self._outlooks)) if changes and self._breaks(at, changes)]

    def holders(self, at: int) -> list[str]:
        """Of the outlook at that position."""
        return [hold.holder.id for hold in self._outlooks[at].holds]

    def limits(self) -> tuple[Kept, ...]:
        """Limits within which one workload is safe on any host, for callers that choose among hosts themselves."""
        return self._kept([_LIMITED] * len(self._outlooks))

    def _outlooks_of(self, holds: Sequence[Hold]) -> list[Outlook]:
        fleet, ends_at_ms = self._fleet, end_of(self._fleet, self._request, self._fleet.now_ms)
        return [
            outlook_of(fleet, at_ms, own)
            for at_ms, own in moments(holds, fleet.now_ms)
            if min(starts_of(own, at_ms, fleet.now_ms)) < ends_at_ms
        ]

    def _breaks(self, at: int, changes: Sequence[Change]) -> bool:
        fleet, outlook = self._fleet, self._outlooks[at]
        if not outlook.is_disturbed_by(fleet, changes):
            return False
        if outlook.is_draining:
            with (
                applied(fleet, [change.reversed() for change in changes]),
                applied(fleet, prelude_of(fleet, self._request, self._subjects)),
            ):
                limits = outlook.limits_for(fleet, self._shapes())
            counts = ((fleet.workload_count(only(fleet.hosts.row_of[id])), most) for id, most in limits.items())
            if any(there.item() > most for there, most in counts) or outlook.is_overdrawn_by(fleet, changes):
                return True
        return outlook_of(fleet, outlook.at_ms, outlook.holds, self._allowed[at]).missing > self._allowed[at]

    def _shapes(self) -> list[Shape]:
        entries = entries_of(self._fleet, self._request, self._subjects, 0)
        shapes = (each.shape for entry in entries for each in (entry, entry.elsewhere) if each)
        return list({msgspec.json.encode(shape): shape for shape in shapes}.values())

    def _kept(self, levels: Sequence[int]) -> tuple[Kept, ...]:
        fleet, kept = self._fleet, list(self._for_nominees)
        if not any(levels):
            return self._for_nominees
        with applied(fleet, prelude_of(fleet, self._request, self._subjects)):
            for outlook, level in zip(self._outlooks, levels, strict=True):
                most: dict[str, int] | None = None
                if level == _FREE or (level == _LIMITED and not (most := outlook.limits_for(fleet, self._shapes()))):
                    continue
                heads = [hold.holder.id for hold in outlook.holds if hold.set_aside]
                from_ms = min(starts_of(outlook.holds, outlook.at_ms, fleet.now_ms))
                limit = Kept(
                    rule="queue" if heads else "capacity_reservation",
                    holders=tuple((heads or [hold.holder.id for hold in outlook.holds])[:HOLDERS_NAMED]),
                    from_ms=from_ms if from_ms > fleet.now_ms else None,
                    most_workloads=most,
                )
                closed = dict.fromkeys(outlook.hosts, 0)
                kept.append(replace(limit, most_workloads=closed) if level == _OFF_ITS_HOSTS else limit)
        return tuple(kept)


def _leaves_offline_host(fleet: Fleet, wanted: WorkloadRequest, subjects: Mapping[str, Booking]) -> bool:
    if not wanted.move:
        return False
    workload = subjects[wanted.move].workload
    return not fleet.hosts.need((wanted.moves_standby and workload.standby_host) or workload.host).is_up
