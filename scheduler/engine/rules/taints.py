"""A tainted host takes only the workloads that tolerate each of its taints."""

from collections.abc import Iterator
from operator import attrgetter

from scheduler.engine.checks import Check, Match
from scheduler.engine.fleet import Fleet
from scheduler.engine.shape import Shape
from scheduler.model.inventory import Taint
from scheduler.model.parts import Toleration

_taints_of = attrgetter("taints")


def taints(fleet: Fleet, shape: Shape) -> Iterator[Check]:
    def untolerated(present: tuple[Taint, ...]) -> list[Taint]:
        return [taint for taint in present if not any(tolerates(each, taint) for each in shape.tolerations)]

    def describe(row: int) -> str:
        taint = untolerated(facet.of(row))[0]
        return f"has the taint {taint.key}{f'={taint.value}' if taint.value else ''}, which is not tolerated"

    facet = fleet.hosts.facet(_taints_of)
    if any(facet.values):
        yield Match("taints", facet.where(lambda present: not untolerated(present)), describe)


def tolerates(toleration: Toleration, taint: Taint) -> bool:
    return (
        toleration.key in (None, taint.key)
        and toleration.value in (None, taint.value)
        and toleration.effect in (None, taint.effect)
    )
