"""The places where workloads can run."""

from typing import Literal

import msgspec

from scheduler.model.record import Record
from scheduler.model.units import Amount

API_SOURCE = "api"

HostType = Literal["hypervisor", "baremetal", "container"]


class Zone(Record, frozen=True, kw_only=True):
    id: str
    name: str | None = None
    region: str | None = None
    enabled: bool = True
    tags: tuple[str, ...] = ()
    source: str = API_SOURCE


class Device(Record, frozen=True, kw_only=True):
    id: str
    type: str
    model: str | None = None
    memory_mib: int | None = None
    shared: bool = False


class Host(Record, frozen=True, kw_only=True):
    id: str
    name: str | None = None
    zone: str | None = None
    type: HostType = "hypervisor"
    enabled: bool = True
    online: bool = True
    arch: str | None = None
    cpus: Amount
    memory_mib: int
    cpu_ratio: Amount = 1
    memory_ratio: Amount = 1
    reserved_cpus: Amount = 0
    reserved_memory_mib: int = 0
    held_cpus: Amount = 0
    held_memory_mib: int = 0
    tags: tuple[str, ...] = ()
    labels: dict[str, str] = msgspec.field(default_factory=dict)
    devices: tuple[Device, ...] = ()
    source: str = API_SOURCE


class HostFilter(Record, frozen=True, kw_only=True):
    types: tuple[HostType, ...] = ()
    zone: str | None = None
    available: bool | None = None
    overcommitted: bool | None = None
    names: tuple[str, ...] = ()
    """Ids or names."""
