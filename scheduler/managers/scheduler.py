"""Composes the managers, and starts and stops their jobs."""

import logging
import threading
from collections.abc import Callable
from contextlib import ExitStack, suppress
from datetime import UTC, datetime
from functools import partial

from scheduler.config.settings import Settings
from scheduler.engine.policies import with_configured
from scheduler.events.manager import EventManager
from scheduler.inventory.agents import AgentManager
from scheduler.inventory.follower import HEARTBEAT_SECONDS, TICK_SECONDS, Follower
from scheduler.inventory.host_devices import HostDevices
from scheduler.ledger.clock_sync import follow_database_clock
from scheduler.ledger.snapshot import Snapshot
from scheduler.ledger.writer import Writer
from scheduler.managers.candidates import CandidateManager
from scheduler.managers.completed import CompletedManager
from scheduler.managers.data import DataManager
from scheduler.managers.expire import ExpireManager
from scheduler.managers.gateway import Gateway
from scheduler.managers.history import HistoryManager
from scheduler.managers.jobs import Every, JobScheduler
from scheduler.managers.metrics_snapshot import MetricsSnapshotReader, SourceStatuses
from scheduler.managers.planner import Planner
from scheduler.managers.plugins import load_plugins
from scheduler.managers.queue.manager import QueueManager
from scheduler.managers.queue.restored import end_those_that_started
from scheduler.managers.queue.totals import queue_totals
from scheduler.managers.queue.victims import Victims
from scheduler.managers.rollouts.manager import RolloutManager
from scheduler.managers.sessions import SessionManager
from scheduler.managers.sources import SourceGateway
from scheduler.managers.tasks import TaskManager
from scheduler.metrics import Metrics
from scheduler.model.errors import UnavailableError
from scheduler.store.database import Database
from scheduler.store.transaction import read
from scheduler.telemetry.loads import LoadManager
from scheduler.telemetry.usage import UsageManager

log = logging.getLogger(__name__)

_REFRESH_SECONDS = 1
_SWEEP_SECONDS = 1
_ROLLOUTS_SECONDS = 2
_VICTIMS_SECONDS = 2
_PRUNE_LOADS_SECONDS = 10
_AGEING_SECONDS = 60


