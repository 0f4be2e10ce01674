"""What binds a host to the one that a workload is on: for a move, and for a standby."""

from collections.abc import Iterator

import numpy as np

from scheduler.engine.checks import Check, Match
from scheduler.engine.domains import domains, label_values
from scheduler.engine.fleet import Fleet
from scheduler.engine.rules.identity import arch_of
from scheduler.engine.shape import Shape
from scheduler.engine.table import Facet


def unmodelled(fleet: Fleet, shape: Shape) -> Iterator[Check]:
    if shape.unmodelled and shape.role == "move":
        wording = f"is not known to meet the workload's {', '.join(shape.unmodelled)}"
        yield Match("unmodelled", np.zeros(len(fleet.hosts), np.bool_), lambda row: wording)


def live_migration(fleet: Fleet, shape: Shape) -> Iterator[Check]:
    if shape.origin:
        origin = fleet.hosts.row_of[shape.origin]
        if shape.same_arch:
            yield _same_as(origin, "arch", fleet.hosts.facet(arch_of))
        for key in shape.same_labels:
            yield _same_as(origin, key, fleet.derived(label_values, "hosts", key))


def _same_as(origin: int, key: str, facet: Facet[str | None]) -> Match:
    def shown(row: int) -> str:
        return facet.of(row) or "none"

    suits = facet.codes == facet.codes[origin]
    return Match("live_migration", suits, lambda row: f"has {key} {shown(row)}, and the source {shown(origin)}", key)


def standby_distance(fleet: Fleet, shape: Shape) -> Iterator[Check]:
    if not shape.standby and not shape.apart_from:
        return
    key = shape.standby_domain
    by = fleet.derived(domains, key)
    if None in by.code_of:
        yield Match("standby", by.codes != by.code_of[None], lambda row: f"does not say which {key} it is in")
    if shape.apart_from:
        suits = by.codes != by.codes[fleet.hosts.row_of[shape.apart_from]]
        yield Match("standby", suits, lambda row: f"would put the workload and its standby in one {key}")
