"""Generated samples of use: containers that ask for too much, for too little, and for about enough."""

import random
from collections.abc import Iterator
from typing import Any

_SAMPLES = 120

# Copies; then cores and MiB as requested; then as typically used.
_CONTAINERS = {
    ("shop", "storefront", "app"): (12, 2, 4096, 0.35, 900),
    ("shop", "storefront", "proxy"): (12, 0.1, 128, 0.06, 90),
    ("shop", "checkout", "app"): (4, 1, 2048, 0.2, 1400),
    ("search", "indexer", "worker"): (3, 0.5, 1024, 1.4, 950),
    ("data", "reports", "job"): (2, 8, 16384, 2.2, 5200),
}


def samples(chance: random.Random) -> Iterator[dict[str, Any]]:
    for (namespace, workload, container), (copies, asked_cpus, asked_mib, cpus, memory_mib) in _CONTAINERS.items():
        key = {"namespace": namespace, "workload": workload, "container": container}
        for _ in range(_SAMPLES):
            use = {"cpus": cpus * chance.lognormvariate(0, 0.3), "memory_mib": memory_mib * chance.uniform(0.85, 1.05)}
            yield key | use
        asked = {"request_cpus": asked_cpus, "request_memory_mib": asked_mib, "copies": copies}
        yield key | asked | {"oom_killed": workload == "indexer"}
