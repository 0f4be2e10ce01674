"""Keeps the ledger free of references to things that do not exist."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import islice
from operator import attrgetter
from typing import Any, NamedTuple

from scheduler.engine.domains import check_domain
from scheduler.engine.fleet import Fleet
from scheduler.engine.state.tagging import host_tags
from scheduler.ledger.unit_of_work import UnitOfWork
from scheduler.model.errors import ConflictError, InvalidError
from scheduler.model.inventory.governance import Quota
from scheduler.model.inventory.objects import Host
from scheduler.model.placement.booking import Booking, Change, Move, StandbyMove, noun_of
from scheduler.model.placement.parts import DeviceUse, DiskUse, NicUse
from scheduler.model.placement.queue import CapacityReservation
from scheduler.model.placement.request import PlacementRequest
from scheduler.model.placement.workload import Wants
from scheduler.model.plan import Capacity, Drain, MakeRoom, PlanRequest, Preemption
from scheduler.model.values.suggestions import did_you_mean_id
from scheduler.queueing.reservations import wanted_for
from scheduler.store.queries import bookings
from scheduler.store.transaction import chunked

Paths = Mapping[tuple[str, str], str]
"""Where in the caller's document each object stands, as the start of a field path."""

Lookup = Callable[[str, str], Any]

_MOST_ERRORS = 1000
_LISTS_OF_IDS = {"zones": "zones", "hosts": "hosts", "standby_hosts": "hosts", "groups": "groups"}
_naming_fields_of = attrgetter("zone", "disks", "nics", *_LISTS_OF_IDS)


class Reference(NamedTuple):
    field: str
    collection: str
    id: str
    host: str | None = None
    """The host on which a workload uses this storage or network."""
    device: DeviceUse | None = None
    """Set where the reference is to a device of the host `id`."""

    def resolves(self, lookup: Lookup) -> bool:
        target = lookup(self.collection, self.id)
        if target and (use := self.device):
            return any(each.id == use.id and (each.memory_mib or not use.memory_mib) for each in target.devices)
        return target is not None

    def __str__(self) -> str:
        whole = f"{noun_of(self.collection)} {self.id!r}"
        if not self.device:
            return whole
        return f"device {self.device.id!r}{' with memory_mib' if self.device.memory_mib else ''} on {whole}"


class Loss(NamedTuple):
    reference: Reference
    user: str
    is_gone: bool
    """If not, it is still there, but the user's host no longer lists it."""


def references_of(item: object) -> Iterator[Reference]:
    match item:
        case Host():
            yield from _one("zone", "zones", item.zone)
            yield from _each("storages", "storages", item.storages)
            yield from _each("networks", "networks", item.networks)
            for field in ("devices", "ports"):
                for index, part in enumerate(getattr(item, field)):
                    yield from _each(f"{field}[{index}].networks", "networks", part.networks)
        case Quota():
            yield from _one("zone", "zones", item.zone)
        case Booking(workload=workload, change=change):
            # A workload's `zone` and `hosts` are left out: they may name what has since gone, and that harms nothing.
            yield from _each("groups", "groups", workload.groups)
            yield from _on_host("", workload.host, workload.devices, workload.disks, workload.nics)
            if standby_host := workload.standby_host:
                yield from _on_host("standby_", standby_host, workload.standby_devices, workload.standby_disks, ())
                # The host must also reach the workload's networks and shared disks.
                yield from islice(_on_host("", standby_host, (), workload.disks, workload.nics), 1, None)
            if isinstance(change, Move):
                moved = change.applied_to(workload)
                yield from _on_host("change.", moved.host, moved.devices, moved.disks, moved.nics)
            elif isinstance(change, StandbyMove):
                yield from _on_host("change.", change.host, change.devices, change.disks, ())
                yield from islice(_on_host("", change.host, (), workload.disks, workload.nics), 1, None)
            elif change and change.disks:
                yield from _on_host("change.", workload.host, (), change.disks, ())
            if standby_host and (resize := item.resize) and resize.disks:
                yield from _on_host("change.", standby_host, (), (*resize.disks, *(resize.standby_disks or ())), ())
        case CapacityReservation():
            for index, shape in enumerate(item.workloads):
                named = references_of(wanted_for(item, shape))
                yield from (each._replace(field=f"workloads[{index}].{each.field}") for each in named)
        case Wants():
            yield from _one("zone", "zones", item.zone)
            for field, collection in _LISTS_OF_IDS.items():
                yield from _each(field, collection, getattr(item, field) or ())
            for index, disk in enumerate(item.disks):
                yield from _one(f"disks[{index}].storage", "storages", disk.storage)
            for index, nic in enumerate(item.nics):
                yield from _one(f"nics[{index}].network", "networks", nic.network)


