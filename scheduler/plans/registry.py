"""Dispatches a plan request to the module for its kind."""

from collections.abc import Callable
from typing import Any

from msgspec.structs import replace

from scheduler.engine.explain.ratio_inputs import stale_load_note
from scheduler.engine.fleet import Fleet
from scheduler.engine.policies import Policies
from scheduler.model.plan import (
    Capacity,
    Consolidate,
    Drain,
    Failover,
    MakeRoom,
    MovePlan,
    Plan,
    PlanRequest,
    Preemption,
    Rebalance,
    Relocation,
    Waves,
)
from scheduler.plans.capacity import plan_capacity
from scheduler.plans.consolidate import plan_consolidate
from scheduler.plans.drain import plan_drain
from scheduler.plans.exposure import with_exposures
from scheduler.plans.failover import plan_failover
from scheduler.plans.hypothetical_hosts import add_hosts
from scheduler.plans.maintenance import plan_waves
from scheduler.plans.make_room import plan_make_room
from scheduler.plans.preemption import plan_preemption
from scheduler.plans.rebalance import plan_rebalance
from scheduler.plans.report import with_shortages
from scheduler.plans.search.sandbox import Sandbox, WorkloadReader

_PLANNERS: dict[type[PlanRequest], Callable[[Sandbox, Any, Policies], Plan]] = {
    Drain: plan_drain,
    Waves: plan_waves,
    Rebalance: plan_rebalance,
    Consolidate: plan_consolidate,
    MakeRoom: plan_make_room,
    Failover: plan_failover,
    Capacity: plan_capacity,
    Preemption: plan_preemption,
}


def make_plan(
    fleet: Fleet, reader: WorkloadReader, request: PlanRequest, policies: Policies, is_late: Callable[[], bool]
) -> Plan:
    """The plan may modify `fleet`. Everything that the request names must exist in the fleet."""
    note = stale_load_note(fleet, reads_all_load=isinstance(request, Rebalance) and request.load == "measured")
    if isinstance(request, Capacity):
        add_hosts(fleet, request.add_hosts)
    box = Sandbox(fleet, reader, is_late, request if isinstance(request, Relocation) else None)
    if isinstance(request, Relocation):
        box.assume_reserved_moves()
        box.keep_promises()
    try:
        plan = _PLANNERS[type(request)](box, request, policies)
        plan = with_shortages(with_exposures(plan, box), box) if isinstance(plan, MovePlan) else plan
        return replace(plan, message=f"{plan.message} {note}") if note else plan
    finally:
        box.fleet.stop_caching()
        if box.promises:
            box.promises.fleet.stop_caching()
