"""Gives a request of mixed shapes to the solver, when placing its workloads one by one has fallen short."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import msgspec
import numpy as np
from msgspec.structs import replace

from scheduler.engine import effort
from scheduler.engine.arrays import EVERY_HOST, Ints
from scheduler.engine.fleet import Fleet
from scheduler.engine.policies import PREFERENCES
from scheduler.engine.rules.affinity import needs_company
from scheduler.engine.rules.groups import limits_skew
from scheduler.engine.search.attempt import Attempt, Question
from scheduler.engine.search.entries import Entry
from scheduler.engine.search.ranking import ranking_of
from scheduler.engine.solver.arrange import LOCAL_HOSTS, fewer_hosts, hosts_in_use, place_more
from scheduler.engine.solver.filling import fillings
from scheduler.engine.solver.model import MOST_CELLS, Check, Model, larger_than_some, model_of
from scheduler.model.placement.decision import Weights

_PACKING_TURNS = 2000


def attempt_on(
    fleet: Fleet, entries: Sequence[Entry], weights: Weights, question: Question | None, hosts: Mapping[str, str]
) -> Attempt:
    """Books the workloads on the proposed hosts. It has a limit of its own, since a replay skips the search."""
    with effort.counting(effort.Effort(effort.limit_for(len(hosts)))):
        return Attempt(fleet, entries, weights, question, hosts)


class Rearranging:
    """Starts from an attempt that is off the fleet. The attempt that it returns is on the fleet."""

    def __init__(
        self, fleet: Fleet, entries: Sequence[Entry], weights: Weights, question: Question | None, check: Check
    ) -> None:
        self._fleet, self._entries, self._weights = fleet, entries, weights
        self._question, self._check = question, check
        alike: defaultdict[bytes, list[Entry]] = defaultdict(list)
        for entry in entries:
            alike[msgspec.json.encode(entry.shape)].append(entry)
        self._kinds = list(alike.values())
        self._ids = [[id for entry in kind for id in entry.ids] for kind in self._kinds]
        self._accepted: Attempt | None = None

    def placing_more(self, first: Attempt, *, all_or_none: bool) -> Attempt:
        assert first.refusal
        may_place_all = not self._fails_alone(first)
        # The model has one shape for each workload, and a resize that may relocate has two.
        has_model = len(self._kinds) * len(self._fleet.hosts) <= MOST_CELLS and not any(
            each.elsewhere for each in self._entries
        )
        if has_model and (may_place_all or not all_or_none):
            model, counts = self._model(first, np.arange(len(self._fleet.hosts)))
            worth = None if all_or_none else np.ones(len(self._kinds), np.int64)
            may_place_all &= place_more(model, counts, worth, lambda counts: self._accept(model, counts), self._check)
        if not self._accepted:
            first.reapply()
        best = self._accepted or first
        best.refusal = best.refusal and replace(best.refusal, search_exhausted=may_place_all)
        return best

    def on_fewer_hosts(self, first: Attempt) -> Attempt:
        """Leaves more hosts empty. A request with devices or preferences stays where its scores put it."""
        if not all(map(self._is_plain, self._kinds)):
            first.reapply()
            return first
        fleet = self._fleet
        used = np.unique([fleet.hosts.row_of[assignment.host] for assignment, _ in first.placed.values()])
        takes_some = np.any([ranking_of(fleet, kind[0].shape, {}).passes(EVERY_HOST) for kind in self._kinds], axis=0)
        is_empty = fleet.workload_count(EVERY_HOST) == 0
        unused = np.setdiff1d(np.flatnonzero(is_empty & takes_some), used)
        rows = np.concatenate([used, larger_than_some(fleet, unused, used[is_empty[used]])[: len(used)]])
        was_empty = is_empty[rows]
        if is_empty[used].sum() > 1 and len(rows) * len(self._kinds) <= MOST_CELLS:
            model, counts = self._model(first, rows)
            start = min([counts, *fillings(model, was_empty)], key=lambda each: hosts_in_use(each, was_empty))
            found = [] if start is counts else [start]
            if len(rows) <= LOCAL_HOSTS:
                found += fewer_hosts(model, start, was_empty, _PACKING_TURNS, self._check)
            any(self._accept(model, each) is None for each in reversed(found[-2:]))
        if not self._accepted:
            first.reapply()
        return self._accepted or first

    def _is_plain(self, kind: list[Entry]) -> bool:
        shape = kind[0].shape
        has_preferences = PREFERENCES.keys() & ranking_of(self._fleet, shape, self._weights).ratings.keys()
        is_together = any(self._fleet.groups.need(id).policy == "together" for id in shape.groups)
        return not (shape.devices or shape.standby or shape.ties or has_preferences or is_together)

    def _fails_alone(self, first: Attempt) -> bool:
        """Among workloads of one shape the order cannot matter, so placing the refused shape alone is a proof.

        That does not hold for a `together` group, whose first member chooses for all, nor where standbys compete.
        Under a `max_skew`, members of other shapes may let more of this one in.
        """
        assert first.refusal
        kind = next(kind for kind, ids in zip(self._kinds, self._ids, strict=True) if first.refusal.workload in ids)
        is_together = any(self._fleet.groups.need(id).policy == "together" for id in kind[0].shape.groups)
        if limits_skew(self._fleet, kind[0].shape.groups) or needs_company(kind[0].shape):
            return False
        alone = Attempt(self._fleet, kind, {}, None)
        alone.undo()
        is_order_free = not (alone.placed and (is_together or kind[0].shape.standby))
        return bool(alone.refusal and not alone.refusal.search_exhausted and is_order_free)

    def _model(self, first: Attempt, rows: Ints) -> tuple[Model, Ints]:
        shapes = [kind[0].shape for kind in self._kinds]
        model = model_of(self._fleet, shapes, list(map(len, self._ids)), rows, self._check)
        counts, column_of = np.zeros_like(model.most), self._columns(model)
        hosts = self._hosts_in(first)
        for kind, ids in enumerate(self._ids):
            for id in filter(hosts.__contains__, ids):
                counts[kind, column_of[hosts[id]]] += 1
        return model, counts

    def _hosts_in(self, attempt: Attempt) -> dict[str, str]:
        placed = attempt.placed
        return {id: entry.host_in(placed[id][0]) for entry in self._entries for id in entry.ids if id in placed}

    def _columns(self, model: Model) -> dict[str, int]:
        return {self._fleet.hosts.ids[row]: column for column, row in enumerate(model.rows.tolist())}

    def _accept(self, model: Model, counts: Ints) -> int | None:
        hosts: dict[str, str] = {}
        for ids, by_host in zip(self._ids, counts, strict=True):
            rows = np.repeat(model.rows, by_host).tolist()
            hosts |= {id: self._fleet.hosts.ids[row] for id, row in zip(ids, rows, strict=False)}
        while True:
            attempt = attempt_on(self._fleet, self._entries, self._weights, self._question, hosts)
            if not attempt.refusing_host and len(attempt.placed) == len(hosts):
                self._accepted = attempt
                return None
            attempt.undo()
            if attempt.refusing_host:
                return self._columns(model)[attempt.refusing_host]
            # More fitted than was proposed. A replay books all that were placed in one order, so do the same now.
            hosts = self._hosts_in(attempt)
