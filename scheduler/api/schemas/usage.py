"""Samples of use, and the recommendations that follow from them."""

import math
from typing import Any, get_args

from scheduler.api.schemas.base import Schema
from scheduler.api.schemas.fields import Decimal, Flag, Id, Many, Moment, Name, OneOf, Reading, Whole
from scheduler.api.schemas.queries import PageQuery
from scheduler.model.usage import BYTES_PER_MIB, Copies, Sample, UsageKey
from scheduler.model.values import limits
from scheduler.model.values.units import to_milli
from scheduler.telemetry.usage import Order

_REQUEST_FIELDS = ("request_cpus", "request_memory_mib", "copies")


class SampleSchema(Schema):
    namespace = Id(required=True)
    workload = Id(required=True)
    container = Id(required=True)
    cpus = Reading("Cores in use.", most=limits.CPUS)
    memory_mib = Reading("The working set. Less than 1 MiB is not counted.", most=limits.MEMORY_MIB)
    measured = Flag("It comes from a measured pod. Default false.")
    at_ms = Moment("Default: now.", data_key="at")
    oom_killed = Flag("It was killed for want of memory since the last sample.")
    limit_memory_mib = Reading("With `oom_killed`: the limit at which it was killed.", most=limits.MEMORY_MIB)
    throttled_share = Reading("The share of scheduling periods in the last hour in which it was throttled.", most=1)
    request_cpus = Decimal("What one copy asks for now.", most=limits.CPUS)
    request_memory_mib = Reading("What one copy asks for now.", most=limits.MEMORY_MIB)
    copies = Whole("How many copies run now with that request, on all hosts. Default 1.", most=limits.COPIES)

    def check(self, stated: dict[str, Any]) -> dict[str, str]:
        if stated.keys() <= {*UsageKey._fields, "measured", "at_ms"}:
            return {"cpus": "is required, unless the sample has memory_mib, a request, an OOM kill or throttling"}
        if "limit_memory_mib" in stated and "oom_killed" not in stated:
            return {"limit_memory_mib": "needs oom_killed"}
        if stated.keys() & _REQUEST_FIELDS == {"copies"}:
            return {"copies": "needs request_cpus or request_memory_mib"}
        return {}

    def make(self, stated: dict[str, Any]) -> Sample:
        key = UsageKey(*map(stated.pop, UsageKey._fields))
        cpus, memory_mib, count = (stated.pop(name, None) for name in _REQUEST_FIELDS)
        if cpus is not None or memory_mib is not None:
            stated["copies"] = Copies(
                count=1 if count is None else count,
                millicores=cpus and to_milli(cpus),
                memory_bytes=None if memory_mib is None else math.ceil(memory_mib * BYTES_PER_MIB),
            )
        return Sample(key, **stated)


class SamplesSchema(Schema):
    samples = Many(SampleSchema, most=limits.SAMPLES_PER_CALL, required=True)


class RecommendationQuery(PageQuery):
    namespace = Name()
    workload = Name()
    container = Name()
    order = OneOf(get_args(Order), "By name, or the largest savings first.", load_default="name")
