"""The arithmetic of CPUs and memory, in millicores and MiB."""

from collections.abc import Callable
from dataclasses import dataclass

from scheduler.model.inventory import Host
from scheduler.model.shortfall import Unit
from scheduler.model.units import Amount, from_milli, to_milli
from scheduler.model.workload import Constraints


@dataclass(frozen=True, eq=False)
class Resource:
    name: str
    field: str
    index: int
    """Its line in the fleet's arrays."""
    unit: Unit
    wanted: Callable[[Constraints], int]
    physical: Callable[[Host], int]
    reserved: Callable[[Host], int]
    held: Callable[[Host], int]
    device_held: Callable[[Host], int]
    configured_ratio: Callable[[Host], Amount]

    def ratio(self, host: Host) -> Amount:
        """As configured. On a measured host that is a ceiling, and so are `total` and `offered`."""
        # A tenant gets the machine itself, so there is nobody to share it with.
        return 1 if host.type == "baremetal" else self.configured_ratio(host)

    def allocatable(self, host: Host) -> int:
        return max(self.physical(host) - self.reserved(host), 0)

    def total(self, host: Host) -> int:
        return self.allocatable(host) * to_milli(self.ratio(host)) // 1000

    def offered(self, host: Host) -> int:
        return self.total(host) - self.held(host)

    def offered_without_report(self, host: Host) -> int:
        if host.overcommit == "fixed":
            return self.offered(host)
        return min(self.total(host), self.allocatable(host)) - self.held(host)


CPUS = Resource(
    name="cpus",
    field="cpus",
    index=0,
    unit="cpus",
    wanted=lambda workload: to_milli(workload.cpus),
    physical=lambda host: to_milli(host.cpus),
    reserved=lambda host: to_milli(host.reserved_cpus),
    held=lambda host: to_milli(host.held_cpus),
    device_held=lambda host: to_milli(host.device_held_cpus),
    configured_ratio=lambda host: host.cpu_ratio,
)
MEMORY = Resource(
    name="memory",
    field="memory_mib",
    index=1,
    unit="mib",
    wanted=lambda workload: workload.memory_mib,
    physical=lambda host: host.memory_mib,
    reserved=lambda host: host.reserved_memory_mib,
    held=lambda host: host.held_memory_mib,
    device_held=lambda host: host.device_held_memory_mib,
    configured_ratio=lambda host: host.memory_ratio,
)
RESOURCES = (CPUS, MEMORY)


def in_user_units(unit: Unit, amount: int) -> Amount:
    return from_milli(amount) if unit in ("cpus", "devices") else amount
