"""Empties hosts."""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from scheduler.engine.fleet import Fleet
from scheduler.engine.policies import Policies, packing, weights_of
from scheduler.engine.search.ranking import Ranking
from scheduler.engine.views.listing import select_hosts
from scheduler.model.errors import InvalidError
from scheduler.model.inventory.objects import HostFilter
from scheduler.model.placement.booking import Booking
from scheduler.model.placement.decision import Weights
from scheduler.model.plan import Drain, DrainPlan, Stranded
from scheduler.model.values.units import plural
from scheduler.plans.report import held_back, move_fields, plan_fields, why_unmovable, with_leaving, without_capacity
from scheduler.plans.search.chains import make_way
from scheduler.plans.search.costs import highest_priority_first, largest_first
from scheduler.plans.search.goal import Need
from scheduler.plans.search.sandbox import OutOfTimeError, Sandbox, can_move, target_of
from scheduler.plans.search.settling import Settled, settle


class Drained(NamedTuple):
    stranded: tuple[Stranded, ...] = ()
    leaving: tuple[str, ...] = ()
    waiting: tuple[str, ...] = ()
    is_optimal: bool = False
    stopped_early: bool = False


def plan_drain(box: Sandbox, request: Drain, policies: Policies) -> DrainPlan:
    hosts = hosts_to_drain(box.start, request)
    stranded, leaving, waiting, is_optimal, stopped_early = drain(box, hosts, weights_of(request.policy, policies))
    moves, drained = plural(len(box.steps), "move"), plural(len(hosts), "host")
    message = f"It takes {moves} to empty {drained}."
    if left := len(unplaced(stranded)):
        message = f"After {moves}, {plural(left, 'workload')} would be left on {drained}."
    elif waiting:
        message = f"It takes {moves} now to empty {drained}, and more later."
    elif leaving:
        message = f"It takes {plural(len(box.steps), 'more move')} to empty {drained}."
        message = message if box.steps else f"Not empty yet, and no more moves are needed for {drained}."
    if waiting:
        message += f" It waits for {plural(len(waiting), 'pending workload')}: plan again once they are confirmed."
    if any(box.start.hosts.need(host).enabled for host in hosts) and any(map(box.skews_changed_by, box.steps)):
        message += " Cordon first: until then, a group's max_skew counts these hosts, and may refuse the moves."
    fields = plan_fields(with_leaving(message, leaving), stopped_early) | move_fields(box, is_optimal=is_optimal)
    return DrainPlan(**fields, stranded=stranded, leaving=leaving, waiting=waiting)


def hosts_to_drain(fleet: Fleet, request: Drain) -> list[str]:
    return sorted({*request.hosts, *_selected(fleet, request)})


def _selected(fleet: Fleet, request: Drain) -> list[str]:
    if not (request.zone or request.labels):
        return []
    rows = select_hosts(fleet, HostFilter(zone=request.zone, labels=dict(request.labels))).tolist()
    # Otherwise a misspelt label would give an empty plan, which reads as a finished drain.
    if request.labels and not rows:
        raise InvalidError({"labels": f"no host{f' in zone {request.zone!r}' if request.zone else ''} matches"})
    return [fleet.hosts.ids[row] for row in rows]


def unplaced(stranded: Sequence[Stranded]) -> list[Stranded]:
    """Without those that serve their host, which are meant to stay."""
    return [each for each in stranded if each.reasons[0].rule != "serves_host"]


def drain(box: Sandbox, hosts: Sequence[str], weights: Weights) -> Drained:
    """Move the hosts' workloads away. The moves stay in the sandbox, and the hosts stay closed."""
    drained = set(hosts)
    box.read(hosts)
    box.take_down(hosts)
    settled = _empty(box, hosts, weights)
    leaving = {step.after.id for step in box.assumed if step.source in drained}
    stranded, waiting = {}, set()
    for host in hosts:
        for booking in box.workloads_on(host):
            target = target_of(booking)
            is_leaving = booking.workload.stopping or (target and target not in drained)
            if is_leaving and booking.workload.host == host:
                leaving.add(booking.id)
            elif booking.pending_placement and not target and can_move(booking.confirmed(), is_drained=True):
                waiting.add(booking.id)
            elif booking.id not in stranded or booking.workload.host == host:
                stranded[booking.id] = _why_left(box, booking, host, settled.stopped_early)
    return Drained(
        stranded=tuple(stranded[id] for id in sorted(stranded)),
        leaving=tuple(sorted(leaving - stranded.keys() - waiting)),
        waiting=tuple(sorted(waiting)),
        is_optimal=settled.is_optimal,
        stopped_early=settled.stopped_early or any(each.reasons[0].rule == "time" for each in stranded.values()),
    )


