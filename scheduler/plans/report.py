"""A sandbox's steps as the answer shows them, and why a workload is left behind."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from msgspec.structs import replace

from scheduler.engine.arrays import EVERY_HOST, Floats
from scheduler.engine.explain.explanation import explain_refusal
from scheduler.engine.explain.messages import why_refused
from scheduler.engine.fleet import Fleet
from scheduler.engine.search.ranking import Ranking
from scheduler.engine.search.selection import select
from scheduler.model.placement.booking import Booking
from scheduler.model.placement.shortfall import Reason
from scheduler.model.plan import HostLoad, Load, LoadChange, MovePlan, PlannedMove, ResourceLoad, Stranded, Unresolved
from scheduler.model.values.units import plural
from scheduler.plans.search.costs import Gauge, local_disk_mib, shared_hosts
from scheduler.plans.search.dependencies import dependencies_of
from scheduler.plans.search.faults import Faults
from scheduler.plans.search.promises import tell_short
from scheduler.plans.search.sandbox import Sandbox, can_move

OUT_OF_TIME = "The time ran out, so this is not the whole answer."
_MAX_CONSTRAINTS_SHOWN = 5
_MOST_WORKLOADS_CHECKED = 5000


def move_fields(
    box: Sandbox, gauged: tuple[Floats, Floats] | None = None, faults: Faults | None = None, *, is_optimal: bool = False
) -> dict[str, Any]:
    """What every `MovePlan` has. `gauged` is `Gauge.by_resource` before and after, by default by requested size."""
    start, row_of = box.start, box.start.hosts.row_of
    moves = tuple(
        PlannedMove(
            workload=step.before.id,
            name=step.before.workload.name,
            standby=step.is_standby,
            source=step.source,
            target=step.target,
            cpus=step.before.workload.cpus,
            memory_mib=step.before.workload.memory_mib,
            local_disk_mib=local_disk_mib(start, step.before.workload),
            purpose=step.purpose,
            step=number,
            depends_on=depends_on,
            ready=not depends_on,
        )
        for number, (steps, depends_on) in enumerate(dependencies_of(box), 1)
        for step in steps
    )
    before, after = gauged or (Gauge(fleet).by_resource() for fleet in (start, box.fleet))
    hosts = sorted({host for move in moves for host in (move.source, move.target)})
    faults = faults or Faults(box, _hosts_to_check(box, hosts))
    return {
        "moves": moves,
        "host_loads": tuple(_host_load(host, before[:, row_of[host]], after[:, row_of[host]]) for host in hosts),
        "before": _overall(start, before),
        "after": _overall(box.fleet, after),
        "optimal": is_optimal,
        "unresolved": tuple(_unresolved(box, faults)),
        "unresolved_scope": "fleet" if faults.hosts is None else "involved_hosts",
    }


def _hosts_to_check(box: Sandbox, touched: Sequence[str]) -> list[str] | None:
    """None for all. A plan that concerns a few hosts of a large fleet must not have to read every workload."""
    if box.fleet.workload_count(EVERY_HOST).sum() <= _MOST_WORKLOADS_CHECKED:
        return None
    emptied = [] if box.fleet.closed is None else box.fleet.closed.nonzero()[0].tolist()
    return sorted({*touched, *map(box.fleet.hosts.ids.__getitem__, emptied)})


def _unresolved(box: Sandbox, faults: Faults) -> Iterator[Unresolved]:
    for booking, fault, _ in faults.misplaced():
        message = f"{booking.id} is on {booking.workload.host}, which {fault}."
        if stuck := why_unmovable(box, booking):
            message += f" {stuck.message}"
        yield Unresolved(problem="misplaced", subject=booking.id, message=message)
    for group in faults.groups:
        if breach := faults.breach_of(group):
            yield Unresolved(problem="broken_group", subject=group.id, message=f"Group {group.id} {breach}.")
    for host in map(box.fleet.hosts.ids.__getitem__, faults.overfilled_rows()):
        yield Unresolved(problem="overfilled", subject=host, message=f"{host} holds more than it offers.")


def _host_load(host: str, before: Floats, after: Floats) -> HostLoad:
    cpus, memory = (LoadChange(before=_shown(old), after=_shown(new)) for old, new in zip(before, after, strict=True))
    return HostLoad(host=host, before=_shown(before.max()), after=_shown(after.max()), cpus=cpus, memory=memory)


def _overall(fleet: Fleet, by_resource: Floats) -> Load:
    among = shared_hosts(fleet)
    by_resource = by_resource[:, among] if among.any() else np.zeros((len(by_resource), 1))
    cpus, memory = (ResourceLoad(**_range_of(loads), deviation=_shown(loads.std())) for loads in by_resource)
    in_use = int((fleet.workload_count(EVERY_HOST)[among] > 0).sum())
    return Load(**_range_of(by_resource.max(axis=0)), hosts_in_use=in_use, cpus=cpus, memory=memory)


def _range_of(loads: Floats) -> dict[str, float]:
    return {"highest": _shown(loads.max()), "lowest": _shown(loads.min()), "mean": _shown(loads.mean())}


def _shown(load: float) -> float:
    return round(float(load), 4)


def without_capacity(booking: Booking, ranking: Ranking, *, has_rivals: bool) -> Stranded:
    """Why no host was found. `has_rivals` means that the plan's other moves may have taken the capacity."""
    refusal = explain_refusal(ranking, booking.id, select(ranking).turned_down)
    if ranking.shape.origin and ranking.shape.hosts is None and not ranking.shape.exclude_hosts:
        # Omit the obvious reason that a workload cannot move to its present host.
        refusal = replace(refusal, reasons=tuple(each for each in refusal.reasons if each.rule != "hosts"))
    opening = "No host was found for it" if has_rivals or refusal.search_exhausted else "No host can take it"
    return Stranded(
        workload=booking.id,
        name=booking.workload.name,
        host=booking.workload.host,
        reasons=refusal.reasons,
        near_misses=refusal.near_misses,
        message=f"{opening}: {why_refused(refusal)}.",
    )


