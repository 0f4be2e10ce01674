"""Real database servers, each in a temporary directory and on a free loopback port.

    with Postgres() as server:
        url = server.create()
        server.kill()
        server.start()

But for `DurablePostgres`, they do not sync to disk: what they commit outlasts a kill, but not a power cut.
"""

import contextlib
import itertools
import os
import pwd
import shutil
import signal
import subprocess
import tempfile
import time
from pathlib import Path

import psycopg
import pymysql
import pytest
import sqlalchemy as sa

from scheduler.store import tables
from scheduler.store.clock import ClockState
from scheduler.store.database import Database
from scheduler.store.schema import prepare_schema
from tests.support.service import find_program, free_port

PASSWORD = "s3cret-of-the-ledger"


class _Directory:
    def __init__(self, parent=None):
        self.directory = Path(tempfile.mkdtemp(prefix=f"scheduler-{self.kind}-", dir=parent))
        self._names = (f"ledger{number}" for number in itertools.count())

    def __enter__(self):
        return self

    def __exit__(self, *_):
        shutil.rmtree(self.directory)


class Sqlite(_Directory):
    """No server, so nothing to stop."""

    kind = "sqlite"

    def create(self):
        return f"sqlite:///{self.directory}/{next(self._names)}.db"

    ledger = create


