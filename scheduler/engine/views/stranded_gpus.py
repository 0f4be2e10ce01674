"""The fleet's GPUs by model, and how many of the free ones no request could use."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from scheduler.engine.arrays import UNLIMITED, Bools, Ints, sum_by
from scheduler.engine.devices.need import DeviceNeed, milli_by_kind
from scheduler.engine.fleet import Fleet
from scheduler.engine.state.resources import CPUS, MEMORY
from scheduler.engine.views.usage import available_hosts, free_slots, is_gpu
from scheduler.model.placement.parts import DeviceRequest
from scheduler.model.placement.request_mix import RequestSize
from scheduler.model.values.units import to_milli

# For a GPU model with no recent requests, the CPUs and memory that a host must have free for it to be usable.
_LEAST_MILLICORES, _LEAST_MEMORY_MIB = 1000, 1024


class GpuStock(NamedTuple):
    """One model's GPUs, in thousandths. Each array has a value for each of `rows`; the four add up to the total."""

    model: str | None
    rows: Ints
    booked: Ints
    usable: Ints
    stranded: Ints
    closed: Ints
    """Free, but disabled or on a host that takes no work."""


class Gpus(NamedTuple):
    """The sums of stocks, in thousandths of a device."""

    model: str | None
    booked: int
    usable: int
    stranded: int
    closed: int

    @property
    def total(self) -> int:
        return self.booked + self.usable + self.stranded + self.closed


def summed_gpus(model: str | None, stocks: Sequence[GpuStock]) -> Gpus:
    return Gpus(model, *(sum(int(getattr(stock, field).sum()) for stock in stocks) for field in Gpus._fields[1:]))


def gpu_stocks(fleet: Fleet) -> Iterator[GpuStock]:
    table, is_available = fleet.devices, available_hosts(fleet)
    is_open = is_available[table.members.owners] & table.kinds.where(lambda kind: kind.enabled)
    for model in sorted({kind.model or "" for kind in table.kinds.values if is_gpu(kind)}):
        indexes = np.flatnonzero(_of_model(fleet, model))
        rows, owners = np.unique(table.members.owners[indexes], return_inverse=True)
        total, unbooked = table.capacity[indexes] // table.grains_per_milli[indexes], table.open_milli[indexes]
        free = sum_by(owners, unbooked * is_open[indexes], len(rows))
        usable = np.minimum(_usable_milli(fleet, indexes, owners, rows), free)
        booked = sum_by(owners, total - unbooked, len(rows))
        closed = sum_by(owners, unbooked, len(rows)) - free
        yield GpuStock(model or None, rows, booked, usable, free - usable, closed)


def _of_model(fleet: Fleet, model: str) -> Bools:
    return fleet.devices.kinds.where(lambda kind: is_gpu(kind) and (kind.model or "") == model)


def _usable_milli(fleet: Fleet, indexes: Ints, owners: Ints, rows: Ints) -> Ints:
    """What each host could hand out of these devices, if it were filled with the recent size that suits it best."""
    table, usable = fleet.devices, np.zeros(len(rows), np.int64)
    free_cpus, free_memory = (np.maximum(fleet.free(resource, rows), 0) for resource in (CPUS, MEMORY))
    slots = free_slots(fleet)[rows]
    if not (recent_sizes := _sizes_by_request(fleet, indexes)):
        return UNLIMITED * ((free_cpus >= _LEAST_MILLICORES) & (free_memory >= _LEAST_MEMORY_MIB) & (slots > 0))
    for request, sizes in recent_sizes.items():
        need = DeviceNeed(fleet, request)
        fitting = sum_by(owners, table.open_milli[indexes] * need.fits(indexes), len(rows))
        copy_milli = request.count * milli_by_kind(table, request)[table.kinds.codes[indexes]].max()
        # For shares, all that is free on a device counts as usable while the device can still take one share.
        fitting = fitting * (fitting >= copy_milli) if need.is_part else fitting // copy_milli * copy_milli
        for size in sizes:
            limited = np.minimum(fitting, np.minimum(slots, fitting) * copy_milli)
            for free, wanted in ((free_cpus, to_milli(size.cpus)), (free_memory, size.memory_mib)):
                limited = np.minimum(limited, free // wanted * copy_milli) if wanted else limited
            usable = np.maximum(usable, limited)
    return usable


def _sizes_by_request(fleet: Fleet, indexes: Ints) -> dict[DeviceRequest, list[RequestSize]]:
    recent: dict[DeviceRequest, list[RequestSize]] = {}
    for size, _ in fleet.mix.asks if fleet.mix else ():
        recent.setdefault(size.device, []).append(size)
    return {request: sizes for request, sizes in recent.items() if DeviceNeed(fleet, request).suitable[indexes].any()}
