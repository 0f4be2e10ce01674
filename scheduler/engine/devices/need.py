"""Checks a device request against many hosts at once."""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np
from msgspec.structs import replace

from scheduler.engine.arrays import Bools, Ints, Rows, max_by, sum_by
from scheduler.engine.checks import Check, Match, Supply
from scheduler.engine.devices.suitability import is_part, suitable_devices
from scheduler.engine.devices.table import DeviceTable
from scheduler.engine.fleet import Fleet
from scheduler.model.inventory.objects import Device
from scheduler.model.placement.parts import DeviceRequest, DeviceUse
from scheduler.model.values.units import format_mib, from_milli, to_milli


class DeviceNeed:
    """One device request, evaluated against every device in the fleet."""

    def __init__(self, fleet: Fleet, request: DeviceRequest) -> None:
        self.request = request
        self.table = fleet.devices
        self._hosts = fleet.hosts
        self._takes_smallest = fleet.rule_settings.version >= 1
        self.milli = to_milli(request.share or 1)
        self.is_part = is_part(request)
        self.suitable: Bools = suitable_devices(fleet, request)

    @property
    def label(self) -> str:
        request = self.request
        words = [request.vendor, request.mode, request.type or "device", " or ".join(request.models or request.ids)]
        if memory_mib := request.min_memory_mib:
            words.append(f"of {format_mib(memory_mib)} or more")
        if request.path:
            words.append(f"at {request.path}")
        if request.networks:
            words.append(f"on {request.networks[0] if len(request.networks) == 1 else 'a suitable network'}")
        return " ".join(filter(None, words))

    def grains(self, indexes: Rows) -> Ints:
        """What one unit of the request would take of each device."""
        grains_per_milli = self.table.grains_per_milli[indexes]
        if self.request.memory_mib:
            return np.full_like(grains_per_milli, self.request.memory_mib * 1000)
        return grains_per_milli * self.milli

    def fits(self, indexes: Rows) -> Bools:
        """Whether each device could take one unit."""
        if self.request.memory_mib:
            return self.suitable[indexes] & (self.table.free[indexes] >= self.request.memory_mib * 1000)
        return self.suitable[indexes] & (self.table.open_milli[indexes] >= self.milli)

    def fits_remainder(self, indexes: Rows) -> Bools:
        """Whether one unit would fit in what is left of each device, or of its slot, that is partly used."""
        remainder = np.maximum(self.table.free[indexes], 0) % (self.table.grains_per_milli[indexes] * 1000)
        return remainder >= self.grains(indexes)

    def left_milli(self, indexes: Rows) -> Ints:
        """What one unit would leave of each device that it fits."""
        if self.request.memory_mib:
            return (self.table.free[indexes] - self.request.memory_mib * 1000) // self.table.grains_per_milli[indexes]
        return self.table.open_milli[indexes] - self.milli

    def unit_capacity(self, indexes: Rows) -> Ints:
        """How many units each device could take."""
        if self.request.memory_mib:
            units = np.maximum(self.table.free[indexes], 0) // (self.request.memory_mib * 1000)
        else:
            units = self.table.open_milli[indexes] // self.milli
        return units * self.suitable[indexes]

    def best_first(self, indexes: slice) -> list[int]:
        """The positions of one host's devices, in the order in which to take them.

        A part goes to the fullest device or slot that is partly used and holds it, which keeps the others whole.
        Otherwise the smallest device goes first, which keeps the large ones for large requests; then the fullest.
        """
        sizes, open_milli = self.table.grains_per_milli[indexes], self.table.open_milli[indexes]
        if not self._takes_smallest:
            order = np.lexsort((sizes, open_milli))
        elif self.is_part:
            order = np.lexsort((sizes, open_milli, sizes * ~self.fits_remainder(indexes)))
        else:
            order = np.lexsort((open_milli, sizes))
        positions: list[int] = order.tolist()
        return positions

    def units(self, rows: Rows) -> Ints:
        indexes, owners, hosts = self.table.members.of(rows)
        return sum_by(owners, self.unit_capacity(indexes), hosts)

    def total(self, row: int) -> dict[str, int]:
        """For a shortfall: how many units the host could take if it were empty."""
        indexes = self.table.members.of_owner(row)
        return {"total": int((self.table.capacity[indexes] // self.grains(indexes) * self.suitable[indexes]).sum())}

    def free(self, rows: Rows) -> Ints:
        """Each host's free amount: the sum of whole devices or, for a share, the most that is free on one device."""
        if not self.is_part:
            return self.units(rows) * 1000
        indexes, owners, hosts = self.table.members.of(rows)
        free = self.table.free[indexes] // 1000 if self.request.memory_mib else self.table.open_milli[indexes]
        return max_by(owners, free * self.suitable[indexes], hosts)

    def use_of(self, device: Device) -> DeviceUse:
        if self.request.memory_mib and device.memory_mib:
            share = from_milli(_milli_of(self.request.memory_mib, device))
            return DeviceUse(id=device.id, share=share, memory_mib=self.request.memory_mib)
        return DeviceUse(id=device.id, share=from_milli(self.milli))

    def _name_of(self, device: Device) -> str:
        name = f"{device.type} {device.model or ''}".strip()
        if not (self.request.min_memory_mib or self.request.memory_mib):
            return name
        return f"{name} of {format_mib(device.memory_mib) if device.memory_mib else 'unknown memory'}"

    def checks(self, rule: str) -> Iterator[Check]:
        request, label = self.request, self.label
        if request.memory_mib:
            absent = f"has no shared {label} with {format_mib(request.memory_mib)}"
            supply = Supply(rule, "mib", request.memory_mib, self.free, f"on one {label}", count=self.units)
        elif self.is_part:
            absent = f"has no shared {label}"
            supply = Supply(rule, "devices", self.milli, self.free, f"of one {label}", count=self.units)
        else:
            absent = f"has no {label}"
            supply = Supply(rule, "devices", request.count * 1000, self.free, f"whole {label}", self.total)

        def describe(row: int) -> str:
            present = dict.fromkeys(map(self._name_of, self._hosts[row].devices))
            return absent + (f" (it has {', '.join(list(present)[:3])})" if present else "")

        # A host with the wrong model ranks as a nearer miss than a host with no devices.
        distance = np.where(self.table.members.counts > 0, 0.9, 1.0)
        yield Match(rule, self.table.members.any_per_owner(self.suitable), describe, distance=distance)
        yield supply


def merged(requests: Sequence[DeviceRequest]) -> Sequence[DeviceRequest]:
    """Merge equal requests into one, so that a shortfall shows their sum."""
    if len(requests) < 2:
        return requests
    counts: Counter[DeviceRequest] = Counter()
    for request in requests:
        counts[replace(request, count=1)] += request.count
    return [replace(request, count=count) for request, count in counts.items()]


def milli_by_kind(table: DeviceTable, request: DeviceRequest) -> Ints:
    """The thousandths that one unit of the request takes of each kind of device."""
    if memory_mib := request.memory_mib:
        return np.array([_milli_of(memory_mib, kind) for kind in table.kinds.values], np.int64)
    return np.full(len(table.kinds.values), to_milli(request.share or 1))


def _milli_of(memory_mib: int, device: Device) -> int:
    return -(-memory_mib * 1000 // (device.memory_mib or memory_mib))
