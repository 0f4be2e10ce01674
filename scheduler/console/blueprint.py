"""Every page of the console, each bound to the managers that it uses."""

import logging
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlencode

import flask
from werkzeug.exceptions import HTTPException

from scheduler.api.access import Gate, needs
from scheduler.api.blueprint import managers_for
from scheduler.api.errors import status_of, with_advice
from scheduler.api.routing import check_path_ids
from scheduler.console import activity, candidates, fleet, history, queue, recommendations, reference, rollouts, what_if
from scheduler.console.forgery import refuse_forgery
from scheduler.console.rendering import page, redirect
from scheduler.console.sessions import Sessions
from scheduler.managers.candidates import CandidateManager
from scheduler.managers.scheduler import SchedulerManager
from scheduler.model.errors import SchedulerError, UnauthorizedError

log = logging.getLogger(__name__)

# A function's name is the endpoint that templates link to.
_PAGES: dict[str, Callable[..., Any]] = {
    "GET /": fleet.fleet,
    "GET /console/candidates": candidates.candidates,
    "GET /console/candidates/<id>": candidates.host,
    "GET /console/queue": queue.queue,
    "GET /console/history": history.history,
    "GET /console/history/<id>": history.decision,
    "POST /console/history/<id>/again": what_if.try_again,
    "GET /console/activity": activity.activity,
    "GET /console/rollouts": rollouts.list_rollouts,
    "GET /console/rollouts/<id>": rollouts.show_rollout,
    "GET /console/what-if": what_if.dry_run_form,
    "POST /console/what-if": what_if.dry_run,
    "GET /console/what-if/<kind>": what_if.plan,
    "GET /console/recommendations": recommendations.recommendations,
    "GET /console/recommendations/<namespace>/<workload>/<container>": recommendations.container,
    "GET /docs": reference.reference,
    "GET /docs/openapi.json": reference.document,
}
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; "
    "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
}
_STATIC = Path(__file__).parent / "static"
_FORM_BYTES = 2**20


def console_blueprint(manager: SchedulerManager, gate: Gate) -> flask.Blueprint:
    blueprint, sessions = flask.Blueprint("console", __name__), Sessions(manager.sessions, gate)
    gate.accept_sessions(blueprint.name, sessions.recognise)

    def add(line: str, endpoint: str, view: Callable[..., Any]) -> None:
        method, path = line.split()
        blueprint.add_url_rule(path, endpoint, view, methods=[method], provide_automatic_options=False)

    for line, show in _PAGES.items():
        add(
            line,
            show.__name__,
            needs("read")(partial(_show, manager.candidates, partial(show, *managers_for(show, manager)))),
        )
    add("POST /console/sign-in", "sign_in", needs("nothing")(partial(sessions.sign_in)))
    add("POST /console/sign-out", "sign_out", needs("nothing")(partial(sessions.sign_out)))
    add("GET /console/static/<name>", "static_file", _static_file)
    # These are left in the address bar after a wrong token, or typed by hand.
    for path in ("/console/sign-in", "/console", "/console/"):
        add(f"GET {path}", "home", _home)
    for path in ("/console/<path:rest>", "/docs/", "/docs/<path:rest>"):
        add(f"GET {path}", "missing", _missing)
    blueprint.before_request(_check_request)
    blueprint.after_request(_with_headers)
    blueprint.register_error_handler(UnauthorizedError, sessions.ask_for_token)
    blueprint.register_error_handler(SchedulerError, _expected)
    blueprint.register_error_handler(HTTPException, _http_error)
    blueprint.register_error_handler(Exception, _fault)
    return blueprint


def _show(candidates: CandidateManager, show: Callable[..., Any], /, **ids: str) -> Any:
    check_path_ids(ids)
    flask.g.names_of = cache(candidates.names)
    return show(**ids)


@needs("nothing")
def _static_file(name: str) -> flask.Response:
    return flask.send_from_directory(_STATIC, name)


@needs("nothing")
def _home() -> flask.Response:
    return redirect("/")


@needs("read")
def _missing(rest: str = "") -> flask.Response:
    request = flask.request
    if not request.path.endswith("/"):
        flask.abort(404)
    return redirect(f"{quote(request.path.rstrip('/'))}?{urlencode(list(request.args.items(multi=True)))}".rstrip("?"))


def _check_request() -> None:
    flask.request.max_content_length = flask.request.max_form_memory_size = _FORM_BYTES
    if flask.request.endpoint != "console.sign_out":
        refuse_forgery()


def _with_headers(reply: flask.Response) -> flask.Response:
    reply.headers.update(_HEADERS)
    reply.headers.setdefault("Cache-Control", "no-store")
    return reply


def _expected(error: SchedulerError) -> flask.Response:
    return with_advice(error, page("error", status_of(error), message=error.message))


def _http_error(error: HTTPException) -> flask.Response:
    too_large = f"a form may hold at most {_FORM_BYTES // 2**20} MiB; the API takes more"
    return page("error", error.code or 400, message=too_large if error.code == 413 else "there is no such page")


def _fault(error: Exception) -> flask.Response:
    log.error("%s %r failed", flask.request.method, flask.request.path, exc_info=error)
    return page("error", 500, message="the service failed; its log says how")
