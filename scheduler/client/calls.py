"""The calls, their connections and their retries."""

import json
import random
import re
import time
import uuid
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import Any, Self, cast
from urllib.parse import quote, urlencode

import urllib3
from urllib3.exceptions import HTTPError, LocationValueError, NewConnectionError, ProtocolError

from scheduler import __version__
from scheduler.client.deadlines import Deadlines
from scheduler.client.errors import RefusedError, ServiceError, UnreachableError
from scheduler.client.history import Decision, HistoryItem, Replay, Verdict
from scheduler.client.hosts import AgentReceipt, Host, Receipt
from scheduler.client.inventory import Inventory, Tally, Zone
from scheduler.client.page import Page
from scheduler.client.placements import Placement, Workload
from scheduler.client.plans import Plan, PlanKind
from scheduler.client.sources import Source
from scheduler.client.usage import Recommendations, UsageHistograms, UsageReceipt
from scheduler.model.errors import InvalidError

DEFAULT_URL = "http://127.0.0.1:8897"

# Before each retry. They add up to long enough for a worker to be replaced, and less than a person will wait.
_PAUSES_SECONDS = (0.0, 0.1, 0.4, 0.8)
_LONGEST_RETRY_AFTER_SECONDS = 10
_CONNECT_SECONDS = 2
_LARGE_BODY_BYTES = 2**20
_IDLE_CONNECTIONS = 64
_REQUEST_ID = "X-Request-Id"
# Every other call is safe to repeat.
_AT_MOST_ONCE = {("usage",)}


