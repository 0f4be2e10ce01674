"""One run on one database: the clients, the faults, and the verdict."""

import json
import random
import subprocess
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from typing import NamedTuple

import urllib3

from benchmarks.chaos.clients import Client, Wire
from benchmarks.chaos.region import INVENTORY
from benchmarks.chaos.replicas import Replica, start_all
from benchmarks.chaos.verdict import Verdict, Violation
from tests.support.databases import SERVER_KINDS
from tests.support.service import COMMAND, clean_environment

REPLICAS, CLIENTS = 3, 32
FAULTS = ("kill", "freeze", "restart")
_FINISH_WITHIN_SECONDS = 60
_PAGE = 10_000


class Plan(NamedTuple):
    requests: int
    """Only those that got a settling answer count."""
    faults: int
    seed: int = 1
    max_seconds: float = 600
    freeze_seconds: tuple[float, ...] = (0.5, 3, 3, 7)


class Report(NamedTuple):
    requests: int
    faults: Counter
    seconds: float
    answers: Counter
    refused_by: Counter
    filled: set[str]
    recovered: int
    """Placements that were committed though their answer was lost, as a retry then found."""
    violations: list[Violation]

    def completes(self, plan):
        return self.requests >= plan.requests and self.faults.total() == plan.faults


def run(server, plan, directory, command=COMMAND):
    """`server` is one of `tests.support.databases`. The logs are left in `directory`."""
    database = server.create()
    replicas = [Replica(command, database, directory / f"replica-{n}.log") for n in range(REPLICAS)]
    wire = Wire(replicas)
    with ExitStack() as cleanup:
        cleanup.callback(_save, wire.calls, directory / "calls.jsonl")
        pool = cleanup.enter_context(ThreadPoolExecutor(CLIENTS))
        for callback in (*(replica.kill for replica in replicas), wire.aborted.set, wire.finishing.set):
            cleanup.callback(callback)
        start_all(replicas)
        _call(replicas[0], "PUT", "/v1/inventory", INVENTORY)
        started = time.monotonic()
        clients = [pool.submit(Client(wire, f"c{n}", plan.seed).run) for n in range(CLIENTS)]
        faults = _disturb(wire, replicas, server, plan)
        wire.finishing.set()
        for client in clients:
            client.result(_FINISH_WITHIN_SECONDS)
        seconds = time.monotonic() - started
        for first in range(REPLICAS):
            pool.submit(wire.ask, "sample", first=first).result(_FINISH_WITHIN_SECONDS)
        verdict = Verdict(wire.calls, _history(replicas[0]))
    return Report(
        requests=wire.settled,
        faults=faults,
        seconds=seconds,
        answers=Counter(map(_label, wire.calls)),
        refused_by=Counter(rule for call in wire.calls if call.status == 409 for rule in call.reply["rules"]),
        filled=verdict.filled,
        recovered=len(_ids(wire.calls, 200) - _ids(wire.calls, 201)),
        violations=[*verdict.violations, *_audit(database)],
    )


def _disturb(wire, replicas, server, plan):
    """Spreads the faults evenly over the requests, one at a time, each kind as often as the others."""
    chance, deadline, done = random.Random(plan.seed), time.monotonic() + plan.max_seconds, Counter()
    faults = [FAULTS[n % len(FAULTS)] for n in range(plan.faults)]
    chance.shuffle(faults)

    def reach(requests):
        # Always some more, so that no fault falls on a service that is still idle from the last.
        requests = max(requests, wire.settled + 2 * CLIENTS)
        while wire.settled < requests and time.monotonic() < deadline:
            time.sleep(0.01)
        return wire.settled >= requests

    for number, fault in enumerate(faults, 1):
        if not reach(plan.requests * number // (plan.faults + 1)):
            break
        victim = chance.choice(replicas)
        if fault == "freeze":
            victim.freeze(chance.choice(plan.freeze_seconds))
        elif fault == "restart" and server.kind in SERVER_KINDS:
            # A crash and an orderly stop in turn.
            (server.stop if done[fault] % 2 else server.kill)()
            server.start()
            for replica in replicas:
                replica.wait_until_ready()
        else:
            # SQLite has no server, so its restart is the death of every process that has the file open.
            victims = [victim] if fault == "kill" else replicas
            for replica in victims:
                replica.kill()
            start_all(victims)
        done[fault] += 1
    reach(plan.requests)
    return done


def _call(replica, method, path, body=None):
    reply = urllib3.request(method, replica.url + path, json=body, retries=False, timeout=60)
    if reply.status != 200:
        raise RuntimeError(f"{method} {path}: {reply.status} {reply.data.decode()}")
    return reply.json()


def _history(replica):
    lines = []
    while page := _call(replica, "GET", f"/v1/history?limit={_PAGE}&offset={len(lines)}")["items"]:
        lines += page
    return lines


def _audit(database):
    command = [*COMMAND, "check", "--database", database]
    done = subprocess.run(command, env=clean_environment(), capture_output=True, text=True, timeout=300)
    return [Violation("check", done.stdout + done.stderr)] if done.returncode else []


def _ids(calls, status):
    return {call.id for call in calls if call.action == "place" and call.status == status}


def _label(call):
    if not call.is_settled:
        return f"unsettled {call.status or 'no answer'}"
    action = "move" if call.body and "move" in call.body["workloads"][0] else call.action
    return f"{action} {call.status}" + (f" {call.reply['code']}" if call.status >= 400 else "")


def _save(calls, path):
    with path.open("w") as file:
        file.writelines(json.dumps(call._asdict()) + "\n" for call in calls)
