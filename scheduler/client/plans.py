"""The types of the answers to `Client.plan`."""

from typing import Literal, TypedDict

from scheduler.client.placements import NearMiss, Reason

PlanKind = Literal["drain", "rebalance", "consolidate", "failover", "capacity"]

PlannedMove = TypedDict(
    "PlannedMove",
    {
        "workload": str,
        "name": str | None,
        "from": str,
        "to": str,
        "cpus": float,
        "memory_mib": int,
        "local_disk_mib": int,
        "purpose": str,
        "ready": bool,
    },
)


class Stranded(TypedDict):
    workload: str
    name: str | None
    host: str
    reasons: list[Reason]
    near_misses: list[NearMiss]
    message: str


class Load(TypedDict):
    highest: float
    lowest: float
    mean: float
    hosts_in_use: int


class HostLoad(TypedDict):
    host: str
    before: float
    after: float


class Unresolved(TypedDict):
    problem: str
    subject: str
    message: str


class FreedDevice(TypedDict):
    host: str
    id: str


class UnsafeDomain(TypedDict):
    domain: str
    stranded: list[Stranded]


class _OfSomeKinds(TypedDict, total=False):
    moves: list[PlannedMove]
    before: Load
    after: Load
    host_loads: list[HostLoad]
    stranded: list[Stranded]
    leaving: list[str]
    unresolved: list[Unresolved]
    freed_hosts: list[str]
    emptying_hosts: list[str]
    freed_devices: list[FreedDevice]
    safe: bool | None
    unsafe: list[UnsafeDomain]
    undecided: list[str]
    domains: int
    checked: int
    hosts_outside: int
    fits: int
    by_zone: dict[str, int]
    limited_by: str | None
    reasons: list[Reason]


class Plan(_OfSomeKinds):
    kind: PlanKind
    message: str
    stopped_early: bool
