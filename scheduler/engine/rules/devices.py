"""Devices: whole ones, their slots, or a part of one that is shared."""

from collections.abc import Iterator

from scheduler.engine.checks import Check, Pick, Picked, Rule, Supply, no_way
from scheduler.engine.devices.assignment import choose_devices, likeness_for
from scheduler.engine.devices.need import DeviceNeed, merged
from scheduler.engine.fleet import Fleet
from scheduler.engine.shape import Shape


def devices(fleet: Fleet, shape: Shape) -> Iterator[Check]:
    def options(row: int) -> Iterator[Picked]:
        if (uses := choose_devices(fleet, needs, row)) is not None:
            yield {"devices": uses}

    needs = [DeviceNeed(fleet, request) for request in shape.devices]
    for need in needs if len(needs) < 2 else (DeviceNeed(fleet, each) for each in merged(shape.devices)):
        yield from need.checks("devices")
        if need.is_part and need.request.count > 1:
            yield Supply("devices", "count", need.request.count, need.units, f"such parts of {need.label}", need.total)
    if needs:
        shortfall = no_way("devices", "set of devices that meets all of its device requests at once")
        yield Pick(options, shortfall, always=len(needs) == 1, likeness=lambda: likeness_for(fleet, needs))


DEVICES = Rule("devices", devices, {"devices"}, mismatch="without a suitable device", shortage="short of free devices")
