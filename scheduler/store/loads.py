"""Load reports, in a sequence of their own. They are too frequent for the change log."""

from collections.abc import Sequence
from itertools import takewhile

import msgspec
import sqlalchemy as sa

from scheduler.model.load import MatchedReport
from scheduler.store.tables import head, loads
from scheduler.store.transaction import Transaction, chunked

_decode = msgspec.json.Decoder(MatchedReport).decode
_ADVANCE = head.update().values(load_sequence=sa.bindparam("sequence"))
_AFTER = sa.select(loads.c.body).where(loads.c.sequence > sa.bindparam("after")).order_by(loads.c.sequence)
_LAST_OF_HOSTS = (
    sa.select(sa.func.max(loads.c.sequence))
    .where(loads.c.host.in_(sa.bindparam("hosts", expanding=True)), loads.c.sequence <= sa.bindparam("up_to"))
    .group_by(loads.c.host)
)
_NUMBERED = sa.select(loads.c.host, loads.c.body).where(loads.c.sequence.in_(sa.bindparam("numbers", expanding=True)))


def append(transaction: Transaction, reports: Sequence[MatchedReport]) -> None:
    transaction.execute(_ADVANCE, {"sequence": transaction.load_sequence + len(reports)})
    for report in reports:
        transaction.load_sequence += 1
        row = {"sequence": transaction.load_sequence, "host": report.host, "written_at_ms": transaction.now_ms}
        transaction.insert(loads, transaction.load_sequence, row | {"body": msgspec.json.encode(report)})


def after(transaction: Transaction, sequence: int) -> list[MatchedReport]:
    """The last of each host, among those that follow this number."""
    reports = map(_decode, transaction.execute(_AFTER, {"after": sequence}).scalars().all())
    return list({report.host: report for report in reports}.values())


def latest(transaction: Transaction, hosts: Sequence[str], up_to: int) -> list[MatchedReport]:
    return [_decode(body) for _, body in latest_bodies(transaction, hosts, up_to)]


def latest_bodies(transaction: Transaction, hosts: Sequence[str], up_to: int) -> list[tuple[str, bytes]]:
    found: list[tuple[str, bytes]] = []
    for chunk in chunked(hosts if up_to else ()):
        if numbers := transaction.execute(_LAST_OF_HOSTS, {"hosts": chunk, "up_to": up_to}).scalars().all():
            found += ((host, body) for host, body in transaction.execute(_NUMBERED, {"numbers": numbers}))
    return found


def last_written_before(transaction: Transaction, before_ms: int, limit: int) -> int | None:
    """Among the oldest `limit` rows."""
    oldest = sa.select(loads.c.sequence, loads.c.written_at_ms).order_by(loads.c.sequence).limit(limit)
    due = takewhile(lambda row: row.written_at_ms < before_ms, transaction.execute(oldest).all())
    return max((row.sequence for row in due), default=None)


def prune(transaction: Transaction, up_to: int) -> None:
    transaction.execute(loads.delete().where(loads.c.sequence <= up_to))
