"""Places a request: the hardest workloads first, each booked before the next is decided."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import msgspec

from scheduler.engine.explanation import explain_choice, explain_refusal, judge_host
from scheduler.engine.fleet import Fleet
from scheduler.engine.policies import POLICIES
from scheduler.engine.ranking import Ranking, ranking_of
from scheduler.model.decision import Assignment, Choice, Decision, Refusal, Verdict, Weights
from scheduler.model.request import PlacementRequest, WorkloadRequest
from scheduler.model.shortfall import Shortfall
from scheduler.model.workload import Constraints, Requested, Shape, Workload

# Recording how a host won costs more than choosing it. Replay can tell the same of any later workload.
RECORDED_CHOICES = 10


class Question(NamedTuple):
    """Why did this workload not go to this host?"""

    workload: str
    host: str


class Result(NamedTuple):
    decision: Decision
    workloads: Sequence[Workload]
    """What is now booked on the fleet, in request order."""
    verdict: Verdict | None


class _Entry(NamedTuple):
    request: WorkloadRequest
    shape: Shape
    ids: list[str]


def place(fleet: Fleet, request: PlacementRequest, weights: Weights, question: Question | None = None) -> Result:
    """Decide, and leave what was placed booked on `fleet`. A refusal leaves the fleet as it was."""
    entries = [_Entry(entry, entry.shape(), ids) for entry, ids in request.entries()]
    is_mixed = any(entry.shape != entries[0].shape for entry in entries)
    if is_mixed:
        entries.sort(key=lambda entry: _ease(fleet, entry.shape, weights))

    attempt = _Attempt(fleet, request, weights, question).run(entries)
    if not attempt.refusal:
        return attempt.result()
    # Spreading the first workloads can take the room that a later one of another size needs.
    if is_mixed and attempt.placed and weights != POLICIES["pack"]:
        attempt.book(sign=-1)
        repacking = _Attempt(fleet, request, POLICIES["pack"], question).run(entries)
        if not repacking.refusal:
            return repacking.result(repacked=True)
        repacking.book(sign=-1)
        attempt.book(sign=1)
    if not request.best_effort:
        attempt.give_up()
    return attempt.result()


def _ease(fleet: Fleet, shape: Shape, weights: Weights) -> tuple[int, int, float]:
    """The fewer hosts can take a shape, and the fewer copies of it they hold, the harder it is."""
    ranking = ranking_of(fleet, shape, weights)
    return ranking.candidate_count(), int(ranking.copies().sum()), -shape.memory_mib - shape.cpus


class _Attempt:
    """One pass over a request's workloads."""

    def __init__(self, fleet: Fleet, request: PlacementRequest, weights: Weights, question: Question | None):
        self._fleet = fleet
        self._request = request
        self._weights = weights
        self._question = question
        self._choices: list[Choice] = []
        self._verdict: Verdict | None = None
        self.placed: dict[str, tuple[Assignment, Workload]] = {}
        self.refusal: Refusal | None = None

    def run(self, entries: Sequence[_Entry]) -> "_Attempt":
        for entry in entries:
            self._place_entry(entry)
        if self.refusal:
            self.refusal = msgspec.structs.replace(self.refusal, fits=len(self.placed))
        return self

    def _place_entry(self, entry: _Entry) -> None:
        ranking = ranking_of(self._fleet, entry.shape, self._weights)
        kept = _kept_fields(entry)
        for position, id in enumerate(entry.ids):
            ranking.refresh()
            row, picked, turned_down = _select(ranking)
            if row is None:
                self.refusal = self.refusal or explain_refusal(ranking, id, turned_down)
                # The rest of the entry has the same shape, and would meet the same fleet.
                if self._question and self._question.workload in entry.ids[position:]:
                    self._answer(ranking, self._question, None)
                return
            if len(self._choices) < RECORDED_CHOICES:
                self._choices.append(explain_choice(ranking, id, row, turned_down))
            if self._question and self._question.workload == id:
                self._answer(ranking, self._question, explain_choice(ranking, id, row, turned_down))
            host = self._fleet.hosts.ids[row]
            workload = Workload(id=id, host=host, **kept, **picked)
            self._fleet.book(workload, pending=not self._request.confirm)
            self.placed[id] = Assignment(id=id, host=host, **picked), workload

    def _answer(self, ranking: Ranking, question: Question, choice: Choice | None) -> None:
        self._verdict = judge_host(ranking, question.workload, self._fleet.hosts.row_of[question.host], choice)

    def book(self, sign: int) -> None:
        for _, workload in self.placed.values():
            self._fleet.book(workload, pending=not self._request.confirm, sign=sign)

    def give_up(self) -> None:
        self.book(sign=-1)
        self.placed.clear()
        self._choices.clear()

    def result(self, *, repacked: bool = False) -> Result:
        ids = self._request.workload_ids()
        placed = [self.placed[id] for id in ids if id in self.placed]
        decision = Decision(
            workloads=tuple(assignment for assignment, _ in placed),
            unplaced=tuple(id for id in ids if id not in self.placed) if placed else (),
            choices=tuple(self._choices),
            refusal=self.refusal,
            repacked=repacked,
        )
        return Result(decision, [workload for _, workload in placed], self._verdict)


def _select(ranking: Ranking) -> tuple[int | None, Mapping[str, Any], dict[int, Shortfall]]:
    """The best row whose picks succeed, what they picked, and the better rows whose picks failed."""
    turned_down: dict[int, Shortfall] = {}
    for row in ranking.best_first():
        picked = ranking.pick(row)
        if not isinstance(picked, Shortfall):
            return row, picked, turned_down
        turned_down[row] = picked
    return None, {}, turned_down


def _kept_fields(entry: _Entry) -> dict[str, Any]:
    """What each workload of the entry carries into the books, whichever host it gets."""
    requested = Requested(**{field: getattr(entry.shape, field) for field in Requested.__struct_fields__})
    return {field: getattr(entry.shape, field) for field in Constraints.__struct_fields__} | {
        "name": entry.request.name,
        "requested": None if requested == Requested() else requested,
        "source": None,
    }
