"""What an operator sees of a host's books, read from the arrays that decisions are made on."""

from typing import NamedTuple

from scheduler.engine.arrays import EVERY_HOST, Bools, only
from scheduler.engine.fleet import Fleet
from scheduler.engine.resources import RESOURCES
from scheduler.engine.rules.baremetal import is_bare_metal
from scheduler.engine.rules.capacity import usage_of
from scheduler.engine.rules.status import open_hosts
from scheduler.model.inventory import Host
from scheduler.model.shortfall import Usage
from scheduler.model.units import Amount, from_milli


class HostUsage(NamedTuple):
    host: Host
    resources: dict[str, Usage]
    free_devices: dict[str, Amount]
    workloads: int
    available: bool
    overcommitted: bool


def host_usages(fleet: Fleet, rows: list[int]) -> list[HostUsage]:
    available, overcommitted = available_hosts(fleet), overcommitted_hosts(fleet)
    return [
        HostUsage(
            host=fleet.hosts[row],
            resources={resource.field: usage_of(fleet, resource, row) for resource in RESOURCES},
            free_devices=_free_devices(fleet, row),
            workloads=fleet.workload_count(only(row)).item(),
            available=bool(available[row]),
            overcommitted=bool(overcommitted[row]),
        )
        for row in rows
    ]


def available_hosts(fleet: Fleet) -> Bools:
    """Those open to new work, however little room they have."""
    occupied = (fleet.hosts.column(is_bare_metal) > 0) & (fleet.workload_count(EVERY_HOST) > 0)
    return open_hosts(fleet) & ~occupied


def overcommitted_hosts(fleet: Fleet) -> Bools:
    flagged = fleet.devices.members.any_per_host(fleet.devices.free < 0)
    flagged |= (fleet.hosts.column(is_bare_metal) > 0) & (fleet.workload_count(EVERY_HOST) > 1)
    for resource in RESOURCES:
        flagged |= (fleet.free(resource, EVERY_HOST) < 0) & (fleet.booked(resource, EVERY_HOST) > 0)
    return flagged


def _free_devices(fleet: Fleet, row: int) -> dict[str, Amount]:
    free_milli = fleet.devices.free_milli(fleet.devices.members.of_host(row)).tolist()
    devices = zip(fleet.hosts[row].devices, free_milli, strict=True)
    return {device.id: from_milli(milli) for device, milli in devices}
