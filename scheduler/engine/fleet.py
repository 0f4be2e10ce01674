"""The snapshot that the engine decides on: inventory, and the sums of what workloads claim on it."""

import copy
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import chain
from operator import attrgetter
from typing import Any, TypeVar

import numpy as np
from msgspec.structs import replace

from scheduler.engine.arrays import EVERY_HOST, Bools, Ints, Rows, carry_over
from scheduler.engine.devices.table import DeviceTable
from scheduler.engine.numa.table import PinTable
from scheduler.engine.state.attachments import Attachments
from scheduler.engine.state.claims import Charge, Claim, claims_of, columns_of, pages_of, port_keys
from scheduler.engine.state.dependencies import DerivedCache, affected_by
from scheduler.engine.state.endings import Endings
from scheduler.engine.state.evictable import Evictable
from scheduler.engine.state.links import Links
from scheduler.engine.state.loads import Loads
from scheduler.engine.state.neighbours import Neighbours
from scheduler.engine.state.pools import NETWORKS, STORAGES, Pool, PoolKind
from scheduler.engine.state.quota_usage import QuotaUsage
from scheduler.engine.state.residents import Residents
from scheduler.engine.state.resources import CPUS, MEMORY, Resource
from scheduler.engine.state.sparse_sums import Headcounts, SparseSums
from scheduler.engine.state.table import Table
from scheduler.model.inventory.governance import Group, Quota, Tag
from scheduler.model.inventory.objects import PLACEMENT_SOURCE, Host, Zone
from scheduler.model.load import MatchedReport, Targets
from scheduler.model.placement.booking import LOGGED, Booking, Change
from scheduler.model.placement.queue import CapacityReservation, Queued, SetAside
from scheduler.model.placement.request_mix import MIX_ID, Mix
from scheduler.model.placement.rule_settings import CURRENT_RULES, RuleSettings

T = TypeVar("T")

# `_sums` is indexed by these blocks, then by resource (with the workload count last), then by host.
_BOOKED, _PENDING, _WITH_DEVICES = range(3)
_GUESTS = 2
# The blocks that count a claim, by whether it is pending and then by whether it has devices.
_BLOCKS = (((_BOOKED,), (_BOOKED, _WITH_DEVICES)), ((_BOOKED, _PENDING), (_BOOKED, _PENDING, _WITH_DEVICES)))
_JOURNAL_VERSIONS = 10_000
_MAX_RANKINGS = 256
_MOST_HOSTS_EDITED = 256
_FEW_BOOKINGS, _BOOKINGS_AT_ONCE = 64, 5000
_UNREAD_BY_RULES = {"queue", "set_asides", "capacity_reservations"}
_host_of = attrgetter("host")


