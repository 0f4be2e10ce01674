"""Serves, replays and prunes the record of every decision."""

import math
import threading
import uuid
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from msgspec.structs import replace

from scheduler.config.settings import HistorySettings
from scheduler.engine.effort import Effort
from scheduler.engine.explain.names import Names, id_of, item_names, tell_unknown, workload_names
from scheduler.engine.fleet import Fleet
from scheduler.engine.placement import place
from scheduler.engine.policies import weights_of
from scheduler.engine.search.attempt import Question
from scheduler.ledger.snapshot import Snapshot
from scheduler.ledger.writer import Writer
from scheduler.managers.placement_status import States
from scheduler.managers.pruning import Pruning
from scheduler.model.errors import ConflictError, InvalidError, NotFoundError
from scheduler.model.history import HistoryEntry, HistoryFilter, Summary
from scheduler.model.page import Page, Window
from scheduler.model.placement.booking import Booking, Fate, expiry_of, net_effect
from scheduler.model.placement.decision import Decision, Outcome, Verdict, Weights
from scheduler.store.database import Database
from scheduler.store.queries import bookings, changelog, decisions, events, leases, load_sums, placements
from scheduler.store.transaction import Transaction, read

_LEASE = "prune-history"
_QUICK_WORKLOADS = 100
_QUICK_REPORTS = 500
_QUICK_LOG_BYTES = 500_000
_RECENT_MS = 86_400_000
_MOST_RENAMED = 200
_MOST_REFUSALS = 500
_SHORT: tuple[Outcome, ...] = ("refused", "partial")


class Replay(NamedTuple):
    entry: HistoryEntry
    policy: str
    decision: Decision
    approximate: bool
    """Load reports that the decision saw have been pruned, so their hosts count as stale."""

    @property
    def same(self) -> bool:
        return self.decision.first_choices() == self.entry.decision.first_choices()


class RefusalCause(NamedTuple):
    rule: str | None
    refusals: int
    dry_runs: int
    latest: Summary


class Refusals(NamedTuple):
    causes: list[RefusalCause]
    cut_at: int | None
    """If there may be more, how many of the latest were counted."""


