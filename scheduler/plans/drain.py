"""Empties hosts."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from scheduler.engine.arrays import EVERY_HOST, only
from scheduler.engine.placement import ease_of
from scheduler.engine.policies import packing
from scheduler.engine.ranking import Ranking
from scheduler.engine.reasons import reasons_of
from scheduler.model.books import Booking
from scheduler.model.decision import Weights
from scheduler.model.plan import DrainPlan, Stranded
from scheduler.model.units import plural
from scheduler.plans.costs import trouble_of
from scheduler.plans.report import held_back, move_fields, unmovable, with_lateness, without_room
from scheduler.plans.sandbox import OutOfTimeError, Sandbox, Step, can_move, target_of

_MAX_HOSTS_TO_MAKE_ROOM_ON = 16
_MAX_TIGHT_PASSES = 3


class Drained(NamedTuple):
    stranded: tuple[Stranded, ...]
    leaving: tuple[str, ...]
    stopped_early: bool


def plan_drain(box: Sandbox, hosts: Sequence[str], weights: Weights) -> DrainPlan:
    stranded, leaving, stopped_early = drain(box, hosts, weights)
    moves, drained = plural(len(box.steps), "move"), plural(len(hosts), "host")
    message = f"It takes {moves} to empty {drained}."
    if left := count_homeless(stranded):
        message = f"After {moves}, {plural(left, 'workload')} would be left on {drained}."
    return DrainPlan(**with_lateness(message, stopped_early), **move_fields(box), stranded=stranded, leaving=leaving)


def count_homeless(stranded: Sequence[Stranded]) -> int:
    return sum(each.reasons[0].rule != "serves_host" for each in stranded)


def drain(box: Sandbox, hosts: Sequence[str], weights: Weights) -> Drained:
    """Leaves the moves made, and the hosts closed."""
    drained = set(hosts)
    box.read(hosts)
    box.fleet.close([box.fleet.hosts.row_of[host] for host in hosts])
    stopped_early = _move_most(box, [each for host in hosts for each in box.movers_on(host)], weights)
    stranded, leaving = {}, set()
    for host in hosts:
        for booking in box.tenants_of(host):
            target = target_of(booking)
            if target and target not in drained and booking.workload.host == host:
                leaving.add(booking.id)
            elif booking.id not in stranded or booking.workload.host == host:
                stranded[booking.id] = _why_left(box, booking, host, stopped_early)
    stopped_early |= any(each.reasons[0].rule == "time" for each in stranded.values())
    return Drained(tuple(stranded[id] for id in sorted(stranded)), tuple(sorted(leaving)), stopped_early)


def _move_most(box: Sandbox, movers: list[Booking], weights: Weights) -> bool:
    """Spreads them. If some are left, packs instead, with those first, and keeps the best. True if time ran out."""
    best: list[Step] = []
    stopped_early = False

    def keep_if_best() -> None:
        nonlocal best
        best = max(best, list(box.steps), key=lambda steps: (_drained_by(steps), -len(steps)))

    try:
        order = sorted(movers, key=lambda booking: _ease(box, booking))
        for policy in (weights, *[packing(weights)] * _MAX_TIGHT_PASSES):
            box.back_to(0)
            left = _pass(box, order, policy)
            keep_if_best()
            if not any(_could_ever_fit(box.ranking(booking, {})) for booking in left):
                break
            if policy is not weights:
                order = list({booking.id: booking for booking in (*left, *order)}.values())
    except OutOfTimeError:
        stopped_early = True
        keep_if_best()
    if box.steps != best:
        box.back_to(0)
        box.take(best)
    return stopped_early


def _drained_by(steps: Sequence[Step]) -> int:
    return sum(step.purpose == "drain" for step in steps)


def _ease(box: Sandbox, booking: Booking) -> tuple[int, float, float]:
    box.check_time()
    return ease_of(box.fleet, box.shape_of(booking.workload))


def _pass(box: Sandbox, movers: list[Booking], weights: Weights) -> list[Booking]:
    """Returns those that are left. A move can free what another needs, so they are tried until none goes."""
    while True:
        hopeless: list[Ranking] = []
        left = [booking for booking in movers if not _move(box, booking, weights, hopeless)]
        if len(left) in (0, len(movers)):
            return left
        movers = left


def _move(box: Sandbox, booking: Booking, weights: Weights, hopeless: list[Ranking]) -> bool:
    ranking = box.ranking(booking, weights)
    if box.move(booking, ranking, "drain"):
        return True
    if ranking not in hopeless and _make_room(box, booking, ranking):
        return True
    hopeless.append(ranking)
    return False


def _could_ever_fit(ranking: Ranking) -> bool:
    return bool(np.logical_and.reduce([match.at(EVERY_HOST) for match in ranking.matches]).any())


def _make_room(box: Sandbox, booking: Booking, ranking: Ranking) -> bool:
    """Moves one other workload off a host that is of the right kind, and this one into its place."""
    fleet, mark = box.fleet, len(box.steps)
    distance = reasons_of(ranking, {})[1]
    nearest = np.argsort(distance, kind="stable")[:_MAX_HOSTS_TO_MAKE_ROOM_ON].tolist()
    # One that this plan has moved is not moved again. Another pass may send it elsewhere in the first place.
    moved = {step.before.id for step in box.steps}
    for row in (row for row in nearest if all(match.at(only(row)).item() for match in ranking.matches)):
        others = [each for each in box.movers_on(fleet.hosts.ids[row]) if each.id not in moved]
        for other in sorted(others, key=lambda each: trouble_of(fleet, each)):
            if not _fits_without(ranking, row, other):
                continue
            if box.move(other, box.ranking(other, ranking.policy), "make_room"):
                ranking.refresh()
                if box.move(booking, ranking, "drain"):
                    return True
                box.back_to(mark)
    return False


def _fits_without(ranking: Ranking, row: int, other: Booking) -> bool:
    ranking.fleet.add(other, sign=-1)
    ranking.refresh()
    fits = ranking.passes(only(row)).item() and ranking.can_pick(row)
    ranking.fleet.add(other)
    return bool(fits)


def _why_left(box: Sandbox, booking: Booking, host: str, stopped_early: bool) -> Stranded:
    if booking.workload.standby_host == host:
        return held_back(booking, "standby", f"Its standby is on {host}, and a standby cannot be moved.", host)
    if booking.pending_placement:
        message = f"It is pending in placement {booking.pending_placement}; confirm or release that first."
        return held_back(booking, "pending", message, host)
    if booking.workload.serves_host:
        return held_back(booking, "serves_host", "It serves the host, and stays with it.")
    if not can_move(booking):
        return unmovable(booking)
    if stopped_early or box.is_late():
        return held_back(booking, "time", "The time ran out before a host was found for it.")
    return without_room(booking, Ranking(box.fleet, box.shape_of(booking.workload), {}))
