"""Tells the writer how long an HTTP caller waits: until it hangs up, or until the deadline that it sent."""

import socket
from functools import partial

import flask

from scheduler.api.views import timestamp
from scheduler.model.caller_deadline import Wait, waiting
from scheduler.model.errors import InvalidError
from scheduler.model.values.times import zoned_ms_of

DEADLINE = "X-Deadline"
_TCP_ESTABLISHED = b"\x01"


def heed_deadlines(app: flask.Flask) -> None:
    app.before_request(_begin)
    app.after_request(_end)


def _begin() -> None:
    environ = flask.request.environ
    stated = environ.get("HTTP_X_DEADLINE")
    waiting.set(Wait(partial(_has_hung_up, environ.get("gunicorn.socket")), None if stated is None else _read(stated)))


def _end(reply: flask.Response) -> flask.Response:
    if (wait := waiting.get()) and wait.deadline_ms is not None and (now := timestamp(wait.checked_at_ms)):
        reply.headers["X-Ledger-Time"] = now
    waiting.set(None)
    return reply


def _read(stated: str) -> int:
    try:
        return zoned_ms_of(stated)
    except ValueError:
        raise InvalidError({DEADLINE: "must be a time with a zone, such as 2030-01-31T12:00:00Z"}) from None


def _has_hung_up(connection: socket.socket | None) -> bool:
    """Asks Linux for the TCP state. A trial read is unreliable, because of TLS and the worker's own time-outs."""
    if connection is None or not hasattr(socket, "TCP_INFO"):
        return False
    return connection.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, 1) != _TCP_ESTABLISHED