def _one(field: str, collection: str, id: str | None, host: str | None = None) -> Iterator[Reference]:
    if id:
        yield Reference(field, collection, id, host)


def _each(field: str, collection: str, ids: Iterable[str]) -> Iterator[Reference]:
    return (Reference(f"{field}[{index}]", collection, id) for index, id in enumerate(ids))


def _on_host(
    prefix: str, host: str, devices: Sequence[DeviceUse], disks: Sequence[DiskUse], nics: Sequence[NicUse]
) -> Iterator[Reference]:
    yield Reference(f"{prefix}host", "hosts", host)
    for index, use in enumerate(devices):
        yield Reference(f"{prefix}devices[{index}].id", "hosts", host, device=use)
    for index, disk in enumerate(disks):
        yield from _one(f"{prefix}disks[{index}].storage", "storages", disk.storage, host)
    for index, nic in enumerate(nics):
        yield Reference(f"{prefix}nics[{index}].network", "networks", nic.network, host)


def all_references_resolve(fleet: Fleet, booking: Booking) -> bool:
    return all(reference.resolves(fleet.get) for reference in references_of(booking))


def check_request_references(fleet: Fleet, request: PlacementRequest) -> None:
    naming = ((index, each) for index, each in enumerate(request.workloads) if any(_naming_fields_of(each)))
    _check_named(fleet, ((f"workloads[{index}].", references_of(each)) for index, each in naming))
    if request.together:
        check_domain(fleet, "together.domain", request.together.domain)


def check_domains(fleet: Fleet, changes: Sequence[Change]) -> None:
    """The changes are on the fleet. Only a key that they set is checked, since hosts may lose a label later."""
    for collection, _, before, after in changes:
        if collection == "zones" and after and after.failover_domain not in (None, before and before.failover_domain):
            check_domain(fleet, "failover_domain", after.failover_domain)
        elif (
            collection == "capacity_reservations" and after and after.together not in (None, before and before.together)
        ):
            check_domain(fleet, "together.domain", after.together.domain)


def check_plan_references(fleet: Fleet, request: PlanRequest) -> None:
    named: list[tuple[str, Iterable[Reference]]] = []
    if isinstance(request, Drain):
        # A maintenance names thousands of hosts for each wave, and one look at all of them is much quicker.
        suspects = () if fleet.hosts.row_of.keys() >= set(request.hosts) else request.hosts
        named = [("", _each("hosts", "hosts", suspects)), ("", _one("zone", "zones", request.zone))]
    elif isinstance(request, Capacity):
        named = [
            ("workload.", references_of(request.workload)),
            ("", _each("remove_hosts", "hosts", request.remove_hosts)),
            ("", _one("like", "hosts", request.like)),
        ]
        for index, purchase in enumerate(request.add_hosts):
            stated = Host(**{"id": "", "cpus": 0, "memory_mib": 0, **purchase.changes})
            named.append((f"add_hosts[{index}].", [*_one("like", "hosts", purchase.like), *references_of(stated)]))
    elif isinstance(request, MakeRoom):
        named = [(f"workloads[{index}].", references_of(each)) for index, each in enumerate(request.workloads)]
    elif isinstance(request, Preemption):
        check_request_references(fleet, request.request)
    _check_named(fleet, named)


def _check_named(fleet: Fleet, named: Iterable[tuple[str, Iterable[Reference]]]) -> None:
    errors: dict[str, str] = {}
    for path, references in named:
        for reference in references:
            if not reference.resolves(fleet.get):
                # Only the first gets a suggestion, because a request may name 100,000 hosts.
                hint = "" if errors else did_you_mean_id(reference.id, fleet.tables[reference.collection].ids)
                errors[path + reference.field] = f"there is no {reference}{hint}"
    if errors:
        raise InvalidError(errors)


