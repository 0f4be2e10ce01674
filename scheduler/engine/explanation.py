"""Why a host won and why the others did not, from the ranking that made the decision."""

from collections.abc import Mapping
from itertools import islice

import numpy as np

from scheduler.engine.arrays import EVERY_HOST, Bools, only
from scheduler.engine.ranking import Ranking
from scheduler.model.decision import Choice, Refusal, Verdict
from scheduler.model.shortfall import NearMiss, Reason, Shortfall

RUNNERS_UP = 3
NEAR_MISSES = 5


def explain_choice(ranking: Ranking, workload_id: str, row: int, turned_down: Mapping[int, Shortfall]) -> Choice:
    """`turned_down` has the hosts that ranked higher, and whose pick failed."""
    others = (other for other in ranking.best_first() if other != row and other not in turned_down)
    winner, *runners_up = ranking.scored([row, *islice(others, RUNNERS_UP)])
    return Choice(
        workload=workload_id,
        candidates=ranking.candidate_count() - len(turned_down),
        weights=ranking.weights,
        winner=winner,
        runners_up=tuple(runners_up),
    )


def explain_refusal(ranking: Ranking, workload_id: str, turned_down: Mapping[int, Shortfall]) -> Refusal:
    """A host of the wrong kind counts under each rule that it does not match, and under no shortage.

    Its free room is beside the point, and counting it would bury the shortage that matters.
    """
    size = len(ranking.suits)
    failing: dict[str, Bools] = {}
    lack = np.zeros(size)

    def fail(rule: str, hosts: Bools) -> None:
        failing[rule] = failing[rule] | hosts if rule in failing else hosts

    mismatches = np.zeros(size, np.int64)
    for match in ranking.matches:
        fail(match.rule, ~match.suits)
        mismatches += ~match.suits
    for supply in ranking.supplies:
        missing = np.maximum(supply.wanted - supply.free(EVERY_HOST), 0)
        fail(supply.rule, (missing > 0) & ranking.suits)
        lack += missing / supply.wanted
    for row, shortfall in turned_down.items():
        failing.setdefault(shortfall.rule, np.zeros(size, np.bool_))[row] = True

    distance = mismatches + lack / (1 + lack)
    # Of rules that share their nearest host, the one that turned more hosts away says more.
    ordered = sorted(
        (distance[hosts].min(), -int(hosts.sum()), position, rule)
        for position, (rule, hosts) in enumerate(failing.items())
        if hosts.any()
    )
    reasons = tuple(
        Reason(rule=rule, hosts=-negated_count, short=int((failing[rule] & ranking.suits).sum()))
        for _, negated_count, _, rule in ordered
    )
    within_reach = np.arange(size)
    if size > NEAR_MISSES:
        within_reach = np.flatnonzero(distance <= np.partition(distance, NEAR_MISSES)[NEAR_MISSES])
    nearest = within_reach[distance[within_reach].argsort(kind="stable")[:NEAR_MISSES]]
    near_misses = tuple(
        NearMiss(host=ranking.fleet.hosts.ids[row], shortfalls=shortfalls_of(ranking, row)) for row in nearest.tolist()
    )
    return Refusal(workload=workload_id, fits=0, reasons=reasons, near_misses=near_misses)


def shortfalls_of(ranking: Ranking, row: int) -> tuple[Shortfall, ...]:
    """Everything that keeps the shape off this host; nothing if it fits."""
    found = [match.shortfall(row) for match in ranking.matches if not match.suits[row]]
    # "Has no GPU" makes "0 GPUs free" needless.
    mismatched = {shortfall.rule for shortfall in found}
    found += [
        supply.shortfall(row)
        for supply in ranking.supplies
        if supply.rule not in mismatched and supply.free(only(row)).item() < supply.wanted
    ]
    if not found and isinstance(picked := ranking.pick(row), Shortfall):
        found.append(picked)
    return tuple(dict.fromkeys(found))


def judge_host(ranking: Ranking, workload_id: str, row: int, choice: Choice | None) -> Verdict:
    shortfalls = shortfalls_of(ranking, row)
    return Verdict(
        workload=workload_id,
        host=ranking.fleet.hosts.ids[row],
        shortfalls=shortfalls,
        scored=None if shortfalls else ranking.scored([row])[0],
        choice=choice,
    )
