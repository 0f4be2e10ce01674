"""Of two facts about an object, the newer one stands."""

from collections.abc import Container, Sequence

from msgspec.structs import replace

from scheduler.ledger.unit_of_work import UnitOfWork
from scheduler.model.errors import InvalidError
from scheduler.model.inventory.observation import LAG_MS, FormerState, Observation
from scheduler.model.inventory.source import Keys
from scheduler.model.placement.booking import Booking, Change, Move, Resize, StandbyMove
from scheduler.model.placement.disk_growth import total_mib
from scheduler.model.placement.workload import Workload
from scheduler.store.queries import observations, rollouts

_CLOCK_SKEW_MS = 5 * 60_000


def checked_time(uow: UnitOfWork, observed_at_ms: int) -> int:
    """A time in the future would outrank every later report. It is usually a local time without its offset."""
    if observed_at_ms > uow.transaction.now_ms + _CLOCK_SKEW_MS:
        raise InvalidError({"observed_at": "is in the future; a time without an offset is read as UTC"})
    return min(observed_at_ms, uow.transaction.now_ms)


def preferring_newer(
    uow: UnitOfWork, changes: Sequence[Change], observed_at_ms: int | None
) -> tuple[list[Change], Keys]:
    """The changes that no newer fact overrules, and the objects for which the report was not followed."""
    if observed_at_ms is None:
        suspects = [each for each in changes if _alters_host_or_size(each)]
    else:
        suspects = [each for each in changes if each.before != each.after]
    known = observations.by_keys(uow.transaction, [each[:2] for each in suspects])
    steps = rollouts.steps_in_flight(uow.transaction) if known and observed_at_ms is None else []
    driven, kept = {step.placement for step in steps if step.move}, {}
    for collection, id, before, after in suspects:
        if not (observation := known.get((collection, id))):
            continue
        if observed_at_ms is not None:
            if observation.at_ms > observed_at_ms:
                kept[collection, id] = before
        elif disputed := _disputed(before, after.workload, observation.recent(uow.transaction.now_ms), driven):
            kept[collection, id] = disputed
    return [each._replace(after=kept[each[:2]]) if each[:2] in kept else each for each in changes], set(kept)


def note_observed(uow: UnitOfWork, changes: Sequence[Change], observed_at_ms: int) -> None:
    known = observations.by_keys(uow.transaction, [each[:2] for each in changes if each.before and each.after])
    plain, made = Observation(observed_at_ms), {}
    for collection, id, before, after in changes:
        earlier = known.get((collection, id))
        # An older report that agrees with the ledger does not make what the ledger knows any older.
        if not (earlier and before == after and earlier.at_ms >= observed_at_ms):
            made[collection, id] = replace(earlier, at_ms=observed_at_ms) if earlier else plain
    observations.put(uow.transaction, made, removed={each[:2] for each in changes if not each.after})


def _alters_host_or_size(change: Change) -> bool:
    if not (change.collection == "workloads" and change.before and change.after):
        return False
    old, new = change.before.workload, change.after.workload
    has_less_disk = total_mib(new.disks) < total_mib(old.disks)
    has_other_standby = new.standby_host not in (None, old.standby_host)
    return (
        has_less_disk
        or has_other_standby
        or (old.host, old.cpus, old.memory_mib) != (new.host, new.cpus, new.memory_mib)
    )


def _disputed(
    ours: Booking, reported: Workload, former: Sequence[FormerState], driven: Container[str | None]
) -> Booking | None:
    """If the report shows a state that has just ended, the booking that counts the workload in both states.

    `driven` has the placements of rollouts' moves. A late report would look like the end of a move back to the former
    host, and the present host would be serviced with the workload on it. So such a move waits for its driver's word.
    """
    workload, size = ours.workload, (reported.cpus, reported.memory_mib)
    has_left = reported.host != workload.host
    has_our_size = size == (workload.cpus, workload.memory_mib)

    def is_shown(state: FormerState) -> bool:
        if has_left:
            return state.host == reported.host
        if not any(size) and state.host != reported.host:
            # A workload that was moved while stopped has stopped again. No late report shows it on its new host.
            return False
        return (state.cpus, state.memory_mib) == size and (
            not has_our_size or state.disk_mib == total_mib(reported.disks)
        )

    other_standby = reported.standby_host if reported.standby_host != workload.standby_host and not has_left else None
    shown_standbys = [state for state in former if other_standby and state.standby_host == other_standby]
    if not ((shown := list(filter(is_shown, former))) or shown_standbys):
        return None
    if ours.change and not ours.change.is_dispute:
        # A booking has one change at a time. Unless the report completes the reserved one, it is passed over.
        return None if ours.change.is_done(reported) and ours.change.placement not in driven else ours
    expires_at_ms = (shown or shown_standbys)[-1].ended_at_ms + LAG_MS
    if other_standby and not shown:
        parts = {part: getattr(reported, f"standby_{part}") for part in ("devices", "disks", "volumes", "numa")}
        return replace(ours, change=StandbyMove(placement="", expires_at_ms=expires_at_ms, host=other_standby, **parts))
    resize = Resize(placement="", expires_at_ms=expires_at_ms, cpus=size[0], memory_mib=size[1])
    if not has_left:
        return replace(ours, change=resize)
    here, there = ({disk.storage for disk in each.disks} for each in (workload, reported))
    move = Move(
        placement="",
        expires_at_ms=expires_at_ms,
        host=reported.host,
        devices=reported.devices,
        nics=reported.nics,
        volumes=reported.volumes,
        numa=reported.numa,
        new_disks=tuple(disk for disk in reported.disks if disk.storage not in here),
        left_storages=tuple(dict.fromkeys(disk.storage for disk in workload.disks if disk.storage not in there)),
        resize=None if has_our_size else resize,
    )
    return replace(ours, change=move)
