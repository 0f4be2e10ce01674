"""`counters`: named amounts that a host has and its workloads use up, such as bytes of scratch space."""

from collections.abc import Iterator

from scheduler.engine.arrays import Ints, Rows
from scheduler.engine.checks import Check, Rule, Supply
from scheduler.engine.fleet import Fleet, host_amounts
from scheduler.engine.shape import Shape
from scheduler.model.inventory.objects import Host


def counters(fleet: Fleet, shape: Shape) -> Iterator[Check]:
    return (_enough(fleet, name, amount) for name, amount in shape.counters.items() if amount)


def _enough(fleet: Fleet, name: str, amount: int) -> Supply:
    totals = fleet.derived(host_amounts, _total, name)

    def free(rows: Rows) -> Ints:
        return totals[rows] - fleet.counters.column(name, fleet.hosts)[rows]

    return Supply("counters", "count", amount, free, name, lambda row: {"total": totals.item(row)})


def _total(host: Host, name: str) -> int:
    return host.counters.get(name, 0)


COUNTERS = Rule("counters", counters, {"counters"}, shortage="short of a counted resource")
