"""Scores that keep devices from being stranded."""

import numpy as np

from scheduler.engine.arrays import Bools, Floats, Rows, max_by, sum_by
from scheduler.engine.fleet import Fleet
from scheduler.engine.resources import CPUS, MEMORY
from scheduler.engine.rules.devices import DeviceNeed
from scheduler.engine.scores.load import free_fraction
from scheduler.engine.scores.rating import Rating, for_shared_hosts
from scheduler.engine.shape import Shape
from scheduler.model.units import to_milli


@for_shared_hosts
def spare_devices(fleet: Fleet, shape: Shape) -> Rating | None:
    """Keeps a workload that needs no device off the hosts whose devices would need its CPUs and memory."""
    # A NIC's functions serve ordinary workloads, and need no CPUs kept for them.
    matters = fleet.derived(_not_wired)
    if shape.devices or not matters.any():
        return None

    def rate(rows: Rows) -> Floats:
        indexes, owners, hosts = fleet.devices.members.of(rows)
        return (sum_by(owners, (fleet.devices.free[indexes] > 0) & matters[indexes], hosts) == 0).astype(np.float64)

    return rate


def _not_wired(fleet: Fleet) -> Bools:
    return fleet.devices.members.where(lambda device: not device.networks)


@for_shared_hosts
def device_fit(fleet: Fleet, shape: Shape) -> Rating | None:
    """How little would be left: of the device, for a part of one; of the host's devices, for whole ones."""
    if not shape.devices:
        return None
    need = DeviceNeed(fleet, shape.devices[0])
    table = fleet.devices

    def rate_part(rows: Rows) -> Floats:
        indexes, owners, hosts = table.members.of(rows)
        left_milli = (table.free[indexes] - need.grains(indexes)) // table.grains_per_milli[indexes]
        return max_by(owners, (1000 - left_milli) * (need.suitable[indexes] & (left_milli >= 0)), hosts) / 1000

    def rate_whole(rows: Rows) -> Floats:
        wanted = need.request.count * 1000
        return wanted / np.maximum(need.free(rows), wanted)

    return rate_part if need.is_part else rate_whole


@for_shared_hosts
def smallest_device(fleet: Fleet, shape: Shape) -> Rating | None:
    """The fleet's smallest suitable card over the host's smallest free one, which keeps large cards for large needs."""
    if not shape.devices:
        return None
    need, table = DeviceNeed(fleet, shape.devices[0]), fleet.devices
    memory_mib = table.members.column(lambda device: device.memory_mib or 0) * need.suitable
    known = memory_mib[memory_mib > 0]
    if not len(known) or known.min() == known.max():
        return None
    smallness = np.where(memory_mib > 0, known.min() * 1_000_000 // np.maximum(memory_mib, 1), 0)

    def rate(rows: Rows) -> Floats:
        indexes, owners, hosts = table.members.of(rows)
        return max_by(owners, smallness[indexes] * (table.free[indexes] >= need.grains(indexes)), hosts) / 1_000_000

    return rate


@for_shared_hosts
def devices_usable(fleet: Fleet, shape: Shape) -> Rating | None:
    """Falls by the fraction of a host's devices that this workload would leave without CPUs or memory."""
    table = fleet.devices
    if not len(table.members):
        return None
    wanted_milli = sum(to_milli(each.share or 1) * each.count for each in shape.devices if not each.memory_mib)
    before = free_fraction(fleet, CPUS, None), free_fraction(fleet, MEMORY, None)
    after = free_fraction(fleet, CPUS, shape), free_fraction(fleet, MEMORY, shape)

    def rate(rows: Rows) -> Floats:
        indexes, owners, hosts = table.members.of(rows)
        free_milli = sum_by(owners, table.free_milli(indexes), hosts)
        total_milli = np.maximum(sum_by(owners, table.capacity[indexes] // table.grains_per_milli[indexes], hosts), 1)

        def stranded(cpus: Rating, memory: Rating, taken_milli: int) -> Floats:
            return np.maximum((free_milli - taken_milli) / total_milli - np.minimum(cpus(rows), memory(rows)), 0)

        return np.clip((1 + stranded(*before, 0) - stranded(*after, wanted_milli)) / 2, 0, 1)

    return rate
