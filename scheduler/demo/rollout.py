"""A kernel upgrade of the container hosts in two zones, and its driver. When one upgrade is done, the next begins.

The guides use none of these hosts, and a workload goes to one only if it asks for a container host.
"""

import re

from scheduler.api.schemas.rollouts import RolloutRequestSchema
from scheduler.managers.scheduler import SchedulerManager
from scheduler.model.page import Window
from scheduler.model.rollout import RolloutState, StepReport
from scheduler.model.values import limits

_HOSTS = ["east-kube-1", "east-kube-2", "east-kube-3", "south-kube-1", "south-kube-2"]
_ID = re.compile("kube-upgrade-([0-9]+)")
_OWNER = "demo-driver"
_STEP_MS = 150_000


def start_rollout(manager: SchedulerManager) -> None:
    """Its first steps end at once, so that there is progress to show."""
    _start(manager, 1)
    _end_steps(manager, _id_of(1), started_by_ms=manager.snapshot.copy().now_ms + _STEP_MS)
    _claim_steps(manager, _id_of(1))


def drive_rollout(manager: SchedulerManager) -> None:
    """A rollout that the user has paused or cancelled stays so, and no other follows it."""
    ids = (each.rollout.id for each in manager.rollouts.list_rollouts(Window(limits.PAGE_SIZE)).items)
    if not (numbers := [int(found[1]) for found in map(_ID.fullmatch, ids) if found]):
        return
    id = _id_of(max(numbers))
    _end_steps(manager, id, started_by_ms=manager.snapshot.copy().now_ms - _STEP_MS)
    if _claim_steps(manager, id) == "done":
        _start(manager, max(numbers) + 1)


def _id_of(number: int) -> str:
    return f"kube-upgrade-{number}"


def _start(manager: SchedulerManager, number: int) -> None:
    pace = {"max_moves_in_flight": 6, "max_moves_per_host": 6}
    request = {"id": _id_of(number), "plan": {"kind": "maintenance", "hosts": _HOSTS}, **pace}
    manager.rollouts.start(RolloutRequestSchema().load(request))
    _claim_steps(manager, _id_of(number))


def _claim_steps(manager: SchedulerManager, id: str) -> RolloutState:
    rollout, steps = manager.rollouts.next(id)
    for step in steps:
        if step.state == "offered":
            manager.rollouts.claim(id, str(step.number), _OWNER)
    return rollout.state


def _end_steps(manager: SchedulerManager, id: str, started_by_ms: int) -> None:
    for step in manager.rollouts.show(id).steps:
        if step.owner == _OWNER and (step.started_at_ms or 0) <= started_by_ms:
            manager.rollouts.report(id, str(step.number), StepReport(outcome="done"))
