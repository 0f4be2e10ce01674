"""CPUs and memory, and how many workloads a host takes."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import msgspec
import numpy as np

from scheduler.engine.arrays import UNLIMITED, Ints, Rows, only
from scheduler.engine.checks import Check, Match, Supply
from scheduler.engine.claims import is_guest
from scheduler.engine.fleet import Fleet
from scheduler.engine.resources import RESOURCES, Resource, in_user_units
from scheduler.engine.shape import Shape
from scheduler.model.inventory import Host
from scheduler.model.shortfall import Usage
from scheduler.model.units import to_milli


def workload_limits(fleet: Fleet, shape: Shape) -> Iterator[Check]:
    seats = fleet.hosts.column(workload_limit)
    if shape.host_type == "baremetal" or (is_guest(shape) and fleet.derived(_limits_shared_hosts)):
        detail = "unoccupied machine" if shape.host_type == "baremetal" else "place for a workload"
        yield Supply("occupied", "count", 1, lambda rows: seats[rows] - fleet.workload_count(rows), detail)


def workload_limit(host: Host) -> int:
    if host.type == "baremetal":
        return 1
    return UNLIMITED if host.max_workloads is None else host.max_workloads


def _limits_shared_hosts(fleet: Fleet) -> bool:
    return bool(fleet.hosts.column(_has_max_workloads).any())


def _has_max_workloads(host: Host) -> bool:
    return host.max_workloads is not None


def cpus_and_memory(fleet: Fleet, shape: Shape) -> Iterator[Check]:
    def describe(row: int) -> str:
        return f"allows a workload {fleet.hosts[row].max_workload_cpus} CPUs at most"

    largest = fleet.hosts.column(_largest_workload)
    if not (suits := largest >= to_milli(shape.cpus + shape.present_cpus)).all():
        yield Match("cpus", suits, describe)
    for resource in RESOURCES:
        if wanted := resource.wanted(shape):
            has_all = shape.with_devices or not fleet.derived(_holds_for_devices, resource)
            free = partial(fleet.free, resource) if has_all else partial(_free_without_devices, fleet, resource)
            arithmetic = partial(_arithmetic, fleet, resource, shape.with_devices)
            yield Supply(resource.name, resource.unit, wanted, free, arithmetic=arithmetic)


def usage_of(fleet: Fleet, resource: Resource, row: int, *, with_devices: bool = False) -> Usage:
    host = fleet.hosts[row]
    shown = partial(in_user_units, resource.unit)
    pending = fleet.pending(resource, only(row)).item()
    kept = 0 if with_devices else fleet.kept_for_devices(resource, only(row)).item()
    return Usage(
        total=shown(resource.total(host)),
        ratio=resource.ratio(host),
        reserved=shown(resource.reserved(host)),
        held=shown(resource.held(host) + kept),
        used=shown(fleet.booked(resource, only(row)).item() - pending),
        pending=shown(pending),
        free=shown(fleet.free(resource, only(row)).item() - kept),
    )


def _largest_workload(host: Host) -> int:
    return UNLIMITED if host.max_workload_cpus is None else to_milli(host.max_workload_cpus)


def _holds_for_devices(fleet: Fleet, resource: Resource) -> bool:
    return bool(np.any(fleet.hosts.column(resource.device_held)))


def _free_without_devices(fleet: Fleet, resource: Resource, rows: Rows) -> Ints:
    return fleet.free(resource, rows) - fleet.kept_for_devices(resource, rows)


def _arithmetic(fleet: Fleet, resource: Resource, with_devices: bool, row: int) -> dict[str, Any]:
    return msgspec.structs.asdict(usage_of(fleet, resource, row, with_devices=with_devices))
