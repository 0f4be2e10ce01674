"""Reservations and placements as the ledger stores them, the registry of collections, and logged changes."""

from collections.abc import Iterable, Mapping
from typing import Any, Literal, NamedTuple

from msgspec import field
from msgspec.structs import replace

from scheduler.model.inventory.governance import Group, Quota, Tag
from scheduler.model.inventory.numa import HugePages, Pin, page_count
from scheduler.model.inventory.objects import Host, Network, Storage, Zone
from scheduler.model.placement.decision import Assignment, Refusal
from scheduler.model.placement.disk_growth import grown_to
from scheduler.model.placement.parts import DeviceUse, DiskUse, NicUse, Volume
from scheduler.model.placement.queue import CapacityReservation, Queued, SetAside
from scheduler.model.placement.request_mix import Mix
from scheduler.model.placement.workload import Requested, Workload
from scheduler.model.placement.workload_change import WorkloadChange
from scheduler.model.record import Record
from scheduler.model.values.units import Amount

State = Literal["queued", "pending", "confirmed", "released", "expired"]
Kind = Literal["create", "move", "resize", "standby_move"]


class Reservation(Record, frozen=True, kw_only=True):
    """A pending change to a workload that is in the ledger."""

    placement: str
    expires_at_ms: int

    @property
    def is_dispute(self) -> bool:
        """Made by a late report that still shows the workload in this state, rather than by a placement."""
        return not self.placement


class Resize(Reservation, frozen=True, kw_only=True, tag="resize"):
    """Each field but the two sizes has all that the workload will have of its kind. None leaves that as it is."""

    cpus: Amount
    memory_mib: int
    numa: tuple[Pin, ...] | None = None
    standby_numa: tuple[Pin, ...] | None = None
    disks: tuple[DiskUse, ...] | None = None
    standby_disks: tuple[DiskUse, ...] | None = None
    requested: Requested | None = None
    huge_pages: HugePages | None = None

    def applied_to(self, workload: Workload) -> Workload:
        fields = ("numa", "standby_numa", "disks", "standby_disks", "requested", "huge_pages")
        parts = {field: new for field in fields if (new := getattr(self, field)) is not None}
        return replace(workload, cpus=self.cpus, memory_mib=self.memory_mib, **parts)

    def is_done(self, workload: Workload) -> bool:
        has_disks = self.disks is None or grown_to(workload.disks, self.disks) == workload.disks
        has_pages = (
            self.huge_pages is None
            or page_count(workload.huge_pages, self.huge_pages.size_kib) == self.huge_pages.count
        )
        return has_disks and has_pages and (workload.cpus, workload.memory_mib) == (self.cpus, self.memory_mib)

    def without_standby(self) -> "Resize":
        return replace(self, standby_numa=None, standby_disks=None)


class Move(Reservation, frozen=True, kw_only=True, tag="move"):
    host: str
    devices: tuple[DeviceUse, ...] = ()
    nics: tuple[NicUse, ...] = ()
    volumes: tuple[Volume, ...] = ()
    numa: tuple[Pin, ...] = ()
    new_disks: tuple[DiskUse, ...] = ()
    left_storages: tuple[str | None, ...] = ()
    """The new disks take the places of those on these storages. None stands for a machine's own volumes."""
    resize: Resize | None = None
    """For a resize that relocates: what is still to happen on the target once the workload is there."""

    def applied_to(self, workload: Workload) -> Workload:
        return self.resize.applied_to(self.moved(workload)) if self.resize else self.moved(workload)

    def moved(self, workload: Workload) -> Workload:
        """The workload on the target, at its present size."""
        new = iter(self.new_disks)
        disks = [next(new, None) if disk.storage in self.left_storages else disk for disk in workload.disks]
        # A report may have changed the NICs meanwhile. Then only their devices and ports are known to be stale.
        is_same = [nic.network for nic in workload.nics] == [nic.network for nic in self.nics]
        nics = self.nics if is_same else tuple(replace(nic, device=None, ports=()) for nic in workload.nics)
        return replace(
            workload.without_standby() if workload.standby_host == self.host else workload,
            host=self.host,
            devices=self.devices,
            disks=(*filter(None, disks), *new),
            nics=nics,
            volumes=self.volumes,
            numa=self.numa,
        )

    def is_done(self, workload: Workload) -> bool:
        return workload.host == self.host and (not self.resize or self.resize.is_done(workload))


