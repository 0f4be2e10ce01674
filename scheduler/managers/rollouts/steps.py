"""How steps start and end: on a driver's word, or because the ledger shows that they have."""

from msgspec.structs import replace

from scheduler.managers.replacements import moves_by_replacement, shorten_wait
from scheduler.managers.rollouts.progress import Progress
from scheduler.model.errors import ConflictError, NotFoundError
from scheduler.model.placement.booking import Booking, Change, expiry_of
from scheduler.model.rollout import Rollout, Step, StepReport, StepState
from scheduler.model.values import limits
from scheduler.store.queries import bookings, placements, rollouts
from scheduler.store.transaction import Transaction

_TTL_MS = limits.TTL_SECONDS * 1000


def find_step(progress: Progress, id: str) -> Step:
    is_number = id.isascii() and id.isdigit() and len(id) < 16
    if not (is_number and (step := rollouts.step(progress.uow.transaction, progress.rollout.id, int(id)))):
        raise NotFoundError("step", id)
    return step


def claim(progress: Progress, step: Step, owner: str) -> Step:
    if step.state == "started" and step.owner == owner:
        return step
    if step.state == "started":
        raise ConflictError("step_taken", f"{step} was started by {step.owner}")
    if not step.is_in_flight:
        raise ConflictError("step_ended", f"{step} is {step.state}{f': {step.message}' if step.message else ''}")
    if progress.rollout.state == "paused":
        raise ConflictError("paused", f"rollout {progress.rollout.id!r} is paused, so no step may start")
    progress.update(progressed_at_ms=progress.now_ms)
    return progress.put_step(
        replace(step, state="started", owner=owner, started_at_ms=progress.now_ms, is_overdue=False)
    )


def report(progress: Progress, step: Step, word: StepReport) -> Step:
    """A host whose service has failed may be reported done later, once someone has finished the work by hand."""
    is_overruled = word.outcome == "done" and step.state == "failed" and step.host in progress.rollout.failed
    if step.is_in_flight or is_overruled:
        return end(progress, step, word.outcome, word.message)
    if step.state == word.outcome or (step.state == "cancelled" and word.outcome == "failed"):
        return step
    if step.state == "cancelled" and step.move and not _booking_of(progress, step):
        return step
    advice = "; report where the workload is through the inventory" if step.move and word.outcome == "done" else ""
    raise ConflictError("step_ended", f"{step} is {step.state} already{advice}")


def end(progress: Progress, step: Step, state: StepState, message: str | None) -> Step:
    progress.update(progressed_at_ms=progress.now_ms)
    step = progress.put_step(replace(step, state=state, message=message, ended_at_ms=progress.now_ms, is_overdue=False))
    _end_move(progress, step) if step.move else _end_service(progress, step)
    return step


def predates_restore(transaction: Transaction, rollout: Rollout) -> bool:
    return (transaction.restored_at_ms or 0) > rollout.progressed_at_ms and not rollout.has_ended


def reconcile(progress: Progress) -> None:
    """Brings the rollout up to date with what others have done to the ledger, and with the time."""
    rollout, transaction = progress.rollout, progress.uow.transaction
    if predates_restore(transaction, rollout):
        progress.update(progressed_at_ms=progress.now_ms)
        advice = "It has forgotten the steps since the backup: check the hosts, and skip those that were serviced."
        progress.set_state("paused", [f"The ledger was restored. {advice}"])
    for step in list(progress.steps.values()):
        _reconcile_move(progress, step) if step.move else _reconcile_service(progress, step)
    for step in list(progress.steps.values()):
        waited_seconds = (progress.now_ms - (step.started_at_ms or step.offered_at_ms)) / 1000
        may_go_on = step.owner or progress.rollout.state != "paused"
        if may_go_on and not step.is_overdue and waited_seconds > rollout.request.overdue_after_seconds:
            progress.put_step(replace(step, is_overdue=True), "overdue")


