"""Starts, advances and ends rollouts."""

import secrets
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from msgspec.structs import replace

from scheduler.ledger.unit_of_work import UnitOfWork
from scheduler.ledger.writer import Writer
from scheduler.managers.decider import Decider
from scheduler.managers.planner import Planner
from scheduler.managers.rollouts import planning, steps
from scheduler.managers.rollouts.late_reports import pause_if_moves_are_undone
from scheduler.managers.rollouts.offers import offer_moves, offer_services
from scheduler.managers.rollouts.progress import Progress, find_rollout
from scheduler.managers.rollouts.steps import without
from scheduler.managers.tasks import TaskManager
from scheduler.model.errors import ConflictError, InvalidError
from scheduler.model.event import some_of
from scheduler.model.page import Page, Window
from scheduler.model.placement.booking import Change
from scheduler.model.plan import Drain, Plan, Relocation
from scheduler.model.rollout import Forecast, Rollout, RolloutRequest, RolloutStatus, Step, StepReport
from scheduler.model.values import limits
from scheduler.plans.drain import hosts_to_drain
from scheduler.plans.search.promises import short_without, tell_short
from scheduler.store.database import Database
from scheduler.store.queries import events, rollouts
from scheduler.store.transaction import Transaction, read

_PLANS_PER_CALL = 3
_RECHECK_BLOCKED_MS = 5000
_KEPT_MS = 90 * 86_400_000
_FLEET_WIDE = ("rebalance", "consolidate")


class _Planned(NamedTuple):
    basis: tuple[object, ...]
    """What the rollout was when the plan was asked for. Another call may have moved it on meanwhile."""
    request: Relocation
    answer: Plan | InvalidError | None = None


