"""Gives each workload its sort: from its own constraints, and from where its groups' members are."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from operator import attrgetter
from typing import Literal, NamedTuple

import msgspec
import numpy as np
from msgspec.structs import replace

from scheduler.engine.arrays import Ints
from scheduler.engine.domains import domains, label_values
from scheduler.engine.failover.restarts import (
    FailureDomains,
    can_take_over,
    guarded_zones,
    is_tied_to_its_host,
    shape_of_restart,
)
from scheduler.engine.failover.takers import COUNTED_HERE, Kind, Size, Takers
from scheduler.engine.fleet import Fleet
from scheduler.engine.rules import RULE_NAMES, rules_reading
from scheduler.engine.rules.identity import arch_of, type_of
from scheduler.engine.rules.quota import hosts_charging
from scheduler.engine.search.shaping import projects_named
from scheduler.engine.state.dependencies import Dependency, recording_into
from scheduler.engine.state.pools import STORAGES
from scheduler.engine.state.residents import LEFT_OUT, Resident, settled
from scheduler.engine.state.tagging import read_by_conditions, zone_of
from scheduler.model.placement.workload import Workload

_MOST_ITEMS = 100_000
_devices_of = attrgetter("devices")


class Item(NamedTuple):
    sort: int | None
    """None if it does not restart."""
    size: Size = (0, 0, 0)
    apart: tuple[str, ...] = ()
    """Its strict groups that close the hosts near other members."""
    bundle: str | None = None
    """Its strict group that keeps together on one host."""
    standby_row: int | None = None
    is_tied: bool = False
    """It is lost with its host."""


class _Stance(NamedTuple):
    """How the quick tests allow for a strict group."""

    way: Literal["apart", "in_place", "bundle", "unsure"]
    """`in_place`: a member restarts within its own domain of the group, which leaves the group's counts as they are."""
    domain: str = "host"
    barred: int = 0
    is_whole: bool = False
    is_tangled: bool = False


class _Profile(NamedTuple):
    kind: Kind | None
    """None if it does not restart."""
    with_devices: bool = False
    is_tied: bool = False


