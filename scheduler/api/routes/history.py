"""Past decisions: what they were, why, and what else they might have been."""

from typing import Any

import flask

from scheduler.api import views
from scheduler.api.routing import Routes, page_reply
from scheduler.api.schemas import queries, replies
from scheduler.api.schemas.placements import ReplayRequestSchema
from scheduler.managers.candidates import CandidateManager
from scheduler.managers.history import HistoryManager
from scheduler.managers.queue.manager import QueueManager
from scheduler.model.history import HistoryFilter
from scheduler.model.page import Window
from scheduler.queueing.standing import tell_standing

routes = Routes("History")


@routes.add(
    "GET /v1/history",
    "List decisions, newest first",
    query=queries.HistoryQuery(),
    replies={200: replies.page_of(replies.HistoryItem)},
)
def list_decisions(candidates: CandidateManager, history: HistoryManager, query: dict[str, Any]) -> flask.Response:
    filters, window = queries.split_window(query)
    listed = history.list_decisions(HistoryFilter(**filters), window)
    host = None if listed.total else filters.get("host")
    # History outlives hosts, so a host that any decision concerned is not reported as unknown.
    if host and not history.list_decisions(HistoryFilter(host=host), Window(0, 0)).total:
        candidates.check_host_filter(host)
    fates = history.fates(listed.items)
    return page_reply(listed, lambda line: views.summary(line, fates.get(line.id)))


@routes.add("GET /v1/history/<id>", "Show and explain an id's latest attempt", replies={200: replies.HistoryReply})
def show(history: HistoryManager, queue: QueueManager, id: str) -> views.Document:
    entry = history.get(id)
    document = views.history_entry(entry, history.names(entry), history.fate_of(entry))
    if waiting := queue.waiting([id] if entry.decision.queued else ()).get(id):
        document["explanation"] = [*tell_standing(waiting.standing), "", "When it came:", *document["explanation"]]
    return document


@routes.add(
    "GET /v1/history/<id>/hosts/<host>",
    "Say why a decision did not choose the host with this id or name",
    query=queries.VerdictQuery(),
    replies={200: replies.VerdictReply},
    conflicts=("replay_unavailable",),
)
def why_not(history: HistoryManager, id: str, host: str, query: dict[str, Any]) -> views.Document:
    return views.verdict(history.why_not(id, host, **query), history.names(history.get(id)))


@routes.add(
    "POST /v1/history/<id>/replay",
    "Decide again on the fleet as it then was; nothing is reserved or recorded",
    need="read",
    body=ReplayRequestSchema(),
    example={"policy": "pack"},
    replies={200: replies.ReplayReply},
    conflicts=("replay_unavailable",),
)
def replay(history: HistoryManager, id: str, body: dict[str, Any]) -> views.Document:
    again = history.replay(id, **body)
    return views.replay(again, history.names(again.entry))
