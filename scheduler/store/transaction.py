"""One transaction on the ledger, for reading or for writing."""

import itertools
import logging
import secrets
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any, NamedTuple, TypeVar, cast

import sqlalchemy as sa

from scheduler.model.errors import UnavailableError
from scheduler.model.event import Cause
from scheduler.model.placement.booking import LogPosition
from scheduler.store import tables
from scheduler.store.backends.base import Row
from scheduler.store.clock import ClockState, to_store
from scheduler.store.columns import NowMs
from scheduler.store.database import Database
from scheduler.store.session import Session

T = TypeVar("T")

log = logging.getLogger(__name__)

_KEYS_PER_QUERY = 500
_ROWS_PER_PAGE = 5000
_LAST_DECISION = sa.select(sa.func.coalesce(sa.func.max(tables.decisions.c.number), 0)).scalar_subquery()
_SCHEMA = sa.select(sa.column("version_num")).select_from(sa.table("alembic_version")).scalar_subquery()
_CLOCK = [tables.head.c[name] for name in ClockState._fields]
_HEAD = sa.select(
    *(tables.head.c[name] for name in ("revision", "log_starts_at", "restored_at_ms", "load_sequence", "marks")),
    NowMs().label("database_ms"),
    _LAST_DECISION.label("last_decision"),
    _SCHEMA.label("schema"),
    *_CLOCK,
)

# `head` holds the marks of the last 16 revisions and is archived once every 16, so most writes add no statement.
_MARK_LENGTH = 12
_MARKS_PER_ROW = 16
_REVISIONS_MARKED = 2**18
_BUMP = tables.head.update().values(
    revision=tables.head.c.revision + 1,
    marks=sa.func.substr(
        sa.bindparam("mark", type_=sa.String()) + tables.head.c.marks,
        sa.literal_column("1"),
        sa.literal_column(str(_MARK_LENGTH * _MARKS_PER_ROW)),
    ),
)
_SET_HEAD = tables.head.update()
_MARKS_AT = sa.select(tables.revision_marks.c.marks).where(tables.revision_marks.c.revision == sa.bindparam("at"))
_DROP_MARKS = tables.revision_marks.delete().where(tables.revision_marks.c.revision < sa.bindparam("before"))


class Stamp(NamedTuple):
    """Identifies a revision. After a failover or a restore its number is used again, but its random mark is not."""

    revision: int = 0
    mark: str = ""