def check_filters(fleet: Fleet, **filters: str | None) -> None:
    """Refuse a list's filter that names nothing, because an empty list would hide the misspelling.

    Each filter is named for the noun of a collection. A tag exists once it is declared, or a host or zone lists it.
    """
    for noun, id in filters.items():
        if not id or fleet.get(f"{noun}s", id):
            continue
        known = list(fleet.tables[f"{noun}s"].ids)
        if noun == "tag":
            known += host_tags(fleet)
        if id not in known:
            raise InvalidError({noun: f"there is no {noun} {id!r}{did_you_mean_id(id, known)}"})


def check_changes(uow: UnitOfWork, changes: Sequence[Change], paths: Paths) -> None:
    """Refuse changes that take away something in use, or that name something missing."""
    if loss := next(taken_away(uow, changes), None):
        origin = "" if loss.is_gone else f" from host {loss.reference.host!r}"
        raise ConflictError("in_use", f"{loss.reference} cannot be taken away{origin}: {loss.user} uses it")
    check_references(uow, changes, paths)


def check_references(uow: UnitOfWork, changes: Sequence[Change], paths: Paths) -> None:
    afterwards = _afterwards(uow, changes)
    missing = (
        (paths.get(change[:2], "") + reference.field, f"there is no {reference}")
        for change in changes
        for reference in references_of(change.after)
        if not reference.resolves(afterwards)
    )
    if errors := dict(islice(missing, _MOST_ERRORS)):
        raise InvalidError(errors)


def taken_away(uow: UnitOfWork, changes: Sequence[Change]) -> Iterator[Loss]:
    changed, afterwards = {change[:2]: change.after for change in changes}, _afterwards(uow, changes)

    def is_cut_off(reference: Reference) -> bool:
        if not reference.host or not (after := changed.get(("hosts", reference.host))):
            return False
        listed_before = getattr(uow.fleet.get("hosts", reference.host), reference.collection, ())
        return reference.id in listed_before and reference.id not in getattr(after, reference.collection)

    for collection, user in _possible_users(uow, changes):
        for reference in references_of(changed.get((collection, user.id), user)):
            is_gone = reference.resolves(uow.fleet.get) and not reference.resolves(afterwards)
            if is_gone or is_cut_off(reference):
                yield Loss(reference, f"{noun_of(collection)} {user.id!r}", is_gone)


def _afterwards(uow: UnitOfWork, changes: Sequence[Change]) -> Lookup:
    changed = {change[:2]: change.after for change in changes}
    return lambda name, id: changed[name, id] if (name, id) in changed else uow.fleet.get(name, id)


def _possible_users(uow: UnitOfWork, changes: Sequence[Change]) -> Iterator[tuple[str, Any]]:
    """The objects that could refer to something that the changes take away."""
    removed_from = {change.collection for change in changes if not change.after}
    if removed_from & {"storages", "networks", "groups"} and _may_be_booked(uow.fleet, changes):
        yield from (("workloads", booking) for booking in bookings.every(uow.transaction))
    reduced_hosts = [
        id
        for collection, id, before, after in changes
        if collection == "hosts" and before and (not after or _offers(after) != _offers(before))
    ]
    for hosts in chunked(reduced_hosts):
        yield from (("workloads", booking) for booking in bookings.on_hosts(uow.transaction, hosts))
    if removed_from & {"zones", "storages", "networks"}:
        yield from (
            (name, item) for name in ("hosts", "quotas", "capacity_reservations") for item in uow.fleet.tables[name]
        )


def _may_be_booked(fleet: Fleet, changes: Sequence[Change]) -> bool:
    """Spares reading every workload for each group that is removed empty, as groups often are."""
    removed = (change for change in changes if not change.after)
    return any(
        collection in ("storages", "networks") or (collection == "groups" and fleet.group_members.by_host(id))
        for collection, id, _, _ in removed
    )


def _offers(host: Host) -> tuple[object, ...]:
    return host.devices, host.storages, host.networks