class _Server(_Directory):
    process = None
    _shared = None

    def __init__(self, parent=None):
        self._programs = {name: self._find(name) for name in self.programs}
        super().__init__(parent)
        self.environment = {}
        """Further variables for its programs."""
        self.pids = []
        self._as_user = {}
        # Neither will run as root.
        if os.geteuid() == 0:
            user = pwd.getpwnam("nobody")
            os.chown(self.directory, user.pw_uid, user.pw_gid)
            self._as_user = {"user": user.pw_uid, "group": user.pw_gid, "extra_groups": []}
        self.data = self.directory / "data"
        self.port = free_port()

    def __enter__(self):
        try:
            assert self._spawn(self._install_command()).wait() == 0, self.log()
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.kill()
        super().__exit__()

    def create(self):
        """The URL of a new, empty database."""
        name = next(self._names)
        self.execute(f"CREATE DATABASE {name}")
        return self.url(name)

    def ledger(self):
        """The URL of a ledger with nothing in it. It is the same one each time, emptied, which is far quicker."""
        if not self._shared:
            self._shared = self.create()
            with contextlib.closing(Database(self._shared)) as database:
                prepare_schema(database)
        emptied = [f"DELETE FROM {name}" for name in tables.metadata.tables if name != "head"]
        reset = "UPDATE head SET revision = 0, log_starts_at = 0" + "".join(
            f", {name} = 0" for name in ClockState._fields
        )
        self.execute(reset, *emptied, database=sa.make_url(self._shared).database)
        return self._shared

    def url(self, name):
        return f"{self.kind}://scheduler:{PASSWORD}@127.0.0.1:{self.port}/{name}"

    def execute(self, *statements, database=None):
        """The rows of the last statement."""
        with contextlib.closing(self.connect(database)) as connection, connection.cursor() as cursor:
            for statement in statements:
                cursor.execute(statement)
            return list(cursor.fetchall()) if cursor.description else []

    def start(self):
        """Returns once it answers."""
        deadline = time.monotonic() + 120
        while True:
            # After a kill, the old processes may hold its files a moment longer.
            if not self.is_running:
                self.process = self._spawn(self._serve_command())
            try:
                self.connect().close()
                return
            except (psycopg.OperationalError, pymysql.OperationalError):
                assert time.monotonic() < deadline, self.log()
                time.sleep(0.05)

    def stop(self):
        """An orderly shutdown, which does not wait for clients."""
        self.process.send_signal(self.stop_signal)
        self.process.wait(120)

    def kill(self):
        if self.is_running:
            self._signal_all(signal.SIGKILL)
            self.process.wait()

    def restart(self):
        self.stop()
        self.start()

    def freeze(self):
        self._signal_all(signal.SIGSTOP)

    def thaw(self):
        self._signal_all(signal.SIGCONT)

    @property
    def is_running(self):
        return self.process is not None and self.process.poll() is None

    def log(self):
        return (self.directory / "log").read_text(errors="replace")[-4000:]

    def _signal_all(self, number):
        """PostgreSQL's children each lead a group of their own. Their parent is held still while they are listed."""
        pid = self.process.pid
        os.kill(pid, signal.SIGSTOP)
        os.waitid(os.P_PID, pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
        for each in [*children_of(pid), pid]:
            with contextlib.suppress(ProcessLookupError):
                os.kill(each, number)

    def _spawn(self, command):
        program, *arguments = command
        with (self.directory / "log").open("ab") as log:
            process = subprocess.Popen(
                [self._programs[program], *map(str, arguments)],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                cwd=self.directory,
                env=os.environ | self.environment,
                **self._as_user,
            )
        self.pids.append(process.pid)
        return process

    def _find(self, program):
        return find_program(program) or pytest.skip(f"{program} is absent: install {self.package} to test on it")


class Postgres(_Server):
    kind = "postgresql"
    package = "postgresql"
    programs = ("initdb", "postgres")
    stop_signal = signal.SIGINT
    # With a collation that, like most, does not sort by code point.
    _install_options = ("--wal-segsize=1", "--locale-provider=icu", "--icu-locale=en")
    _serve_options = ("--fsync=off", "--shared_buffers=32MB")

    def connect(self, database=None):
        return psycopg.connect(self.url(database or "postgres"), autocommit=True, connect_timeout=30)

    def standby(self):
        """A server that, once entered, has a copy of this one's data and streams its log."""
        return _Standby(self)

    def take_data_of(self, standby):
        """Puts a promoted standby at this server's address, for the next `start`."""
        self.kill()
        standby.stop()
        shutil.rmtree(self.data)
        standby.data.rename(self.data)

    def _install_command(self):
        (self.directory / "password").write_text(PASSWORD)
        (self.directory / "password").chmod(0o644)
        text = ["--encoding=UTF8", "--locale=C"]
        access = ["--username=scheduler", "--pwfile=password", "--auth=password"]
        return ["initdb", "-D", self.data, "--no-sync", *text, *access, *self._install_options]

    def _serve_command(self):
        settings = ["--listen_addresses=127.0.0.1", "--unix_socket_directories=", "--max_connections=200"]
        # Shared memory in files, or each kill would leave some behind.
        settings += ["--dynamic_shared_memory_type=mmap"]
        return ["postgres", "-D", self.data, "-p", self.port, *settings, *self._serve_options]


class _Standby(Postgres):
    programs = ("pg_basebackup", "postgres")

    def __init__(self, primary):
        super().__init__()
        self._primary = primary

    def _install_command(self):
        # Or the primary may drop log that the standby has yet to fetch.
        self._primary.execute("ALTER SYSTEM SET wal_keep_size = '256MB'", "SELECT pg_reload_conf()")
        options = ["--write-recovery-conf", "--checkpoint=fast", "--no-sync", "--no-manifest"]
        return ["pg_basebackup", "-D", self.data, "-d", self._primary.url("postgres"), *options]


class DurablePostgres(Postgres):
    """With the server's own defaults, for benchmarks: every commit is synced."""

    _install_options = ()
    _serve_options = ("--fsync=on", "--synchronous_commit=on")


class MariaDb(_Server):
    """With the server's own defaults for text and packets: latin1, blind to case, and 16 MiB."""

    kind = "mariadb"
    package = "mariadb-server"
    programs = ("mariadb-install-db", "mariadbd")
    stop_signal = signal.SIGTERM

    def connect(self, database=None):
        return pymysql.connect(
            host="127.0.0.1", port=self.port, user="scheduler", password=PASSWORD, database=database, autocommit=True
        )

    def _options(self):
        cheap = ["--innodb-log-file-size=16M", "--innodb-flush-log-at-trx-commit=2", "--innodb-flush-method=nosync"]
        cheap += ["--innodb-file-per-table=0", "--debug-no-sync"]
        return ["--no-defaults", f"--datadir={self.data}", f"--tmpdir={self.directory}", *cheap]

    def _install_command(self):
        return ["mariadb-install-db", *self._options(), "--skip-test-db", "--skip-name-resolve"]

    def _serve_command(self):
        script = self.directory / "user.sql"
        script.write_text(f"GRANT ALL ON *.* TO scheduler@'127.0.0.1' IDENTIFIED BY '{PASSWORD}' WITH GRANT OPTION;\n")
        script.chmod(0o644)
        address = ["--bind-address=127.0.0.1", f"--port={self.port}", "--socket=socket", "--skip-name-resolve"]
        return ["mariadbd", *self._options(), *address, f"--init-file={script}"]


KINDS = {each.kind: each for each in (Sqlite, Postgres, MariaDb)}
SERVER_KINDS = (Postgres.kind, MariaDb.kind)


def children_of(pid):
    listed = subprocess.run(["ps", "-A", "-o", "pid=,ppid="], capture_output=True, text=True, check=True).stdout
    return [int(child) for child, parent in map(str.split, listed.splitlines()) if int(parent) == pid]
