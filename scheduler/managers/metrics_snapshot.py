"""Reads the ledger for a scrape, which must be answered even when the ledger does not answer."""

import logging
import threading
from collections.abc import Callable, Mapping
from contextvars import copy_context
from dataclasses import dataclass, replace

from scheduler.engine.views.overview import Overview
from scheduler.managers.queue.totals import QueueTotals
from scheduler.model.errors import UnavailableError
from scheduler.model.inventory.source import SourceStatus
from scheduler.model.rollout import Rollout, Step

log = logging.getLogger(__name__)

SourceStatuses = Mapping[str, tuple[SourceStatus, float | None]]
"""Each with the age of its last good reading, in seconds."""

UnendedRollouts = tuple[list[Rollout], list[Step], int]
"""With the steps in flight, and the ledger's time."""

# Well within the 10 s that Prometheus waits by default, which is also how long a frozen server keeps a reader.
PATIENCE_SECONDS = 4.0


@dataclass
class MetricsSnapshot:
    sources: SourceStatuses | None = None
    """None unless the ledger answered."""
    rollouts: UnendedRollouts | None = None
    overview: Overview | None = None
    """It may be missing though the ledger answers, while a long write holds the snapshot."""
    queue: QueueTotals | None = None


class MetricsSnapshotReader:
    def __init__(
        self,
        read_sources: Callable[[], SourceStatuses],
        read_rollouts: Callable[[], UnendedRollouts],
        read_overview: Callable[[], Overview],
        read_queue: Callable[[], QueueTotals],
    ) -> None:
        self._read_sources = read_sources
        self._read_rollouts = read_rollouts
        self._read_overview = read_overview
        self._read_queue = read_queue
        self._lock = threading.Lock()
        self._snapshot = MetricsSnapshot()
        self._thread: threading.Thread | None = None

    def take(self) -> MetricsSnapshot:
        """As much as could be read in time. Scrapes share a reading in progress, so stuck ones do not pile up."""
        with self._lock:
            if not (self._thread and self._thread.is_alive()):
                self._snapshot = MetricsSnapshot()
                arguments = (self._fill, self._snapshot)
                self._thread = threading.Thread(target=copy_context().run, args=arguments, name="scrape", daemon=True)
                self._thread.start()
            thread, metrics_snapshot = self._thread, self._snapshot
        thread.join(PATIENCE_SECONDS)
        return replace(metrics_snapshot)

    def _fill(self, metrics_snapshot: MetricsSnapshot) -> None:
        try:
            metrics_snapshot.sources = self._read_sources()
            metrics_snapshot.rollouts = self._read_rollouts()
            metrics_snapshot.overview = self._read_overview()
            metrics_snapshot.queue = self._read_queue()
        except UnavailableError:
            metrics_snapshot.sources = None
        except Exception:
            log.exception("the fleet could not be read for a scrape")
