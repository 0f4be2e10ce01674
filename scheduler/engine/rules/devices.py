"""Devices: whole ones, their slots, or a part of one that is shared."""

from collections import Counter
from collections.abc import Container, Iterator, Sequence
from functools import partial

import numpy as np
from msgspec.structs import replace

from scheduler.engine.arrays import Bools, Ints, Rows, max_by, sum_by
from scheduler.engine.checks import Check, Match, Pick, Picked, Supply, no_way
from scheduler.engine.devices import DeviceTable
from scheduler.engine.fitting import fit_items
from scheduler.engine.fleet import Fleet
from scheduler.engine.shape import Shape
from scheduler.model.inventory import Device
from scheduler.model.parts import DeviceRequest, DeviceUse
from scheduler.model.units import format_mib, from_milli, to_milli

_VENDORS_BY_PCI_ID = {
    "10de": "nvidia",
    "1002": "amd",
    "8086": "intel",
    "1ec6": "vastaitech",
    "1d94": "hygon",
    "19e5": "ascend",
}


class DeviceNeed:
    """One request for devices, set against every device in the fleet."""

    def __init__(self, fleet: Fleet, request: DeviceRequest) -> None:
        self.request = request
        self.table = fleet.devices
        self._hosts = fleet.hosts
        self.milli = to_milli(request.share or 1)
        self.is_part = _is_part(request)
        self.suitable: Bools = fleet.derived(_suitable, _any_amount(request))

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

    def left_milli(self, indexes: Rows) -> Ints:
        """What one unit would leave of each device that it fits."""
        if self.request.memory_mib:
            return (self.table.free[indexes] - self.request.memory_mib * 1000) // self.table.grains_per_milli[indexes]
        return self.table.open_milli[indexes] - self.milli

    def room(self, indexes: Rows) -> Ints:
        """How many units each device could take."""
        if self.request.memory_mib:
            units = np.maximum(self.table.free[indexes], 0) // (self.request.memory_mib * 1000)
        else:
            units = self.table.open_milli[indexes] // self.milli
        return units * self.suitable[indexes]

    def units(self, rows: Rows) -> Ints:
        indexes, owners, hosts = self.table.members.of(rows)
        return sum_by(owners, self.room(indexes), hosts)

    def free(self, rows: Rows) -> Ints:
        """Whole devices add up, but a part must come from one."""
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
            supply = Supply(rule, "devices", request.count * 1000, self.free, f"whole {label}")

        def describe(row: int) -> str:
            present = dict.fromkeys(f"{each.type} {each.model or ''}".strip() for each in self._hosts[row].devices)
            return absent + (f" (it has {', '.join(list(present)[:3])})" if present else "")

        # Where nothing suits, a host with the wrong model is a more telling miss than one with no devices.
        distance = np.where(self.table.members.counts > 0, 0.9, 1.0)
        yield Match(rule, self.table.members.any_per_owner(self.suitable), describe, distance=distance)
        yield supply


def devices(fleet: Fleet, shape: Shape) -> Iterator[Check]:
    def options(row: int) -> Iterator[Picked]:
        if (uses := choose_devices(fleet, needs, row)) is not None:
            yield {"devices": uses}

    needs = [DeviceNeed(fleet, request) for request in shape.devices]
    for need in needs if len(needs) < 2 else (DeviceNeed(fleet, each) for each in merged(shape.devices)):
        yield from need.checks("devices")
        if need.is_part and need.request.count > 1:
            yield Supply("devices", "count", need.request.count, need.units, f"such parts of {need.label}")
    if needs:
        yield Pick(
            options,
            no_way("devices", "set of devices that meets all of its device requests at once"),
            always=len(needs) == 1,
        )


