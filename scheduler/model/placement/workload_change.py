"""A move or a resize as callers are told of it: which workload, from where to where, and from what size to what."""

from typing import Annotated, Literal

from scheduler.model.fields import Spec
from scheduler.model.inventory.numa import HugePages
from scheduler.model.placement.request import WorkloadRequest
from scheduler.model.placement.workload import Workload
from scheduler.model.record import Record
from scheduler.model.values.units import Amount


class Size(Record, frozen=True, kw_only=True):
    cpus: Amount | None = None
    memory_mib: int | None = None
    disks_mib: Annotated[tuple[int, ...] | None, Spec("Of each disk, if the resize lists disks.")] = None
    huge_pages: Annotated[HugePages | None, Spec("If the resize states them.")] = None


class WorkloadChange(Record, frozen=True, kw_only=True):
    workload: str
    name: Annotated[str | None, Spec("The workload's, if it has one.")] = None
    kind: Annotated[
        Literal["move", "resize", "standby_move"],
        Spec("What was asked for. A resize that relocates is a `resize`. A `standby_move` has the standby's hosts."),
    ]
    migrates: Annotated[bool, Spec("Whether the caller has to move the workload itself to `to_host`.")]
    from_host: str | None
    to_host: Annotated[str | None, Spec("Null if it found no host.")]
    from_size: Annotated[Size | None, Spec("Of a resize.")] = None
    to_size: Annotated[Size | None, Spec("Of a resize.")] = None


def size_before(workload: Workload, resize: WorkloadRequest) -> Size:
    disks_mib = tuple(disk.size_mib for disk in workload.disks) if resize.disks else None
    return Size(
        cpus=workload.cpus,
        memory_mib=workload.memory_mib,
        disks_mib=disks_mib,
        huge_pages=resize.huge_pages and workload.huge_pages,
    )


def size_after(before: Size, resize: WorkloadRequest) -> Size:
    sizes = {field: getattr(before if field in resize.keeps else resize, field) for field in ("cpus", "memory_mib")}
    return Size(**sizes, disks_mib=tuple(disk.size_mib for disk in resize.disks) or None, huge_pages=resize.huge_pages)
