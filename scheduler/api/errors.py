"""Every failure leaves as `{code, message}`."""

import logging
from typing import Any

import flask
from werkzeug.exceptions import HTTPException, MethodNotAllowed

from scheduler.api.routing import MalformedError, json_reply
from scheduler.model.errors import (
    ConflictError,
    ForbiddenError,
    InvalidError,
    NotFoundError,
    PreconditionError,
    SchedulerError,
    UnauthorizedError,
    UnavailableError,
)

log = logging.getLogger(__name__)

_STATUSES = {
    MalformedError: 400,
    UnauthorizedError: 401,
    ForbiddenError: 403,
    NotFoundError: 404,
    ConflictError: 409,
    PreconditionError: 412,
    InvalidError: 422,
    UnavailableError: 503,
}
_HTTP_FAILURES = {
    404: ("not_found", "there is no such route; /openapi.json lists them"),
    405: ("method_not_allowed", "this route does not take that method"),
}


def handle_errors(app: flask.Flask) -> None:
    app.register_error_handler(SchedulerError, _expected)
    app.register_error_handler(HTTPException, http_error)
    app.register_error_handler(Exception, _fault)


def _expected(error: SchedulerError) -> flask.Response:
    document: dict[str, Any] = {"code": error.code, "message": error.message}
    if isinstance(error, InvalidError):
        document["errors"] = error.errors
    return with_advice(error, json_reply(document, status_of(error)))


def status_of(error: SchedulerError) -> int:
    return next((status for kind, status in _STATUSES.items() if isinstance(error, kind)), 500)


def with_advice(error: SchedulerError, reply: flask.Response) -> flask.Response:
    if isinstance(error, UnavailableError):
        reply.headers["Retry-After"] = "1"
    if isinstance(error, UnauthorizedError):
        reply.headers["WWW-Authenticate"] = "Bearer"
    return reply


def too_large() -> str:
    return f"body: must be at most {(flask.request.max_content_length or 0) // 2**20} MiB"


def http_error(error: HTTPException) -> flask.Response:
    status = error.code or 400
    code, message = _HTTP_FAILURES.get(status, ("bad_request", error.description))
    if status == 413:
        code, message = "too_large", too_large()
    reply = json_reply({"code": code, "message": message}, status)
    if isinstance(error, MethodNotAllowed):
        reply.headers["Allow"] = ", ".join(sorted(error.valid_methods or ()))
    return reply


def _fault(error: Exception) -> flask.Response:
    log.error("%s %r failed", flask.request.method, flask.request.path, exc_info=error)
    return json_reply({"code": "internal", "message": "the service failed; its log says how"}, 500)
