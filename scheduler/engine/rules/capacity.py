"""CPUs and memory."""

from collections.abc import Iterator
from functools import partial

from scheduler.engine.arrays import only
from scheduler.engine.checks import Check, Supply
from scheduler.engine.fleet import Fleet
from scheduler.engine.resources import RESOURCES, Resource, in_user_units
from scheduler.model.shortfall import Usage
from scheduler.model.workload import Shape


def cpus_and_memory(fleet: Fleet, shape: Shape) -> Iterator[Check]:
    for resource in RESOURCES:
        if wanted := resource.wanted(shape):
            free = partial(fleet.free, resource)
            yield Supply(resource.name, resource.unit, wanted, free, usage=partial(usage_of, fleet, resource))


def usage_of(fleet: Fleet, resource: Resource, row: int) -> Usage:
    host = fleet.hosts[row]
    shown = partial(in_user_units, resource.unit)
    pending = fleet.pending(resource, only(row)).item()
    return Usage(
        total=shown(resource.total(host)),
        ratio=resource.ratio(host),
        reserved=shown(resource.reserved(host)),
        held=shown(resource.held(host)),
        used=shown(fleet.booked(resource, only(row)).item() - pending),
        pending=shown(pending),
        free=shown(fleet.free(resource, only(row)).item()),
    )
