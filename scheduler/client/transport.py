"""Sends calls over pooled connections, retries them where that is safe, and raises their errors."""

import json
import random
import re
import time
from collections.abc import Mapping
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import Any, NamedTuple
from urllib.parse import quote, urlencode

import urllib3
from urllib3.exceptions import ConnectTimeoutError, HTTPError, LocationValueError, NewConnectionError, ProtocolError

from scheduler import __version__
from scheduler.client.deadlines import Deadlines
from scheduler.client.errors import RefusedError, ServiceError, UnreachableError
from scheduler.model.errors import InvalidError

Body = Mapping[str, Any] | bytes | None

# Before each retry. They add up to long enough for a worker to be replaced, and less than a person will wait.
_PAUSES_SECONDS = (0.0, 0.1, 0.4, 0.8)
_LONGEST_RETRY_AFTER_SECONDS = 10
_CONNECT_SECONDS = 2
_LARGE_BODY_BYTES = 2**20
_IDLE_CONNECTIONS = 64
_REQUEST_ID = "X-Request-Id"
# Every other call is safe to repeat.
_AT_MOST_ONCE = {("usage",)}


class _Replica(NamedTuple):
    url: str
    path_prefix: str
    pool: urllib3.HTTPConnectionPool


class Transport:
    def __init__(self, url: str, timeout_seconds: float, ca_file: str | None) -> None:
        # Only a comma before a scheme divides, because a path prefix may hold one too.
        self._replicas = [_replica_at(each, ca_file) for each in re.split(r",\s*(?=https?://)", url)]
        self._current = 0
        self._headers = {"Content-Type": "application/json", "User-Agent": f"region-scheduler/{__version__}"}
        self._timeout_seconds = timeout_seconds
        self._deadlines = Deadlines(timeout_seconds)

    @property
    def url(self) -> str:
        """Of the replica that is in use."""
        return self._replicas[self._current].url

    def close(self) -> None:
        for replica in self._replicas:
            replica.pool.close()

    def use_token(self, token: str) -> None:
        if not re.fullmatch(r"[!-~]+", token.strip()):
            raise InvalidError({"token": "must be ASCII, without spaces"})
        self._headers = {**self._headers, "Authorization": f"Bearer {token.strip()}"}

    def call(self, method: str, *path: str, body: Body = None, if_match: str | None = None, **query: object) -> Any:
        """The reply's JSON. `path` is the segments after `/v1`. Query values that are None are left out."""
        return self.document(self.send(method, path, body, query, if_match))

    def document(self, reply: urllib3.BaseHTTPResponse) -> Any:
        if reply.status == 204:
            return None
        try:
            document = json.loads(reply.data)
        except ValueError:
            document = None
        if isinstance(document, dict) and reply.status < 300:
            return document
        if not isinstance(document, dict) or not {"code", "message"} <= document.keys():
            message = f"{self.url} answered {reply.status} {reply.reason}, but not as a scheduler does"
            raise UnreachableError(message, maybe_received=True)
        if reply.status in (400, 422) and document.get("errors"):
            raise InvalidError(document["errors"])
        # A capacity reservation that cannot be made or drawn on has this code too, but no reasons by host.
        kind = RefusedError if document["code"] == "no_capacity" and "reasons" in document else ServiceError
        raise kind(reply.status, document, reply.headers.get(_REQUEST_ID))

    def send(
        self, method: str, path: tuple[str, ...], body: Body, query: Mapping[str, object], if_match: str | None = None
    ) -> urllib3.BaseHTTPResponse:
        target = "/".join(["/v1", *map(_segment, path)]) + _query_string(query)
        headers = {**self._headers, **({} if if_match is None else {"If-Match": if_match})}
        body = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
        at_most_once = path in _AT_MOST_ONCE
        pauses, maybe_received = iter(_PAUSES_SECONDS), False
        # urllib3 sends the body within the time-out for connecting, which is too short for a large one.
        connect_seconds = self._timeout_seconds if len(body or b"") > _LARGE_BODY_BYTES else _CONNECT_SECONDS
        timeout = urllib3.Timeout(connect=connect_seconds, read=self._timeout_seconds)
        # A time-out has had its wait already, unless there is another replica. A bad certificate will not get better.
        retried = (ProtocolError, ConnectTimeoutError if len(self._replicas) > 1 else NewConnectionError)
        # The call counts its own turns, so that other threads' failures cannot send it to the same replica each time.
        turn = self._current
        while True:
            url, path_prefix, pool = self._replicas[turn]
            turn = (turn + 1) % len(self._replicas)
            pause = next(pauses, None)
            headers |= self._deadlines.header()
            try:
                reply = pool.urlopen(
                    method, path_prefix + target, body, headers, retries=False, redirect=False, timeout=timeout
                )
            except HTTPError as error:
                self._current = turn
                maybe_received |= isinstance(error, ProtocolError | urllib3.exceptions.ReadTimeoutError)
                pause = None if at_most_once and maybe_received else pause
                if pause is None or not isinstance(error, retried):
                    message = f"no answer from {url}: {_cause_of(error)}"
                    raise UnreachableError(message, maybe_received=maybe_received) from error
            else:
                self._deadlines.learn(reply.headers)
                if method == "DELETE" and reply.status == 404 and maybe_received:
                    # An earlier try, whose answer was lost, removed the object.
                    return urllib3.HTTPResponse(status=204)
                if reply.status not in (429, 502, 503, 504):
                    return reply
                self._current = turn
                maybe_received |= reply.status in (502, 504) or b'"code":"outcome_unknown"' in reply.data
                pause = None if at_most_once and maybe_received else pause
                if pause is None or (pause := max(pause, _retry_after_seconds(reply))) > _LONGEST_RETRY_AFTER_SECONDS:
                    # The last answer may say that nothing was written, but it speaks only for the last try.
                    if maybe_received:
                        request = f", request {reply.headers[_REQUEST_ID]}" if _REQUEST_ID in reply.headers else ""
                        message = f"{url} could not say whether the call took effect (status {reply.status}{request})"
                        raise UnreachableError(message, maybe_received=True)
                    return reply
            # Jitter, so that callers that failed together do not retry together.
            time.sleep(pause * random.uniform(1, 1.2))


