"""A bare-metal machine goes to one workload, whole."""

from collections.abc import Iterator

from scheduler.engine.checks import Check, Supply
from scheduler.engine.fleet import Fleet
from scheduler.model.inventory import Host
from scheduler.model.workload import Shape


def is_bare_metal(host: Host) -> bool:
    return host.type == "baremetal"


def one_tenant(fleet: Fleet, shape: Shape) -> Iterator[Check]:
    if shape.host_type == "baremetal":
        yield Supply(
            "occupied",
            "count",
            wanted=1000,
            free=lambda rows: (fleet.workload_count(rows) == 0) * 1000,
            detail="unoccupied machine",
        )
