"""The rows of everything in inventory but workloads. Only a snapshot that is loading reads them."""

from collections.abc import Iterator, Sequence

import msgspec
import sqlalchemy as sa

from scheduler.model.books import COLLECTIONS, Change
from scheduler.store.tables import inventory
from scheduler.store.transaction import Transaction

_DELETE = inventory.delete().where(
    inventory.c.collection == sa.bindparam("collection"), inventory.c.id == sa.bindparam("id")
)


def save(transaction: Transaction, changes: Sequence[Change]) -> None:
    if replaced := [{"collection": each.collection, "id": each.id} for each in changes if each.before]:
        transaction.execute(_DELETE, replaced)
    for collection, id, _, after in changes:
        if after:
            row = {"collection": collection, "id": id, "body": msgspec.json.encode(after)}
            transaction.insert(inventory, (collection, id), row)


def load(transaction: Transaction) -> Iterator[Change]:
    """Every object, as the change that creates it."""
    for collection, id, body in transaction.execute(sa.select(inventory)):
        yield Change(collection, id, None, msgspec.json.decode(body, type=COLLECTIONS[collection]))
