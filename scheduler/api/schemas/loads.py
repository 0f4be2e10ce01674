"""Load reports."""

from operator import attrgetter, itemgetter
from typing import Annotated, Any

import msgspec

from scheduler.api.schemas.base import Schema
from scheduler.api.schemas.fields import Id, Many, Moment, Reading
from scheduler.model.load import WorkloadLoad
from scheduler.model.values import limits
from scheduler.model.values.times import zoned_ms_of


class _ZonedMoment(Moment):
    """It must state its offset, because a guess at the time zone could make an old report look fresh."""

    wording = "must be a time with its zone, such as 2026-01-05T10:30:00Z"

    def _parse(self, text: str) -> Any:
        return zoned_ms_of(text)


class WorkloadLoadSchema(Schema):
    id = Id(required=True)
    cpus = Reading("Cores in use. Default: all that it asked for.", most=limits.CPUS)
    memory_mib = Reading("MiB in use. Default: all that it asked for.", most=limits.MEMORY_MIB)

    def make(self, stated: dict[str, Any]) -> WorkloadLoad:
        return WorkloadLoad(stated["id"], stated.get("cpus"), stated.get("memory_mib"))


class _Sample(msgspec.Struct, forbid_unknown_fields=True, gc=False):
    id: Annotated[str, msgspec.Meta(min_length=1, max_length=limits.ID_LENGTH)]
    cpus: Annotated[float, msgspec.Meta(ge=0, le=limits.CPUS)]
    memory_mib: Annotated[float, msgspec.Meta(ge=0, le=limits.MEMORY_MIB)]


_SAMPLES = list[_Sample]


class _Samples(Many):
    """Large fleets send 10,000 samples a second. A valid list skips the schema, which only explains errors."""

    def _deserialize(self, value: Any, *_: Any, **__: Any) -> Any:
        try:
            samples = msgspec.convert(value, _SAMPLES)
        except (msgspec.ValidationError, OverflowError, UnicodeError):
            return super()._deserialize(value)
        ids = {each.id for each in samples} - {".", ".."}
        text = "".join(ids)
        if len(ids) < len(samples) or len(ids) > self._most or "/" in text or limits.UNPRINTABLE.search(text):
            return super()._deserialize(value)
        return [WorkloadLoad(each.id, each.cpus, each.memory_mib) for each in samples]


class LoadReportSchema(Schema):
    workloads = _Samples(
        WorkloadLoadSchema, most=limits.WORKLOADS_PER_REPORT, unique_by=attrgetter("id"), required=True
    )
    at = _ZonedMoment("When it was measured. Default: when it is received.")


class HostReportSchema(LoadReportSchema):
    id = Id(required=True)


class LoadReportsSchema(Schema):
    hosts = Many(HostReportSchema, most=limits.REPORTS_PER_CALL, unique_by=itemgetter("id"), required=True)