class Sorter:
    def __init__(
        self, fleet: Fleet, key: str, takers: Takers, failing: FailureDomains, rows: Ints, dependencies: set[Dependency]
    ) -> None:
        """The caller records what this reads of the hosts. What groups read later is added to `dependencies`."""
        self._fleet, self._key, self._takers, self._rows, self._dependencies = fleet, key, takers, rows, dependencies
        self._failing = dict(zip(rows.tolist(), failing.codes.tolist(), strict=True))
        self._also_read = _also_read(fleet)
        self._projects = fleet.derived(projects_named)
        # Which storages are shared decides who is tied to a host.
        fleet.links(STORAGES)
        facets = [fleet.hosts.facet(each) for each in (zone_of, type_of, arch_of, _devices_of)]
        labels = {label for quota in fleet.quotas for label in quota.host_labels}
        facets += [fleet.derived(label_values, "hosts", each) for each in labels]
        numbers: dict[object, int] = {}
        traits = zip(*(each.codes[rows].tolist() for each in facets), strict=True)
        self._homes = [numbers.setdefault(each, len(numbers)) for each in traits]
        """Equal for hosts whose workloads restart under the same rules."""
        self._items: dict[object, Item | None] = {}
        self._profiles: dict[object, _Profile] = {}
        self._is_sized: dict[bytes, bool] = {}
        self._stances: dict[str, _Stance] = {}
        self._members: dict[str, dict[str, int]] = {}
        self._groups_on: defaultdict[int, set[str]] = defaultdict(set)
        self._terms = dict(fleet.neighbours.terms)
        self.digest = 0
        """Changes when a member of a strict group comes or goes, on any host of the fleet."""

    def item(self, resident: Resident, host: int) -> Item | None:
        need = resident.need
        told = self._also_read and msgspec.json.encode(self._also_read(settled(resident.booking())))
        if self._fleet.neighbours.terms and self._fleet.neighbours.binds(settled(resident.booking())):
            item = self._item(resident, host, told)
            return self._unsure(item.size, item.apart) if item and item.sort is not None else item
        if need.groups:
            return self._item(resident, host, told)
        if (key := (need, self._homes[host], told)) not in self._items:
            item = self._item(resident, host, told)
            # The item of a workload that names a single host depends on where it is.
            if need.base not in self._is_sized:
                return item
            if len(self._items) == _MOST_ITEMS:
                self._items.clear()
            self._items[key] = item
        return self._items[key]

    def item_with_standby(self, resident: Resident, host: int, *, is_sure: bool) -> Item | None:
        """For a workload whose standby is outside its failure domain."""
        workload = settled(resident.booking())
        if not can_take_over(self._fleet, workload, workload.standby_host or ""):
            return self.item(resident, host)
        stances = self._stances_of(workload.groups)
        is_sure &= not self._fleet.neighbours.binds(workload)
        if not is_sure or any(each.way != "apart" or each.domain != "host" for each in stances.values()):
            return self._unsure((0, 0, 1), tuple(stances))
        row = self._fleet.hosts.row_of[workload.standby_host or ""]
        return Item(None, apart=tuple(stances), standby_row=row) if stances else None

    def bundled(self, items: Mapping[str, Item | None]) -> dict[str, Item | None]:
        """Of one host. Each member of a bundle gets the size of all, so a host that takes any one takes the bundle."""
        bundles: defaultdict[str, dict[str, Item]] = defaultdict(dict)
        for id, item in items.items():
            if item and item.bundle:
                bundles[item.bundle][id] = item
        whole = dict(items)
        for group, members in bundles.items():
            kinds = [self._takers.sorts[each.sort or 0].kind for each in members.values()]
            kind = self._takers.nowhere
            if all(each.is_plain for each in kinds):
                suits = np.logical_and.reduce(self._takers.suits[[each.number for each in kinds]])
                kind = self._takers.plain_kind(suits, is_whole=False)
            cpus, memory_mib, count = map(sum, zip(*(each.size for each in members.values()), strict=True))
            size = cpus, memory_mib, count
            sort = self._takers.sort_of(kind, size, with_devices=False, barred=0, is_tangled=False)
            whole |= dict.fromkeys(members, Item(sort, size, bundle=group))
        return whole

    def barred_by_one(self, workload: Workload) -> int | None:
        """How many hosts its arrival may close to its groups' members. None if it may do more than that."""
        barred, row = 0, self._fleet.hosts.row_of[workload.host]
        for id, stance in self._stances_of(workload.groups).items():
            is_outside = not self._fleet.derived(domains, stance.domain).of_host(row)
            if stance.way == "unsure" or is_outside or self._fleet.groups.need(id).policy == "together":
                return None
            barred += self._fleet.derived(_spans, stance.domain)[0] * (stance.way == "apart")
        return barred

    def rows_to_sort_again(self, changed: Iterable[int]) -> Iterator[int]:
        """After changes on these rows, those of the members of the groups that are now allowed for in another way.

        A new affinity term may select any workload, so then it is all rows.
        """
        fleet, groups = self._fleet, set[str]()
        assert fleet.residents
        if self._terms != fleet.neighbours.terms:
            self._terms = dict(fleet.neighbours.terms)
            yield from self._rows.tolist()
        for row in changed if self._members else ():
            groups.update(self._groups_on.get(row, ()))
            for resident in fleet.residents.on(fleet.hosts.ids[row]).values():
                if resident.need.groups:
                    groups.update(resident.need.groups)
        for id in groups & self._members.keys():
            if not fleet.groups.get(id):
                # A gang's own group goes with its last member, and the fleet keeps its censuses then.
                self.digest -= hash((id, frozenset(self._members.pop(id).items())))
                del self._stances[id]
            elif self._members[id] != fleet.group_members.by_host(id) and self._stances[id] != self._take_stance(id):
                yield from map(fleet.hosts.row_of.__getitem__, self._members[id])

    def _item(self, resident: Resident, host: int, told: object) -> Item | None:
        need, stances = resident.need, self._stances_of(resident.need.groups)
        apart = tuple(id for id, each in stances.items() if each.way == "apart")
        in_place = tuple(sorted({each.domain for each in stances.values() if each.way == "in_place"}))
        kind, with_devices, is_tied = self._profile(resident, host, told, in_place)
        if not kind:
            return Item(None, apart=apart, is_tied=is_tied) if apart or is_tied else None
        size, ways = (need.cpus, need.memory_mib, 1), [each.way for each in stances.values()]
        if "unsure" in ways or ("bundle" in ways and len(ways) > 1):
            return self._unsure(size, apart)
        zone = self._fleet.hosts[self._rows.item(host)].zone if in_place else None
        is_confined = self._fleet.derived(guarded_zones).get(zone) == self._key
        if not all(each.is_whole or (is_confined and each.domain == "zone") for each in stances.values()):
            kind = kind._replace(is_whole=False)
        barred, is_tangled = sum(each.barred for each in stances.values()), any(e.is_tangled for e in stances.values())
        sort = self._takers.sort_of(kind, size, with_devices=with_devices, barred=barred, is_tangled=is_tangled)
        return Item(sort, size, apart, next(iter(stances)) if "bundle" in ways else None)

    def _unsure(self, size: Size, apart: tuple[str, ...]) -> Item:
        takers = self._takers
        return Item(
            takers.sort_of(takers.nowhere, (0, 0, 1), with_devices=False, barred=0, is_tangled=True), size, apart
        )

    def _profile(self, resident: Resident, host: int, told: object, in_place: tuple[str, ...]) -> _Profile:
        fleet, need, row = self._fleet, resident.need, self._rows.item(host)
        if need.base not in self._is_sized:
            workload = settled(resident.booking())
            if workload.hosts and len(workload.hosts) == 1:
                return self._new_profile(workload, need.is_guest, row, in_place)
            self._is_sized[need.base] = _is_sized(workload)
        key = (
            need.base,
            need.is_guest,
            need.project if need.project in self._projects else None,
            self._is_sized[need.base] and (need.cpus, need.memory_mib),
            self._homes[host],
            told,
            *((each, fleet.derived(domains, each).of_host(row)) for each in in_place),
        )
        if key not in self._profiles:
            self._profiles[key] = self._new_profile(settled(resident.booking()), need.is_guest, row, in_place)
        return self._profiles[key]

    def _new_profile(self, workload: Workload, is_guest: bool, row: int, in_place: tuple[str, ...]) -> _Profile:
        fleet = self._fleet
        if workload.serves_host:
            return _Profile(None)
        # A lone disk has nothing to restart, and yet it can be lost.
        if not is_guest or is_tied_to_its_host(fleet, workload):
            return _Profile(None, is_tied=is_guest or bool(workload.disks))
        shape = shape_of_restart(fleet, workload, self._key)
        among = ~hosts_charging(fleet, shape)
        is_whole = bool(among[self._rows].all())
        for by in (fleet.derived(domains, key) for key in in_place):
            among &= by.codes == by.codes[row]
        shape = replace(shape, groups=(), ties=None, counted_quotas=(), ignore_rules=(*COUNTED_HERE, "quota"))
        if not self._also_read:
            sizes = {} if _is_sized(workload) else {"cpus": 0, "memory_mib": 0}
            shape = replace(shape, **sizes, disks=tuple(replace(each, size_mib=0) for each in shape.disks))
        if not rules_reading("charge").difference(RULE_NAMES):
            shape = replace(shape, charge=None)
        return _Profile(self._takers.kind_of(shape, among, is_whole=is_whole), shape.with_devices)

    def _stances_of(self, groups: Iterable[str]) -> dict[str, _Stance]:
        stances = ((id, self._stances[id] if id in self._stances else self._take_stance(id)) for id in groups)
        return {id: stance for id, stance in stances if stance}

    def _take_stance(self, id: str) -> _Stance | None:
        fleet, group = self._fleet, self._fleet.groups.need(id)
        if not group.strict:
            return None
        self.digest -= hash((id, frozenset(self._members.get(id, {}).items()))) if id in self._members else 0
        members = self._members[id] = dict(fleet.group_members.by_host(id))
        self.digest += hash((id, frozenset(members.items())))
        with recording_into(self._dependencies):
            by = fleet.derived(domains, group.domain)
        counts, lost_together = Counter[str | None](), Counter[int]()
        for host, count in members.items():
            self._groups_on[row := fleet.hosts.row_of[host]].add(id)
            counts[by.of_host(row)] += count
            lost_together[self._failing.get(row, -1 - row)] += count
        is_kept = None not in counts and max(counts.values(), default=0) <= group.slots_per_domain
        if group.policy == "together":
            is_kept = None not in counts and len(counts) < 2
            stance = _Stance(
                "unsure" if not is_kept else "bundle" if group.domain == "host" else "in_place", group.domain
            )
        elif is_kept and group.domain != "host" and (group.domain == "zone" or group.max_skew):
            stance = _Stance("in_place", group.domain)
        else:
            width, outside = fleet.derived(_spans, group.domain)
            # Rounded up, so that a new member seldom changes the sort of the others.
            barred = 1 << (max(counts.total(), 1) * width + outside - 1).bit_length()
            is_tangled = group.domain != "host" or max(lost_together.values(), default=0) > 1
            stance = _Stance("apart", group.domain, barred, not group.max_skew, is_tangled or bool(group.max_skew))
        self._stances[id] = stance
        return stance


def _is_sized(workload: Workload) -> bool:
    """Whether rules other than those for CPUs and memory read its size."""
    return bool(workload.exact_size or workload.numa_policy or workload.numa or workload.huge_pages)


def _spans(fleet: Fleet, key: str) -> tuple[int, int]:
    """The most hosts in one domain, and how many are in none."""
    by = fleet.derived(domains, key)
    counts = np.bincount(by.codes, minlength=len(by.names)).tolist()
    outside = counts.pop(by.code_of[None]) if None in by.code_of else 0
    return max(counts, default=0), outside


def _also_read(fleet: Fleet) -> "attrgetter[object] | None":
    """Gives those fields of a workload that a `Need` leaves out of its base, and that plugins or conditions read."""
    fields = {*LEFT_OUT, "disks", "requested"} - {"id", "source", "numa"}
    read = {each for each in (*fields, "charge", "as_asked") if rules_reading(each).difference(RULE_NAMES)}
    read |= fleet.derived(read_by_conditions) & (fields - {"host"})
    read |= {"cpus", "memory_mib", "disks"} if "charge" in read else set()
    read |= {"requested"} if "disks" in read else set()
    read = fields - {"host"} if "as_asked" in read else read & fields
    return attrgetter(*sorted(read)) if read else None
