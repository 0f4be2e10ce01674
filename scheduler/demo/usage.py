"""Generated use: samples from containers, and load reports as the hosts' agents would send them."""

import random
from collections.abc import Iterator
from typing import Any

from scheduler.demo.region import inventory
from scheduler.managers.scheduler import SchedulerManager
from scheduler.model.load import LoadReport, WorkloadLoad
from scheduler.model.page import Window
from scheduler.model.placement.booking import WorkloadFilter
from scheduler.model.values import limits

_SAMPLES = 120

# Containers that ask for too much, for too little, and for about enough.
# Copies; then cores and MiB as requested; then as typically used.
_CONTAINERS = {
    ("shop", "storefront", "app"): (12, 2, 4096, 0.35, 900),
    ("shop", "storefront", "proxy"): (12, 0.1, 128, 0.06, 90),
    ("shop", "checkout", "app"): (4, 1, 2048, 0.2, 1400),
    ("search", "indexer", "worker"): (3, 0.5, 1024, 1.4, 950),
    ("data", "reports", "job"): (2, 8, 16384, 2.2, 5200),
}

# The usual share of its CPUs that a project's workload keeps busy.
_BUSY_SHARES = {"storefront": 0.3, "payments": 0.45, "platform": 0.2, "research": 0.85}


def samples(chance: random.Random) -> Iterator[dict[str, Any]]:
    for (namespace, workload, container), (copies, asked_cpus, asked_mib, cpus, memory_mib) in _CONTAINERS.items():
        key = {"namespace": namespace, "workload": workload, "container": container}
        for _ in range(_SAMPLES):
            use = {"cpus": cpus * chance.lognormvariate(0, 0.3), "memory_mib": memory_mib * chance.uniform(0.85, 1.05)}
            yield key | use
        asked = {"request_cpus": asked_cpus, "request_memory_mib": asked_mib, "copies": copies}
        yield key | asked | {"oom_killed": workload == "indexer"}


def report_load(manager: SchedulerManager) -> None:
    """An empty host reports too: otherwise its last report would go stale once it had been drained."""
    hosts = (each for each in inventory()["hosts"] if each.get("type") != "baremetal" and each.get("online", True))
    by_host: dict[str, list[WorkloadLoad]] = {each["id"]: [] for each in hosts}
    running = manager.data.list_workloads(WorkloadFilter(state="confirmed"), Window(limits.PAGE_SIZE))
    chance = random.Random(7)
    for workload in (booking.workload for booking in running.items):
        if (busy := _BUSY_SHARES.get(workload.project or "")) and workload.host in by_host:
            cpus, memory_mib = workload.cpus * busy, workload.memory_mib * (0.4 + busy / 2)
            use = round(cpus * chance.uniform(0.7, 1.15), 2), round(memory_mib * chance.uniform(0.9, 1.1))
            by_host[workload.host].append(WorkloadLoad(workload.id, *use))
    manager.loads.report([LoadReport(host, workloads) for host, workloads in by_host.items()], skip_unknown=True)
