"""Finds, for a `together` group that starts with a request, a domain that holds all of the request's members."""

from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from scheduler.engine.arrays import EVERY_HOST, Floats
from scheduler.engine.attempt import Attempt
from scheduler.engine.domains import domains
from scheduler.engine.entries import Entry
from scheduler.engine.fleet import Fleet
from scheduler.engine.ranking import ranking_of
from scheduler.engine.resources import RESOURCES
from scheduler.model.decision import Weights
from scheduler.model.governance import Group

_MAX_ATTEMPTS = 64


class Gathering:
    """Left alone, the first member would choose for all. This steers it away from domains that are too small.

    Sums rule most of them out beforehand. A domain that passes and still fails is struck off, and the request
    is tried again.
    """

    def __init__(self, fleet: Fleet, entries: Sequence[Entry], weights: Weights) -> None:
        self._fleet = fleet
        self._entries = entries
        self._attempts = 0
        self._is_over = False
        self._allowed: dict[str, list[str]] = {}
        for id in dict.fromkeys(id for entry in entries for id in entry.shape.groups):
            group, members = fleet.groups.need(id), [entry for entry in entries if id in entry.shape.groups]
            is_new = not fleet.group_members.by_host(id) and sum(len(entry.ids) for entry in members) > 1
            if group.policy == "together" and is_new and (allowed := self._promising(group, members, weights)):
                self._allowed[id] = allowed

    def next_entries(self) -> list[Entry]:
        """The entries for another attempt, or none if there is nothing left to try."""
        if self._is_over or self._attempts == _MAX_ATTEMPTS:
            # A group that only prefers to be together is better split than refused.
            strict = {id: allowed for id, allowed in self._allowed.items() if self._fleet.groups.need(id).strict}
            if strict == self._allowed:
                return []
            self._allowed, self._attempts, self._is_over = strict, 0, False
        self._attempts += 1
        return [self._steered(entry) for entry in self._entries]

    def learn_from(self, failed: Attempt) -> None:
        """Strike off the domain that was too small. Call it while the attempt is on the fleet."""
        unplaced = (entry for entry in self._entries if entry.ids[-1] not in failed.placed)
        suspects = [
            id
            for id in dict.fromkeys(id for entry in unplaced for id in entry.shape.groups)
            if len(self._allowed.get(id, ())) > 1 and self._fleet.group_members.by_host(id)
        ]
        if not suspects:
            self._is_over = True
            return
        # Of nested domains, such as a rack in a zone, the narrowest gives way.
        id = max(suspects, key=lambda id: len(self._allowed[id]))
        row = self._fleet.hosts.row_of[next(iter(self._fleet.group_members.by_host(id)))]
        tried = self._fleet.derived(domains, self._fleet.groups.need(id).domain).of_host(row)
        self._allowed[id] = [name for name in self._allowed[id] if name != tried]

    def _steered(self, entry: Entry) -> Entry:
        allowed = {id: tuple(self._allowed[id]) for id in entry.shape.groups if id in self._allowed}
        return entry._replace(shape=replace(entry.shape, group_domains=allowed)) if allowed else entry

    def _promising(self, group: Group, members: Sequence[Entry], weights: Weights) -> list[str]:
        """The domains whose sums could hold all the members; failing any, the one that comes nearest."""
        fleet = self._fleet
        by = fleet.derived(domains, group.domain)

        def per_domain(amounts: Floats) -> Floats:
            return np.bincount(by.codes, amounts, len(by.names)).astype(np.float64)

        copies = [per_domain(ranking_of(fleet, entry.shape, weights).copies()) for entry in members]
        held = np.sum([np.minimum(each, len(entry.ids)) for each, entry in zip(copies, members, strict=True)], axis=0)
        fraction = held / sum(len(entry.ids) for entry in members)
        for resource in RESOURCES:
            if wanted := sum(resource.wanted(entry.shape) * len(entry.ids) for entry in members):
                fraction = np.minimum(fraction, per_domain(np.maximum(fleet.free(resource, EVERY_HOST), 0.0)) / wanted)
        if None in by.code_of:
            fraction[by.code_of[None]] = 0
        if not fraction.any():
            return []
        codes = np.flatnonzero(fraction >= 1).tolist() or [int(fraction.argmax())]
        return [str(by.names[code]) for code in codes]
