"""Improves an arrangement: so that it places more workloads, or so that it uses fewer hosts."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from scheduler.engine.arrays import Bools, Ints
from scheduler.engine.solver import exact
from scheduler.engine.solver.model import Check, Model
from scheduler.engine.solver.swaps import Swaps

LOCAL_HOSTS = 400
"""The local search looks at this many hosts at most."""

_TURNS_PER_WORKLOAD = 25
_MOST_TURNS = 2500
_PROPOSALS = 6
_FAILED_HOSTS = 2

Accept = Callable[[Ints], int | None]
"""Books an arrangement with the engine. Returns None, or else undoes it and returns the host that refused."""


def place_more(model: Model, counts: Ints, worth: Ints | None, accept: Accept, check: Check) -> bool:
    """Looks for a place for all the workloads or, given each kind's `worth`, for more than `counts` has.

    An arrangement that is accepted is left booked. Returns False if it is proved that not all of the workloads fit.
    """
    may_place_all = True
    for _ in range(_PROPOSALS):
        better, is_possible = _propose(model, counts, worth, check)
        may_place_all &= is_possible or not model.is_bound
        if better is None or (host := accept(better)) is None:
            break
        model = model.forbidding(host, better)
    return may_place_all


def hosts_in_use(counts: Ints, may_close: Bools) -> int:
    return int((counts.any(axis=0) | ~may_close).sum())


def fewer_hosts(model: Model, counts: Ints, may_close: Bools, most_turns: int, check: Check) -> list[Ints]:
    """Arrangements of the same workloads, each on fewer hosts than the one before. The smallest hosts go first."""
    found, is_open, kept, swaps = [counts], np.ones(len(model.rows), np.bool_), np.zeros_like(may_close), None
    shares = 1 / np.maximum(model.free.max(axis=0), 1)
    while (
        most_turns > 0 and kept.sum() < _FAILED_HOSTS and len(closable := np.flatnonzero(may_close & is_open & ~kept))
    ):
        loads = counts.T[closable] @ model.sizes @ shares
        host = int(closable[np.lexsort((loads, (model.free[closable] @ shares).round(6)))[0]])
        is_open[host] = False
        if counts[:, host].any() and _is_too_few(model, counts, host, is_open):
            is_open[host] = kept[host] = True
            continue
        swaps = swaps or Swaps(replace(model, most=model.most * is_open), counts, check)
        turns_before = swaps.turns
        is_placed = swaps.place(swaps.close(host), min(2 * _turns_for(model), most_turns))
        most_turns -= swaps.turns - turns_before
        if not is_placed:
            is_open[host], kept[host], swaps = True, True, None
        elif hosts_in_use(counts := swaps.counts.copy(), may_close) < hosts_in_use(found[-1], may_close):
            found.append(counts)
    return found[1:]


def _is_too_few(model: Model, counts: Ints, host: int, is_open: Bools) -> bool:
    has_nowhere = not (model.most[counts[:, host] > 0] @ is_open).all()
    return has_nowhere or bool((model.wanted @ model.sizes > model.free[is_open].sum(axis=0)).any())


def _propose(model: Model, counts: Ints, worth: Ints | None, check: Check) -> tuple[Ints | None, bool]:
    """A better arrangement if one is found, and whether the model may have a place for all."""
    is_possible = not model.is_over_its_sums()
    if not is_possible and worth is None:
        return None, False
    # The rest may fit even if some workloads have no host at all.
    model = replace(model, wanted=np.minimum(model.wanted, model.most.sum(axis=1)))
    if not (model.wanted > counts.sum(axis=1)).any():
        return None, is_possible
    start = counts * (counts.T @ model.sizes <= model.free).all(axis=1)
    useful = _most_useful(model, start)
    if not model.together and (is_possible or not model.is_over_its_sums()):
        part = model.around(start, hosts := useful[:LOCAL_HOSTS])
        swaps = Swaps(part, start[:, hosts], check)
        waiting = np.repeat(np.arange(len(model.wanted)), model.wanted - start.sum(axis=1)).tolist()
        if swaps.place(waiting, _turns_for(model)):
            return _with(start, hosts, swaps.counts), is_possible

    hosts = useful[: _solvable_count(model, start, useful)]
    is_whole = len(hosts) == len(useful)
    part = model.on(hosts) if is_whole else model.around(start, hosts)
    if not len(hosts):
        return None, is_possible
    solution = exact.solve(part, worth, check)
    better = _with(start, hosts, solution.placed)
    is_better = (
        (better.sum(axis=1) == model.wanted).all() if worth is None else worth @ (better - counts).sum(axis=1) > 0
    )
    return better if is_better else None, is_possible and (solution.may_place_all or not is_whole)


def _most_useful(model: Model, counts: Ints) -> Ints:
    """The hosts that matter, with those first that could take a waiting workload. Of equal hosts, only as many count
    as there are workloads.
    """
    order, is_waiting = model.spare(counts), model.wanted > counts.sum(axis=1)
    order = order[np.argsort(~model.most[is_waiting].any(axis=0)[order], kind="stable")]
    domains = [each.domains for each in model.shared] + [each.domains for each in model.together]
    traits, seen, useful = np.vstack([model.free.T, model.most, *domains]).T.copy(), Counter[bytes](), []
    is_used, enough = counts.sum(axis=0).tolist(), int(model.wanted.sum())
    for host in order[model.most.sum(axis=0)[order] > 0].tolist():
        seen[trait := traits[host].tobytes()] += 1
        if is_used[host] or seen[trait] <= enough:
            useful.append(host)
    return np.array(useful, np.int64)


def _solvable_count(model: Model, counts: Ints, hosts: Ints) -> int:
    """How many of the hosts, from the first on, make a problem that is small enough for the solver."""
    is_involved, count = model.wanted > counts.sum(axis=1), 0
    for host in hosts[: exact.MOST_CELLS].tolist():
        is_involved = is_involved | (counts[:, host] > 0)
        if np.count_nonzero(model.most[is_involved][:, hosts[: count + 1]]) > exact.MOST_CELLS:
            break
        count += 1
    return count


def _turns_for(model: Model) -> int:
    return min(_TURNS_PER_WORKLOAD * int(model.wanted.sum()), _MOST_TURNS)


def _with(counts: Ints, hosts: Ints, part: Ints) -> Ints:
    whole = counts.copy()
    whole[:, hosts] = part
    return whole