class RolloutManager:
    def __init__(self, database: Database, writer: Writer, tasks: TaskManager, planner: Planner) -> None:
        self._database = database
        self._writer = writer
        self._tasks = tasks
        self._planner = planner

    def start(self, request: RolloutRequest) -> tuple[RolloutStatus, bool]:
        """Also returns whether the rollout is new. A dry run's is not stored."""
        with read(self._database) as transaction:
            if earlier := _retried(transaction, request):
                return _status_of(transaction, earlier), False
        try:
            forecast = planning.forecast_of(self._planner.plan(planning.forecast_request(request)))
        except InvalidError as error:
            raise InvalidError({f"plan.{path}": problem for path, problem in error.errors.items()}) from None
        return self._writer.run(partial(_start, request, forecast))

    def show(self, id: str) -> RolloutStatus:
        with read(self._database) as transaction:
            return _status_of(transaction, find_rollout(transaction, id))

    def list_rollouts(self, window: Window) -> Page[RolloutStatus]:
        with read(self._database) as transaction:
            listed = rollouts.page(transaction, window)
            return events.dated(
                transaction, Page([_status_of(transaction, each) for each in listed.items], listed.total)
            )

    def list_unended(self) -> tuple[list[Rollout], list[Step], int]:
        """With every step in flight, which a cancelled rollout may have too, and the ledger's time."""
        with read(self._database) as transaction:
            return rollouts.unended(transaction), rollouts.steps_in_flight(transaction), transaction.now_ms

    def list_steps(self, id: str, window: Window) -> Page[Step]:
        with read(self._database) as transaction:
            return rollouts.steps(transaction, find_rollout(transaction, id), window)

    def next(self, id: str, *, may_act: bool = True) -> RolloutStatus:
        """Without `may_act`, it only finds out whether the rollout is still blocked."""
        planned = None
        for plans_left in range(_PLANS_PER_CALL, -1, -1):
            status, planned = self._tasks.run(partial(_advance, id, planned, may_act), time.perf_counter())
            if not (planned and plans_left):
                break
            try:
                planned = planned._replace(answer=self._planner.plan(planned.request))
            except InvalidError as error:
                planned = planned._replace(answer=error)
        return status

    def claim(self, id: str, step: str, owner: str) -> Step:
        return self._on_step(id, step, lambda progress, found: steps.claim(progress, found, owner))

    def report(self, id: str, step: str, word: StepReport) -> Step:
        return self._on_step(id, step, lambda progress, found: steps.report(progress, found, word))

    def pause(self, id: str) -> RolloutStatus:
        return self._writer.run(partial(_by_operator, id, _pause))

    def resume(self, id: str, skip: Sequence[str]) -> RolloutStatus:
        return self._writer.run(partial(_by_operator, id, partial(_resume, set(skip))))

    def cancel(self, id: str) -> RolloutStatus:
        return self._writer.run(partial(_by_operator, id, _cancel))

    def sweep(self) -> None:
        """Flags overdue steps, sees whether what blocked a rollout has gone, and deletes old rollouts."""
        with read(self._database) as transaction:
            unended, in_flight = rollouts.unended(transaction), rollouts.steps_in_flight(transaction)
            old = set(rollouts.ended_before(transaction, transaction.ago(_KEPT_MS))) - {
                each.rollout for each in in_flight
            }
            restored = [each.id for each in unended if steps.predates_restore(transaction, each)]
        if old:
            self._writer.run(lambda uow: rollouts.delete(uow.transaction, old))
        if in_flight or restored:
            self._writer.run(partial(_reconcile_all, also=restored))
        for rollout in unended:
            if rollout.state == "blocked" and abs(transaction.now_ms - rollout.planned_at_ms) > _RECHECK_BLOCKED_MS:
                self.next(rollout.id, may_act=False)

    def note_reports(self, uow: UnitOfWork, reports: Sequence[Change]) -> None:
        """A report that shows a workload on its target completes the step, in the same write."""
        cause = uow.transaction.cause
        pause_if_moves_are_undone(uow, reports)
        if any(each.before and each.before.change and not each.after.change for each in reports):
            _reconcile_all(uow)
        uow.transaction.cause = cause

    def _on_step(self, id: str, step: str, act: Callable[[Progress, Step], Step]) -> Step:
        def work(uow: UnitOfWork) -> Step | ConflictError:
            with Progress.of(uow, id) as progress:
                steps.find_step(progress, step)
                steps.reconcile(progress)
                try:
                    return act(progress, steps.find_step(progress, step))
                except ConflictError as conflict:
                    # Returned, because raising it would undo the reconciling that may be its very cause.
                    return conflict

        if isinstance(outcome := self._writer.run(work), ConflictError):
            raise outcome
        return outcome


def _status_of(transaction: Transaction, rollout: Rollout) -> RolloutStatus:
    return RolloutStatus(
        rollout, [each for each in rollouts.steps_in_flight(transaction) if each.rollout == rollout.id]
    )


def _retried(transaction: Transaction, request: RolloutRequest) -> Rollout | None:
    if (earlier := rollouts.get(transaction, request.id)) and earlier.request != request:
        raise ConflictError("id_conflict", f"id: {request.id!r} was used for a different rollout")
    return earlier


def _start(request: RolloutRequest, forecast: Forecast, uow: UnitOfWork) -> tuple[RolloutStatus, bool]:
    transaction, goal = uow.transaction, request.goal
    if earlier := _retried(transaction, request):
        return _status_of(transaction, earlier), False
    hosts = tuple(hosts_to_drain(uow.fleet, goal)) if isinstance(goal, Drain) else ()
    _refuse_rivals(transaction, request, hosts)
    is_maintenance, now_ms = request.kind == "maintenance", transaction.now_ms
    if not is_maintenance and (short := short_without(uow.fleet, hosts)):
        advice = "shrink the reservation, or cordon the hosts first if they must go regardless"
        raise ConflictError("no_capacity", f"plan: without these hosts, {tell_short(short)}; {advice}")
    rollout = Rollout(
        request=request,
        forecast=forecast,
        mark=secrets.token_hex(4),
        actor=transaction.actor,
        created_at_ms=now_ms,
        progressed_at_ms=now_ms,
        todo=hosts if is_maintenance else (),
        down=() if is_maintenance else hosts,
        stuck={host: f"{host} could not be emptied at the start." for host in forecast.stuck_hosts if is_maintenance},
    )
    if not request.dry_run:
        transaction.cause = "edit"
        rollouts.put(transaction, rollout)
        progress = Progress(uow, rollout)
        progress.announce("created", f"{request.kind}: {forecast.message}", changes=(("state", None, "running"),))
        progress.cordon(rollout.down)
    return RolloutStatus(rollout, []), True


