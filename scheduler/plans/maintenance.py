"""Takes hosts down in waves, and moves each workload as few times as it can."""

from collections.abc import Callable, Iterable, Sequence
from itertools import islice
from operator import attrgetter

import numpy as np

from scheduler.engine.fleet import Fleet
from scheduler.engine.placement import guard_of
from scheduler.engine.policies import Policies, weights_of
from scheduler.model.event import some_of
from scheduler.model.placement.booking import Booking
from scheduler.model.plan import Stranded, Wave, Waves, WavesPlan
from scheduler.model.values.units import plural
from scheduler.plans.drain import Drained, drain, hosts_to_drain, unplaced
from scheduler.plans.exposure import exposes_guarded_zone
from scheduler.plans.report import move_fields, plan_fields, why_unmovable
from scheduler.plans.search.costs import largest_first, mib_to_copy
from scheduler.plans.search.preferences import as_preferred
from scheduler.plans.search.promises import tell_short
from scheduler.plans.search.sandbox import OutOfTimeError, Sandbox, can_move

# A rollout asks again at once, so that one call need not search for every host that cannot be emptied.
_FAILURES_PER_CALL = 4
_NEEDED_TOLD = 5
_MEMORY_MIB = attrgetter("memory_mib")


class Ties:
    """Keeps two members of an anti-affinity group, or a workload and its standby, from being down together."""

    def __init__(self, fleet: Fleet, bookings_on: Callable[[str], Iterable[Booking]], down: Iterable[str]) -> None:
        self._fleet, self._bookings_on = fleet, bookings_on
        self._down = set[tuple[str, str]]().union(*map(self._on, down))

    def admit(self, host: str) -> bool:
        """If the host may go down too, it counts as down from now on."""
        if is_free := self._down.isdisjoint(ties := self._on(host)):
            self._down |= ties
        return is_free

    def _on(self, host: str) -> set[tuple[str, str]]:
        held = [each for each in self._bookings_on(host) if not each.workload.serves_host]
        groups = {id for each in held for id in each.workload.groups if self._fleet.groups.need(id).policy == "apart"}
        return {("group", id) for id in groups} | {("workload", each.id) for each in held}


def plan_waves(box: Sandbox, request: Waves, policies: Policies) -> WavesPlan:
    maintenance = _Maintenance(box, request, policies)
    if request.to_the_end:
        return maintenance.forecast()
    if request.down:
        hosts, drained = request.down, maintenance.empty(request.down)
    else:
        hosts, drained = maintenance.next_wave(_FAILURES_PER_CALL)
    message = "Its next hosts wait for those that another rollout has down." if not hosts else "A wave is planned."
    return WavesPlan(
        **plan_fields(message, drained.stopped_early),
        waves=(_wave(box, hosts, 0),) if hosts else (),
        moves=move_fields(box)["moves"] if box.steps else (),
        stranded=drained.stranded if request.down else maintenance.stranded(),
        leaving=drained.leaving,
        waiting=drained.waiting,
        needed=maintenance.needed,
    )


