"""Runs the queue's rounds on a copy of the fleet, and commits each step under the write lock, where it is decided anew.

Any process may run a round, since no step is committed on trust. The one that frees capacity runs the next at once.
"""

import threading
import time
from collections.abc import Callable
from functools import partial

import numpy as np
from msgspec.structs import replace

from scheduler.engine.fleet import Fleet
from scheduler.engine.policies import Policies
from scheduler.ledger.snapshot import Snapshot
from scheduler.ledger.unit_of_work import UnitOfWork
from scheduler.ledger.writer import Writer
from scheduler.managers.decider import Decider, Searcher, conclude, deciding
from scheduler.managers.queue.records import end_waiting, take_out
from scheduler.managers.queue.restored import paused
from scheduler.model.errors import ConflictError, InvalidError
from scheduler.model.placement.booking import Change
from scheduler.model.placement.queue import Queued
from scheduler.model.values.times import NEVER_MS
from scheduler.queueing.admission import Round
from scheduler.queueing.order import expiry_of
from scheduler.store.queries import placements

_ADMISSIONS_PER_ROUND = 256
_EXPIRIES_PER_WRITE = 1000
# A round that admits nobody is followed by a rest of this many times its work, which leaves placements their rate.
_REST_FACTOR = 12
_LONGEST_REST_SECONDS = 2
# Finding a head's start takes the workloads that end before it off a copy of the fleet. Where those are many, it is
# done again only after this long for each.
_MANY_ENDINGS, _REST_MS_PER_ENDING = 500, 0.3


class Admissions:
    def __init__(self, snapshot: Snapshot, writer: Writer, searcher: Searcher) -> None:
        self._snapshot, self._writer, self._searcher = snapshot, writer, searcher
        self._policies: Policies = searcher.policies
        self._is_due = threading.Event()
        self._one_round = threading.Lock()
        self._plan_again_at_ms = 0

    def note_commit(self, uow: UnitOfWork) -> None:
        has_withdrawals = any(outcome != "admitted" for outcome, _ in uow.ended_waits)
        if not len(queue := uow.fleet.queue):
            return
        # Any workload's arrival may be what a request with affinity terms waits for.
        if (
            has_withdrawals
            or any(map(_may_make_room, uow.applied))
            or (uow.applied and queue.column(_seeks_others).any())
        ):
            self._is_due.set()

    def wake(self) -> None:
        """Time alone ends waits and moves estimates, and a process that freed capacity may have died."""
        if self._snapshot.has_queue:
            self._is_due.set()

    def serve(self, stopping: threading.Event, run: Callable[[Callable[[], None]], None]) -> None:
        """Runs each round through `run`, which handles its failure."""

        def round_and_rest() -> None:
            started = time.thread_time()
            if not self.catch_up():
                stopping.wait(min((time.thread_time() - started) * _REST_FACTOR, _LONGEST_REST_SECONDS))

        while self._is_due.wait() and not stopping.is_set():
            run(round_and_rest)

    def interrupt(self) -> None:
        """Lets `serve` see that it is to stop."""
        self._is_due.set()

    def catch_up(self, *, even_if_not_due: bool = False) -> bool:
        """Waits for a round that is running, and runs one if it is due. Returns whether that admitted any request."""
        with self._one_round:
            if not (self._is_due.is_set() or even_if_not_due):
                return False
            self._is_due.clear()
            with self._snapshot.view() as (transaction, fleet):
                passed_over = paused(transaction, fleet)
            if (fleet.queue.column(expiry_of) <= fleet.now_ms).any():
                self._writer.run(_expire)
            fleet.apply([Change("queue", id, fleet.queue.get(id), None) for id in passed_over])
            with fleet.caching_afresh():
                return self._round(fleet)

    def _round(self, fleet: Fleet) -> bool:
        admitted, keeps_set_asides = 0, fleet.now_ms < self._plan_again_at_ms
        for step in Round(fleet, self._policies, keeps_set_asides=keeps_set_asides).steps():
            if isinstance(step, Change):
                self._writer.run(partial(_set_aside, step))
                continue
            work, admitted = partial(_admit, step.queued), admitted + 1
            if not deciding(self._writer, self._searcher, work, time.perf_counter()):
                # The copy is out of date. The next round comes within a second.
                return False
            if admitted == _ADMISSIONS_PER_ROUND:
                self._is_due.set()
                break
        if not keeps_set_asides:
            latest_ms = max((each.starts_at_ms or NEVER_MS for each in fleet.set_asides), default=0)
            if (endings := fleet.endings.count_until(latest_ms)) > _MANY_ENDINGS:
                self._plan_again_at_ms = fleet.now_ms + int(endings * _REST_MS_PER_ENDING)
        return admitted > 0


def _seeks_others(queued: Queued) -> bool:
    return any(
        term.policy == "together" and not term.weight for each in queued.request.workloads for term in each.affinity
    )


def _may_make_room(change: Change) -> bool:
    collection, _, before, after = change
    if collection == "workloads":
        return bool(before and (not after or before.change or before.workload != after.workload))
    return collection not in ("queue", "set_asides", "mixes")


def _expire(uow: UnitOfWork) -> None:
    queue, uow.transaction.cause = uow.fleet.queue, "timeout"
    overdue = np.flatnonzero(queue.column(expiry_of) <= uow.transaction.now_ms)[:_EXPIRIES_PER_WRITE]
    end_waiting(uow, [queue[row] for row in overdue.tolist()], "expired", "its queue_seconds ran out")


def _set_aside(change: Change, uow: UnitOfWork) -> None:
    fleet, uow.transaction.cause, uow.transaction.actor = uow.fleet, "queue", None
    change = change._replace(before=fleet.set_asides.get(change.id), after=fleet.queue.get(change.id) and change.after)
    if change.before != change.after:
        uow.change([change])


def _admit(queued: Queued, uow: UnitOfWork, decider: Decider) -> bool:
    """Returns whether the request has left the queue."""
    transaction = uow.transaction
    if not (present := uow.fleet.queue.get(queued.id)) or present.expires_at_ms <= transaction.now_ms:
        return False
    transaction.actor, transaction.request_id, transaction.cause = present.actor, present.request_id, "queue"
    try:
        entry, changes = decider.decide(uow, present.request)
    except (InvalidError, ConflictError) as error:
        end_waiting(uow, [present], "released", f"it can no longer be placed: {error.message}")
        return True
    if not changes:
        return False
    fingerprint = placements.by_ids(transaction, [queued.id])[queued.id].fingerprint
    placements.delete(transaction, [queued.id])
    conclude(uow, replace(entry, actor=present.actor, request_id=present.request_id), changes, fingerprint)
    take_out(uow, [present], "admitted")
    return True