def held_back(booking: Booking, rule: str, message: str) -> Stranded:
    """A workload that is stranded for a reason of its own, and not for lack of a host."""
    reasons = (Reason(rule=rule, hosts=0, short=0),)
    name, host = booking.workload.name, booking.workload.host
    return Stranded(workload=booking.id, name=name, host=host, reasons=reasons, message=message)


def unmovable(booking: Booking) -> Stranded:
    if not booking.workload.movable:
        return held_back(booking, "movable", "It is not movable.")
    constraints = ", ".join(booking.workload.unmodelled)
    return held_back(booking, "unmodelled", f"It has constraints that are not modelled: {constraints}.")


def why_unmovable(box: Sandbox, booking: Booking, *, is_drained: bool = False) -> Stranded | None:
    """Why the workload cannot move regardless of free capacity, or None."""
    if booking.pending_placement:
        message = f"It is pending in placement {booking.pending_placement}; confirm or release that first."
        return held_back(booking, "pending", message)
    if booking.change:
        message = "A late report disputes its host or size; wait for one that agrees, or up to 10 minutes."
        return held_back(booking, "pending", message)
    if booking.workload.serves_host:
        return held_back(booking, "serves_host", "It serves the host, and stays with it.")
    if booking.workload.stopping:
        return held_back(booking, "stopping", "It is stopping already.")
    if booking.workload.stays_because:
        return held_back(booking, "stays_because", booking.workload.stays_because)
    if booking.workload.disruption_budgets and (id := box.budget_exceeded_by(box.kept_together_with(booking))):
        message = f"Its group must move together, which takes down more than the disruption budget {id} allows."
        return held_back(booking, "stays_because", message)
    if not can_move(booking, is_drained=True):
        return unmovable(booking)
    if not can_move(booking, is_drained=is_drained):
        return held_back(booking, "move_policy", "Its move_policy is maintenance, so only a drain moves it.")
    if obstacle := box.shape_of(booking.workload).obstacle:
        return held_back(booking, "source", f"It cannot be moved: {obstacle}.")
    return None


def with_shortages(plan: MovePlan, box: Sandbox) -> MovePlan:
    if not (box.promises and (short := box.promises.newly_short())):
        return plan
    return replace(plan, message=f"{plan.message} Afterwards {tell_short(short)}.", newly_short=short)


def with_leaving(message: str, leaving: Sequence[str]) -> str:
    if not leaving:
        return message
    return f"{message} Yet to leave, with a reserved move or by stopping: {plural(len(leaving), 'workload')}."


def with_unmodelled(message: str, box: Sandbox) -> str:
    """Append the unmodelled workloads to the message of a plan that lists no stranded workloads."""
    left = [each.workload for each in box.bookings.values() if each.workload.movable and each.workload.unmodelled]
    if not left:
        return message
    counts = Counter(name for workload in left for name in workload.unmodelled)
    commonest = sorted(counts, key=lambda name: (-counts[name], name))[:_MAX_CONSTRAINTS_SHOWN]
    told = ", ".join(commonest) + (" and others" if len(counts) > len(commonest) else "")
    return f"{message} Left in place for constraints that are not modelled: {plural(len(left), 'workload')} ({told})."


def plan_fields(message: str, stopped_early: bool) -> dict[str, Any]:
    """What every `Plan` has."""
    return {"message": f"{message} {OUT_OF_TIME}" if stopped_early else message, "stopped_early": stopped_early}
