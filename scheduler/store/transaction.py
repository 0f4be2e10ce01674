"""One transaction on the ledger, for reading or for writing."""

import itertools
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar

import sqlalchemy as sa

from scheduler.model.books import LogPosition
from scheduler.model.errors import UnavailableError
from scheduler.store import tables
from scheduler.store.backend import Row
from scheduler.store.columns import NowMs
from scheduler.store.database import Database
from scheduler.store.session import Session

T = TypeVar("T")

_KEYS_PER_QUERY = 500
_ROWS_PER_PAGE = 5000
_LAST_DECISION = sa.select(sa.func.coalesce(sa.func.max(tables.decisions.c.number), 0)).scalar_subquery()
_SCHEMA = sa.select(sa.column("version_num")).select_from(sa.table("alembic_version")).scalar_subquery()
_HEAD = sa.select(
    tables.head.c.revision, tables.head.c.log_starts_at, NowMs(), _LAST_DECISION, tables.head.c.restored_at_ms, _SCHEMA
).add_columns(tables.head.c.load_sequence)
_BUMP = tables.head.update().values(revision=tables.head.c.revision + 1)


class Transaction:
    """Sees the ledger at one revision, and at one reading of the database's clock.

    New rows wait until something could notice their absence, so that a batch of requests inserts into each
    table once.
    """

    def __init__(self, session: Session) -> None:
        self._session = session
        self.began = time.monotonic()
        """Just before the database's clock was read."""
        self.revision: int
        self.log_starts_at: int
        self.now_ms: int
        self.last_decision: int
        self.restored_at_ms: int | None
        """After a restore, a revision's number no longer means what it meant."""
        self.schema: str
        if not (head := session.execute(_HEAD).one_or_none()):
            raise UnavailableError("the ledger is damaged: the table `head` has no row")
        self.revision, self.log_starts_at, self.now_ms, self.last_decision, self.restored_at_ms, self.schema = head[:-1]
        self.load_sequence: int = head.load_sequence
        """The number of the last load report."""
        self.steps_logged = 0
        self.serial = itertools.count()
        self.actor: str | None = None
        """Who asked for what is being written now."""
        self._unsaved: defaultdict[sa.Table, dict[Any, Row]] = defaultdict(dict)
        self._absent: defaultdict[sa.Table, set[str]] = defaultdict(set)

    @property
    def position(self) -> LogPosition:
        """Where a writer's next change will be logged."""
        return LogPosition(self.revision, self.steps_logged)

    def insert(self, table: sa.Table, key: Any, row: Row) -> None:
        self._unsaved[table][key] = row
        self._absent[table].discard(key)

    def is_unsaved(self, table: sa.Table, key: Any) -> bool:
        return key in self._unsaved[table]

    def execute(
        self, statement: sa.Executable, parameters: Row | Sequence[Row] | None = None
    ) -> sa.CursorResult[*tuple[Any, ...]]:
        self.flush()
        return self._session.execute(statement, parameters)

    def bodies(self, table: sa.Table, by_ids: sa.Executable, ids: Sequence[str]) -> Iterator[bytes]:
        """The bodies of the rows with these ids, saved or not. `by_ids` selects them, given `ids`."""
        unsaved, absent = self._unsaved[table], self._absent[table]
        yield from (unsaved[id]["body"] for id in ids if id in unsaved)
        for chunk in chunked([id for id in ids if id not in absent and id not in unsaved]):
            yield from self._session.execute(by_ids, {"ids": chunk}).scalars().all()

    def look_ahead(self, table: sa.Table, ids: Sequence[str]) -> None:
        """Find out at once which of these ids are free, so that `bodies` need not ask about each."""
        for chunk in chunked(ids):
            taken = self.execute(_select_ids(table), {"ids": chunk}).scalars().all()
            self._absent[table] |= set(chunk).difference(taken)

    def scan(
        self, table: sa.Table, query: sa.Select[*tuple[Any, ...]], page_size: int = _ROWS_PER_PAGE
    ) -> Iterator[sa.Row[*tuple[Any, ...]]]:
        """The rows of a query that selects the table's key, in its order, and a page in memory at a time.

        A cursor on the server would bar other statements meanwhile, and run into the statement time-out.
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
        # It uses no index to compare rows, and the others use none for this.
        ties = [column == value for column, value in zip(key, values, strict=True)]
        return sa.or_(*(sa.and_(*ties[:index], column > values[index]) for index, column in enumerate(key)))

    def flush(self) -> None:
        while self._unsaved:
            table, rows = self._unsaved.popitem()
            if rows:
                self._session.insert(table, list(rows.values()))


@contextmanager
def read(database: Database) -> Iterator[Transaction]:
    with database.reading() as session:
        yield Transaction(session)


@contextmanager
def write(database: Database) -> Iterator[Transaction]:
    with database.writing() as session:
        session.execute(_BUMP)
        transaction = Transaction(session)
        yield transaction
        transaction.flush()


def chunked(items: Sequence[T], size: int = _KEYS_PER_QUERY) -> Iterator[Sequence[T]]:
    return (items[start : start + size] for start in range(0, len(items), size))


def select_bodies(table: sa.Table) -> sa.Select[Any]:
    return sa.select(table.c.body).where(table.c.id.in_(sa.bindparam("ids", expanding=True)))


@cache
def _select_ids(table: sa.Table) -> sa.Select[Any]:
    return select_bodies(table).with_only_columns(table.c.id)
