"""Runs plans on a copy of the fleet: short ones here, and long ones in a process of their own."""

import logging
import os
import pickle
import subprocess
import sys
import threading
import time
from collections.abc import Iterable, Mapping, Sequence

from msgspec.structs import replace

from scheduler.engine.arrays import EVERY_HOST
from scheduler.engine.fleet import Fleet
from scheduler.inventory.references import check_plan_references
from scheduler.ledger.snapshot import Snapshot
from scheduler.model.errors import InvalidError, UnavailableError
from scheduler.model.placement.booking import Booking
from scheduler.model.placement.decision import Weights
from scheduler.model.placement.disruption_budget import DisruptionBudget
from scheduler.model.plan import Capacity, Drain, MakeRoom, Plan, PlanRequest, Preemption, Waves
from scheduler.plans.registry import make_plan
from scheduler.plans.search.sandbox import WorkloadReader
from scheduler.store.queries import bookings, disruption_budgets
from scheduler.store.transaction import Transaction
from scheduler.throttle import slot_of

log = logging.getLogger(__name__)

# A planning thread takes turns at the GIL with the one that holds the write lock.
_SECONDS_IN_WORKER = 1
_MAX_WORKLOADS_IN_WORKER = 5000
_PROCESSES = 2
_QUEUE_SECONDS = 15
_TOO_MANY = "too many plans are being made; ask again later"
_LOADING_SECONDS = 120
_MOST_LOGGED_CHARACTERS = 10_000
# Read at import, before a worker is pinned to one core, so that a plan's process may use them all.
_CORES = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else set()


class StoredWorkloadReader:
    def __init__(self, transaction: Transaction) -> None:
        self._transaction = transaction

    def on_hosts(self, hosts: Sequence[str]) -> Iterable[Booking]:
        return bookings.present(self._transaction, bookings.on_hosts(self._transaction, hosts))

    def every(self) -> Iterable[Booking]:
        return bookings.present(self._transaction, bookings.every(self._transaction))

    def moving(self) -> Iterable[Booking]:
        return bookings.moving(self._transaction)

    def disruption_budgets(self) -> Mapping[str, DisruptionBudget]:
        return disruption_budgets.every(self._transaction)


class Planner:
    def __init__(self, database_url: str, snapshot: Snapshot, policies: Mapping[str, Weights]) -> None:
        self._database_url = database_url
        self._snapshot = snapshot
        self._policies = policies
        self._in_worker = threading.Semaphore()
        self._processes = threading.Semaphore(_PROCESSES)

    def plan(self, request: PlanRequest) -> Plan:
        """A plan that does not end soon starts afresh in a process. The same fleet gives the same plan in either."""
        if plan := self.plan_in_worker(request, _SECONDS_IN_WORKER):
            return plan
        with slot_of(self._processes, _QUEUE_SECONDS, _TOO_MANY):
            return self._plan_in_process(request)

    def plan_in_worker(self, request: PlanRequest, at_most_seconds: float) -> Plan | None:
        """None if it needs longer."""
        with slot_of(self._in_worker, _QUEUE_SECONDS, _TOO_MANY), self._snapshot.view() as (transaction, fleet):
            check_plan_references(fleet, request)
            is_large = fleet.workload_count(EVERY_HOST).sum() > _MAX_WORKLOADS_IN_WORKER
            if is_large and isinstance(request, Preemption):
                request = replace(request, shortlisted=True)
            elif is_large and _reads_every_workload(request):
                return None
            seconds = min(request.budget_seconds, at_most_seconds)
            plan = plan_within(seconds, fleet, StoredWorkloadReader(transaction), request, self._policies)
            return plan if not plan.stopped_early or seconds == request.budget_seconds else None

    def _plan_in_process(self, request: PlanRequest) -> Plan:
        arguments = self._database_url, request, self._policies, self._snapshot.targets, self._snapshot.rule_settings
        try:
            done = subprocess.run(
                [sys.executable, "-P", "-m", "scheduler.managers.plan_process", *map(str, _CORES)],
                # On stdin, because a command line would show the database's password to the whole machine.
                input=pickle.dumps(arguments),
                capture_output=True,
                env=os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
                timeout=request.budget_seconds + _LOADING_SECONDS,
            )
            if done.stderr:
                words = done.stderr.decode(errors="replace")[-_MOST_LOGGED_CHARACTERS:]
                log.warning("the process that makes a plan wrote to stderr", extra={"fields": {"traceback": words}})
            done.check_returncode()
        except (OSError, subprocess.SubprocessError) as error:
            raise UnavailableError(f"the process that makes the plan failed ({type(error).__name__})") from error
        match pickle.loads(done.stdout):
            case Plan() as plan:
                return plan
            case dict(errors):
                raise InvalidError(errors)
            case message:
                raise UnavailableError(message)


def _reads_every_workload(request: PlanRequest) -> bool:
    return request.to_the_end if isinstance(request, Waves) else not isinstance(request, Drain | Capacity | MakeRoom)


def plan_within(
    seconds: float, fleet: Fleet, reader: WorkloadReader, request: PlanRequest, policies: Mapping[str, Weights]
) -> Plan:
    deadline = time.monotonic() + seconds
    return make_plan(fleet, reader, request, policies, lambda: time.monotonic() > deadline)
