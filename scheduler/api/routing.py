"""Declares a route once, for Flask, for validation and for the OpenAPI document."""

import json
import threading
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

import flask
import msgspec
from marshmallow import ValidationError, fields

from scheduler.api.access import Need, caller
from scheduler.api.schemas.base import Schema, errors_by_path
from scheduler.api.schemas.fields import Id
from scheduler.files.long_lists import PARSED_WHOLE_BYTES, split_json
from scheduler.inventory.preconditions import IfMatch
from scheduler.model.caller import Permission, roles_with
from scheduler.model.errors import InvalidError, PreconditionError
from scheduler.model.event import Cursor
from scheduler.model.page import Page
from scheduler.model.values import limits

Handler = Callable[..., Any]
T = TypeVar("T")
H = TypeVar("H", bound=Handler)

_NO_FIELDS = Schema()
_PATH_ID = Id()
_TOO_DEEP = f"is nested too deeply: at most {limits.NESTING} levels"
_SHORT_BYTES = 10_000
_ONE_LARGE_DOCUMENT = threading.Lock()


class MalformedError(InvalidError):
    """A body that is not JSON at all."""

    def __init__(self, problem: str) -> None:
        super().__init__({"body": problem})
        self.code = "malformed"


@dataclass(frozen=True)
class Route:
    method: str
    path: str
    summary: str
    handler: Handler
    """Takes the managers that it uses (see `managers_for`), then by keyword the path's parts, `body` and `query`."""
    replies: Mapping[int, type | None]
    """By status: a `Reply`, a record or a schema."""
    need: Need = "administer"
    dry_run_need: Permission | None = None
    """What is enough for a body with `dry_run`."""
    body: Schema | None = None
    query: Schema | None = None
    conflicts: tuple[str, ...] = ()
    """The codes that it can answer 409 with."""
    example: Mapping[str, Any] | None = None
    max_body_bytes: int = limits.REQUEST_BYTES
    raw_body: bool = False
    """The handler gets the body as it came, and validates it once it has added what the path says."""
    checks_etag: bool = False
    """The handler honours `If-Match`. Any other write has no ETag to match, and fails with one."""

    def who_may(self) -> str:
        if self.need == "nothing":
            return "It needs no token."
        for_dry_run = f" A dry run needs {roles_with(self.dry_run_need)}." if self.dry_run_need else ""
        own = " An agent may act only for its own host, and state only what it can see there." * (self.need == "report")
        return f"It needs {roles_with(self.need)}.{for_dry_run}{own}"

    def respond(self, managers: Sequence[Any], /, **arguments: Any) -> flask.Response:
        check_path_ids(arguments)
        environ = flask.request.environ
        if "HTTP_IF_MATCH" in environ and not (
            self.checks_etag or self.method == "GET" or "*" in flask.request.if_match
        ):
            raise PreconditionError("If-Match: this has no ETag; only each object of the inventory has one")
        if self.query or environ.get("QUERY_STRING"):
            query = load(self.query or _NO_FIELDS, query_for(self.query or _NO_FIELDS, flask.request.args.lists()))
            arguments |= {"query": query} if self.query else {}
        if self.body:
            flask.request.max_content_length = self.max_body_bytes
            raw = body_bytes()
            if self.max_body_bytes > limits.REQUEST_BYTES and len(raw) > PARSED_WHOLE_BYTES:
                # Large documents take turns, so that a worker's peak memory is that of one.
                with _ONE_LARGE_DOCUMENT:
                    body = load(self.body, _split(raw, self.body))
                    del raw
                    return json_reply(self.handler(*managers, body=body, **arguments))
            arguments["body"] = _read_body(raw) if self.raw_body else load(self.body, _read_body(raw))
        elif self.method != "GET" and flask.request.content_length:
            load(_NO_FIELDS, _read_body(body_bytes()))
        if self.dry_run_need and self.need != "nothing" and not arguments["body"].dry_run:
            caller().require(self.need)
        reply = self.handler(*managers, **arguments)
        if isinstance(reply, flask.Response):
            return reply
        return flask.Response(status=204) if reply is None else json_reply(reply)


@dataclass
class Routes:
    tag: str
    routes: list[Route] = field(default_factory=list)

    def add(self, line: str, summary: str, **details: Any) -> Callable[[H], H]:
        """`line` is a method and a path, as in `GET /v1/hosts/<id>`. By default, readers may only GET."""

        def register(handler: H) -> H:
            method, path = line.split()
            need: dict[str, Any] = {"need": "read"} if method == "GET" else {}
            self.routes.append(Route(method, path, summary, handler, **(need | details)))
            return handler

        return register


