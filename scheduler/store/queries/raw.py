"""Undecoded rows for the audit, which must carry on past a row that cannot be decoded."""

from collections.abc import Iterator
from typing import Any

import sqlalchemy as sa

from scheduler.store.tables import metadata
from scheduler.store.transaction import Transaction


def rows(transaction: Transaction, table_name: str) -> Iterator[Any]:
    """In order of the primary key."""
    table = metadata.tables[table_name]
    return transaction.scan(table, sa.select(table))
