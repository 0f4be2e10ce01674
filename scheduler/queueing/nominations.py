"""Keeps the hosts on which victims are stopping for the request that they were evicted for."""

import numpy as np

from scheduler.engine.fleet import Fleet
from scheduler.model.placement.queue import Kept, Queued
from scheduler.model.placement.request import PlacementRequest

HOLDERS_NAMED = 3


def is_nominated(queued: Queued) -> int:
    return bool(queued.nominated)


def nominees(fleet: Fleet, least_priority: int) -> list[Queued]:
    """The highest priority first, and then the oldest."""
    rows = np.flatnonzero(fleet.queue.column(is_nominated)).tolist() if len(fleet.queue) else []
    waiting = (each for row in rows if (each := fleet.queue[row]).priority >= least_priority)
    return sorted(waiting, key=lambda each: (-each.priority, each.turn))


def kept_for_nominees(fleet: Fleet, request: PlacementRequest) -> tuple[Kept, ...]:
    """Closes their hosts to new workloads of no higher priority, since victims free a host piece by piece.

    The head of a line gives way only to a higher priority. Otherwise it and a nominee could wait for each other.
    """
    if not len(fleet.queue) or request.capacity_reservation:
        return ()
    waiting = nominees(fleet, request.priority + bool(fleet.set_asides.get(request.id)))
    if not waiting or all(each.subject or each.placeholder for each in request.workloads):
        return ()
    own = queued.nominated.values() if (queued := fleet.queue.get(request.id)) else ()
    holders = {host: each.id for each in waiting for host in each.nominated.values() if host not in own}
    holders = {host: id for host, id in holders.items() if host in fleet.hosts.row_of}
    named = tuple(dict.fromkeys(holders.values()))[:HOLDERS_NAMED]
    closed = dict.fromkeys(holders, 0)
    return (Kept(rule="queue", holders=named, from_ms=None, most_workloads=closed),) if closed else ()
