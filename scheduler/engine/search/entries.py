"""The entries of a request, each with its shape and the way that a chosen host becomes a booking."""

from collections.abc import Callable, Mapping, Sequence, Set
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import msgspec
from msgspec.structs import replace

from scheduler.engine.checks import Picked, Veto
from scheduler.engine.fleet import Fleet
from scheduler.engine.search.resizing import Resizing
from scheduler.engine.search.shaping import fields_read, shape_of_move, shape_of_new, shape_of_standby_move
from scheduler.engine.shape import DiskGrowth, Shape
from scheduler.engine.state.terms import Term, affinity_terms
from scheduler.model.placement.booking import Booking, Change, Move, Resize, StandbyMove
from scheduler.model.placement.decision import Assignment
from scheduler.model.placement.queue import Kept
from scheduler.model.placement.request import PlacementRequest, WorkloadRequest
from scheduler.model.placement.shortfall import Shortfall
from scheduler.model.placement.workload import Constraints, Requested, Workload, fields_of
from scheduler.model.values.times import NEVER_MS, iso_time, ms_of
from scheduler.model.values.units import to_milli

if TYPE_CHECKING:
    from scheduler.engine.failover.guard import Guard

Booked = tuple[Assignment, Change]
Book = Callable[[str, str, Picked], Booked]
"""Takes a workload's id, its host and what was picked there. The booking is pending."""


class Entry(NamedTuple):
    shape: Shape
    ids: list[str]
    book: Book
    elsewhere: "Entry | None" = None
    """For a resize that may relocate, the entry to place if this one does not fit."""
    moves_standby: bool = False
    guard: "Guard | None" = None
    """Set if some zone has a `failover_domain`."""

    def veto(self, id: str, since: Sequence[Change] = (), *, may_yield: bool = False) -> Veto | None:
        """With `may_yield`, it lets a workload go that cannot stay where it is. `Guard.objection` explains `since`."""
        if not (guard := self.guard):
            return None

        def veto(row: int, picked: Picked) -> Shortfall | None:
            _, change = self.book(id, guard.host_ids[row], picked)
            is_forced = may_yield and any(map(guard.must_yield_to, (change, *since)))
            return None if is_forced else guard.objection(change, since)

        return veto

    def host_in(self, assignment: Assignment) -> str:
        return assignment.chosen_host(for_standby=self.moves_standby)


def entries_of(
    fleet: Fleet,
    request: PlacementRequest,
    subjects: Mapping[str, Booking],
    now_ms: int,
    among: Set[str] | None = None,
    kept: tuple[Kept, ...] = (),
) -> list[Entry]:
    """With `among`, for the workloads with those ids alone. The fleet must have the request's own group."""
    terms, group = terms_of(request, now_ms), request.own_group
    entries, co_members = [], _moving_together(fleet, request, subjects)
    known: dict[bytes, tuple[Shape, Workload]] = {}
    by_name = "name" in fleet.derived(fields_read)
    arriving = arriving_terms(request)
    for wanted, all_ids in request.entries():
        if not (ids := all_ids if among is None else [id for id in all_ids if id in among]):
            continue
        if wanted.move and wanted.moves_standby:
            shape = shape_of_standby_move(fleet, subjects[wanted.move].workload, wanted)
            shape = replace(shape, kept=kept)
            book = partial(book_standby_move, subjects[wanted.move], terms)
        elif wanted.move:
            shape = shape_of_move(fleet, subjects[wanted.move].workload, wanted, arriving)
            together = {id: co_members[id] for id in shape.groups if id in co_members}
            shape = replace(shape, moving_together=together, kept=kept)
            book = partial(book_move, subjects[wanted.move], terms)
        elif wanted.resize:
            entries.append(_resize_entry(fleet, subjects[wanted.resize], wanted, terms, kept, arriving))
            continue
        else:
            # Callers list workloads that differ only in id and name, and those share the work.
            key = msgspec.json.encode(replace(wanted, id=None, count=1, name=wanted.name if by_name else None))
            if key not in known:
                member = replace(wanted, groups=(*wanted.groups, group.id)) if group else wanted
                shape = shape_of_new(fleet, member, arriving)
                known[key] = replace(shape, kept=kept) if kept else shape, unplaced(fleet, member, request, now_ms)
            shape, workload = known[key]
            book = partial(book_new, replace(workload, name=wanted.name), terms)
        entries.append(Entry(shape, ids, book, moves_standby=wanted.moves_standby))
    return entries


def arriving_terms(request: PlacementRequest) -> set[Term]:
    return {term for wanted in request.workloads for term in affinity_terms(wanted)}


def _resize_entry(
    fleet: Fleet,
    subject: Booking,
    wanted: WorkloadRequest,
    terms: Mapping[str, Any],
    kept: tuple[Kept, ...],
    arriving: Set[Term],
) -> Entry:
    resizing = Resizing(fleet, subject.workload, wanted)
    entry = Entry(
        replace(resizing.in_place(), kept=kept), [subject.id], partial(_book_resize, subject, resizing, terms)
    )
    if not (wanted.relocate and subject.workload.movable):
        return entry
    ties = fleet.neighbours.ties_of(subject.workload, arriving, subject.workload.host)
    shape = replace(resizing.elsewhere(), kept=kept, ties=ties)
    return entry._replace(elsewhere=Entry(shape, entry.ids, partial(_book_relocation, subject, resizing, shape, terms)))


