import gzip
import io
import shutil
import signal
import subprocess
from contextlib import closing
from pathlib import Path
from unittest.mock import ANY

import msgspec
import pytest
import sqlalchemy as sa

from scheduler.model.errors import InvalidError
from scheduler.store import schema, tables
from scheduler.store.backup import back_up, restore
from scheduler.store.backup_format import BackupReader, write_backup
from scheduler.store.database import Database
from scheduler.store.transaction import read, write
from tests.support.api import Api, Clock, failure
from tests.support.builders import gpu, gpus, host, vm
from tests.support.databases import KINDS, PASSWORD
from tests.support.service import COMMAND, clean_environment

on_sqlite = pytest.mark.parametrize("database_kind", ["sqlite"])


@pytest.fixture
def busy(api):
    labels = {f"key{n}": "é\u2028" * 100 for n in range(600)}
    api.apply(host("h1", devices=gpus(2)), host("H1 😀", labels=labels))
    api.place(vm(cpus=1, devices=[gpu()], project="blue"), id="kept", confirm=True)
    api.place(vm(cpus=2, count=3), id="pending")
    api.place(vm(cpus=999), id="refused")
    api.place(vm(), id="released")
    api.delete("/v1/placements/released")
    return api


@pytest.fixture
def copy(busy):
    back_up(busy.manager.database, file := io.BytesIO())
    return file.getvalue()


def rows_of(url):
    with closing(Database(url)) as database, read(database) as transaction:
        others = (table for table in tables.metadata.sorted_tables if table is not tables.head)
        rows = {table.name: list(transaction.scan(table, sa.select(table))) for table in others}
        return rows | {"head": (transaction.revision, transaction.log_starts_at)}


@pytest.mark.parametrize("target_kind", KINDS)
def test_restore_into_any_kind_brings_back_books_history_and_retries(busy, database, server_of, target_kind, command):
    target = server_of(target_kind).create()

    backed_up = command("db", "backup", "copy.gz", "--database", database)
    restored = command("db", "restore", "copy.gz", "--database", target)

    assert (backed_up[0], restored[0], PASSWORD in backed_up[1] + restored[1]) == (0, 0, False)
    assert rows_of(target) == rows_of(database)
    api = Api(target, busy.clock)
    try:
        assert all(api.post(f"/v1/history/{id}/replay").json["same"] for id in ("kept", "pending", "released"))
        assert api.ids(f"/v1/history?request_id={busy.get('/v1/history/kept').json['request_id']}") == ["kept"]
        assert api.place(vm(cpus=2, count=3), id="pending").status_code == 200
        assert failure(api.place(vm(), id="released")) == (409, "released")
        assert api.place(vm(devices=[gpu()]), id="new").json["workloads"][0]["devices"][0]["id"] == "gpu1"
    finally:
        api.manager.stop()


def test_backup_is_of_one_revision_though_writes_go_on(busy, database, server_of):
    class Interrupted(io.BytesIO):
        def write(self, data):
            assert busy.place(vm()).status_code == 201
            return super().write(data)

    before, target = rows_of(database), server_of("sqlite").create()

    back_up(busy.manager.database, file := Interrupted())

    with closing(Database(target)) as opened:
        restore(opened, BackupReader(file, "copy"))
    assert rows_of(target) == before != rows_of(database)


def test_restore_refuses_a_ledger_in_use(copy, database, command):
    Path("copy.gz").write_bytes(copy)
    before = rows_of(database)

    status, output = command("db", "restore", "copy.gz", "--database", database)

    assert (status, "not empty" in output, rows_of(database)) == (2, True, before)


def test_restore_that_fails_midway_leaves_the_database_fit_for_another(copy, database, database_server):
    target = database_server.create()
    with closing(Database(target)) as opened:
        with pytest.raises(InvalidError, match="cut off"):
            restore(opened, BackupReader(io.BytesIO(copy[:-4]), "copy"))
        restore(opened, BackupReader(io.BytesIO(copy), "copy"))

    assert rows_of(target) == rows_of(database)


