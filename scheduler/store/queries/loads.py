"""The `loads` table. Load reports are too frequent for the change log, so they have a sequence of their own."""

from collections.abc import Iterator, Sequence
from typing import Any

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
_NUMBERED = sa.select(loads).where(loads.c.sequence.in_(sa.bindparam("numbers", expanding=True)))


def append(transaction: Transaction, reports: Sequence[MatchedReport]) -> None:
    transaction.update(_ADVANCE, None, {"sequence": transaction.load_sequence + len(reports)})
    for report in reports:
        transaction.load_sequence += 1
        row = {"sequence": transaction.load_sequence, "host": report.host, "written_at_ms": transaction.now_ms}
        transaction.insert(loads, transaction.load_sequence, row | {"body": msgspec.json.encode(report)})


def after(transaction: Transaction, sequence: int) -> list[MatchedReport]:
    """Each host's latest report, among the reports after this sequence number."""
    reports = map(_decode, transaction.execute(_AFTER, {"after": sequence}).scalars().all())
    return list({report.host: report for report in reports}.values())


def latest(transaction: Transaction, hosts: Sequence[str], up_to: int) -> list[MatchedReport]:
    return [_decode(row.body) for row in latest_rows(transaction, hosts, up_to)]


def latest_rows(transaction: Transaction, hosts: Sequence[str], up_to: int) -> Iterator[sa.Row[*tuple[Any, ...]]]:
    for chunk in chunked(hosts if up_to else ()):
        if numbers := transaction.execute(_LAST_OF_HOSTS, {"hosts": chunk, "up_to": up_to}).scalars().all():
            yield from transaction.execute(_NUMBERED, {"numbers": numbers}).all()
