"""One pass over a request's workloads."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from operator import attrgetter, itemgetter
from typing import NamedTuple

from msgspec.structs import replace

from scheduler.engine import effort
from scheduler.engine.arrays import only
from scheduler.engine.checks import Veto
from scheduler.engine.explain.explanation import explain_choice, explain_refusal, judge_host
from scheduler.engine.explain.messages.shortfalls import tell_lack
from scheduler.engine.explain.relocation import InPlace
from scheduler.engine.fleet import Fleet
from scheduler.engine.rules.groups import Membership, limits_skew
from scheduler.engine.search.batch_placement import BatchPlacer, Turn
from scheduler.engine.search.entries import Booked, Entry
from scheduler.engine.search.ranking import Ranking, ranking_of
from scheduler.engine.search.selection import Selection, pick, select
from scheduler.engine.shape import Shape
from scheduler.model.placement.booking import Change
from scheduler.model.placement.decision import Choice, Refusal, Verdict, Weights
from scheduler.model.placement.shortfall import Shortfall

# Recording why a host won costs more than choosing it. Replay can explain any later workload.
RECORDED_CHOICES = 10
STEPS_PER_BOOKING = 4
_SHAPE_AND_FALLBACK = attrgetter("shape", "elsewhere")


class Question(NamedTuple):
    """Why did this workload not go to this host?"""

    workload: str
    host: str


class Attempt:
    """Places as many workloads as it can, and leaves them on the fleet."""

    def __init__(
        self,
        fleet: Fleet,
        entries: Sequence[Entry],
        weights: Weights,
        question: Question | None,
        proposal: Mapping[str, str] | None = None,
    ) -> None:
        """The workloads in `proposal` go first, each to the host that it names."""
        self.is_rearranged = proposal is not None
        self.refusing_host: str | None = None
        """A proposed host that did not take its workload. The attempt has stopped there."""
        self._fleet = fleet
        self._question = question
        self.weights = weights
        self.placed: dict[str, Booked] = {}
        self.choices: list[Choice] = []
        self.refusal: Refusal | None = None
        self.verdict: Verdict | None = None
        self._unjudged: list[Change] = []
        """Moves of a `together` group, which the rule `failover` judges with the move of its last member."""
        try:
            self._place_all(self._place_proposed(entries, proposal) if proposal else entries)
        except effort.TrialOverError:
            self.undo()
            raise
        if self.refusal:
            self.refusal = replace(self.refusal, fits=len(self.placed))

    def _place_proposed(self, entries: Sequence[Entry], proposal: Mapping[str, str]) -> list[Entry]:
        """Returns the entries that are left to place."""
        turns = [(id, each) for each in entries for id in each.ids if id in proposal]
        for id, entry in self._evenly(turns, proposal):
            is_asked_about = self._question and self._question.workload == id
            # Scores matter only to the choice of a standby's host, and to an explanation.
            ranking = ranking_of(
                self._fleet, entry.shape, self.weights if entry.shape.standby or is_asked_about else {}
            )
            row = self._fleet.hosts.row_of[proposal[id]]
            veto = self._veto(id, entry, may_yield=True)
            if not ranking.passes(only(row)).item() or isinstance(picked := pick(ranking, row, {}, veto), Shortfall):
                self.refusing_host = proposal[id]
                self.refusal = explain_refusal(ranking, id, {})
                return []
            self._book(ranking, id, entry, Selection(row, picked, {}))
        rest = (entry._replace(ids=[id for id in entry.ids if id not in proposal]) for entry in entries)
        return [entry for entry in rest if entry.ids]

    def _evenly(self, turns: Sequence[Turn], proposal: Mapping[str, str]) -> Iterator[Turn]:
        """The members of a group with `max_skew` go last, in the order that fills the emptiest domains first."""
        fleet, queues = self._fleet, defaultdict[tuple[str, int], list[Turn]](list)
        groups: dict[str, Membership] = {}
        for id, entry in turns:
            if not (skewed := limits_skew(fleet, entry.shape.groups)):
                yield id, entry
                continue
            if (group := skewed[0]).id not in groups:
                groups[group.id] = Membership(fleet, group, Shape())
            queues[group.id, groups[group.id].domains.codes.item(fleet.hosts.row_of[proposal[id]])].append((id, entry))
        counts = {id: members.spread().counts for id, members in groups.items()}
        ordered = [
            (counts[id][domain] + at, turn) for (id, domain), queue in queues.items() for at, turn in enumerate(queue)
        ]
        yield from (turn for _, turn in sorted(ordered, key=itemgetter(0)))

    def _place_all(self, entries: Sequence[Entry]) -> None:
        count, question = effort.current(), self._question
        for (shape, elsewhere), alike in groupby(entries, _SHAPE_AND_FALLBACK):
            turns = [(id, entry) for entry in alike for id in entry.ids]
            is_asked_about = question and any(id == question.workload for id, _ in turns)
            # Past the effort limit, a shape is ranked only to record a refusal or to answer the question.
            if count.spend(STEPS_PER_BOOKING * len(turns)) or not self.refusal or is_asked_about:
                ranking = ranking_of(self._fleet, shape, self.weights)
                if elsewhere and (in_place := select(ranking, self._veto(*turns[0]))).row is None:
                    self._relocate(InPlace(ranking, in_place.turned_down), elsewhere)
                else:
                    self._place(ranking, turns)

    def _relocate(self, in_place: InPlace, entry: Entry) -> None:
        """Places a resize that does not fit in place. What is said of its present host is why it does not."""
        [id], earlier = entry.ids, self.refusal
        ranking = ranking_of(self._fleet, entry.shape, self.weights)
        self._place(ranking, [(id, entry)])
        if self.verdict and self._question == Question(id, in_place.miss.host):
            self.verdict = replace(self.verdict, shortfalls=in_place.miss.shortfalls)
        if self.refusal and not earlier:
            self.refusal = in_place.added_to_refusal(self.refusal, ranking)
        elif self.choices and self.choices[-1].workload == id:
            self.choices[-1] = in_place.added_to_choice(self.choices[-1])

    def undo(self) -> None:
        """Take the placed workloads off the fleet. `reapply` puts them back."""
        self._fleet.apply(change.reversed() for _, change in self.placed.values())

    def reapply(self) -> None:
        self._fleet.apply(change for _, change in self.placed.values())

    def give_up(self) -> None:
        self.undo()
        self.placed.clear()
        self.choices.clear()

    def _place(self, ranking: Ranking, turns: Sequence[Turn]) -> None:
        placer, done = BatchPlacer(ranking), 0
        while done < len(turns):
            ranking.refresh()
            needs_no_explanation = len(self.choices) >= RECORDED_CHOICES and not self._question
            if needs_no_explanation and not effort.current().ran_out and (booked := placer.place_batch(turns, done)):
                self.placed.update((each[0].id, each) for each in booked)
                done += len(booked)
            elif self._place_one(ranking, *turns[done]):
                done += 1
            else:
                # The remaining workloads have the same shape, so they would fail too.
                if self._question and any(id == self._question.workload for id, _ in turns[done:]):
                    self._answer(ranking, self._question, None, turns[done][1])
                return

    def _place_one(self, ranking: Ranking, id: str, entry: Entry) -> bool:
        row, _, turned_down = selection = select(ranking, self._veto(id, entry))
        notes: tuple[str, ...] = ()
        if row is None and entry.guard and entry.shape.role != "new":
            objections = turned_down
            row, _, turned_down = selection = select(ranking, self._veto(id, entry, may_yield=True))
            if row in objections:
                notes = (f"It cannot stay, so it moves although the zone then lacks {tell_lack(objections[row])}.",)
        if row is None:
            self.refusal = self.refusal or explain_refusal(ranking, id, turned_down)
            return False
        if len(self.choices) < RECORDED_CHOICES:
            choice = explain_choice(ranking, id, row, turned_down)
            self.choices.append(replace(choice, notes=(*notes, *choice.notes)) if notes else choice)
        self._book(ranking, id, entry, selection)
        return True

    def _book(self, ranking: Ranking, id: str, entry: Entry, selection: Selection) -> None:
        row, picked, turned_down = selection
        assert row is not None
        if self._question and self._question.workload == id:
            self._answer(ranking, self._question, explain_choice(ranking, id, row, turned_down), entry)
        is_judged = not entry.guard or self._is_last_to_move(entry)
        _, change = self.placed[id] = entry.book(id, self._fleet.hosts.ids[row], picked)
        self._fleet.apply((change,))
        self._unjudged = [] if is_judged else [*self._unjudged, change]

    def _veto(self, id: str, entry: Entry, *, may_yield: bool = False) -> Veto | None:
        if not (entry.guard and self._is_last_to_move(entry)):
            return None
        return entry.veto(id, self._unjudged, may_yield=may_yield)

    def _is_last_to_move(self, entry: Entry) -> bool:
        """Until the last member of a `together` group has moved, the group is split and could restart nowhere."""
        return all(
            len(hosts)
            == 1 + sum(group in change.after.workload.groups for _, change in self.placed.values() if change.before)
            for group, hosts in entry.shape.moving_together.items()
        )

    def _answer(self, ranking: Ranking, question: Question, choice: Choice | None, entry: Entry) -> None:
        row, veto = self._fleet.hosts.row_of[question.host], self._veto(question.workload, entry, may_yield=True)
        verdict = judge_host(ranking, question.workload, row, choice, veto)
        self.verdict = replace(verdict, placed_before=len(self.placed))
