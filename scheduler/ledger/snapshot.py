"""This process's copy of the fleet, kept in step with the ledger. Every write transaction is opened here."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import islice
from typing import NamedTuple

from scheduler.engine.fleet import Fleet
from scheduler.ledger.unit_of_work import UnitOfWork
from scheduler.model.errors import SchedulerError, UnavailableError
from scheduler.model.load import MatchedReport, Targets
from scheduler.model.placement.booking import Booking, Change, LogPosition, expiry_of, net_effect
from scheduler.model.placement.rule_settings import RuleSettings
from scheduler.queueing.shares import has_guarantees
from scheduler.store.database import Database
from scheduler.store.queries import bookings, changelog, inventory, loads
from scheduler.store.transaction import Stamp, Transaction, write

# Loading the fleet anew takes less memory than holding more changes than this.
_MOST_CHANGES_FOLLOWED = 100_000
# With more unread load reports than this, only each host's latest is read.
_MANY_REPORTS = 1000
_BOOKINGS_AT_ONCE = 5000


class View(NamedTuple):
    """A private copy of the fleet, and a transaction that reads the ledger at the same revision."""

    transaction: Transaction
    fleet: Fleet


class Snapshot:
    def __init__(self, database: Database, targets: Targets, rule_settings: RuleSettings) -> None:
        self._database = database
        self.targets = targets
        self.rule_settings = rule_settings
        # A writer holds this until it has committed, so that nobody copies what might yet be undone.
        self._lock = threading.Lock()
        self._fleet: Fleet | None = None
        self._stamp = Stamp()
        self._load_sequence = 0
        self._schema: str | None = None

    def refresh(self) -> None:
        """Follow the log while idle, so that the next call has little to catch up on."""
        with self._database.reading() as session, self._lock:
            transaction = Transaction(session)
            self._catch_up(transaction, transaction.revision)

    @property
    def has_queue(self) -> bool:
        """As of the last call or refresh. Like `has_claims`, it takes no lock."""
        return bool((fleet := self._fleet) and (len(fleet.queue) or len(fleet.set_asides)))

    @property
    def queue_length(self) -> int:
        return len(fleet.queue) if (fleet := self._fleet) else 0

    @property
    def has_claims(self) -> bool:
        """Whether any project has a guarantee or a capacity reservation."""
        fleet = self._fleet
        return not fleet or bool(len(fleet.capacity_reservations)) or has_guarantees(fleet)

    def copy(self) -> Fleet:
        with self.view() as view:
            return view.fleet

    @contextmanager
    def view(self, *, with_overdue: bool = False) -> Iterator[View]:
        """The fleet with every write that was answered before now, and without overdue reservations."""
        # Wait for a connection before taking the lock. The first query fixes the revision, so it runs under the lock.
        with self._database.reading() as session:
            with self._lock:
                transaction = Transaction(session)
                fleet = self._catch_up(transaction, transaction.revision).copy()
            if not with_overdue:
                fleet.apply(map(expiry_of, bookings.overdue(transaction, transaction.now_ms)))
            try:
                yield View(transaction, fleet)
            finally:
                fleet.stop_caching()

    @contextmanager
    def writing(self) -> Iterator[UnitOfWork]:
        """A write transaction on the current fleet, with overdue reservations expired. Commits when the block ends."""
        uow = None
        # The snapshot's lock is taken second, so that readers never wait for another process, and released
        # last, after the commit.
        with ExitStack() as after_commit:
            try:
                with write(self._database) as transaction:
                    after_commit.enter_context(self._lock)
                    uow = UnitOfWork(transaction, self._catch_up(transaction, transaction.revision - 1))
                    uow.expire_overdue()
                    yield uow
                self._stamp, self._load_sequence = transaction.stamp, transaction.load_sequence
            except SchedulerError:
                if uow:
                    uow.take_back()
                raise
            except BaseException:
                # A bug may have left a change half applied, so the snapshot is discarded.
                if uow:
                    self._fleet = None
                raise

    def _catch_up(self, transaction: Transaction, revision: int) -> Fleet:
        self._schema = self._schema or transaction.schema
        if transaction.schema != self._schema:
            raise UnavailableError(f"the ledger has been upgraded to schema {transaction.schema}; restart this replica")
        # A write now would make the restore that usually follows refuse the database as not empty.
        if revision == 0 < self._stamp.revision:
            raise UnavailableError("the ledger has been emptied; restore a backup, or restart this replica")
        fleet, unread = self._fleet, LogPosition(self._stamp.revision + 1, 0)
        if fleet is None or not (transaction.continues(self._stamp) and changelog.reaches(transaction, unread)):
            self._fleet = None
            fleet = _load(transaction, self.targets, self.rule_settings, bookings.every(transaction))
        elif revision > self._stamp.revision:
            # Read in full first, so that losing the database meanwhile does not cost the snapshot.
            changes = list(islice(changelog.since(transaction, unread), _MOST_CHANGES_FOLLOWED + 1))
            if len(changes) > _MOST_CHANGES_FOLLOWED:
                self._fleet = None
                del changes, fleet
                return self._catch_up(transaction, revision)
            changes = net_effect(changes)
            reports = self._unread_reports(transaction, fleet, changes)
            # The snapshot is unset during the update, so that a bug cannot leave it half updated.
            self._fleet = None
            fleet.apply(changes)
            fleet.take_reports(reports)
        if fleet.lacks_residents:
            fleet.keep_residents(bookings.every(transaction))
        fleet.set_clock(transaction.now_ms)
        self._fleet, self._load_sequence = fleet, transaction.load_sequence
        self._stamp = transaction.stamp_of(revision) or Stamp()
        return fleet

    def _unread_reports(self, transaction: Transaction, fleet: Fleet, changes: list[Change]) -> list[MatchedReport]:
        unread = transaction.load_sequence - self._load_sequence
        if unread <= max(_MANY_REPORTS, len(fleet.hosts)):
            return loads.after(transaction, self._load_sequence) if unread else []
        hosts = {*fleet.hosts.ids, *(change.id for change in changes if change.collection == "hosts")}
        return loads.latest(transaction, sorted(hosts), transaction.load_sequence)


def read_whole(database: Database, targets: Targets, rule_settings: RuleSettings) -> tuple[Fleet, list[Booking]]:
    """The fleet as `Snapshot.view` gives it, and all its workloads, which are read only once for both."""
    with database.reading() as session:
        transaction = Transaction(session)
        stored = list(bookings.every(transaction))
        fleet = _load(transaction, targets, rule_settings, iter(stored))
        fleet.set_clock(transaction.now_ms)
        overdue = bookings.overdue(transaction, transaction.now_ms)
        fleet.apply(map(expiry_of, overdue))
        return fleet, list(bookings.present(transaction, stored)) if overdue else stored


def _load(transaction: Transaction, targets: Targets, rule_settings: RuleSettings, stored: Iterator[Booking]) -> Fleet:
    fleet = Fleet(targets, rule_settings)
    fleet.apply(inventory.load(transaction))
    while some := list(islice(stored, _BOOKINGS_AT_ONCE)):
        fleet.add_all(some)
    fleet.take_reports(loads.latest(transaction, fleet.hosts.ids, transaction.load_sequence))
    return fleet