def _reconcile_move(progress: Progress, step: Step) -> None:
    assert step.move
    if not (booking := _booking_of(progress, step)):
        placement = placements.by_ids(progress.uow.transaction, [step.placement or ""]).get(step.placement or "")
        if placement and step.move.workload in placement.changes_made:
            end(progress, step, "done", "its replacement has taken the target")
        else:
            end(progress, step, "cancelled", "the workload has gone")
    elif booking.awaits_replacement or (booking.workload.stopping and not booking.change):
        # The step lasts until the workload has left its source and the wait for its replacement is over.
        return
    elif booking.pending_placement == step.placement:
        target = progress.uow.fleet.hosts.need(step.move.target)
        if step.state == "offered" and not (target.enabled and target.is_up):
            withdraw_request(progress, step, f"{target.id} has been closed")
        elif (booking.pending_until_ms or 0) < progress.now_ms + _TTL_MS // 2:
            _renew(progress, booking)
    elif step.move.target == (booking.workload.standby_host if step.move.is_standby else booking.workload.host):
        end(progress, step, "done", "the ledger shows it on its target")
    else:
        end(progress, step, "cancelled", "its reservation was released")


def withdraw_request(progress: Progress, step: Step, message: str) -> None:
    """Moves that must go together are withdrawn only together."""
    together = [each for each in progress.steps.values() if each.placement == step.placement]
    for each in together if all(each.state == "offered" for each in together) else ():
        end(progress, each, "cancelled", message)


def _renew(progress: Progress, booking: Booking) -> None:
    """A reservation lasts as long as its step, since the migration may still be running."""
    transaction, until_ms, id = progress.uow.transaction, progress.now_ms + _TTL_MS, booking.pending_placement or ""
    progress.uow.change([Change("workloads", booking.id, booking, booking.expiring_at(until_ms))])
    placements.replace(transaction, [replace(placements.by_ids(transaction, [id])[id], expires_at_ms=until_ms)])


def _reconcile_service(progress: Progress, step: Step) -> None:
    host = progress.uow.fleet.hosts.get(step.host or "")
    if step.state == "offered" and (not host or host.enabled or progress.occupied([host.id])):
        end(progress, step, "cancelled", "the host is no longer empty and cordoned")


def _end_move(progress: Progress, step: Step) -> None:
    assert step.move
    uow, rollout, id = progress.uow, progress.rollout, step.move.workload
    booking = _booking_of(progress, step)
    if booking and step.state == "done" and (booking.awaits_replacement or moves_by_replacement(booking)):
        # A driver can only end such a workload. The target stays reserved for the replacement.
        shorten_wait(uow, booking)
    elif booking and booking.pending_placement == step.placement:
        cause, uow.transaction.cause = uow.transaction.cause, "confirmation" if step.state == "done" else "release"
        uow.change(
            [Change("workloads", id, booking, booking.confirmed()) if step.state == "done" else expiry_of(booking)]
        )
        uow.note_in_placements("changes_made", [booking] if step.state == "done" else [])
        uow.transaction.cause = cause
    failures = dict(rollout.failed_moves)
    if step.state == "done":
        failures.pop(id, None)
        progress.update(moves_done=rollout.moves_done + 1, copied_mib=rollout.copied_mib + step.copied_mib)
    elif step.state == "failed":
        failures[id] = (*failures.get(id, ()), step.move.target)
        progress.update(moves_failed=rollout.moves_failed + 1)
    # A pod moves by being evicted, so a workload that has gone is no reason to plan again.
    has_left = step.state == "done" or not booking
    progress.update(failed_moves=failures, is_queue_whole=rollout.is_queue_whole and has_left)


def _end_service(progress: Progress, step: Step) -> None:
    rollout, host = progress.rollout, step.host or ""
    if step.state == "done":
        progress.uncordon([host])
        progress.update(hosts_done=rollout.hosts_done + 1)
        progress.update(**{name: without(getattr(rollout, name), {host}) for name in ("down", "failed")})
    elif step.state == "failed":
        progress.update(failed=(*rollout.failed, host))
        if not rollout.has_ended:
            why = f"The service of {host} failed in step {step.number}{f': {step.message}' if step.message else ''}"
            progress.pause(f"{why.removesuffix('.')}.")


def without(ids: tuple[str, ...], gone: set[str]) -> tuple[str, ...]:
    return tuple(id for id in ids if id not in gone)


def _booking_of(progress: Progress, step: Step) -> Booking | None:
    return next(
        iter(bookings.by_ids(progress.uow.transaction, [step.move.workload] if step.move else []).values()), None
    )
