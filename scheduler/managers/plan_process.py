"""Makes one long plan. It reads the ledger itself, so the worker that started it has only to wait."""

import gc
import os
import pickle
import sys
from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing, redirect_stdout

from scheduler.inventory.references import check_plan_references
from scheduler.ledger.snapshot import read_whole
from scheduler.managers.planner import plan_within
from scheduler.managers.plugins import load_plugins
from scheduler.model.errors import InvalidError, SchedulerError
from scheduler.model.load import Targets
from scheduler.model.placement.booking import Booking
from scheduler.model.placement.decision import Weights
from scheduler.model.placement.disruption_budget import DisruptionBudget
from scheduler.model.placement.rule_settings import RuleSettings
from scheduler.model.plan import Plan, PlanRequest
from scheduler.store.database import Database
from scheduler.store.queries import disruption_budgets
from scheduler.store.transaction import read

_NICENESS = 10


class _LoadedWorkloadReader:
    """Read beforehand, so that no transaction stays open while the plan is made."""

    def __init__(self, bookings: Sequence[Booking], budgets: Mapping[str, DisruptionBudget]) -> None:
        self._budgets = budgets
        self._bookings = bookings
        self._unread = iter(self._bookings)

    def on_hosts(self, hosts: Sequence[str]) -> Iterable[Booking]:
        """The first call gives every workload, whatever the hosts, so later calls have none to add."""
        return self._unread

    def every(self) -> Iterable[Booking]:
        return self._bookings

    moving = every

    def disruption_budgets(self) -> Mapping[str, DisruptionBudget]:
        return self._budgets


def _plan(
    database_url: str,
    request: PlanRequest,
    policies: Mapping[str, Weights],
    targets: Targets,
    rule_settings: RuleSettings,
) -> Plan:
    load_plugins()
    # Nothing that is loaded is garbage, so collections would only scan it again and again.
    gc.disable()
    with closing(Database(database_url, must_exist=True)) as database:
        fleet, bookings = read_whole(database, targets, rule_settings)
        with read(database) as transaction:
            reader = _LoadedWorkloadReader(bookings, disruption_budgets.every(transaction))
    check_plan_references(fleet, request)
    gc.freeze()
    gc.enable()
    return plan_within(request.budget_seconds, fleet, reader, request, policies)


def main() -> None:
    """The arguments are the cores that it may use."""
    os.nice(_NICENESS)
    if cores := set(map(int, sys.argv[1:])):
        os.sched_setaffinity(0, cores)
    outcome: object
    try:
        # An added rule that prints must not spoil the answer.
        with redirect_stdout(sys.stderr):
            outcome = _plan(*pickle.load(sys.stdin.buffer))
    except SchedulerError as error:
        outcome = dict(error.errors) if isinstance(error, InvalidError) else error.message
    pickle.dump(outcome, sys.stdout.buffer)


if __name__ == "__main__":
    main()
