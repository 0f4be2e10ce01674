"""The list of hosts and bare metal, and each one's page."""

from typing import Any

import flask

from scheduler.api.schemas.fields import OneOf
from scheduler.api.schemas.queries import CandidateQuery, PageQuery, split_host_query
from scheduler.console.activity import host_timeline
from scheduler.console.names import host_id
from scheduler.console.queries import read_paged_query
from scheduler.console.rendering import page
from scheduler.events.manager import EventManager
from scheduler.managers.candidates import CandidateManager
from scheduler.model.page import Page

_STATES: dict[str, dict[str, Any]] = {"available": {"available": True}, "unavailable": {"available": False}}
_STATES |= {"closed": {"closed": True}, "overcommitted": {"overcommitted": True}}
# The form has no field for these, and a filter that cannot be seen would mislead.
_NOT_ON_THE_FORM = ("available", "closed", "overcommitted", "storage", "network", "ids")


class ListQuery(CandidateQuery):
    state = OneOf(list(_STATES))


class HostPageQuery(PageQuery):
    wait = OneOf(("1",))


def candidates(candidates: CandidateManager) -> flask.Response:
    filters, window = read_paged_query(ListQuery(exclude=_NOT_ON_THE_FORM), rows=50)
    filters |= _STATES.get(filters.pop("state", ""), {})
    listed = candidates.list_hosts(*split_host_query(filters | window._asdict()), bare_metal_last=True)
    return page("candidates", listed=listed, window=window, choices=candidates.filter_choices())


def host(candidates: CandidateManager, events: EventManager, id: str) -> flask.Response:
    query, window = read_paged_query(HostPageQuery(), rows=100)
    id = host_id(id)
    sheet, timeline = candidates.host_detail(id), host_timeline(events, id, may_wait="wait" in query)
    listed = Page(sheet.claims[window.span], len(sheet.claims))
    return page("host", sheet=sheet, listed=listed, window=window, timeline=timeline)
