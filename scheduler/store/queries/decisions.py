"""The history of decisions: the `decisions` table, and `decision_keys` for filtering it."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import chain
from typing import NamedTuple

import msgspec
import sqlalchemy as sa

from scheduler.model.history import HistoryEntry, HistoryFilter, Summary
from scheduler.model.page import Page, Window
from scheduler.model.placement.workload import ways_to_name
from scheduler.model.values import limits
from scheduler.store.queries import bookings, history_size
from scheduler.store.tables import decision_keys, decisions
from scheduler.store.transaction import Transaction, chunked

_decode_entry = msgspec.json.Decoder(HistoryEntry).decode
_decode_summary = msgspec.json.Decoder(Summary).decode
_NEWEST_FIRST = decisions.c.number.desc()
_NUMBERS: sa.BindParameter[list[int]] = sa.bindparam("numbers", expanding=True)
# BETWEEN keeps each value's scan of the primary key short. `+ 0` stops the query planner from probing every pair.
_DELETE_KEYS = decision_keys.delete().where(
    decision_keys.c.kind == sa.bindparam("of_kind"),
    decision_keys.c.value.in_(sa.bindparam("values", expanding=True)),
    decision_keys.c.number.between(sa.bindparam("first"), sa.bindparam("last")),
    (decision_keys.c.number + 0).in_(_NUMBERS),
)
_DELETE = decisions.delete().where(decisions.c.number.in_(_NUMBERS))
_BODIES = sa.select(decisions.c.body).where(decisions.c.number.in_(_NUMBERS)).order_by(decisions.c.number)
_KEY_BYTES = 25
_ROWS_PER_PAGE = 100

Key = tuple[str, str]
"""A kind, such as `host` or `project`, and a value to find a decision by."""


class Stored(NamedTuple):
    number: int
    dry_run: bool
    at_ms: int
    size_bytes: int


def add(transaction: Transaction, entry: HistoryEntry) -> None:
    number = transaction.last_decision = transaction.last_decision + 1
    summary, body = msgspec.json.encode(entry.summary()), msgspec.json.encode(entry)
    size_bytes = len(summary) + len(body) + 2 * history_size.ROW_BYTES
    for kind, value in keys_of(entry):
        transaction.insert(decision_keys, (kind, value, number), {"kind": kind, "value": value, "number": number})
        size_bytes += len(value) + _KEY_BYTES
    row = {
        "number": number,
        "id": entry.request.id,
        "at_ms": entry.at_ms,
        "revision": entry.position.revision,
        "outcome": entry.decision.outcome,
        "dry_run": entry.request.dry_run,
        "summary": summary,
        "body": body,
        "size_bytes": size_bytes,
    }
    transaction.insert(decisions, number, row)


def keys_of(entry: HistoryEntry) -> list[Key]:
    workloads = [*entry.request.workload_ids(), *entry.request.release]
    hosts = list(dict.fromkeys([*entry.hosts(), *entry.moved_from.values()])) if entry.moved_from else entry.hosts()
    values = {"project": entry.projects(), "host": hosts, "workload": workloads}
    names = filter(None, (*entry.names(), *entry.subject_names.values()))
    values["name"] = sorted({way for name in names for way in ways_to_name(_as_key(name))})
    if entry.request_id:
        values["request_id"] = [entry.request_id]
    return [(kind, value) for kind in values for value in values[kind]]


def _as_key(value: str) -> str:
    """Cut a name to the column's length. The end is kept, since that is where generated names differ."""
    return value[-limits.ID_LENGTH :]


def latest(transaction: Transaction, id: str, at_ms: int | None = None) -> HistoryEntry | None:
    """The newest decision with this id, or with `at_ms` the attempt that was made at that time."""
    query = sa.select(decisions.c.body).where(decisions.c.id == id).order_by(_NEWEST_FIRST).limit(1)
    # `+ 0` keeps the query planner on the index of ids rather than that of times.
    query = query if at_ms is None else query.where(decisions.c.at_ms + 0 == at_ms)
    body = transaction.execute(query).scalar()
    return _decode_entry(body) if body else None


def summaries(transaction: Transaction, wanted: HistoryFilter, window: Window) -> Page[Summary]:
    bodies = _page(transaction, decisions.c.summary, wanted, window)
    return Page(list(map(_decode_summary, bodies.items)), bodies.total)


def entries(transaction: Transaction, wanted: HistoryFilter, window: Window) -> Page[HistoryEntry]:
    bodies = _page(transaction, decisions.c.body, wanted, window)
    return Page(list(map(_decode_entry, bodies.items)), bodies.total)


def _page(
    transaction: Transaction, column: sa.ColumnElement[bytes], wanted: HistoryFilter, window: Window
) -> Page[bytes]:
    numbers = _numbers(transaction, wanted)
    newest = numbers.order_by(numbers.selected_columns[0].desc()).limit(window.limit).offset(window.offset).subquery()
    listed = sa.select(column).join(newest, newest.c.number == decisions.c.number).order_by(_NEWEST_FIRST)
    total = _total(transaction) if wanted == HistoryFilter() else _count(transaction, numbers)
    return Page(transaction.execute(listed).scalars().all(), total)


