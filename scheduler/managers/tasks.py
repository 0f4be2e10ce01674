"""Takes placement requests, decides them in batches, and commits each batch once. It queues those that may wait."""

import hashlib
import time
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple, TypeVar

import msgspec
from msgspec.structs import replace

from scheduler.engine.effort import TrialOverError
from scheduler.engine.explain.messages import tell_reasons
from scheduler.inventory.references import check_request_references
from scheduler.ledger.snapshot import Snapshot
from scheduler.ledger.unit_of_work import UnitOfWork
from scheduler.ledger.writer import Writer
from scheduler.managers.decider import Annotate, Decider, Searcher, conclude, deciding, trial
from scheduler.managers.placement_list import placement_page
from scheduler.managers.placement_status import find_placement, status_of
from scheduler.managers.problem import Problem
from scheduler.managers.queue.admissions import Admissions
from scheduler.managers.queue.records import enqueue
from scheduler.model.caller import asking
from scheduler.model.errors import ConflictError
from scheduler.model.history import HistoryEntry
from scheduler.model.page import Page, Window
from scheduler.model.placement.booking import PlacementFilter, PlacementStatus
from scheduler.model.placement.decision import Refusal, Weights
from scheduler.model.placement.request import PlacementRequest
from scheduler.model.record import essentials
from scheduler.queueing.admission import why_never
from scheduler.queueing.order import order_of
from scheduler.store.database import Database
from scheduler.store.queries import placements
from scheduler.store.transaction import Transaction, read

T = TypeVar("T")


class Answer(NamedTuple):
    """A refusal or a dry run has no `status`, and a retry no `entry`."""

    entry: HistoryEntry | None
    status: PlacementStatus | None


class TaskManager:
    def __init__(self, database: Database, snapshot: Snapshot, writer: Writer, policies: Mapping[str, Weights]) -> None:
        self._database = database
        self._snapshot = snapshot
        self._writer = writer
        self._searcher = Searcher(snapshot, policies)
        self.admissions = Admissions(snapshot, writer, self._searcher)
        writer.on_commit = self.admissions.note_commit

    def place(self, request: PlacementRequest) -> Answer:
        arrived = time.perf_counter()
        if request.queue_seconds and not request.dry_run:
            return self._place_or_queue(request, arrived)
        if not request.dry_run:
            return self.run(partial(self._reserve, request, fingerprint_of(essentials(request))), arrived, request)
        if not (entry := self._writer.run(partial(self._try_under_lock, request, arrived), request)):
            with self._snapshot.view() as view:
                problem = Problem(view, request, self._searcher.policies)
            entry = self.dry_run(problem, arrived, is_long=True)
        return Answer(entry, None)

    def status(self, placement_id: str) -> PlacementStatus:
        with read(self._database) as transaction:
            return status_of(transaction, find_placement(transaction, placement_id))

    def list_placements(self, wanted: PlacementFilter, window: Window) -> Page[PlacementStatus]:
        with read(self._database) as transaction:
            return placement_page(transaction, wanted, window)

    def run(
        self, work: Callable[[UnitOfWork, Decider], T], arrived: float, request: PlacementRequest | None = None
    ) -> T:
        return deciding(self._writer, self._searcher, work, arrived, request)

    def dry_run(
        self, problem: Problem, arrived: float, annotate: Annotate | None = None, *, is_long: bool = False
    ) -> HistoryEntry:
        """Decides on a copy of the fleet, and records that in history. It may be slow, so close the view first."""
        solve = partial(problem.solve, arrived=arrived, actor=asking.get())
        entry, _ = self._searcher.search(problem.fleet, problem.request, solve, is_long=is_long)
        entry = replace(entry, note=annotate(entry.decision).history) if annotate else entry
        self._writer.run(partial(_record_dry_run, entry), entry.request)
        return entry

    def _place_or_queue(self, request: PlacementRequest, arrived: float) -> Answer:
        # Those that wait have the first turn at what has come free.
        self.admissions.catch_up()
        check_request_references(fleet := self._snapshot.copy(), request)
        work = partial(self._reserve, request, fingerprint_of(essentials(request)), never=why_never(fleet, request))
        answer = self.run(work, arrived, request)
        is_new_in_queue = answer.entry and answer.entry.decision.queued
        if not is_new_in_queue or order_of(self._snapshot.copy()).is_behind_a_head(request.id):
            return answer
        self.admissions.catch_up(even_if_not_due=True)
        return answer._replace(status=self.status(request.id))

    def _reserve(
        self,
        request: PlacementRequest,
        fingerprint: str,
        uow: UnitOfWork,
        decider: Decider,
        never: Refusal | None = None,
    ) -> Answer:
        """`never` says why the request would not fit even on an empty fleet. It is then refused, and not queued."""
        if earlier := answer_again(uow.transaction, request.id, fingerprint):
            return Answer(None, earlier)
        entry, changes = decider.decide(uow, request)
        if request.queue_seconds and (refusal := entry.decision.refusal):
            if not never:
                return Answer(*enqueue(uow, entry, fingerprint))
            refusal = replace(refusal, notes=(*refusal.notes, _tell_never(request, never)))
            entry = replace(entry, decision=replace(entry.decision, refusal=refusal))
        return Answer(*conclude(uow, entry, changes, fingerprint))

    def _try_under_lock(self, request: PlacementRequest, arrived: float, uow: UnitOfWork) -> HistoryEntry | None:
        """A dry run on the live fleet, whose rankings are cached. None if it needs a long search."""
        problem = Problem(uow, request, self._searcher.policies)
        try:
            entry, changes = problem.solve(trial(request.workload_count), arrived, uow.transaction.actor)
        except TrialOverError:
            return None
        uow.fleet.apply(change.reversed() for change in changes)
        _record_dry_run(entry, uow)
        return entry


def _tell_never(request: PlacementRequest, never: Refusal) -> str:
    then = f"only {never.fits:,} of {request.workload_count:,} workloads fit, with" if never.fits else "there are"
    return (
        f"It is not queued, since it would not fit even if no workload ran. Then {then} {tell_reasons(never.reasons)}."
    )


def _record_dry_run(entry: HistoryEntry, uow: UnitOfWork) -> None:
    # A dry run with a placement's id would hide the real decision in history.
    if placements.by_ids(uow.transaction, [entry.request.id]):
        raise ConflictError("id_conflict", f"id: {entry.request.id!r} belongs to a placement")
    uow.add_to_history(entry)


def answer_again(transaction: Transaction, id: str, fingerprint: str) -> PlacementStatus | None:
    """How the placement stands, if this is a retry."""
    if not (placement := placements.by_ids(transaction, [id]).get(id)):
        return None
    if placement.fingerprint != fingerprint:
        raise ConflictError("id_conflict", f"id: {placement.id!r} was used for a different request")
    status = status_of(transaction, placement)
    if status.state in ("expired", "released"):
        message = f"placement {placement.id!r} was {status.state} and holds no room; ask again with a new id"
        raise ConflictError(status.state, message)
    return status


def fingerprint_of(request: Mapping[str, Any]) -> str:
    """Tells a retry from another request. Leave defaults out, so that it holds across releases that add fields."""
    return hashlib.sha256(msgspec.json.encode(request, order="sorted")).hexdigest()