def terms_of(request: PlacementRequest, now_ms: int) -> dict[str, Any]:
    return {"placement": request.id, "expires_at_ms": now_ms + to_milli(request.ttl_seconds)}


def _moving_together(
    fleet: Fleet, request: PlacementRequest, subjects: Mapping[str, Booking]
) -> dict[str, tuple[str, ...]]:
    """For each `together` group, the hosts that its members leave. Empty with `best_effort`, which could split it."""
    sources: dict[str, list[str]] = {}
    moving = [subjects[each.move].workload for each in request.workloads if each.move and not each.moves_standby]
    for workload in () if request.best_effort else moving:
        for id in workload.groups:
            if fleet.groups.need(id).policy == "together":
                sources.setdefault(id, []).append(workload.host)
    return {id: tuple(hosts) for id, hosts in sources.items()}


def end_of(fleet: Fleet, request: PlacementRequest, now_ms: int) -> int:
    """When its workloads will have ended if they start now. Those that draw on a reservation end with it at latest."""
    reservation = (
        fleet.capacity_reservations.get(request.capacity_reservation) if request.capacity_reservation else None
    )
    own_ms = now_ms + to_milli(request.run_seconds) if request.run_seconds else NEVER_MS
    return min(own_ms, ms_of(reservation.ends_at)) if reservation and reservation.ends_at else own_ms


def unplaced(fleet: Fleet, wanted: WorkloadRequest, request: PlacementRequest, now_ms: int) -> Workload:
    """The fields that every workload of the entry stores in the ledger, whichever host it gets."""
    requested = None
    if wanted.devices or wanted.disks or wanted.nics:
        # An admin's `ignore_ownership` applies to this request only, so it is not stored.
        nics = tuple(replace(nic, ignore_ownership=False) for nic in wanted.nics)
        requested = Requested(devices=wanted.devices, disks=wanted.disks, nics=nics)
    ends_at_ms = end_of(fleet, request, now_ms)
    return Workload(
        **fields_of(wanted, Constraints),
        id="",
        host="",
        requested=requested,
        ends_at=iso_time(ends_at_ms) if ends_at_ms < NEVER_MS else None,
        gang=request.id if request.gang or request.together else None,
        capacity_reservation=request.capacity_reservation,
        source=None,
    )


def book_new(unplaced: Workload, terms: Mapping[str, Any], id: str, host: str, picked: Picked) -> Booked:
    booking = Booking(workload=replace(unplaced, id=id, host=host, **picked), **terms)
    return Assignment(id=id, host=host, **picked), Change("workloads", id, None, booking)


def book_move(subject: Booking, terms: Mapping[str, Any], id: str, host: str, picked: Picked) -> Booked:
    return _book_change(subject, _move_of(subject.workload, terms, host, picked))


def book_standby_move(subject: Booking, terms: Mapping[str, Any], id: str, host: str, picked: Picked) -> Booked:
    parts = {field: picked.get(field, ()) for field in ("devices", "volumes", "numa")}
    copies = tuple(disk for disk in picked.get("disks", ()) if not disk.existing)
    return _book_change(subject, StandbyMove(host=host, disks=copies, **parts, **terms))


def _move_of(workload: Workload, terms: Mapping[str, Any], host: str, picked: Picked) -> Move:
    replaced = [
        (old, new) for old, new in zip(workload.disks, picked.get("disks", ()), strict=True) if not new.existing
    ]
    nics = zip(workload.nics, picked.get("nics", ()), strict=True)
    return Move(
        host=host,
        devices=picked.get("devices", ()),
        nics=tuple(replace(new, existing=old.existing) for old, new in nics),
        volumes=picked.get("volumes", ()),
        numa=picked.get("numa", ()),
        new_disks=tuple(new for _, new in replaced),
        left_storages=tuple(dict.fromkeys(old.storage for old, _ in replaced)),
        **terms,
    )


def _book_resize(
    subject: Booking, resizing: Resizing, terms: Mapping[str, Any], id: str, host: str, picked: Picked
) -> Booked:
    return _book_change(subject, resizing.reservation(subject.workload.disks, picked, terms))


def _book_relocation(
    subject: Booking, resizing: Resizing, shape: Shape, terms: Mapping[str, Any], id: str, host: str, picked: Picked
) -> Booked:
    """The move takes the disks along at their present sizes, and its resize grows them."""
    own = subject.workload.disks
    moved = [
        replace(new, size_mib=old.size_mib, existing=new.existing or isinstance(asked, DiskGrowth))
        for old, new, asked in zip(own, picked.get("disks", ()), shape.disks, strict=False)
    ]
    disks = [old if new.existing else new for old, new in zip(own, moved, strict=True)]
    resize = replace(resizing.reservation(disks, picked, terms), numa=None)
    move = _move_of(subject.workload, terms, host, {**picked, "disks": moved})
    return _book_change(subject, replace(move, resize=resize))


def _book_change(subject: Booking, change: Move | Resize | StandbyMove) -> Booked:
    assignment = Assignment(**fields_of(change.applied_to(subject.workload), Assignment))
    return assignment, Change("workloads", subject.id, subject, replace(subject, change=change))
