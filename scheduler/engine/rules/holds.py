"""Capacity that is held for later. `scheduler.queueing.holds` works out the limits that these rules apply."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from scheduler.engine.arrays import UNLIMITED, Ints, Rows
from scheduler.engine.checks import Check, Rule, Supply
from scheduler.engine.fleet import Fleet
from scheduler.engine.shape import Shape
from scheduler.model.placement.queue import HoldRule, Kept
from scheduler.model.values.times import tell_time

# A host that is only held is a nearer miss than one that is full.
_DISTANCE = 0.001


def limits(rule: HoldRule, fleet: Fleet, shape: Shape) -> Iterator[Check]:
    def free(most: Ints, rows: Rows) -> Ints:
        return np.maximum(most[rows] - fleet.workload_count(rows), 0)

    for kept in (each for each in shape.kept if each.rule == rule):
        most = np.full(len(fleet.hosts), 0 if kept.most_workloads is None else UNLIMITED)
        for host, count in (kept.most_workloads or {}).items():
            most[fleet.hosts.row_of[host]] = count
        yield Supply(rule, "count", 1, partial(free, most), f"place that is not {_held_for(kept)}", distance=_DISTANCE)


def hold_notes(shape: Shape) -> Iterator[str]:
    for kept in shape.kept:
        unless = f" Work whose run_seconds end by {tell_time(kept.from_ms)} may use it." if kept.from_ms else ""
        yield f"Capacity is {_held_for(kept)}.{unless}"


def _held_for(kept: Kept) -> str:
    holders = ", ".join(kept.holders)
    return f"set aside for {holders} in the queue" if kept.rule == "queue" else f"held by reservation {holders}"


QUEUE = Rule("queue", partial(limits, "queue"), {"kept"}, shortage="set aside for the head of the queue")
CAPACITY_RESERVATION = Rule(
    "capacity_reservation",
    partial(limits, "capacity_reservation"),
    {"kept"},
    shortage="held by a capacity reservation",
    on_resize=True,
)
