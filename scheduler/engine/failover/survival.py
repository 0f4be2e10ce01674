"""Finds the domains whose loss may not be survived, with the quickest tests first."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple, cast

import numpy as np

from scheduler.engine import effort
from scheduler.engine.arrays import Bools, Ints
from scheduler.engine.domains import domains
from scheduler.engine.failover.census import Census
from scheduler.engine.failover.loss import Losses, Search
from scheduler.engine.failover.packing import Packed, Problem, Restart, fills, pack
from scheduler.engine.failover.sorting import Item
from scheduler.engine.failover.takers import Size

_CELLS_AT_ONCE = 100_000
_MOST_PACKED = 500
_FEW_HOSTS = 32
_WORK_PER_STEP = 20
_STEPS_PER_LOSS = 50


class EffortSpentError(Exception):
    pass


class Doubt(NamedTuple):
    domain: int
    items: dict[str, Item]
    """The workloads that may lack a host. The domain's others are sure to find one after these."""
    left: list[str] | None
    """Those that get none. None if only the engine's search can tell."""
    least: int
    alike: Sequence[int] = ()
    """Other domains that pose the same problem."""


class Stranding(NamedTuple):
    domain: int
    workloads: list[str]
    least: int
    """It is proved that no way strands fewer."""
    alike: Sequence[int] = ()


def strandings(census: Census, search: Search, among: Sequence[int] | None = None) -> Iterator[Stranding]:
    """The losses for which no way was found, with the heaviest first. Workloads tied to their host do not count.

    Without `among`, one stands for all that are alike. Raises `EffortSpentError` once the current effort has run out.
    """
    losses, survived = None, set[object]()
    for domain, items, left, least, alike in doubts(census, among):
        if left is None:
            if (likeness := _likeness(census, domain, items)) in survived:
                continue
            losses, hosts = losses or Losses(census.fleet, census.key, search), census.hosts_of[domain]
            own = effort.Effort(effort.limit_for(len(items)))
            with effort.counting(own), losses.playing(census.rows[hosts].tolist(), items.keys()) as loss:
                left = [each.id for each in loss.held_back] + [each.id for each in loss.left]
            least = max(len(loss.held_back), loss.is_proved)
            _spend(_STEPS_PER_LOSS + own.steps)
            if likeness and not left:
                survived.add(likeness)
        if left:
            yield Stranding(domain, sorted(left), least, alike)


def doubts(census: Census, among: Sequence[int] | None = None) -> Iterator[Doubt]:
    """The domains that the tests on sizes do not show to be safe, with the heaviest first.

    Without `among`, one stands for all that are alike.
    """
    census.refresh()
    if not (scarce := census.scarce()):
        return
    room = census.takers.room()[scarce] - census.width
    sorts, room = np.array(scarce)[np.argsort(room)], np.sort(room)
    codes = np.arange(len(census.hosts_of)) if among is None else np.array(among, np.int64)
    counts = np.array([census.column(each)[codes] for each in sorts.tolist()])
    # As in `Census.scarce`, but for each domain by its own counts.
    is_short = (counts.cumsum(axis=0) > room[:, None]) & (counts > 0)
    doubtful = np.flatnonzero(is_short.any(axis=0))
    codes, counts, is_short = codes[doubtful], counts[:, doubtful], is_short[:, doubtful]
    counts *= np.logical_or.accumulate(is_short[::-1])[::-1]
    cpus, memory_mib, _ = np.array([census.takers.sorts[each].size for each in sorts.tolist()]).T @ counts
    order, packer = np.lexsort((-cpus, -memory_mib)), _Packer(census)
    # The heaviest is the likeliest to fail, and a caller may need only one.
    for some in filter(len, (order[:1], order[1:])):
        is_safe = first_fit(census, sorts, counts[:, some], codes[some]) == 0
        rest, classes = some[~is_safe], defaultdict[object, list[int]](list)
        may_merge = _may_merge(census, sorts, counts[:, rest], codes[rest]) & (among is None)
        for at, own, merges in zip(rest.tolist(), counts[:, rest].T.tolist(), may_merge.tolist(), strict=True):
            classes[tuple(own) if merges else at].append(at)
        for first, *others in classes.values():
            if doubt := packer.doubt(codes.item(first), set(sorts[counts[:, first] > 0].tolist())):
                yield doubt._replace(alike=codes[others].tolist())


