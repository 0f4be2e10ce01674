"""The faults. Each is a method that returns once the fault is over."""

import fcntl
import time
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path

import sqlalchemy as sa
import urllib3

from benchmarks.chaos import forks, source
from benchmarks.chaos.clock import NOTICED_WITHIN_SECONDS
from benchmarks.chaos.proxy import Proxy
from benchmarks.chaos.region import FILLS_SPARE
from benchmarks.chaos.replicas import start_all
from tests.support.databases import SERVER_KINDS

FAULTS = ("kill", "freeze", "restart", "partition", "delay", "lost_replies", "failover", "restore", "clock", "source")
_ONLY_ON = {"partition": SERVER_KINDS, "failover": ("postgresql",)}
_JUMPS_SECONDS = (8 * 86_400, -3600)
_JUMP_LASTS_SECONDS = 4
_LOSS_LASTS_SECONDS = 1
_OVERTAKE_WITHIN_SECONDS = 20


def faults_on(kind, wanted):
    return [fault for fault in wanted if kind in _ONLY_ON.get(fault, (kind,))]


class Faults:
    """`turn` counts the earlier faults of the same kind. `victim` is one of the replicas."""

    def __init__(self, stage, wire, pause_seconds):
        self._stage = stage
        self._wire = wire
        self._pause_seconds = pause_seconds
        self.forks = []
        self.jumps = []
        """From when until when some clock was wrong."""

    def kill(self, victim, turn):
        victim.kill()
        start_all([victim])

    def freeze(self, victim, turn):
        with victim.frozen():
            self._pause(turn)

    def restart(self, victim, turn):
        server, replicas = self._stage.server, self._stage.replicas
        if server.kind in SERVER_KINDS:
            # A crash and an orderly stop in turn.
            (server.stop if turn % 2 else server.kill)()
            server.start()
            self._wait_until_ready()
        else:
            # SQLite has no server, so its restart is the death of every process that has the file open.
            for replica in replicas:
                replica.kill()
            start_all(replicas)

    def partition(self, victim, turn):
        with self._stage.database_link.during("hold"):
            self._pause(turn)

    def delay(self, victim, turn):
        with _behind_proxy(victim) as proxy, proxy.during("hold"):
            self._pause(turn)

    def lost_replies(self, victim, turn):
        with _behind_proxy(victim) as proxy, proxy.during("lose"):
            time.sleep(_LOSS_LASTS_SECONDS)
        if link := self._stage.database_link:
            with link.during("lose"):
                time.sleep(_LOSS_LASTS_SECONDS)

    def failover(self, victim, turn):
        self._fork(victim, forks.fail_over)

    def restore(self, victim, turn):
        self._fork(victim, forks.restore, self._stage.directory)

    def clock(self, victim, turn):
        """The clients' reservations are too short to show much, so a longer one is made to span both jumps."""
        id = f"across-jump-{turn}"
        self._wire.ask("place", id, {"id": id, "workloads": [FILLS_SPARE], "ttl_seconds": 600})
        began = time.time()
        for offset_seconds in _JUMPS_SECONDS[:: -1 if turn % 2 else 1]:
            self._stage.clock.set(offset_seconds)
            time.sleep(_JUMP_LASTS_SECONDS)
        self._stage.clock.set(0)
        time.sleep(2 * NOTICED_WITHIN_SECONDS)
        self.jumps.append((began, time.time()))
        self._wire.ask("confirm", id)
        self._wire.ask("release", id)

    def source(self, victim, turn):
        for lie in source.LIES:
            with source.lying(self._stage.region, lie):
                self._wire.ask("sample")

    def _pause(self, turn):
        time.sleep(self._pause_seconds[turn % len(self._pause_seconds)])

    def _wait_until_ready(self):
        for replica in self._stage.replicas:
            replica.wait_until_ready()

    def _fork(self, victim, go_back, *arguments):
        """The victim sleeps until the others have used its revision again, which is the hardest fork to notice.

        Its last write frees the spare host, and is lost. When it wakes, it is asked for that host again.
        """
        stage, wire = self._stage, self._wire
        kept, rival = (f"{name}-fork-{len(self.forks)}" for name in ("before", "after"))
        ask_victim = partial(wire.ask, first=stage.replicas.index(victim))
        ask_victim("place", kept, {"id": kept, "workloads": [FILLS_SPARE], "confirm": True})
        with ExitStack() as asleep:
            seen_revision = 0

            def before_switch():
                nonlocal seen_revision
                ask_victim("release", kept)
                with _between_writes(stage):
                    asleep.enter_context(victim.frozen())
                victim.url = None
                seen_revision = stage.revision()

            fork = go_back(stage.server, stage.database, *arguments, before_switch)
            deadline = time.monotonic() + _OVERTAKE_WITHIN_SECONDS
            while stage.revision() <= seen_revision and time.monotonic() < deadline:
                time.sleep(0.1)
        self.forks.append(fork)
        self._wait_until_ready()
        ask_victim("place", rival, {"id": rival, "workloads": [FILLS_SPARE], "confirm": True})
        ask_victim("sample")
        ask_victim("release", rival)
        # What the lost commits had released is back, and its client has forgotten it.
        released = {call.id for call in wire.calls.copy() if call.action == "release" and call.sent < fork.ended}
        for id in sorted(released & set(fork.workloads.values())):
            wire.ask("release", id)


@contextmanager
def _behind_proxy(replica):
    direct = replica.url
    with closing(Proxy(urllib3.util.parse_url(direct).port, "HTTP/1.1")) as proxy:
        replica.url = f"http://127.0.0.1:{proxy.port}"
        yield proxy
        replica.url = direct
        # For what was held up to arrive.
        time.sleep(1)


@contextmanager
def _between_writes(stage):
    """On SQLite, a replica that was frozen in a write would keep all the others from writing."""
    with ExitStack() as held:
        if stage.server.kind == "sqlite":
            lock = held.enter_context(Path(f"{sa.make_url(stage.database).database}-lock").open())
            fcntl.flock(lock, fcntl.LOCK_EX)
        yield
