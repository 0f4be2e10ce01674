"""One write transaction, and the snapshot that changes with it."""

import pickle
import zlib
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Literal

from msgspec.structs import replace

from scheduler.engine.fleet import Fleet
from scheduler.engine.search.repeats import Repeats
from scheduler.ledger.load_matching import amended
from scheduler.model.event import Notice
from scheduler.model.history import HistoryEntry
from scheduler.model.inventory.objects import PLACEMENT_SOURCE
from scheduler.model.load import MatchedReport
from scheduler.model.placement.booking import Booking, Change, expiry_of, net_effect
from scheduler.model.placement.queue import WaitOutcome
from scheduler.model.placement.request import PlacementRequest
from scheduler.store.queries import bookings, changelog, decisions, inventory, loads, observations, placements
from scheduler.store.transaction import Transaction

Subject = PlacementRequest | str | None
"""What a task is about: a request, or the id of a placement."""


class UnitOfWork:
    """Every change goes through here, so the rows, the log and the snapshot always agree."""

    def __init__(self, transaction: Transaction, fleet: Fleet) -> None:
        self.transaction = transaction
        self.fleet = fleet
        self.applied: list[Change] = []
        self._packed: list[bytes] = []
        self.decisions: list[HistoryEntry] = []
        self.expired_count = 0
        self.ended_waits: list[tuple[WaitOutcome, int]] = []
        """For each request that left the queue, how, and after how many milliseconds."""
        self.repeats: Repeats | None = None
        self._former_reports: dict[str, MatchedReport] = {}

    def change(self, changes: Sequence[Change], *, is_report: bool = False) -> None:
        self.fleet.apply(changes)
        self.record(changes, is_report=is_report)

    def record(self, changes: Sequence[Change], *, is_report: bool = False) -> None:
        """Store changes that are already on the snapshot, as the engine leaves its placements."""
        self.applied += changes
        workload_changes = [change for change in changes if change.collection == "workloads"]
        inventory.save(self.transaction, [change for change in changes if change.collection != "workloads"])
        bookings.save(self.transaction, workload_changes)
        changelog.append(self.transaction, changes)
        observations.note_changes(self.transaction, changes, is_report=is_report)
        left = {id for each in workload_changes if each.before for id in _ties(each.before) - _ties(each.after)}
        placements.mark_for_review(self.transaction, sorted(left), self.transaction.now_ms)
        if self.fleet.lacks_residents:
            self.fleet.keep_residents(bookings.every(self.transaction))
        if self.fleet.loads.reports:
            self.take_reports(amended(self.fleet.loads.reports, changes, self.transaction.now_ms))
        if left_groups := {id for each in workload_changes if each.before for id in each.before.workload.groups}:
            self._remove_if_empty(left_groups)

    def _remove_if_empty(self, ids: Iterable[str]) -> None:
        """The group of a request with `together` goes with its last member."""
        groups = filter(
            None, (self.fleet.groups.get(id) for id in sorted(ids) if not self.fleet.group_members.by_host(id))
        )
        if removals := [Change("groups", each.id, each, None) for each in groups if each.source == PLACEMENT_SOURCE]:
            self.change(removals)

    def announce(self, notice: Notice) -> None:
        """Logs an event that does not follow from any change."""
        changelog.announce(self.transaction, notice)

    def add_to_history(self, entry: HistoryEntry) -> None:
        decisions.add(self.transaction, entry)
        self.decisions.append(entry)

    def take_reports(self, reports: Sequence[MatchedReport]) -> None:
        if not reports:
            return
        for report in reports:
            former = self.fleet.loads.reports.get(report.host) or MatchedReport(host=report.host, at_ms=0)
            self._former_reports.setdefault(report.host, former)
        self.fleet.take_reports(reports)
        loads.append(self.transaction, reports)

    def pack_applied(self) -> None:
        """Compress the changes so far. They are kept only for `take_back`, and a million would fill the memory."""
        self._packed.append(zlib.compress(pickle.dumps(self.applied), 1))
        self.applied = []

    def take_back(self) -> None:
        """Undoes the changes on the snapshot, after the transaction has failed."""
        for applied in chain([self.applied], (pickle.loads(zlib.decompress(each)) for each in reversed(self._packed))):
            self.fleet.apply(change.reversed() for change in net_effect(applied))
        self.fleet.take_reports(self._former_reports.values())

    def look_ahead(self, subjects: Sequence[Subject]) -> None:
        """Fetches the placements and workloads of a whole batch in two queries, instead of several for each task."""
        self.repeats = Repeats(self.fleet, subjects)
        requests = [each for each in subjects if isinstance(each, PlacementRequest)]
        existing = [each for each in subjects if isinstance(each, str)]
        placements.look_ahead(self.transaction, [*existing, *(request.id for request in requests)])
        held = (each.id for found in placements.by_ids(self.transaction, existing).values() for each in found.workloads)
        bookings.look_ahead(self.transaction, [*held, *(id for request in requests for id in request.workload_ids())])

    def expire_overdue(self) -> None:
        if overdue := bookings.overdue(self.transaction, self.transaction.now_ms):
            self.transaction.cause = "timeout"
            self.note_in_placements("expired", overdue)
            self.change([expiry_of(booking) for booking in overdue])
            self.expired_count += sum(bool(booking.pending_placement) for booking in overdue)

    def note_in_placements(self, field: Literal["expired", "changes_made"], pending: Iterable[Booking]) -> None:
        """Records in each placement how its reservations ended, since the workloads' rows will not show that."""
        ids_by_placement: defaultdict[str, list[str]] = defaultdict(list)
        for booking in pending:
            ids_by_placement[booking.pending_placement or ""].append(booking.id)
        affected = placements.by_ids(self.transaction, list(ids_by_placement)).values()
        noted = [replace(each, **{field: (*getattr(each, field), *ids_by_placement[each.id])}) for each in affected]
        placements.replace(self.transaction, noted)


def _ties(booking: Booking | None) -> set[str]:
    return booking.placements if booking else set()
