"""CPUs and memory, and how many workloads a host takes."""

from bisect import bisect_left
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import msgspec
import numpy as np

from scheduler.engine.arrays import UNLIMITED, Ints, Rows, only
from scheduler.engine.checks import Check, Match, Rule, Supply
from scheduler.engine.explain.ratio_inputs import measurement_of
from scheduler.engine.fleet import Fleet
from scheduler.engine.shape import Shape
from scheduler.engine.state.claims import is_guest
from scheduler.engine.state.loads import is_measured
from scheduler.engine.state.resources import CPUS, MEMORY, SIZE_FIELDS, Resource, in_user_units
from scheduler.model.inventory.objects import Host
from scheduler.model.placement.shortfall import Usage
from scheduler.model.values.units import to_milli


def workload_limits(fleet: Fleet, shape: Shape) -> Iterator[Check]:
    slots = fleet.hosts.column(workload_limit)
    if shape.host_type == "baremetal" or (is_guest(shape) and fleet.derived(_limits_shared_hosts)):
        detail = "unoccupied machine" if shape.host_type == "baremetal" else "place for a workload"
        yield Supply("occupied", "count", 1, lambda rows: slots[rows] - fleet.workload_count(rows), detail)


def workload_limit(host: Host) -> int:
    if host.type == "baremetal":
        return 1
    return UNLIMITED if host.max_workloads is None else host.max_workloads


def _limits_shared_hosts(fleet: Fleet) -> bool:
    return bool(fleet.hosts.column(_has_max_workloads).any())


def _has_max_workloads(host: Host) -> bool:
    return host.max_workloads is not None


def cpus(fleet: Fleet, shape: Shape) -> Iterator[Check]:
    def describe(row: int) -> str:
        return f"allows a workload {fleet.hosts[row].max_workload_cpus} CPUs at most"

    largest = fleet.hosts.column(largest_workload)
    if not (suits := largest >= to_milli(shape.cpus + shape.present_cpus)).all():
        yield Match("cpus", suits, describe)
    yield from _supply(CPUS, fleet, shape)


def _supply(resource: Resource, fleet: Fleet, shape: Shape) -> Iterator[Check]:
    if wanted := resource.wanted(shape):
        free, is_move = free_for(fleet, shape, resource), shape.role == "move"
        arithmetic = partial(_arithmetic, fleet, resource, shape.with_devices)
        recount = None if is_move else partial(_recount, free, fleet, resource, wanted)
        yield Supply(resource.name, resource.unit, wanted, free, arithmetic=arithmetic, recount=recount)


def free_for(fleet: Fleet, shape: Shape, resource: Resource) -> Callable[[Rows], Ints]:
    free = partial(_free_for_a_move, fleet, resource) if shape.role == "move" else partial(fleet.free, resource)
    has_all = shape.with_devices or not fleet.derived(_holds_for_devices, resource)
    return free if has_all else partial(_without_what_is_kept, free, fleet, resource)


def usage_of(fleet: Fleet, resource: Resource, row: int, *, with_devices: bool = False) -> Usage:
    host = fleet.hosts[row]
    shown = partial(in_user_units, resource.unit)
    booked, pending = fleet.booked(resource, only(row)).item(), fleet.pending(resource, only(row)).item()
    kept = 0 if with_devices else fleet.kept_for_devices(resource, only(row)).item()
    return Usage(
        total=shown(fleet.loads.offered.item(resource.index, row) + resource.held(host)),
        ratio=fleet.loads.ratio(resource, row, booked).shown(),
        reserved=shown(resource.reserved(host)),
        held=shown(resource.held(host) + kept),
        used=shown(booked - pending),
        pending=shown(pending),
        free=shown(fleet.free(resource, only(row)).item() - kept),
    )


def largest_workload(host: Host) -> int:
    return UNLIMITED if host.max_workload_cpus is None else to_milli(host.max_workload_cpus)


def _holds_for_devices(fleet: Fleet, resource: Resource) -> bool:
    return bool(np.any(fleet.hosts.column(resource.device_held)))


def _without_what_is_kept(free: Callable[[Rows], Ints], fleet: Fleet, resource: Resource, rows: Rows) -> Ints:
    return free(rows) - fleet.kept_for_devices(resource, rows)


def _free_for_a_move(fleet: Fleet, resource: Resource, rows: Rows) -> Ints:
    """A move must fit under the ratio that holds after it arrives, or relieving one host could overfill the next."""
    return fleet.loads.offered_in_full[resource.index][rows] - fleet.booked(resource, rows)


def _recount(free: Callable[[Rows], Ints], fleet: Fleet, resource: Resource, wanted: int, rows: Rows) -> Ints:
    """The exact number of copies. Each copy lowers a measured ratio, since no report covers the copy yet."""
    loads, spare = fleet.loads, free(rows)
    copies = np.maximum(spare, 0) // wanted

    def exactly(row: int, at_most: int, spare_now: int) -> int:
        booked, offered = fleet.booked(resource, only(row)).item(), loads.offered.item(resource.index, row)

        def is_full(count: int) -> bool:
            lost = offered - loads.offered_at(resource, row, booked + count * wanted)
            return bool(spare_now - lost - count * wanted < wanted)

        return bisect_left(range(at_most), True, key=is_full)

    if loads.reports:
        numbers = np.arange(len(fleet.hosts))[rows]
        is_measuring = loads.is_fresh[rows] & (fleet.hosts.column(is_measured)[rows] > 0)
        for at in np.flatnonzero(is_measuring & (copies > 1)).tolist():
            copies[at] = exactly(numbers.item(at), copies.item(at), spare.item(at))
    return copies


def _arithmetic(fleet: Fleet, resource: Resource, with_devices: bool, row: int) -> dict[str, Any]:
    load = measurement_of(fleet, row) if is_measured(fleet.hosts[row]) else None
    kept = 0 if with_devices else fleet.kept_for_devices(resource, only(row)).item()
    usage = msgspec.structs.asdict(usage_of(fleet, resource, row, with_devices=with_devices))
    return usage | {"load": load, "held_for_devices": in_user_units(resource.unit, kept) or None}


FREE_READS = {*SIZE_FIELDS, "role", "with_devices"}
OCCUPIED = Rule(
    "occupied",
    workload_limits,
    {*SIZE_FIELDS, "host_type", "placeholder", "devices", "disks", "nics"},
    shortage="already occupied",
)
ENOUGH_CPUS = Rule(
    "cpus",
    cpus,
    FREE_READS | {"present_cpus"},
    mismatch="not allowing so many CPUs to one workload",
    shortage="short of CPUs",
    on_resize=True,
)
ENOUGH_MEMORY = Rule("memory", partial(_supply, MEMORY), FREE_READS, shortage="short of memory", on_resize=True)
