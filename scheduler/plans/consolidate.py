"""Frees whole hosts or devices: one at a time, and then, for hosts, by exchanges among those that stay in use."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from scheduler.engine.arrays import EVERY_HOST, Bools
from scheduler.engine.checks import Picked
from scheduler.engine.placement import guard_of
from scheduler.engine.policies import Policies
from scheduler.engine.rules.baremetal import is_bare_metal
from scheduler.engine.state.resources import CPUS, MEMORY, RESOURCES
from scheduler.model.placement.booking import Booking, Move, StandbyMove
from scheduler.model.placement.decision import Weights
from scheduler.model.plan import Consolidate, ConsolidatePlan, FreedDevice
from scheduler.model.values.units import plural
from scheduler.plans.report import move_fields, plan_fields, with_leaving, with_unmodelled
from scheduler.plans.search.costs import Gauge, largest_first
from scheduler.plans.search.faults import Faults
from scheduler.plans.search.preferences import as_preferred, as_preferred_by_standby, has_preferences
from scheduler.plans.search.sandbox import OutOfTimeError, Sandbox, Step, can_move
from scheduler.plans.search.tightening import staying_on, tighten

_Accepts = Callable[[int, Picked], bool] | None
_DeviceKey = tuple[str, str]
"""A host, and one of its devices."""


def plan_consolidate(box: Sandbox, request: Consolidate, policies: Policies) -> ConsolidatePlan:
    box.read()
    box.fleet.closed_are_down = False
    max_moves = math.inf if request.max_moves is None else request.max_moves
    in_use = np.array([bool(staying_on(box, row)) for row in range(len(box.fleet.hosts))], np.bool_)
    freeing, note, stopped_early = _Freeing(box, policies["pack"], max_moves), "", False
    try:
        if request.free == "devices":
            freeing.free_devices()
        else:
            note = _free_hosts(box, policies["pack"], in_use, max_moves)
    except OutOfTimeError:
        stopped_early = True
    # What a reserved move has yet to leave is not free yet.
    leaving = [step for step in box.assumed if not staying_on(box, box.fleet.hosts.row_of[step.source])]
    emptying, ids = {step.source for step in leaving}, tuple(step.before.id for step in leaving)
    freed = _freed_rows(box, in_use)
    if request.free == "hosts":
        box.fleet.retire(freed)
        if box.promises:
            box.promises.take_down(freed)
    hosts = tuple(host for host in map(box.fleet.hosts.ids.__getitem__, freed) if host not in emptying)
    used = {device for step in box.steps for device in _devices_of(step.before)}
    used -= {device for step in box.assumed for device in _devices_of(step.before)}
    devices = tuple(FreedDevice(host=host, id=id) for host, id in sorted(used) if freeing.is_idle((host, id)))
    noun, count = ("host", len(hosts)) if request.free == "hosts" else ("device", len(devices))
    message = f"It takes {plural(len(box.steps), 'move')} to free {plural(count, noun)}.{note}"
    if emptying and request.free == "hosts":
        message = f"After {plural(len(box.steps), 'move')}, {plural(count, noun)} would be free."
        message += f" Still occupied, and free once reserved moves end: {plural(len(emptying), noun)}."
    elif not count:
        message = f"No way to free a {noun} was found" + ("." if request.max_moves is None else " in so few moves.")
    is_optimal = request.free == "hosts" and in_use.sum() - len(freed) <= _fewest_hosts(box, in_use)
    return ConsolidatePlan(
        **plan_fields(with_unmodelled(with_leaving(message, ids), box), stopped_early),
        **move_fields(box, faults=Faults(box), is_optimal=bool(is_optimal)),
        freed_hosts=hosts,
        freed_devices=devices,
        emptying_hosts=tuple(sorted(emptying)),
        leaving=ids,
    )


def _free_hosts(box: Sandbox, weights: Weights, in_use: Bools, max_moves: float) -> str:
    """Leaves the best steps in the sandbox, also when time runs out. Returns a note on a cheaper plan, if any."""
    best, best_freed = list[Step](), list[int]()

    def keep_if_better() -> None:
        nonlocal best, best_freed
        if (len(freed := _freed_rows(box, in_use)), -len(box.steps)) > (len(best_freed), -len(best)):
            best, best_freed = list(box.steps), freed

    def restore_best() -> None:
        box.fleet.close(range(len(box.fleet.hosts)), is_closed=False)
        box.fleet.retire(range(len(box.fleet.hosts)), is_retired=False)
        _keep_for_reservations(box, range(len(box.fleet.hosts)))
        if box.steps != best:
            box.back_to(0)
            box.take(best)

    try:
        for order in list(_orders(box)):
            box.back_to(0)
            try:
                _Freeing(box, weights, max_moves).free_hosts(order)
            finally:
                keep_if_better()
        restore_best()
        moves, freed_count = len(best), len(best_freed)
        is_shared = box.fleet.hosts.column(is_bare_metal) == 0
        may_gain = in_use.sum() - freed_count > _fewest_hosts(box, in_use)
        # Freeing one more host takes at least a move for each of its workloads.
        counts = (len(staying_on(box, row)) for row in np.flatnonzero(in_use & is_shared).tolist())
        may_gain = may_gain and moves + min(filter(None, counts), default=0) <= max_moves
        is_tighter = may_gain and tighten(box, in_use & is_shared, set(best_freed), max_moves)
        if is_tighter and not _is_promised(box, freed := _freed_rows(box, in_use)) and _can_spare(box, freed):
            keep_if_better()
    finally:
        restore_best()
    if len(best_freed) == freed_count or not moves:
        return ""
    return f" Without exchanging workloads, {plural(moves, 'move')} would free {freed_count:,}."


def _can_spare(box: Sandbox, freed: Sequence[int]) -> bool:
    """A freed host is there to be switched off, so a zone with a `failover_domain` must do without it."""
    guard = guard_of(box.fleet)
    return not guard or guard.retires(freed)


def _is_promised(box: Sandbox, rows: Sequence[int]) -> bool:
    return bool(box.promises and box.promises.short_without(rows))


def _keep_for_reservations(box: Sandbox, rows: Sequence[int], *, is_kept: bool = True) -> None:
    """Capacity reservations can count on every host but those that are freed."""
    if box.promises:
        box.promises.take_down(rows, is_down=not is_kept)


def _freed_rows(box: Sandbox, in_use: Bools) -> list[int]:
    sources = {box.fleet.hosts.row_of[step.source] for step in box.steps}
    return [row for row in sorted(sources) if in_use[row] and not staying_on(box, row)]


def _fewest_hosts(box: Sandbox, in_use: Bools) -> int:
    """A bound by sums: no plan leaves fewer of these hosts in use."""
    is_metal, fewest = box.start.hosts.column(is_bare_metal) > 0, 0
    rows = np.flatnonzero(in_use & ~is_metal)
    staying = [each.workload for each in box.bookings.values() if not each.workload.serves_host]
    shared = [each for each in staying if not is_metal[box.fleet.hosts.row_of[each.host]]]
    for resource in RESOURCES if shared else ():
        # A host that is overfilled may keep what it has.
        sizes = np.maximum(box.start.hosts.column(resource.offered), box.start.booked(resource, EVERY_HOST))[rows]
        fewest = max(fewest, 1 + int(np.searchsorted(np.sort(sizes)[::-1].cumsum(), sum(map(resource.wanted, shared)))))
    return fewest + int((in_use & is_metal).sum())


def _orders(box: Sandbox) -> Iterator[list[int]]:
    """Two orders of the hosts in use: fewest workloads first, and smallest first, as a large host can absorb many."""
    fleet = box.fleet
    counts = np.array([len(staying_on(box, row)) for row in range(len(fleet.hosts))], np.int64)
    by_moves = [row for row in np.lexsort((Gauge(fleet).loads(), counts)).tolist() if counts[row]]
    by_size = sorted(by_moves, key=lambda row: [each.offered(fleet.hosts[row]) for each in (MEMORY, CPUS)])
    yield from [by_moves] if by_size == by_moves else [by_moves, by_size]


class _Freeing:
    """Empties hosts or devices in turn. One that has received a workload is kept, so nothing moves twice."""

    def __init__(self, box: Sandbox, weights: Weights, max_moves: float) -> None:
        self._box = box
        self._weights = weights
        self._max_moves = max_moves
        self._moved: set[tuple[str, bool]] = set()
        """Each workload's id, and whether it was its standby that moved."""

    def free_hosts(self, order: Sequence[int]) -> None:
        box, fleet = self._box, self._box.fleet
        # Moving to a host that is empty, or will be, would only swap one for another.
        fleet.close(range(len(fleet.hosts)))
        fleet.close(order, is_closed=False)
        fleet.retire(order, is_retired=False)
        _keep_for_reservations(box, order)
        for row in order:
            box.check_time()
            if not (is_bare_metal(host := fleet.hosts[row]) or _is_promised(box, [row])):
                staying, mark = staying_on(box, row), len(box.steps)
                workloads = [each for each in staying if each.workload.host == host.id]
                standbys = [each for each in staying if each.workload.host != host.id]
                fleet.close([row])
                _keep_for_reservations(box, [row], is_kept=False)
                if (is_empty := self._move_all(workloads, standbys=standbys)) and _can_spare(box, [row]):
                    continue
                if is_empty:
                    box.back_to(mark)
                    self._moved -= {each.id for each in staying}
                fleet.close([row], is_closed=False)
                _keep_for_reservations(box, [row])

    def free_devices(self) -> None:
        box, users = self._box, defaultdict[_DeviceKey, list[str]](list)
        for booking in box.bookings.values():
            for device in _devices_of(booking):
                users[device].append(booking.id)
        filled: set[_DeviceKey] = set()
        for device in sorted(users, key=lambda device: (len(users[device]), -self._free_fraction(device), device)):
            workloads = [box.bookings[id] for id in users[device] if device in _devices_of(box.bookings[id])]
            is_free_to_go = device not in filled and all(each.workload.host == device[0] for each in workloads)
            mark = len(box.steps)
            if is_free_to_go and self._free_fraction(device) > 0 and self._move_all(workloads, self._opens_no_device):
                filled.update(taken for step in box.steps[mark:] for taken in _devices_of(step.after))

    def is_idle(self, device: _DeviceKey) -> bool:
        return self._free_fraction(device) == 1

    def _free_fraction(self, device: _DeviceKey) -> float:
        fleet = self._box.fleet
        row = fleet.hosts.row_of[device[0]]
        index = fleet.devices.members.starts[row] + [each.id for each in fleet.hosts[row].devices].index(device[1])
        return float(fleet.devices.free[index] / fleet.devices.capacity[index])

    def _opens_no_device(self, row: int, picked: Picked) -> bool:
        used = ((self._box.fleet.hosts.ids[row], use.id) for use in picked.get("devices", ()))
        return not any(map(self.is_idle, used))

    def _move_all(
        self, bookings: Sequence[Booking], accepts: _Accepts = None, standbys: Sequence[Booking] = ()
    ) -> bool:
        """Move all of the workloads, and the standbys of those in `standbys`, or none."""
        box, mark = self._box, len(self._box.steps)
        ids = {(each.id, False) for each in bookings} | {(each.id, True) for each in standbys}
        if mark + len(ids) > self._max_moves or ids & self._moved or not all(map(can_move, (*bookings, *standbys))):
            return False
        is_done = False
        try:
            unmoved = (each for each in sorted(bookings, key=largest_first) if box.bookings[each.id] is each)
            is_done = all(self._move(booking, bookings, accepts) for booking in unmoved) and all(
                map(self._move_standby, sorted(standbys, key=largest_first))
            )
        finally:
            if not is_done:
                box.back_to(mark)
        self._moved |= ids if is_done else set()
        return is_done

    def _move(self, booking: Booking, all_leaving: Sequence[Booking], accepts: _Accepts) -> bool:
        """A workload keeps what it prefers. One that cannot leave alone may leave with its `together` group."""
        box, ranking = self._box, self._box.ranking(booking, self._weights)
        rows = None
        if has_preferences(box, booking):
            rows = filter(as_preferred(box, booking).__getitem__, ranking.in_order())
        if box.move(booking, ranking, "consolidate", rows, accepts):
            return True
        groups = {id for id in booking.workload.groups if box.fleet.groups.need(id).policy == "together"}
        members = [each for each in all_leaving if groups.intersection(each.workload.groups)]
        may_go = not accepts and len(members) > 1 and all(box.bookings[each.id] is each for each in members)
        return may_go and box.move_together(members, self._weights, ["consolidate"] * len(members))

    def _move_standby(self, booking: Booking) -> bool:
        suits = as_preferred_by_standby(self._box, booking)
        rows = filter(suits.__getitem__, self._box.standby_ranking(booking, self._weights).in_order())
        return self._box.move_standby(booking.id, self._weights, "consolidate", rows)


def _devices_of(booking: Booking) -> set[_DeviceKey]:
    workload, change = booking.workload, booking.change
    hosts = [(workload.host, workload.devices), (workload.standby_host or "", workload.standby_devices)]
    hosts += [(change.host, change.devices)] if isinstance(change, Move | StandbyMove) else []
    return {(host, use.id) for host, uses in hosts for use in uses}
