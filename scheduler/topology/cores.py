"""Chooses CPUs so that workloads share as few cores as they can."""

from collections.abc import Collection, Iterable, Set


def take_cpus(free: Set[int], count: int, cores: Iterable[Collection[int]] = ()) -> frozenset[int]:
    """Whole cores first, the lowest first; the rest from cores that are broken already, before another is.

    `cores` are the sets of thread siblings. A CPU in none is a core by itself. Raises ValueError if too few are free.
    """
    if count > len(free):
        raise ValueError(f"{count} CPUs are wanted, and {len(free)} are free")
    whole: list[list[int]] = []
    broken: list[list[int]] = []
    alone = set(free)
    for core in cores:
        if threads := sorted(alone.intersection(core)):
            alone.difference_update(threads)
            (whole if len(threads) == len(core) else broken).append(threads)
    whole += ([cpu] for cpu in alone)
    taken: list[int] = []
    too_large = []
    # On a processor with cores of two sizes, the small ones are left to make up an odd number.
    for threads in sorted(whole, key=lambda threads: (-len(threads), threads)):
        if len(threads) <= count - len(taken):
            taken += threads
        else:
            too_large.append(threads)
    if missing := count - len(taken):
        broken.sort(key=lambda threads: (len(threads) < missing, abs(len(threads) - missing), threads))
        taken += [cpu for threads in (*broken, *too_large) for cpu in threads][:missing]
    return frozenset(taken)
