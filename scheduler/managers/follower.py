"""Follows one inventory source, in whichever process of the deployment holds its lease."""

import logging
import time
import uuid
from collections.abc import Callable, Sequence
from functools import partial

from msgspec.structs import replace

from scheduler.managers.books import Books
from scheduler.managers.data import DataManager, Keys
from scheduler.managers.writer import Writer
from scheduler.model.errors import SchedulerError, UnavailableError
from scheduler.model.source import Fields, Reading, Source, SourceError, SourceStatus
from scheduler.store import facts, leases, stale
from scheduler.store.database import Database
from scheduler.store.transaction import Transaction, read

log = logging.getLogger(__name__)

TICK_SECONDS = 0.2
HEARTBEAT_SECONDS = 2
_LEASE_MS = 10_000
_RETRY_SECONDS = 3
_WAIT_SECONDS = 25
_PROBLEMS_KEPT = 20

AfterReading = Callable[[Books, Sequence[stale.Mark]], None]


class Follower:
    """One thread of one process reads, so an older reading can never be written over a newer one."""

    def __init__(self, source: Source, database: Database, writer: Writer, data: DataManager, after: AfterReading):
        self.source = source
        self._database = database
        self._writer = writer
        self._data = data
        self._after = after
        self._name = f"source:{source.name}"
        self._holder = uuid.uuid4().hex
        self._lease: leases.Lease | None = None
        self._read_under: leases.Lease | None = None
        self._written: dict[tuple[str, str], Fields] = {}
        self._lingering: Keys = set()
        self._next_poll = self._next_full_read = self._not_before = 0.0

    def status(self, transaction: Transaction) -> SourceStatus:
        return facts.get(transaction, self._name, SourceStatus())

    def heartbeat(self) -> None:
        """A job of its own, so that a long reading does not cost the lease."""
        with read(self._database) as transaction:
            is_free = leases.is_free_for(transaction, self._name, self._holder)
        self._lease = self._writer.run(self._hold_lease) if is_free else None

    def resign(self) -> None:
        if lease := self._lease:
            self._writer.run(lambda books: leases.renew(books.transaction, lease, 0))

    def tick(self) -> None:
        lease, now = self._lease, time.monotonic()
        if not lease or now < self._not_before:
            return
        with read(self._database) as transaction:
            marks = stale.waiting(transaction, self.source.name)
        full = lease != self._read_under or now >= self._next_full_read or any(not mark.host for mark in marks)
        if not (full or marks or now >= self._next_poll):
            return
        try:
            reading = self.source.read(full=full, hosts={mark.host for mark in marks if mark.host})
            self._write(lease, reading, marks, full=full)
        except (SourceError, SchedulerError) as error:
            self._fail(lease, str(error))
            return
        except Exception as error:
            self._fail(lease, f"an internal fault ({type(error).__name__}); see the log")
            raise
        self._read_under, self._next_poll = lease, now + self.source.poll_seconds
        if full:
            self._next_full_read = now + self.source.full_read_seconds

    def wait_for(self, mark: stale.Mark) -> None:
        """Until a reading that began after the mark was set has been written, by any process."""
        deadline = time.monotonic() + _WAIT_SECONDS
        with read(self._database) as transaction:
            failures_before = self.status(transaction).failures
        while True:
            with read(self._database) as transaction:
                status = self.status(transaction)
            if status.read_from_revision >= mark.revision:
                return
            if status.failures > failures_before or time.monotonic() > deadline:
                why = status.error or "it is taking long"
                raise UnavailableError(f"{self.source.name} has not been read yet ({why}); it will be tried again")
            time.sleep(TICK_SECONDS / 4)

    def _hold_lease(self, books: Books) -> leases.Lease | None:
        if self._lease and leases.renew(books.transaction, self._lease, _LEASE_MS):
            return self._lease
        return leases.acquire(books.transaction, self._name, self._holder, _LEASE_MS)

    def _write(self, lease: leases.Lease, reading: Reading, marks: Sequence[stale.Mark], *, full: bool) -> None:
        listed = {(name, fields["id"]): fields for name, items in reading.inventory.items() for fields in items}
        # Compared here, so that the ledger is held only for what changed.
        changed = {
            key: each
            for key, each in listed.items()
            if full or key in self._lingering or self._written.get(key) != each
        }
        gone = None if full else (self._written.keys() | self._lingering) - listed.keys()

        def write(books: Books) -> Keys:
            transaction = books.transaction
            if not leases.renew(transaction, lease, _LEASE_MS):
                raise SchedulerError("lease_lost", "another process has taken over")
            lingering = self._data.sync(books, self.source.name, changed, gone)
            self._after(books, marks)
            stale.clear(transaction, marks)
            before = self.status(transaction)
            status = SourceStatus(
                synced_at_ms=transaction.now_ms,
                read_from_revision=max([before.read_from_revision, *(mark.revision for mark in marks)]),
                failures=before.failures,
                problems=tuple(reading.problems[:_PROBLEMS_KEPT]),
                problem_count=len(reading.problems),
            )
            facts.put(transaction, self._name, status)
            return lingering

        try:
            self._lingering, self._written = self._writer.run(write), listed
        except BaseException:
            # The ledger may not be as we remember it, so the next reading is compared with it in full.
            self._read_under = None
            raise

    def _fail(self, lease: leases.Lease, message: str) -> None:
        self._not_before = time.monotonic() + min(_RETRY_SECONDS, self.source.poll_seconds)
        if self._writer.run(partial(self._note_failure, lease, message)):
            log.warning("cannot read %s, so its last inventory stays: %r", self.source.name, message)

    def _note_failure(self, lease: leases.Lease, message: str, books: Books) -> bool:
        """True if it is news."""
        if not leases.renew(books.transaction, lease, _LEASE_MS):
            return False
        before = self.status(books.transaction)
        facts.put(books.transaction, self._name, replace(before, error=message, failures=before.failures + 1))
        return before.error != message
