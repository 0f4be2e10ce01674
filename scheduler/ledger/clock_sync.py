"""Shares a jump of the database's clock with other processes, and adopts one that lasts."""

import logging

from msgspec.structs import replace

from scheduler.ledger.unit_of_work import UnitOfWork
from scheduler.ledger.writer import Writer
from scheduler.model.placement.booking import Booking, Change
from scheduler.model.placement.queue import Queued
from scheduler.model.values.times import NEVER_MS, iso_time
from scheduler.store.clock import HOLD_MS
from scheduler.store.database import Database
from scheduler.store.queries import bookings, console_sessions, heartbeats, leases, placements
from scheduler.store.transaction import Transaction, read

log = logging.getLogger(__name__)


def follow_database_clock(database: Database, writer: Writer) -> None:
    """Every write stores the clock's offset. This job forces a write if the clock jumps while the service is idle."""
    with read(database) as transaction:
        offset_ms = transaction.now_ms - transaction.database_ms
    if offset_ms == transaction.clock.clock_offset_ms and not _is_step_due(transaction):
        return
    if step_ms := writer.run(_step_if_due):
        log.warning("the ledger's clock has moved by %+.0f s, to agree with the database's", step_ms / 1000)


def _is_step_due(transaction: Transaction) -> bool:
    clock = transaction.clock
    return clock.clock_offset_ms != 0 and transaction.now_ms - clock.clock_offset_since_ms >= HOLD_MS


def _step_if_due(uow: UnitOfWork) -> int:
    """Reservations, waits, run times, leases, sessions, heartbeats and load reports keep the time they had left."""
    transaction, fleet = uow.transaction, uow.fleet
    if not _is_step_due(transaction):
        return 0
    transaction.cause = "clock"
    pending = bookings.overdue(transaction, NEVER_MS)
    step_ms = transaction.adopt_database_clock()
    leases.postpone(transaction, step_ms)
    console_sessions.postpone(transaction, step_ms)
    heartbeats.postpone(transaction, step_ms)
    reports = [replace(each, at_ms=each.at_ms + step_ms) for each in uow.fleet.loads.reports.values()]
    uow.take_reports(reports)
    uow.fleet.set_clock(transaction.now_ms)
    uow.change([Change("workloads", each.id, each, _postponed(each, step_ms)) for each in pending])
    uow.change(
        [Change("workloads", id, each, _ending_at(each, at_ms + step_ms)) for at_ms, id, each in fleet.endings.in_order]
    )
    uow.change([Change("queue", each.id, each, _waiting_until(each, step_ms)) for each in fleet.queue])
    ids = sorted({*(each.pending_placement or "" for each in pending), *fleet.queue.ids})
    held = placements.by_ids(transaction, ids).values()
    placements.replace(transaction, [replace(each, expires_at_ms=(each.expires_at_ms or 0) + step_ms) for each in held])
    return step_ms


def _ending_at(booking: Booking, at_ms: int) -> Booking:
    return replace(booking, workload=replace(booking.workload, ends_at=iso_time(at_ms)))


def _waiting_until(queued: Queued, by_ms: int) -> Queued:
    return replace(queued, queued_at_ms=queued.queued_at_ms + by_ms, expires_at_ms=queued.expires_at_ms + by_ms)


def _postponed(booking: Booking, by_ms: int) -> Booking:
    return booking.expiring_at((booking.pending_until_ms or 0) + by_ms)
