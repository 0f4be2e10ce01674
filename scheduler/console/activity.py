"""The Activity page, and the timelines on the page of a host, a decision and a rollout."""

from typing import NamedTuple, get_args

import flask

from scheduler.api import event_views, views
from scheduler.api.schemas.queries import CursorField, EventFilterQuery
from scheduler.console.names import host_id
from scheduler.console.queries import read_query
from scheduler.console.rendering import page
from scheduler.events.manager import SEARCH_SECONDS, EventManager
from scheduler.model.event import KINDS, Cause, Event, EventFilter
from scheduler.model.history import HistoryEntry
from scheduler.model.rollout import Rollout

_ROWS = 100
_TIMELINE_ROWS = 20
# A timeline that takes longer to find is fetched after its page.
_QUICK_SECONDS = 0.05
# A workload's event with one of these causes has a placement's event beside it, which says the same.
_TOLD_BY_PLACEMENTS: tuple[Cause, ...] = ("placement", "confirmation", "extension", "timeout")


class ActivityQuery(EventFilterQuery):
    before = CursorField(load_default=None)


class Timeline(NamedTuple):
    rows: list[views.Document]
    has_more: bool
    is_deferred: bool


def activity(events: EventManager) -> flask.Response:
    query = read_query(ActivityQuery())
    before = query.pop("before")
    query |= {"host": host_id(query["host"])} if "host" in query else {}
    found, _ = events.latest(EventFilter(**query), _ROWS, before)
    older = str(found.cursor) if found.has_more else None
    return page("activity", rows=list(map(_row, found.events)), older=older, kinds=KINDS, causes=get_args(Cause))


def host_timeline(events: EventManager, id: str, *, may_wait: bool) -> Timeline:
    limit = 2 * _TIMELINE_ROWS
    found, _ = events.latest(EventFilter(host=id), limit, seconds=SEARCH_SECONDS if may_wait else _QUICK_SECONDS)
    told = [each for each in found.events if not (each.kind in KINDS["workload"] and each.cause in _TOLD_BY_PLACEMENTS)]
    is_deferred = found.has_more and len(found.events) < limit and not may_wait
    return Timeline(list(map(_row, told[:_TIMELINE_ROWS])), found.has_more or len(told) > _TIMELINE_ROWS, is_deferred)


def placement_timeline(events: EventManager, entry: HistoryEntry, *, may_wait: bool) -> Timeline:
    wanted = EventFilter(kinds=frozenset(KINDS["placement"]), id=entry.request.id)
    found = events.from_position(entry.position, wanted, _TIMELINE_ROWS, SEARCH_SECONDS if may_wait else _QUICK_SECONDS)
    is_deferred = found.has_more and len(found.events) < _TIMELINE_ROWS and not may_wait
    return Timeline(list(map(_row, found.events)), found.has_more, is_deferred)


def rollout_timeline(events: EventManager, rollout: Rollout, *, may_wait: bool) -> Timeline:
    wanted = EventFilter(kinds=frozenset(KINDS["rollout"]), id=rollout.id, since_ms=rollout.created_at_ms)
    found, _ = events.latest(wanted, _TIMELINE_ROWS, seconds=SEARCH_SECONDS if may_wait else _QUICK_SECONDS)
    is_deferred = found.has_more and len(found.events) < _TIMELINE_ROWS and not may_wait
    return Timeline(list(map(_row, found.events)), found.has_more, is_deferred)


def _row(event: Event) -> views.Document:
    return event_views.document(event) | {"at_ms": event.cursor.at_ms}
