"""Inventory. These load the fields that were stated, and the data manager makes the objects."""

from collections.abc import Mapping
from operator import attrgetter, itemgetter
from typing import Any, get_args

from scheduler.api.schemas.fields import (
    Flag,
    Id,
    Labels,
    Many,
    Name,
    OneOf,
    Schema,
    Text,
    cores,
    mebibytes,
    ratio,
)
from scheduler.api.schemas.workloads import WorkloadSchema
from scheduler.model import limits
from scheduler.model.inventory import Device, HostType


class ObjectSchema(Schema):
    id = Id(required=True)
    name = Text("For people.", longest=limits.TEXT_LENGTH, allow_none=True)
    source = Name("Who owns it. Default `api`.")


class ZoneSchema(ObjectSchema):
    region = Name(allow_none=True)
    enabled = Flag("Default true.")
    tags = Many(Name())


class DeviceSchema(Schema):
    record = Device
    id = Id("Unique on its host.", required=True)
    type = Name("Such as `gpu`.", required=True)
    model = Name(allow_none=True)
    memory_mib = mebibytes(allow_none=True)
    shared = Flag("Whether workloads may each take a part. Default false.")


class HostSchema(ObjectSchema):
    zone = Id(allow_none=True)
    type = OneOf(get_args(HostType), "Default `hypervisor`.")
    enabled = Flag("Default true.")
    online = Flag("Default true.")
    arch = Name(allow_none=True)
    cpus = cores(required=True)
    memory_mib = mebibytes(required=True)
    cpu_ratio = ratio("Overcommit. Default 1.")
    memory_ratio = ratio("Overcommit. Default 1.")
    reserved_cpus = cores("Kept for the host itself, before the ratio.")
    reserved_memory_mib = mebibytes("Kept for the host itself, before the ratio.")
    held_cpus = cores("Held back after the ratio.")
    held_memory_mib = mebibytes("Held back after the ratio.")
    tags = Many(Name())
    labels = Labels()
    devices = Many(DeviceSchema, most=limits.DEVICES_PER_HOST, unique_by=attrgetter("id"))

    def check(self, stated: dict[str, Any]) -> Mapping[str, str]:
        return {
            f"reserved_{field}": f"is more than the host's {field}"
            for field in ("cpus", "memory_mib")
            if stated.get(f"reserved_{field}", 0) > stated[field]
        }


SCHEMAS: dict[str, type[Schema]] = {"zones": ZoneSchema, "hosts": HostSchema, "workloads": WorkloadSchema}

InventorySchema = Schema.from_dict(
    {
        collection: Many(schema, most=limits.OBJECTS_PER_COLLECTION, unique_by=itemgetter("id"))
        for collection, schema in SCHEMAS.items()
    },
    name="InventorySchema",
)
