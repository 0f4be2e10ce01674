"""The Python client of the HTTP API."""

import json
import random
import re
import time
import uuid
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import Any, Generic, Literal, NotRequired, Self, TypedDict, TypeVar, cast
from urllib.parse import quote, urlencode

import urllib3
from urllib3.exceptions import HTTPError, LocationValueError, NewConnectionError, ProtocolError

from scheduler import __version__
from scheduler.model.errors import InvalidError, SchedulerError

T = TypeVar("T")
State = Literal["pending", "confirmed", "released", "expired"]
Outcome = Literal["placed", "partial", "refused"]
Inventory = dict[str, list[dict[str, Any]]]

DEFAULT_URL = "http://127.0.0.1:8897"

# Before each retry. They add up to long enough for a worker to be replaced, and less than a person will wait.
_PAUSES_SECONDS = (0.0, 0.1, 0.4, 0.8)
_LONGEST_RETRY_AFTER_SECONDS = 10
_CONNECT_SECONDS = 2
_IDLE_CONNECTIONS = 64


class Page(TypedDict, Generic[T]):
    items: list[T]
    total: int


class Tally(TypedDict):
    created: int
    updated: int
    removed: int
    unchanged: int


class Item(TypedDict):
    id: str
    name: str | None
    source: str


class Marked(Item):
    enabled: bool
    tags: list[str]
    labels: dict[str, str]


class Owned(Marked):
    allowed_domains: list[str]
    allowed_projects: list[str]


class Zone(Marked):
    region: str | None


class RequestRule(TypedDict):
    condition: str
    strategy: str


class Tag(Item):
    resource: str
    default_strategy: str | None
    condition: str | None
    requests: list[RequestRule]


class Group(Item):
    policy: str
    domain: str
    max_per_domain: int
    strict: bool
    members: dict[str, int]


class Usage(TypedDict):
    total: float
    ratio: float
    reserved: float
    held: float
    used: float
    pending: float
    free: float
    measured_free: NotRequired[int]


class Quota(Item):
    project: str | None
    domain: str | None
    zone: str | None
    region: str | None
    host_labels: dict[str, list[str]]
    workloads: int | None
    cpus: float | None
    memory_mib: int | None
    disk_mib: int | None
    devices: float | None
    nics: int | None
    usage: dict[str, Usage]


class Pool(Owned):
    usage: Usage
    host_count: int
    overcommitted: bool


class Storage(Pool):
    capacity_mib: int
    type: str
    medium: str | None
    online: bool
    ratio: float
    reserved_mib: int
    held_mib: int
    device_held_mib: int
    measured_used_mib: int | None


class Network(Pool):
    addresses: int
    held_addresses: int
    kind: str
    auto_allocate: bool
    ipv6: bool


class Device(TypedDict):
    id: str
    type: str
    vendor: str | None
    model: str | None
    mode: str | None
    path: str | None
    memory_mib: int | None
    shared: bool
    slots: int
    networks: list[str]
    enabled: bool


class Port(TypedDict):
    id: str
    networks: list[str]
    up: bool


class PhysicalDisk(TypedDict):
    id: str
    size_mib: int
    medium: str | None
    driver: str | None
    adapter: int
    slot: int | None
    min_strip_kib: int | None
    max_strip_kib: int | None


class DeviceUsage(TypedDict):
    free: float


class HostUsage(TypedDict):
    cpus: Usage
    memory_mib: Usage
    devices: dict[str, DeviceUsage]
    storages: dict[str, Usage]
    workloads: int


class Host(Owned):
    zone: str | None
    type: str
    online: bool
    arch: str | None
    cpus: float
    memory_mib: int
    cpu_ratio: float
    memory_ratio: float
    reserved_cpus: float
    reserved_memory_mib: int
    held_cpus: float
    held_memory_mib: int
    device_held_cpus: float
    device_held_memory_mib: int
    max_workloads: int | None
    max_workload_cpus: float | None
    storages: list[str]
    networks: list[str]
    devices: list[Device]
    boot_mode: str | None
    physical_disks: list[PhysicalDisk]
    ports: list[Port]
    usage: HostUsage
    available: bool
    overcommitted: bool


class DeviceUse(TypedDict):
    id: str
    share: float
    memory_mib: NotRequired[int]


class DiskUse(TypedDict):
    size_mib: int
    storage: NotRequired[str]
    volume: NotRequired[int]
    existing: NotRequired[bool]


class NicUse(TypedDict):
    network: str
    device: NotRequired[str]
    ports: NotRequired[list[str]]
    existing: NotRequired[bool]