def _refuse_rivals(transaction: Transaction, request: RolloutRequest, hosts: Sequence[str]) -> None:
    others = rollouts.unended(transaction)
    if len(others) >= limits.ROLLOUTS:
        raise ConflictError("in_use", f"{limits.ROLLOUTS} rollouts have not ended, which is the limit; cancel some")
    claims = [(each.id, each.hosts) for each in others]
    # A cancelled rollout's service may still be running.
    claims += ((step.rollout, {step.host}) for step in rollouts.steps_in_flight(transaction) if step.host)
    for id, claimed in claims:
        if both := claimed.intersection(hosts):
            raise ConflictError("in_use", f"plan: host {min(both)!r} belongs to the rollout {id!r}")
    for other in others:
        if request.kind in _FLEET_WIDE and other.request.kind in _FLEET_WIDE:
            raise ConflictError("in_use", f"plan: the rollout {other.id!r} is rearranging the whole fleet already")


def _advance(
    id: str, planned: _Planned | None, may_act: bool, uow: UnitOfWork, decider: Decider
) -> tuple[RolloutStatus, _Planned | None]:
    """Also returns what to plan before it is called again."""
    with Progress.of(uow, id) as progress:
        steps.reconcile(progress)
        if progress.rollout.state not in ("running", "blocked"):
            return progress.status, None
        _forget_removed_hosts(progress)
        progress.cordon(progress.rollout.down)
        answer = planned.answer if planned and planned.basis == _basis_of(progress.rollout) else None
        found: list[str] | None = [answer.message] if isinstance(answer, InvalidError) else []
        if isinstance(answer, Plan):
            found = planning.adopt(progress, answer, may_act=may_act)
        obstacles = [*(found or ()), *planning.waiting_for_hosts(progress)]
        if may_act:
            offer_services(progress)
            obstacles += offer_moves(progress, decider)
        elif progress.rollout.queue:
            return progress.status, None
        request = None if found is None else planning.next_request(progress)
        # Once a plan has said what is in the way, another would only say the same.
        if request and not (answer and (found or not may_act)):
            return progress.status, _Planned(_basis_of(progress.rollout), request)
        last_word = (
            answer.message if found is None and answer and progress.rollout.request.kind != "make_room" else None
        )
        _conclude(progress, obstacles, last_word, has_more=bool(request))
        return progress.status, None


def _basis_of(rollout: Rollout) -> tuple[object, ...]:
    return rollout.plans_made, rollout.down, len(rollout.waves), rollout.failed_moves, rollout.skipped


def _conclude(progress: Progress, obstacles: list[str], last_word: str | None, *, has_more: bool) -> None:
    rollout, in_flight = progress.rollout, progress.steps.values()
    overdue = [f"No word has come of {step}." for step in in_flight if step.is_overdue]
    has_hosts_left = rollout.request.kind == "maintenance" and (rollout.todo or rollout.down)
    is_over = not (in_flight or rollout.queue or has_more or has_hosts_left or obstacles)
    unmoved = sorted(rollout.failed_moves) if rollout.request.kind in _FLEET_WIDE else []
    if is_over and unmoved and rollout.moves_failed == rollout.steps_made:
        progress.set_state("blocked", ["Every move has failed: resume the rollout to try again."])
    elif is_over:
        last_word = f"These failed to move: {some_of(unmoved)}." if unmoved else last_word
        progress.set_state("done", [last_word] if last_word else [])
    else:
        is_blocked = len(overdue) == len(in_flight) and bool(overdue or obstacles)
        progress.set_state("blocked" if is_blocked else "running", [*overdue, *obstacles])


