"""Decides a short request under the write lock, and a long one on a copy, with only a recheck under the lock."""

import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple, TypeVar

from msgspec.structs import replace

from scheduler.engine.effort import Effort, TrialOverError, limit_for
from scheduler.engine.explain.messages import refusal_message
from scheduler.engine.fleet import Fleet
from scheduler.engine.placement import Result, confirm, place, prelude_of
from scheduler.engine.search.attempt import STEPS_PER_BOOKING
from scheduler.engine.search.recheck import Proposal, recheck
from scheduler.engine.state.request_mix import affects_mix, learn
from scheduler.ledger.snapshot import Snapshot
from scheduler.ledger.unit_of_work import UnitOfWork
from scheduler.ledger.writer import Writer
from scheduler.managers.problem import Problem
from scheduler.model.caller import asking
from scheduler.model.errors import ConflictError, UnavailableError
from scheduler.model.event import Notice, mover_named, moves_message
from scheduler.model.history import HistoryEntry
from scheduler.model.placement.booking import Change, Placement, PlacementStatus
from scheduler.model.placement.decision import Decision, Refusal, Weights
from scheduler.model.placement.request import PlacementRequest
from scheduler.model.placement.request_mix import Recent
from scheduler.model.values.units import to_milli
from scheduler.queueing.holds import HoldGuard
from scheduler.store.queries import key_value, placements
from scheduler.throttle import slot_of

T = TypeVar("T")

MAX_TRIES = 5
_TRIAL_STEPS = 3000
_MAX_WORKLOADS_IN_TRIAL = 2000
_RECHECK_STEPS = 20_000
_FEW_WORKLOADS = 100
_QUEUE_SECONDS = 60
_RECENT = "recent-demand"


class PostponedError(Exception):
    """The answer takes too long to find under the write lock. Call `resume` outside it, and ask again."""

    def __init__(self, resume: Callable[[], None]) -> None:
        self.resume = resume


def trial(workload_count: int = 1) -> Effort:
    """As much search as may hold the write lock: tens of milliseconds, plus a share for each workload."""
    if workload_count > _MAX_WORKLOADS_IN_TRIAL:
        raise TrialOverError
    return Effort(_TRIAL_STEPS + 4 * STEPS_PER_BOOKING * workload_count, is_trial=True)


class Searcher:
    """Searches on copies of the fleet. Each search takes turns at the GIL with the writer, so few run at once."""

    def __init__(self, snapshot: Snapshot, policies: Mapping[str, Weights]) -> None:
        self.snapshot = snapshot
        self.policies = policies
        # One slot for small requests and one for large, so that a small one never waits for a large one.
        self._slots = threading.Semaphore(), threading.Semaphore()

    def search(
        self, copy: Fleet, request: PlacementRequest, search: Callable[[Effort], T], *, is_long: bool = False
    ) -> T:
        """Runs the search with the request's full limit. Unless it is known to be long, a trial comes first."""
        count = request.workload_count
        if not is_long:
            with suppress(TrialOverError), copy.caching_afresh():
                return search(trial(count))
        too_many = "too many long searches are waiting; ask again later"
        # A replay starts with no rankings, and must count the same steps.
        with slot_of(self._slots[count > _FEW_WORKLOADS], _QUEUE_SECONDS, too_many), copy.caching_afresh():
            return search(Effort(limit_for(count)))


class Notes(NamedTuple):
    """What an adapter keeps with a decision: in its history entry, and in its placement."""

    history: dict[str, Any]
    placement: dict[str, Any]


Annotate = Callable[[Decision], Notes]


class _Candidate(NamedTuple):
    """A decision that was made on a copy, and has yet to be rechecked under the write lock."""

    entry: HistoryEntry
    proposal: Proposal


