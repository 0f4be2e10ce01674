"""`If-Match`: a write goes ahead only if the object is still as the caller read it."""

from collections.abc import Container
from typing import Any

from scheduler.managers.books import Books
from scheduler.model.books import noun_of
from scheduler.model.errors import PreconditionError
from scheduler.model.record import checksum
from scheduler.store import bookings

IfMatch = Container[str] | None
"""The checksums that the object may have. None asks for nothing."""


def check_precondition(books: Books, collection: str, id: str, if_match: IfMatch) -> None:
    if if_match is None:
        return
    if not (found := stored(books, collection, id)):
        raise PreconditionError(f"If-Match: there is no {noun_of(collection)} {id!r}")
    if checksum(found) not in if_match:
        raise PreconditionError(f"If-Match: {noun_of(collection)} {id!r} has another ETag now; read it again")


def stored(books: Books, collection: str, id: str) -> Any:
    if collection == "workloads":
        return bookings.by_ids(books.transaction, [id]).get(id)
    return books.fleet.get(collection, id)