MIGRATION = """
import sqlalchemy as sa
from alembic import op

revision, down_revision = "{}", "{}"

def upgrade():
    {}
"""


@on_sqlite
@pytest.mark.parametrize("target_kind", KINDS)
def test_backup_of_an_older_schema_is_migrated_as_it_is_restored(
    copy, database, server_of, target_kind, command, monkeypatch, tmp_path
):
    """Its schema had a table of notes, which the next one moves among the facts."""
    later, reader = shutil.copytree(schema._MIGRATIONS, tmp_path / "migrations"), BackupReader(io.BytesIO(copy), "copy")
    make = "op.execute('CREATE TABLE notes (text VARCHAR(32))')"
    move = "op.execute('INSERT INTO facts SELECT text, body FROM notes, facts LIMIT 1'); op.drop_table('notes')"
    (later / "versions" / "old.py").write_text(MIGRATION.format("old", reader.header().schema, make))
    (later / "versions" / "new.py").write_text(MIGRATION.format("new", "old", move))
    monkeypatch.setattr(schema, "_MIGRATIONS", later)
    notes = sa.Table("notes", sa.MetaData(), sa.Column("text", sa.String(32)))
    rows = [*((table, row.values()) for table, row in reader.rows()), (notes, ["zz-note"])]
    with Path("old.gz").open("wb") as file:
        write_backup(file, msgspec.structs.replace(reader.header(), schema="old"), rows)
    target, expected = server_of(target_kind).create(), rows_of(database)

    status, output = command("db", "restore", "old.gz", "--database", target)

    assert status == 0, output
    assert rows_of(target) == expected | {"facts": [*expected["facts"], ("zz-note", ANY)]}


def repacked(old, new):
    return lambda copy: gzip.compress(gzip.decompress(copy).replace(old, new))


@on_sqlite
@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda copy: b"", "not a backup"),
        (lambda copy: b"hosts: []", "not a backup"),
        (lambda copy: copy[: len(copy) // 2], "cut off"),
        (lambda copy: gzip.compress(b"".join(gzip.decompress(copy).splitlines(True)[:-1])), "cut off"),
        (lambda copy: copy + copy, "damaged"),
        (repacked(b'"cpus":64', b'"cpus":65'), "damaged"),
        (repacked(b'"version":1', b'"version":2'), "newer release"),
        (repacked(b'"schema":"0', b'"schema":"9'), "newer release"),
    ],
)
def test_bad_backup_is_refused_before_anything_is_written(copy, command, tmp_path, spoil, words):
    Path("copy.gz").write_bytes(spoil(copy))

    status, output = command("db", "restore", "copy.gz", "--database", "new.db")

    assert (status, words in output, [each.name for each in tmp_path.iterdir()]) == (2, True, ["copy.gz"]), output


