"""The types of inventory other than hosts, and of the answers to writing it."""

from typing import Any, NotRequired, TypedDict

Inventory = dict[str, list[dict[str, Any]]]


class Tally(TypedDict):
    created: int
    updated: int
    removed: int
    unchanged: int
    outdated: NotRequired[int]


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