class _Maintenance:
    def __init__(self, box: Sandbox, request: Waves, policies: Policies) -> None:
        self._box, self._request, self._weights = box, request, weights_of(request.policy, policies)
        fleet, hosts = box.start, hosts_to_drain(box.start, request)
        row_of = fleet.hosts.row_of
        rows = np.array([row_of[host] for host in hosts], np.int64)
        counts, memory_mib = fleet.workload_count(rows), fleet.hosts.column(_MEMORY_MIB)[rows]
        # Empty hosts become targets at no cost. Large ones follow, so that the later hosts' workloads fit on them.
        order, stuck = np.lexsort((counts, -memory_mib, counts > 0)).tolist(), set(request.stuck)
        self._todo = dict.fromkeys(hosts[at] for at in order if hosts[at] not in stuck)
        self._todo |= dict.fromkeys(request.stuck)
        self._is_target = np.ones(len(fleet.hosts), np.bool_)
        """The hosts from which a workload will not have to move again."""
        self._is_target[rows] = False
        self._left: dict[str, list[Stranded]] = {}
        """By host, what stayed on it at the last try."""
        self.needed: dict[str, str] = {}
        """By host, why a capacity reservation kept it in service at the last try."""
        self._exposing: list[str] = []
        """The hosts without which their zone does not keep its `failover_domain`."""

    def forecast(self) -> WavesPlan:
        box, waves, total = self._box, list[Wave](), len(self._todo)
        box.read(self._todo)
        for host in [host for host in self._todo if self._is_held_by_unmovable(host, is_quick=True)]:
            del self._todo[host]
        while self._todo and not box.is_late():
            mark, (hosts, _) = len(box.steps), self.next_wave(len(self._todo))
            if not hosts:
                break
            waves.append(_wave(box, hosts, mark))
            box.take_down(hosts, is_down=False)
            self._is_target[self._rows_of(hosts)] = True
        done, copied = sum(len(wave.hosts) for wave in waves), sum(wave.copied_mib for wave in waves)
        taken = plural(total, "host") if done == total else f"{done:,} of {plural(total, 'host')}"
        message = f"It takes {plural(len(waves), 'wave')} and {plural(len(box.steps), 'move')} to service {taken}."
        message += f" The moves copy {copied / 1024:,.1f} GiB." * bool(box.steps)
        message += f" {plural(len(self._left), 'host')} cannot be emptied now." * bool(self._left)
        message += f" Capacity reservations need {plural(len(self.needed), 'host')}." * bool(self.needed)
        warning = (
            f"A zone lacks the capacity for its failover_domain while any of these is down: {some_of(self._exposing)}."
        )
        warnings = (*[warning] * bool(self._exposing), *islice(self.needed.values(), _NEEDED_TOLD))
        stopped_early = bool(self._todo) and box.is_late()
        return WavesPlan(
            **plan_fields(message, stopped_early),
            waves=tuple(waves),
            stranded=self.stranded(),
            warnings=warnings,
            needed=self.needed,
        )

    def stranded(self) -> tuple[Stranded, ...]:
        return tuple(each for left in self._left.values() for each in left)

    def next_wave(self, most_failures: int) -> tuple[tuple[str, ...], Drained]:
        """The moves stay in the sandbox, and the hosts stay closed. There are no hosts if none can be emptied."""
        box, mark, tried, size = self._box, len(self._box.steps), set[str](), self._request.max_hosts_down
        while len(tried) < most_failures and (hosts := self._candidates(tried, size)):
            if box.promises and (short := box.promises.short_without(self._rows_of(hosts))):
                if box.is_late():
                    return (), Drained(stopped_early=True)
                if len(hosts) == 1:
                    self._put_off(hosts[0], tried)
                    self.needed[hosts[0]] = f"Without {hosts[0]}, {tell_short(short)}."
                size = len(hosts) - 1 or self._request.max_hosts_down
                continue
            before = box.fleet.copy() if guard_of(box.fleet) else None
            left = unplaced((drained := self.empty(hosts)).stranded)
            is_exposing = bool(before and not left and exposes_guarded_zone(box, before, self._rows_of(hosts)))
            # A smaller wave may keep the `failover_domain`. One host at a time goes ahead in any case.
            if not left and not (is_exposing and len(hosts) > 1):
                self._exposing += hosts * is_exposing
                for host in hosts:
                    del self._todo[host]
                    self._left.pop(host, None)
                    self.needed.pop(host, None)
                return hosts, drained
            box.back_to(mark)
            box.take_down(hosts, is_down=False)
            if drained.stopped_early:
                return (), Drained(stopped_early=True)
            if len(hosts) == 1:
                self._put_off(hosts[0], tried)
                self._left[hosts[0]], size = left, self._request.max_hosts_down
            else:
                size = max(len(hosts) - max(len({each.host for each in left}), 1), 1)
        return (), Drained()

    def _put_off(self, host: str, tried: set[str]) -> None:
        tried.add(host)
        self._todo[host] = self._todo.pop(host)
        self._left.pop(host, None)
        self.needed.pop(host, None)

    def empty(self, hosts: Sequence[str]) -> Drained:
        box, mark = self._box, len(self._box.steps)
        box.take_down(hosts)
        try:
            self._move_for_good(hosts)
        except OutOfTimeError:
            return drain(box, hosts, self._weights)
        has_moved, drained = len(box.steps) > mark, drain(box, hosts, self._weights)
        if not (has_moved and unplaced(drained.stranded)) or drained.stopped_early:
            return drained
        # The first moves may have taken the only capacity that suits another workload.
        box.back_to(mark)
        return drain(box, hosts, self._weights)

    def _rows_of(self, hosts: Sequence[str]) -> list[int]:
        return [self._box.fleet.hosts.row_of[host] for host in hosts]

    def _move_for_good(self, hosts: Sequence[str]) -> None:
        """Moves what fits onto hosts that are done, or that are no part of the maintenance."""
        box = self._box
        movers = [each for host in hosts for each in box.workloads_on(host) if each.workload.host == host]
        for booking in sorted(movers, key=largest_first) if self._is_target.any() else ():
            if not why_unmovable(box, booking, is_drained=True):
                rows = np.flatnonzero(as_preferred(box, booking) & self._is_target)
                ranking = box.ranking(booking, self._weights)
                best_first = rows[np.argsort(-ranking.totals[rows], kind="stable")].tolist()
                box.move(booking, ranking, "drain", best_first, may_take_spare=False)

    def _candidates(self, tried: set[str], size: int) -> tuple[str, ...]:
        ties, hosts = Ties(self._box.fleet, self._still_on, self._request.others_down), list[str]()
        for host in self._todo:
            if len(hosts) == size or (hosts and self._box.is_late()):
                break
            if host not in tried and not self._is_held_by_unmovable(host) and ties.admit(host):
                hosts.append(host)
        return tuple(hosts)

    def _still_on(self, host: str) -> list[Booking]:
        """With those whose reserved moves the sandbox takes for done."""
        return [*self._box.workloads_on(host), *(step.reserved for step in self._box.assumed if step.source == host)]

    def _is_held_by_unmovable(self, host: str, *, is_quick: bool = False) -> bool:
        """A pending workload does not count, since the wave can wait for it. `is_quick` looks only at flags."""
        box = self._box
        held = (each for each in box.workloads_on(host) if not (each.pending_placement or each.workload.serves_host))
        held = (each for each in held if not each.workload.stopping)
        suspects = (each for each in held if not (is_quick and can_move(each, is_drained=True)))
        whys = (why_unmovable(box, each, is_drained=True) for each in suspects if each.workload.host == host)
        if left := list(filter(None, whys)):
            self._left[host] = left
        return bool(left)


def _wave(box: Sandbox, hosts: Sequence[str], mark: int) -> Wave:
    moved = [step.before.workload for step in box.steps[mark:]]
    copied_mib = sum(mib_to_copy(box.start, each) for each in moved)
    return Wave(hosts=tuple(hosts), moves=len(moved), copied_mib=copied_mib)
