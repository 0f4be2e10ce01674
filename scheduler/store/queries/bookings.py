"""The `workloads` table: pending and confirmed bookings."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice, product
from typing import Any

import msgspec
import sqlalchemy as sa

from scheduler.model.page import Page, Window
from scheduler.model.placement.booking import Booking, Change, WorkloadFilter
from scheduler.model.placement.workload import ways_to_name
from scheduler.store.columns import MayContain
from scheduler.store.tables import workloads
from scheduler.store.transaction import Transaction, chunked, select_bodies

_decode = msgspec.json.Decoder(Booking).decode
_BODIES = sa.select(workloads.c.body)
_WITH_IDS = sa.select(workloads.c.id, workloads.c.body)
_BY_IDS = select_bodies(workloads)
_OVERDUE = _BODIES.where(workloads.c.pending_until_ms <= sa.bindparam("now_ms"))
_PLACED_BY = sa.select(workloads.c.placement).where(
    workloads.c.id.in_(sa.bindparam("ids", expanding=True)), workloads.c.confirmed
)
_DELETE = workloads.delete().where(workloads.c.id.in_(sa.bindparam("ids", expanding=True)))
_MOST_NAMESAKES = 500


def save(transaction: Transaction, changes: Sequence[Change]) -> None:
    for change in changes:
        if change.before:
            transaction.delete(workloads, _DELETE, change.id)
        if change.after:
            transaction.insert(workloads, change.id, row_of(change.after))


def row_of(booking: Booking) -> dict[str, Any]:
    workload = booking.workload
    return {
        "id": workload.id,
        "host": workload.host,
        "target_host": booking.target_host,
        "standby_host": workload.standby_host,
        "project": workload.project,
        "source": workload.source,
        "placement": booking.placement,
        "confirmed": booking.state == "confirmed",
        "pending_placement": booking.pending_placement,
        "pending_until_ms": booking.pending_until_ms,
        "body": msgspec.json.encode(booking),
    }


def look_ahead(transaction: Transaction, ids: Sequence[str]) -> None:
    transaction.look_ahead(workloads, ids)


def by_ids(transaction: Transaction, ids: Sequence[str]) -> dict[str, Booking]:
    return {booking.id: booking for booking in map(_decode, transaction.bodies(workloads, _BY_IDS, ids))}


def present_by_ids(transaction: Transaction, ids: Sequence[str]) -> dict[str, Booking]:
    return {booking.id: booking for booking in present(transaction, by_ids(transaction, ids).values())}


def present(transaction: Transaction, stored: Iterable[Booking]) -> Iterator[Booking]:
    """The bookings as of now, without the reservations that have expired."""
    return filter(None, (booking.as_of(transaction.now_ms) for booking in stored))


def named(transaction: Transaction, name: str) -> list[Booking]:
    """The first 500 that go by this name. No column holds names, so it searches the bodies."""
    ending = msgspec.json.encode(name).removeprefix(b'"')
    query = _WITH_IDS.where(MayContain(workloads.c.body, sa.literal(ending, sa.LargeBinary())))
    candidates = present(transaction, (_decode(body) for _, body in transaction.scan(workloads, query)))
    found = (each for each in candidates if name in ways_to_name(each.workload.name or ""))
    return list(islice(found, _MOST_NAMESAKES))


def every(transaction: Transaction) -> Iterator[Booking]:
    return (_decode(body) for _, body in transaction.scan(workloads, _WITH_IDS))


def of_source(transaction: Transaction, source: str) -> Iterator[Booking]:
    return (_decode(body) for _, body in transaction.scan(workloads, _WITH_IDS.where(workloads.c.source == source)))


def count_of_source(transaction: Transaction, source: str) -> int:
    count: int = transaction.execute(sa.select(sa.func.count()).where(workloads.c.source == source)).scalar_one()
    return count


def places_of_source(transaction: Transaction, source: str) -> Iterator[tuple[str, str]]:
    """The id and the host of each workload that the source owns."""
    query = sa.select(workloads.c.id, workloads.c.host).where(workloads.c.source == source)
    return ((id, host) for id, host in transaction.scan(workloads, query))


def on_hosts(transaction: Transaction, host_ids: Sequence[str]) -> list[Booking]:
    """The bookings that run on these hosts, are moving to them, or have a standby there."""
    found: dict[str, Booking] = {}
    for chunk, column in product(chunked(host_ids), ("host", "target_host", "standby_host")):
        bodies = transaction.execute(_BODIES.where(workloads.c[column].in_(chunk))).scalars()
        found |= {booking.id: booking for booking in map(_decode, bodies)}
    return list(found.values())


def with_standbys(transaction: Transaction) -> list[Booking]:
    bodies = transaction.execute(_BODIES.where(workloads.c.standby_host.is_not(None))).scalars()
    return list(present(transaction, map(_decode, bodies)))


def moving(transaction: Transaction) -> list[Booking]:
    bodies = transaction.execute(_BODIES.where(workloads.c.target_host.is_not(None))).scalars()
    return list(present(transaction, map(_decode, bodies)))


def overdue(transaction: Transaction, now_ms: int) -> list[Booking]:
    return [_decode(body) for body in transaction.execute(_OVERDUE, {"now_ms": now_ms}).scalars()]


def pending(transaction: Transaction) -> list[Booking]:
    query = _BODIES.where(workloads.c.pending_until_ms > 0, ~workloads.c.confirmed)
    return [_decode(body) for body in transaction.execute(query).scalars()]


def unconfirmed_placements(transaction: Transaction) -> tuple[set[str], set[str]]:
    """The ids of the placements with a reservation that is pending, and of those with one that is overdue."""
    until_ms, id = workloads.c.pending_until_ms, workloads.c.pending_placement
    # Grouping by the indexed column first keeps the query planner on that index.
    rows = transaction.execute(
        sa.select(until_ms, id).where(until_ms > 0, id.is_not(None)).group_by(until_ms, id)
    ).all()
    now_ms = transaction.now_ms
    return {id for at_ms, id in rows if at_ms > now_ms}, {id for at_ms, id in rows if at_ms <= now_ms}


def confirmed_placements(transaction: Transaction, ids: Sequence[str]) -> set[str]:
    """The placements that made those of these workloads that are confirmed."""
    return {id for chunk in chunked(ids) for id in transaction.execute(_PLACED_BY, {"ids": chunk}).scalars().all()}


def page(transaction: Transaction, wanted: WorkloadFilter, window: Window) -> Page[Booking]:
    confirmed = workloads.c.confirmed
    is_pending = ~confirmed & (workloads.c.pending_until_ms > transaction.now_ms)
    conditions = [{None: confirmed | is_pending, "confirmed": confirmed, "pending": is_pending}[wanted.state]]
    if wanted.host is not None:
        conditions.append((workloads.c.host == wanted.host) | (workloads.c.standby_host == wanted.host))
    for field in ("project", "source", "placement"):
        if (value := getattr(wanted, field)) is not None:
            conditions.append(workloads.c[field] == value)
    listed = _BODIES.where(*conditions).order_by(workloads.c.id).limit(window.limit).offset(window.offset)
    total = transaction.execute(sa.select(sa.func.count()).select_from(workloads).where(*conditions)).scalar_one()
    return Page(list(present(transaction, map(_decode, transaction.execute(listed).scalars()))), total)
