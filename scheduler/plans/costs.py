"""How full hosts are, and how much trouble a workload is to move."""

from collections.abc import Iterable

import numpy as np

from scheduler.engine.arrays import EVERY_HOST, Bools, Floats, Ints
from scheduler.engine.fleet import Fleet
from scheduler.engine.pools import STORAGES
from scheduler.engine.resources import RESOURCES
from scheduler.engine.rules.baremetal import is_bare_metal
from scheduler.engine.rules.status import open_hosts
from scheduler.model.books import Booking
from scheduler.model.units import to_milli
from scheduler.model.workload import Workload
from scheduler.plans.sandbox import target_of


class Gauge:
    """A host's load is the fuller of its CPUs and its memory. A workload that is moving counts on its target."""

    def __init__(self, fleet: Fleet, bookings: Iterable[Booking]) -> None:
        self._fleet = fleet
        self._offered = np.maximum([fleet.hosts.column(resource.offered) for resource in RESOURCES], 1)
        self._leaving = np.zeros_like(self._offered)
        for booking in filter(target_of, bookings):
            self._leaving[:, fleet.hosts.row_of[booking.workload.host]] += size_of(booking.workload)

    def loads(self, more: Ints | None = None) -> Floats:
        """Each host's, or what it would be with this size more."""
        booked = np.array([self._fleet.booked(resource, EVERY_HOST) for resource in RESOURCES]) - self._leaving
        return ((booked if more is None else booked + more[:, None]) / self._offered).max(axis=0).round(9)


def size_of(workload: Workload) -> Ints:
    return np.array([resource.wanted(workload) for resource in RESOURCES])


def shared_hosts(fleet: Fleet) -> Bools:
    """Those that are open to new work, and of which load means something."""
    return open_hosts(fleet) & (fleet.hosts.column(is_bare_metal) == 0)


def local_disk_mib(fleet: Fleet, workload: Workload) -> int:
    """What a move has to copy."""
    is_shared, row_of = fleet.links(STORAGES).is_shared, fleet.pools[STORAGES].table.row_of
    own = (disk for disk in workload.disks if not disk.existing)
    return sum(disk.size_mib for disk in own if not disk.storage or not is_shared[row_of[disk.storage]])


def trouble_of(fleet: Fleet, booking: Booking) -> tuple[bool, int, str]:
    """Cheapest first: those without local disks, and then by all that is copied."""
    disk_mib = local_disk_mib(fleet, booking.workload)
    return disk_mib > 0, booking.workload.memory_mib + disk_mib, booking.id


def largest_first(booking: Booking) -> tuple[int, int, float, str]:
    workload = booking.workload
    return -sum(to_milli(use.share) for use in workload.devices), -workload.memory_mib, -workload.cpus, booking.id
