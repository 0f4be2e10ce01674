"""Counts how many more of a workload fit: as many as placing them one at a time would place."""

import itertools
import math
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from scheduler.engine.arrays import EVERY_HOST, UNLIMITED, Bools, Floats
from scheduler.engine.checks import Match
from scheduler.engine.effort import UNSEARCHED
from scheduler.engine.explain.explanation import default_type_notes
from scheduler.engine.explain.messages import tell_reasons
from scheduler.engine.explain.reasons import reasons_of
from scheduler.engine.placement import guarded
from scheduler.engine.policies import Policies, weights_of
from scheduler.engine.search.batch_placement import LARGEST_BATCH, BatchPlacer, Turn
from scheduler.engine.search.entries import Entry, entries_of
from scheduler.engine.search.ranking import Ranking, ranking_of
from scheduler.engine.search.selection import select
from scheduler.engine.state.tagging import zone_of
from scheduler.model.errors import InvalidError
from scheduler.model.placement.decision import Weights
from scheduler.model.placement.request import PlacementRequest
from scheduler.model.placement.shortfall import Reason
from scheduler.model.plan import Capacity, CapacityPlan, Purchase
from scheduler.model.values import limits
from scheduler.model.values.units import plural
from scheduler.plans.drain import Drained, drain, unplaced
from scheduler.plans.hypothetical_hosts import add_hosts
from scheduler.plans.report import plan_fields
from scheduler.plans.search.sandbox import OutOfTimeError, Sandbox
from scheduler.queueing.holds import HoldGuard

_FIRST_TRY = 4


class _Count(NamedTuple):
    copies: Floats
    """For each host."""
    reasons: Sequence[Reason] | None
    """Why the next would be refused; None if the count stopped first."""


def plan_capacity(box: Sandbox, request: Capacity, policies: Policies) -> CapacityPlan:
    fleet, weights = box.fleet, weights_of(request.policy, policies)
    drained, entry, (copies, reasons) = _count(box, request, weights)
    zones, by_zone = fleet.hosts.facet(zone_of), Counter(dict.fromkeys(fleet.zones.ids, 0))
    for zone, count in zip(zones.values, np.bincount(zones.codes, copies, len(zones.values)).tolist(), strict=True):
        by_zone.update({zone or "": int(count)} if count else {})
    # The rule that stops most of the hosts that are of the right kind.
    ordered = sorted(reasons or (), key=lambda reason: -reason.short)
    is_lower_bound = reasons is None or any(reason.rule == UNSEARCHED.rule for reason in reasons)
    message = f"There is room for {'at least ' * is_lower_bound}{by_zone.total():,} more"
    message += f"; then there are {tell_reasons(ordered)}." if ordered else "."
    message = " ".join([message, *default_type_notes(ranking_of(fleet, entry.shape, {}))])
    if left := len(unplaced(drained.stranded)) + len(drained.waiting):
        message += f" That leaves out {plural(left, 'workload')} of the removed hosts, for which no place was found."
    hosts_needed, stopped_early = None, reasons is None
    if request.wanted:
        try:
            hosts_needed = _hosts_needed(box, request, weights, by_zone.total(), len(drained.stranded))
            message = f"{_tell_hosts_needed(request, hosts_needed)} {message.replace('There is', 'Now there is', 1)}"
        except OutOfTimeError:
            message, stopped_early = f"It is not known how many hosts {request.wanted:,} need. {message}", True
    return CapacityPlan(
        **plan_fields(message, stopped_early),
        hosts_needed=hosts_needed,
        fits=by_zone.total(),
        by_zone=dict(sorted(by_zone.items())),
        limited_by=ordered[0].rule if ordered else None,
        reasons=tuple(ordered),
        stranded=drained.stranded,
    )


def _count(
    box: Sandbox, request: Capacity, weights: Weights, enough: float = math.inf
) -> tuple[Drained, Entry, _Count]:
    """The count may stop once it has reached `enough`."""
    fleet = box.fleet
    # The workloads of removed hosts need capacity on the other hosts first.
    drained = drain(box, request.remove_hosts, weights) if request.remove_hosts else Drained()
    one = PlacementRequest(id="plan", workloads=(request.workload,))
    [entry] = guarded(fleet, entries_of(fleet, one, {}, 0, kept=HoldGuard(fleet, one, {}).limits()))
    ranking = ranking_of(fleet, entry.shape, weights)
    _check_bounded(ranking)
    # If the drain ran out of time, its remaining workloads may need all the capacity, so 0 is the only safe count.
    if drained.stopped_early:
        return drained, entry, _Count(np.zeros(len(fleet.hosts)), None)
    is_guarded = entry.guard and entry.guard.covers(np.flatnonzero(ranking.passes(EVERY_HOST)).tolist())
    return drained, entry, (not is_guarded and _by_arithmetic(ranking)) or _by_placing(box, ranking, entry, enough)