def choose_devices(
    fleet: Fleet, needs: Sequence[DeviceNeed], row: int, numa_nodes: Container[int] | None = None
) -> tuple[DeviceUse, ...] | None:
    """With `numa_nodes`, only from those, and from the devices that are on none."""
    table = fleet.devices
    indexes = table.members.of_owner(row)
    # The fullest device that fits goes first, which keeps the others whole; then the smallest.
    best_first = np.lexsort((table.grains_per_milli[indexes], table.open_milli[indexes])).tolist()
    if numa_nodes is not None:
        host = fleet.hosts[row]
        elsewhere = {node.id for node in host.numa_nodes if node.id not in numa_nodes}
        best_first = [at for at in best_first if host.devices[at].numa_node not in elsewhere]
    if len(needs) == 1:
        return _first_that_fit(needs[0], fleet.hosts[row].devices, indexes, best_first)
    free = table.free[indexes].tolist()
    units: list[DeviceNeed] = []
    items: list[dict[int, int]] = []
    for need in needs:
        suitable, grains = need.suitable[indexes].tolist(), need.grains(indexes).tolist()
        usable = {at: grains[at] for at in best_first if suitable[at] and grains[at] <= free[at]}
        units += [need] * need.request.count
        items += [usable] * need.request.count
    chosen = fit_items(items, dict(enumerate(free)))
    if chosen is None:
        return None
    return tuple(need.use_of(fleet.hosts[row].devices[at]) for need, at in zip(units, chosen, strict=True))


def _first_that_fit(
    need: DeviceNeed, devices: Sequence[Device], indexes: slice, best_first: list[int]
) -> tuple[DeviceUse, ...] | None:
    """Units that are all alike need no search."""
    room, count = need.room(indexes).tolist(), need.request.count
    uses: list[DeviceUse] = []
    for at in best_first:
        if room[at]:
            uses += [need.use_of(devices[at])] * min(room[at], count - len(uses))
            if len(uses) == count:
                return tuple(uses)
    return None


def merged(requests: Sequence[DeviceRequest]) -> Sequence[DeviceRequest]:
    """Equal requests as one, so that a shortage shows their sum."""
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


def suitable_kinds(fleet: Fleet, request: DeviceRequest) -> Bools:
    """For a request that names no device by its id or path."""
    return fleet.derived(_suitable_kinds, _any_amount(request))


def _milli_of(memory_mib: int, device: Device) -> int:
    return -(-memory_mib * 1000 // (device.memory_mib or memory_mib))


def _any_amount(request: DeviceRequest) -> DeviceRequest:
    """Requests that the same devices suit, made equal."""
    return replace(request, count=1, share=0.5 if _is_part(request) else None)


def _is_part(request: DeviceRequest) -> bool:
    return (request.share or 1) < 1 or request.memory_mib is not None


def _suitable(fleet: Fleet, request: DeviceRequest) -> Bools:
    if request.ids or request.path is not None:
        return fleet.devices.members.where(partial(_suits, request))
    return suitable_kinds(fleet, request)[fleet.devices.kinds.codes]


def _suitable_kinds(fleet: Fleet, request: DeviceRequest) -> Bools:
    return np.array([_suits(request, kind) for kind in fleet.devices.kinds.values], np.bool_)


def _suits(request: DeviceRequest, device: Device) -> bool:
    return (
        device.enabled
        and (not request.type or device.type.casefold() == request.type.casefold())
        and (not request.ids or device.id in request.ids)
        and (not request.vendor or _vendor(device.vendor or "") == _vendor(request.vendor))
        and (not request.models or (device.model or "").casefold() in map(str.casefold, request.models))
        and (not request.mode or (device.mode or "").casefold() == request.mode.casefold())
        and request.path in (None, device.path)
        and (not request.networks or not set(request.networks).isdisjoint(device.networks))
        and (device.shared or not _is_part(request))
        and (device.memory_mib or 0) >= (request.memory_mib or 0)
        # Many sources do not know a card's memory, and that is no proof that it is too small.
        and (not device.memory_mib or device.memory_mib >= (request.min_memory_mib or 0))
    )


def _vendor(name: str) -> str:
    return _VENDORS_BY_PCI_ID.get(name.lower(), name.lower())
