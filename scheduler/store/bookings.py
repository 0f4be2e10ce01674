"""The rows of workloads, pending and confirmed."""

from collections.abc import Iterator, Sequence
from typing import Any

import msgspec
import sqlalchemy as sa

from scheduler.model.books import Booking, Change, WorkloadFilter
from scheduler.model.page import Page, Window
from scheduler.store.tables import workloads
from scheduler.store.transaction import Transaction, chunked, select_bodies

_decode = msgspec.json.Decoder(Booking).decode
_BODIES = sa.select(workloads.c.body)
_BY_IDS = select_bodies(workloads)
_OVERDUE = _BODIES.where(workloads.c.expires_at_ms <= sa.bindparam("now_ms"))
_DELETE = workloads.delete().where(workloads.c.id.in_(sa.bindparam("ids", expanding=True)))


def save(transaction: Transaction, changes: Sequence[Change]) -> None:
    for ids in chunked([change.id for change in changes if change.before]):
        transaction.execute(_DELETE, {"ids": ids})
    for change in changes:
        if change.after:
            transaction.insert(workloads, change.id, _row(change.after))


def _row(booking: Booking) -> dict[str, Any]:
    workload = booking.workload
    return {
        "id": workload.id,
        "host": workload.host,
        "project": workload.project,
        "source": workload.source,
        "placement": booking.placement,
        "expires_at_ms": booking.expires_at_ms,
        "body": msgspec.json.encode(booking),
    }


def by_ids(transaction: Transaction, ids: Sequence[str]) -> dict[str, Booking]:
    return {booking.id: booking for booking in map(_decode, transaction.bodies(workloads, _BY_IDS, ids))}


def every(transaction: Transaction) -> Iterator[Booking]:
    return map(_decode, transaction.execute(_BODIES).scalars())


def of_source(transaction: Transaction, source: str) -> Iterator[Booking]:
    return map(_decode, transaction.execute(_BODIES.where(workloads.c.source == source)).scalars())


def on_hosts(transaction: Transaction, host_ids: Sequence[str]) -> Iterator[Booking]:
    for chunk in chunked(host_ids):
        yield from map(_decode, transaction.execute(_BODIES.where(workloads.c.host.in_(chunk))).scalars().all())


def overdue(transaction: Transaction, now_ms: int) -> list[Booking]:
    return [_decode(body) for body in transaction.execute(_OVERDUE, {"now_ms": now_ms}).scalars()]


def page(transaction: Transaction, wanted: WorkloadFilter, window: Window) -> Page[Booking]:
    confirmed, pending = workloads.c.expires_at_ms.is_(None), workloads.c.expires_at_ms > transaction.now_ms
    conditions = [{None: confirmed | pending, "confirmed": confirmed, "pending": pending}[wanted.state]]
    for field in ("host", "project", "source", "placement"):
        if (value := getattr(wanted, field)) is not None:
            conditions.append(workloads.c[field] == value)
    listed = _BODIES.where(*conditions).order_by(workloads.c.id).limit(window.limit).offset(window.offset)
    total = transaction.execute(sa.select(sa.func.count()).select_from(workloads).where(*conditions)).scalar_one()
    return Page([_decode(body) for body in transaction.execute(listed).scalars()], total)
