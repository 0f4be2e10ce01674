"""The OpenAPI document, made from the routes, their schemas and the declarations of their replies."""

import re
from collections.abc import Iterable, Mapping
from functools import cache
from http import HTTPStatus
from typing import Any, get_args, get_origin

from apispec import APISpec
from apispec.ext.marshmallow import MarshmallowPlugin
from apispec.ext.marshmallow.common import resolve_schema_instance
from marshmallow import fields

from scheduler import __version__
from scheduler.api.routing import Route, Routes
from scheduler.api.schemas.base import Schema
from scheduler.api.schemas.derive import INPUT_SCHEMAS, choices_of
from scheduler.api.schemas.fields import OneOf, described
from scheduler.api.schemas.inventory import SCHEMAS
from scheduler.api.schemas.replies import ITEM_REPLIES, ErrorReply, own_fields, reply_fields
from scheduler.model.fields import Declared, declared

_SCALARS: dict[Any, Any] = {str: fields.String, bool: fields.Boolean, int: fields.Integer, float: fields.Float}
_PATH_PART = re.compile(r"<(\w+)>")


def openapi_document(groups: Iterable[Routes]) -> dict[str, Any]:
    plugin = MarshmallowPlugin(schema_name_resolver=_component_name)
    spec = APISpec("region-scheduler", __version__, "3.1.0", [plugin])
    spec.components.security_scheme("token", {"type": "http", "scheme": "bearer"})
    for group in groups:
        for route in group.routes:
            path = _PATH_PART.sub(r"{\1}", route.path)
            spec.path(path, operations={route.method.lower(): _operation(route, group.tag)})
    return spec.to_dict()


def _component_name(schema: Any) -> str:
    instance = resolve_schema_instance(schema)
    variant = "Patch" if instance.partial is True else "Put" if instance.partial else ""
    return type(instance).__name__.removesuffix("Schema") + variant


def _operation(route: Route, tag: str) -> dict[str, Any]:
    path_parts = _PATH_PART.findall(route.path)
    parameters = [{"in": "path", "name": name, "required": True, "schema": {"type": "string"}} for name in path_parts]
    if route.checks_etag:
        parameters.append({"in": "header", "name": "If-Match", "schema": {"type": "string"}})
    errors = {
        400: ("malformed",) if route.method != "GET" else (),
        401: ("unauthorized",) if route.need != "nothing" else (),
        403: ("forbidden",),
        404: ("not_found",) if path_parts else (),
        409: route.conflicts,
        410: ("cursor_expired",) if 410 in route.replies else (),
        412: ("precondition_failed",) if route.method != "GET" else (),
        413: ("too_large",) if route.body else (),
        422: ("invalid",),
        503: ("unavailable", "overloaded", "ledger_full", "outcome_unknown", "abandoned"),
    }
    responses = {
        str(status): {
            "description": HTTPStatus(status).phrase,
            **({"content": _json(_reply_instance(shape))} if shape else {}),
        }
        for status, shape in route.replies.items()
    }
    for status, codes in errors.items():
        if codes:
            description = "Codes: " + ", ".join(f"`{code}`" for code in codes)
            responses[str(status)] = {
                "description": description,
                "content": _json(_reply_instance(route.replies.get(status) or ErrorReply)),
            }
    operation = {
        "summary": route.summary,
        "description": route.who_may(),
        "operationId": "_".join([route.method.lower(), *re.findall(r"\w+", route.path.removeprefix("/v1"))]),
        "tags": [tag],
        "security": [] if route.need == "nothing" else [{"token": []}, {}],
        "parameters": parameters + ([{"in": "query", "schema": route.query}] if route.query else []),
        "responses": responses,
    }
    if route.body:
        operation["requestBody"] = {
            "content": _json(route.body, **({"example": route.example} if route.example else {}))
        }
    return operation


def _json(schema: Any, **more: Any) -> dict[str, Any]:
    return {"application/json": {"schema": schema, **more}}


@cache
def _reply_instance(shape: type) -> Schema:
    """apispec builds a new instance for each use of a class, and every route uses the errors' several times."""
    return _reply_schema(shape)()


@cache
def _reply_schema(shape: type) -> type[Schema]:
    """`shape` is a `Reply`, a record, or already a schema."""
    if issubclass(shape, Schema):
        return shape
    if shape in INPUT_SCHEMAS:
        return INPUT_SCHEMAS[shape]
    for collection, reply in ITEM_REPLIES.items():
        if shape is reply:
            added = {key: _field(field, dump_only=True) for key, field in own_fields(shape).items()}
            return type(shape.__name__, (SCHEMAS[collection],), added)
    members = {key: _field(field, required=field.required) for key, field in reply_fields(shape).items()}
    return type(shape.__name__, (Schema,), members)


def _field(field: Declared, **options: Any) -> Any:
    options = described(field.options.get("description"), options | {"allow_none": field.nullable})
    kind, arguments = get_origin(field.type), get_args(field.type)
    if choices := choices_of(field):
        return OneOf(choices, options.pop("metadata").get("description"), **options)
    if field.options.get("format") == "date-time":
        return fields.DateTime(**options)
    if kind in (tuple, list):
        return fields.List(_field(declared(arguments[0])), **options)
    if kind in (dict, Mapping):
        return fields.Dict(fields.String, _field(declared(arguments[1])), **options)
    if field.type is Any:
        return fields.Raw(required=field.required, allow_none=True)
    if field.type in _SCALARS:
        return _SCALARS[field.type](**options)
    return fields.Nested(_reply_schema(field.type), **options)
