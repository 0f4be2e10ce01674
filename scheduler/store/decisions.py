"""The rows of history."""

from collections.abc import Iterable

import msgspec
import sqlalchemy as sa

from scheduler.model.history import HistoryEntry, HistoryFilter, Summary
from scheduler.model.page import Page, Window
from scheduler.store.tables import decision_keys, decisions, workloads
from scheduler.store.transaction import Transaction

_decode_entry = msgspec.json.Decoder(HistoryEntry).decode
_decode_summary = msgspec.json.Decoder(Summary).decode
_NEWEST_FIRST = decisions.c.number.desc()
_DELETE_KEY = decision_keys.delete().where(*(column == sa.bindparam(column.name) for column in decision_keys.c))


def add(transaction: Transaction, entry: HistoryEntry) -> None:
    number = transaction.last_decision = transaction.last_decision + 1
    row = {
        "number": number,
        "id": entry.request.id,
        "at_ms": entry.at_ms,
        "revision": entry.position.revision,
        "outcome": entry.decision.outcome,
        "dry_run": entry.request.dry_run,
        "summary": msgspec.json.encode(entry.summary()),
        "body": msgspec.json.encode(entry),
    }
    transaction.insert(decisions, number, row)
    for key in _keys(entry, number):
        transaction.insert(decision_keys, tuple(key.values()), key)


def _keys(entry: HistoryEntry, number: int) -> Iterable[dict[str, str | int]]:
    values = {"project": entry.projects(), "host": entry.hosts(), "workload": entry.request.workload_ids()}
    return ({"kind": kind, "value": value, "number": number} for kind in values for value in values[kind])


def latest(transaction: Transaction, id: str) -> HistoryEntry | None:
    query = sa.select(decisions.c.body).where(decisions.c.id == id).order_by(_NEWEST_FIRST).limit(1)
    body = transaction.execute(query).scalar()
    return _decode_entry(body) if body else None


def summaries(transaction: Transaction, wanted: HistoryFilter, window: Window) -> Page[Summary]:
    bodies, total = _page(transaction, decisions.c.summary, wanted, window)
    return Page([_decode_summary(body) for body in bodies], total)


def entries(transaction: Transaction, wanted: HistoryFilter, window: Window) -> Page[HistoryEntry]:
    bodies, total = _page(transaction, decisions.c.body, wanted, window)
    return Page([_decode_entry(body) for body in bodies], total)


def _page(
    transaction: Transaction, column: sa.ColumnElement[bytes], wanted: HistoryFilter, window: Window
) -> Page[bytes]:
    conditions = []
    if wanted.since_ms is not None:
        conditions.append(decisions.c.at_ms >= wanted.since_ms)
    if wanted.until_ms is not None:
        conditions.append(decisions.c.at_ms <= wanted.until_ms)
    for field in ("outcome", "dry_run"):
        if (value := getattr(wanted, field)) is not None:
            conditions.append(decisions.c[field] == value)
    for kind in ("project", "host", "workload"):
        if (value := getattr(wanted, kind)) is not None:
            matching = (decision_keys.c.kind == kind) & (decision_keys.c.value == value)
            conditions.append(decisions.c.number.in_(sa.select(decision_keys.c.number).where(matching)))
    listed = sa.select(column).where(*conditions).order_by(_NEWEST_FIRST)
    bodies = transaction.execute(listed.limit(window.limit).offset(window.offset)).scalars().all()
    total = transaction.execute(sa.select(sa.func.count()).select_from(decisions).where(*conditions)).scalar_one()
    return Page(bodies, total)


def oldest_revision(transaction: Transaction) -> int:
    """The earliest revision that a replay could need."""
    oldest = transaction.execute(sa.select(sa.func.min(decisions.c.revision))).scalar()
    return transaction.revision if oldest is None else int(oldest)


def time_of_oldest_kept(transaction: Transaction, keep_count: int) -> int:
    """When the oldest of the newest `keep_count` decisions was made, or 0 if there have been no more."""
    if transaction.last_decision <= keep_count:
        return 0
    kept = decisions.c.number > transaction.last_decision - keep_count
    query = sa.select(decisions.c.at_ms).where(kept).order_by(decisions.c.number).limit(1)
    return int(transaction.execute(query).scalar_one())


def prune(transaction: Transaction, *, before_ms: int, keep_count: int, limit: int) -> int:
    """Drop up to `limit` decisions that are too old or too many, but none whose reservation is pending."""
    pending = sa.select(workloads.c.pending_placement).where(workloads.c.pending_until_ms > transaction.now_ms)
    prunable = sa.select(decisions.c.number, decisions.c.body).where(decisions.c.id.not_in(pending)).limit(limit)
    too_many = prunable.where(decisions.c.number <= transaction.last_decision - keep_count)
    rows = transaction.execute(too_many.order_by(decisions.c.number)).all()
    too_old = prunable.where(decisions.c.at_ms < before_ms).order_by(decisions.c.at_ms)
    rows = rows or transaction.execute(too_old).all()
    if rows:
        # The keys are found from the entries, which saves their table a second index.
        transaction.execute(_DELETE_KEY, [key for number, body in rows for key in _keys(_decode_entry(body), number)])
        transaction.execute(decisions.delete().where(decisions.c.number.in_([number for number, _ in rows])))
    return len(rows)