@on_sqlite
def test_no_cut_and_no_changed_byte_goes_unnoticed(copy):
    # Gzip's first ten bytes hold a time and the like, which matter to nobody.
    for at in [*range(10, len(copy), len(copy) // 100), *range(len(copy) - 8, len(copy))]:
        for spoilt in (copy[:at], copy[:at] + bytes([copy[at] ^ 0xFF]) + copy[at + 1 :]):
            try:
                rows = list(BackupReader(io.BytesIO(spoilt), "copy").rows())
            except InvalidError:
                continue
            # Another way to pack the same bytes.
            assert (len(spoilt), gzip.decompress(spoilt)) == (len(copy), gzip.decompress(copy)), rows


@on_sqlite
def test_backup_can_be_piped_into_restore(busy, database, tmp_path):
    environment = clean_environment(SCHEDULER_DATABASE=database)
    (tmp_path / "new.toml").write_text(f'database = "{tmp_path}/new.db"')

    copy = subprocess.run([*COMMAND, "db", "backup", "-"], env=environment, capture_output=True, check=True).stdout
    restoring = [*COMMAND, "db", "restore", "-", "--config", tmp_path / "new.toml"]
    subprocess.run(restoring, env=clean_environment(), input=copy, capture_output=True, check=True)

    assert BackupReader(io.BytesIO(copy), "copy").header().revision == 6
    assert rows_of(f"{tmp_path}/new.db") == rows_of(database)


def test_failed_backup_keeps_the_last_one_and_makes_no_ledger(database_server, command, tmp_path):
    Path("copy.gz").write_text("yesterday's")
    url = database_server.create()

    outcomes = [command(*arguments, "--database", url) for arguments in (["db", "backup", "copy.gz"], ["check"])]

    assert [(status, "no file" in output or "no ledger" in output) for status, output in outcomes] == [(2, True)] * 2
    assert [each.read_text() for each in tmp_path.iterdir()] == ["yesterday's"]


def test_backup_that_is_terminated_leaves_no_file(command, monkeypatch, tmp_path):
    command("db", "upgrade")
    (tmp_path / "copies").mkdir()
    monkeypatch.setattr("scheduler.store.backup.back_up", lambda database, output: signal.raise_signal(signal.SIGTERM))

    status, _ = command("db", "backup", "copies/ledger.backup")

    assert (status, list((tmp_path / "copies").iterdir())) == (130, [])


def test_backup_will_not_replace_the_ledger_itself(command):
    command("db", "upgrade")

    assert command("db", "backup", "scheduler.db")[0] == 2
    assert command("check")[0] == 0


def test_replica_that_slept_through_a_restore_does_not_trust_its_snapshot(start_replica):
    awake, asleep = start_replica(), start_replica()
    asleep.manager._jobs.pause()
    awake.apply(host("h1", cpus=4))
    back_up(awake.manager.database, file := io.BytesIO())
    assert asleep.place(vm()).status_code == 201
    with write(awake.manager.database) as transaction:
        for table in tables.metadata.sorted_tables:
            transaction.execute(table.update().values(revision=0) if table is tables.head else table.delete())

    assert failure(awake.place(vm())) == failure(awake.get("/v1/hosts")) == (503, "unavailable")
    restore(awake.manager.database, BackupReader(file, "copy"))

    assert [api.place(vm(cpus=4)).status_code for api in (awake, asleep)] == [201, 409]


def test_damaged_row_is_named_by_backup_and_by_check(busy, database, command):
    with write(busy.manager.database) as transaction:
        transaction.execute(tables.placements.update().where(tables.placements.c.id == "kept").values(body=b"x{"))
        transaction.execute(tables.workloads.update().where(tables.workloads.c.id == "pending-0").values(host="gone"))

    backed_up, checked = (
        command("db", "backup", "copy.gz", "--database", database),
        command("check", "--database", database),
    )

    assert (backed_up[0], "'kept' of placements" in backed_up[1], Path("copy.gz").exists()) == (1, True, False)
    assert (checked[0], checked[1].count("unreadable"), "host is 'gone'" in checked[1]) == (1, 2, True)


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://me:hunter2@127.0.0.1/db",
        "postgresql://me:p@hunter2@127.0.0.1/db",
        "postgresql://127.0.0.1/db?password=hunter2",
        "postgresql://127.0.0.1/db?password=(p)hunter2",
    ],
)
@pytest.mark.parametrize("words", [["check"], ["db", "restore"]])
def test_url_typed_in_the_wrong_place_is_not_echoed_with_its_password(command, words, url):
    status, output = command(*words, url)

    assert (status > 0, "hunter2" in output, "127.0.0.1" in output) == (True, False, True)


@pytest.mark.parametrize("statement", ["DROP TABLE head", "UPDATE alembic_version SET version_num = '9999'"])
def test_replica_whose_schema_changes_under_it_answers_503(database_server, statement):
    api = Api(database_server.create(), Clock())
    try:
        with api.manager.database.writing() as session:
            session.execute(sa.text(statement))

        assert [failure(reply) for reply in (api.get("/v1/hosts"), api.place(vm()))] == [(503, "unavailable")] * 2
    finally:
        api.manager.stop()
