"""Placing workloads, and what becomes of the reservation."""

from collections.abc import Sequence
from typing import Any

import flask

from scheduler.api import queue_views, views
from scheduler.api.routing import Routes, json_reply, page_reply
from scheduler.api.schemas.placements import ExtensionSchema, PlacementRequestSchema
from scheduler.api.schemas.queries import PlacementQuery, split_window
from scheduler.api.schemas.replies import ListedPlacement, PlacementReply, RefusalReply, page_of
from scheduler.managers.candidates import CandidateManager
from scheduler.managers.completed import CompletedManager
from scheduler.managers.expire import ExpireManager
from scheduler.managers.queue.manager import QueueManager
from scheduler.managers.tasks import TaskManager
from scheduler.model.errors import ConflictError, InvalidError
from scheduler.model.page import Page, Window
from scheduler.model.placement.booking import PlacementFilter, PlacementStatus
from scheduler.model.placement.request import PlacementRequest

routes = Routes("Placements")


@routes.add(
    "POST /v1/placements",
    "Place workloads: 201 if reserved, 202 if queued, 200 for a retry or a dry run",
    need="place",
    dry_run_need="read",
    body=PlacementRequestSchema(),
    example={
        "id": "train-7",
        "workloads": [{"id": "vm1", "cpus": 8, "memory_mib": 32768, "devices": [{"type": "gpu"}]}],
    },
    replies={200: PlacementReply, 201: PlacementReply, 202: PlacementReply, 409: RefusalReply},
    conflicts=("no_capacity", "id_conflict", "expired", "released", "change_pending", "not_movable", "queue_full"),
)
def place(queue: QueueManager, tasks: TaskManager, body: PlacementRequest) -> flask.Response:
    entry, status = tasks.place(body)
    if status and status.state == "queued":
        queue.victims.for_queued(body)
        [(status, waiting)] = _with_standing(queue, tasks, [status])
        if waiting:
            return json_reply(views.placement(status) | waiting, 202)
    if status and status.placement.queue_state:
        raise ConflictError(status.state, f"placement {body.id!r} was queued, and has been {status.state} since")
    if status:
        return json_reply(views.placement(status), 201 if entry else 200)
    assert entry
    decision = entry.decision
    if decision.refusal and not decision.workloads:
        # Victims are sought after the decision, so that the search does not hold the write lock.
        eviction = queue.victims.for_refused(body)
        return json_reply(views.refusal(body, decision.refusal) | views.eviction(eviction), 409)
    return json_reply(views.dry_run(entry))


@routes.add(
    "GET /v1/placements",
    "List placements by id, with their present state",
    query=PlacementQuery(),
    replies={200: page_of(ListedPlacement)},
)
def list_placements(
    candidates: CandidateManager, queue: QueueManager, tasks: TaskManager, query: dict[str, Any]
) -> flask.Response:
    filters, window = split_window(query)
    listed = tasks.list_placements(PlacementFilter(**filters), window)
    host = None if listed.total else filters.get("host")
    # A placement outlives its hosts, so a host that any placement names is not reported as unknown.
    if host:
        try:
            candidates.check_host_filter(host)
        except InvalidError:
            if len(filters) == 1 or not tasks.list_placements(PlacementFilter(host=host), Window(0, 0)).total:
                raise
    page = Page(_with_standing(queue, tasks, listed.items), listed.total, listed.cursor)
    return page_reply(page, lambda each: views.listed_placement(each[0]) | each[1])


@routes.add("GET /v1/placements/<id>", "Show a placement and its present state", replies={200: PlacementReply})
def show(queue: QueueManager, tasks: TaskManager, id: str) -> views.Document:
    [(status, waiting)] = _with_standing(queue, tasks, [tasks.status(id)])
    return views.placement(status) | waiting


def _with_standing(
    queue: QueueManager, tasks: TaskManager, statuses: Sequence[PlacementStatus]
) -> list[tuple[PlacementStatus, views.Document]]:
    """A placement that has left the queue since its status was read is read again."""
    ids = {each.placement.id for each in statuses if each.state == "queued"}
    waiting = queue.waiting(ids)
    present = (
        tasks.status(each.placement.id) if each.placement.id in ids - waiting.keys() else each for each in statuses
    )
    return [(each, queue_views.waiting(waiting.get(each.placement.id))) for each in present]


@routes.add(
    "POST /v1/placements/<id>/confirm",
    "Make the reservation permanent",
    need="place",
    replies={200: PlacementReply},
    conflicts=("queued", "expired", "released"),
)
def confirm(completed: CompletedManager, id: str) -> views.Document:
    return views.placement(completed.confirm(id))


@routes.add(
    "POST /v1/placements/<id>/extend",
    "Keep a pending placement for `ttl_seconds` from now",
    need="place",
    body=ExtensionSchema(),
    example={"ttl_seconds": 3600},
    replies={200: PlacementReply},
    conflicts=("queued", "confirmed", "expired", "released"),
)
def extend(expire: ExpireManager, id: str, body: dict[str, Any]) -> views.Document:
    return views.placement(expire.extend(id, body["ttl_seconds"]))


@routes.add(
    "DELETE /v1/placements/<id>",
    "Release all of a placement's workloads and pending changes, or withdraw it from the queue",
    need="place",
    replies={204: None},
    conflicts=("confirmed",),
)
def release(expire: ExpireManager, id: str) -> None:
    expire.release_placement(id)
