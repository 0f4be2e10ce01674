"""Two projects that share the two small bare-metal machines that the demo's services leave free."""

import re

from scheduler.api.schemas.inventory import InventorySchema
from scheduler.api.schemas.placements import PlacementRequestSchema
from scheduler.demo.region import GIB
from scheduler.managers.scheduler import SchedulerManager
from scheduler.model.page import Window
from scheduler.model.placement.booking import WorkloadFilter
from scheduler.model.placement.queue import CapacityReservation
from scheduler.model.values import limits
from scheduler.model.values.times import iso_time, ms_of

_HOUR_SECONDS = 3600
# A job ends this long before its time, so that it is not shown as overrunning until the demo next advances.
_EARLY_MS = 120_000
_MACHINE = {"cpus": 32, "memory_mib": 96 * GIB, "host_type": "baremetal", "boot_mode": "bios"}
_QUOTAS = [
    {"id": "genomics", "project": "genomics", "guaranteed": {"cpus": 64}, "weight": 3},
    {"id": "render", "project": "render", "guaranteed": {"cpus": 32}, "weight": 2},
]

# Each job: its project, its machines and its hours.
_JOBS = {
    "trailer": ("render", 1, 3),
    # It needs both machines, so it is the head of the line until `trailer` ends.
    "assembly": ("genomics", 2, 4),
    "feature": ("render", 1, 5),
    "annotation": ("genomics", 1, 6),
    # It ends before the head can start, so it goes ahead of all three.
    "alignment": ("genomics", 1, 1),
}
_RUN_ID = re.compile(f"({'|'.join(_JOBS)})(?:-run([0-9]+))?")


def start_queue(manager: SchedulerManager) -> None:
    manager.data.apply(InventorySchema().load({"quotas": _QUOTAS}))
    _reserve_premiere(manager)
    for job in _JOBS:
        _submit(manager, job, id=job)


def replace_finished_jobs(manager: SchedulerManager) -> None:
    """Each job that ends is submitted again, so the queue keeps its length. The id makes a repeat harmless."""
    due_ms = manager.snapshot.copy().now_ms + _EARLY_MS
    running = manager.data.list_workloads(WorkloadFilter(state="confirmed"), Window(limits.PAGE_SIZE)).items
    due = {each.placement or "" for each in running if each.workload.ends_at and ms_of(each.workload.ends_at) <= due_ms}
    for run in filter(None, map(_RUN_ID.fullmatch, sorted(due))):
        _submit(manager, run[1], id=f"{run[1]}-run{int(run[2] or 1) + 1}")
        manager.expire.release_placement(run[0])


def renew_reservation(manager: SchedulerManager) -> None:
    premiere = manager.candidates.get_item("capacity_reservations", "premiere").item
    assert isinstance(premiere, CapacityReservation)
    if premiere.ends_at and ms_of(premiere.ends_at) <= manager.snapshot.copy().now_ms:
        _reserve_premiere(manager)


def _reserve_premiere(manager: SchedulerManager) -> None:
    now_ms = manager.snapshot.copy().now_ms
    starts_at, ends_at = (iso_time(now_ms + hours * _HOUR_SECONDS * 1000) for hours in (14, 22))
    premiere = {"id": "premiere", "project": "render", "workloads": [_MACHINE], "starts_at": starts_at}
    manager.data.apply(InventorySchema().load({"capacity_reservations": [premiere | {"ends_at": ends_at}]}))


def _submit(manager: SchedulerManager, job: str, id: str) -> None:
    project, machines, hours = _JOBS[job]
    times = {"run_seconds": hours * _HOUR_SECONDS, "queue_seconds": 7 * 24 * _HOUR_SECONDS}
    workload = {**_MACHINE, "count": machines, "project": project}
    request = {"id": id, "workloads": [workload], "confirm": True, "gang": machines > 1, **times}
    manager.tasks.place(PlacementRequestSchema().load(request))
