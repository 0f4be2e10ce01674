"""Devices: whole ones, or a part of one that is shared."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import msgspec

from scheduler.engine.arrays import Bools, Ints, Rows, max_by, sum_by
from scheduler.engine.checks import Check, Match, Pick, Supply
from scheduler.engine.fitting import fit_items
from scheduler.engine.fleet import Fleet
from scheduler.model.inventory import Device
from scheduler.model.shortfall import Shortfall
from scheduler.model.units import from_milli, to_milli
from scheduler.model.workload import DeviceRequest, DeviceUse, Shape


class DeviceNeed:
    """One request for devices, set against every device in the fleet."""

    def __init__(self, fleet: Fleet, request: DeviceRequest) -> None:
        self.request = request
        self.table = fleet.devices
        self.milli = to_milli(request.share or 1)
        self.is_part = self.milli < 1000 or request.memory_mib is not None
        self.suitable: Bools = self.table.members.where(self._suits)
        self.label = request.type + (f" {' or '.join(request.models)}" if request.models else "")

    def _suits(self, device: Device) -> bool:
        request = self.request
        return (
            device.type.casefold() == request.type.casefold()
            and (not request.models or device.model in request.models)
            and (device.shared or not self.is_part)
            and (device.memory_mib or 0) >= (request.memory_mib or 0)
        )

    def grains(self, indexes: Rows) -> Ints:
        """What one unit of the request would take of each device."""
        grains_per_milli = self.table.grains_per_milli[indexes]
        if self.request.memory_mib:
            return grains_per_milli * 0 + self.request.memory_mib * 1000
        return grains_per_milli * self.milli

    def free(self, rows: Rows) -> Ints:
        """Whole devices add up, but a part must come from one."""
        indexes, owners, hosts = self.table.members.of(rows)
        free = self.table.free[indexes] // 1000 if self.request.memory_mib else self.table.free_milli(indexes)
        free = free * self.suitable[indexes]
        if self.is_part:
            return max_by(owners, free, hosts)
        return sum_by(owners, free.clip(0) // 1000, hosts) * 1000

    def use_of(self, device: Device) -> DeviceUse:
        if self.request.memory_mib and device.memory_mib:
            share = from_milli(-(-self.request.memory_mib * 1000 // device.memory_mib))
            return DeviceUse(id=device.id, share=share, memory_mib=self.request.memory_mib)
        return DeviceUse(id=device.id, share=from_milli(self.milli))

    def checks(self) -> Iterator[Check]:
        request = self.request
        if request.memory_mib:
            absent = f"has no shared {self.label} with {request.memory_mib:,} MiB"
            supply = Supply("devices", "mib", request.memory_mib, self.free, f"on one {self.label}")
        elif self.is_part:
            absent = f"has no shared {self.label}"
            supply = Supply("devices", "count", self.milli, self.free, f"of one {self.label}")
        else:
            absent = f"has no {self.label}"
            supply = Supply("devices", "count", request.count * 1000, self.free, f"whole {self.label}")
        yield Match("devices", self.table.members.any_per_host(self.suitable), lambda row: absent)
        yield supply


def devices(fleet: Fleet, shape: Shape) -> Iterator[Check]:
    needs = [DeviceNeed(fleet, request) for request in shape.devices]
    for need in needs if len(needs) < 2 else (DeviceNeed(fleet, each) for each in _merged(shape.devices)):
        yield from need.checks()
    if needs:
        yield Pick("devices", partial(_choose, fleet, needs))


def _merged(requests: Sequence[DeviceRequest]) -> Iterator[DeviceRequest]:
    """Equal requests for whole devices as one, so that a shortage shows their sum."""
    counts: Counter[DeviceRequest] = Counter()
    for request in requests:
        counts[msgspec.structs.replace(request, count=1)] += request.count
    return (msgspec.structs.replace(request, count=count) for request, count in counts.items())


def _choose(fleet: Fleet, needs: Sequence[DeviceNeed], row: int) -> Mapping[str, Any] | Shortfall:
    indexes = fleet.devices.members.of_host(row)
    free = fleet.devices.free[indexes].tolist()
    # The fullest device that fits goes first, which keeps the others whole.
    fullest_first = fleet.devices.free_milli(indexes).argsort(kind="stable").tolist()
    units: list[DeviceNeed] = []
    items: list[dict[int, int]] = []
    for need in needs:
        suitable, grains = need.suitable[indexes].tolist(), need.grains(indexes).tolist()
        usable = {at: grains[at] for at in fullest_first if suitable[at] and grains[at] <= free[at]}
        units += [need] * need.request.count
        items += [usable] * need.request.count
    chosen = fit_items(items, dict(enumerate(free)))
    if chosen is None:
        detail = "set of devices that meets all of its device requests at once"
        return Shortfall(rule="devices", detail=detail, unit="count", wanted=1, free=0)
    host = fleet.hosts[row]
    return {"devices": tuple(need.use_of(host.devices[at]) for need, at in zip(units, chosen, strict=True))}
