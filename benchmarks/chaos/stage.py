"""What the faults are done to: the database, the replicas, the links between them, their clock and their source."""

import json
import sqlite3
from contextlib import closing

import sqlalchemy as sa

from benchmarks.chaos import source
from benchmarks.chaos.clients import TOKEN
from benchmarks.chaos.clock import WallClock, clear_up_after
from benchmarks.chaos.proxy import Proxy
from benchmarks.chaos.replicas import Replica, start_all
from tests.support.cloudpods import Cloudpods
from tests.support.databases import KINDS, SERVER_KINDS

REPLICAS = 3


class Stage:
    def __init__(self, kind, faults, without, directory, cleanup):
        """All is running when this returns, and is stopped by `cleanup`, an `ExitStack`."""
        self.directory = directory
        self.clock = cleanup.enter_context(closing(WallClock())) if "clock" in faults else None
        environment = self.clock.environment if self.clock else {}
        self.server = KINDS[kind]()
        if kind in SERVER_KINDS:
            self.server.environment = environment
            cleanup.callback(lambda: list(map(clear_up_after, self.server.pids)))
        cleanup.enter_context(self.server)
        self.database = self.server.create()
        # Pruning must get its turn while the clock is wrong.
        settings = {"[history]": {"prune_interval_seconds": 2}}
        settings["[[auth.tokens]]"] = {"name": "chaos", "role": "admin", "token": TOKEN}
        self.region = None
        if "source" in faults:
            cloud = cleanup.enter_context(Cloudpods())
            self.region = cloud.region
            source.fill(self.region)
            settings["[cloudpods]"] = cloud.settings | {"poll_seconds": 1, "full_read_seconds": 1}
        (config := directory / "settings.toml").write_text("\n".join(_toml_lines(settings)))
        environment = environment | {"CHAOS_WITHOUT": without, "SCHEDULER_CONFIG": str(config)}
        urls = [self.database] * REPLICAS
        self.database_link = None
        """A proxy between the first replica and the server. Only one has it, since it slows every statement."""
        if kind in SERVER_KINDS and {"partition", "lost_replies"} & set(faults):
            self.database_link = cleanup.enter_context(closing(Proxy(self.server.port, "COMMIT")))
            urls[0] = sa.make_url(self.database).set(port=self.database_link.port).render_as_string(hide_password=False)
        self.replicas = [Replica(url, directory / f"replica-{n}.log", environment) for n, url in enumerate(urls)]
        for replica in self.replicas:
            cleanup.callback(replica.kill)
        start_all(self.replicas)

    def revision(self):
        name, query = sa.make_url(self.database).database, "SELECT revision FROM head"
        if self.server.kind in SERVER_KINDS:
            return self.server.execute(query, database=name)[0][0]
        with closing(sqlite3.connect(name, timeout=60)) as connection:
            return connection.execute(query).fetchone()[0]


def _toml_lines(tables):
    for heading, values in tables.items():
        yield heading
        yield from (f"{name} = {json.dumps(value)}" for name, value in values.items())
