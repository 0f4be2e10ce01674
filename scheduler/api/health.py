"""Whether the service is alive, and whether it can work."""

import flask

from scheduler import __version__
from scheduler.api import views
from scheduler.api.routing import Routes
from scheduler.api.schemas.replies import HealthReply
from scheduler.managers.scheduler import SchedulerManager

routes = Routes("Health")


@routes.add("GET /ping", "Answer `pong`", replies={200: None})
def ping(manager: SchedulerManager) -> flask.Response:
    return flask.Response("pong", content_type="text/plain")


@routes.add("GET /healthz", "Say that this worker is alive, and which jobs fail", replies={200: HealthReply})
def health(manager: SchedulerManager) -> views.Document:
    failing = dict(manager.failing_jobs)
    return {"status": "degraded" if failing else "ok", "version": __version__, "failing_jobs": failing}


@routes.add("GET /readyz", "Say that the ledger answers and this worker takes requests", replies={200: HealthReply})
def readiness(manager: SchedulerManager) -> views.Document:
    manager.check_ready()
    return {"status": "ok"}
