"""A SQLite ledger's files are for their owner alone."""

import os
import stat
from contextlib import closing

import pytest

from scheduler.store.database import Database
from scheduler.store.schema import prepare_schema
from scheduler.store.transaction import write
from tests.store.test_released import BACKUP

ALL_PRIVATE = {f"region.db{suffix}": 0o600 for suffix in ("", "-wal", "-shm", "-lock")}


@pytest.fixture(autouse=True)
def ordinary_umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


def modes_in(directory):
    return {path.name: stat.S_IMODE(path.stat().st_mode) for path in directory.glob("region.db*")}


def test_ledger_is_private_from_the_moment_that_it_is_created(tmp_path):
    with closing(Database(f"{tmp_path}/region.db")) as database, database.reading():
        assert modes_in(tmp_path) == {"region.db": 0o600, "region.db-lock": 0o600}


def test_restored_ledger_and_its_side_files_are_private(command, tmp_path):
    command("db", "restore", BACKUP, "--database", "region.db")

    with closing(Database("region.db")) as database, write(database):
        assert modes_in(tmp_path) == ALL_PRIVATE


def test_files_that_all_could_read_become_private(tmp_path):
    with closing(Database(f"{tmp_path}/region.db")) as database:
        prepare_schema(database)
        with write(database):
            for name in ALL_PRIVATE:
                (tmp_path / name).chmod(0o644)

        prepare_schema(database)

        assert modes_in(tmp_path) == ALL_PRIVATE
