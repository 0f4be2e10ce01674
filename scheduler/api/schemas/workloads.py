"""Workloads, as they are requested and as inventory reports them."""

from collections.abc import Mapping
from typing import Any, get_args

from marshmallow import fields

from scheduler.api.schemas.fields import (
    Flag,
    Id,
    Many,
    Name,
    OneOf,
    Schema,
    Text,
    Whole,
    cores,
    fraction,
    mebibytes,
)
from scheduler.model import limits
from scheduler.model.inventory import HostType
from scheduler.model.request import WorkloadRequest
from scheduler.model.workload import DeviceRequest, DeviceUse, Requested


class DeviceRequestSchema(Schema):
    record = DeviceRequest
    type = Name("Such as `gpu`. Letter case does not matter.", required=True)
    count = Whole("Whole devices. Default 1.", least=1, most=limits.DEVICES_PER_HOST)
    models = Many(Name(), "Any one of these models.")
    share = fraction("A part of one shared device.", allow_none=True)
    memory_mib = mebibytes("A part of one shared device, by its memory.", least=1, allow_none=True)

    def check(self, stated: dict[str, Any]) -> Mapping[str, str]:
        if stated.get("share") and stated.get("memory_mib"):
            return {"memory_mib": "cannot be given together with share"}
        if stated.get("count", 1) > 1 and ((stated.get("share") or 1) < 1 or stated.get("memory_mib")):
            return {"count": "must be 1 for a part of a device; list the device again for another part"}
        return {}


class DeviceUseSchema(Schema):
    record = DeviceUse
    id = Id("One of the host's devices.", required=True)
    share = fraction("Default 1, the whole device.", load_default=1)
    memory_mib = mebibytes("The exact part, where it is counted in memory.", least=1, allow_none=True)


class RequestedSchema(Schema):
    record = Requested
    devices = Many(DeviceRequestSchema, most=limits.DEVICE_REQUESTS_PER_WORKLOAD)


class ConstraintsSchema(Schema):
    name = Text("For people.", longest=limits.TEXT_LENGTH, allow_none=True)
    cpus = cores()
    memory_mib = mebibytes()
    host_type = OneOf(get_args(HostType), "Default: any but `baremetal`.", allow_none=True)
    zone = Id(allow_none=True)
    hosts = Many(Id(), "Only these hosts.", least=1, most=limits.HOSTS_PER_LIST, allow_none=True)
    arch = Name("Such as `x86_64` or `aarch64`.", allow_none=True)
    project = Name(allow_none=True)
    priority = Whole(least=-limits.PRIORITY - 1, most=limits.PRIORITY)
    movable = Flag("Default true.")


class WorkloadRequestSchema(ConstraintsSchema):
    record = WorkloadRequest
    id = Id("Default: the placement's id, a dash and the workload's position.", allow_none=True)
    count = Whole("How many of this shape. Default 1.", least=1, most=limits.WORKLOADS_PER_REQUEST)
    devices = Many(DeviceRequestSchema, most=limits.DEVICE_REQUESTS_PER_WORKLOAD)

    def check(self, stated: dict[str, Any]) -> Mapping[str, str]:
        if stated.get("id") and stated.get("count", 1) > 1:
            return {"count": "must be 1 for a workload with an id"}
        return {}


class WorkloadSchema(ConstraintsSchema):
    id = Id(required=True)
    host = Id(required=True)
    devices = Many(DeviceUseSchema, most=limits.DEVICES_PER_HOST)
    requested = fields.Nested(
        RequestedSchema, allow_none=True, metadata={"description": "What was asked for when it was placed."}
    )
    source = Name("Who owns it. Default `api`; null for one that nobody has reported.", allow_none=True)
