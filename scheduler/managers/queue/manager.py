"""Says where each waiting request stands, and what each project has."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from scheduler.engine.fleet import Fleet
from scheduler.engine.policies import Policies
from scheduler.ledger.snapshot import Snapshot
from scheduler.managers.queue.restored import paused
from scheduler.managers.queue.victims import Named, Victims, named_victims
from scheduler.model.page import Page, Window
from scheduler.queueing.estimates import starts_in_line
from scheduler.queueing.order import Order, order_of
from scheduler.queueing.reclaim import is_owed_room
from scheduler.queueing.shares import Share, share_of
from scheduler.queueing.standing import Standing, standings
from scheduler.store.queries import events

# A longer line's estimates are worked out again only after a while, since that walks all of the line.
_LONG_LINE, _ESTIMATES_KEPT_MS, _MOST_LINES_KEPT = 500, 5000, 256


class Waiting(NamedTuple):
    standing: Standing
    named: Named | None


class ProjectShare(NamedTuple):
    share: Share
    waiting: int
    weight_part: float
    """Its weight's part of the weights of all the projects that run work or wait."""


class QueuePage(NamedTuple):
    page: Page[Waiting]
    projects: Sequence[ProjectShare]
    now_ms: int


class QueueManager:
    def __init__(self, snapshot: Snapshot, victims: Victims, policies: Policies) -> None:
        self._snapshot, self.victims, self._policies = snapshot, victims, policies
        self._estimates: dict[bytes, tuple[int, Mapping[str, int | None]]] = {}

    def waiting(self, ids: Collection[str]) -> dict[str, Waiting]:
        """By id, those of the placements that are in the queue."""
        if not ids:
            return {}
        with self._snapshot.view() as (transaction, fleet):
            named, pauses = named_victims(transaction), paused(transaction, fleet)
        order = order_of(fleet)
        positions = sorted(at for id in ids if (at := order.position_of(fleet.queue.find(id))) is not None)
        return {each.standing.queued.id: each for each in self._at(fleet, order, positions, named, pauses)}

    def list_queue(self, window: Window, project: str | None = None) -> QueuePage:
        with self._snapshot.view() as (transaction, fleet):
            named, cursor = named_victims(transaction), events.newest_cursor(transaction)
            pauses = paused(transaction, fleet)
        order = order_of(fleet)
        positions = np.flatnonzero(order.projects.where(lambda each: project in (None, each))[order.rows])
        items = self._at(fleet, order, positions[window.span].tolist(), named, pauses)
        return QueuePage(Page(items, len(positions), cursor), _shares(fleet, order), fleet.now_ms)

    def _at(
        self, fleet: Fleet, order: Order, positions: list[int], named: Mapping[str, Named], pauses: Mapping[str, int]
    ) -> list[Waiting]:
        with fleet.caching_afresh():
            starts: dict[int, Mapping[str, int | None]] = {}
            for line in set(order.lines[order.rows[positions]].tolist()):
                starts[line] = self._starts_in(fleet, order, line)
            estimates = [_estimate(order, starts[order.lines[order.rows[at]]], at) for at in positions]
            found = standings(fleet, order, positions, estimates, self._policies)
        found = [each._replace(paused_until_ms=pauses.get(each.queued.id)) for each in found]
        return [Waiting(each, _still_named(fleet, each, named.get(each.queued.id))) for each in found]

    def _starts_in(self, fleet: Fleet, order: Order, line: int) -> Mapping[str, int | None]:
        rows, key = order.rows[order.lines[order.rows] == line], order.line_keys[line]
        made_at_ms, starts = self._estimates.get(key, (0, {}))
        if len(rows) > _LONG_LINE and 0 <= fleet.now_ms - made_at_ms < _ESTIMATES_KEPT_MS:
            return starts
        if len(self._estimates) >= _MOST_LINES_KEPT:
            self._estimates = {}
        self._estimates[key] = fleet.now_ms, (starts := starts_in_line(fleet, order, rows))
        return starts


def _estimate(order: Order, starts: Mapping[str, int | None], position: int) -> int | None:
    """A request that came after the estimates were made takes that of the nearest one ahead of it."""
    ids = (order.queue.ids[row] for row in order.rows[position::-1])
    return next((starts[id] for id in ids if id in starts), None)


def _still_named(fleet: Fleet, standing: Standing, named: Named | None) -> Named | None:
    """An id may be used again after its placement has been pruned, and a project may have used up its guarantee."""
    if not named or named.at_ms < standing.queued.queued_at_ms:
        return None
    return named if standing.queued.request.preempt or is_owed_room(fleet, standing.queued.request) else None


def _shares(fleet: Fleet, order: Order) -> list[ProjectShare]:
    waiting = Counter(order.projects.values[code] for code in order.projects.codes[order.rows].tolist())
    active = {*waiting, *fleet.quota_usage.projects()}
    promised = (each.project for each in fleet.quotas if each.guaranteed or each.weight != 1)
    shares = [share_of(fleet, project) for project in sorted({*active, *promised}, key=lambda each: each or "")]
    weights = sum(each.terms.weight for each in shares if each.project in active)
    return [
        ProjectShare(each, waiting[each.project], each.terms.weight / weights if each.project in active else 0)
        for each in shares
    ]