def _forget_removed_hosts(progress: Progress) -> None:
    rollout = progress.rollout
    if gone := rollout.hosts - progress.uow.fleet.hosts.row_of.keys() - {step.host for step in progress.steps.values()}:
        _skip(progress, gone)


def _skip(progress: Progress, hosts: set[str]) -> None:
    rollout = progress.rollout
    progress.update(
        **{name: without(getattr(rollout, name), hosts) for name in ("todo", "down", "failed", "was_online")},
        stuck={host: why for host, why in rollout.stuck.items() if host not in hosts},
        skipped=(*rollout.skipped, *sorted(hosts & rollout.hosts)),
        queue=(),
        is_queue_whole=False,
    )


def _reconcile_all(uow: UnitOfWork, also: Sequence[str] = ()) -> None:
    for id in sorted({step.rollout for step in rollouts.steps_in_flight(uow.transaction)}.union(also)):
        with Progress.of(uow, id) as progress:
            steps.reconcile(progress)


def _by_operator(id: str, act: Callable[[Progress], None], uow: UnitOfWork) -> RolloutStatus:
    with Progress.of(uow, id) as progress:
        uow.transaction.cause = "edit"
        act(progress)
        return progress.status


def _refuse_if_ended(rollout: Rollout) -> None:
    if rollout.has_ended:
        raise ConflictError("rollout_ended", f"rollout {rollout.id!r} is {rollout.state}")


def _pause(progress: Progress) -> None:
    _refuse_if_ended(progress.rollout)
    if progress.rollout.state != "paused":
        progress.set_state("paused", [f"Paused by {progress.uow.transaction.actor}."])


def _resume(skip: set[str], progress: Progress) -> None:
    """What has failed is tried again, unless it is skipped."""
    rollout = progress.rollout
    _refuse_if_ended(rollout)
    if foreign := skip.difference(rollout.hosts, rollout.skipped, rollout.was_online):
        raise InvalidError({"skip": f"{min(foreign)!r} is not among the hosts that the rollout has left"})
    if started := next((each for each in progress.steps.values() if each.host in skip and each.owner), None):
        raise ConflictError("step_taken", f"{started} was started by {started.owner}; report how it ended first")
    for step in [each for each in progress.steps.values() if each.host in skip]:
        steps.end(progress, step, "cancelled", "the host was skipped")
    for step in [each for each in progress.steps.values() if each.move and each.move.source in skip]:
        steps.withdraw_request(progress, step, "the host was skipped")
    if skip:
        progress.uncordon(skip.intersection(rollout.down).difference(rollout.failed))
        _skip(progress, skip)
    # Nobody could claim them while it was paused.
    for step in [each for each in progress.steps.values() if each.state == "offered" and rollout.state == "paused"]:
        progress.put_step(replace(step, offered_at_ms=progress.now_ms, is_overdue=False))
    if rollout.moves_failed == rollout.steps_made and not rollout.queue:
        # Plans of which every move failed do not count towards the most that a rebalance makes.
        progress.update(plans_made=0)
    progress.update(failed=(), failed_moves={}, progressed_at_ms=progress.now_ms)
    progress.set_state("running")


def _cancel(progress: Progress) -> None:
    """A host stays cordoned while its service runs, and if that has failed."""
    if progress.rollout.state == "cancelled":
        return
    _refuse_if_ended(progress.rollout)
    started = {step.placement for step in progress.steps.values() if step.move and step.owner}
    for step in [each for each in progress.steps.values() if not (each.owner or each.placement in started)]:
        steps.end(progress, step, "cancelled", "the rollout was cancelled")
    kept = {step.host for step in progress.steps.values() if step.host}.union(progress.rollout.failed)
    progress.uncordon(host for host in progress.rollout.down if host not in kept)
    down = progress.rollout.down
    unserviced = without(down, kept) if progress.rollout.request.kind == "maintenance" else ()
    progress.update(down=without(down, set(down) - kept), todo=(*unserviced, *progress.rollout.todo))
    progress.set_state("cancelled", [f"Cancelled by {progress.uow.transaction.actor}."])
