"""One host in full, with every claim on it, so that its list of workloads adds up to its sums."""

from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

from scheduler.engine.claims import Claim, claims_of
from scheduler.engine.fleet import Fleet
from scheduler.engine.pools import NETWORKS, STORAGES
from scheduler.engine.stranding import gpu_stocks
from scheduler.engine.usage import Standing, standings
from scheduler.model.books import Booking, Move

Purpose = Literal["confirmed", "pending", "standby", "moving here", "moving away", "growth", "disputed"]


class Tenancy(NamedTuple):
    booking: Booking
    claim: Claim
    purpose: Purpose
    use: tuple[int, int] | None
    """Millicores and MiB, by a fresh report."""


class HostSheet(NamedTuple):
    host: Standing
    storages: Sequence[Standing]
    networks: Sequence[Standing]
    tenancies: Sequence[Tenancy]
    stranded_gpu_milli: int


def sheet_of(fleet: Fleet, row: int, bookings: Iterable[Booking]) -> HostSheet:
    host, tenancies = fleet.hosts.ids[row], []
    for booking in sorted(bookings, key=lambda each: each.id):
        for position, claim in enumerate(claims_of(booking)):
            if claim.host == host:
                use = fleet.loads.use_of(host, booking.id) if position == 0 else None
                tenancies.append(Tenancy(booking, claim, _purpose(booking, claim, position), use))
    storages, networks = (
        standings(fleet, kind.collection, fleet.links(kind).of_host(row).tolist()) for kind in (STORAGES, NETWORKS)
    )
    stranded = sum(int(stock.stranded[stock.rows == row].sum()) for stock in gpu_stocks(fleet))
    return HostSheet(standings(fleet, "hosts", [row])[0], storages, networks, tenancies, stranded)


def _purpose(booking: Booking, claim: Claim, position: int) -> Purpose:
    if booking.change and booking.change.is_dispute and (position == 0 or claim.pending):
        return "disputed" if claim.pending else "confirmed"
    if position == 0:
        return "moving away" if isinstance(booking.change, Move) else "pending" if claim.pending else "confirmed"
    if claim.moved_from:
        return "moving here"
    return "standby" if position == 1 and booking.workload.standby_host else "growth"
