"""The types of workloads, placements and refusals."""

from typing import Any, Literal, NotRequired, TypedDict

from scheduler.client.hosts import HugePages, Measurement, NodeRoom

State = Literal["pending", "confirmed", "released", "expired"]


class Pin(TypedDict):
    node: int
    cpus: str
    memory_mib: int
    huge_pages: NotRequired[HugePages]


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
    kind: Literal["move", "resize", "disputed"]
    placement: str | None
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
    numa: list[Pin]
    standby_host: str | None
    standby_numa: list[Pin]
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
    numa: NotRequired[list[Pin]]
    standby_host: NotRequired[str]
    standby_numa: NotRequired[list[Pin]]
    standby_devices: NotRequired[list[DeviceUse]]
    standby_disks: NotRequired[list[DiskUse]]
    state: NotRequired[State]


class Shortfall(TypedDict):
    load: NotRequired[Measurement]
    rule: str
    subject: NotRequired[str]
    detail: NotRequired[str]
    unit: NotRequired[str]
    wanted: NotRequired[float]
    free: NotRequired[float]
    nodes: NotRequired[list[NodeRoom]]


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
    notes: list[str]
    search_exhausted: bool


class Refusal(TypedDict):
    code: str
    message: str
    id: str
    workload: str
    fits: int
    reasons: list[Reason]
    near_misses: list[NearMiss]
    notes: list[str]
    search_exhausted: bool
    """The search stopped at its bound, so a fit may exist."""
    victims: NotRequired[list[str]]
    preemption: NotRequired[dict[str, Any]]


class Placement(Why):
    id: str
    state: State | Literal["dry_run"]
    expires_at: str | None
    workloads: list[Assignment]
    unplaced: list[str]