class Decider:
    """For one call, through all its turns at the write lock. Only work outside the lock changes its state."""

    def __init__(self, searcher: Searcher, arrived: float) -> None:
        self._searcher = searcher
        self._arrived = arrived
        self._tries = 0
        self._candidate: _Candidate | None = None
        self._would_fit: bool | None = None
        self._conflict: ConflictError | None = None

    def reserve(
        self, uow: UnitOfWork, request: PlacementRequest, fingerprint: str = "", annotate: Annotate | None = None
    ) -> tuple[HistoryEntry, PlacementStatus | None]:
        """Decides the request, reserves what is placed and records the decision. A refusal has no status."""
        return conclude(uow, *self.decide(uow, request), fingerprint, annotate)

    def decide(self, uow: UnitOfWork, request: PlacementRequest) -> tuple[HistoryEntry, Sequence[Change]]:
        """The changes are on the fleet, and `conclude` must follow if there are any."""
        if self._conflict:
            raise self._conflict
        if self._candidate and self._candidate.proposal.request == request:
            return self._recheck(uow, self._candidate)
        return self._try(uow, request)

    def would_fit(self, uow: UnitOfWork, request: PlacementRequest) -> bool:
        """Whether new workloads would fit. Reserves nothing, and may be asked once, before `reserve`."""

        def fits(copy: Fleet, effort: Effort) -> bool:
            guard = HoldGuard(copy, request, {})
            return not guard.place(lambda kept: place(copy, request, {}, effort=effort, kept=kept))[0].decision.refusal

        def resume() -> None:
            self._would_fit = self._searcher.search(copy, request, partial(fits, copy), is_long=True)

        if self._would_fit is not None:
            return self._would_fit
        copy = uow.fleet.copy()
        try:
            return fits(copy, trial(request.workload_count))
        except TrialOverError:
            raise PostponedError(resume) from None

    def _try(self, uow: UnitOfWork, request: PlacementRequest) -> tuple[HistoryEntry, Sequence[Change]]:
        try:
            effort = trial(request.workload_count)
            return Problem(uow, request, self._searcher.policies).solve(effort, self._arrived, uow.transaction.actor)
        except TrialOverError:
            if self._tries >= MAX_TRIES:
                raise UnavailableError("what the request means kept changing; ask again", "overloaded") from None
            raise PostponedError(partial(self._search_unlocked, request)) from None

    def _recheck(self, uow: UnitOfWork, candidate: _Candidate) -> tuple[HistoryEntry, Sequence[Change]]:
        entry, proposal = candidate
        # A refusal needs no recheck: it was true at a moment within the call, and it reserves nothing.
        if not proposal.pending:
            return entry, ()
        problem = Problem(uow, proposal.request, self._searcher.policies)
        effort = Effort(_RECHECK_STEPS, is_trial=True)
        if result := _rechecked(problem, proposal, effort):
            changes, booked = list(result.changes), len(proposal.pending)
            if proposal.request.confirm:
                changes[-booked:] = confirm(uow.fleet, changes[-booked:])
            return replace(entry, decision=result.decision), changes
        if self._tries >= MAX_TRIES:
            return replace(entry, decision=_lost_race(proposal.decision)), ()
        raise PostponedError(partial(self._search_unlocked, proposal.request, candidate if effort.ran_out else None))

    def _search_unlocked(self, request: PlacementRequest, earlier: _Candidate | None = None) -> None:
        """Updates the earlier candidate, which leaves less to recheck. If that fails, decides afresh."""

        def search(effort: Effort) -> tuple[HistoryEntry, Sequence[Change]]:
            if earlier and (again := _rechecked(problem, earlier.proposal, effort)):
                return replace(earlier.entry, decision=again.decision), again.changes
            with problem.fleet.caching_afresh():
                return problem.solve(Effort(effort.limit_steps), self._arrived, asking.get(), leave_pending=True)

        self._tries += 1
        try:
            with self._searcher.snapshot.view() as view:
                problem = Problem(view, request, self._searcher.policies)
        except ConflictError as conflict:
            # A retry of this very request may have taken its ids, which the caller sees only under the lock.
            self._conflict = conflict
            return
        basis, prelude = problem.fleet.copy(), prelude_of(problem.fleet, request, problem.subjects)
        basis.apply(prelude)
        entry, changes = self._searcher.search(problem.fleet, request, search, is_long=True)
        self._candidate = _Candidate(
            entry, Proposal(request, problem.weights, entry.decision, changes[len(prelude) :], basis)
        )


class _Postponed(NamedTuple):
    resume: Callable[[], None]


