"""The one way by which a report reaches the ledger, whether from a document, a source or an agent.

A report is evidence, and may be late, partial or empty. It keeps what operators have set (`overrides`), loses to a
newer fact (`recency`), and removes an object only when that can be believed (`removals`).
"""

import hashlib
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

from scheduler.managers.attachment import keeping_attachment, keeping_discovered
from scheduler.managers.books import Books
from scheduler.managers.completed import after_arrival
from scheduler.managers.overrides import keeping_intent
from scheduler.model.books import COLLECTIONS, Booking, Change
from scheduler.model.inventory import Host
from scheduler.model.source import Fields
from scheduler.store import bookings, facts


def listed_changes(books: Books, collection: str, listed: Mapping[str, Fields], *, is_fresh: bool) -> list[Change]:
    """One for each listed object, changed or not. `is_fresh` says that the writer has just read the objects here."""
    if collection == "workloads":
        known = bookings.by_ids(books.transaction, list(listed))
        return [
            Change(collection, id, known.get(id), after_arrival(books.fleet, known.get(id), fields))
            for id, fields in listed.items()
        ]
    if collection != "hosts":
        record = COLLECTIONS[collection]
        return [Change(collection, id, books.fleet.get(collection, id), record(**each)) for id, each in listed.items()]
    absent = absent_hosts(books, [id for id in listed if not books.fleet.hosts.get(id)])
    changes = []
    for id, fields in listed.items():
        before = books.fleet.hosts.get(id)
        host = keeping_intent(before or absent.get(id), keeping_discovered(before, fields, is_fresh=is_fresh))
        changes.append(Change(collection, id, before, keeping_attachment(before, host)))
    return changes


def unlisted_changes(
    books: Books, collection: str, source: str, listed: Collection[str], among: Sequence[str] | None = None
) -> list[Change]:
    """The removal of each of the source's objects that is not listed. `among` narrows which are looked at."""
    owned = _owned(books, collection, source, among)
    return [Change(collection, each.id, each, None) for each in owned if each.id not in listed]


def write_report(books: Books, changes: Sequence[Change]) -> None:
    """A host that goes leaves what operators have set on it, for the day when it is reported again."""
    hosts = [each for each in changes if each.collection == "hosts"]
    for _, id, before, after in hosts:
        if not after and (before.overridden or before.cordon):
            facts.put(books.transaction, _absence_key(id), before)
    returned = absent_hosts(books, [each.id for each in hosts if not each.before])
    facts.delete(books.transaction, [_absence_key(id) for id in returned])
    books.change(changes, is_report=True)


def absent_hosts(books: Books, ids: Sequence[str]) -> dict[str, Host]:
    """As they were when a report removed them, if an operator had set anything on them."""
    return {host.id: host for host in facts.each(books.transaction, list(map(_absence_key, ids)), Host)}


def owner_of(item: Any) -> str | None:
    source: str | None = (item.workload if isinstance(item, Booking) else item).source
    return source


def _absence_key(host: str) -> str:
    """Hashed, because an id may be as long as a key."""
    return f"absent-host:{hashlib.sha256(host.encode()).hexdigest()}"


def _owned(books: Books, collection: str, source: str, among: Sequence[str] | None) -> Iterator[Any]:
    if among is not None and collection == "workloads":
        return (each for each in bookings.by_ids(books.transaction, among).values() if each.workload.source == source)
    if among is not None:
        return (each for id in among if (each := books.fleet.get(collection, id)) and each.source == source)
    if collection == "workloads":
        return bookings.of_source(books.transaction, source)
    return (each for each in books.fleet.tables[collection] if each.source == source)