class HistoryManager:
    def __init__(
        self,
        database: Database,
        snapshot: Snapshot,
        writer: Writer,
        policies: Mapping[str, Weights],
        settings: HistorySettings,
    ) -> None:
        self._database = database
        self._snapshot = snapshot
        self._writer = writer
        self._policies = policies
        self._settings = settings
        self._lease_holder = uuid.uuid4().hex
        self._lease_ms = int(settings.prune_interval_seconds * 3000)

    def list_decisions(self, wanted: HistoryFilter, window: Window) -> Page[Summary]:
        with read(self._database) as transaction:
            return events.dated(transaction, decisions.summaries(transaction, wanted, window))

    def list_entries(self, wanted: HistoryFilter, window: Window) -> Page[HistoryEntry]:
        with read(self._database) as transaction:
            return decisions.entries(transaction, wanted, window)

    def fates(self, lines: Sequence[Summary]) -> dict[str, Fate]:
        """By id, what has become of the placements that these decisions made."""
        if not (ids := [line.id for line in lines if line.has_placement]):
            return {}
        with read(self._database) as transaction:
            states, fates = States(transaction), dict[str, Fate]()
            for batch in placements.in_batches(transaction, sorted(ids)):
                state_of = states.of(batch)
                fates |= {each.id: Fate.of(each, state_of[each.id]) for each in batch}
        return fates

    def fate_of(self, entry: HistoryEntry) -> Fate | None:
        line = entry.summary()
        return self.fates([line]).get(line.id)

    def recent_refusals(self, now_ms: int) -> Refusals:
        """Of the last day, with partial placements and dry runs."""
        pages = (self.list_decisions(HistoryFilter(outcome=each), Window(_MOST_REFUSALS)) for each in _SHORT)
        latest = sorted((each for page in pages for each in page.items), key=lambda each: -each.at_ms)[:_MOST_REFUSALS]
        recent = [each for each in latest if each.at_ms >= now_ms - _RECENT_MS]
        by_rule = defaultdict[str | None, list[Summary]](list)
        for refusal in recent:
            by_rule[refusal.rule].append(refusal)
        causes = (
            RefusalCause(rule, len(own), sum(each.dry_run for each in own), own[0]) for rule, own in by_rule.items()
        )
        cut_at = _MOST_REFUSALS if len(recent) == _MOST_REFUSALS else None
        return Refusals(sorted(causes, key=lambda cause: -cause.refusals), cut_at)

    def get(self, id: str, at_ms: int | None = None) -> HistoryEntry:
        """The id's latest attempt, or the one that was made at this time."""
        with read(self._database) as transaction:
            return _latest(transaction, id, at_ms)

    def names(self, entry: HistoryEntry) -> Names:
        """Hosts and the first workloads have the names that they have now, since those are what the reader knows."""
        with self._snapshot.view(with_overdue=True) as (transaction, fleet):
            ids = [each.id for each in entry.decision.workloads[:_MOST_RENAMED]]
            own = (each for each in bookings.by_ids(transaction, ids).values() if each.placement == entry.request.id)
            present = {each.id: each.workload.name for each in own if each.workload.name}
            return Names(fleet.hosts.derived(item_names), workload_names(entry, present))

    def workloads_named(self, name: str) -> list[Booking]:
        with read(self._database) as transaction:
            return bookings.named(transaction, name)

    def replay(self, id: str, policy: str | None = None, at_ms: int | None = None) -> Replay:
        """Decide again on the fleet as it then was, with the weights of the time or another policy's."""
        weights = weights_of(policy, self._policies) if policy else None
        entry, fleet, subjects = self.rewind(id, at_ms)
        as_then: dict[str, Any] = {} if weights else {"effort": _effort_of(entry), "recorded": entry.decision}
        with fleet.caching_afresh():
            decision = place(
                fleet, entry.request, weights or entry.weights, subjects=subjects, kept=entry.kept, **as_then
            ).decision
        decision = replace(decision, queued=entry.decision.queued and not decision.workloads)
        return Replay(entry, policy or entry.request.policy, decision, _lacks_reports(entry, fleet))

    def why_not(self, id: str, host: str, workload: str | None = None, at_ms: int | None = None) -> Verdict:
        """How a host stood for a workload. Each is given by its id or its name."""
        entry, fleet, subjects = self.rewind(id, at_ms)
        names = self.names(entry)
        if not fleet.hosts.get(host):
            known = {id: names.hosts.get(id, name) for id, name in fleet.hosts.derived(item_names).items()}
            if not fleet.hosts.get(host := id_of(host, known)):
                noun = f"record, at the time of {id!r}, of a host"
                raise NotFoundError(noun, host, {*known, *known.values()})
        question = Question(workload_of(entry, names, workload), host)
        effort = _effort_of(entry)
        with fleet.caching_afresh():
            *_, verdict = place(
                fleet,
                entry.request,
                entry.weights,
                subjects=subjects,
                question=question,
                effort=effort,
                recorded=entry.decision,
                kept=entry.kept,
            )
        assert verdict, "every workload of a request gets its turn"
        return replace(verdict, approximate=_lacks_reports(entry, fleet))

    def is_quick_to_replay(self, entry: HistoryEntry) -> bool:
        """About a tenth of a second."""
        reports = entry.loads.fresh_reports if entry.loads else 0
        if len(entry.request.workload_ids()) > _QUICK_WORKLOADS or reports > _QUICK_REPORTS:
            return False
        with read(self._database) as transaction:
            return changelog.is_shorter_since(transaction, entry.position, _QUICK_LOG_BYTES)

    def prune(self, stopping: threading.Event) -> None:
        with read(self._database) as transaction:
            if not leases.is_free_for(transaction, _LEASE, self._lease_holder):
                return
        lease = self._writer.run(
            lambda uow: leases.acquire(uow.transaction, _LEASE, self._lease_holder, self._lease_ms)
        )
        if lease:
            Pruning(self._database, self._writer, lease, self._lease_ms, self._settings).run(stopping)

    def rewind(self, id: str, at_ms: int | None = None) -> tuple[HistoryEntry, Fleet, dict[str, Booking]]:
        """The decision, and the fleet and the workloads that it changed as they were just before it."""
        with self._snapshot.view(with_overdue=True) as (transaction, fleet):
            entry = _latest(transaction, id, at_ms)
            if not changelog.reaches(transaction, entry.position):
                raise ConflictError("replay_unavailable", f"the change log no longer reaches back to {id!r}")
            undo = [change.reversed() for change in net_effect(changelog.since(transaction, entry.position))]
            zones_then = (change.after for change in undo if change.collection == "zones")
            if not fleet.residents and any(zone and zone.failover_domain for zone in zones_then):
                fleet.keep_residents(bookings.every(transaction))
            subject_ids = entry.request.subject_ids()
            then = {booking.id: booking for booking in bookings.overdue(transaction, entry.at_ms)}
            then |= bookings.by_ids(transaction, subject_ids)
            hosts = sorted({*fleet.hosts.ids, *(change.id for change in undo if change.collection == "hosts")})
            reports = load_sums.as_seen(transaction, hosts, entry.loads, entry.at_ms) if entry.loads else []
        fleet.forget_reports(entry.loads.targets if entry.loads else fleet.loads.targets)
        fleet.rule_settings = entry.rule_settings
        fleet.apply(undo)
        fleet.set_clock(entry.at_ms)
        fleet.take_reports(reports)
        then |= {change.id: change.after for change in undo if change.collection == "workloads"}
        # A dry run did not count the reservations that were overdue, though they were still in the ledger.
        fleet.apply(expiry_of(each) for each in then.values() if each and each.is_overdue(entry.at_ms))
        subjects = {id: booking for id in subject_ids if then.get(id) and (booking := then[id].as_of(entry.at_ms))}
        return entry, fleet, subjects


def workload_of(entry: HistoryEntry, names: Names, id_or_name: str | None) -> str:
    """The id. By default that of the workload that was refused, or else of the first."""
    ids, refusal = entry.request.workload_ids(), entry.decision.refusal
    if not id_or_name:
        return refusal.workload if refusal else ids[0]
    known = {id: names.workload(id) for id in ids}
    if (id := id_of(id_or_name, known)) not in known:
        raise InvalidError({"workload": f"in {entry.request.id!r}, {tell_unknown('workload', id_or_name, known)}"})
    return id


def _effort_of(entry: HistoryEntry) -> Effort:
    """A decision that ended within its limit is replayed with none: it may have had the help of cached rankings."""
    return Effort(entry.stopped_at_steps or math.inf)


def _lacks_reports(entry: HistoryEntry, fleet: Fleet) -> bool:
    return bool(entry.loads and fleet.loads.fresh_count() < entry.loads.fresh_reports)


def _latest(transaction: Transaction, id: str, at_ms: int | None) -> HistoryEntry:
    entry = decisions.latest(transaction, id, at_ms)
    if not entry:
        raise NotFoundError("decision", id)
    return entry
