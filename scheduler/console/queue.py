"""The Queue page. Its figures are the API's documents; only their order and their drawing are made here."""

import flask

from scheduler.api import queue_views, views
from scheduler.api.schemas.fields import OneOf
from scheduler.api.schemas.queries import QueueQuery
from scheduler.console.queries import read_paged_query
from scheduler.console.queue_timeline import SPANS_HOURS, timeline_of
from scheduler.console.rendering import page
from scheduler.engine.explain.messages.amounts import tell_resources
from scheduler.engine.views.usage import ItemUsage
from scheduler.managers.candidates import CandidateManager
from scheduler.managers.queue.manager import QueueManager
from scheduler.model.page import Window
from scheduler.model.placement.queue import CapacityReservation
from scheduler.model.values import limits
from scheduler.model.values.times import ms_of

_ROWS = 50


class ListQuery(QueueQuery):
    hours = OneOf(tuple(map(str, SPANS_HOURS)), load_default=None)


def queue(candidates: CandidateManager, queue: QueueManager) -> flask.Response:
    filters, window = read_paged_query(ListQuery(), _ROWS)
    hours, project = filters.pop("hours"), filters.get("project")
    listed = queue.list_queue(window, **filters)
    document = queue_views.queue(listed)
    stored = candidates.list_items("capacity_reservations", Window(limits.CAPACITY_RESERVATIONS)).items
    reservations = sorted(
        (each for each in map(_reservation, stored) if project in (None, each["project"])),
        key=lambda each: (each["state"] == "ended", not each["short"], ms_of(each["starts_at"])),
    )
    return page(
        "queue",
        listed=listed.page,
        window=window,
        now_ms=listed.now_ms,
        requests=document["items"],
        shares=sorted(document["projects"], key=lambda each: _share_order(each, project)),
        reservations=reservations,
        timeline=timeline_of(listed, reservations[:_ROWS], hours and int(hours)),
        spans_hours=SPANS_HOURS,
        rows=_ROWS,
    )


def _reservation(stored: ItemUsage) -> views.Document:
    assert isinstance(stored.item, CapacityReservation)
    return views.item(stored) | {"sizes": list(map(tell_resources, stored.item.workloads))}


def _share_order(share: views.Document, chosen: str | None) -> tuple[bool, bool, float]:
    return not (chosen and share["project"] == chosen), not share["waiting"], -share["share"]
