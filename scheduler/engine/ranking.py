"""Every host's fit and score for one shape, kept and refreshed only where the fleet changed."""

from collections.abc import Iterator, Mapping
from typing import Any

import msgspec
import numpy as np

from scheduler.engine.arrays import EVERY_HOST, Bools, Floats, Ints, Rows
from scheduler.engine.checks import Match, Pick, Supply
from scheduler.engine.fleet import Fleet
from scheduler.engine.rules import RULES
from scheduler.engine.scores import SCORES
from scheduler.model.decision import ScoredHost, Weights
from scheduler.model.shortfall import Shortfall
from scheduler.model.workload import Shape

_UNFIT = -1.0
_MAX_CACHED_SHAPES = 256
_MAX_CACHED_ROWS = 4_000_000


class Ranking:
    def __init__(self, fleet: Fleet, shape: Shape, weights: Weights) -> None:
        self.fleet = fleet
        checks = [check for rule in RULES for check in rule(fleet, shape)]
        self.matches = [check for check in checks if isinstance(check, Match)]
        self.supplies = [check for check in checks if isinstance(check, Supply)]
        self._picks = [check for check in checks if isinstance(check, Pick)]
        self.suits: Bools = np.logical_and.reduce([match.suits for match in self.matches])

        ratings = {name: score(fleet, shape) for name, score in SCORES.items() if weights.get(name)}
        self._ratings = {name: rating for name, rating in ratings.items() if rating}
        self.weights = {name: weights[name] for name in self._ratings}
        self._weight_sum = sum(self.weights.values()) or 1.0

        self._totals = self._evaluate(EVERY_HOST)
        self._version = fleet.version

    def refresh(self) -> None:
        if self._version != self.fleet.version:
            changed = self.fleet.changed_since(self._version)
            # Picking rows out costs more for each than running through them all.
            rows = changed if len(changed) * 4 < len(self._totals) else EVERY_HOST
            self._totals[rows] = self._evaluate(rows)
            self._version = self.fleet.version

    def _evaluate(self, rows: Rows) -> Floats:
        fits = self.suits[rows]
        for supply in self.supplies:
            fits = fits & (supply.free(rows) >= supply.wanted)
        total = np.zeros(len(fits))
        for name, rating in self._ratings.items():
            total += rating(rows) * self.weights[name]
        # Rounded, so that scores which differ only by the order of their arithmetic still tie.
        return np.where(fits, np.rint(total * 1e9), _UNFIT)

    def best_first(self) -> Iterator[int]:
        """The rows that pass every match and supply. Most callers take only the first."""
        totals = self._totals
        while len(totals) and totals[row := int(totals.argmax())] != _UNFIT:
            yield row
            if totals is self._totals:
                totals = totals.copy()
            totals[row] = _UNFIT

    def candidate_count(self) -> int:
        return int(np.count_nonzero(self._totals != _UNFIT))

    def copies(self) -> Ints:
        """About how many of the shape each host could take. Parts of devices count one device only."""
        limits = [supply.copies(EVERY_HOST) for supply in self.supplies]
        return np.minimum.reduce([self.suits * 2**31, *limits])

    def pick(self, row: int) -> Mapping[str, Any] | Shortfall:
        fields: dict[str, Any] = {}
        for check in self._picks:
            picked = check.choose(row)
            if isinstance(picked, Shortfall):
                return picked
            fields.update(picked)
        return fields

    def scored(self, rows: list[int]) -> list[ScoredHost]:
        indexes = np.array(rows, np.int64)
        parts = {name: rating(indexes).tolist() for name, rating in self._ratings.items()}
        return [
            ScoredHost(
                host=self.fleet.hosts.ids[row],
                score=round(float(self._totals[row]) / 1e9 / self._weight_sum, 6),
                parts={name: round(values[at], 6) for name, values in parts.items()},
            )
            for at, row in enumerate(rows)
        ]


def ranking_of(fleet: Fleet, shape: Shape, weights: Weights) -> Ranking:
    """The ranking as the fleet stands now, from the fleet's cache if the shape was asked for lately."""
    key = msgspec.json.encode((shape, weights))
    ranking: Ranking | None = fleet.rankings.get(key)
    if ranking:
        fleet.rankings.move_to_end(key)
        ranking.refresh()
        return ranking
    ranking = fleet.rankings[key] = Ranking(fleet, shape, weights)
    if len(fleet.rankings) > min(_MAX_CACHED_SHAPES, _MAX_CACHED_ROWS // max(len(fleet.hosts), 1)):
        fleet.rankings.popitem(last=False)
    return ranking