def _numbers(transaction: Transaction, wanted: HistoryFilter) -> sa.Select[int]:
    """A query for the numbers of the matching decisions. It reads only indexes where the filter allows."""
    conditions = []
    if wanted.since_ms is not None:
        conditions.append(decisions.c.at_ms >= wanted.since_ms)
    if wanted.until_ms is not None:
        conditions.append(decisions.c.at_ms <= wanted.until_ms)
    for field in ("outcome", "dry_run"):
        if (value := getattr(wanted, field)) is not None:
            conditions.append(decisions.c[field] == value)
    numbers: list[sa.ColumnElement[int]] = [decisions.c.number] if conditions else []
    for kind in ("request_id", "name", "workload", "host", "project"):
        if (value := getattr(wanted, kind)) is not None:
            keys = (
                _with_key(kind, [_as_key(value)]).subquery()
                if kind != "name"
                else _about_name(transaction, value, wanted.namesakes)
            )
            conditions += [keys.c.number == n for n in numbers[:1]]
            numbers.insert(0, keys.c.number)
    return sa.select(numbers[0] if numbers else decisions.c.number).where(*conditions)


def _with_key(kind: str, values: Sequence[str]) -> sa.Select[int]:
    return sa.select(decision_keys.c.number).where(decision_keys.c.kind == kind, decision_keys.c.value.in_(values))


def _about_name(transaction: Transaction, name: str, ids: Sequence[str] | None) -> sa.Subquery:
    """Also by the name that a workload has now, because its owner may name or rename it after the decision."""
    ids = [each.id for each in bookings.named(transaction, name)] if ids is None else ids
    as_asked = _with_key("name", [_as_key(name)])
    return (sa.union(as_asked, _with_key("workload", ids)) if ids else as_asked).subquery()


def _count(transaction: Transaction, numbers: sa.Select[int]) -> int:
    return int(transaction.execute(sa.select(sa.func.count()).select_from(numbers.subquery())).scalar_one())


def _total(transaction: Transaction) -> int:
    size = history_size.get(transaction)
    # Listing both values of `dry_run` lets the query use an index instead of reading the rows, which are large.
    uncounted = decisions.c.dry_run.in_([False, True]), decisions.c.number > size.last_decision
    return (
        size.decisions.count
        + size.dry_runs.count
        + _count(transaction, sa.select(decisions.c.number).where(*uncounted))
    )


def oldest_revision(transaction: Transaction) -> int:
    """The earliest revision that a replay could need."""
    oldest = transaction.execute(sa.select(sa.func.min(decisions.c.revision))).scalar()
    return transaction.revision if oldest is None else int(oldest)


def last_before(transaction: Transaction, before_ms: int) -> int:
    # `+ 0` keeps the query planner on the index of times. By the primary key it would read every newer row.
    last = sa.select(sa.func.max(decisions.c.number + 0)).where(decisions.c.at_ms < before_ms)
    return int(transaction.execute(last).scalar() or 0)


def oldest(transaction: Transaction, after: int, up_to: int, most_bytes: int, *, dry_run: bool) -> list[Stored]:
    """About `most_bytes` of the dry runs, or of the other decisions, between these numbers."""
    sized = sa.select(decisions.c.number, decisions.c.at_ms, history_size.DECISION_BYTES.label("size_bytes"))
    between = sized.where(decisions.c.dry_run == dry_run, decisions.c.number > after, decisions.c.number <= up_to)
    rows = history_size.first_rows(transaction.scan(decisions, between, _ROWS_PER_PAGE), most_bytes)
    return [Stored(number, dry_run, at_ms, size_bytes) for number, at_ms, size_bytes in rows]


def entries_of(transaction: Transaction, stored: Sequence[Stored]) -> list[HistoryEntry]:
    pages = (transaction.execute(_BODIES, {"numbers": [each.number for each in chunk]}) for chunk in chunked(stored))
    return [_decode_entry(body) for page in pages for body in page.scalars().all()]


def delete(transaction: Transaction, keys: Mapping[Stored, Sequence[Key]], size: history_size.HistorySize) -> None:
    """Delete decisions, oldest first, and update `size`. Passing their `keys_of` saves an index on the numbers."""
    for chunk in chunked(list(keys)):
        numbers, values = [each.number for each in chunk], defaultdict(set)
        for kind, value in chain.from_iterable(keys[each] for each in chunk):
            values[kind].add(value)
        bounds = {"first": numbers[0], "last": numbers[-1], "numbers": numbers}
        for kind in values:
            for some in chunked(sorted(values[kind])):
                transaction.execute(_DELETE_KEYS, bounds | {"of_kind": kind, "values": some})
        transaction.execute(_DELETE, {"numbers": numbers})
    for each in keys:
        own = size.of(dry_run=each.dry_run)
        own.count, own.size_bytes = own.count - 1, own.size_bytes - each.size_bytes
        if not each.dry_run and each.at_ms <= transaction.now_ms:
            size.dropped_to_ms = each.at_ms
        # Deleting the newest decision frees its number for reuse, so the counters move back.
        if each.number == transaction.last_decision:
            transaction.last_decision = transaction.execute(sa.select(sa.func.max(decisions.c.number))).scalar() or 0
            size.last_decision = min(size.last_decision, transaction.last_decision)