def if_match() -> IfMatch:
    return flask.request.if_match if "If-Match" in flask.request.headers else None


def check_path_ids(ids: Mapping[str, str]) -> None:
    for name, value in ids.items():
        try:
            _PATH_ID.deserialize(value)
        except ValidationError as error:
            raise InvalidError({name: str(error)}) from None


def json_reply(document: Any, status: int = 200) -> flask.Response:
    return flask.Response(msgspec.json.encode(document) + b"\n", status, content_type="application/json")


def listing_reply(document: Any, cursor: Cursor | None) -> flask.Response:
    reply = json_reply(document)
    if cursor:
        reply.headers["X-Event-Cursor"] = str(cursor)
    return reply


def page_reply(listed: Page[T], view: Callable[[T], Any]) -> flask.Response:
    return listing_reply({"items": [view(each) for each in listed.items], "total": listed.total}, listed.cursor)


def load(schema: Schema, document: Any) -> Any:
    try:
        return schema.load(document)
    except ValidationError as error:
        raise InvalidError(errors_by_path(error)) from None


def parameters_of(schema: Schema) -> dict[str, Any]:
    return {field.data_key or name: field for name, field in schema.fields.items()}


def query_for(schema: Schema, given: Iterable[tuple[str, list[str]]]) -> dict[str, Any]:
    query: dict[str, Any] = {}
    by_parameter = parameters_of(schema)
    for name, values in given:
        takes_many = isinstance(by_parameter.get(name), fields.List)
        if len(values) > 1 and not takes_many:
            raise InvalidError({repr(name)[1:-1]: "is given more than once"})
        query[name] = values if takes_many else values[0]
    return query


def body_bytes() -> bytes:
    request = flask.request
    length = request.content_length
    try:
        # For a short body, the stream that enforces the limit costs more to set up than the body does to parse.
        raw = request.input_stream.read(length) if length and length <= _SHORT_BYTES else request.get_data(cache=False)
    except OSError:
        raw = b""
    # A body of unstated length is cut at the limit, and one that is cut short must not pass for whole.
    if length is None and len(raw) == request.max_content_length:
        flask.abort(413)
    if len(raw) < (length or 0):
        raise MalformedError("ended early, or came too slowly")
    return raw


def _split(raw: bytes, schema: Schema) -> dict[str, Any]:
    try:
        return split_json(raw.removeprefix(b"\xef\xbb\xbf"), schema.load_fields, _parse)
    except ValueError as error:
        raise MalformedError(f"is not JSON: {error}") from None


def _read_body(raw: bytes) -> dict[str, Any]:
    if not raw and flask.request.method != "POST":
        raise MalformedError("is empty")
    return read_json(raw or b"{}")


def read_json(raw: bytes, *, may_repeat_keys: bool = False) -> dict[str, Any]:
    if not isinstance(document := _parse(raw, may_repeat_keys=may_repeat_keys), dict):
        raise InvalidError({"body": "must be an object"})
    return document


def _parse(raw: bytes, *, may_repeat_keys: bool = False) -> Any:
    if (brackets := raw.count(b"[") + raw.count(b"{")) > limits.BRACKETS_PER_REQUEST:
        raise InvalidError({"body": f"must have at most {limits.BRACKETS_PER_REQUEST:,} objects and lists"})
    # The standard parser, because it lets NaN through to the schema, which can name the field.
    try:
        document = json.loads(raw, object_pairs_hook=None if may_repeat_keys else _without_duplicates)
    except json.JSONDecodeError as error:
        raise MalformedError(f"is not JSON: {error.msg} at line {error.lineno}, column {error.colno}") from None
    except UnicodeDecodeError:
        raise MalformedError("is not UTF-8 text") from None
    except ValueError:
        raise MalformedError("has a number with too many digits") from None
    except RecursionError:
        raise MalformedError(_TOO_DEEP) from None
    if brackets > limits.NESTING and _is_too_deep(document):
        raise MalformedError(_TOO_DEEP)
    return document


def _is_too_deep(document: Any) -> bool:
    level = [document] if isinstance(document, dict | list) else []
    for _ in range(limits.NESTING):
        values = (value for each in level for value in (each.values() if isinstance(each, dict) else each))
        level = [value for value in values if type(value) in (dict, list)]
    return bool(level)


def _without_duplicates(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    document = dict(pairs)
    if len(document) < len(pairs):
        repeated, _ = Counter(key for key, _ in pairs).most_common(1)[0]
        raise MalformedError(f"has the key {repeated[:64]!r} twice in one object")
    return document
