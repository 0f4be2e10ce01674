"""What the rules cost: a VM with two disks, a NIC, a tag and a group, against one with only CPUs and memory.

The two are sent in turn, one at a time, to the real service, so that noise falls on both alike.
"""

import argparse
import statistics
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from scheduler.client import Client
from tests.support.builders import GIB, disk, host, network, storage
from tests.support.service import Service


def region(host_count, group_count):
    """Racks of 20 hosts. Each host has an SSD, each rack a network, and each of five zones a shared pool."""
    numbers = range(host_count)
    return {
        "zones": [{"id": f"z{n}"} for n in range(5)],
        "storages": [storage(f"ssd{n}", 2000 * GIB, medium="ssd") for n in numbers]
        + [storage(f"pool{n}", 2_000_000 * GIB, type="rbd") for n in range(5)],
        "networks": [network(f"net{n}", 1000) for n in range(host_count // 20 + 1)],
        "groups": [{"id": f"g{n}"} for n in range(group_count)],
        "hosts": [
            host(f"h{n}", 32, 128 * GIB, zone=f"z{n % 5}", tags=["fast"] if n % 2 else [])
            | {"storages": [f"ssd{n}", f"pool{n % 5}"], "networks": [f"net{n // 20}"]}
            for n in numbers
        ],
    }


def measure(client, name, rounds, workloads_of):
    answered, decided = ([], []), ([], [])
    for number in range(rounds):
        for kind, workload in enumerate(workloads_of(number)):
            id, started = f"{name}-{kind}-{number}", time.perf_counter()
            client.place({"id": id, "workloads": [workload]})
            answered[kind].append((time.perf_counter() - started) * 1000)
            decided[kind].append(client.explain(id)["timings"]["decided_ms"])
    for what, samples in (("answer", answered), ("decision", decided)):
        plain, rich = map(statistics.median, samples)
        print(f"{name:10}{what:10}{plain:8.2f}{rich:8.2f}{rich / plain:8.2f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hosts", type=int, default=5000)
    parser.add_argument("--rounds", type=int, default=500)
    options = parser.parse_args()
    plain = {"cpus": 1, "memory_mib": 2 * GIB}
    rich = plain | {"disks": [disk(40, medium="ssd"), disk(200, type="rbd")], "nics": [{}], "require_tags": ["fast"]}
    with tempfile.TemporaryDirectory() as directory, Service("--database", f"{directory}/ledger.db") as service:
        client = Client(service.url)
        client.apply(region(options.hosts, options.rounds))
        print(f"{'shapes':10}{'median ms':10}{'plain':>8}{'rich':>8}{'ratio':>8}")
        measure(client, "repeated", options.rounds, lambda n: (plain, rich | {"groups": ["g0"]}))
        measure(
            client,
            "all-new",
            options.rounds,
            lambda n: (plain | {"memory_mib": GIB + n}, rich | {"memory_mib": GIB + n, "groups": [f"g{n}"]}),
        )


if __name__ == "__main__":
    main()