class Client:
    """Keeps its connections open between calls. Any number of threads may share one."""

    def __init__(
        self,
        url: str = DEFAULT_URL,
        token: str | None = None,
        *,
        timeout_seconds: float = 120,
        ca_file: str | None = None,
    ) -> None:
        """`ca_file` has the authority to trust for an https URL, in place of the system's."""
        address = _parse_url(url)
        headers = {"Content-Type": "application/json", "User-Agent": f"region-scheduler/{__version__}"}
        self.url = address.url.rstrip("/")
        self._prefix = (address.path or "").rstrip("/")
        self._deadlines = Deadlines(timeout_seconds)
        self._pool = urllib3.connection_from_url(
            self.url,
            headers=headers,
            maxsize=_IDLE_CONNECTIONS,
            timeout=urllib3.Timeout(connect=_CONNECT_SECONDS, read=timeout_seconds),
            **({"ca_certs": ca_file} if address.scheme == "https" else {}),
        )
        if token:
            self.use_token(token)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._pool.close()

    def use_token(self, token: str) -> None:
        """For the calls from now on, as when a token is renewed."""
        if not re.fullmatch(r"[!-~]+", token.strip()):
            raise InvalidError({"token": "must be ASCII, without spaces"})
        self._pool.headers = {**self._pool.headers, "Authorization": f"Bearer {token.strip()}"}

    def apply(self, inventory: Mapping[str, Any] | bytes) -> dict[str, Tally]:
        """Create or replace the objects listed, atomically. Bytes are sent as they are, and must be JSON."""
        return cast(dict[str, Tally], self._call("PATCH", "inventory", body=inventory))

    def replace(
        self,
        inventory: Mapping[str, Any] | bytes,
        *,
        only: Sequence[str] | None = None,
        allow_mass_removal: bool = False,
    ) -> dict[str, Tally]:
        """As `apply`, and remove what is not listed: from the collections that it has, or from `only` these."""
        if only is not None and not only:
            return self.apply(inventory)
        tally = self._call(
            "PUT", "inventory", body=inventory, remove=only, allow_mass_removal=allow_mass_removal or None
        )
        return cast(dict[str, Tally], tally)

    def export(self) -> Inventory:
        return cast(Inventory, self._call("GET", "inventory"))

    def list(self, collection: str, *, limit: int | None = None, offset: int = 0) -> Page[Any]:
        """Of `Storage` for "storages", and so on. The next three answer with one such object."""
        return cast(Page[Any], self._call("GET", collection, limit=limit, offset=offset))

    def get(self, collection: str, id: str) -> Any:
        return self._call("GET", collection, id)

    def get_with_etag(self, collection: str, id: str) -> tuple[Any, str]:
        """A write that is given the ETag as `if_match` fails with `precondition_failed` if the object has changed."""
        reply = self._request("GET", (collection, id), None, {})
        return self._document(reply), reply.headers["ETag"]

    def put(self, collection: str, id: str, fields: Mapping[str, Any], *, if_match: str | None = None) -> Any:
        """Create the object, or replace it whole."""
        return self._document(self._request("PUT", (collection, id), fields, {}, if_match))

    def patch(self, collection: str, id: str, fields: Mapping[str, Any], *, if_match: str | None = None) -> Any:
        """Change these fields only. None resets one."""
        return self._document(self._request("PATCH", (collection, id), fields, {}, if_match))

    def delete(self, collection: str, id: str, *, force: bool = False, if_match: str | None = None) -> None:
        """`force`, for a host, releases its workloads too."""
        self._document(self._request("DELETE", (collection, id), None, {"force": force or None}, if_match))

    def cordon(self, id: str, *, reason: str | None = None) -> Host:
        """Close the host to new work until `uncordon`. Without a reason, a cordon that it has keeps its own."""
        stated = {} if reason is None else {"cordon": {"reason": reason}}
        return cast(Host, self.patch("hosts", id, {"enabled": False, **stated}))

    def uncordon(self, id: str) -> Host:
        return cast(Host, self.patch("hosts", id, {"enabled": None}))

    def sources(self) -> Page[Source]:
        return cast(Page[Source], self._call("GET", "sources"))

    def accept_removal(self, source: str) -> Source:
        """Let the source's held removal through."""
        return cast(Source, self._call("POST", "sources", source, "accept"))

    def zones(self, *, limit: int | None = None, offset: int = 0) -> Page[Zone]:
        return self.list("zones", limit=limit, offset=offset)

    def report_host(self, id: str, report: Mapping[str, Any]) -> AgentReceipt:
        """As an agent. From then on the host goes offline unless the call is repeated."""
        return cast(AgentReceipt, self._call("PUT", "hosts", id, "agent", body=report))

    def detach_agent(self, id: str) -> None:
        self._call("DELETE", "hosts", id, "agent")

    def hosts(
        self,
        *,
        type: str | None = None,
        zone: str | None = None,
        available: bool | None = None,
        overcommitted: bool | None = None,
        tag: str | None = None,
        storage: str | None = None,
        network: str | None = None,
        ids: Sequence[str] | None = None,
        limit: int | None = None,
        offset: int = 0,
    ) -> Page[Host]:
        """`ids` may hold names too."""
        if ids is not None and not ids:
            return {"items": [], "total": 0}
        filters = {"type": type, "zone": zone, "available": available, "overcommitted": overcommitted, "ids": ids}
        filters |= {"tag": tag, "storage": storage, "network": network}
        return cast(Page[Host], self._call("GET", "hosts", body=None, limit=limit, offset=offset, **filters))

    def candidates(self, *, limit: int | None = None, offset: int = 0, **filters: Any) -> Page[Host]:
        """Hosts, and then bare metal. The filters are those of `hosts`, and `type` may be "host" or "all" too."""
        if filters.get("ids") is not None and not filters["ids"]:
            return {"items": [], "total": 0}
        return cast(Page[Host], self._call("GET", "candidates", limit=limit, offset=offset, **filters))

    def host(self, id: str) -> Host:
        return cast(Host, self._call("GET", "hosts", id))

    def report_load(self, workloads_by_host: Mapping[str, Sequence[Mapping[str, Any]]]) -> Receipt:
        """Each workload has its `id`, and the `cpus` and `memory_mib` that it uses now."""
        hosts = [{"id": id, "workloads": workloads} for id, workloads in workloads_by_host.items()]
        return cast(Receipt, self._call("POST", "load", body={"hosts": hosts}))

    def workloads(
        self,
        *,
        state: str | None = None,
        host: str | None = None,
        project: str | None = None,
        source: str | None = None,
        placement: str | None = None,
        limit: int | None = None,
        offset: int = 0,
    ) -> Page[Workload]:
        filters = {"state": state, "host": host, "project": project, "source": source, "placement": placement}
        return cast(Page[Workload], self._call("GET", "workloads", body=None, limit=limit, offset=offset, **filters))

    def workload(self, id: str) -> Workload:
        return cast(Workload, self._call("GET", "workloads", id))

    def place(self, request: Mapping[str, Any]) -> Placement:
        """`request` is the body of `POST /v1/placements`. Raises `RefusedError` if there is no room."""
        # With its id fixed before the first try, a request that is sent twice is booked once.
        id = uuid.uuid4().hex[:20] if request.get("id") is None else request["id"]
        try:
            return cast(Placement, self._call("POST", "placements", body={**request, "id": id}))
        except UnreachableError as error:
            error.placement_id = id
            raise

    def placement(self, id: str) -> Placement:
        return cast(Placement, self._call("GET", "placements", id))

    def confirm(self, id: str) -> Placement:
        return cast(Placement, self._call("POST", "placements", id, "confirm"))

    def release(self, id: str) -> None:
        self._call("DELETE", "placements", id)

    def release_workload(self, id: str) -> None:
        self._call("DELETE", "workloads", id)

    def plan(self, kind: PlanKind, **fields: Any) -> Plan:
        """The fields are those of `POST /v1/plans`. It changes nothing."""
        return cast(Plan, self._call("POST", "plans", body={"kind": kind, **fields}))

    def history(
        self,
        *,
        since: datetime | None = None,
        until: datetime | None = None,
        outcome: str | None = None,
        dry_run: bool | None = None,
        project: str | None = None,
        host: str | None = None,
        workload: str | None = None,
        name: str | None = None,
        request_id: str | None = None,
        limit: int | None = None,
        offset: int = 0,
    ) -> Page[HistoryItem]:
        """Newest first. A time without a zone is UTC."""
        filters = {"since": since, "until": until, "outcome": outcome, "dry_run": dry_run}
        filters |= {"project": project, "host": host, "workload": workload, "name": name, "request_id": request_id}
        return cast(Page[HistoryItem], self._call("GET", "history", body=None, limit=limit, offset=offset, **filters))

    def explain(self, id: str) -> Decision:
        """A pod may be given as `namespace/name`."""
        return cast(Decision, self._call("GET", "history", *id.split("/", 1)))

    def explain_host(self, id: str, host: str, *, workload: str | None = None) -> Verdict:
        return cast(Verdict, self._call("GET", "history", id, "hosts", host, workload=workload))

    def replay(self, id: str, *, policy: str | None = None) -> Replay:
        return cast(Replay, self._call("POST", "history", id, "replay", body={"policy": policy}))

    def add_usage(self, samples: Sequence[Mapping[str, Any]]) -> UsageReceipt:
        """Not tried again once it may have arrived, since the samples would count twice."""
        return cast(UsageReceipt, self._call("POST", "usage", body={"samples": samples}))

    def recommendations(
        self,
        *,
        namespace: str | None = None,
        workload: str | None = None,
        container: str | None = None,
        order: str | None = None,
        limit: int | None = None,
        offset: int = 0,
    ) -> Recommendations:
        """`order` is "name", or "cpus" or "memory" for the most to be won back first."""
        query: dict[str, Any] = {"namespace": namespace, "workload": workload, "container": container, "order": order}
        return cast(Recommendations, self._call("GET", "recommendations", limit=limit, offset=offset, **query))

    def histograms(self, namespace: str, workload: str, container: str) -> UsageHistograms:
        return cast(UsageHistograms, self._call("GET", "recommendations", namespace, workload, container))

    def _call(self, method: str, *path: str, body: Mapping[str, Any] | bytes | None = None, **query: object) -> Any:
        return self._document(self._request(method, path, body, query))

    def _request(
        self,
        method: str,
        path: tuple[str, ...],
        body: Mapping[str, Any] | bytes | None,
        query: Mapping[str, object],
        if_match: str | None = None,
    ) -> urllib3.BaseHTTPResponse:
        target = "/".join([self._prefix, "v1", *map(_segment, path)]) + _query_string(query)
        headers = {**self._pool.headers, **({} if if_match is None else {"If-Match": if_match})}
        encoded = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
        return self._send(method, target, encoded, headers, path in _AT_MOST_ONCE)

    def _document(self, reply: urllib3.BaseHTTPResponse) -> Any:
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
        kind = RefusedError if document["code"] == "no_capacity" else ServiceError
        raise kind(reply.status, document, reply.headers.get(_REQUEST_ID))

    def _send(
        self, method: str, target: str, body: bytes | None, headers: Mapping[str, str], at_most_once: bool
    ) -> urllib3.BaseHTTPResponse:
        pauses, maybe_received = iter(_PAUSES_SECONDS), False
        # urllib3 sends the body within the time-out for connecting, which is too short for a large one.
        timeout = self._pool.timeout.read_timeout if len(body or b"") > _LARGE_BODY_BYTES else self._pool.timeout
        while True:
            pause = next(pauses, None)
            headers = {**headers, **self._deadlines.header()}
            try:
                reply = self._pool.urlopen(
                    method, target, body, headers, retries=False, redirect=False, timeout=timeout
                )
            except HTTPError as error:
                maybe_received |= isinstance(error, ProtocolError | urllib3.exceptions.ReadTimeoutError)
                pause = None if at_most_once and maybe_received else pause
                # A time-out has had its wait already, and a bad certificate will not get better.
                if pause is None or not isinstance(error, NewConnectionError | ProtocolError):
                    message = f"no answer from {self.url}: {_cause_of(error)}"
                    raise UnreachableError(message, maybe_received=maybe_received) from error
            else:
                self._deadlines.learn(reply.headers)
                if method == "DELETE" and reply.status == 404 and maybe_received:
                    # The try whose answer was lost has removed it.
                    return urllib3.HTTPResponse(status=204)
                if reply.status not in (429, 502, 503, 504):
                    return reply
                maybe_received |= reply.status in (502, 504) or b'"code":"outcome_unknown"' in reply.data
                pause = None if at_most_once and maybe_received else pause
                if pause is None or (pause := max(pause, _retry_after_seconds(reply))) > _LONGEST_RETRY_AFTER_SECONDS:
                    # The last answer may say that nothing was written, but it speaks only for the last try.
                    if maybe_received:
                        request = f", request {reply.headers[_REQUEST_ID]}" if _REQUEST_ID in reply.headers else ""
                        message = (
                            f"{self.url} could not say whether the call took effect (status {reply.status}{request})"
                        )
                        raise UnreachableError(message, maybe_received=True)
                    return reply
            # Callers that failed together should not come back together.
            time.sleep(pause * random.uniform(1, 1.2))