class SchedulerManager:
    """One for each process. Make it after any fork: it holds connections, and starts threads."""

    def __init__(self, settings: Settings) -> None:
        load_plugins()
        self.policies = with_configured(settings.policies)
        self.metrics = Metrics()
        self.database = Database(settings.database)
        self.snapshot = Snapshot(self.database, settings.overcommit.targets, settings.rule_settings)
        self.candidates = CandidateManager(self.snapshot)
        self.writer = Writer(self.snapshot.writing, self.metrics, max_waiting=settings.connections * 3 // 4)
        self.tasks = TaskManager(self.database, self.snapshot, self.writer, self.policies)
        self.planner = Planner(settings.database, self.snapshot, self.policies)
        victims = Victims(self.database, self.snapshot, self.writer, self.planner)
        self.queue = QueueManager(self.snapshot, victims, self.policies)
        self.loads = LoadManager(self.database, self.writer)
        self.completed = CompletedManager(self.writer)
        self.expire = ExpireManager(self.database, self.writer)
        self.rollouts = RolloutManager(self.database, self.writer, self.tasks, self.planner)
        self.completed.on_reports += [self.rollouts.note_reports, end_those_that_started]
        self.followers: dict[str, Follower] = {}
        self.data = DataManager(self.database, self.snapshot, self.completed, self.writer, self.followers)
        self.agents = AgentManager(self.database, self.writer, settings.agents.offline_after_seconds)
        self.host_devices = HostDevices(self.snapshot, self.writer)
        self.history = HistoryManager(self.database, self.snapshot, self.writer, self.policies, settings.history)
        self.events = EventManager(self.database, self.metrics, max_waiting=settings.connections // 2)
        self.usage = UsageManager(self.database, self.writer, settings.usage, settings.webhooks)
        self.sessions = SessionManager(self.database, self.writer)
        self.stopping = threading.Event()
        self.gateway = Gateway(self.snapshot, self.writer, self.tasks, self.completed, victims, self.policies)
        self.sources = SourceGateway(
            self.database, self.snapshot, self.writer, self.data, self.loads, self.usage, self.stopping
        )
        self.metrics_snapshot = MetricsSnapshotReader(
            self._read_sources,
            self.rollouts.list_unended,
            self.candidates.overview,
            partial(queue_totals, self.snapshot),
        )

        self.failing_jobs: dict[str, str] = {}
        """The jobs whose last run failed, with the error."""
        self.on_stop = ExitStack()
        """For what an adapter has started."""
        self._jobs = JobScheduler()
        self.every(_REFRESH_SECONDS, "refresh", self.snapshot.refresh)
        self.every(_REFRESH_SECONDS, "clock", partial(follow_database_clock, self.database, self.writer))
        self.every(_SWEEP_SECONDS, "expire", self.expire.sweep)
        self.every(_SWEEP_SECONDS, "queue", self.tasks.admissions.wake)
        self.every(_VICTIMS_SECONDS, "victims", victims.sweep)
        self._admitting = threading.Thread(
            target=self.tasks.admissions.serve,
            args=(self.stopping, partial(self._run_job, "admissions")),
            name="admissions",
            daemon=True,
        )
        self.every(_ROLLOUTS_SECONDS, "rollouts", self.rollouts.sweep)
        self.every(self.agents.sweep_seconds, "liveness", self.agents.sweep)
        self.every(settings.history.prune_interval_seconds, "prune", partial(self.history.prune, self.stopping))
        self.every(_PRUNE_LOADS_SECONDS, "prune-loads", partial(self.loads.prune, self.stopping))
        self.every(_REFRESH_SECONDS, "refresh-usage", self.usage.refresh)
        self.every(_AGEING_SECONDS, "age-usage", partial(self.usage.age, self.stopping))

    def every(self, seconds: float, name: str, job: Callable[[], None]) -> None:
        self.metrics.job_failures.labels(name)
        self.metrics.job_failing.labels(name)
        self._jobs.add_job(self._run_job, Every(seconds), id=name, name=name, args=(name, job))

    def follow(self, follower: Follower) -> Follower:
        self.followers[follower.name] = follower
        self.every(HEARTBEAT_SECONDS, f"{follower.name}-lease", follower.heartbeat)
        self.every(TICK_SECONDS, f"{follower.name}-sync", follower.tick)
        self._jobs.modify_job(f"{follower.name}-lease", next_run_time=datetime.now(UTC))
        return follower

    def source_statuses(self) -> SourceStatuses:
        return self._read_sources() if self.followers else {}

    def _read_sources(self) -> SourceStatuses:
        with read(self.database) as transaction:
            statuses = {name: follower.status(transaction) for name, follower in self.followers.items()}
        return {
            name: (status, None if status.synced_at_ms is None else (transaction.now_ms - status.synced_at_ms) / 1000)
            for name, status in statuses.items()
        }

    def start(self) -> None:
        # A worker that fails to boot stops gunicorn. This one answers 503 until the ledger is back.
        with suppress(UnavailableError):
            self.snapshot.refresh()
            self.usage.refresh()
        self.writer.start()
        self._jobs.start()
        self._admitting.start()
        self.metrics.workers.set(1)
        self.metrics.worker_starts.inc()

    def stop(self) -> None:
        """Let running jobs end, answer what is queued, and close the ledger."""
        if self.stopping.is_set():
            return
        self.stopping.set()
        self.events.feed.close()
        if self._jobs.running:
            self._jobs.shutdown(wait=True)
        while self._admitting.is_alive():
            self.tasks.admissions.interrupt()
            self._admitting.join(0.1)
        self.on_stop.close()
        for follower in self.followers.values():
            with suppress(UnavailableError):
                follower.resign()
        self.writer.stop()
        self.database.close()

    def check_ready(self) -> None:
        if not self.writer.is_open:
            raise UnavailableError("the service is starting or shutting down")
        # Not through the snapshot, whose lock a long placement holds.
        try:
            with read(self.database):
                pass
            self.database.check_writable()
        except UnavailableError as error:
            log.warning("not ready: %s", error)
            # Anyone may ask, and the driver's words name the server and the user.
            raise UnavailableError("the ledger does not answer, or is read-only; the log says why") from None

    def _run_job(self, name: str, job: Callable[[], None]) -> None:
        try:
            job()
        except Exception as error:
            # Once for each spell of failures, not for each run. Only a bug needs a traceback.
            if name not in self.failing_jobs:
                is_ours = not isinstance(error, UnavailableError)
                log.error("the %s job failed, and will go on trying: %s", name, error, exc_info=is_ours)
            self.failing_jobs[name] = type(error).__name__
            self.metrics.job_failures.labels(name).inc()
            self.metrics.job_failing.labels(name).set(1)
        else:
            if self.failing_jobs.pop(name, None):
                log.info("the %s job works again", name)
                self.metrics.job_failing.labels(name).set(0)
