"""The base of every stored value."""

import hashlib
from collections.abc import Iterator
from functools import cache
from itertools import compress
from operator import ne
from typing import Any

import msgspec


class Record(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    """An immutable value whose JSON form is what the ledger stores.

    Fields at their default are not stored, so a default is part of the ledger's format: add fields freely,
    but change a default only with a migration.
    """


def as_document(value: Any, *, compact: bool = False) -> Any:
    """Plain data with the defaults spelt out. `compact` leaves out the fields that hold nothing."""
    if isinstance(value, Record):
        return {
            name: as_document(field, compact=compact)
            for name, field, default in _fields_with_defaults(value)
            if not (compact and field == default and field in (None, (), {}, False))
        }
    if isinstance(value, tuple | list):
        return [as_document(item, compact=compact) for item in value]
    return value


def essentials(value: Any) -> Any:
    """Plain data without the fields at their defaults. The JSON form may keep one that was spelt out."""
    if isinstance(value, Record):
        values = msgspec.structs.astuple(value)
        stated = compress(zip(value.__struct_fields__, values, strict=True), map(ne, values, _defaults(type(value))))
        return {name: essentials(field) for name, field in stated}
    if isinstance(value, tuple):
        return [essentials(item) for item in value]
    return value


def checksum(value: Any) -> str:
    """The same for equal values, in every process."""
    return hashlib.sha256(msgspec.json.encode(essentials(value), order="sorted")).hexdigest()[:16]


def _fields_with_defaults(record: Record) -> Iterator[tuple[str, Any, Any]]:
    return zip(record.__struct_fields__, msgspec.structs.astuple(record), _defaults(type(record)), strict=True)


@cache
def _defaults(record: type[Record]) -> list[Any]:
    return [
        field.default if field.default_factory is msgspec.NODEFAULT else field.default_factory()
        for field in msgspec.structs.fields(record)
    ]
