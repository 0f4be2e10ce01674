"""Every metric that the service gives to Prometheus. No label may take its value from what a caller sends."""

import os
from pathlib import Path

from prometheus_client import CollectorRegistry, Counter, generate_latest, multiprocess, values

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"

_DIRECTORY_VARIABLE = "PROMETHEUS_MULTIPROC_DIR"


class Metrics:
    """One for each process."""

    def __init__(self) -> None:
        self._registry = CollectorRegistry()
        self.admissions = self._counter("admissions", "Calls to a webhook, dry runs aside", "webhook", "outcome")
        self.undersized_requests = self._counter(
            "undersized_requests",
            "Containers that asked for less than a tenth of their buffered recommendation",
            "resource",
            "measured",
            "workload_class",
        )
        self.oversized_requests = self._counter(
            "oversized_requests", "Containers whose request was lowered, or could have been", "resource", "lowered"
        )

    def exposition(self) -> bytes:
        if _DIRECTORY_VARIABLE not in os.environ:
            return generate_latest(self._registry)
        of_all_workers = CollectorRegistry()
        multiprocess.MultiProcessCollector(of_all_workers)
        return generate_latest(of_all_workers)

    def _counter(self, name: str, meaning: str, *labels: str) -> Counter:
        return Counter(name, meaning, labels, namespace="scheduler", registry=self._registry)


def share_between_workers(directory: Path) -> None:
    """Call it before they are forked. Each then counts in a file there, and any of them answers for all."""
    os.environ[_DIRECTORY_VARIABLE] = str(directory)
    # The library chose where values live when it was imported, which was before there was a directory.
    values.ValueClass = values.get_value_class()
