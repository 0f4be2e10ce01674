"""When and where the head of a line can start."""

from bisect import bisect_left
from collections.abc import Callable
from itertools import islice

from msgspec.structs import replace

from scheduler.engine.arrays import EVERY_HOST
from scheduler.engine.fleet import Fleet
from scheduler.engine.rules.identity import among
from scheduler.engine.state.endings import Ending
from scheduler.model.placement.queue import Queued, SetAside
from scheduler.model.values.times import NEVER_MS
from scheduler.queueing.draining import fewest_missing
from scheduler.queueing.holds import hold_for, moments, outlook_of, reserved
from scheduler.queueing.outlook import Hold, expected_endings

_FIRST_PATIENCE_MS = 3_600_000


def set_aside_for(fleet: Fleet, head: Queued, former: SetAside | None) -> SetAside | None:
    """None if no work's end would make it fit, as when its hosts are cordoned."""
    reservations = reserved(fleet)
    return _timed(fleet, head, reservations) or _draining(fleet, head, reservations, former)


def _timed(fleet: Fleet, head: Queued, reservations: list[Hold]) -> SetAside | None:
    """At the earliest end of a workload or of a capacity reservation after which it fits, if there is one."""
    found: dict[int, SetAside] = {}

    def fits_at(at_ms: int) -> bool:
        hold = hold_for(head, set_aside := SetAside(id=head.id, starts_at_ms=at_ms, hosts=()), fleet.now_ms)
        for moment_ms, holds in moments([*reservations, hold], fleet.now_ms):
            if holds[-1] is hold:
                allowed = outlook_of(fleet, moment_ms, holds[:-1]).missing if holds[:-1] else 0
                if (outlook := outlook_of(fleet, moment_ms, holds, allowed)).missing > allowed:
                    return False
                found.setdefault(at_ms, replace(set_aside, hosts=outlook.hosts_of_heads()))
        return True

    if (earliest_ms := _enough_by_count(fleet, head)) is None:
        return None
    if earliest_ms > fleet.now_ms and fits_at(earliest_ms):
        return found[earliest_ms]
    ends = {*(each.at_ms for each in expected_endings(fleet)), *(each.ends_at_ms for each in reservations)}
    later = sorted(at_ms for at_ms in ends if earliest_ms < at_ms < NEVER_MS)
    first = _first(len(later), lambda at: fits_at(later[at]))
    return None if first is None else found[later[first]]


def _enough_by_count(fleet: Fleet, head: Queued) -> int | None:
    """It cannot start before this time, and usually can then."""
    request, upcoming = Hold(head, 0, 0).request(fleet), expected_endings(fleet)
    endings, gone = list[Ending](), 0

    def is_enough(count: int) -> bool:
        nonlocal gone
        endings.extend(islice(upcoming, max(count - len(endings), 0)))
        fleet.add_all(
            [each.booking for each in endings[min(gone, count) : max(gone, count)]], 1 if count < gone else -1
        )
        gone = count
        return not fewest_missing(fleet, request)

    try:
        needed = _first(len(fleet.endings.in_order) + 1, is_enough)
    finally:
        fleet.add_all([each.booking for each in endings[:gone]])
    return None if needed is None else endings[needed - 1].at_ms if needed else fleet.now_ms


def _first(count: int, holds: Callable[[int], bool]) -> int | None:
    """The first number below `count` for which it holds. Low numbers are tried first, since they cost least."""
    failed, tried = -1, 0
    while failed < count - 1:
        if holds(tried):
            return bisect_left(range(tried), True, failed + 1, key=holds)
        failed, tried = tried, min(2 * tried + 1, count - 1)
    return None


def _draining(fleet: Fleet, head: Queued, reservations: list[Hold], former: SetAside | None) -> SetAside | None:
    """Hosts on which nothing ends may have work that runs for years, so others are tried after a while.

    The patience doubles each time, so that it comes to outlast any work that does end.
    """
    now_ms = fleet.now_ms
    if not former or former.starts_at_ms is not None:
        former = SetAside(id=head.id, starts_at_ms=None, hosts=(), blockers=NEVER_MS, progress_at_ms=now_ms)
    elif now_ms - former.progress_at_ms >= _FIRST_PATIENCE_MS << former.tries:
        is_second_time = set(former.hosts) <= set(former.given_up)
        given_up = former.hosts if is_second_time else (*former.given_up, *former.hosts)
        former = replace(former, blockers=NEVER_MS, tries=former.tries + 1, given_up=given_up)
    in_force = [hold for hold in reservations if hold.starts_at_ms <= now_ms]
    outlook = outlook_of(fleet, now_ms, [*in_force, hold_for(head, former, now_ms)])
    if outlook.is_hopeless:
        return None
    hosts = outlook.hosts_of_heads()
    blockers = int(fleet.workload_count(EVERY_HOST)[among(fleet, hosts)].sum())
    progress = {"blockers": blockers, "progress_at_ms": now_ms} if blockers < former.blockers else {}
    return replace(former, hosts=hosts, **progress)