class Volume(TypedDict):
    level: str
    disks: list[str]
    size_mib: int


class PendingChange(TypedDict):
    kind: Literal["move", "resize"]
    placement: str
    expires_at: str
    host: str
    cpus: float
    memory_mib: int


class Workload(TypedDict):
    """The reply also has the constraints that it was placed under, named as in a request."""

    id: str
    name: str | None
    host: str
    cpus: float
    memory_mib: int
    devices: list[DeviceUse]
    disks: list[DiskUse]
    nics: list[NicUse]
    volumes: list[Volume]
    standby_host: str | None
    standby_devices: list[DeviceUse]
    standby_disks: list[DiskUse]
    groups: list[str]
    project: str | None
    domain: str | None
    change: PendingChange | None
    source: str | None
    state: State
    placement: str | None
    expires_at: str | None


class Assignment(TypedDict):
    id: str
    host: str
    devices: NotRequired[list[DeviceUse]]
    disks: NotRequired[list[DiskUse]]
    nics: NotRequired[list[NicUse]]
    volumes: NotRequired[list[Volume]]
    standby_host: NotRequired[str]
    standby_devices: NotRequired[list[DeviceUse]]
    standby_disks: NotRequired[list[DiskUse]]
    state: NotRequired[State]


class Shortfall(TypedDict):
    rule: str
    subject: NotRequired[str]
    detail: NotRequired[str]
    unit: NotRequired[str]
    wanted: NotRequired[float]
    free: NotRequired[float]


class Reason(TypedDict):
    rule: str
    hosts: int
    short: int


class NearMiss(TypedDict):
    host: str
    shortfalls: list[Shortfall]


class Why(TypedDict, total=False):
    """Present where a workload found no host."""

    workload: str
    fits: int
    reasons: list[Reason]
    near_misses: list[NearMiss]


class Refusal(TypedDict):
    code: str
    message: str
    id: str
    workload: str
    fits: int
    reasons: list[Reason]
    near_misses: list[NearMiss]


class Placement(Why):
    id: str
    state: State | Literal["dry_run"]
    expires_at: str | None
    workloads: list[Assignment]
    unplaced: list[str]


class ScoredHost(TypedDict):
    host: str
    score: float
    parts: dict[str, float]


class Choice(TypedDict):
    workload: str
    candidates: int
    weights: dict[str, float]
    winner: ScoredHost
    runners_up: list[ScoredHost]


class Result(Why):
    outcome: Outcome
    workloads: list[Assignment]
    unplaced: list[str]
    choices: list[Choice]
    repacked: bool


class HistoryItem(TypedDict):
    id: str
    at: str
    outcome: Outcome
    dry_run: bool
    policy: str
    requested: int
    placed: int
    cpus: float
    memory_mib: int
    projects: list[str]
    hosts: list[str]
    rule: str | None


class Decision(HistoryItem):
    request: dict[str, Any]
    result: Result
    weights: dict[str, float]
    timings: dict[str, float]
    explanation: list[str]


class Verdict(TypedDict):
    workload: str
    host: str
    shortfalls: list[Shortfall]
    scored: ScoredHost | None
    choice: Choice | None
    explanation: list[str]


class Replay(TypedDict):
    same: bool
    policy: str
    result: Result
    original: Result
    explanation: list[str]


class ServiceError(SchedulerError):
    """The service answered with an error. `code` tells which."""

    def __init__(self, status: int, body: Mapping[str, Any]) -> None:
        super().__init__(body["code"], body["message"])
        self.status = status
        self.body = body


class RefusedError(ServiceError):
    """No room was found, and nothing is held."""

    @property
    def refusal(self) -> Refusal:
        return cast(Refusal, self.body)


class UnreachableError(SchedulerError):
    """No answer came from a scheduler. A write may or may not have happened, and is safe to repeat."""

    def __init__(self, message: str, *, maybe_received: bool) -> None:
        super().__init__("unreachable", message)
        self.maybe_received = maybe_received
        self.placement_id: str | None = None
        """From `Client.place`: the id to repeat the request with."""


