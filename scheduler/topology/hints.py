"""Where a resource could be had, as its provider says."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

EVERY_RESOURCE = "*"
HIGHEST_NODE_ID = 63


class Hint(NamedTuple):
    nodes: frozenset[int] | None
    """None is anywhere. An empty set is nowhere."""
    preferred: bool


ANYWHERE = Hint(None, True)
UNSATISFIED = Hint(None, False)

Provider = Mapping[str, Sequence[Hint] | None] | None
"""Hints by resource. None is no opinion, and an empty list says that the resource cannot be had."""


class Column(NamedTuple):
    resource: str
    hints: Sequence[Hint]


class Merged(NamedTuple):
    admit: bool
    hints: Mapping[str, Hint]

    def hint_for(self, resource: str) -> Hint:
        return self.hints.get(resource) or self.hints.get(EVERY_RESOURCE, UNSATISFIED)


def columns_of(providers: Iterable[Provider]) -> list[Column]:
    """By name within a provider, so that ties do not depend on the order in which it answered."""
    columns = []
    for provider in providers:
        for resource, hints in sorted((provider or {EVERY_RESOURCE: None}).items()):
            columns.append(Column(resource, [ANYWHERE] if hints is None else hints or [UNSATISFIED]))
    return columns


def mask_of(nodes: Iterable[int]) -> int:
    return sum(1 << node for node in set(nodes))


def nodes_of(mask: int) -> frozenset[int]:
    return frozenset(node for node in range(mask.bit_length()) if mask >> node & 1)
