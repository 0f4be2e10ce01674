"""Rows as they are stored, for an audit, which must outlast one that cannot be read."""

from collections.abc import Iterator

import sqlalchemy as sa

from scheduler.store.tables import inventory, placements, workloads
from scheduler.store.transaction import Transaction


def inventory_bodies(transaction: Transaction) -> Iterator[tuple[str, str, bytes]]:
    return ((collection, id, body) for collection, id, body in transaction.scan(inventory, sa.select(inventory)))


def workload_bodies(transaction: Transaction) -> Iterator[tuple[str, bytes]]:
    return ((id, body) for id, body in transaction.scan(workloads, sa.select(workloads.c.id, workloads.c.body)))


def placement_ids(transaction: Transaction) -> set[str]:
    return {id for (id,) in transaction.scan(placements, sa.select(placements.c.id))}
