"""The inventory document and its objects."""

from collections.abc import Mapping
from operator import itemgetter
from typing import Any

from scheduler.api.schemas.base import Schema
from scheduler.api.schemas.derive import derived_from, schema_of
from scheduler.api.schemas.fields import Labels, Many, Moment
from scheduler.api.schemas.numa import topology_problems
from scheduler.model.inventory.objects import Host
from scheduler.model.placement.booking import DOCUMENT_RECORDS
from scheduler.model.values import limits


class ItemSchema(Schema):
    """Loads the stated fields as a dict. The data manager merges them with what is stored, and makes the record."""

    def make(self, stated: dict[str, Any]) -> Any:
        return stated


@derived_from(Host)
class HostSchema(ItemSchema):
    checksums = Labels("In an export of a host with an agent. They tell an edited field from an outdated one.")

    def check(self, stated: dict[str, Any]) -> Mapping[str, str]:
        reported = stated.get("overridden", {})
        if not reported.keys() <= self.fields.keys() or not isinstance(reported.get("labels", {}), dict):
            return {"overridden": "must map fields of a host to their values"}
        if not stated.get("checksums", {}).keys() <= self.fields.keys() - {"checksums"}:
            return {"checksums": "must be as they were exported"}
        too_low = [field for field in ("cpu_ratio", "memory_ratio") if stated.get(field, 1) < 1]
        if too_low and stated.get("overcommit") == "measured":
            return dict.fromkeys(too_low, "must be at least 1 where overcommit is measured")
        return dict(topology_problems(stated)) | {
            f"reserved_{field}": f"is more than the host's {field}"
            for field in ("cpus", "memory_mib")
            if stated.get(f"reserved_{field}", 0) > stated[field]
        }


class TolerantHostSchema(HostSchema):
    """Ignores the problems that a host already has."""

    def __init__(self, existing: Mapping[str, str]) -> None:
        super().__init__()
        self._existing = existing

    def check(self, stated: dict[str, Any]) -> Mapping[str, str]:
        return {path: problem for path, problem in super().check(stated).items() if self._existing.get(path) != problem}


SCHEMAS = {collection: schema_of(record, ItemSchema) for collection, record in DOCUMENT_RECORDS.items()}

InventorySchema = Schema.from_dict(
    {
        collection: Many(schema, most=limits.OBJECTS_PER_COLLECTION, unique_by=itemgetter("id"))
        for collection, schema in SCHEMAS.items()
    }
    | {"observed_at": Moment("When it was read from the real world.")},
    name="InventorySchema",
)
