"""The three kinds of check that a rule is made of.

A rule is a function of a fleet and a shape that yields checks. It runs once for a shape, so work that depends
only on the request belongs in the rule, and the checks' functions only read arrays.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np

from scheduler.engine.arrays import Bools, Ints, Rows, only
from scheduler.engine.fleet import Fleet
from scheduler.engine.resources import in_user_units
from scheduler.model.shortfall import Shortfall, Unit, Usage
from scheduler.model.workload import Shape


@dataclass(frozen=True, slots=True)
class Match:
    """Which hosts are of the right kind. It may read inventory, but not what is booked."""

    rule: str
    suits: Bools
    describe: Callable[[int], str]
    """What is wrong with the host in this row."""

    def shortfall(self, row: int) -> Shortfall:
        return Shortfall(rule=self.rule, detail=self.describe(row))


@dataclass(frozen=True, slots=True)
class Supply:
    """A quantity of which each workload takes `wanted`. Decision and explanation both read `free`."""

    rule: str
    unit: Unit
    wanted: int
    free: Callable[[Rows], Ints]
    detail: str | None = None
    usage: Callable[[int], Usage] | None = None

    def copies(self, rows: Rows) -> Ints:
        return np.maximum(self.free(rows), 0) // self.wanted

    def shortfall(self, row: int) -> Shortfall:
        arithmetic = msgspec.structs.asdict(self.usage(row)) if self.usage else {}
        arithmetic["free"] = in_user_units(self.unit, self.free(only(row)).item())
        wanted = in_user_units(self.unit, self.wanted)
        return Shortfall(rule=self.rule, detail=self.detail, unit=self.unit, wanted=wanted, **arithmetic)


@dataclass(frozen=True, slots=True)
class Pick:
    """Chooses the exact things on one host, as fields of the assignment, or says why it cannot.

    It is asked only of hosts that pass every other check, best first, so it may be as slow as exact fitting is.
    """

    rule: str
    choose: Callable[[int], Mapping[str, Any] | Shortfall]


Check = Match | Supply | Pick
Rule = Callable[[Fleet, Shape], Iterable[Check]]