def deciding(
    writer: Writer,
    searcher: Searcher,
    work: Callable[[UnitOfWork, Decider], T],
    arrived: float,
    request: PlacementRequest | None = None,
) -> T:
    """As `Writer.run`, for work that decides a request.

    A long search ends the work early, goes on in this thread, and then the work is run again. What the work wrote
    before it asked the decider is committed each time, so that must be safe to repeat.
    """
    decider = Decider(searcher, arrived)

    def turn(uow: UnitOfWork) -> T | _Postponed:
        try:
            return work(uow, decider)
        except PostponedError as postponed:
            return _Postponed(postponed.resume)

    while isinstance(outcome := writer.run(turn, request), _Postponed):
        outcome.resume()
    return outcome


def _rechecked(problem: Problem, proposal: Proposal, effort: Effort) -> Result | None:
    """Other writes may also have taken the capacity that would have been left for what is held."""
    guard = problem.hold_guard()
    result = recheck(problem.fleet, proposal, problem.subjects, problem.now_ms, effort)
    if result and not guard.is_evacuation and guard.broken_by(result.changes):
        problem.fleet.apply(change.reversed() for change in result.changes)
        return None
    return result


def conclude(
    uow: UnitOfWork,
    entry: HistoryEntry,
    changes: Sequence[Change],
    fingerprint: str = "",
    annotate: Annotate | None = None,
) -> tuple[HistoryEntry, PlacementStatus | None]:
    """Stores a decision and its changes. A refusal has no status."""
    request, uow.transaction.cause = entry.request, "placement"
    uow.record(changes)
    if affects_mix(request):
        recent, lessons = learn(uow.fleet, key_value.get(uow.transaction, _RECENT, Recent()), request)
        key_value.put(uow.transaction, _RECENT, recent)
        uow.change(lessons)
    notes = annotate(entry.decision) if annotate else None
    entry = replace(entry, note=notes.history) if notes else entry
    uow.add_to_history(entry)
    if (refusal := entry.decision.refusal) and not entry.decision.workloads:
        message = refusal_message(request, refusal)
        uow.announce(Notice(kind="placement.refused", id=request.id, message=message, projects=entry.projects()))
        return entry, None
    return entry, _add_placement(uow, entry, fingerprint, notes.placement if notes else {}, changes)


def _add_placement(
    uow: UnitOfWork, entry: HistoryEntry, fingerprint: str, note: dict[str, Any], changes: Sequence[Change]
) -> PlacementStatus:
    request, decision, now_ms = entry.request, entry.decision, uow.transaction.now_ms
    placed = [assignment.id for assignment in decision.workloads]
    subjects = {each.subject for each in request.workloads} if request.confirm else set()
    booked = (each.after.workload for each in changes if each.after and each.collection == "workloads")
    projects = tuple(filter(None, dict.fromkeys([each.project for each in booked])))
    placement = Placement(
        id=request.id,
        fingerprint=fingerprint,
        workloads=decision.workloads,
        unplaced=decision.unplaced,
        refusal=decision.refusal,
        expires_at_ms=None if request.confirm else now_ms + to_milli(request.ttl_seconds),
        changes_made=tuple(id for id in placed if id in subjects),
        note=note,
        projects=projects,
        changes=tuple(change for change in entry.changes() if change.to_host),
    )
    placements.add(uow.transaction, placement, review_from_ms=now_ms if placement.changes_made else None)
    if placement.changes_made:
        # A move or a resize that was never pending leaves no trace of its placement in the workload.
        notice = Notice(kind="placement.confirmed", id=request.id, changes=(("state", None, "confirmed"),))
        hosts = list(dict.fromkeys([*entry.moved_from.values(), *entry.hosts()]))
        moves = [
            (mover_named(each.workload, is_standby=each.kind == "standby_move"), each.from_host, each.to_host)
            for each in entry.changes()
            if each.to_host not in (None, each.from_host)
        ]
        if len(moves) == len(placement.changes_made):
            notice = replace(notice, message=moves_message(moves))
        uow.announce(replace(notice, workloads=placement.changes_made, hosts=hosts, projects=entry.projects()))
    return PlacementStatus(placement, dict.fromkeys(placed, "confirmed" if request.confirm else "pending"))


def _lost_race(proposed: Decision) -> Decision:
    """The refusal of a request whose capacity other writes took at every try."""
    refusal = Refusal(workload=proposed.workloads[0].id, fits=0, reasons=(), near_misses=(), search_exhausted=True)
    return Decision(
        refusal=refusal, superseded=tuple(proposed.first_choices().values()), rearranged=proposed.rearranged
    )