class Transaction:
    """Sees the ledger at one revision, and at one reading of its clock.

    Inserts are buffered until the next statement or the commit, so that a batch of requests inserts into each table
    only once.
    """

    def __init__(self, session: Session) -> None:
        self._session = session
        self.began, asked_ms = time.monotonic(), session.clock.uptime_ms()
        """The monotonic time just before the database's clock was read."""
        self.write_count = 0
        """Goes up whenever a row is written."""
        if not (head := session.execute(_HEAD).one_or_none()):
            raise UnavailableError("the ledger is damaged: the table `head` has no row")
        self.revision: int = head.revision
        self.log_starts_at: int = head.log_starts_at
        self.last_decision: int = head.last_decision
        self.restored_at_ms: int | None = head.restored_at_ms
        self.schema: str = head.schema
        self.load_sequence: int = head.load_sequence
        """The number of the last load report."""
        self._marks: str = head.marks
        self.clock = ClockState(*head[-len(_CLOCK) :])
        self.database_ms: int = head.database_ms
        self.now_ms = session.clock.now_ms(self.database_ms, self.clock, asked_ms)
        self.steps_logged = 0
        self.serial = itertools.count()
        self.actor: str | None = None
        """The caller on whose behalf rows are being written. It is logged with each change, as are the next two."""
        self.request_id: str | None = None
        self.cause: Cause | None = None
        self._unsaved: defaultdict[sa.Table, dict[Any, Row]] = defaultdict(dict)
        self._undeleted: defaultdict[tuple[sa.Delete, str | None], list[str]] = defaultdict(list)
        self._unmade_updates: defaultdict[sa.Update, dict[Any, Row]] = defaultdict(dict)
        self._known: defaultdict[sa.Table, dict[str, bytes | None]] = defaultdict(dict)
        """The bodies of rows that were looked up ahead, with None for a row that is absent."""

    @property
    def position(self) -> LogPosition:
        """Where a writer's next change will be logged."""
        return LogPosition(self.revision, self.steps_logged)

    @property
    def stamp(self) -> Stamp:
        return Stamp(self.revision, self._marks[:_MARK_LENGTH])

    def stamp_of(self, revision: int) -> Stamp | None:
        """None for a revision that this history has not reached, or whose mark is no longer kept."""
        newest, marks = self.revision, self._marks
        if revision <= newest - _MARKS_PER_ROW:
            newest = revision + -revision % _MARKS_PER_ROW
            marks = self.execute(_MARKS_AT, {"at": newest}).scalar() or ""
        mark = marks[(newest - revision) * _MARK_LENGTH :][:_MARK_LENGTH]
        return Stamp(revision, mark) if mark and revision <= newest else None

    def continues(self, stamp: Stamp) -> bool:
        """Whether the ledger's history includes that revision. If not, state cached at that revision may be wrong."""
        return self.stamp_of(stamp.revision) == stamp

    def ago(self, duration_ms: int) -> int:
        """The cut-off for deleting by age: anything dated before it is certainly `duration_ms` old.

        A forward step of the clock does not count as age, nor does time that the database's clock has taken back.
        """
        now_ms, clock = min(self.now_ms, self.database_ms), self.clock
        is_across_step = now_ms - duration_ms < clock.clock_stepped_at_ms
        return now_ms - duration_ms - (max(clock.clock_step_ms, 0) if is_across_step else 0)

    def adopt_database_clock(self) -> int:
        """Step the ledger's clock to the database's. Returns how far `now_ms` moved."""
        step_ms, self.now_ms = self.database_ms - self.now_ms, self.database_ms
        self._store_clock(ClockState(self.now_ms, 0, 0, step_ms, self.now_ms))
        self.execute(tables.head.update().values(restored_at_ms=tables.head.c.restored_at_ms + step_ms))
        return step_ms

    def keep_head(self) -> None:
        """Store the clock's state and archive revision marks when due. Most writes have nothing to do here."""
        if (clock := to_store(self.clock, self.now_ms, self.database_ms)) != self.clock:
            if clock.clock_offset_ms and clock.clock_offset_ms != self.clock.clock_offset_ms:
                log.warning("the database's clock has jumped, and is %+.0f s off", -clock.clock_offset_ms / 1000)
            self._store_clock(clock)
        if self.revision % _MARKS_PER_ROW == 0:
            self.insert(tables.revision_marks, self.revision, {"revision": self.revision, "marks": self._marks})
        if self.revision % _MARKS_PER_ROW**2 == 0:
            self.execute(_DROP_MARKS, {"before": self.revision - _REVISIONS_MARKED})

    def _store_clock(self, clock: ClockState) -> None:
        self.execute(_SET_HEAD, clock._asdict())
        self.clock = clock

    def insert(self, table: sa.Table, key: Any, row: Row) -> None:
        self.write_count += 1
        self._unsaved[table][key] = row
        if key in self._known[table]:
            self._known[table][key] = row["body"]

    def delete(self, table: sa.Table, by_ids: sa.Delete, id: str, collection: str | None = None) -> None:
        """Deletes a row at the next flush. `by_ids` takes `ids`, and `collection` if that is part of the key."""
        self.write_count += 1
        self._unsaved[table].pop((collection, id) if collection else id, None)
        self._undeleted[by_ids, collection].append(id)
        if not collection:
            self._known[table][id] = None

    def update(self, statement: sa.Update, key: Any, parameters: Row) -> None:
        """Makes an update at the next flush, after the inserts. Only the last for each key is made.

        It must not change a row's `body`.
        """
        self.write_count += 1
        self._unmade_updates[statement][key] = parameters

    def is_unsaved(self, table: sa.Table, key: Any) -> bool:
        return key in self._unsaved[table]

    def execute(
        self, statement: sa.Executable, parameters: Row | Sequence[Row] | None = None
    ) -> sa.CursorResult[*tuple[Any, ...]]:
        self.flush()
        result = self._session.execute(statement, parameters)
        if statement.is_dml and result.rowcount != 0:
            self.write_count += 1
            self._known.pop(cast(sa.Table, cast(sa.UpdateBase, statement).table), None)
        return result

    def bodies(self, table: sa.Table, by_ids: sa.Executable, ids: Sequence[str]) -> Iterator[bytes]:
        """The bodies of the rows with these ids, buffered rows included. `by_ids` is a query that takes `ids`."""
        unsaved, known, unknown = self._unsaved[table], self._known[table], []
        for id in ids:
            if id in unsaved:
                yield unsaved[id]["body"]
            elif id not in known:
                unknown.append(id)
            elif body := known[id]:
                yield body
        for chunk in chunked(unknown):
            yield from self._session.execute(by_ids, {"ids": chunk}).scalars().all()

    def look_ahead(self, table: sa.Table, ids: Sequence[str]) -> None:
        """Fetches these rows at once, so that `bodies` need not ask about each."""
        for chunk in chunked(ids):
            found = self.execute(_select_with_ids(table), {"ids": chunk}).all()
            self._known[table] |= dict.fromkeys(chunk) | dict(map(tuple, found))

    def scan(
        self, table: sa.Table, query: sa.Select[*tuple[Any, ...]], page_size: int = _ROWS_PER_PAGE
    ) -> Iterator[sa.Row[*tuple[Any, ...]]]:
        """Yield a query's rows in primary key order, a page at a time. The query must select the key.

        A server-side cursor would block other statements meanwhile, and run into the statement time-out.
        """
        key = list(table.primary_key)
        first = page = query.order_by(*key).limit(page_size)
        while len(rows := self.execute(page).all()) == page_size:
            yield from rows
            page = first.where(self._after(key, [rows[-1]._mapping[column] for column in key]))
        yield from rows

    def _after(self, key: Sequence[sa.Column[Any]], values: Sequence[Any]) -> sa.ColumnElement[bool]:
        if self._session.connection.dialect.name != "mariadb":
            return sa.tuple_(*key) > tuple(values)
        # MariaDB uses no index for a row comparison, and the other databases use none for this expanded form.
        ties = [column == value for column, value in zip(key, values, strict=True)]
        return sa.or_(*(sa.and_(*ties[:index], column > values[index]) for index, column in enumerate(key)))

    def flush(self) -> None:
        if self._undeleted:
            # Forget the rows that were looked up, or a transaction that replaces a million would keep them all.
            self._known.clear()
        while self._undeleted:
            (statement, collection), ids = self._undeleted.popitem()
            for chunk in chunked(ids):
                self._session.execute(statement, {"ids": chunk} | ({"collection": collection} if collection else {}))
        if new := {table: list(rows.values()) for table, rows in self._unsaved.items() if rows}:
            self._unsaved.clear()
            self._session.insert(new)
        while self._unmade_updates:
            update, by_key = self._unmade_updates.popitem()
            self._session.execute(update, list(by_key.values()))


@contextmanager
def read(database: Database) -> Iterator[Transaction]:
    with database.reading() as session:
        yield Transaction(session)


@contextmanager
def write(database: Database) -> Iterator[Transaction]:
    with database.writing() as session:
        session.execute(_BUMP, {"mark": secrets.token_hex(_MARK_LENGTH // 2)})
        transaction = Transaction(session)
        transaction.keep_head()
        yield transaction
        transaction.flush()


def chunked(items: Sequence[T], size: int = _KEYS_PER_QUERY) -> Iterator[Sequence[T]]:
    return (items[start : start + size] for start in range(0, len(items), size))


def select_bodies(table: sa.Table) -> sa.Select[Any]:
    return sa.select(table.c.body).where(table.c.id.in_(sa.bindparam("ids", expanding=True)))


@cache
def _select_with_ids(table: sa.Table) -> sa.Select[Any]:
    return select_bodies(table).with_only_columns(table.c.id, table.c.body)