def _may_merge(census: Census, sorts: Ints, counts: Ints, codes: Ints) -> Bools:
    """For each domain, whether its counts are all there is to its problem. Its own hosts must be of no use to it."""
    if len(codes) < 2:
        return np.zeros(len(codes), np.bool_)
    every = [census.takers.sorts[each] for each in sorts.tolist()]
    is_exact = np.array([each.kind.is_whole and each.size == each.least and not each.barred for each in every])
    with_takers = census.domains.codes[census.takers.may_fit(sorts[is_exact].tolist())]
    may_merge: Bools = ~counts[~is_exact].any(axis=0) & ~np.isin(codes, with_takers)
    return may_merge


def first_fit(census: Census, sorts: Ints, counts: Ints, codes: Ints, *, largest_first: bool = True) -> Ints:
    """For each domain, at most how many are stranded if they go by size, each to the fullest host that takes it.

    Workloads count as stranded if more than sizes decides where they fit.
    """
    takers = census.takers
    left: Ints = counts.sum(axis=0)
    is_simple = np.array([(each := takers.sorts[at]).kind.is_plain and not each.is_tangled for at in sorts.tolist()])
    sorts, counts = sorts[is_used := is_simple & counts.any(axis=1)], counts[is_used]
    if not len(sorts):
        return left
    fits = takers.fits(sorts)
    hosts = np.flatnonzero(fits.any(axis=0))
    hosts = hosts[np.lexsort(-takers.free[:2, hosts])]
    enough = counts.sum(axis=0).max() + census.width
    hosts = hosts[(fits[:, hosts] & (fits[:, hosts].cumsum(axis=1) <= enough)).any(axis=0)][::-1]
    if (is_grouped := np.array([takers.sorts[each].barred > 0 for each in sorts.tolist()])).any():
        counts[is_grouped] *= ~np.isin(codes, _with_members_on(census, hosts))
    sizes, fits = np.array([takers.sorts[each].size for each in sorts.tolist()]), fits[:, hosts]
    order = sorted(range(len(sorts)), key=lambda at: (-sizes[at, 1], -sizes[at, 0], -sizes[at, 2], fits[at].tobytes()))
    for some in np.array_split(np.arange(len(codes)), 1 + len(codes) * len(hosts) // _CELLS_AT_ONCE):
        _spend(len(order) * (4 + len(some) * len(hosts) // 400))
        free = takers.free[:3, None, hosts] * (census.domains.codes[hosts] != codes[some, None])
        for at in order if largest_first else order[::-1]:
            copies = np.minimum.reduce([each // size for each, size in zip(free, sizes[at], strict=True) if size])
            copies *= fits[at]
            taken = np.minimum(np.maximum(counts[at, some, None] - copies.cumsum(axis=1) + copies, 0), copies)
            left[some] -= taken.sum(axis=1)
            free -= sizes[at, :, None, None] * taken
    return left


def _with_members_on(census: Census, hosts: Ints) -> list[int]:
    """The domains that have a member of a group that also has one on these hosts."""
    fleet = census.fleet
    groups = {id for host in hosts.tolist() for item in census.items[host].values() for id in item.apart}
    rows = (
        fleet.hosts.row_of[host] for id in groups.union(fleet.group_moves) for host in fleet.group_members.by_host(id)
    )
    near = [census.position_of[row] for row in rows if row in census.position_of]
    lost: list[int] = census.domains.codes[near].tolist()
    return lost


class _Packer:
    def __init__(self, census: Census) -> None:
        self._census = census
        self._hosts: dict[tuple[int, Size], list[tuple[int, int]]] = {}

    def doubt(self, domain: int, sorts: set[int]) -> Doubt | None:
        census = self._census
        every = [pair for host in census.hosts_of[domain] for pair in census.items[host].items()]
        items = {id: item for id, item in every if item.sort in sorts}
        kinds = [census.takers.sorts[each].kind for each in sorts]
        _spend(1 + len(items) // 4)
        if len(items) > _MOST_PACKED or not all(kind.is_plain for kind in kinds):
            return Doubt(domain, items, None, 0)
        ids = sorted(items, key=lambda id: (-items[id].size[1], -items[id].size[0], id))
        restarts, lost = [items[id] for id in ids], [item for _, item in every]
        # A few hosts are often enough for a large domain, and are much quicker to try.
        if len(ids) > 2 * _FEW_HOSTS and fills(self._problem(domain, restarts, lost, _FEW_HOSTS)):
            return None
        problem = self._problem(domain, restarts, lost, len(ids))
        if problem not in census.remembered:
            packed = census.remembered[problem] = pack(problem)
            _spend(packed.work // _WORK_PER_STEP)
        left, least, _ = cast(Packed, census.remembered[problem])
        if not left:
            return None
        return Doubt(domain, items, [ids[at] for at in left] if all(kind.is_whole for kind in kinds) else None, least)

    def _problem(self, domain: int, items: Sequence[Item], every: Sequence[Item], most_hosts: int) -> Problem:
        census, hosts, slots = self._census, dict[int, int](), dict[tuple[str, int], int]()
        groups = {id: self._slots_of(id, domain, every) for item in items for id in item.apart}

        def options(item: Item) -> Iterator[tuple[int, tuple[int, ...]]]:
            for host, its_domain in self._hosts_for(item):
                keys = [(id, groups[id].codes.item(census.rows.item(host))) for id in item.apart]
                if its_domain != domain and all(groups[id].free(code) > 0 for id, code in keys):
                    yield hosts.setdefault(host, len(hosts)), tuple(slots.setdefault(key, len(slots)) for key in keys)

        # With as many hosts as there are workloads, one is always left, unless a group's slot spans several.
        known: dict[Item, Restart] = {}
        for item in items:
            if item not in known:
                is_wide = any(census.fleet.groups.need(id).domain != "host" for id in item.apart)
                known[item] = Restart(item.size, tuple(islice(options(item), None if is_wide else most_hosts)))
        free = tuple(map(tuple, census.takers.free[:3, list(hosts)].T.tolist()))
        return Problem(tuple(map(known.__getitem__, items)), free, tuple(groups[id].free(code) for id, code in slots))

    def _hosts_for(self, item: Item) -> list[tuple[int, int]]:
        """Each with its failure domain."""
        takers = self._census.takers
        kind = takers.sorts[item.sort or 0].kind.number
        if (key := (kind, item.size)) not in self._hosts:
            wanted = np.array([*item.size, item.size[0]])
            hosts = np.flatnonzero(takers.suits[kind] & (takers.free[:4] >= wanted[:, None]).all(axis=0))
            self._hosts[key] = list(zip(hosts.tolist(), self._census.domains.codes[hosts].tolist(), strict=True))
        return self._hosts[key]

    def _slots_of(self, id: str, domain: int, lost: Sequence[Item]) -> "_Slots":
        census, fleet = self._census, self._census.fleet
        group = fleet.groups.need(id)
        by, taken = fleet.derived(domains, group.domain), Counter[int]()
        for host, count in fleet.group_members.by_host(id).items():
            position = census.position_of.get(row := fleet.hosts.row_of[host])
            if position is None or census.domains.codes.item(position) != domain:
                taken[by.codes.item(row)] += count
        taken.update(
            by.codes.item(each.standby_row) for each in lost if each.standby_row is not None and id in each.apart
        )
        # A domain without any member is always within a `max_skew`.
        return _Slots(by.codes, taken, 1 if group.max_skew else group.slots_per_domain, by.code_of.get(None))


class _Slots(NamedTuple):
    """Of one group, after a loss."""

    codes: Ints
    taken: Counter[int]
    most: int
    outside: int | None

    def free(self, code: int) -> int:
        return 0 if code == self.outside else self.most - self.taken[code]


def _likeness(census: Census, domain: int, items: dict[str, Item]) -> object:
    """Equal for domains that pose the same problem, or None if that is hard to tell."""
    sorts = sorted({item.sort or 0 for item in items.values()})
    if (
        any(item.apart for item in items.values())
        or census.takers.may_fit(sorts, np.array(census.hosts_of[domain])).any()
    ):
        return None
    return frozenset(Counter(items.values()).items())


def _spend(steps: int) -> None:
    if not effort.current().spend(steps):
        raise EffortSpentError
