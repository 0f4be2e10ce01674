"""Takes load reports in, and prunes them."""

import threading
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from scheduler.managers.books import Books
from scheduler.managers.matching import is_kept_true, matched
from scheduler.managers.writer import Writer
from scheduler.model import limits
from scheduler.model.errors import InvalidError
from scheduler.model.load import KEPT_MS, LoadReport
from scheduler.model.units import to_milli
from scheduler.store import bookings, loads
from scheduler.store.database import Database
from scheduler.store.transaction import read

_ROWS_PER_STEP = 500
# Placements get their turn in between, and it still drops rows many times faster than a large fleet makes them.
_REST_SECONDS = 0.05


class Receipt(NamedTuple):
    accepted: int
    ignored: list[str]
    """The hosts whose report was not taken."""


Run = Callable[[Callable[[Books], Receipt]], Receipt]


class LoadManager:
    def __init__(self, database: Database, writer: Writer) -> None:
        self._database = database
        self._writer = writer

    def report(self, reports: Sequence[LoadReport], *, skip_unknown: bool = False, run: Run | None = None) -> Receipt:
        """All or nothing, but one that is older than the host's last, or than an hour, is ignored.

        `skip_unknown` is for a source that cannot be told of its mistakes. It ignores the reports of hosts that are not
        in the inventory, and those from the future. With `run` it writes under its lease.
        """
        return (run or self._writer.run)(partial(_take, reports, skip_unknown))

    def prune(self, stopping: threading.Event) -> None:
        """It needs no lease: whoever drops a row that is due does right."""
        while True:
            with read(self._database) as transaction:
                up_to = loads.last_written_before(transaction, transaction.now_ms - KEPT_MS, _ROWS_PER_STEP)
            if up_to is None:
                return
            self._writer.run(partial(_drop, up_to))
            if stopping.wait(_REST_SECONDS):
                return


def _take(reports: Sequence[LoadReport], skip_unknown: bool, books: Books) -> Receipt:
    now_ms, fleet = books.transaction.now_ms, books.fleet
    errors: dict[str, str] = {}
    taken: dict[str, tuple[LoadReport, int]] = {}
    for index, report in enumerate(reports):
        at_ms = now_ms if report.at_ms is None else report.at_ms
        last = fleet.loads.reports.get(report.host)
        # One that is received now is the newest, even if the ledger's clock has been set back.
        last_ms = taken[report.host][1] if report.host in taken else min(last.at_ms, now_ms) if last else 0
        if report.host not in fleet.hosts.row_of:
            errors[f"hosts[{index}].id"] = f"there is no host {report.host!r}"
        elif at_ms > now_ms + limits.CLOCK_SKEW_SECONDS * 1000:
            errors[f"hosts[{index}].at"] = f"is {(at_ms - now_ms) / 1000:,} s in the future by the ledger's clock"
        elif at_ms >= max(last_ms, now_ms - KEPT_MS):
            taken[report.host] = report, min(at_ms, now_ms)
    if errors and not skip_unknown:
        raise InvalidError(errors)
    sizes = _sizes(books, [report for report, _ in taken.values()])
    books.take_reports([matched(report, at_ms, sizes[host]) for host, (report, at_ms) in taken.items()])
    return Receipt(len(taken), [report.host for report in reports if report.host not in taken])


def _sizes(books: Books, reports: Sequence[LoadReport]) -> dict[str, dict[str, tuple[int, ...]]]:
    """By host and id. A host's last report agrees with the books, so only ids that are new to it are looked up."""
    sizes: dict[str, dict[str, tuple[int, ...]]] = {}
    unknown: set[str] = set()
    for report in reports:
        last = books.fleet.loads.reports.get(report.host)
        sizes[report.host] = dict(last.workloads) if last and is_kept_true(last, books.transaction.now_ms) else {}
        unknown |= {each.id for each in report.workloads} - sizes[report.host].keys()
    for id, booking in bookings.by_ids(books.transaction, sorted(unknown)).items():
        if (workload := booking.workload).host in sizes:
            sizes[workload.host][id] = to_milli(workload.cpus), workload.memory_mib
    return sizes


def _drop(up_to: int, books: Books) -> None:
    loads.prune(books.transaction, up_to)
