"""Connections and transactions, with what is particular to SQLite."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from scheduler.model.errors import InvalidError, UnavailableError
from scheduler.store.file_lock import FileLock

LOCK_TIMEOUT_SECONDS = 10

NOW_MS = sa.literal_column("CAST(ROUND((julianday('now') - 2440587.5) * 86400000) AS INTEGER)", sa.BigInteger)


class Database:
    def __init__(self, url: str) -> None:
        self.path = _sqlite_path(url)
        try:
            self._writers = FileLock(self.path.with_name(f"{self.path.name}-lock"), LOCK_TIMEOUT_SECONDS)
        except OSError as error:
            raise InvalidError({"database": f"cannot write in {self.path.parent}: {error.strerror}"}) from None
        self.engine = sa.create_engine(
            sa.URL.create("sqlite", database=str(self.path)),
            # No implicit transactions: the driver would begin none before a SELECT.
            connect_args={"isolation_level": None, "timeout": LOCK_TIMEOUT_SECONDS},
            max_overflow=-1,
            pool_use_lifo=True,
            hide_parameters=True,
        )
        sa.event.listen(self.engine, "connect", _configure)

    @contextmanager
    def reading(self) -> Iterator[sa.Connection]:
        """Every query inside sees the same state."""
        with self._transaction("BEGIN") as connection:
            yield connection

    @contextmanager
    def writing(self) -> Iterator[sa.Connection]:
        """Commits when the block ends, unless it raises."""
        with self._writers.held(), self._transaction("BEGIN IMMEDIATE") as connection:
            yield connection
            try:
                connection.commit()
            except BaseException:
                # It may still be in its transaction, and would go back to the pool holding the lock.
                connection.invalidate()
                raise

    def use_write_ahead_log(self) -> None:
        """Lets readers and the writer work at once. It is a lasting property of the file."""
        with self._writers.held(), self.engine.connect() as connection:
            connection.exec_driver_sql("PRAGMA journal_mode = WAL")

    def close(self) -> None:
        self.engine.dispose()
        self._writers.close()

    @contextmanager
    def _transaction(self, begin: str) -> Iterator[sa.Connection]:
        try:
            with self.engine.connect() as connection:
                connection.exec_driver_sql(begin)
                yield connection
        except sa.exc.OperationalError as error:
            raise UnavailableError(f"the ledger cannot be used: {error.orig}") from error


def _configure(connection: Any, _: object) -> None:
    # FULL syncs the log at every commit, so an answer outlasts a power cut as well as a crash.
    connection.execute("PRAGMA synchronous = FULL")


def _sqlite_path(url: str) -> Path:
    if "://" not in url:
        url = f"sqlite:///{url}"
    try:
        parsed = sa.make_url(url)
    except (sa.exc.ArgumentError, ValueError):
        raise InvalidError({"database": "is not a URL such as sqlite:///scheduler.db"}) from None
    if parsed.drivername not in ("sqlite", "sqlite+pysqlite"):
        raise InvalidError({"database": f"{parsed.drivername} is not supported; use sqlite:///PATH"})
    if not parsed.database or parsed.database == ":memory:" or parsed.host:
        raise InvalidError({"database": "must name a file, as in sqlite:///scheduler.db"})
    path = Path(parsed.database).expanduser().resolve()
    if path.is_dir():
        raise InvalidError({"database": f"{path} is a directory, not a file"})
    return path
