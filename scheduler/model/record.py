"""The base of every stored value."""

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
            for name, field in msgspec.structs.asdict(value).items()
            if not (compact and field in (None, (), {}))
        }
    if isinstance(value, tuple | list):
        return [as_document(item, compact=compact) for item in value]
    return value
