"""Requests that were waiting when the backup was taken. The restored ledger does not know which have started since."""

from collections.abc import Sequence

from scheduler.engine.fleet import Fleet
from scheduler.ledger.unit_of_work import UnitOfWork
from scheduler.managers.queue.records import end_waiting
from scheduler.model.placement.booking import Change
from scheduler.model.placement.queue import Queued
from scheduler.store.transaction import Transaction

# The service admits by itself as soon as it starts, which is before anyone can add the workloads that it has forgotten.
_PAUSE_MS = 10 * 60_000


def paused(transaction: Transaction, fleet: Fleet) -> dict[str, int]:
    """The requests that are not admitted yet, each with the end of its pause.

    An adapter's own requests are not among them, since its source reports their workloads.
    """
    if (until_ms := (transaction.restored_at_ms or 0) + _PAUSE_MS) <= transaction.now_ms:
        return {}
    return {each.id: until_ms for each in _from_the_backup(transaction, fleet)}


def end_those_that_started(uow: UnitOfWork, reports: Sequence[Change]) -> None:
    """Otherwise such a request would be admitted a second time, once its workloads had ended."""
    if not (uow.transaction.restored_at_ms and (new := {each.id for each in reports if not each.before})):
        return
    waiting = _from_the_backup(uow.transaction, uow.fleet)
    if started := [each for each in waiting if not new.isdisjoint(each.request.workload_ids())]:
        end_waiting(uow, started, "released", "it started after the backup, and the inventory now has its workloads")


def _from_the_backup(transaction: Transaction, fleet: Fleet) -> list[Queued]:
    restored_at_ms = transaction.restored_at_ms or 0
    return [each for each in fleet.queue if each.queued_at_ms < restored_at_ms and not each.request.victims_from]
