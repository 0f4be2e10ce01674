"""What workloads really use, as their hosts report it."""

from collections.abc import Sequence
from typing import NamedTuple

from scheduler.model.units import Amount


class WorkloadLoad(NamedTuple):
    id: str
    cpus: Amount
    memory_mib: Amount


class LoadReport(NamedTuple):
    host: str
    workloads: Sequence[WorkloadLoad]
    at_ms: int | None = None
    """When it was measured. By default, when it is received."""
