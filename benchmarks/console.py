"""How long each page of the console takes, as a browser waits for its HTML, on the real service.

python -m benchmarks.console [--hosts 5000] [--decisions 100000] [--rounds 7]
"""

import argparse
import random
import statistics
import tempfile
import time
from contextlib import closing, suppress
from pathlib import Path

import urllib3

from benchmarks.load_reports import Reporter
from benchmarks.speed.machine import hardware
from benchmarks.speed.old_decisions import add_old_decisions
from scheduler.bench.fleets import MOST_WORKLOADS_PER_HOST, GeneratedFleet, host_id
from scheduler.client import Client, RefusedError
from scheduler.store.database import Database
from tests.support.service import Service

PLANS = "/console/what-if"
PAGES = {
    "Fleet": "/",
    "Fleet, by measured load": "/?colour=measured",
    "Candidates": "/console/candidates",
    "Candidates, searched and ordered": "/console/candidates?search=a100&order=fullness&offset=100",
    "Candidates, by device model": "/console/candidates?device_model=A100&order=free_memory",
    "A host": f"/console/candidates/{host_id(0)}",
    "History": "/console/history",
    "History, filtered": "/console/history?outcome=placed&since=2020-01-01T00:00",
    "History, by a workload's name": "/console/history?name=web",
    "A placement": "/console/history/latest",
    "A refusal, with a host asked about and a replay": f"/console/history/refusal?host={host_id(1)}&policy=pack",
    "A decision from before 10,000 other workloads": "/console/history/early",
    "A decision of 1,000 workloads": "/console/history/bulk-9",
    "Queue": "/console/queue",
    "Activity": "/console/activity",
    "Activity of one host": f"/console/activity?host={host_id(1)}",
    "Rollouts": "/console/rollouts",
    "A rollout of 100 hosts": "/console/rollouts/firmware",
    "What if, the form": PLANS,
    "Capacity": f"{PLANS}/capacity?cpus=2&memory=8GiB",
    "Drain a host": f"{PLANS}/drain?hosts={host_id(1)}",
    "Rebalance, 100 moves": f"{PLANS}/rebalance?max_moves=100",
    "Consolidate, 100 moves": f"{PLANS}/consolidate?max_moves=100",
    "Failover of every host": f"{PLANS}/failover?domain=host",
    "Recommendations": "/console/recommendations?order=cpus",
    "A container": "/console/recommendations/shop/w1/app",
    "API reference": "/docs",
    "A scrape of `/metrics`": "/metrics",
}


def fill(client, url, ledger, hosts):
    chance = random.Random(0)
    for first in range(0, hosts, 200):
        keys = ({"namespace": "shop", "workload": f"w{n}", "container": "app"} for n in range(first, first + 200))
        use = lambda: {"cpus": chance.lognormvariate(-1, 0.6), "memory_mib": chance.uniform(300, 900)}  # noqa: E731
        samples = [key | use() for key in keys for _ in range(30)]
        assert urllib3.request("POST", f"{url}/v1/usage", json={"samples": samples}, timeout=60).status == 200
    with closing(Database(ledger)) as database:
        reporter = Reporter(url, database)
    report(reporter)
    client.place({"id": "early", "workloads": [{"cpus": 1}]})
    for _ in range(hosts * 6 // 100):
        device = {"type": "gpu"} | chance.choice([{"count": 2}, {"count": 1}, {"share": chance.randrange(1, 10) / 10}])
        client.place({"workloads": [{"cpus": chance.randrange(1, 9), "memory_mib": 4096, "devices": [device]}]})
    for number in range(10):
        client.place({"id": f"bulk-{number}", "workloads": [{"count": hosts // 5, "cpus": 0.5, "memory_mib": 1024}]})
    for number in range(100):
        client.place({"workloads": [{"cpus": 31 + number % 2}], "queue_seconds": 3600})
    plan = {"kind": "maintenance", "hosts": list(map(host_id, range(hosts)[-100:]))}
    assert (
        urllib3.request("POST", f"{url}/v1/rollouts", json={"id": "firmware", "plan": plan}, timeout=300).status == 201
    )
    client.place({"id": "latest", "workloads": [{"cpus": 1, "memory_mib": 1024}]})
    with suppress(RefusedError):
        client.place({"id": "refusal", "workloads": [{"cpus": 31}]})
    return reporter


def report(reporter):
    for _ in reporter.bodies:
        reporter.call()


def fetch(url):
    started = time.perf_counter()
    reply = urllib3.request("GET", url, timeout=300)
    assert reply.status == 200, f"{url}: {reply.status}"
    return (time.perf_counter() - started) * 1000, reply.data


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hosts", type=int, default=5000)
    parser.add_argument("--decisions", type=int, default=100_000)
    parser.add_argument("--rounds", type=int, default=7)
    options = parser.parse_args()
    fleet = GeneratedFleet(options.hosts, options.hosts * MOST_WORKLOADS_PER_HOST, gpu_hosts=options.hosts // 5)
    with tempfile.TemporaryDirectory() as directory:
        ledger = str(Path(directory, "ledger.db"))
        fleet.write(ledger)
        add_old_decisions(ledger, options.decisions, options.hosts)
        with Service("--database", ledger) as service:
            reporter = fill(Client(service.url), service.url, ledger, options.hosts)
            print(hardware(directory))
            print(f"{fleet.hosts:,} hosts, {fleet.workloads:,} workloads, {options.decisions:,} decisions\n")
            print(
                "| Page | Median, ms | Slowest, ms | Over `/ping` | kB | Its late part, ms |\n|---|--:|--:|--:|--:|--:|"
            )
            ping_ms = statistics.median(fetch(f"{service.url}/ping")[0] for _ in range(50))
            reported_at = 0
            for name, path in PAGES.items():
                if time.monotonic() > reported_at + 90:
                    report(reporter)
                    reported_at = time.monotonic()
                    # Every worker takes them in within a second.
                    time.sleep(2)
                times_ms, pages = zip(*(fetch(service.url + path) for _ in range(options.rounds)), strict=True)
                is_late = b"data-fetch" in pages[-1]
                late = (
                    f"{fetch(service.url + path + ('&' if '?' in path else '?') + 'wait=1')[0]:,.0f}" if is_late else ""
                )
                median_ms = statistics.median(times_ms)
                figures = (
                    f"{each:,.0f}" for each in (median_ms, max(times_ms), median_ms / ping_ms, len(pages[-1]) / 1000)
                )
                print(f"| {name} | {' | '.join(figures)} | {late} |", flush=True)


if __name__ == "__main__":
    main()
