"""What inventory says about the hosts, a row each, with columns derived on demand."""

from bisect import bisect_left
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Generic, TypeVar, cast

import numpy as np

from scheduler.engine.arrays import Bools, Floats, Ints, carry_over
from scheduler.model.inventory import Host

V = TypeVar("V", bound=Hashable)
T = TypeVar("T")

# Requests choose some columns (a label's key, for one), so their number needs a bound.
_MAX_DERIVED = 512


@dataclass(frozen=True)
class Facet(Generic[V]):
    """A property that many hosts have in common, so that a question about it is asked once for each value."""

    values: Sequence[V]
    codes: Ints
    """For each host, the index of its value."""

    def where(self, holds: Callable[[V], bool]) -> Bools:
        return np.fromiter(map(holds, self.values), np.bool_, len(self.values))[self.codes]

    def measure(self, amount: Callable[[V], float]) -> Floats:
        return np.fromiter(map(amount, self.values), np.float64, len(self.values))[self.codes]

    def revised(self, origins: Ints, rows: list[int], values: Sequence[V]) -> "Facet[V]":
        code_of = {value: code for code, value in enumerate(self.values)}
        codes = carry_over(self.codes, origins)
        codes[rows] = [code_of.setdefault(value, len(code_of)) for value in values]
        # Values that no host has any more are dropped, or they would pile up as hosts come and go.
        in_use = np.bincount(codes, minlength=len(code_of)) > 0
        kept = [value for value, used in zip(code_of, in_use, strict=True) if used]
        return Facet(kept, (np.cumsum(in_use) - 1)[codes])


class HostTable:
    """Hosts in order of id, so that the first of equal scores is the lowest id.

    A table never changes, so copies of a fleet share it. Its successor takes over the columns that were
    asked for, and reads only the hosts that changed.
    """

    def __init__(self, hosts: Sequence[Host] = (), ids: Sequence[str] = ()) -> None:
        self._hosts = hosts
        self.ids = ids
        self._columns: dict[Callable[[Host], int], Ints] = {}
        self._facets: dict[tuple[Any, ...], Facet[Any]] = {}
        self._derived: dict[tuple[Any, ...], Any] = {}

    def __len__(self) -> int:
        return len(self._hosts)

    def __getitem__(self, row: int) -> Host:
        return self._hosts[row]

    @cached_property
    def row_of(self) -> Mapping[str, int]:
        return dict(zip(self.ids, range(len(self)), strict=True))

    def find(self, id: str) -> int | None:
        """As `row_of`, without the cost of building it for a table that the next write replaces."""
        row = bisect_left(self.ids, id)
        return row if row < len(self) and self.ids[row] == id else None

    def get(self, id: str) -> Host | None:
        row = self.find(id)
        return None if row is None else self._hosts[row]

    def column(self, read: Callable[[Host], int]) -> Ints:
        """`read(host)` for every host. `read` is the column's key, so it must be a lasting function."""
        column = self._columns.get(read)
        if column is None:
            column = self._columns[read] = np.fromiter(map(read, self._hosts), np.int64, len(self))
        return column

    def facet(self, read: Callable[..., V], *arguments: Hashable) -> Facet[V]:
        """`read(host, *arguments)` for every host, for values that repeat."""

        def build() -> Facet[V]:
            code_of: dict[V, int] = {}
            codes = [code_of.setdefault(read(host, *arguments), len(code_of)) for host in self._hosts]
            return Facet(list(code_of), np.array(codes, np.int64))

        return _remember(self._facets, (read, *arguments), build)

    def derived(self, build: Callable[..., T], *arguments: Hashable) -> T:
        """`build(table, *arguments)`, remembered until a host changes."""
        return _remember(self._derived, (build, *arguments), lambda: build(self, *arguments))

    def revised(self, changed: Mapping[str, Host | None]) -> tuple["HostTable", Ints]:
        """The table with these hosts put or removed, and for each of its rows the old row or -1."""
        hosts: list[Host] = []
        ids: list[str] = []
        origins = np.full(len(self) + len(changed), -1)
        changed_rows: list[int] = []

        def keep(start: int, stop: int) -> None:
            origins[len(ids) : len(ids) + stop - start] = np.arange(start, stop)
            hosts.extend(self._hosts[start:stop])
            ids.extend(self.ids[start:stop])

        next_row = 0
        for id, host in sorted(changed.items()):
            row = bisect_left(self.ids, id, next_row)
            keep(next_row, row)
            existed = row < len(self) and self.ids[row] == id
            next_row = row + existed
            if host:
                origins[len(ids)] = row if existed else -1
                changed_rows.append(len(ids))
                hosts.append(host)
                ids.append(id)
        keep(next_row, len(self))
        origins = origins[: len(ids)]

        table = HostTable(hosts, ids)
        # Listed first, because a reader of this table may add a column meanwhile.
        for read, column in list(self._columns.items()):
            table._columns[read] = carry_over(column, origins)
            table._columns[read][changed_rows] = [read(hosts[row]) for row in changed_rows]
        for key, facet in list(self._facets.items()):
            values = [key[0](hosts[row], *key[1:]) for row in changed_rows]
            table._facets[key] = facet.revised(origins, changed_rows, values)
        return table, origins


def _remember(memory: dict[tuple[Any, ...], Any], key: tuple[Any, ...], build: Callable[[], T]) -> T:
    value = memory.get(key)
    if value is None:
        if len(memory) >= _MAX_DERIVED:
            memory.clear()
        value = memory[key] = build()
    return cast(T, value)
