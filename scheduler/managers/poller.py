"""Follows a source that has to be asked."""

import time
from collections.abc import Callable, Sequence

from scheduler.managers.books import Books
from scheduler.managers.data import DataManager, Keys
from scheduler.managers.follower import Follower
from scheduler.managers.writer import Writer
from scheduler.model.errors import SchedulerError
from scheduler.model.source import Fields, Reading, Source, SourceError
from scheduler.store import leases, stale
from scheduler.store.database import Database
from scheduler.store.transaction import read

_RETRY_SECONDS = 3
# Marks come in bursts. One reading serves a burst, unless a placement waits on one of them.
_GATHER_SECONDS = 1

AfterReading = Callable[[Books, Sequence[stale.Mark], int | None], None]
"""Takes the marks that the reading honours, and for a full reading the ledger's revision when it began."""


class Poller(Follower):
    def __init__(self, source: Source, database: Database, writer: Writer, data: DataManager, after: AfterReading):
        super().__init__(source.name, database, writer)
        self._source = source
        self._data = data
        self._after = after
        self._read_under: leases.Lease | None = None
        self._written: dict[tuple[str, str], Fields] = {}
        self._lingering: Keys = set()
        self._next_poll = self._next_full_read = self._not_before = 0.0
        self._gather_until: float | None = None

    def tick(self) -> None:
        lease, now = self._lease, time.monotonic()
        if not lease or now < self._not_before:
            return
        with read(self._database) as transaction:
            marks, revision = stale.waiting(transaction, self.name), transaction.revision
        full = lease != self._read_under or now >= self._next_full_read or any(not mark.host for mark in marks)
        if marks and self._gather_until is None:
            self._gather_until = now + _GATHER_SECONDS
        placed_on = {mark.host for mark in marks if mark.host and mark.placement}
        has_gathered = self._gather_until is not None and now >= self._gather_until
        if not (full or placed_on or has_gathered or now >= self._next_poll):
            return
        self._gather_until = None
        hosts = {mark.host for mark in marks if mark.host}
        try:
            reading = self._source.read(full=full, hosts=hosts, placed_on=placed_on)
            self._write(lease, reading, marks, revision if full else None)
        except (SourceError, SchedulerError) as error:
            self._fail(lease, str(error))
            return
        except Exception as error:
            self._fail(lease, f"an internal fault ({type(error).__name__}); see the log")
            raise
        self._read_under = lease
        # A reading of hosts does not put off the poll, which finds what that reading passed over.
        if full or now >= self._next_poll:
            self._next_poll = now + self._source.poll_seconds
        if full:
            self._next_full_read = now + self._source.full_read_seconds

    def _write(
        self, lease: leases.Lease, reading: Reading, marks: Sequence[stale.Mark], full_from_revision: int | None
    ) -> None:
        full = full_from_revision is not None
        listed = {(name, fields["id"]): fields for name, items in reading.inventory.items() for fields in items}
        # Compared here, so that the ledger is held only for what changed.
        changed = {
            key: each
            for key, each in listed.items()
            if full or key in self._lingering or self._written.get(key) != each
        }
        gone = None if full else (self._written.keys() | self._lingering) - listed.keys()

        def write(books: Books) -> Keys:
            lingering = self._data.sync(books, self.name, changed, gone)
            self._after(books, marks, full_from_revision)
            self._note_reading(books, marks, reading.problems)
            return lingering

        try:
            self._lingering, self._written = self._run_under(lease, write), listed
        except BaseException:
            # The ledger may not be as we remember it, so the next reading is compared with it in full.
            self._read_under = None
            raise

    def _fail(self, lease: leases.Lease, message: str) -> None:
        self._not_before = time.monotonic() + min(_RETRY_SECONDS, self._source.poll_seconds)
        super()._fail(lease, message)
