"""Small named values that every worker must agree on, and that no decision is replayed from."""

from typing import TypeVar

import msgspec

from scheduler.store.tables import facts
from scheduler.store.transaction import Transaction, select_bodies

T = TypeVar("T")

_BY_IDS = select_bodies(facts)


def get(transaction: Transaction, name: str, default: T) -> T:
    body = next(transaction.bodies(facts, _BY_IDS, [name]), None)
    return default if body is None else msgspec.json.decode(body, type=type(default))


def put(transaction: Transaction, name: str, value: object) -> None:
    transaction.execute(facts.delete().where(facts.c.id == name))
    transaction.insert(facts, name, {"id": name, "body": msgspec.json.encode(value)})
