"""Why a host won and why the others did not, from the ranking that made the decision."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import islice, takewhile

import numpy as np

from scheduler.engine import effort
from scheduler.engine.arrays import only
from scheduler.engine.checks import Veto
from scheduler.engine.effort import UNSEARCHED
from scheduler.engine.explain.funnel import funnel_of
from scheduler.engine.explain.messages.shortfalls import exceeds_host, tell_most
from scheduler.engine.explain.reasons import reasons_of
from scheduler.engine.rules.capacity import OCCUPIED
from scheduler.engine.rules.conditions import condition_notes
from scheduler.engine.rules.failover import is_unproved
from scheduler.engine.rules.holds import hold_notes
from scheduler.engine.rules.identity import HOST_TYPE, of_types, type_of
from scheduler.engine.rules.relocation import obstacle_notes
from scheduler.engine.search.ranking import Ranking
from scheduler.engine.search.selection import pick, select
from scheduler.model.placement.decision import Choice, Refusal, Verdict
from scheduler.model.placement.shortfall import NearMiss, Shortfall

RUNNERS_UP = 3
NEAR_MISSES = 5


def explain_choice(ranking: Ranking, workload_id: str, row: int, turned_down: Mapping[int, Shortfall]) -> Choice:
    others = (other for other in ranking.best_first() if other != row and other not in turned_down)
    if ranking.picks_always_work:
        rows = [row, *islice(others, RUNNERS_UP)]
    else:
        with effort.explaining():
            searched = takewhile(lambda _: not effort.current().ran_out, others)
            rows = [row, *islice(filter(ranking.can_pick, searched), RUNNERS_UP)]
    winner, *runners_up = map(ranking.scored, rows)
    without_standby = sum(other not in ranking.failures for other in turned_down)
    return Choice(
        workload=workload_id,
        candidates=ranking.candidate_count(rows[-1]) - without_standby if len(rows) > RUNNERS_UP else len(rows),
        weights=ranking.weights,
        winner=winner,
        runners_up=tuple(runners_up),
        notes=tuple(condition_notes(ranking.fleet, ranking.matches)),
    )


def explain_refusal(ranking: Ranking, workload_id: str, turned_down: Mapping[int, Shortfall]) -> Refusal:
    reasons, distance = reasons_of(ranking, turned_down)
    size = len(distance)
    within_reach = np.arange(size)
    if size > NEAR_MISSES:
        within_reach = np.flatnonzero(distance <= np.partition(distance, NEAR_MISSES)[NEAR_MISSES])
    nearest = within_reach[distance[within_reach].argsort(kind="stable")[:NEAR_MISSES]]
    with effort.explaining():
        near_misses = tuple(_near_miss(ranking, row, turned_down.get(row)) for row in nearest.tolist())
    return Refusal(
        workload=workload_id,
        fits=0,
        reasons=reasons,
        near_misses=near_misses,
        notes=(
            *default_type_notes(ranking),
            *obstacle_notes(ranking.shape),
            *hold_notes(ranking.shape),
            *condition_notes(ranking.fleet, ranking.matches),
        ),
        search_exhausted=any(reason.rule == UNSEARCHED.rule for reason in reasons)
        or any(map(is_unproved, turned_down.values())),
    )


def default_type_notes(ranking: Ranking) -> Iterator[str]:
    """A note for when the setting `default_host_types`, and not the request, rules out hosts that have room."""
    fleet, shape, allowed = ranking.fleet, ranking.shape, ranking.fleet.rule_settings.default_host_types
    if shape.host_type or shape.role != "new" or HOST_TYPE.name in shape.ignore_rules:
        return
    for other in sorted(set(fleet.hosts.facet(type_of).values) - {*allowed, "baremetal"}):
        rows = np.flatnonzero(of_types(fleet, (other,)))
        passes = [match.at(rows) for match in ranking.matches if match.rule != HOST_TYPE.name]
        passes += [supply.free(rows) >= supply.wanted for supply in ranking.supplies]
        if np.logical_and.reduce(passes).any():
            yield (
                f"Without a host_type it goes only to type {' or '.join(allowed)}, by the setting default_host_types; "
                f"ask for host_type {other} to use those hosts."
            )


def _near_miss(ranking: Ranking, row: int, known: Shortfall | None) -> NearMiss:
    """A host that was ruled out in bulk is checked again on its own, to get its specific shortfalls."""
    shortfalls = () if known == UNSEARCHED else shortfalls_of(ranking, row)
    if known and shortfalls in ((), (UNSEARCHED,)):
        shortfalls = (known,)
    return NearMiss(host=ranking.fleet.hosts.ids[row], shortfalls=shortfalls)


def shortfalls_of(ranking: Ranking, row: int, veto: Veto | None = None) -> tuple[Shortfall, ...]:
    """Every shortfall that keeps the shape off this host. Empty if the shape fits."""
    found = [match.shortfall(row) for match in ranking.matches if not match.at(only(row)).item()]
    # A mismatch ("has no GPU") hides the same rule's shortage ("0 GPUs free").
    mismatched = {shortfall.rule for shortfall in found}
    found += [
        supply.shortfall(row)
        for supply in ranking.supplies
        if supply.rule not in mismatched and supply.free(only(row)).item() < supply.wanted
    ]
    if not found and isinstance(picked := pick(ranking, row, {}, veto), Shortfall):
        found.append(picked)
    if ranking.fleet.hosts[row].type == "baremetal" and any(each.rule == OCCUPIED.name for each in found):
        found = list(_of_occupied_machine(found))
    return tuple(dict.fromkeys(found))


def _of_occupied_machine(shortfalls: Iterable[Shortfall]) -> Iterator[Shortfall]:
    """Nobody can have what a bare-metal machine's workload leaves, so only the size of the whole machine counts."""
    for each in shortfalls:
        if each.wanted is None or each.rule not in ("cpus", "memory", "devices"):
            yield each
        elif exceeds_host(each):
            yield Shortfall(rule=each.rule, detail=f"has only {tell_most(each)}")


def judge_host(ranking: Ranking, workload_id: str, row: int, choice: Choice | None, veto: Veto | None) -> Verdict:
    with effort.counting(effort.Effort(effort.SEARCH_STEPS)):
        shortfalls, turned_down = shortfalls_of(ranking, row, veto), select(ranking, veto).turned_down
    return Verdict(
        workload=workload_id,
        host=ranking.fleet.hosts.ids[row],
        shortfalls=shortfalls,
        scored=None if shortfalls else ranking.scored(row),
        choice=choice,
        funnel=funnel_of(ranking, turned_down),
    )
