"""A host's NUMA nodes, and what workloads hold of them. Sets of CPUs are text, as Linux writes them: `0-7,16`."""

from scheduler.model.record import Record


class HugePages(Record, frozen=True, kw_only=True):
    size_kib: int
    count: int

    @property
    def mib(self) -> int:
        return self.size_kib * self.count // 1024


class NumaNode(Record, frozen=True, kw_only=True):
    id: int
    cpus: str
    memory_mib: int
    """With its huge pages."""
    siblings: tuple[str, ...] = ()
    """The threads of each core."""
    distances: tuple[int, ...] = ()
    """To each of the host's nodes, in the order in which it lists them."""
    huge_pages: tuple[HugePages, ...] = ()
