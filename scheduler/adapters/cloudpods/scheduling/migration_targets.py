"""The capacity that is reserved on the target of a migration, or of a new standby, and how that reservation ends.

The region never says that a migration has ended. That is read from the guest: it arrives, it is gone, or its status
says so.
"""

from collections.abc import Collection, Sequence

from msgspec.structs import replace

from scheduler.adapters.cloudpods.conventions import SOURCE, STATUS
from scheduler.adapters.cloudpods.scheduling.provisioning import is_provisioning
from scheduler.adapters.cloudpods.scheduling.sessions import MigrationTarget, find_session, save_session
from scheduler.adapters.cloudpods.translation.request import Request, is_migration
from scheduler.engine.fleet import Fleet
from scheduler.engine.placement import place
from scheduler.managers.commands import Edit
from scheduler.model.placement.booking import Booking, Change, Move
from scheduler.model.placement.decision import Decision
from scheduler.model.placement.request import PlacementRequest, WorkloadRequest
from scheduler.model.placement.workload import Workload

# A guest that is back in one of these is no longer migrating, even if no reading caught its status of failure.
_AT_REST = ("running", "ready", "suspend", "recycled", "converted")


def release_earlier(edit: Edit, request: Request) -> None:
    """The region runs one migration of a guest at a time, so a new request shows that the last one has ended."""
    earlier = _targets_of(edit, request.get("guest_ids", ())) if is_migration(request) else {}
    edit.release(each for each in earlier.values() if each.workload.project == request["project_id"])


def within_reserved_move(edit: Edit, request: Request, wanted: WorkloadRequest) -> tuple[Fleet, Decision] | None:
    """For a guest whose move a rollout or a plan has reserved: the answer on that target, which reserves no more.

    A second reservation would need the capacity twice, and would find the guest's slot in its group taken.
    """
    ids = request.get("guest_ids", ()) if is_migration(request) and request["count"] == 1 else ()
    guest = next(iter(edit.workloads(ids[:1]).values()), None)
    if not (guest and guest.pending_placement and isinstance(move := guest.change, Move)):
        return None
    if guest.workload.project != request["project_id"] or move.host not in (wanted.hosts or [move.host]):
        return None
    fleet = edit.fleet.copy()
    fleet.apply([Change("workloads", guest.id, guest, guest.lapsed())])
    on_target = replace(wanted, id=MigrationTarget(guest.id).workload_id, hosts=(move.host,))
    if not request.get("live_migrate"):
        # The region asks for a stopped guest's full size. The move holds as much of that as the guest counts for.
        on_target = replace(on_target, cpus=0, memory_mib=0)
    decision = place(fleet, PlacementRequest(id=request["session_id"], workloads=(on_target,)), {}).decision
    return None if decision.refusal else (fleet, decision)


def release_reached(edit: Edit, reports: Sequence[Change]) -> None:
    """A guest that has arrived counts in place of its target, so that the host is never charged for both."""
    guests = {change.id: change.after.workload for change in reports}
    changes = []
    for id, target in _targets_of(edit, list(guests)).items():
        if target.workload.host in (guests[id].host, guests[id].standby_host):
            rest = _not_yet_taken(target.workload, guests[id])
            changes.append(Change("workloads", target.id, target, rest and replace(target, workload=rest)))
    edit.amend([change for change in changes if change.before != change.after])


def watch(edit: Edit, request: Request) -> None:
    """Has the guest read again, since the status that the ledger has of it is from before the request."""
    if is_migration(request):
        edit.mark_stale(SOURCE, request["host_id"], request["session_id"])


def release_abandoned(edit: Edit, unread: Collection[str | None]) -> None:
    """After a reading of the region. The `unread` sessions still wait for a later one, and are left alone."""
    pending = filter(None, (MigrationTarget.parse(each.id) for each in edit.pending()))
    if not (targets := _targets_of(edit, [each.guest_id for each in pending])):
        return
    guests = edit.workloads(list(targets))
    for id, target in targets.items():
        if target.placement in unread or not (found := find_session(edit, target.placement or "")):
            continue
        placement, session = found
        status = guests[id].workload.labels.get(STATUS, "") if id in guests else None
        if status is None or status.endswith(("_fail", "_failed")) or (status in _AT_REST and session.has_started):
            edit.release([target])
        elif status not in _AT_REST and not session.has_started:
            save_session(edit, placement, replace(session, has_started=True))


def _targets_of(edit: Edit, guest_ids: Sequence[str]) -> dict[str, Booking]:
    """By guest."""
    guest_of = {MigrationTarget(id).workload_id: id for id in guest_ids}
    return {
        guest_of[id]: each
        for id, each in edit.workloads(list(guest_of)).items()
        if each.state == "pending" and find_session(edit, each.placement or "")
    }


def _not_yet_taken(target: Workload, guest: Workload) -> Workload | None:
    """The region gives a standby its host first and its disks afterwards. Until then the disks stay reserved."""
    disks = tuple(disk for disk in target.disks if not disk.existing)
    if target.host == guest.host or not is_provisioning(guest) or len(guest.standby_disks) >= len(disks):
        return None
    return Workload(
        id=target.id,
        host=target.host,
        name=target.name,
        project=target.project,
        domain=target.domain,
        disks=disks,
        placeholder="target",
        source=None,
    )
