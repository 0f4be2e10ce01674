"""An example of a rule and a score from another package. Both read labels that a facilities system keeps current."""

from collections.abc import Iterator

from scheduler.engine.checks import Check, Match
from scheduler.engine.domains import label_values
from scheduler.engine.fleet import Fleet
from scheduler.engine.scores.rating import Rating
from scheduler.engine.shape import Shape


def power(fleet: Fleet, shape: Shape) -> Iterator[Check]:
    """A workload labelled `watts` needs a host with at least that in `watts_free`."""
    if watts := _number(shape.labels.get("watts"), otherwise=0):
        suits = label_values(fleet, "hosts", "watts_free").where(lambda free: _number(free, otherwise=0) >= watts)
        yield Match("power", suits, lambda row: f"has no {watts} W to spare")


def cool_host(fleet: Fleet, shape: Shape) -> Rating:
    """1 for an inlet of 15 degrees, and 0 for one of 35."""
    inlets = label_values(fleet, "hosts", "inlet_celsius")
    coolness = inlets.measure(lambda celsius: (35 - _number(celsius, otherwise=35)) / 20)
    return lambda rows: coolness[rows]


def _number(label: str | None, *, otherwise: int) -> int:
    return int(label) if label and label.isdecimal() else otherwise
