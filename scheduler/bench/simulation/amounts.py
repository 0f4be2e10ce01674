"""A fleet's capacity, its allocated amounts, and a pod's request, in the same units."""

from typing import NamedTuple

from scheduler.engine.arrays import EVERY_HOST, Ints, sum_by
from scheduler.engine.fleet import Fleet
from scheduler.engine.state.resources import CPUS, MEMORY
from scheduler.engine.views.usage import is_gpu
from scheduler.model.placement.workload import Wants
from scheduler.model.values.units import to_milli


class Amounts(NamedTuple):
    gpu_milli: int
    cpu_milli: int
    memory_mib: int


def asked_by(pod: Wants) -> Amounts:
    gpu_milli = sum(to_milli(device.share or device.count) for device in pod.devices)
    return Amounts(gpu_milli, to_milli(pod.cpus), pod.memory_mib)


def capacity_of(fleet: Fleet) -> Amounts:
    """The physical amounts, before reservations and ratios. Each slot of a GPU counts as a GPU."""
    cpu_milli, memory_mib = (int(fleet.hosts.column(resource.physical).sum()) for resource in (CPUS, MEMORY))
    return Amounts(int(gpu_milli_by_host(fleet, fleet.devices.capacity).sum()), cpu_milli, memory_mib)


def allocated_on(fleet: Fleet) -> Amounts:
    cpu_milli, memory_mib = (int(fleet.booked(resource, EVERY_HOST).sum()) for resource in (CPUS, MEMORY))
    gpu_milli = gpu_milli_by_host(fleet, fleet.devices.capacity - fleet.devices.free)
    return Amounts(int(gpu_milli.sum()), cpu_milli, memory_mib)


def gpu_milli_by_host(fleet: Fleet, grains: Ints) -> Ints:
    """Sums an amount that is given for each device, over each host's GPUs."""
    table = fleet.devices
    return sum_by(table.members.owners, grains // table.grains_per_milli * table.kinds.where(is_gpu), len(fleet.hosts))
