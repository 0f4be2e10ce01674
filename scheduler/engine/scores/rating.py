"""The form of a score."""

from collections.abc import Callable

from scheduler.engine.arrays import Floats, Rows
from scheduler.engine.fleet import Fleet
from scheduler.engine.shape import Shape

Rating = Callable[[Rows], Floats]
Score = Callable[[Fleet, Shape], Rating | None]


def for_shared_hosts(score: Score) -> Score:
    """Keeps a score away from bare metal, where load means nothing and the smallest machine wins."""
    return lambda fleet, shape: None if shape.host_type == "baremetal" else score(fleet, shape)
