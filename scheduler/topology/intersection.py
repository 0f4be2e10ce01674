"""The one hint that all resources share, under the policies that intersect."""

from collections.abc import Sequence

from scheduler.topology.hints import ANYWHERE, Column, Hint, mask_of, nodes_of


def best_intersection(machine: int, columns: Sequence[Column]) -> Hint:
    """`machine` is the mask of its nodes."""
    if preferred := _preferred(machine, columns):
        return Hint(nodes_of(min(preferred, key=lambda mask: (mask.bit_count(), mask))), True)
    sizes = ([len(hint.nodes) for hint in hints if hint.nodes is not None] for _, hints in columns)
    target = max((min(each) for each in sizes if each), default=0)

    def rank(mask: int) -> tuple[bool, int, int]:
        return mask.bit_count() > target, abs(mask.bit_count() - target), mask

    return Hint(nodes_of(min(_reachable(machine, columns), key=rank, default=machine)), False)


def _preferred(machine: int, columns: Sequence[Column]) -> set[int]:
    """A preferred combination names one set only, so each column must prefer that set or not mind."""
    named = [{hint.nodes for hint in hints if hint.preferred} for _, hints in columns]
    minding = [sets for sets in named if ANYWHERE.nodes not in sets]
    agreed = set.intersection(*minding) if minding else {None}.union(*named)
    return {machine if nodes is None else machine & mask_of(nodes) for nodes in agreed} - {0}


def _reachable(machine: int, columns: Sequence[Column]) -> set[int]:
    """However many combinations there are, they have no more intersections than the machine has subsets."""
    reached = {machine}
    for _, hints in columns:
        masks = {machine if hint.nodes is None else machine & mask_of(hint.nodes) for hint in hints}
        reached = {earlier & mask for earlier in reached for mask in masks}
    return reached - {0}
