"""Requests that wait, and the capacity that is held for later: for the head of a line, or by a capacity reservation."""

from typing import Annotated, Literal

from scheduler.model.fields import Name, Spec, Time
from scheduler.model.inventory.objects import Item
from scheduler.model.placement.parts import DeviceRequests, DiskRequests, NicRequests
from scheduler.model.placement.request import PlacementRequest, Together
from scheduler.model.placement.workload import Constraints
from scheduler.model.record import Record
from scheduler.model.values import limits

HoldRule = Literal["queue", "capacity_reservation"]
WaitOutcome = Literal["admitted", "expired", "withdrawn"]


class Queued(Record, frozen=True, kw_only=True):
    """A request that waits. Its id is the placement's."""

    id: str
    request: PlacementRequest
    priority: int
    """A copy of `request.priority`, which is slow to work out for a request with many entries."""
    turn: int
    """Its place in the order of arrival."""
    queued_at_ms: int
    expires_at_ms: int
    actor: str | None = None
    request_id: str | None = None
    """Its admission is logged as the work of the call that queued it."""
    nominated: dict[str, str] = {}  # noqa: RUF012
    """For each of its workloads, the host on which victims are stopping for it."""


class SetAside(Record, frozen=True, kw_only=True):
    """Capacity for the head of a line, whose id it has."""

    id: str
    starts_at_ms: int | None
    """When enough will have ended for the request to fit. None if that depends on work without `run_seconds`."""
    hosts: tuple[str, ...]
    """Where the request would go. Other work may take these hosts, if that leaves the request as good a place."""
    blockers: int = 0
    """Without a start: the fewest workloads that have been in its way, which it last reached at `progress_at_ms`."""
    progress_at_ms: int = 0
    tries: int = 0
    given_up: tuple[str, ...] = ()
    """Hosts on which nothing ended for so long that others are tried first."""


class Kept(Record, frozen=True, kw_only=True):
    """How a hold limited one decision. History records it, so that replay needs no forecast."""

    rule: HoldRule
    holders: tuple[str, ...]
    """The first few."""
    from_ms: int | None
    """Work that ends by then is not limited. None if the capacity is held from now."""
    most_workloads: dict[str, int] | None
    """For each limited host, how many workloads it may have afterwards. None closes every host."""


class ReservedShape(Constraints, frozen=True, kw_only=True):
    count: Annotated[int, Spec("How many of this shape.", least=1, most=limits.WORKLOADS_PER_REQUEST)] = 1
    devices: DeviceRequests = ()
    disks: DiskRequests = ()
    nics: NicRequests = ()


class CapacityReservation(Item, frozen=True, kw_only=True):
    """Capacity for a project from a date. It is tied to no host."""

    project: Name
    workloads: Annotated[tuple[ReservedShape, ...], Spec("Shapes, with `count`.", least=1, most=limits.RESERVED_SHAPES)]
    together: Together | None = None
    starts_at: Annotated[Time | None, Spec("Default: now.")] = None
    ends_at: Annotated[Time | None, Spec("Default: when it is deleted.")] = None