def _parse_url(url: str) -> urllib3.util.Url:
    try:
        address = urllib3.util.parse_url(url.strip() if "://" in url else f"http://{url.strip()}")
    except LocationValueError:
        address = urllib3.util.Url()
    if address.auth:
        raise InvalidError({"url": "must not hold a user or a password; give a token instead"})
    if address.scheme not in ("http", "https") or not address.host or address.query or address.fragment:
        raise InvalidError({"url": f"{url!r} is not an address such as {DEFAULT_URL}"})
    return address


def _segment(id: str) -> str:
    # Quoting cannot protect these: on the way they are resolved, and the call would reach another route.
    if id in ("", ".", "..") or "/" in id:
        raise InvalidError({"id": f"{id!r} must not be empty, '.' or '..', nor contain '/'"})
    return quote(id, safe="", errors="surrogatepass")


def _query_string(query: Mapping[str, object]) -> str:
    stated = {name: value for name, value in query.items() if value is not None}
    stated |= {name: str(value).lower() for name, value in stated.items() if isinstance(value, bool)}
    stated |= {name: value.isoformat() for name, value in stated.items() if isinstance(value, datetime)}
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
    """The system's own few words, without urllib3's wrapping."""
    while inner := error.__cause__ or error.__context__:
        error = inner
    words = getattr(error, "strerror", None) or str(error) or type(error).__name__
    return words[0].lower() + words[1:].strip()
