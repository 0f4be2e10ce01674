"""The snapshot that the engine decides on: inventory, and sums of what is booked on it."""

import copy
from collections import OrderedDict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from scheduler.engine.arrays import Ints, Rows, carry_over
from scheduler.engine.devices import DeviceTable
from scheduler.engine.hosts import HostTable
from scheduler.engine.resources import CPUS, MEMORY, Resource
from scheduler.model.books import COLLECTIONS, Booking, Change
from scheduler.model.inventory import Host, Zone
from scheduler.model.workload import Workload

# The lines of `_booked` and `_pending` are the resources and then this one.
_COUNT = 2


class Fleet:
    """Holds sums, not workloads, so its size follows the number of hosts. Not safe for two threads."""

    def __init__(self) -> None:
        self.hosts = HostTable()
        self.devices = DeviceTable(self.hosts)
        # Each mapping is replaced rather than changed, so copies of the fleet can share it.
        self._objects: dict[str, Mapping[str, Any]] = {
            name: {} for name in COLLECTIONS if name not in ("hosts", "workloads")
        }
        self._booked = np.zeros((3, 0), np.int64)
        self._pending = np.zeros((3, 0), np.int64)
        self.version = 0
        self._changed_at = np.zeros(0, np.int64)
        self.rankings: OrderedDict[Any, Any] = OrderedDict()
        """The cache of `scheduler.engine.ranking`. It holds only while inventory stands still."""

    def copy(self) -> "Fleet":
        twin = copy.copy(self)
        twin.devices = self.devices.copy()
        twin._objects = dict(self._objects)
        twin._booked, twin._pending = self._booked.copy(), self._pending.copy()
        twin._changed_at = self._changed_at.copy()
        twin.rankings = OrderedDict()
        return twin

    @property
    def zones(self) -> Mapping[str, Zone]:
        return self._objects["zones"]

    def ids(self, collection: str) -> Sequence[str]:
        return self.hosts.ids if collection == "hosts" else sorted(self._objects[collection])

    def get(self, collection: str, id: str) -> Any:
        return self.hosts.get(id) if collection == "hosts" else self._objects[collection].get(id)

    def booked(self, resource: Resource, rows: Rows) -> Ints:
        """Used and pending together."""
        return self._booked[resource.index][rows]

    def pending(self, resource: Resource, rows: Rows) -> Ints:
        return self._pending[resource.index][rows]

    def free(self, resource: Resource, rows: Rows) -> Ints:
        return self.hosts.column(resource.offered)[rows] - self.booked(resource, rows)

    def workload_count(self, rows: Rows) -> Ints:
        return self._booked[_COUNT][rows]

    def pending_count(self, rows: Rows) -> Ints:
        return self._pending[_COUNT][rows]

    def changed_since(self, version: int) -> Ints:
        return np.flatnonzero(self._changed_at > version)

    def book(self, workload: Workload, *, pending: bool, sign: int = 1) -> None:
        """Add a workload to the sums, or with a sign of -1 take it out again."""
        row = self.hosts.row_of[workload.host]
        cpus, memory = sign * CPUS.wanted(workload), sign * MEMORY.wanted(workload)
        for sums in (self._booked, self._pending) if pending else (self._booked,):
            sums[CPUS.index, row] += cpus
            sums[MEMORY.index, row] += memory
            sums[_COUNT, row] += sign
        self.devices.book(row, workload.devices, sign)
        self.version += 1
        self._changed_at[row] = self.version

    def apply(self, changes: Iterable[Change]) -> None:
        """Take in changes to different objects as one step: the state between them need not make sense."""
        inventory: dict[str, dict[str, Any]] = {}
        arrivals: list[Booking] = []
        for change in changes:
            if change.collection != "workloads":
                inventory.setdefault(change.collection, {})[change.id] = change.after
                continue
            if change.before:
                self.add(change.before, sign=-1)
            if change.after:
                arrivals.append(change.after)
        if inventory:
            self._revise(inventory)
        for booking in arrivals:
            self.add(booking)

    def add(self, booking: Booking, sign: int = 1) -> None:
        self.book(booking.workload, pending=booking.state == "pending", sign=sign)

    def _revise(self, inventory: Mapping[str, Mapping[str, Any]]) -> None:
        self.rankings.clear()
        for collection, changed in inventory.items():
            if collection == "hosts":
                self._revise_hosts(changed)
            else:
                merged = {**self._objects[collection], **changed}
                self._objects[collection] = {id: item for id, item in merged.items() if item}

    def _revise_hosts(self, changed: Mapping[str, Host | None]) -> None:
        self.hosts, origins = self.hosts.revised(changed)
        changed_rows = [row for row in map(self.hosts.find, changed) if row is not None]
        self.devices = self.devices.revised(self.hosts, origins, changed_rows)
        self._booked = carry_over(self._booked, origins)
        self._pending = carry_over(self._pending, origins)
        self._changed_at = carry_over(self._changed_at, origins)
