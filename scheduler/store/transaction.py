"""One transaction on the ledger, for reading or for writing."""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

import sqlalchemy as sa

from scheduler.model.books import LogPosition
from scheduler.store import tables
from scheduler.store.database import NOW_MS, Database

T = TypeVar("T")
Row = dict[str, Any]

_KEYS_PER_QUERY = 500
_LAST_DECISION = sa.select(sa.func.coalesce(sa.func.max(tables.decisions.c.number), 0)).scalar_subquery()
_HEAD = sa.select(tables.head.c.revision, tables.head.c.log_starts_at, NOW_MS, _LAST_DECISION)
_BUMP = tables.head.update().values(revision=tables.head.c.revision + 1)


class Transaction:
    """Sees the ledger at one revision, and at one reading of the database's clock.

    New rows wait until something could notice their absence, so that a batch of requests inserts into each
    table once.
    """

    def __init__(self, connection: sa.Connection) -> None:
        self._connection = connection
        self.revision: int
        self.log_starts_at: int
        self.now_ms: int
        self.last_decision: int
        self.revision, self.log_starts_at, self.now_ms, self.last_decision = connection.execute(_HEAD).one()
        self.steps_logged = 0
        self.serial = itertools.count()
        self.actor: str | None = None
        """Who asked for what is being written now."""
        self._unsaved: defaultdict[sa.Table, dict[Any, Row]] = defaultdict(dict)

    @property
    def position(self) -> LogPosition:
        """Where a writer's next change will be logged."""
        return LogPosition(self.revision, self.steps_logged)

    def insert(self, table: sa.Table, key: Any, row: Row) -> None:
        self._unsaved[table][key] = row

    def execute(
        self, statement: sa.Executable, parameters: Row | Sequence[Row] | None = None
    ) -> sa.CursorResult[*tuple[Any, ...]]:
        self.flush()
        return self._connection.execute(statement, parameters)

    def bodies(self, table: sa.Table, by_ids: sa.Executable, ids: Sequence[str]) -> Iterator[bytes]:
        """The bodies of the rows with these ids, saved or not. `by_ids` selects them, given `ids`."""
        unsaved = self._unsaved[table]
        yield from (unsaved[id]["body"] for id in ids if id in unsaved)
        for chunk in chunked(ids):
            yield from self._connection.execute(by_ids, {"ids": chunk}).scalars().all()

    def flush(self) -> None:
        while self._unsaved:
            table, rows = self._unsaved.popitem()
            if rows:
                self._connection.execute(table.insert(), list(rows.values()))


@contextmanager
def read(database: Database) -> Iterator[Transaction]:
    with database.reading() as connection:
        yield Transaction(connection)


@contextmanager
def write(database: Database) -> Iterator[Transaction]:
    with database.writing() as connection:
        connection.execute(_BUMP)
        transaction = Transaction(connection)
        yield transaction
        transaction.flush()


def chunked(items: Sequence[T], size: int = _KEYS_PER_QUERY) -> Iterator[Sequence[T]]:
    return (items[start : start + size] for start in range(0, len(items), size))


def select_bodies(table: sa.Table) -> sa.Select[Any]:
    return sa.select(table.c.body).where(table.c.id.in_(sa.bindparam("ids", expanding=True)))