def _empty(box: Sandbox, hosts: Sequence[str], weights: Weights) -> Settled:
    """Moves the workloads, and then the standbys. If a standby is left, the other order may do better."""
    mark, standbys = len(box.steps), sorted(_free_to_go(box, hosts, "standby_host"), key=_most_important_first)
    settled = _move_workloads(box, hosts, weights)
    if not standbys or settled.stopped_early:
        return settled
    best = None
    try:
        if _move_standbys(box, standbys, weights) and not settled.left:
            return settled._replace(is_optimal=all(step.purpose == "drain" for step in box.steps[mark:]))
        best = _left_by_priority(box, hosts), box.steps[mark:]
        box.back_to(mark)
        _move_standbys(box, standbys, packing(weights))
        stopped_early = _move_workloads(box, hosts, weights).stopped_early
        # A standby may fit only now, where its workload has left a domain.
        _move_standbys(box, _free_to_go(box, hosts, "standby_host"), weights)
    except OutOfTimeError:
        stopped_early = True
    if best and best[0] <= _left_by_priority(box, hosts):
        box.back_to(mark)
        box.take(best[1])
    return settled._replace(is_optimal=False, stopped_early=stopped_early)


def _free_to_go(box: Sandbox, hosts: Sequence[str], field: str) -> list[Booking]:
    """The workloads whose `host` or `standby_host` is drained, and that may be moved."""
    there = (each for host in hosts for each in box.workloads_on(host) if getattr(each.workload, field) == host)
    if field == "standby_host":
        return [each for each in there if can_move(each, is_drained=True)]
    return [each for each in there if not why_unmovable(box, each, is_drained=True)]


def _move_workloads(box: Sandbox, hosts: Sequence[str], weights: Weights) -> Settled:
    needs = [Need(each.id, each.workload.priority, each) for each in _free_to_go(box, hosts, "host")]
    return settle(box, needs, weights, "drain")


def _move_standbys(box: Sandbox, bookings: Sequence[Booking], weights: Weights) -> bool:
    """Returns whether all of them have moved."""

    def move(id: str) -> bool:
        return box.move_standby(id, weights, "drain") or make_way(
            box,
            box.standby_ranking(box.bookings[id], weights),
            lambda row: box.move_standby(id, weights, "drain", [row]),
        )

    return sum(move(each.id) for each in bookings) == len(bookings)


def _most_important_first(booking: Booking) -> tuple[int, object]:
    return highest_priority_first(booking), largest_first(booking)


def _left_by_priority(box: Sandbox, hosts: Sequence[str]) -> list[int]:
    """Of what is still on the hosts, the highest first. As a sort key, less is better."""
    return sorted((each.workload.priority for host in hosts for each in box.workloads_on(host)), reverse=True)


def _why_left(box: Sandbox, booking: Booking, host: str, stopped_early: bool) -> Stranded:
    is_standby = booking.workload.standby_host == host
    stuck = None if is_standby and can_move(booking, is_drained=True) else why_unmovable(box, booking, is_drained=True)
    if not stuck and (stopped_early or box.is_late()):
        stuck = held_back(booking, "time", "The time ran out before a host was found for it.")
    if not stuck:
        shape = box.standby_ranking(booking, {}).shape if is_standby else box.shape_of(booking.workload)
        if box.promises and (kept := box.promises.kept_from.get(booking.id)):
            shape = replace(shape, kept=(kept,))
        stuck = without_capacity(booking, Ranking(box.fleet, shape, {}), has_rivals=bool(box.steps))
    return replace(stuck, host=host, message=f"Its standby is on {host}. " * is_standby + stuck.message)