def _hosts_needed(box: Sandbox, request: Capacity, weights: Weights, fits: int, stranded: int) -> int | None:
    """Counts again with some number of hosts added, and narrows that number down. None if no number is enough."""
    wanted = request.wanted or 0
    if fits >= wanted:
        return 0
    # A host that helps at all takes one workload or standby, beside those that a failover and the removed hosts need.
    most = min(2 * (wanted + stranded) + _FIRST_TRY, limits.ADDED_HOSTS)
    too_few, enough, tried, is_first_hit, last_count = 0, None, _FIRST_TRY, True, float(fits)
    while enough is None or enough > too_few + 1:
        box.check_time()
        add_hosts(fleet := box.real.copy(), [Purchase(like=request.like, count=tried)])
        box.start_again_from(fleet)
        copies, reasons = _count(box, request, weights, wanted)[2]
        gain = (copies.sum() - fits) / tried
        if copies.sum() >= wanted:
            # The estimate is seldom out by more than one.
            enough, tried, is_first_hit = tried, tried - 1 if is_first_hit else (too_few + tried) // 2, False
        elif reasons is None:
            raise OutOfTimeError
        elif enough:
            too_few, tried = tried, (tried + enough) // 2
        elif tried == most:
            return None
        else:
            more = math.ceil((wanted - copies.sum()) / gain) if copies.sum() > last_count else most
            too_few, tried, last_count = tried, min(tried + more, most), copies.sum()
    return enough


def _tell_hosts_needed(request: Capacity, needed: int | None) -> str:
    if needed is None:
        return f"No number of hosts like {request.like}, up to {limits.ADDED_HOSTS:,}, makes {request.wanted:,} fit."
    hosts = plural(needed, "more host") if needed else "no more hosts"
    return f"It takes {hosts} like {request.like} to fit {request.wanted:,}."


def _changeable(ranking: Ranking) -> list[Match]:
    return [match for match in ranking.matches if match.follows_usage]


def _check_bounded(ranking: Ranking) -> None:
    endless = ranking.passes(EVERY_HOST)
    for supply in ranking.supplies:
        endless &= supply.free(EVERY_HOST) > UNLIMITED // 2
    if endless.any() and all(match.rule in ("group", "skew", "affinity", "spread") for match in _changeable(ranking)):
        raise InvalidError({"workload": "takes nothing that runs out, so any number would fit; give it cpus or memory"})


def _by_arithmetic(ranking: Ranking) -> _Count | None:
    """Where no host's count can depend on another's, or on the order, each takes what its scarcest supply allows."""
    if ranking.shape.standby or not ranking.picks_always_work or _changeable(ranking):
        return None
    if not all(supply.is_countable for supply in ranking.supplies):
        return None
    limits = [(supply.rule, supply.exact_copies(EVERY_HOST)) for supply in ranking.supplies]
    copies = np.minimum.reduce([ranking.passes(EVERY_HOST) * UNLIMITED, *(limit for _, limit in limits)])
    if not all(watch.outlasts and watch.outlasts(copies.astype(np.float64)) for watch in ranking.watches):
        return None
    suits = np.logical_and.reduce([match.at(EVERY_HOST) for match in ranking.matches])
    stopped: dict[str, Bools] = {}
    for rule, limit in limits:
        stopped[rule] = stopped.get(rule, False) | (suits & (limit <= copies))
    reasons = {each.rule: replace(each, hosts=each.hosts - each.short, short=0) for each in reasons_of(ranking, {})[0]}
    for rule, hosts in stopped.items():
        short, mismatched = int(hosts.sum()), reasons[rule].hosts if rule in reasons else 0
        reasons[rule] = Reason(rule=rule, hosts=mismatched + short, short=short)
    return _Count(copies.astype(np.float64), [reason for reason in reasons.values() if reason.hosts])


def _by_placing(box: Sandbox, ranking: Ranking, entry: Entry, enough: float) -> _Count:
    fleet, placer, placed = ranking.fleet, BatchPlacer(ranking), 0
    copies, turns = np.zeros(len(fleet.hosts)), list[Turn]()
    # The slash keeps these ids distinct from every real workload's.
    ids = (f"/{number}" for number in itertools.count())
    while not box.is_late() and placed < enough:
        turns += ((next(ids), entry) for _ in range(LARGEST_BATCH - len(turns)))
        ranking.refresh()
        if not (booked := placer.place_batch(turns, 0)):
            row, picked, turned_down = select(ranking, entry.veto(turns[0][0]))
            if row is None:
                return _Count(copies, reasons_of(ranking, turned_down)[0])
            booked = [entry.book(turns[0][0], fleet.hosts.ids[row], picked)]
            fleet.apply([booked[0][1]])
        for assignment, _ in booked:
            copies[fleet.hosts.row_of[assignment.host]] += 1
        placed += len(booked)
        del turns[: len(booked)]
    return _Count(copies, None)
