"""A workload, as it is asked for and as it stands on a host."""

from scheduler.model.inventory import API_SOURCE, HostType
from scheduler.model.record import Record
from scheduler.model.units import Amount


class DeviceRequest(Record, frozen=True, kw_only=True):
    """Whole devices, or with `share` or `memory_mib` a part of one shared device."""

    type: str
    count: int = 1
    models: tuple[str, ...] = ()
    share: Amount | None = None
    memory_mib: int | None = None


class DeviceUse(Record, frozen=True, kw_only=True):
    """A part of one device. Where `memory_mib` is set it is exact, and `share` is rounded up from it."""

    id: str
    share: Amount
    memory_mib: int | None = None


class Constraints(Record, frozen=True, kw_only=True):
    """What a workload asks of a host, and goes on asking once it is placed."""

    cpus: Amount = 0
    memory_mib: int = 0
    host_type: HostType | None = None
    zone: str | None = None
    hosts: tuple[str, ...] | None = None
    arch: str | None = None
    project: str | None = None
    priority: int = 0
    movable: bool = True


class Shape(Constraints, frozen=True, kw_only=True):
    """Everything that decides where a workload may go. Equal shapes share the engine's work."""

    devices: tuple[DeviceRequest, ...] = ()


class Requested(Record, frozen=True, kw_only=True):
    """The parts of a shape that an assignment answers, kept so that the workload can be placed again."""

    devices: tuple[DeviceRequest, ...] = ()


class Workload(Constraints, frozen=True, kw_only=True):
    id: str
    name: str | None = None
    host: str
    devices: tuple[DeviceUse, ...] = ()
    requested: Requested | None = None
    source: str | None = API_SOURCE
    """None while it is only ours: we placed it and nobody has reported it."""
