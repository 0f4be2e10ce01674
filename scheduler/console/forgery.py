"""Keeps other sites from using the console through an operator's browser."""

import hmac
import re
import secrets

import flask

from scheduler.model.errors import ForbiddenError

_COOKIE = "scheduler_csrf"
_WELL_FORMED = re.compile("[0-9a-f]{32}")


def refuse_forgery() -> None:
    """Another site may link to a page. It may not post a form, nor have a plan made as if it were an image."""
    request = flask.request
    if request.method != "POST":
        if is_from_elsewhere(request) and request.headers.get("Sec-Fetch-Dest", "document") != "document":
            raise ForbiddenError("another site may link to the console, and not load it")
        return
    if is_from_elsewhere(request):
        raise ForbiddenError("the form was sent from another site")
    expected = _kept_token()
    if not (expected and hmac.compare_digest(expected.encode(), request.form.get("csrf", "").encode())):
        raise ForbiddenError("the form is out of date, or cookies are off; load its page again")


def csrf_token() -> str:
    """For a form to send back. Another site can read neither it nor the cookie that it must equal."""
    if "csrf" not in flask.g:
        token = flask.g.csrf = _kept_token() or secrets.token_hex(16)
        flask.after_this_request(lambda reply: with_cookie(reply, _COOKIE, token))
    return str(flask.g.csrf)


def with_cookie(reply: flask.Response, name: str, value: str, seconds: int | None = None) -> flask.Response:
    # Lax rather than Strict, so that a link from a chat opens the page.
    reply.set_cookie(name, value, seconds, secure=_came_over_https(flask.request), httponly=True, samesite="Lax")
    return reply


def _came_over_https(request: flask.Request) -> bool:
    """A proxy may have ended the TLS. Any sender's headers are believed: they only make its own cookie stricter."""
    is_forwarded = request.headers.get("X-Forwarded-Proto", "").startswith("https")
    return request.is_secure or is_forwarded or (request.origin or "").startswith("https://")


def _kept_token() -> str | None:
    kept = flask.request.cookies.get(_COOKIE, "")
    return kept if _WELL_FORMED.fullmatch(kept) else None


def is_from_elsewhere(request: flask.Request) -> bool:
    """Cookies do not tell ports apart, so the token alone would trust every other service on this machine."""
    # Browsers send this only over TLS and to loopback. Unlike the origin, it holds behind a proxy that changes Host.
    if site := request.headers.get("Sec-Fetch-Site"):
        return site not in ("same-origin", "none")
    return request.origin is not None and request.origin.partition("://")[2] != request.host
