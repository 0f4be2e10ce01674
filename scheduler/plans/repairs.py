"""Finds broken groups and overfilled hosts, and the moves that mend them."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from scheduler.engine.arrays import EVERY_HOST, Bools, only
from scheduler.engine.domains import domains
from scheduler.engine.fleet import Fleet
from scheduler.engine.pools import STORAGES
from scheduler.engine.resources import RESOURCES
from scheduler.engine.rules.capacity import workload_limit
from scheduler.engine.rules.groups import Membership
from scheduler.engine.usage import overcommitted_hosts
from scheduler.model.books import Booking
from scheduler.model.decision import Weights
from scheduler.model.governance import Group
from scheduler.model.plan import Unresolved
from scheduler.plans.costs import trouble_of
from scheduler.plans.sandbox import Sandbox, can_move, target_of


class Repairs:
    """The sandbox must have read every workload."""

    def __init__(self, box: Sandbox, weights: Weights) -> None:
        self._box = box
        self._weights = weights
        self._members: defaultdict[str, list[str]] = defaultdict(list)
        for id in sorted(box.bookings):
            for group in box.bookings[id].workload.groups:
                self._members[group].append(id)
        self._groups = sorted(map(box.fleet.groups.need, self._members), key=lambda each: (not each.strict, each.id))

    def moves(self) -> Iterator[None]:
        """Goes once through all that is broken, and yields after each move."""
        for group in self._groups:
            while self._mend(group):
                yield
        for row in np.flatnonzero(overcommitted_hosts(self._box.fleet)).tolist():
            while self._relieve(row):
                yield

    def unresolved(self) -> Iterator[Unresolved]:
        for group in self._groups:
            if self._strays(group)[0]:
                verb = "has too many members in one" if group.policy == "apart" else "is not all in one"
                message = f"Group {group.id} {verb} {group.domain}."
                if group.policy == "together" and group.strict:
                    message += " Members that must join it at once can be moved in one request."
                yield Unresolved(problem="broken_group", subject=group.id, message=message)
        for row in np.flatnonzero(overcommitted_hosts(self._box.fleet)).tolist():
            if self._excess(row):
                host = self._box.fleet.hosts.ids[row]
                yield Unresolved(problem="overfilled", subject=host, message=f"{host} holds more than it offers.")

    def _strays(self, group: Group) -> tuple[list[Booking], str | None]:
        """The members of which some should move, and for a group that keeps together, where to."""
        fleet = self._box.fleet
        by, seated = fleet.derived(domains, group.domain), defaultdict[str | None, list[Booking]](list)
        for booking in map(self._box.bookings.__getitem__, self._members[group.id]):
            seated[by.of_host(fleet.hosts.row_of[target_of(booking) or booking.workload.host])].append(booking)
        strays = seated.pop(None, [])
        if group.policy == "apart":
            return strays + [
                each for some in seated.values() if len(some) > group.max_per_domain for each in some
            ], None
        home = max(seated, key=lambda name: (not all(map(can_move, seated[name])), len(seated[name])), default=None)
        return strays + [each for name, some in seated.items() if name != home for each in some], home

    def _mend(self, group: Group) -> bool:
        box, (strays, home) = self._box, self._strays(group)
        for booking in sorted(filter(can_move, strays), key=lambda each: trouble_of(box.fleet, each)):
            ranking = box.ranking(booking, self._weights)
            members = Membership(box.fleet, group, ranking.shape)
            mends: Bools = members.in_a_domain()
            if group.policy == "apart":
                mends &= members.around(EVERY_HOST) < group.max_per_domain
            elif home is not None:
                mends &= members.domains.codes == members.domains.code_of[home]
            # One wish is not met at the price of another, or two groups could pass a member to and fro.
            for other in () if group.strict else map(box.fleet.groups.need, booking.workload.groups):
                rating = Membership(box.fleet, other, ranking.shape).keeping(EVERY_HOST)
                mends &= rating >= rating[box.fleet.hosts.row_of[booking.workload.host]]
            if box.move(booking, ranking, "broken_group", (row for row in ranking.in_order() if mends[row])):
                return True
        return False

    def _relieve(self, row: int) -> bool:
        """By the cheapest workload that is enough alone, or else by the one that helps most."""
        box, excess = self._box, self._excess(row)
        movers = box.movers_on(box.fleet.hosts.ids[row]) if excess else []
        options = sorted((self._excess(row, each), trouble_of(box.fleet, each), each) for each in movers)
        helpful = (booking for left, _, booking in options if left < excess)
        return any(box.move(booking, box.ranking(booking, self._weights), "overfilled") for booking in helpful)

    def _excess(self, row: int, *without: Booking) -> float:
        """Without those that are leaving already, either."""
        fleet, host = self._box.fleet, self._box.fleet.hosts.ids[row]
        leaving = [each for each in self._box.tenants_of(host) if each.workload.host == host and target_of(each)]
        for booking in (*leaving, *without):
            fleet.add(booking, sign=-1)
        excess = _excess_of(fleet, row)
        for booking in (*leaving, *without):
            fleet.add(booking)
        return excess


def _excess_of(fleet: Fleet, row: int) -> float:
    """The sum, over all that the host offers, of the fraction by which it is overbooked."""
    host, devices, links = fleet.hosts[row], fleet.devices, fleet.links(STORAGES)
    books: list[tuple[float, float]] = [
        (fleet.booked(each, only(row)).item(), fleet.loads.offered.item(each.index, row)) for each in RESOURCES
    ]
    books.append((fleet.workload_count(only(row)).item(), workload_limit(host)))
    own = devices.members.of_owner(row)
    books += zip((devices.capacity[own] - devices.free[own]).tolist(), devices.capacity[own].tolist(), strict=True)
    local = (fleet.pools[STORAGES].usage(at) for at in links.of_host(row).tolist() if not links.is_shared[at])
    books += ((each.used + each.pending, each.total - each.held) for each in local)
    pins = fleet.pins.held(row).excess(fleet.pins.layouts.of(row))
    return round(pins + sum(max(booked - max(offered, 0), 0) / max(offered, 1) for booked, offered in books), 12)
