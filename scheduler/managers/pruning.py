"""One run of pruning: old decisions, then the placements and the log that only they needed."""

import threading
import time
from collections.abc import Callable
from functools import partial

from scheduler.managers.books import Books
from scheduler.managers.status import held_by
from scheduler.managers.writer import Writer
from scheduler.model.history import HistoryEntry
from scheduler.model.units import to_milli
from scheduler.settings import HistorySettings
from scheduler.store import bookings, changelog, decisions, leases, placements
from scheduler.store.backend import Row
from scheduler.store.database import Database
from scheduler.store.transaction import Transaction, read

# Small steps, so that placements get their turn in between.
_ROWS_PER_STEP = 100
_KEYS_PER_STEP = 1000
# While others write, a step is followed by a rest of this many times its length.
_REST_FACTOR = 15
# Snapshots that lag, and dry runs that are still thinking, need log that no stored decision does.
_LOG_GRACE_MS = 600_000


class Pruning:
    def __init__(
        self, database: Database, writer: Writer, lease: leases.Lease, lease_ms: int, stopping: threading.Event
    ) -> None:
        self._database = database
        self._writer = writer
        self._lease = lease
        self._lease_ms = lease_ms
        self._stopping = stopping
        self._has_lease = True
        self._revision = 0
        self._rest_seconds = 0.0

    def run(self, settings: HistorySettings) -> None:
        """The bounds are fixed first, so that it ends however fast new decisions come."""
        with read(self._database) as transaction:
            too_old_ms = transaction.now_ms - int(settings.max_age_days * 86_400_000)
            last_surplus = transaction.last_decision - settings.max_decisions
            up_to = max(last_surplus, decisions.last_before(transaction, too_old_ms))
            oldest_kept_ms = max(too_old_ms, decisions.time_of_oldest_kept(transaction, settings.max_decisions))
            log_before_ms, self._revision = transaction.now_ms - _LOG_GRACE_MS, transaction.revision
        self._drop_decisions(up_to, lambda number, entry: number <= last_surplus or entry.at_ms < too_old_ms)
        for step in (partial(_drop_placements, oldest_kept_ms), partial(_drop_log, log_before_ms)):
            while self._may_go_on() and self._write(step):
                pass

    def _drop_decisions(self, up_to: int, is_due: Callable[[int, HistoryEntry], bool]) -> None:
        """They are read without the write lock, which is taken only to delete."""
        after, limit = 0, _ROWS_PER_STEP
        while after < up_to and self._may_go_on():
            keys: dict[int, list[Row]] = {}
            seen = seen_keys = 0
            with read(self._database) as transaction:
                for number, entry in decisions.numbered(transaction, after, up_to, limit):
                    own_keys = decisions.keys_of(entry, number)
                    if is_due(number, entry) and not _is_pending(transaction, entry):
                        keys[number] = own_keys
                    after, seen, seen_keys = number, seen + 1, seen_keys + len(own_keys)
                    if seen_keys >= _KEYS_PER_STEP:
                        break
            if not seen:
                return
            limit = min(2 * seen, _ROWS_PER_STEP)
            if keys:
                self._write(partial(decisions.delete, keys=keys))
            else:
                self._rest_after(transaction, time.monotonic() - transaction.began, own_writes=0)

    def _may_go_on(self) -> bool:
        return self._has_lease and not self._stopping.wait(self._rest_seconds)

    def _write(self, step: Callable[[Transaction], int | None]) -> int | None:
        def work(books: Books) -> int | None:
            started = time.monotonic()
            self._has_lease = leases.renew(books.transaction, self._lease, self._lease_ms)
            dropped = step(books.transaction) if self._has_lease else None
            self._rest_after(books.transaction, time.monotonic() - started, own_writes=1)
            return dropped

        return self._writer.run(work)

    def _rest_after(self, transaction: Transaction, seconds: float, *, own_writes: int) -> None:
        others_wrote = transaction.revision > self._revision + own_writes
        # Not so long that the lease runs out meanwhile.
        self._rest_seconds = min(seconds * _REST_FACTOR, self._lease_ms / 2000) if others_wrote else 0
        self._revision = transaction.revision


def _is_pending(transaction: Transaction, entry: HistoryEntry) -> bool:
    request, now_ms = entry.request, transaction.now_ms
    if request.confirm or request.dry_run or entry.at_ms + to_milli(request.ttl_seconds) <= now_ms:
        return False
    held = bookings.by_ids(transaction, [assignment.id for assignment in entry.decision.workloads]).values()
    return any(booking.pending_placement == request.id for booking in held)


def _drop_placements(before_ms: int, transaction: Transaction) -> int:
    """Forget the placements that have held nothing since before the oldest history. Their ids are free again."""
    due = placements.due_for_review(transaction, before_ms, _ROWS_PER_STEP)
    bookings.look_ahead(transaction, [assignment.id for placement in due for assignment in placement.workloads])
    ended = {placement.id for placement in due if not held_by(transaction, placement)}
    placements.delete(transaction, sorted(ended))
    placements.mark_for_review(transaction, [each.id for each in due if each.id not in ended], None)
    return len(due)


def _drop_log(before_ms: int, transaction: Transaction) -> int:
    oldest_revision = decisions.oldest_revision(transaction)
    return changelog.prune(transaction, before_revision=oldest_revision, before_ms=before_ms, limit=_ROWS_PER_STEP)
