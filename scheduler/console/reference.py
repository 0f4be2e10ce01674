"""The API's reference, made from its OpenAPI document."""

import json
import re
import shlex
from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import cache
from typing import Any, NamedTuple

import flask
from markupsafe import Markup

from scheduler.api.blueprint import GROUPS, description
from scheduler.api.routing import Route, json_reply
from scheduler.console.rendering import page

Node = Mapping[str, Any]

# The ids that the routes' examples create, by the collection in a path.
_EXAMPLE_IDS = {"hosts": "h1", "zones": "a", "workloads": "vm1", "placements": "train-7", "history": "train-7"}
_EXAMPLE_IDS |= {"rollouts": "firmware", "steps": "1"}
_PATH_PART = re.compile(r"(\w*)/<(\w+)>")


class Operation(NamedTuple):
    method: str
    path: str
    curl: str
    details: Node


def reference() -> flask.Response:
    """The objects are two thirds of the page, so they come after it."""
    schemas = dict(sorted(description()["components"]["schemas"].items())) if "wait" in flask.request.args else {}
    return page("reference", groups=_groups(), schemas=schemas, type_of=type_of, prose=prose)


def document() -> flask.Response:
    """The console's copy of /openapi.json, because a console session does not authorise API routes."""
    return json_reply(description())


@cache
def _groups() -> dict[str, list[Operation]]:
    groups = defaultdict[str, list[Operation]](list)
    for group in GROUPS:
        for route in group.routes:
            path = route.path.replace("<", "{").replace(">", "}")
            details = description()["paths"][path][route.method.lower()]
            groups[group.tag].append(Operation(route.method, path, curl_line(route), details))
    return groups


def curl_line(route: Route) -> str:
    """A part of the path that no example creates is in capitals."""
    path = _PATH_PART.sub(lambda part: f"{part[1]}/{_EXAMPLE_IDS.get(part[1], part[2].upper())}", route.path)
    # Pasted into a live region, this example would remove the region's other hosts.
    path += "?dry_run=true" * ((route.method, route.path) == ("PUT", "/v1/inventory"))
    words = ["curl", *(["-X", route.method] if route.method != "GET" else []), f'"$SCHEDULER_URL{path}"']
    if route.need != "nothing":
        words.append('-H "Authorization: Bearer $SCHEDULER_TOKEN"')
    if route.body:
        body = "@body.json" if route.example is None else shlex.quote(json.dumps(route.example))
        words.append(f"-H 'Content-Type: application/json' -d {body}")
    return " ".join(words)


def type_of(schema: Node) -> Markup:
    """In a few words, with links to the objects that it names."""
    return Markup(" or ").join(_alternatives(schema)) or Markup("any")


def _alternatives(schema: Node) -> Iterator[str]:
    if reference := schema.get("$ref"):
        yield Markup('<a href="#schema-{0}">{0}</a>').format(reference.rpartition("/")[2])
    for combination in ("allOf", "anyOf", "oneOf"):
        yield from map(type_of, schema.get(combination, ()))
    if "enum" in schema:
        yield from (Markup("<code>{}</code>").format(each) if each is not None else "null" for each in schema["enum"])
        return
    types = schema.get("type", [])
    for type in [types] if isinstance(types, str) else types:
        if type == "array":
            yield Markup("list of {}").format(type_of(schema.get("items", {})))
        elif type == "object" and isinstance(values := schema.get("additionalProperties"), dict):
            yield Markup("map of {}").format(type_of(values))
        else:
            yield type


def prose(text: str) -> Markup:
    """Descriptions put names between backticks."""
    parts = enumerate(text.split("`"))
    return Markup().join(Markup("<code>{}</code>").format(part) if at % 2 else part for at, part in parts)
