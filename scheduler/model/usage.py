"""What containers were seen to use, and what they should therefore ask for."""

from typing import NamedTuple

from scheduler.model.record import Record

MEASURED_LABEL = "region-scheduler/measured"
"""On a pod, "true" says that it runs with CPU to spare, so that its samples are kept apart."""

BYTES_PER_MIB = 2**20


class UsageKey(NamedTuple):
    """Take `workload` from `advice.workload_names`, whether the key is to be stored or looked up."""

    namespace: str
    workload: str
    container: str


class Recommendation(Record, frozen=True, kw_only=True):
    """With no buffer and no cap. An amount is None if it was never sampled, or is too small to go by."""

    millicores: int | None = None
    memory_bytes: int | None = None
    peak_millicores: int | None = None
    peak_memory_bytes: int | None = None
    samples: int = 0
    cpu_level: int = 0
    """Of escalation, after throttling."""
    memory_level: int = 0
    """Of escalation, after OOM kills."""
