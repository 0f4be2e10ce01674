"""What choosing a storage for a disk and a network for a NIC have in common."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import product
from typing import Any, cast

import msgspec
import numpy as np

from scheduler.engine import effort
from scheduler.engine.arrays import EVERY_HOST, Bools, Floats, Ints, Rows
from scheduler.engine.checks import Match, Watch
from scheduler.engine.fleet import Fleet
from scheduler.engine.rules.conditions import condition_matches
from scheduler.engine.rules.selectors import label_matches, owner_matches, tag_matches
from scheduler.engine.search.bin_fitting import fit_items
from scheduler.engine.shape import Shape
from scheduler.engine.state.pools import PoolKind
from scheduler.engine.state.tagging import Variables, carriers, strategies
from scheduler.model.inventory.governance import Strategy, Taggable
from scheduler.model.placement.parts import Selector

POOL_READS = {"host_type", "project", "domain", "with_devices", "ignore_rules", "tag_weights"}
_MAX_ALTERNATIVES = 256
_MAX_FAULTS_SHOWN = 3


class PoolNeed:
    """Which storages or networks suit one disk or NIC, ignoring free capacity."""

    def __init__(self, fleet: Fleet, kind: PoolKind, shape: Shape, named: str | None, filters: Iterable[Match]):
        self.fleet = fleet
        self.pool = fleet.pools[kind]
        self.links = fleet.links(kind)
        self.resource = cast(Taggable, kind.noun)
        self.named = named
        self._shape = shape
        self._filters = list(filters)
        self.tag_preferences: list[tuple[Strategy, int, Bools]] = []
        """For each preferred or avoided tag: the strategy, the weight, and which storages or networks carry the tag."""

    def select(self, selector: Selector, variables: Variables, *, as_owner: bool = False) -> None:
        """Also filter by ownership, tags and labels. Not called for a disk or NIC that already exists."""
        self._filters += () if as_owner else owner_matches(self.fleet, self.resource, self._shape)
        if "tags" not in self._shape.ignore_rules:
            self._filters += condition_matches(self.fleet, self._shape, self.resource, selector, variables)
            self._filters += tag_matches(self.fleet, self.resource, selector, variables)
        self._filters += label_matches(self.fleet, self.resource, selector.require_labels, selector.exclude_labels)
        self.tag_preferences = [
            (
                strategy,
                self._shape.tag_weights.get(tag, 1),
                cast(Bools, carriers(self.fleet, self.resource, tag, variables)),
            )
            for tag, strategy in strategies(self.fleet, self.resource, selector, variables)
            if strategy in ("prefer", "avoid")
        ]

    @cached_property
    def suitable(self) -> Bools:
        table = self.pool.table
        suitable = np.full(len(table), not self.named)
        if self.named and self.named in table.row_of:
            suitable[table.row_of[self.named]] = True
        for match in self._filters:
            suitable &= match.at(EVERY_HOST)
        return suitable

    def free(self, targets: Ints) -> Ints:
        return np.maximum(self.pool.free(with_devices=self._shape.with_devices)[targets], 0) * self.suitable[targets]

    def largest_free(self, rows: Rows) -> Ints:
        return self.links.largest(self.free, rows)

    def total_free(self, rows: Rows) -> Ints:
        return self.links.total(self.free, rows)

    def match(self, wording: str) -> Match:
        def describe(row: int) -> str:
            table, reached = self.pool.table, self.links.of_host(row).tolist()
            if self.named and table.row_of.get(self.named) not in reached:
                return f"does not reach {self.resource} {self.named}"
            candidates = [table.row_of[self.named]] if self.named else reached[:_MAX_FAULTS_SHOWN]
            faults = "; ".join(f"{table.ids[target]} {self._fault(target)}" for target in candidates)
            return f"has no {wording}" + (f" ({faults})" if faults else "")

        return Match(self.resource, self.links.reaching(self.suitable), describe, self.named)

    def watch(self, up_to: int) -> Watch:
        """Watches the shared storages or networks. Others' use matters only once less than `up_to` is free."""
        shared = np.flatnonzero(self.links.is_shared & self.suitable)

        def outlasts(copies: Floats) -> bool:
            takers = self.links.per_target(copies)[shared]
            return bool(((takers == 0) | ((takers + 1) * up_to <= self.free(shared))).all())

        return Watch(lambda: np.minimum(self.free(shared), up_to).tobytes(), outlasts)

    def arithmetic(self, row: int) -> dict[str, Any]:
        """The usage figures of the host's suitable storage or network with the most free capacity."""
        free, reached = self.pool.free(with_devices=self._shape.with_devices), self.links.of_host(row)
        reached = reached[self.suitable[reached]]
        target = int(reached[free[reached].argmax()])
        usage = self.pool.usage(target, with_devices=self._shape.with_devices)
        measured = {"measured_free": int(free[target])} if free[target] < usage.free else {}
        kept = {"held_for_devices": usage.held - self.pool.kind.held(self.pool.table[target]) or None}
        return {**msgspec.structs.asdict(usage), **measured, **kept, "subject": self.pool.table.ids[target]}

    def total(self, row: int) -> dict[str, Any]:
        """For a shortfall: what all of the host's suitable storages would offer if they were empty."""
        reached = (at for at in self.links.of_host(row).tolist() if self.suitable[at])
        usages = (self.pool.usage(at, with_devices=self._shape.with_devices) for at in reached)
        return {"total": sum(each.total - each.held for each in usages)}

    def best_first(self, row: int, wanted: int) -> dict[int, int]:
        """The free capacity of each suitable target that holds `wanted`, ordered by tags and then by most free."""
        reached = self.links.of_host(row)
        ranked = sorted(
            (self._tag_penalty(target), -free, target)
            for target, free in zip(reached.tolist(), self.free(reached).tolist(), strict=True)
            if free >= max(wanted, 1)
        )
        return {target: -negated_free for _, negated_free, target in ranked}

    def _tag_penalty(self, target: int) -> tuple[int, int]:
        carried = {"prefer": 0, "avoid": 0}
        for strategy, weight, carrying in self.tag_preferences:
            carried[strategy] += weight * bool(carrying[target])
        return -carried["prefer"], carried["avoid"]

    def _fault(self, target: int) -> str:
        return next(match.describe(target) for match in self._filters if not match.at(EVERY_HOST)[target])