class StandbyMove(Reservation, frozen=True, kw_only=True, tag="standby_move"):
    """A new host for the workload's standby, with what the standby has there. The workload itself stays."""

    host: str
    devices: tuple[DeviceUse, ...] = ()
    disks: tuple[DiskUse, ...] = ()
    volumes: tuple[Volume, ...] = ()
    numa: tuple[Pin, ...] = ()

    def applied_to(self, workload: Workload) -> Workload:
        return replace(
            workload,
            standby_host=self.host,
            standby_devices=self.devices,
            standby_disks=self.disks,
            standby_volumes=self.volumes,
            standby_numa=self.numa,
        )

    def is_done(self, workload: Workload) -> bool:
        """The workload may have failed over to its new standby already."""
        return self.host in (workload.standby_host, workload.host)


class Booking(Record, frozen=True, kw_only=True):
    """A workload in the ledger. At most one thing about it is pending: its arrival, or one change."""

    workload: Workload
    placement: str | None = None
    expires_at_ms: int | None = None
    change: Move | Resize | StandbyMove | None = None

    @property
    def id(self) -> str:
        return self.workload.id

    @property
    def state(self) -> State:
        return "confirmed" if self.expires_at_ms is None else "pending"

    @property
    def pending_placement(self) -> str | None:
        if self.change:
            return self.change.placement or None
        return None if self.expires_at_ms is None else self.placement

    @property
    def placements(self) -> set[str]:
        """The placement that made it, and the one that is changing it."""
        return set(filter(None, [self.placement, self.pending_placement]))

    @property
    def pending_until_ms(self) -> int | None:
        return self.change.expires_at_ms if self.change else self.expires_at_ms

    @property
    def resize(self) -> Resize | None:
        """The pending resize, whether in place or on the target of a move."""
        if isinstance(self.change, Move):
            return self.change.resize
        return self.change if isinstance(self.change, Resize) else None

    @property
    def target_host(self) -> str | None:
        """The host that a pending move takes capacity on, for the workload or for its standby."""
        return self.change.host if isinstance(self.change, Move | StandbyMove) else None

    @property
    def source_host(self) -> str | None:
        """The host that a pending move leaves. None if a report has taken the moving standby away meanwhile."""
        return self.workload.standby_host if isinstance(self.change, StandbyMove) else self.workload.host

    @property
    def hosts(self) -> list[str]:
        """Every host on which it takes capacity."""
        return list(filter(None, (self.workload.host, self.workload.standby_host, self.target_host)))

    @property
    def awaits_replacement(self) -> bool:
        """The workload has ended during its move, and only the target is still reserved."""
        return self.state == "pending" and bool(self.workload.controller)

    @property
    def is_kept_place(self) -> bool:
        """What a gang's member had, kept for its replacement."""
        return self.state == "pending" and not self.placement and bool(self.workload.gang)

    def with_resize(self, resize: Resize) -> "Booking":
        return replace(self, change=replace(self.change, resize=resize) if isinstance(self.change, Move) else resize)

    def expiring_at(self, at_ms: int) -> "Booking":
        """The booking with another end to its pending arrival or change."""
        if not self.change:
            return replace(self, expires_at_ms=at_ms)
        later = replace(self, change=replace(self.change, expires_at_ms=at_ms))
        return later.with_resize(replace(self.resize, expires_at_ms=at_ms)) if self.resize else later

    def is_overdue(self, now_ms: int) -> bool:
        return self.pending_until_ms is not None and self.pending_until_ms <= now_ms

    def confirmed(self) -> "Booking":
        workload = self.change.applied_to(self.workload) if self.change else self.workload
        return Booking(workload=workload, placement=self.placement)

    def lapsed(self) -> "Booking | None":
        """The booking once its pending arrival or change is given up. None if the arrival was pending."""
        return None if self.expires_at_ms is not None else replace(self, change=None)

    def as_of(self, now_ms: int) -> "Booking | None":
        return self.lapsed() if self.is_overdue(now_ms) else self


class WorkloadFilter(Record, frozen=True, kw_only=True):
    state: Literal["pending", "confirmed"] | None = None
    host: str | None = None
    project: str | None = None
    source: str | None = None
    placement: str | None = None


