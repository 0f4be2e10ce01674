"""A request for room."""

from collections.abc import Iterator

from scheduler.model.record import Record
from scheduler.model.units import Amount
from scheduler.model.workload import Shape


class WorkloadRequest(Shape, frozen=True, kw_only=True):
    id: str | None = None
    name: str | None = None
    count: int = 1

    def shape(self) -> Shape:
        return Shape(**{field: getattr(self, field) for field in Shape.__struct_fields__})


class PlacementRequest(Record, frozen=True, kw_only=True):
    id: str
    workloads: tuple[WorkloadRequest, ...]
    policy: str = "balanced"
    best_effort: bool = False
    dry_run: bool = False
    confirm: bool = False
    ttl_seconds: Amount = 1800

    def entries(self) -> Iterator[tuple[WorkloadRequest, list[str]]]:
        """Each entry with the ids of its workloads. One without an id is named after its position."""
        position = 0
        for entry in self.workloads:
            positions = range(position, position + entry.count)
            yield entry, [entry.id] if entry.id else [f"{self.id}-{index}" for index in positions]
            position += entry.count

    def workload_ids(self) -> list[str]:
        return [id for _, ids in self.entries() for id in ids]
