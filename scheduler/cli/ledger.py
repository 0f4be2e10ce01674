"""`scheduler check` and `db`, which open the ledger themselves."""

import os
import shutil
import signal
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import IO

import click

from scheduler.cli.groups import Group
from scheduler.cli.options import json_option, with_database_url
from scheduler.cli.output import print_json, print_lines, print_note, print_table
from scheduler.cli.parsers import FILE_NAME
from scheduler.cli.signals import on_stop_signals
from scheduler.model.errors import InvalidError
from scheduler.model.values.units import plural


@click.command()
@with_database_url
@json_option
def check(url: str, as_json: bool) -> int:
    """Recount capacity and quotas from the ledger's rows.

    Exits with 1 if anything is overfilled, a strict group is broken, or a reference dangles.
    """
    from scheduler.audit.run import audit
    from scheduler.model.record import as_document
    from scheduler.store.database import Database

    with closing(Database(url, must_exist=True)) as database:
        report = audit(database)
    scope = f"{plural(report.hosts, 'host')} and {plural(report.workloads, 'workload')} at revision {report.revision}"
    if as_json:
        print_json(as_document(report))
    elif report.findings:
        rows = [(each.problem, each.collection, each.id, each.detail) for each in report.findings]
        print_table(("PROBLEM", "IN", "ID", "DETAIL"), rows)
        print_note(f"{plural(len(rows), 'finding')} in {scope}.")
    else:
        print_lines(f"The ledger is consistent: {scope}.")
    return 1 if report.findings else 0


@click.group(cls=Group)
def db() -> None:
    """Upgrade, back up or restore the ledger."""


@db.command()
@with_database_url
def upgrade(url: str) -> None:
    """Bring the schema up to this release's, or create it. Stop every replica first."""
    from scheduler.store.database import Database
    from scheduler.store.schema import known_schemas, prepare_schema

    with closing(Database(url)) as database:
        before, now = prepare_schema(database, upgrade=True), known_schemas()[0]
    outcomes = {None: f"created schema {now}", now: f"has schema {now} already"}
    print_lines(f"{database.name}: {outcomes.get(before, f'upgraded from schema {before} to {now}')}.")


@db.command()
@click.argument("file", type=FILE_NAME)
@with_database_url
def backup(url: str, file: str) -> None:
    """Write a consistent copy to FILE, or to - for stdout. The service may be running."""
    from scheduler.store.backends.sqlite import FILE_SUFFIXES
    from scheduler.store.backup import back_up
    from scheduler.store.database import Database

    with closing(Database(url, must_exist=True)) as database:
        if os.path.realpath(file) in (database.name + suffix for suffix in FILE_SUFFIXES):
            raise InvalidError({file: "is one of the ledger's own files"})
        # A backup that systemd stops must also remove its unfinished file.
        with on_stop_signals(signal.default_int_handler), _output(file) as output:
            header = back_up(database, output)
    print_note(f"Backed up {database.name} at revision {header.revision}.")


@db.command()
@click.argument("file", type=FILE_NAME)
@with_database_url
def restore(url: str, file: str) -> None:
    """Load the backup in FILE, or - for stdin, into an empty database of any kind."""
    from scheduler.store import backup as copies
    from scheduler.store.backup_format import BackupReader
    from scheduler.store.database import Database

    with _seekable_input(file) as source:
        reader = BackupReader(source, "standard input" if file == "-" else file)
        with copies.verified(reader) as whole, closing(Database(url)) as database:
            copies.restore(database, whole)
        header = reader.header()
    print_lines(f"Restored revision {header.revision} into {database.name}.")


@contextmanager
def _output(file: str) -> Iterator[IO[bytes]]:
    if file == "-":
        if sys.stdout.isatty():
            raise InvalidError({"FILE": "a backup is binary; redirect it, or name a file"})
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
        return
    path = Path(file)
    try:
        # A pipe or a device must be written to, not replaced.
        with path.open("wb") if path.exists() and not path.is_file() else _replacing(path.resolve()) as output:
            yield output
    except OSError as error:
        raise OSError(error.errno, error.strerror, file) from None


@contextmanager
def _replacing(path: Path) -> Iterator[IO[bytes]]:
    """The file appears whole or not at all, even after a power cut. Only its owner may read it."""
    descriptor, temporary = tempfile.mkstemp(prefix=".backup-", suffix=".partial", dir=path.parent)
    try:
        with os.fdopen(descriptor, "wb") as output:
            yield output
            output.flush()
            os.fsync(descriptor)
        Path(temporary).replace(path)
    finally:
        Path(temporary).unlink(missing_ok=True)
    directory = os.open(path.parent, os.O_RDONLY)
    try:
        os.fsync(directory)
    finally:
        os.close(directory)


@contextmanager
def _seekable_input(file: str) -> Iterator[IO[bytes]]:
    """A backup is read twice, once to verify it, so a pipe is saved first."""
    with ExitStack() as stack:
        try:
            source: IO[bytes] = sys.stdin.buffer if file == "-" else stack.enter_context(Path(file).open("rb"))
        except OSError as error:
            raise InvalidError({file: error.strerror or "cannot be read"}) from None
        if not source.seekable():
            pipe, source = source, stack.enter_context(tempfile.TemporaryFile())
            shutil.copyfileobj(pipe, source)
        yield source