def property_match(fleet: Fleet, kind: PoolKind, read: Callable[[Any], Any], fault: Callable[[Any], str]) -> Match:
    """Matches the storages or networks for whose `read` properties `fault` returns an empty string."""
    table = fleet.tables[kind.collection]
    return Match(kind.noun, table.facet(read).where(lambda value: not fault(value)), lambda at: fault(read(table[at])))


def are_disjoint(needs: Sequence[PoolNeed]) -> bool:
    """Whether no storage or network suits more than one of the needs."""
    return len(needs) < 2 or int(np.sum([need.suitable for need in needs], axis=0).max(initial=0)) < 2


def ways_to_fit(candidates: Sequence[dict[int, int]], sizes: Sequence[int]) -> Iterator[Sequence[int]]:
    """Assignments of a storage or network to each part such that all fit at once: the best first, then others."""
    capacity = {target: free for each in candidates for target, free in each.items()}
    best = fit_items([dict.fromkeys(each, size) for each, size in zip(candidates, sizes, strict=True)], capacity)
    if best is None:
        return
    yield best
    count = effort.current()
    for tried, way in enumerate(product(*candidates)):
        if tried == _MAX_ALTERNATIVES or not count.spend(1):
            count.searches_cut += 1
            return
        left = dict(capacity)
        for target, size in zip(way, sizes, strict=True):
            left[target] -= size
        if min(left.values(), default=0) >= 0 and list(way) != best:
            yield way
