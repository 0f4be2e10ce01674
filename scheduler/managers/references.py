"""Keeps the books free of references to things that do not exist."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from scheduler.engine.fleet import Fleet
from scheduler.managers.books import Books
from scheduler.model.books import Booking, Change, noun_of
from scheduler.model.errors import ConflictError, InvalidError
from scheduler.model.inventory import Host
from scheduler.model.request import PlacementRequest
from scheduler.model.workload import Shape
from scheduler.store import bookings

Paths = Mapping[tuple[str, str], str]
"""Where in the caller's document each object stands, as the start of a field path."""

Lookup = Callable[[str, str], Any]


class Reference(NamedTuple):
    field: str
    collection: str
    id: str
    device: str | None = None
    """Set where the reference is to a device of that host."""

    def resolves(self, lookup: Lookup) -> bool:
        target = lookup(self.collection, self.id)
        if target and self.device:
            return any(device.id == self.device for device in target.devices)
        return target is not None

    def __str__(self) -> str:
        whole = f"{noun_of(self.collection)} {self.id!r}"
        return f"device {self.device!r} on {whole}" if self.device else whole


def references_of(item: object) -> Iterator[Reference]:
    match item:
        case Host():
            if item.zone:
                yield Reference("zone", "zones", item.zone)
        case Booking(workload=workload):
            # Its constraints are left out: they may name a host that has since gone, and that harms nothing.
            yield Reference("host", "hosts", workload.host)
            for index, use in enumerate(workload.devices):
                yield Reference(f"devices[{index}].id", "hosts", workload.host, use.id)
        case Shape():
            if item.zone:
                yield Reference("zone", "zones", item.zone)
            for index, id in enumerate(item.hosts or ()):
                yield Reference(f"hosts[{index}]", "hosts", id)


def check_request_references(fleet: Fleet, request: PlacementRequest) -> None:
    errors = {
        f"workloads[{index}].{reference.field}": f"there is no {reference}"
        for index, entry in enumerate(request.workloads)
        for reference in references_of(entry)
        if not reference.resolves(fleet.get)
    }
    if errors:
        raise InvalidError(errors)


def check_changes(books: Books, changes: Sequence[Change], paths: Paths) -> None:
    """Refuse changes that name something missing, or that take away something in use."""
    changed = {change[:2]: change.after for change in changes}

    def afterwards(collection: str, id: str) -> Any:
        return changed[collection, id] if (collection, id) in changed else books.fleet.get(collection, id)

    def dangling_from(item: object) -> Iterator[Reference]:
        return (reference for reference in references_of(item) if not reference.resolves(afterwards))

    errors = {
        paths.get(change[:2], "") + reference.field: f"there is no {reference}"
        for change in changes
        for reference in dangling_from(change.after)
    }
    if errors:
        raise InvalidError(errors)
    for collection, user in _possible_users(books, changes):
        if (collection, user.id) not in changed and (reference := next(dangling_from(user), None)):
            message = f"{reference} cannot be taken away: {noun_of(collection)} {user.id!r} uses it"
            raise ConflictError("in_use", message)


def _possible_users(books: Books, changes: Sequence[Change]) -> Iterator[tuple[str, Any]]:
    """The objects that could refer to something that the changes take away."""
    removed_from = {change.collection for change in changes if not change.after}
    if "zones" in removed_from:
        yield from (("hosts", books.fleet.hosts[row]) for row in range(len(books.fleet.hosts)))
    reduced_hosts = [
        id
        for collection, id, before, after in changes
        if collection == "hosts" and before and (not after or after.devices != before.devices)
    ]
    yield from (("workloads", booking) for booking in bookings.on_hosts(books.transaction, reduced_hosts))
