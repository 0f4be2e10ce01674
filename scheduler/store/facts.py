"""Small named values that every worker must agree on, and that no decision is replayed from."""

from typing import TypeVar

import msgspec
import sqlalchemy as sa

from scheduler.store.tables import facts
from scheduler.store.transaction import Transaction, select_bodies

T = TypeVar("T")

_BY_IDS = select_bodies(facts)
_DELETE = facts.delete().where(facts.c.id == sa.bindparam("name"))


def get(transaction: Transaction, name: str, default: T) -> T:
    body = next(transaction.bodies(facts, _BY_IDS, [name]), None)
    return default if body is None else msgspec.json.decode(body, type=type(default))


def put(transaction: Transaction, name: str, value: object) -> None:
    if not transaction.is_unsaved(facts, name):
        transaction.execute(_DELETE, {"name": name})
    transaction.insert(facts, name, {"id": name, "body": msgspec.json.encode(value)})
