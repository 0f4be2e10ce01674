"""Every route of the API, each bound to the managers that it uses."""

from functools import cache, partial
from inspect import signature
from itertools import takewhile
from typing import Any

import flask

from scheduler.api.access import needs
from scheduler.api.openapi import openapi_document
from scheduler.api.routes import (
    agents,
    events,
    health,
    history,
    inventory,
    loads,
    placements,
    plans,
    queue,
    rollouts,
    sources,
    status,
    usage,
)
from scheduler.api.routing import Handler, Routes
from scheduler.managers.scheduler import SchedulerManager

_description = Routes("Description")
GROUPS = (
    placements.routes,
    queue.routes,
    plans.routes,
    rollouts.routes,
    inventory.routes,
    sources.routes,
    agents.routes,
    loads.routes,
    history.routes,
    events.routes,
    usage.routes,
    status.routes,
    health.routes,
    _description,
)


@_description.add("GET /openapi.json", "This document", replies={200: None})
@cache
def description() -> dict[str, Any]:
    return openapi_document(GROUPS)


def managers_for(handler: Handler, manager: SchedulerManager) -> list[Any]:
    """A handler's first parameters name the attributes of `SchedulerManager` that it needs, such as `tasks`."""
    names = takewhile(partial(hasattr, manager), signature(handler).parameters)
    return [getattr(manager, name) for name in names]


def api_blueprint(manager: SchedulerManager) -> flask.Blueprint:
    blueprint = flask.Blueprint("api", __name__)
    for group in GROUPS:
        for route in group.routes:
            endpoint = f"{route.method} {route.path}".replace(".", "_")
            view = needs(route.dry_run_need or route.need)(partial(route.respond, managers_for(route.handler, manager)))
            blueprint.add_url_rule(route.path, endpoint, view, methods=[route.method], provide_automatic_options=False)
    return blueprint
