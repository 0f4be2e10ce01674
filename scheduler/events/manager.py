"""Lists events, and waits for new ones."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

from scheduler.events.derivation import events_of
from scheduler.events.feed import Feed
from scheduler.metrics import Metrics
from scheduler.model.event import Cursor, Event, EventFilter, EventPage
from scheduler.model.placement.booking import LogPosition
from scheduler.store.database import Database
from scheduler.store.queries import events
from scheduler.store.transaction import Transaction, read
from scheduler.throttle import slot_of

SEARCH_SECONDS = 3.0
"""How long one call searches the log for events that match. It then answers with how far it has come."""


class EventManager:
    def __init__(self, database: Database, metrics: Metrics, max_waiting: int) -> None:
        """Each waiting consumer ties up a thread. `max_waiting` leaves the rest for other calls."""
        self._database = database
        self._waiting = metrics.event_consumers
        self._slots = threading.Semaphore(max_waiting)
        self.feed = Feed(partial(self.after, wanted=EventFilter()))

    def now(self) -> Cursor:
        with read(self._database) as transaction:
            return events.newest_cursor(transaction)

    def after(self, cursor: Cursor | None, wanted: EventFilter, limit: int) -> EventPage:
        """Oldest first. Without a cursor, it starts at the oldest event that is kept."""
        with read(self._database) as transaction:
            if cursor:
                events.check(transaction, cursor)
            return _forwards(transaction, cursor or events.oldest_cursor(transaction), wanted, limit, SEARCH_SECONDS)

    def from_position(self, position: LogPosition, wanted: EventFilter, limit: int, seconds: float) -> EventPage:
        """Like `after`, but from a decision's position, and with whatever of the log is left."""
        with read(self._database) as transaction:
            start = events.oldest_cursor(transaction)._replace(revision=position.revision, step=position.step - 1)
            return _forwards(transaction, start, wanted, limit, seconds)

    def latest(
        self, wanted: EventFilter, limit: int, before: Cursor | None = None, seconds: float = SEARCH_SECONDS
    ) -> tuple[EventPage, Cursor]:
        """Newest first, with the page's cursor for going further back; and the cursor of the present."""
        found: list[Event] = []
        with read(self._database) as transaction:
            now, deadline = events.newest_cursor(transaction), time.monotonic() + seconds
            for row in events.rows(transaction, wanted, before or now, backwards=True):
                for event in reversed(events_of(row)):
                    if wanted.matches(event) and not (before and event.cursor.order >= before.order):
                        if len(found) == limit:
                            return EventPage(found, found[-1].cursor if found else now, has_more=True), now
                        found.append(event)
                if time.monotonic() > deadline:
                    # The next page starts below this cursor, which is before the row's first event.
                    return EventPage(found, row.cursor._replace(events_read=1), has_more=True), now
        return EventPage(found, now), now

    @contextmanager
    def admitting(self) -> Iterator[None]:
        """Holds a slot for a consumer that waits or streams."""
        too_many = "too many consumers are waiting for events on this worker"
        with slot_of(self._slots, 0, too_many), self._waiting.track_inprogress():
            yield

    def wait(
        self, cursor: Cursor | None, wanted: EventFilter, limit: int, seconds: float, has_hung_up: Callable[[], bool]
    ) -> EventPage:
        """As `after`, but if there are no events yet it waits for some. Call it within `admitting`."""
        deadline = time.monotonic() + seconds
        while True:
            page = self.feed.after(cursor, wanted, limit) or self.after(cursor, wanted, limit)
            left_seconds = deadline - time.monotonic()
            if page.events or left_seconds <= 0 or self.feed.is_closed or has_hung_up():
                return page
            cursor = page.cursor if page.has_more else self.feed.wait(page.cursor, wanted, left_seconds, has_hung_up)


def _forwards(transaction: Transaction, cursor: Cursor, wanted: EventFilter, limit: int, seconds: float) -> EventPage:
    found: list[Event] = []
    deadline = time.monotonic() + seconds
    for row in events.rows(transaction, wanted, cursor):
        for event in events_of(row):
            if event.cursor.order > cursor.order and wanted.matches(event):
                if len(found) == limit:
                    return EventPage(found, found[-1].cursor, has_more=True)
                found.append(event)
        if time.monotonic() > deadline:
            return EventPage(found, row.cursor, has_more=True)
    return EventPage(found, events.newest_cursor(transaction))
