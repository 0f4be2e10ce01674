"""`attachments`: a host must reach the workload's outside volumes, and have room to attach them."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from scheduler.engine.arrays import UNLIMITED, Ints, Rows
from scheduler.engine.checks import Check, Match, Rule, Supply, Watch
from scheduler.engine.fleet import Fleet
from scheduler.engine.rules.alternatives import hosts_meeting
from scheduler.engine.shape import Shape
from scheduler.model.inventory.objects import Host
from scheduler.model.placement.parts import AttachedVolume


def attachments(fleet: Fleet, shape: Shape) -> Iterator[Check]:
    by_driver = defaultdict[str, list[AttachedVolume]](list)
    for volume in shape.attachments:
        if volume.any_of is not None:
            yield _reach(fleet, volume)
        # A workload that moves is itself the volume's one user.
        if volume.exclusive and shape.role == "new":
            yield from _sole_use(fleet, volume)
        if volume.driver:
            by_driver[volume.driver].append(volume)
    for driver, volumes in by_driver.items():
        yield _room(fleet, driver, volumes)


def _reach(fleet: Fleet, volume: AttachedVolume) -> Match:
    suits = np.zeros(len(fleet.hosts), np.bool_)
    for each in volume.any_of or ():
        suits |= hosts_meeting(fleet, each)
    return Match("attachments", suits, lambda row: f"cannot reach volume {volume.id}", volume.id)


def _sole_use(fleet: Fleet, volume: AttachedVolume) -> Iterator[Check]:
    def is_unused() -> bool:
        return not fleet.attachments.users.by_host(volume.id)

    def free(rows: Rows) -> Ints:
        return np.full_like(fleet.workload_count(rows), is_unused())

    yield Watch(is_unused)
    yield Supply("attachments", "count", 1, free, f"sole use of volume {volume.id}", is_countable=False)


def _room(fleet: Fleet, driver: str, volumes: Sequence[AttachedVolume]) -> Supply:
    """A volume that the host has attached already needs no room, even on a host that is over its limit."""
    most = fleet.derived(_limits, driver)

    def free(rows: Rows) -> Ints:
        counts = fleet.attachments
        spare: Ints = np.maximum(most[rows] - counts.by_driver.column(driver, fleet.hosts)[rows], 0)
        for volume in volumes:
            if counts.users.by_host(volume.id):
                spare = spare + (counts.users.column(volume.id, fleet.hosts)[rows] > 0)
        return np.minimum(spare, UNLIMITED)

    def copies(rows: Rows) -> Ints:
        return np.where(free(rows) >= len(volumes), UNLIMITED, 0)

    def arithmetic(row: int) -> dict[str, int]:
        return {"total": most.item(row)}

    return Supply("attachments", "count", len(volumes), free, f"attachments of {driver}", arithmetic, copies)


def _limits(fleet: Fleet, driver: str) -> Ints:
    facet = fleet.hosts.facet(_limit, driver)
    return np.array(facet.values, np.int64)[facet.codes]


def _limit(host: Host, driver: str) -> int:
    return host.max_attachments.get(driver, UNLIMITED)


ATTACHMENTS = Rule(
    "attachments",
    attachments,
    {"attachments", "role"},
    mismatch="out of reach of a volume",
    shortage="unable to attach a volume",
)
