"""The types of the replies about use and recommendations."""

from typing import TypedDict


class UsageReceipt(TypedDict):
    accepted: int
    too_old: int
    evicted: int


class _Reclaimable(TypedDict):
    reclaimable_cpus: float
    reclaimable_memory_mib: int


class Recommendation(_Reclaimable):
    namespace: str
    workload: str
    container: str
    cpus: float | None
    memory_mib: int | None
    peak_cpus: float | None
    peak_memory_mib: int | None
    limit_cpus: float | None
    limit_memory_mib: int | None
    samples: int
    cpu_level: int
    memory_level: int
    request_cpus: float | None
    request_memory_mib: int | None
    copies: int
    seen_at: str


class Recommendations(_Reclaimable):
    """A page, with the sums over all pages."""

    items: list[Recommendation]
    total: int


class Bin(TypedDict):
    low: float
    high: float
    count: int


class Bins(TypedDict):
    cpus: list[Bin]
    memory_mib: list[Bin]


class UsageHistograms(Recommendation):
    ordinary: Bins
    measured: Bins
