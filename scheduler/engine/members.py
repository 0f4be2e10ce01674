"""Things of which a host has several, such as devices, laid out in one flat array."""

from collections.abc import Callable, Hashable, Sequence
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from scheduler.engine.arrays import Bools, Ints, Rows, spans
from scheduler.engine.hosts import HostTable
from scheduler.model.inventory import Host

M = TypeVar("M", bound=Hashable)


class Selection(NamedTuple):
    """The members of some hosts."""

    indexes: Rows
    owners: Ints
    """For each member, its host's position among those asked for."""
    hosts: int


class Members(Generic[M]):
    """Every host's members, host after host. Hosts with equal lists share the work of reading them."""

    def __init__(self, hosts: HostTable, read: Callable[[Host], tuple[M, ...]]) -> None:
        profiles = hosts.facet(read)
        lengths = np.array([len(profile) for profile in profiles.values], np.int64)
        code_of: dict[M, int] = {}
        codes = [code_of.setdefault(member, len(code_of)) for each in profiles.values for member in each]

        self.counts: Ints = lengths[profiles.codes]
        self.starts: Ints = np.cumsum(self.counts) - self.counts
        self.owners: Ints = np.repeat(np.arange(len(hosts)), self.counts)
        self.distinct: Sequence[M] = list(code_of)
        self.codes: Ints = np.array(codes, np.int64)[spans((np.cumsum(lengths) - lengths)[profiles.codes], self.counts)]

    def __len__(self) -> int:
        return len(self.codes)

    def column(self, read: Callable[[M], int]) -> Ints:
        return np.fromiter(map(read, self.distinct), np.int64, len(self.distinct))[self.codes]

    def where(self, holds: Callable[[M], bool]) -> Bools:
        return np.fromiter(map(holds, self.distinct), np.bool_, len(self.distinct))[self.codes]

    def any_per_host(self, flags: Bools) -> Bools:
        found = np.zeros(len(self.counts), np.bool_)
        found[self.owners[flags]] = True
        return found

    def of_host(self, row: int) -> slice:
        start = int(self.starts[row])
        return slice(start, start + int(self.counts[row]))

    def of(self, rows: Rows) -> Selection:
        counts = self.counts[rows]
        if len(counts) == 1:
            start, count = int(self.starts[rows][0]), int(counts[0])
            return Selection(slice(start, start + count), np.zeros(count, np.int64), 1)
        if isinstance(rows, slice):
            return Selection(rows, self.owners, len(counts))
        owners = np.repeat(np.arange(len(counts)), counts)
        return Selection(spans(self.starts[rows], counts), owners, len(counts))