class Client:
    """Keeps its connections open between calls. Any number of threads may share one."""

    def __init__(self, url: str = DEFAULT_URL, token: str | None = None, *, timeout_seconds: float = 120) -> None:
        address = _parse_url(url)
        headers = {"Content-Type": "application/json", "User-Agent": f"region-scheduler/{__version__}"}
        if token:
            if not re.fullmatch(r"[!-~]+", token.strip()):
                raise InvalidError({"token": "must be ASCII, without spaces"})
            headers["Authorization"] = f"Bearer {token.strip()}"
        self.url = address.url.rstrip("/")
        self._prefix = (address.path or "").rstrip("/")
        self._pool = urllib3.connection_from_url(
            self.url,
            headers=headers,
            maxsize=_IDLE_CONNECTIONS,
            timeout=urllib3.Timeout(connect=_CONNECT_SECONDS, read=timeout_seconds),
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._pool.close()

    def apply(self, inventory: Mapping[str, Any]) -> dict[str, Tally]:
        """Create or replace the objects listed, atomically."""
        return cast(dict[str, Tally], self._call("PATCH", "inventory", body=inventory))

    def replace(self, inventory: Mapping[str, Any], *, only: Sequence[str] | None = None) -> dict[str, Tally]:
        """As `apply`, and remove what is not listed: from every collection, or from `only` these."""
        if only is not None and not only:
            return self.apply(inventory)
        return cast(dict[str, Tally], self._call("PUT", "inventory", body=inventory, remove=only))

    def export(self) -> Inventory:
        return cast(Inventory, self._call("GET", "inventory"))

    def list(self, collection: str, *, limit: int | None = None, offset: int = 0) -> Page[Any]:
        """Of `Storage` for "storages", and so on. The next three answer with one such object."""
        return cast(Page[Any], self._call("GET", collection, limit=limit, offset=offset))

    def get(self, collection: str, id: str) -> Any:
        return self._call("GET", collection, id)

    def put(self, collection: str, id: str, fields: Mapping[str, Any]) -> Any:
        """Create the object, or replace it whole."""
        return self._call("PUT", collection, id, body=fields)

    def patch(self, collection: str, id: str, fields: Mapping[str, Any]) -> Any:
        """Change these fields only. None resets one."""
        return self._call("PATCH", collection, id, body=fields)

    def delete(self, collection: str, id: str, *, force: bool = False) -> None:
        """`force`, for a host, releases its workloads too."""
        self._call("DELETE", collection, id, force=force or None)

    def zones(self, *, limit: int | None = None, offset: int = 0) -> Page[Zone]:
        return self.list("zones", limit=limit, offset=offset)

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
        limit: int | None = None,
        offset: int = 0,
    ) -> Page[HistoryItem]:
        """Newest first. A time without a zone is UTC."""
        filters = {"since": since, "until": until, "outcome": outcome, "dry_run": dry_run}
        filters |= {"project": project, "host": host, "workload": workload}
        return cast(Page[HistoryItem], self._call("GET", "history", body=None, limit=limit, offset=offset, **filters))

    def explain(self, id: str) -> Decision:
        return cast(Decision, self._call("GET", "history", id))

    def explain_host(self, id: str, host: str, *, workload: str | None = None) -> Verdict:
        return cast(Verdict, self._call("GET", "history", id, "hosts", host, workload=workload))

    def replay(self, id: str, *, policy: str | None = None) -> Replay:
        return cast(Replay, self._call("POST", "history", id, "replay", body={"policy": policy}))

    def _call(self, method: str, *path: str, body: Mapping[str, Any] | None = None, **query: object) -> Any:
        target = "/".join([self._prefix, "v1", *map(_segment, path)]) + _query_string(query)
        reply = self._send(method, target, None if body is None else json.dumps(body).encode())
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
        raise (RefusedError if document["code"] == "no_capacity" else ServiceError)(reply.status, document)

    def _send(self, method: str, target: str, body: bytes | None) -> urllib3.BaseHTTPResponse:
        """Every call of this client is safe to repeat."""
        pauses, maybe_received = iter(_PAUSES_SECONDS), False
        while True:
            pause = next(pauses, None)
            try:
                reply = self._pool.urlopen(method, target, body, retries=False, redirect=False)
            except HTTPError as error:
                maybe_received |= isinstance(error, ProtocolError | urllib3.exceptions.ReadTimeoutError)
                # A time-out has had its wait already, and a bad certificate will not get better.
                if pause is None or not isinstance(error, NewConnectionError | ProtocolError):
                    message = f"no answer from {self.url}: {_cause_of(error)}"
                    raise UnreachableError(message, maybe_received=maybe_received) from error
            else:
                if pause is None or reply.status not in (429, 502, 503, 504):
                    return reply
                pause = max(pause, _retry_after_seconds(reply))
                if pause > _LONGEST_RETRY_AFTER_SECONDS:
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
