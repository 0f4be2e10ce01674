"""Takes placement requests, decides them in batches, and commits each batch once."""

import hashlib
import time
from collections.abc import Mapping
from functools import partial
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from scheduler.engine.claims import is_guest
from scheduler.engine.demand import learn, teaches
from scheduler.engine.fleet import Fleet
from scheduler.engine.placement import Result, place
from scheduler.engine.policies import weights_of
from scheduler.managers.books import Books
from scheduler.managers.candidates import CandidateManager, View
from scheduler.managers.loads import load_mark
from scheduler.managers.references import check_request_references
from scheduler.managers.status import find_placement, status_of
from scheduler.managers.writer import Writer
from scheduler.model.books import Booking, LogPosition, Placement, PlacementStatus
from scheduler.model.caller import asking, serving
from scheduler.model.decision import Decision, Weights
from scheduler.model.demand import Recent
from scheduler.model.errors import ConflictError, InvalidError
from scheduler.model.history import HistoryEntry, Timings
from scheduler.model.record import essentials
from scheduler.model.request import PlacementRequest
from scheduler.model.units import to_milli
from scheduler.store import bookings, facts, placements
from scheduler.store.database import Database
from scheduler.store.transaction import Transaction, read

_RECENT = "recent-demand"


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
        arrived = time.perf_counter()
        if not request.dry_run:
            return self._writer.run(
                partial(self._reserve, request, fingerprint_of(essentials(request)), arrived), request
            )
        with self._candidates.view() as view:
            entry = self.try_out(view, request, arrived)
        self.remember(entry)
        return Answer(entry.decision, None)

    def status(self, placement_id: str) -> PlacementStatus:
        with read(self._database) as transaction:
            return status_of(transaction, find_placement(transaction, placement_id))

    # The steps, for adapters that must translate a request against the very fleet that decides it.

    def try_out(self, view: View, request: PlacementRequest, arrived: float) -> HistoryEntry:
        """Thinks on a copy, without the write lock."""
        position = LogPosition(view.transaction.revision + 1, 0)
        return replace(self._decide(*view, position, request, arrived)[0], actor=asking.get())

    def remember(self, dry_run: HistoryEntry) -> None:
        def work(books: Books) -> None:
            # In history it would hide the real decision.
            if placements.by_ids(books.transaction, [dry_run.request.id]):
                raise ConflictError("id_conflict", f"id: {dry_run.request.id!r} belongs to a placement")
            books.add_to_history(dry_run)

        self._writer.run(work, dry_run.request)

    def decide(self, books: Books, request: PlacementRequest, arrived: float) -> HistoryEntry:
        """Books what is placed. `conclude` must follow, in the same task."""
        entry, result = self._decide(books.transaction, books.fleet, books.transaction.position, request, arrived)
        books.record(result.changes)
        if teaches(request):
            recent, lessons = learn(books.fleet, facts.get(books.transaction, _RECENT, Recent()), request)
            facts.put(books.transaction, _RECENT, recent)
            books.change(lessons)
        return entry

    def conclude(
        self, books: Books, entry: HistoryEntry, fingerprint: str, note: dict[str, Any]
    ) -> PlacementStatus | None:
        transaction, request, decision = books.transaction, entry.request, entry.decision
        books.add_to_history(entry)
        if not decision.workloads:
            return None
        placed = [assignment.id for assignment in decision.workloads]
        subjects = {each.subject for each in request.workloads} if request.confirm else set()
        placement = Placement(
            id=request.id,
            fingerprint=fingerprint,
            workloads=decision.workloads,
            unplaced=decision.unplaced,
            refusal=decision.refusal,
            expires_at_ms=None if request.confirm else entry.at_ms + to_milli(request.ttl_seconds),
            changes_made=tuple(id for id in placed if id in subjects),
            note=note,
        )
        placements.add(transaction, placement, review_from_ms=entry.at_ms if placement.changes_made else None)
        return PlacementStatus(placement, dict.fromkeys(placed, "confirmed" if request.confirm else "pending"))

    def _reserve(self, request: PlacementRequest, fingerprint: str, arrived: float, books: Books) -> Answer:
        if earlier := answer_again(books.transaction, request.id, fingerprint):
            return Answer(None, earlier)
        entry = self.decide(books, request, arrived)
        return Answer(entry.decision, self.conclude(books, entry, fingerprint, {}))

    def _decide(
        self, transaction: Transaction, fleet: Fleet, position: LogPosition, request: PlacementRequest, arrived: float
    ) -> tuple[HistoryEntry, Result]:
        started, weights = time.perf_counter(), weights_of(request.policy, self._policies)
        check_request_references(fleet, request)
        subjects = _subjects(transaction, request)
        result = place(fleet, request, weights, now_ms=transaction.now_ms, subjects=subjects)
        entry = HistoryEntry(
            request=request,
            decision=result.decision,
            at_ms=transaction.now_ms,
            position=position,
            weights=dict(weights),
            rule_settings=fleet.rule_settings,
            actor=transaction.actor,
            request_id=serving.get(),
            subject_projects=tuple(dict.fromkeys(filter(None, (each.workload.project for each in subjects.values())))),
            moved_from={each.move: subjects[each.move].workload.host for each in request.workloads if each.move},
            loads=load_mark(transaction, fleet, position, subjects.values()),
            timings=Timings(
                queued_ms=round((started - arrived) * 1000, 3),
                decided_ms=round((time.perf_counter() - started) * 1000, 3),
            ),
        )
        return entry, result


def _subjects(transaction: Transaction, request: PlacementRequest) -> dict[str, Booking]:
    """The workloads that the request changes or releases. Any other of its ids must be free."""
    found = bookings.present_by_ids(transaction, [*request.workload_ids(), *request.release])
    # One that has gone already is as good as released.
    subjects = {id: found.pop(id) for id in request.release if id in found}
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
        if entry.resize and not is_guest(booking.workload):
            raise InvalidError({field: f"{booking.id!r} is a disk alone, which has no CPUs or memory to change"})
        subjects[booking.id] = booking
    if found:
        raise ConflictError("id_conflict", f"workloads: the id {next(iter(found))!r} is in use")
    return subjects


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
