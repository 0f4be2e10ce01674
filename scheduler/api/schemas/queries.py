"""Query strings."""

from collections.abc import Mapping
from typing import Any, get_args

from marshmallow import ValidationError, fields, validate

from scheduler.api.schemas.base import Schema
from scheduler.api.schemas.fields import LastMoment, Moment, Name, OneOf, described
from scheduler.model.event import KINDS, Cause, Cursor
from scheduler.model.inventory.governance import label_match_of
from scheduler.model.inventory.objects import HostFilter, HostOrder, HostType
from scheduler.model.page import Window
from scheduler.model.placement.booking import COLLECTIONS, Kind, State
from scheduler.model.placement.decision import Outcome
from scheduler.model.values import limits
from scheduler.model.values.suggestions import did_you_mean

_HOST_TYPES: dict[str, tuple[HostType, ...]] = {"all": (), "host": ("hypervisor", "container")}


def _switch(description: str | None = None) -> fields.Boolean:
    return fields.Boolean(error_messages={"invalid": "must be true or false"}, **described(description, {}))


def whole_number(default: int | None, most: int, description: str | None = None, *, least: int = 0) -> fields.Integer:
    wording = f"must be a whole number from {least} to {most:,}"
    bounds = validate.Range(least, most, error=wording)
    options = described(description, {"error_messages": {"invalid": wording}})
    return fields.Integer(load_default=default, validate=bounds, **options)


class CursorField(fields.String):
    def _deserialize(self, value: Any, *_: Any, **__: Any) -> Any:
        if not (cursor := Cursor.parse(value)):
            raise ValidationError("is not a cursor from this service; copy one whole, from an event or X-Event-Cursor")
        return cursor


class _CursorOrNow(CursorField):
    def _deserialize(self, value: Any, *_: Any, **__: Any) -> Any:
        return value if value == "now" else super()._deserialize(value)


class _EventKinds(fields.List[str]):
    """Loaded as a set. A noun stands for all of its kinds."""

    def _deserialize(self, value: Any, *_: Any, **__: Any) -> Any:
        known = KINDS | {kind: (kind,) for kinds in KINDS.values() for kind in kinds}
        listed = [value] if isinstance(value, str) else value
        names = [name.removesuffix("*").removesuffix(".") for each in listed for name in each.split(",")]
        for name in names:
            if name not in known:
                raise ValidationError(f"there is no kind {name[:64]!r}{did_you_mean(name[:64], known)}")
        return frozenset(kind for name in names for kind in known[name])


class PageQuery(Schema):
    limit = whole_number(Window().limit, limits.PAGE_SIZE)
    offset = whole_number(0, 2**53)


def split_window(query: Mapping[str, Any]) -> tuple[dict[str, Any], Window]:
    filters = dict(query)
    return filters, Window(filters.pop("limit"), filters.pop("offset"))


class HostQuery(PageQuery):
    type = OneOf(get_args(HostType))
    zone = Name()
    available = _switch("Open to new work: online, enabled, in an enabled zone and, if bare metal, unoccupied.")
    closed = _switch("Offline, disabled, cordoned or in a disabled zone.")
    overcommitted = _switch()
    tag = Name("Listed by the host or its zone.")
    device_model = Name("Of any of the host's devices, in any letter case.")
    search = Name("Words that must each be a zone, tag, label or device model, or else part of the id or name.")
    order = OneOf(get_args(HostOrder), "By id, or with the fullest or the most free first.", load_default="id")
    storage = Name("Reached by the host.")
    network = Name("Reached by the host.")
    label = fields.List(
        Name(longest=8192),
        metadata={
            "description": "`KEY` or `KEY=VALUE`, of the host or its zone. A repeated key matches any of its values."
        },
    )
    ids = fields.List(Name(longest=8192), metadata={"description": "Ids or names: repeat it, or use commas."})


class CandidateQuery(HostQuery):
    type = OneOf(("all", "host", *get_args(HostType)), "`host` is any but `baremetal`. Default `all`.")


def split_host_query(query: Mapping[str, Any]) -> tuple[HostFilter, Window, HostOrder]:
    filters, window = split_window(query)
    type, order = filters.pop("type", "all"), filters.pop("order")
    # An id may itself hold a comma, so each value counts whole as well as in parts.
    names = tuple(name for value in filters.pop("ids", ()) for name in (value, *value.split(",")))
    labels = label_match_of(filters.pop("label", ()))
    return HostFilter(types=_HOST_TYPES.get(type, (type,)), names=names, labels=labels, **filters), window, order


class WorkloadQuery(PageQuery):
    state = OneOf(("pending", "confirmed"))
    host = Name("Those that run there, or have their standby there.")
    project = Name()
    source = Name()
    placement = Name()


class QueueQuery(PageQuery):
    project = Name()


class PlacementQuery(PageQuery):
    state = OneOf(get_args(State))
    project = Name("Those with a workload of this project.")
    host = Name("Those that put a workload or a standby there, or move one away.")
    kind = OneOf(get_args(Kind), "What was asked for. A resize that relocates is a `resize`.")


class _Period(Schema):
    since_ms = Moment(data_key="since")
    until_ms = LastMoment("Includes all of the day, minute or second that it names.", data_key="until")


class HistoryQuery(PageQuery, _Period):
    outcome = OneOf(get_args(Outcome))
    dry_run = _switch()
    project = Name()
    host = Name("Decisions that chose this host, or were to move or resize a workload that was on it.")
    workload = Name()
    name = Name("Decisions that placed, moved or resized a workload of this name.")
    request_id = Name("Decisions made for the call whose reply had this `X-Request-Id`.")


class EventFilterQuery(_Period):
    kinds = _EventKinds(
        fields.String(),
        data_key="kind",
        metadata={"description": "Such as `host.cordoned`, or `host` for all of a host's. Repeat it, or use commas."},
    )
    id = Name()
    host = Name("Events of this host, and of its workloads and their placements.")
    project = Name()
    actor = Name()
    cause = OneOf(get_args(Cause))


class EventQuery(EventFilterQuery):
    after = _CursorOrNow(metadata={"description": "A cursor, or `now`. Default: start at the oldest event kept."})
    last = whole_number(None, limits.PAGE_SIZE, "In place of `after`: only the newest so many.")
    limit = whole_number(1000, limits.PAGE_SIZE, least=1)
    wait_seconds = fields.Float(
        validate=validate.Range(0, limits.WAIT_SECONDS, error=f"must be from 0 to {limits.WAIT_SECONDS}"),
        error_messages=dict.fromkeys(("invalid", "special"), "must be a number"),
        metadata={"description": "How long to wait if there are no events yet."},
    )


class VerdictQuery(Schema):
    workload = Name("An id or a name. Default: the one that was refused, or else the first.")


class ApplyQuery(Schema):
    dry_run = _switch("List each change by field, and make none.")


class ReplaceQuery(ApplyQuery):
    remove = fields.List(
        OneOf(list(COLLECTIONS)),
        metadata={"description": "Remove from these collections only. Default: all that the document has."},
    )
    allow_mass_removal = _switch("Remove even over half of the API's hosts or workloads, and 10 or more.")


class DeleteHostQuery(Schema):
    force = _switch("Release the host's workloads too.")