def _replica_at(url: str, ca_file: str | None) -> _Replica:
    address = _parse_url(url)
    trust = {"ca_certs": ca_file} if address.scheme == "https" else {}
    pool = urllib3.connection_from_url(address.url, maxsize=_IDLE_CONNECTIONS, **trust)
    return _Replica(address.url.rstrip("/"), (address.path or "").rstrip("/"), pool)


def _parse_url(url: str) -> urllib3.util.Url:
    try:
        address = urllib3.util.parse_url(url.strip() if "://" in url else f"http://{url.strip()}")
    except LocationValueError:
        address = urllib3.util.Url()
    if address.auth:
        raise InvalidError({"url": "must not hold a user or a password; give a token instead"})
    if address.scheme not in ("http", "https") or not address.host or address.query or address.fragment:
        raise InvalidError({"url": f"{url!r} is not an address such as http://127.0.0.1:8897"})
    return address


def _segment(id: str) -> str:
    # Quoting cannot protect these: on the way they are resolved, and the call would reach another route.
    if id in ("", ".", "..") or "/" in id:
        raise InvalidError({"id": f"{id!r} must not be empty, '.' or '..', nor contain '/'"})
    return quote(id, safe="", errors="surrogatepass")


def _query_string(query: Mapping[str, object]) -> str:
    stated = {name: value for name, value in query.items() if value is not None}
    stated |= {name: str(value).lower() for name, value in stated.items() if isinstance(value, bool)}
    # Without its fraction, `until` would stand for a whole second.
    times = {name: value for name, value in stated.items() if isinstance(value, datetime)}
    stated |= {name: value.isoformat(timespec="microseconds") for name, value in times.items()}
    return f"?{urlencode(stated, doseq=True, errors='surrogatepass')}" if stated else ""


def _retry_after_seconds(reply: urllib3.BaseHTTPResponse) -> float:
    header = reply.headers.get("Retry-After", "0").strip()
    try:
        if header.isdecimal():
            return float(header)
        return (parsedate_to_datetime(header) - datetime.now(UTC)).total_seconds()
    except (ValueError, TypeError):
        return 0


def _cause_of(error: BaseException) -> str:
    """The operating system's message, without urllib3's wrapping."""
    while inner := error.__cause__ or error.__context__:
        error = inner
    words = getattr(error, "strerror", None) or str(error) or type(error).__name__
    return words[0].lower() + words[1:].strip()