class Fleet:
    """Holds sums, and workloads only in `residents`. Not thread-safe: each thread takes a copy, which is cheap."""

    def __init__(self, targets: Targets | None = None, rule_settings: RuleSettings = CURRENT_RULES) -> None:
        self.rule_settings = rule_settings
        """Set only before ranking anything. Copies share the `derived` cache, so pass the settings as an argument."""
        self.tables: Mapping[str, Table[Any]] = {
            name: Table(records_reads=name == "hosts") for name in LOGGED if name != "workloads"
        }
        self.hosts: Table[Host] = self.tables["hosts"]
        self.devices = DeviceTable(self.hosts)
        self.pins = PinTable(self.hosts)
        self.pools = {kind: Pool.empty(kind) for kind in (STORAGES, NETWORKS)}
        self.group_members = Headcounts()
        self.group_moves: SparseSums[str, tuple[str, str]] = SparseSums()
        """For each group, its members that are moving, with their source and target."""
        self.neighbours = Neighbours()
        self.project_guests = Headcounts()
        self.huge_pages = Headcounts()
        """The pages that are booked on each host, pinned or not. The key is their size in KiB."""
        self.host_ports, self.counters = Headcounts(), Headcounts()
        self.quota_usage = QuotaUsage()
        self.attachments = Attachments()
        self.evictable = Evictable()
        self.endings = Endings()
        self.drawn: SparseSums[str, Charge] = SparseSums()
        """For each capacity reservation, the workloads that draw on it."""
        self.outlooks: dict[Any, Any] = {}
        """The cache of `scheduler.queueing.outlook`."""
        self._sums = np.zeros((3, 3, 0), np.int64)
        self.loads = Loads(targets or Targets(), self.hosts)
        self.version = 0
        self.departures = 0
        """Goes up whenever `apply` takes a workload off, even to put it back changed."""
        self._journal: list[int] = []
        """The row that each of the latest versions changed."""
        self._derived = DerivedCache()
        self.rankings: OrderedDict[Any, Any] = OrderedDict()
        """The cache of `scheduler.engine.search.ranking`. An inventory change drops the rankings that it affects."""
        self.max_rankings = _MAX_RANKINGS
        self.closed: Bools | None = None
        """On a plan's copy, the hosts that accept nothing because the plan empties them or assumes them failed."""
        self.closed_are_down = True
        """False if the `closed` hosts stay in service, as after a consolidation. Their domains then count for skew."""
        self.retired: Bools | None = None
        """On a plan's copy, the hosts that it takes out of service, so that nothing can restart there."""
        self.residents: Residents | None = None
        """Kept only while a zone has a `failover_domain`, or for a plan that asks about failures."""
        self.lacks_residents = False
        """A zone has got a `failover_domain`. The fleet's owner must call `keep_residents` before the next decision."""
        self._booking_count = 0

    def copy(self) -> "Fleet":
        twin = copy.copy(self)
        twin.devices, twin.pins = self.devices.copy(), self.pins.copy()
        twin.pools = {kind: pool.copy() for kind, pool in self.pools.items()}
        twin.group_members, twin.project_guests = self.group_members.copy(), self.project_guests.copy()
        twin.group_moves, twin.quota_usage = self.group_moves.copy(), self.quota_usage.copy()
        twin._sums, twin._journal, twin.neighbours = self._sums.copy(), [], self.neighbours.copy()
        twin.loads, twin.evictable = self.loads.copy(), self.evictable.copy()
        twin.huge_pages, twin.rankings = self.huge_pages.copy(), OrderedDict()
        twin.host_ports, twin.counters = self.host_ports.copy(), self.counters.copy()
        twin.closed = None if self.closed is None else self.closed.copy()
        twin.retired = None if self.retired is None else self.retired.copy()
        twin.residents = self.residents and self.residents.copy()
        twin.endings, twin.drawn, twin.outlooks = self.endings.copy(), self.drawn.copy(), {}
        twin.attachments = self.attachments.copy()
        return twin

    def emptied(self) -> "Fleet":
        """The same inventory, with no workloads and no measurements."""
        twin = Fleet(self.loads.targets, self.rule_settings)
        twin.tables, twin.hosts, twin._derived = self.tables, self.hosts, self._derived
        twin.devices, twin.pins = DeviceTable(self.hosts), PinTable(self.hosts)
        twin.pools = {kind: pool.emptied() for kind, pool in self.pools.items()}
        twin._sums, twin.evictable = np.zeros_like(self._sums), Evictable(len(self.hosts))
        twin.loads, twin.residents = Loads(self.loads.targets, self.hosts), self.residents and Residents()
        return twin

    def stop_caching(self) -> None:
        """Drop the rankings. They refer back to the fleet, and that cycle delays freeing it."""
        self.max_rankings = 0
        self._forget_results()

    @contextmanager
    def caching_afresh(self) -> Iterator[None]:
        """Cache rankings within the block only, starting with no rankings or journal, like a new copy."""
        self.max_rankings, self._journal = _MAX_RANKINGS, []
        self._forget_results()
        try:
            yield
        finally:
            self.stop_caching()

    def _forget_results(self) -> None:
        self.rankings.clear()
        if self.residents:
            self.residents.censuses.clear()

    def keep_residents(self, bookings: Iterable[Booking]) -> None:
        """`bookings` are those that are on the fleet already."""
        residents = Residents()
        residents.book(bookings, 1)
        self.residents, self.lacks_residents = residents, False

    @property
    def zones(self) -> Table[Zone]:
        return self.tables["zones"]

    @property
    def tags(self) -> Table[Tag]:
        return self.tables["tags"]

    @property
    def groups(self) -> Table[Group]:
        return self.tables["groups"]

    @property
    def quotas(self) -> Table[Quota]:
        return self.tables["quotas"]

    @property
    def capacity_reservations(self) -> Table[CapacityReservation]:
        return self.tables["capacity_reservations"]

    @property
    def queue(self) -> Table[Queued]:
        return self.tables["queue"]

    @property
    def set_asides(self) -> Table[SetAside]:
        return self.tables["set_asides"]

    @property
    def now_ms(self) -> int:
        return self.loads.now_ms

    @property
    def mix(self) -> Mix | None:
        return self.tables["mixes"].get(MIX_ID)

    def get(self, collection: str, id: str) -> Any:
        return self.tables[collection].get(id)

    def derived(self, build: Callable[..., T], *arguments: Hashable) -> T:
        """`build(fleet, *arguments)`, cached until inventory that it read changes. It must not read current usage."""
        return self._derived.get(build, self, arguments)

    def derived_by_host(self, build: Callable[["Fleet"], T]) -> T:
        """As `derived`, for an array in which an edit to a host changes only that host's entry.

        A ranking that calls this at each refresh outlasts such an edit, and evaluates only the edited host again.
        """
        return self._derived.get(build, self, (), record=False)

    def links(self, kind: PoolKind) -> Links:
        return self.derived(_links, kind)

    def booked(self, resource: Resource, rows: Rows) -> Ints:
        """Used and pending together."""
        return self._sums[_BOOKED, resource.index][rows]

    def booked_on(self, resource: Resource, row: int) -> int:
        return self._sums.item(_BOOKED, resource.index, row)

    def pending(self, resource: Resource, rows: Rows) -> Ints:
        return self._sums[_PENDING, resource.index][rows]

    def kept_for_devices(self, resource: Resource, rows: Rows) -> Ints:
        """The part of the capacity held for workloads with devices that such workloads have not taken yet."""
        held = self.hosts.column(resource.device_held)[rows]
        return np.maximum(held - self._sums[_WITH_DEVICES, resource.index][rows], 0)

    def free(self, resource: Resource, rows: Rows) -> Ints:
        """Free capacity, including the part that is kept for workloads with devices."""
        return self.loads.offered[resource.index][rows] - self.booked(resource, rows)

    def in_use(self, resource: Resource, rows: Rows) -> Ints:
        """The use that fresh reports show, plus the full request of every workload that no report covers."""
        return self.booked(resource, rows) - self.loads.idle[resource.index][rows] * self.loads.is_fresh[rows]

    def workload_count(self, rows: Rows) -> Ints:
        return self._sums[_BOOKED, _GUESTS][rows]

    def pending_count(self, rows: Rows) -> Ints:
        return self._sums[_PENDING, _GUESTS][rows]

    def state_of_hosts(self, rows: Rows = EVERY_HOST) -> Ints:
        """A column for each host, of all that is summed of its CPUs, memory and workloads."""
        sums = self._sums.reshape(-1, len(self.hosts)) if len(self.hosts) else np.zeros((9, 0), np.int64)
        return np.vstack([sums[:, rows], self.loads.offered[:, rows], self.loads.is_fresh[rows]])

    def changed_since(self, version: int) -> set[int] | None:
        """The rows that changed since that version, or None if the journal does not reach back so far."""
        start = len(self._journal) - (self.version - version)
        return None if start < 0 else set(self._journal[start:])

    def close(self, rows: Sequence[int], is_closed: bool = True) -> None:
        """Close or reopen hosts without clearing the rankings. The list of hosts must not change afterwards."""
        if self.closed is None:
            self.closed = np.zeros(len(self.hosts), np.bool_)
            self.rankings.clear()
        self.closed[list(rows)] = is_closed
        self._note_changed(rows)

    def retire(self, rows: Sequence[int], is_retired: bool = True) -> None:
        if self.retired is None:
            self.retired = np.zeros(len(self.hosts), np.bool_)
        self.retired[list(rows)] = is_retired
        self._note_changed(rows)

    def take_reports(self, reports: Iterable[MatchedReport]) -> None:
        """Apply load reports. The fleet must already hold every workload that the reports list."""
        self._note_changed(self.loads.take(reports, self._sums[_BOOKED]))

    def forget_reports(self, targets: Targets) -> None:
        self.loads = self.loads.without_reports(targets, self._sums[_BOOKED])
        self._forget_results()

    def set_clock(self, now_ms: int) -> None:
        """The clock decides which load reports are fresh, and what is held for later."""
        self._note_changed(self.loads.set_clock(now_ms, self._sums[_BOOKED]))

    def _note_changed(self, rows: Sequence[int]) -> None:
        self.version += len(rows)
        self._journal += rows
        if len(self._journal) > 2 * _JOURNAL_VERSIONS:
            del self._journal[:-_JOURNAL_VERSIONS]

    def apply(self, changes: Iterable[Change]) -> None:
        """Apply changes to distinct objects as one step, so the states in between need not be consistent."""
        inventory: dict[str, dict[str, Any]] = {}
        departures: list[Booking] = []
        arrivals: list[Booking] = []
        for change in changes:
            if change.collection != "workloads":
                inventory.setdefault(change.collection, {})[change.id] = change.after
                continue
            if change.before:
                departures.append(change.before)
            if change.after:
                arrivals.append(change.after)
        if departures:
            self._book(departures, -1)
            self.departures += 1
        if inventory:
            self._revise_unread(inventory)
        if inventory:
            self.loads.settle(self._sums[_BOOKED])
            if not (len(inventory) == 1 and self._edit_hosts(inventory.get("hosts", {}))):
                self._revise(inventory)
        self.add_all(arrivals)

    def add(self, booking: Booking, sign: int = 1) -> None:
        """Add a booking to the sums, or with a sign of -1 take it out again."""
        self.add_all((booking,), sign)

    def add_all(self, bookings: Sequence[Booking], sign: int = 1) -> None:
        self._book(bookings, sign)
        if self.loads.unsettled:
            self.loads.settle(self._sums[_BOOKED])

    def _book(self, bookings: Sequence[Booking], sign: int) -> None:
        self._booking_count += sign * len(bookings)
        if self.residents:
            self.residents.book(bookings, sign)
        self.endings.book(bookings, sign)
        if len(bookings) < _FEW_BOOKINGS:
            for claim in chain.from_iterable(map(claims_of, bookings)):
                self._book_sums(claim, row := self.hosts.row_of[claim.host], sign)
                self._book_parts(claim, row, sign)
            return
        for start in range(0, len(bookings), _BOOKINGS_AT_ONCE):
            claims = list(chain.from_iterable(map(claims_of, bookings[start : start + _BOOKINGS_AT_ONCE])))
            rows = list(map(self.hosts.row_of.__getitem__, map(_host_of, claims)))
            self._book_many_sums(claims, rows, sign)
            for claim, row in zip(claims, rows, strict=True):
                self._book_parts(claim, row, sign)

    def _book_sums(self, claim: Claim, row: int, sign: int) -> None:
        # For single numbers, a memoryview is several times faster than NumPy's indexing.
        sums, cpus, memory_mib = self._sums.data, sign * claim.cpus, sign * claim.memory_mib
        for block in _BLOCKS[claim.pending][claim.with_devices]:
            sums[block, CPUS.index, row] += cpus
            sums[block, MEMORY.index, row] += memory_mib
            sums[block, _GUESTS, row] += sign * claim.is_guest
        self.evictable.book(claim, row, sign)
        self._note_changed((row,))

    def _book_many_sums(self, claims: Sequence[Claim], rows: list[int], sign: int) -> None:
        """As `_book_sums` for each claim, in a few operations on arrays."""
        at, amounts = np.array(rows), sign * columns_of(claims, "cpus", "memory_mib", "is_guest")
        pending, with_devices = columns_of(claims, "pending", "with_devices")
        for block, counts in ((_BOOKED, 1), (_PENDING, pending), (_WITH_DEVICES, with_devices)):
            for sums, amount in zip(self._sums[block], amounts * counts, strict=True):
                np.add.at(sums, at, amount)
        self.evictable.book_many(claims, at, sign)
        self._note_changed(rows)

    def _book_parts(self, claim: Claim, row: int, sign: int) -> None:
        workload = claim.workload
        if claim.pins:
            self.pins.book(row, claim.pins, sign)
            self.loads.pin(claim, row, sign, self._sums[_BOOKED])
        if self.loads.reports:
            self.loads.book(claim, row, sign)
        if claim.devices:
            self.devices.book(row, claim.devices, sign)
        # A disk or NIC on a storage or network that its host does not reach changes other hosts' capacity.
        if (claim.disks or claim.nics) and not self._book_in_pools(claim, row, sign):
            self._journal.clear()
        # Key the tallies by the table's own id string, so that they do not keep each booking's copy alive.
        host = self.hosts.ids[row]
        for group in workload.groups if claim.takes_slots else ():
            self.group_members.add(group, host, row, sign)
            if claim.moved_from:
                self.group_moves.put(group, workload.id, (claim.moved_from, claim.host) if sign > 0 else None)
        if claim.takes_slots and (
            workload.labels or workload.affinity or workload.spread or workload.host_type == "container"
        ):
            self.neighbours.book(claim, host, sign)
        if (workload.host_ports or workload.counters) and claim.is_guest:
            for key in chain.from_iterable(map(port_keys, workload.host_ports)):
                self.host_ports.add(key, host, row, sign)
            for name, amount in workload.counters.items():
                if amount:
                    self.counters.add(name, host, row, sign * amount)
        for pages in pages_of(claim) if claim.huge_pages or claim.pins else ():
            if pages.count:
                self.huge_pages.add(str(pages.size_kib), host, row, sign * pages.count)
        if workload.attachments:
            self.attachments.book(workload.attachments, host, row, sign)
        if workload.project and claim.is_guest:
            self.project_guests.add(workload.project, host, row, sign)
        if claim.charge:
            self.quota_usage.book(claim, host, claim.charge, sign)
            if workload.capacity_reservation and claim.takes_slots and not claim.moved_from:
                self.drawn.put(workload.capacity_reservation, workload.id, claim.charge if sign > 0 else None)
        if claim.growth:
            self.quota_usage.book(replace(claim, moved_from=None), host, claim.growth, sign)

    def _book_in_pools(self, claim: Claim, row: int, sign: int) -> bool:
        """Returns whether the host reaches all the storages and networks."""
        host, reaches_all = self.hosts[row], True
        for disk in claim.disks:
            if disk.storage and not disk.existing:
                self.pools[STORAGES].book(disk.storage, sign * disk.size_mib, claim)
                reaches_all &= disk.storage in host.storages
        for nic in claim.nics:
            if not nic.existing:
                self.pools[NETWORKS].book(nic.network, sign, claim)
                reaches_all &= nic.network in host.networks
        return reaches_all

    def _revise_unread(self, inventory: dict[str, dict[str, Any]]) -> None:
        """Applies the changes that no cached result depends on, and takes them out of `inventory`."""
        groups = inventory.get("groups", {})
        unread = inventory.keys() & _UNREAD_BY_RULES
        # A gang's own group comes and goes with its members, and only their rankings know it.
        if groups and all(_is_gangs_own(self.groups.get(id), after) for id, after in groups.items()):
            unread.add("groups")
            for key in [key for key, each in self.rankings.items() if not groups.keys().isdisjoint(each.shape.groups)]:
                del self.rankings[key]
        if unread:
            self.tables = {
                **self.tables,
                **{name: self.tables[name].revised(inventory.pop(name))[0] for name in unread},
            }

    def _edit_hosts(self, changed: Mapping[str, Host | None]) -> bool:
        """Applies edits to a few hosts, and keeps the caches that they do not affect.

        Returns False, having done nothing, if a host comes or goes, or its devices or NUMA nodes change.
        """
        if not 0 < len(changed) <= _MOST_HOSTS_EDITED:
            return False
        edits = {row: host for id, host in changed.items() if host and (row := self.hosts.find(id)) is not None}
        is_affected = affected_by([(self.hosts[row], host) for row, host in edits.items()])
        if len(edits) < len(changed) or is_affected({DeviceTable.DEPENDENCY, PinTable.DEPENDENCY}):
            return False
        self.hosts = self.hosts.edited(edits, is_affected)
        self.tables = {**self.tables, "hosts": self.hosts}
        self._derived = self._derived.without(is_affected)
        for cache in (self.rankings, self.residents.censuses if self.residents else {}):
            for key in [key for key, result in cache.items() if is_affected(result.dependencies)]:
                del cache[key]
        self.quota_usage.forget_quotas()
        self.loads.follow_edits(self.hosts, list(edits), self._sums[_BOOKED])
        self._note_changed(list(edits))
        return True

    def _revise(self, inventory: Mapping[str, Mapping[str, Any]]) -> None:
        # A census is slow to make, and requests often bring a new group or change the mix.
        if inventory.keys() <= {"mixes", "groups"} and not any(map(self.groups.get, inventory.get("groups", ()))):
            self.rankings.clear()
        else:
            self._forget_results()
        self.quota_usage.forget_quotas()
        # New objects rather than changed ones, because copies of the fleet share them.
        self._derived = DerivedCache()
        self.tables = tables = dict(self.tables)
        for collection, changed in inventory.items():
            tables[collection], origins = tables[collection].revised(changed)
            if collection == "hosts":
                self._follow_hosts(changed, origins)
            for kind, pool in self.pools.items():
                if collection == kind.collection:
                    self.pools[kind] = pool.revised(tables[collection], origins)
        if "zones" in inventory:
            self._follow_zones()

    def _follow_zones(self) -> None:
        if not any(zone.failover_domain for zone in self.zones):
            self.residents, self.lacks_residents = None, False
        elif not self.residents and self._booking_count:
            self.lacks_residents = True
        elif not self.residents:
            self.keep_residents(())

    def _follow_hosts(self, changed: Iterable[str], origins: Ints) -> None:
        self.hosts = self.tables["hosts"]
        changed_rows = [row for row in map(self.hosts.find, changed) if row is not None]
        self.devices = self.devices.revised(self.hosts, origins, changed_rows)
        self.pins = self.pins.revised(self.hosts, origins, changed_rows)
        self._sums, self.evictable = carry_over(self._sums, origins), self.evictable.revised(origins)
        self.loads = self.loads.revised(self.hosts, origins, changed_rows, self._sums[_BOOKED])
        self._journal = []
        self.attachments.forget_rows()
        self.group_members.forget_rows()
        self.neighbours.forget_rows()
        self.project_guests.forget_rows()
        self.huge_pages.forget_rows()
        self.host_ports.forget_rows()
        self.counters.forget_rows()


def host_amounts(fleet: Fleet, amount_of: Callable[[Host, Any], int], key: Hashable) -> Ints:
    """For `Fleet.derived`: how much each host has of the thing that `key` names."""
    facet = fleet.hosts.facet(amount_of, key)
    return np.array(facet.values, np.int64)[facet.codes]


def _is_gangs_own(before: Group | None, after: Group | None) -> bool:
    return [each.source for each in (before, after) if each] == [PLACEMENT_SOURCE]


def _links(fleet: Fleet, kind: PoolKind) -> Links:
    return Links(fleet.hosts, kind.listed_by, fleet.tables[kind.collection])
