"""On a source's host, the fields that an operator has set outlast syncs until they are set to null."""

from collections.abc import Mapping
from typing import Any

import msgspec
from msgspec.structs import replace

from scheduler.model.inventory import API_SOURCE, Host
from scheduler.model.record import Record


def patched(current: Record, patch: Mapping[str, Any]) -> dict[str, Any]:
    """The document that a patch makes of a record. A field that it resets is None there."""
    document: dict[str, Any] = plain(current)
    if not isinstance(current, Host) or current.source == API_SOURCE:
        return document | dict(patch)
    reported = dict(current.overridden)
    for field, value in patch.items():
        if field not in Host.__struct_fields__ or field in ("id", "source", "overridden"):
            document[field] = value
        elif value is not None:
            reported.setdefault(field, plain(getattr(current, field)))
            # A source says much in labels, which an operator who adds one does not mean to freeze.
            document[field] = reported[field] | value if field == "labels" and isinstance(value, dict) else value
        elif field in reported:
            document[field] = reported.pop(field)
    return document | {"overridden": reported}


def keeping_overrides(before: Host, reported: Host) -> Host:
    kept = {field: getattr(before, field) for field in before.overridden}
    if "labels" in kept:
        own = {key: value for key, value in before.labels.items() if before.overridden["labels"].get(key) != value}
        kept["labels"] = reported.labels | own
    return replace(reported, **kept, overridden={field: plain(getattr(reported, field)) for field in kept})


def plain(value: object) -> Any:
    return msgspec.json.decode(msgspec.json.encode(value))
