"""Exact fitting of a few items into a few bins, for the picks of one host."""

from collections.abc import Mapping, Sequence

# Fitting is NP-hard. Real requests take a few steps; one made to be hard is refused, not waited for.
_MAX_DEAD_ENDS = 2000


def fit_items(items: Sequence[Mapping[int, int]], room: Mapping[int, int]) -> list[int] | None:
    """A bin for each item, or None. An item maps the bins that it may use, best first, to its size there."""
    left = dict(room)
    order = sorted(range(len(items)), key=lambda i: (len(items[i]), -max(items[i].values(), default=0)))
    # Bins that every item sees alike can stand in for each other, so only their room tells states apart.
    kinds: dict[tuple[int | None, ...], int] = {}
    kind_of = {bin: kinds.setdefault(tuple(item.get(bin) for item in items), len(kinds)) for bin in left}
    dead_ends: set[tuple[tuple[int, int], ...]] = set()

    def state() -> tuple[tuple[int, int], ...]:
        return ((len(chosen), -1), *sorted((kind_of[bin], amount) for bin, amount in left.items()))

    chosen: list[int] = []
    untried = [iter(items[order[0]])] if items else []
    while untried and len(dead_ends) < _MAX_DEAD_ENDS:
        item = items[order[len(chosen)]]
        bin = next((bin for bin in untried[-1] if left[bin] >= item[bin]), None)
        if bin is not None:
            left[bin] -= item[bin]
            chosen.append(bin)
            if len(chosen) == len(items):
                break
            hopeless = dead_ends and state() in dead_ends
            untried.append(iter(() if hopeless else items[order[len(chosen)]]))
        else:
            dead_ends.add(state())
            untried.pop()
            if chosen:
                bin = chosen.pop()
                left[bin] += items[order[len(chosen)]][bin]
    if len(chosen) < len(items):
        return None
    return [bin for _, bin in sorted(zip(order, chosen, strict=True))]
