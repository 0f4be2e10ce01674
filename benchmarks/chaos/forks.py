"""Sends the database back in time, and reads what it kept without the service's help."""

import gzip
import json
import sqlite3
import subprocess
import time
from collections import Counter
from contextlib import closing

import pymysql
import sqlalchemy as sa

from benchmarks.chaos.verdict import Fork
from tests.support.service import COMMAND, clean_environment
from tests.support.waiting import eventually

_LAG_SECONDS = 0.5


def fail_over(server, database, before_switch):
    """A real standby streams from the primary, is cut off from it, and takes its place when that is killed."""
    name = sa.make_url(database).database
    with server.standby() as standby:
        kept_until = time.time()
        [(position,)] = server.execute("SELECT pg_current_wal_insert_lsn()")
        eventually(lambda: standby.execute(f"SELECT pg_last_wal_replay_lsn() >= '{position}'")[0][0])
        standby.execute("ALTER SYSTEM SET primary_conninfo = ''", "SELECT pg_reload_conf()")
        time.sleep(_LAG_SECONDS)
        before_switch()
        server.kill()
        switched = time.time()
        standby.execute("SELECT pg_promote()")
        workloads = standby.execute("SELECT id, placement FROM workloads WHERE confirmed", database=name)
        decisions = standby.execute("SELECT id FROM decisions", database=name)
        server.take_data_of(standby)
    server.start()
    return Fork(kept_until, switched, switched, dict(workloads), Counter(id for (id,) in decisions))


def restore(server, database, directory, before_switch):
    """A backup is restored beside the ledger, and then takes its place at one stroke."""
    backup, copy, kept_until = directory / "backup.gz", server.create(), time.time()
    backup.unlink(missing_ok=True)
    _scheduler("db", "backup", backup, "--database", database)
    time.sleep(_LAG_SECONDS)
    before_switch()
    _scheduler("db", "restore", backup, "--database", copy)
    began = time.time()
    _SWAPS[server.kind](server, *(sa.make_url(each).database for each in (database, copy)))
    fork = Fork(kept_until, began, time.time(), {}, Counter())
    with gzip.open(backup) as lines:
        for row in map(json.loads, lines):
            if row.get("table") == "workloads" and row["confirmed"]:
                fork.workloads[row["id"]] = row["placement"]
            elif row.get("table") == "decisions":
                fork.decisions[row["id"]] += 1
    backup.unlink()
    return fork


def _scheduler(*arguments):
    done = subprocess.run([*COMMAND, *arguments], env=clean_environment(), capture_output=True, text=True, timeout=300)
    if done.returncode:
        raise RuntimeError(done.stderr)


def _swap_sqlite(server, live, copy):
    with closing(sqlite3.connect(copy)) as source, closing(sqlite3.connect(live, timeout=60)) as target:
        source.backup(target)


def _swap_postgresql(server, live, copy):
    server.execute(
        f"ALTER DATABASE {live} ALLOW_CONNECTIONS false",
        f"DROP DATABASE {live} WITH (FORCE)",
        f"ALTER DATABASE {copy} RENAME TO {live}",
    )


def _swap_mariadb(server, live, copy):
    """The replicas' connections stay open, so nothing but the ledger's own rows tells them."""
    tables = [name for (name,) in server.execute(f"SHOW TABLES FROM {live}")]
    moves = ", ".join(f"{live}.{name} TO {copy}.old_{name}, {copy}.{name} TO {live}.{name}" for name in tables)

    def has_swapped():
        try:
            server.execute(f"RENAME TABLE {moves}")
        except pymysql.OperationalError as error:
            if error.args[0] != pymysql.constants.ER.LOCK_DEADLOCK:
                raise
            return False
        return True

    eventually(has_swapped)


_SWAPS = {"sqlite": _swap_sqlite, "postgresql": _swap_postgresql, "mariadb": _swap_mariadb}