class Placement(Record, frozen=True, kw_only=True):
    """The answer that a request got. It outlives its entry in history while any of its workloads runs."""

    id: str
    fingerprint: str
    workloads: tuple[Assignment, ...]
    unplaced: tuple[str, ...] = ()
    refusal: Refusal | None = None
    expires_at_ms: int | None = None
    expired: tuple[str, ...] = ()
    note: dict[str, Any] = field(default_factory=dict)
    """What the adapter that made it needs to remember."""
    changes_made: tuple[str, ...] = ()
    """The workloads whose move or resize was confirmed. Their bookings no longer name this placement."""
    projects: tuple[str, ...] = ()
    changes: tuple[WorkloadChange, ...] = ()
    """Those of `workloads` that it moves or resizes. It creates the others."""
    queue_state: State | None = None
    """The state of a request that waits or has waited, as long as it has not been admitted. It has no `workloads`."""
    queue_message: str | None = None
    """Why it left the queue."""

    def kinds(self) -> list[Kind]:
        creates: list[Kind] = ["create"] if self.queue_state or len(self.changes) < len(self.workloads) else []
        return [*creates, *sorted({change.kind for change in self.changes})]

    def involves(self, host: str) -> bool:
        is_given = any(host in (each.host, each.standby_host) for each in self.workloads)
        return is_given or any(change.from_host == host for change in self.changes)


class PlacementFilter(Record, frozen=True, kw_only=True):
    state: State | None = None
    project: str | None = None
    host: str | None = None
    kind: Kind | None = None


class Fate(NamedTuple):
    """A placement's present state, as history shows it beside the decision."""

    state: State
    expires_at_ms: int | None
    """None unless it is queued, pending or has expired."""

    @classmethod
    def of(cls, placement: Placement, state: State) -> "Fate":
        return cls(state, placement.expires_at_ms if state in ("queued", "pending", "expired") else None)


class PlacementStatus(NamedTuple):
    placement: Placement
    states: Mapping[str, State]

    @property
    def state(self) -> State:
        present = set(self.states.values())
        precedence: tuple[State, ...] = ("pending", "confirmed", "expired")
        return next((state for state in precedence if state in present), self.placement.queue_state or "released")


COLLECTIONS: dict[str, type[Record]] = {
    "zones": Zone,
    "tags": Tag,
    "storages": Storage,
    "networks": Network,
    "groups": Group,
    "quotas": Quota,
    "hosts": Host,
    "workloads": Booking,
    "capacity_reservations": CapacityReservation,
}
"""The registry of collections, with the record that each stores. A collection refers only to those before it.

Routes, schemas, the YAML reader, the client's types and `scheduler list` all derive from this table.
"""

DOCUMENT_RECORDS: dict[str, type[Record]] = {**COLLECTIONS, "workloads": Workload}
"""The record that users write for each collection. Only workloads are stored inside another record."""

LOGGED: dict[str, type[Record]] = {**COLLECTIONS, "mixes": Mix, "queue": Queued, "set_asides": SetAside}
"""Everything that the change log follows."""


Key = tuple[str, str]
"""An object's collection and id."""


def noun_of(collection: str) -> str:
    return collection.removesuffix("s")


class Change(NamedTuple):
    """One object created (no `before`), replaced, or removed (no `after`)."""

    collection: str
    id: str
    before: Any
    after: Any

    def reversed(self) -> "Change":
        return Change(self.collection, self.id, self.after, self.before)


def removal_of(booking: Booking) -> Change:
    return Change("workloads", booking.id, booking, None)


def expiry_of(booking: Booking) -> Change:
    """Gives up what is pending: the workload's arrival, or else only its move or resize."""
    return Change("workloads", booking.id, booking, booking.lapsed())


def net_effect(changes: Iterable[Change]) -> list[Change]:
    """At most one change for each object, from its first state to its last."""
    merged: dict[tuple[str, str], Change] = {}
    for change in changes:
        earlier = merged.get(change[:2])
        merged[change[:2]] = change._replace(before=earlier.before) if earlier else change
    return [change for change in merged.values() if change.before != change.after]


class LogPosition(NamedTuple):
    """A point in the change log: everything before it had happened, and nothing from it on."""

    revision: int
    step: int
