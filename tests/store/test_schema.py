import shutil
from contextlib import closing

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.runtime.migration import MigrationContext

from scheduler.model.errors import InvalidError
from scheduler.store import schema, tables
from scheduler.store.database import Database
from scheduler.store.schema import prepare_schema
from scheduler.store.transaction import read, write
from tests.support.api import at_once

NEXT_MIGRATION = """
import sqlalchemy as sa
from alembic import op

revision, down_revision = "next", "{}"

def upgrade():
    op.add_column("facts", sa.Column("novelty", sa.Integer()))
"""


@pytest.fixture
def url(database_server):
    return database_server.create()


@pytest.fixture
def empty(url):
    with closing(Database(url)) as opened:
        yield opened


def run_sql(database, statement):
    with database.writing() as session:
        session.execute(sa.text(statement))


def table_names(database):
    return sorted(sa.inspect(database.engine).get_table_names())


def test_migrations_make_exactly_the_tables(ledger):
    with ledger.engine.connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), tables.metadata) == []


def test_migrations_and_tables_agree_on_collations_and_keys_too(ledger, empty):
    def shape(database):
        inspector = sa.inspect(database.engine)
        return {
            name: ([repr(each["type"]) for each in inspector.get_columns(name)], inspector.get_pk_constraint(name))
            for name in tables.metadata.tables
        }

    tables.metadata.create_all(empty.engine)

    assert shape(ledger) == shape(empty)


def test_of_replicas_that_start_together_on_an_empty_database_one_creates_the_schema(url):
    def start():
        with closing(Database(url)) as database:
            return prepare_schema(database)

    assert at_once([start] * 6).count(None) == 1


def test_replica_starts_while_another_holds_the_ledger(ledger, database):
    with write(ledger), closing(Database(database)) as second:
        assert prepare_schema(second)


def test_old_schema_is_refused_with_the_command_that_upgrades_it(url, empty, command, monkeypatch, tmp_path):
    prepare_schema(empty)
    with write(empty):
        pass
    later = shutil.copytree(schema._MIGRATIONS, tmp_path / "migrations")
    (later / "versions" / "next.py").write_text(NEXT_MIGRATION.format(schema.known_schemas()[0]))
    monkeypatch.setattr(schema, "_MIGRATIONS", later)

    with pytest.raises(InvalidError, match="scheduler db upgrade"):
        prepare_schema(empty)
    assert "scheduler db upgrade" in command("check", "--database", url)[1]
    assert "upgraded from" in command("db", "upgrade", "--database", url)[1]

    assert prepare_schema(empty) == "next"
    with read(empty) as transaction:
        assert (transaction.revision, transaction.execute(sa.text("SELECT novelty FROM facts")).all()) == (1, [])


def test_newer_schema_is_refused_untouched_even_by_upgrade(url, empty, command):
    prepare_schema(empty)
    run_sql(empty, "UPDATE alembic_version SET version_num = '9999'")

    status, output = command("db", "upgrade", "--database", url)

    assert (status, "9999" in output, "newer release" in output) == (2, True, True)
    with read(empty) as transaction:
        assert transaction.execute(sa.text("SELECT version_num FROM alembic_version")).all() == [("9999",)]


@pytest.mark.parametrize("name", ["invoices", "inventory"])
def test_database_of_another_program_is_refused_untouched(empty, name):
    run_sql(empty, f"CREATE TABLE {name} (n INTEGER)")

    with pytest.raises(InvalidError, match="not a ledger's"):
        prepare_schema(empty)

    assert table_names(empty) == [name]


@pytest.mark.parametrize("database_kind", ["mariadb"])
def test_creation_that_was_cut_short_is_begun_again(empty):
    def die(connection, cursor, statement, *_):
        if "CREATE TABLE changes" in statement:
            raise SystemExit

    sa.event.listen(empty.engine, "before_cursor_execute", die)
    with pytest.raises(SystemExit):
        prepare_schema(empty)
    sa.event.remove(empty.engine, "before_cursor_execute", die)

    assert prepare_schema(empty) is None
    assert table_names(empty) == sorted(["alembic_version", *tables.metadata.tables])


def test_ledger_that_has_lost_its_version_is_not_taken_for_unfinished(empty):
    prepare_schema(empty)
    with write(empty) as transaction:
        transaction.execute(sa.text("DELETE FROM alembic_version"))

    with pytest.raises(InvalidError, match="not a ledger's"):
        prepare_schema(empty)


@pytest.mark.parametrize("database_kind", ["postgresql"])
def test_postgres_database_that_cannot_hold_every_id_is_refused(database_server, command):
    database_server.execute("CREATE DATABASE latin ENCODING 'LATIN1' TEMPLATE template0")

    status, output = command("db", "upgrade", "--database", database_server.url("latin"))

    assert (status, "create it with UTF8" in output) == (2, True)
