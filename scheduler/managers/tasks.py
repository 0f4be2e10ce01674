"""Takes placement requests, decides them in batches, and commits each batch once."""

import hashlib
import time
from collections.abc import Mapping
from functools import partial
from typing import NamedTuple

import msgspec

from scheduler.engine.fleet import Fleet
from scheduler.engine.placement import Result, place
from scheduler.engine.policies import weights_of
from scheduler.managers.books import Books
from scheduler.managers.candidates import CandidateManager
from scheduler.managers.references import check_request_references
from scheduler.managers.status import find_placement, status_of
from scheduler.managers.writer import Writer
from scheduler.model.books import Booking, LogPosition, Placement, PlacementStatus, State
from scheduler.model.decision import Decision, Weights
from scheduler.model.errors import ConflictError, InvalidError
from scheduler.model.history import HistoryEntry, Timings
from scheduler.model.record import essentials
from scheduler.model.request import PlacementRequest
from scheduler.store import bookings, decisions, placements
from scheduler.store.database import Database
from scheduler.store.transaction import Transaction, read


class Answer(NamedTuple):
    """A refusal or a dry run has no `status`, and a retry no `decision`."""

    decision: Decision | None
    status: PlacementStatus | None


class TaskManager:
    def __init__(
        self, database: Database, candidates: CandidateManager, writer: Writer, policies: Mapping[str, Weights]
    ) -> None:
        self._database = database
        self._candidates = candidates
        self._writer = writer
        self._policies = policies

    def place(self, request: PlacementRequest) -> Answer:
        weights, arrived = weights_of(request.policy, self._policies), time.perf_counter()
        if request.dry_run:
            return self._try_out(request, weights, arrived)
        return self._writer.run(partial(_reserve, request, _fingerprint(request), weights, arrived))

    def status(self, placement_id: str) -> PlacementStatus:
        with read(self._database) as transaction:
            return status_of(transaction, find_placement(transaction, placement_id))

    def _try_out(self, request: PlacementRequest, weights: Weights, arrived: float) -> Answer:
        """Thinks on a copy, and queues only to be remembered."""
        with self._candidates.view() as (transaction, fleet):
            position = LogPosition(transaction.revision + 1, 0)
            entry, _ = _decide(transaction, fleet, position, request, weights, arrived)
        self._writer.run(partial(_remember_dry_run, entry))
        return Answer(entry.decision, None)


def _remember_dry_run(entry: HistoryEntry, books: Books) -> None:
    # In history it would hide the real decision.
    if placements.by_ids(books.transaction, [entry.request.id]):
        raise ConflictError("id_conflict", f"id: {entry.request.id!r} belongs to a placement")
    decisions.add(books.transaction, entry)


def _reserve(request: PlacementRequest, fingerprint: str, weights: Weights, arrived: float, books: Books) -> Answer:
    transaction = books.transaction
    if earlier := placements.by_ids(transaction, [request.id]).get(request.id):
        return Answer(None, _answer_again(transaction, earlier, fingerprint))

    entry, result = _decide(transaction, books.fleet, transaction.position, request, weights, arrived)
    decision = result.decision
    decisions.add(transaction, entry)
    if not decision.workloads:
        return Answer(decision, None)

    books.record(result.changes)
    changes_made = tuple(change.id for change in result.changes if change.before and request.confirm)
    placement = Placement(
        id=request.id,
        fingerprint=fingerprint,
        workloads=decision.workloads,
        unplaced=decision.unplaced,
        refusal=decision.refusal,
        expires_at_ms=result.changes[0].after.pending_until_ms,
        changes_made=changes_made,
    )
    placements.add(transaction, placement, review_from_ms=transaction.now_ms if changes_made else None)
    state: State = "confirmed" if request.confirm else "pending"
    return Answer(decision, PlacementStatus(placement, {change.id: state for change in result.changes}))


def _decide(
    transaction: Transaction,
    fleet: Fleet,
    position: LogPosition,
    request: PlacementRequest,
    weights: Weights,
    arrived: float,
) -> tuple[HistoryEntry, Result]:
    started = time.perf_counter()
    check_request_references(fleet, request)
    subjects = _subjects(transaction, request)
    result = place(fleet, request, weights, now_ms=transaction.now_ms, subjects=subjects)
    entry = HistoryEntry(
        request=request,
        decision=result.decision,
        at_ms=transaction.now_ms,
        position=position,
        weights=dict(weights),
        subject_projects=tuple(dict.fromkeys(filter(None, (each.workload.project for each in subjects.values())))),
        timings=Timings(
            queued_ms=round((started - arrived) * 1000, 3),
            decided_ms=round((time.perf_counter() - started) * 1000, 3),
        ),
    )
    return entry, result


def _subjects(transaction: Transaction, request: PlacementRequest) -> dict[str, Booking]:
    """The workloads that the request changes. Any other of its ids must be free."""
    stored = bookings.by_ids(transaction, request.workload_ids()).items()
    found = {id: present for id, booking in stored if (present := booking.as_of(transaction.now_ms))}
    subjects = {}
    for index, entry in enumerate(request.workloads):
        if not entry.subject:
            continue
        booking, field = found.pop(entry.subject, None), f"workloads[{index}].{'move' if entry.move else 'resize'}"
        if not booking:
            raise InvalidError({field: f"there is no workload {entry.subject!r}"})
        if booking.pending_placement:
            message = (
                f"{field}: {booking.id!r} is pending in {booking.pending_placement!r}; confirm or release that first"
            )
            raise ConflictError("change_pending", message)
        if entry.move and not booking.workload.movable:
            raise ConflictError("not_movable", f"{field}: {booking.id!r} is not movable")
        subjects[booking.id] = booking
    if found:
        raise ConflictError("id_conflict", f"workloads: the id {next(iter(found))!r} is in use")
    return subjects


def _answer_again(transaction: Transaction, placement: Placement, fingerprint: str) -> PlacementStatus:
    if placement.fingerprint != fingerprint:
        raise ConflictError("id_conflict", f"id: {placement.id!r} was used for a different request")
    status = status_of(transaction, placement)
    if status.state in ("expired", "released"):
        message = f"placement {placement.id!r} was {status.state} and holds no room; ask again with a new id"
        raise ConflictError(status.state, message)
    return status


def _fingerprint(request: PlacementRequest) -> str:
    """Defaults are left out and keys sorted, so it holds across releases that add fields."""
    return hashlib.sha256(msgspec.json.encode(essentials(request), order="sorted")).hexdigest()
