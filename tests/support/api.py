"""The whole service in this process, with a clock that tests can move."""

import functools
import io
import random
import re
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import msgspec
import sqlalchemy as sa
from jsonschema import Draft202012Validator

from scheduler.api.blueprint import GROUPS
from scheduler.api.openapi import openapi_document
from scheduler.app import create_app
from scheduler.config.settings import Settings
from scheduler.managers.decider import Decider
from scheduler.managers.scheduler import SchedulerManager
from scheduler.store import tables
from scheduler.store.backup import back_up, restore
from scheduler.store.backup_format import BackupReader
from scheduler.store.columns import NOW_MS_SQL
from scheduler.store.database import Database
from scheduler.store.schema import prepare_schema
from scheduler.store.transaction import read


class Clock:
    """Stands in for the database's clock, by putting a number in place of the SQL that reads it."""

    def __init__(self):
        self.now_seconds = float(int(time.time()))
        self._jumped_seconds = 0
        self.chance = random.Random(0)
        """For the ids of placements. Ids break ties, so the service's own random ones would make runs differ."""

    def advance(self, seconds):
        self.now_seconds += seconds

    def jump(self, seconds):
        """The database's clock is set, though no time passes."""
        self._jumped_seconds += seconds

    def install(self, database):
        engine = database.engine
        database.clock.uptime_ms = lambda: round(self.now_seconds * 1000)

        @sa.event.listens_for(engine, "before_cursor_execute", retval=True)
        def replace_clock(connection, cursor, statement, parameters, *_):
            now_ms = round((self.now_seconds + self._jumped_seconds) * 1000)
            return statement.replace(NOW_MS_SQL[engine.dialect.name], str(now_ms)), parameters


class Api:
    """One replica. Every reply that passes through is checked against the OpenAPI document."""

    def __init__(self, database, clock, **settings):
        self.clock = clock
        self.headers = {}
        settings = msgspec.convert({"database": database, **settings}, Settings, from_attributes=True)
        self.manager = SchedulerManager(settings)
        clock.install(self.manager.database)
        prepare_schema(self.manager.database)
        self.app = create_app(self.manager, settings)
        self.manager.start()

    def call(self, method, path, json=None, **options):
        reply = self.app.test_client().open(path, method=method, json=json, **{"headers": self.headers} | options)
        _check_against_document(method, path, reply)
        return reply

    get = functools.partialmethod(call, "GET")
    post = functools.partialmethod(call, "POST")
    put = functools.partialmethod(call, "PUT")
    patch = functools.partialmethod(call, "PATCH")
    delete = functools.partialmethod(call, "DELETE")

    def apply(self, *hosts, **collections):
        reply = self.patch("/v1/inventory", {"hosts": hosts, **collections})
        assert reply.status_code == 200, reply.json
        return reply.json

    def place(self, *workloads, **options):
        return self.post(
            "/v1/placements", {"id": f"{self.clock.chance.getrandbits(80):020x}", "workloads": workloads, **options}
        )

    def usage(self, host, resource="memory_mib"):
        return self.get(f"/v1/hosts/{host}").json["usage"][resource]

    def rows_in(self, table):
        with read(self.manager.database) as transaction:
            return transaction.execute(sa.select(sa.func.count()).select_from(table)).scalar_one()

    def body_bytes_in(self, table):
        with read(self.manager.database) as transaction:
            return sum(map(len, transaction.execute(sa.select(table.c.body)).scalars()))

    def ids(self, path):
        return [item["id"] for item in self.get(path).json["items"]]


def hosts_of(reply):
    assert reply.status_code in (200, 201), reply.json
    return [workload["host"] for workload in reply.json["workloads"]]


def failure(reply):
    return reply.status_code, reply.json["code"]


@functools.cache
def _document():
    return openapi_document(GROUPS)


def _check_against_document(method, path, reply):
    for template, operations in _document()["paths"].items():
        if re.fullmatch(re.sub(r"\{\w+\}", "[^/]+", template), path.partition("?")[0]):
            if operation := operations.get(method.lower()):
                documented = operation["responses"].get(str(reply.status_code))
                assert documented or reply.status_code == 500, f"{method} {template}: {reply.status_code} {reply.text}"
                if documented and "content" in documented:
                    schema = documented["content"]["application/json"]["schema"]
                    Draft202012Validator({**schema, "components": _document()["components"]}).validate(reply.json)
            return


def checkpoint(api):
    """Returns a function that puts every row back as it is now, as a failover to a standby from now would."""
    with read(api.manager.database) as transaction:
        rows = {
            table: transaction.execute(sa.select(table)).mappings().all() for table in tables.metadata.sorted_tables
        }

    def go_back():
        with api.manager.database.writing() as session:
            for table, kept in rows.items():
                session.execute(table.delete())
                if kept:
                    session.execute(table.insert(), [dict(row) for row in kept])

    return go_back


def backup_of(api):
    back_up(api.manager.database, file := io.BytesIO())
    return file


def restore_into(url, backup, clock):
    with closing(Database(url)) as database:
        clock.install(database)
        restore(database, BackupReader(backup, "backup"))


def at_once(calls):
    barrier = threading.Barrier(len(calls))

    def run(call):
        barrier.wait()
        return call()

    with ThreadPoolExecutor(len(calls)) as pool:
        return list(pool.map(run, calls))


def reserving(api, request, fingerprint=""):
    """The writer's task for a placement request, to queue without waiting for its answer."""
    tasks = api.manager.tasks
    return lambda books: tasks._reserve(request, fingerprint, books, Decider(tasks._searcher, 0))


@contextmanager
def writer_held(api):
    """What is submitted inside the block waits, and then makes one batch."""
    entered, go_on = threading.Event(), threading.Event()
    api.manager.writer.submit(lambda books: (entered.set(), go_on.wait()))
    entered.wait()
    try:
        yield api.manager.writer
    finally:
        go_on.set()
