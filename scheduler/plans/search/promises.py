"""Keeps a plan's steps off the capacity that capacity reservations hold, by the check that a placement gets."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

from scheduler.engine.arrays import only
from scheduler.engine.fleet import Fleet
from scheduler.engine.placement import guard_of
from scheduler.model.placement.booking import Change, StandbyMove
from scheduler.model.placement.queue import Kept
from scheduler.model.placement.request import PlacementRequest, WorkloadRequest
from scheduler.model.values.units import plural
from scheduler.queueing.holds import MOST_HOSTS_TRIED, HoldGuard, shortages
from scheduler.queueing.nominations import HOLDERS_NAMED
from scheduler.queueing.outlook import applied


class Promises:
    """It has a fleet of its own, because a plan also closes hosts that stay in service and can hold a reservation."""

    def __init__(self, fleet: Fleet) -> None:
        self.fleet = fleet.copy()
        self.fleet.apply([Change("set_asides", each.id, each, None) for each in fleet.set_asides])
        self._short_at_first = shortages(self.fleet)
        self.arriving: PlacementRequest | None = None
        """The new workloads that the plan makes room for."""
        self.kept_from: dict[str, Kept] = {}
        """By workload, the hosts that it was refused."""
        self.has_refused = False
        """The solver knows nothing of reservations, so after a refusal it proves nothing."""

    def take_down(self, rows: Sequence[int], *, is_down: bool = True) -> None:
        fleet = self.fleet
        fleet.close(rows, is_down)
        fleet.retire(rows, is_down)
        # An outlook does not notice closed hosts. One that fits elsewhere still holds, unless a failover needs them.
        lost = set(map(fleet.hosts.ids.__getitem__, rows)) if is_down else set()
        holding = {
            key: each for key, each in fleet.outlooks.items() if not each.missing and lost.isdisjoint(each.hosts)
        }
        fleet.outlooks = {} if guard_of(fleet) else holding

    def newly_short(self) -> dict[str, int]:
        self.fleet.outlooks.clear()
        return _worse(self._short_at_first, shortages(self.fleet))

    def short_without(self, rows: Sequence[int]) -> dict[str, int]:
        """The reservations that need some of these hosts, which are in service, and how short each would be."""
        before = shortages(self.fleet)
        self.take_down(rows)
        after = shortages(self.fleet)
        self.take_down(rows, is_down=False)
        return _worse(before, after)

    def allowed(
        self, changes: Iterable[Change], check_time: Callable[[], None], *, may_yield: bool
    ) -> Iterator[Change]:
        """Of the choices for one workload, those that leave no reservation shorter.

        With `may_yield` the others follow, if its host is offline.
        """
        guard, refused, limits = None, list[Change](), None
        for change in changes:
            if not (guard := guard or self._guard_for(change)):
                yield change
                continue
            # Each trial places the held workloads again, so after a few the limits on their present hosts decide.
            if len(refused) == MOST_HOSTS_TRIED and limits is None:
                limits = guard.limits()
            holders = self._limit_reached(limits or (), change) or _holders_against(guard, self.fleet, [change])
            if not holders:
                yield change
                continue
            refused.append(change)
            self.has_refused = True
            hosts = (known.most_workloads or {}) if (known := self.kept_from.get(change.id)) else {}
            hosts[_target_of(change)] = 0
            self.kept_from[change.id] = Kept(
                rule="capacity_reservation", holders=holders, from_ms=None, most_workloads=hosts
            )
            check_time()
        yield from refused if may_yield and guard and guard.is_evacuation else ()

    def _guard_for(self, change: Change) -> HoldGuard | None:
        if change.before:
            return guard_for_moves(self.fleet, [change])
        return HoldGuard(self.fleet, self.arriving, {}) if self.arriving else None

    def _limit_reached(self, limits: Sequence[Kept], change: Change) -> tuple[str, ...]:
        host = _target_of(change)
        count = self.fleet.workload_count(only(self.fleet.hosts.row_of[host])).item()
        return next((each.holders for each in limits if count >= (each.most_workloads or {}).get(host, count + 1)), ())


def short_without(fleet: Fleet, hosts: Sequence[str]) -> dict[str, int]:
    if not (hosts and len(fleet.capacity_reservations)):
        return {}
    promises = Promises(fleet)
    with promises.fleet.caching_afresh():
        return promises.short_without([row for row in map(fleet.hosts.find, hosts) if row is not None])


def guard_for_moves(fleet: Fleet, changes: Sequence[Change]) -> HoldGuard:
    moves = (WorkloadRequest(move=each.id, standby=isinstance(each.after.change, StandbyMove)) for each in changes)
    request = PlacementRequest(id="plan", workloads=tuple(moves))
    return HoldGuard(fleet, request, {each.id: each.before for each in changes})


def takes_what_is_promised(fleet: Fleet, moves: Sequence[Change]) -> bool:
    """Whether a request for these moves would be refused for a capacity reservation's sake."""
    guard = guard_for_moves(fleet, moves)
    return not guard.is_evacuation and bool(_holders_against(guard, fleet, moves))


def tell_short(short: Mapping[str, int]) -> str:
    (id, count), more = next(iter(short.items())), len(short) - 1
    others = f", and {plural(more, 'other')} would be short too" * bool(more)
    return f"the capacity reservation {id} would have no place for {plural(count, 'workload')}{others}"


def _holders_against(guard: HoldGuard, fleet: Fleet, changes: Sequence[Change]) -> tuple[str, ...]:
    with applied(fleet, list(changes)):
        return tuple(dict.fromkeys(id for at in guard.broken_by(changes) for id in guard.holders(at)))[:HOLDERS_NAMED]


def _target_of(change: Change) -> str:
    return str(change.after.target_host or change.after.workload.host)


def _worse(before: Mapping[str, int], after: Mapping[str, int]) -> dict[str, int]:
    return {id: count for id, count in sorted(after.items()) if count > before[id]}
