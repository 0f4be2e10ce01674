"""Finds hosts for workloads that must have one, with the fewest other moves.

Each stage runs only if those before have left something to gain: one workload at a time; the solver, on the same
workloads; chains, in which others make way; and the solver on every move among a few hosts.
"""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import msgspec

from scheduler.engine.arrays import Ints
from scheduler.engine.policies import packing
from scheduler.engine.solver.arrange import place_more
from scheduler.engine.solver.model import MOST_CELLS
from scheduler.model.placement.decision import Weights
from scheduler.plans.search.chains import make_way, nearest_rows
from scheduler.plans.search.clearing import clear_exactly
from scheduler.plans.search.goal import Goal, Need
from scheduler.plans.search.sandbox import OutOfTimeError, Sandbox


class Settled(NamedTuple):
    left: list[Need]
    is_optimal: bool
    """It is proved that no plan leaves less, by priority, and that none leaves as little with fewer moves."""
    stopped_early: bool


def settle(
    box: Sandbox,
    needs: Sequence[Need],
    weights: Weights,
    purpose: str,
    *,
    all_or_none: bool = False,
    with_solver: bool = True,
) -> Settled:
    """The best steps that were found stay in the sandbox. Without the solver, others make way only in chains."""
    goal = Goal(box, needs, weights, purpose, all_or_none)
    try:
        is_optimal, stopped_early = _search(goal, with_solver), False
    except OutOfTimeError:
        is_optimal, stopped_early = False, True
        goal.keep_if_better()
    goal.restore_best()
    met = {step.after.id for step in goal.best}
    is_optimal = is_optimal and not (box.promises and box.promises.has_refused)
    return Settled([need for need in needs if need.id not in met], is_optimal, stopped_early)


def _search(goal: Goal, with_solver: bool) -> bool:
    goal.put_hardest_first()
    _one_by_one(goal, goal.weights, with_chains=False)
    # No move makes a host of the wrong kind suit.
    for need in goal.unmet():
        if not (goal.group_of(need) or nearest_rows(goal.ranking(need, {}))):
            if goal.all_or_none:
                return True
            del goal.needs[need.id]
    if not with_solver:
        _one_by_one(goal, goal.weights, with_chains=True)
        return False
    least_extra_moves = int(bool(goal.unmet()) and _rearrange(goal))
    if goal.unmet():
        _one_by_one(goal, goal.weights, with_chains=True)
    if goal.unmet() and goal.best:
        # The first workloads may have taken the capacity that a chain for one of higher priority needed.
        goal.start_again(with_groups=False)
        _one_by_one(goal, packing(goal.weights), with_chains=True)
    return (not goal.unmet() and goal.best_value().extra_moves <= least_extra_moves) or clear_exactly(goal)


def _one_by_one(goal: Goal, weights: Weights, *, with_chains: bool) -> None:
    """One move can free what another needs, so it repeats until none succeeds."""
    box, steps_before = goal.box, -1
    while len(box.steps) > steps_before:
        steps_before, in_vain = len(box.steps), set[bytes]()
        for need in filter(goal.is_unmoved, goal.unmet()):
            if goal.meet_with_group(need, weights) or goal.meet(need, weights) or not with_chains:
                continue
            ranking = goal.ranking(need, weights)
            key = msgspec.json.encode(ranking.shape)
            if key not in in_vain and not make_way(box, ranking, partial(goal.meet, need, weights)):
                in_vain.add(key)
    goal.keep_if_better()
    goal.restore_best()


def _rearrange(goal: Goal) -> bool:
    """Other hosts for the workloads that have one may leave a place for the rest. True if it is proved that none do."""
    box, rows = goal.box, {step.after.id: goal.box.row_of(step.after) for step in goal.best}
    goal.start_again(with_groups=True)
    needs, is_proved = goal.for_solver(), False
    if 0 < goal.kind_count(needs) * len(box.fleet.hosts) <= MOST_CELLS:
        around, mark = goal.neighbourhood(range(len(box.fleet.hosts)), needs, []), len(box.steps)

        def accept(counts: Ints) -> int | None:
            if (refusing := goal.meet_as_counted(around, counts)) is not None:
                box.back_to(mark)
            return refusing

        may_place_all = place_more(around.model, around.counts_of(rows), goal.worth_in(around), accept, box.check)
        is_proved = not may_place_all and len(needs) == len(goal.needs)
    goal.keep_if_better()
    goal.restore_best()
    return is_proved
