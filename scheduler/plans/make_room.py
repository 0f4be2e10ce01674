"""Finds the fewest moves after which a request fits."""

from scheduler.engine.policies import Policies, weights_of
from scheduler.engine.search.affinity_domains import DomainSearch
from scheduler.engine.search.entries import entries_of
from scheduler.model.placement.request import PlacementRequest
from scheduler.model.plan import MakeRoom, MakeRoomPlan, PlannedHost
from scheduler.model.values.units import plural
from scheduler.plans.report import move_fields, plan_fields
from scheduler.plans.search.goal import Need
from scheduler.plans.search.sandbox import Sandbox
from scheduler.plans.search.settling import settle


def plan_make_room(box: Sandbox, request: MakeRoom, policies: Policies) -> MakeRoomPlan:
    asked = PlacementRequest(id="new", workloads=request.workloads)
    if box.promises:
        box.promises.arriving = asked
    # The slash keeps these ids distinct from every real workload's.
    entries = [each._replace(ids=[f"/{id}" for id in each.ids]) for each in entries_of(box.fleet, asked, {}, 0)]
    steered = DomainSearch(box.fleet, entries).next_entries()
    for attempt in [steered] if steered == entries else [steered, entries]:
        box.back_to(0)
        needs = [Need(id, 0, entry) for entry in attempt for id in entry.ids]
        left, is_optimal, stopped_early = settle(box, needs, weights_of(request.policy, policies), "", all_or_none=True)
        if not left or stopped_early:
            break
    hosts = {} if left else box.without_arrivals()
    is_optimal = is_optimal and (attempt == entries or not (left or box.steps))
    if left:
        box.back_to(0)
        message = (
            "No moves would make it fit." if is_optimal else "No moves were found that make it fit; some may exist."
        )
    else:
        message = f"It fits after {plural(len(box.steps), 'move')}." if box.steps else "It fits without any move."
        message = "It fits once the reserved moves have ended." if box.assumed and not box.steps else message
    return MakeRoomPlan(
        **plan_fields(message, stopped_early),
        **move_fields(box, is_optimal=is_optimal and not left),
        fits_after=True if not left else False if is_optimal else None,
        workloads=tuple(PlannedHost(id=id, host=hosts[f"/{id}"]) for id in asked.workload_ids() if hosts),
    )
