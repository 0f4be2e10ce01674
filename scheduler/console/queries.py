"""Reads a page's query with the API's schemas."""

from typing import Any

import flask
from werkzeug.datastructures import MultiDict

from scheduler.api.routing import load, parameters_of, query_for
from scheduler.api.schemas.base import Schema
from scheduler.api.schemas.queries import split_window, whole_number
from scheduler.model.page import Window

_MOST_ROWS = 500


class AttemptQuery(Schema):
    """A refused id can be submitted again, so a link also gives the time of the attempt."""

    at = whole_number(None, 2**53)


def filled_in() -> dict[str, str]:
    """A form sends its empty fields too. Nothing is trimmed, since an id may end in a space."""
    return {name: value for name, value in _sent().items() if value.strip() and name != "csrf"}


def is_repeated(field: str) -> bool:
    return len(_sent().getlist(field)) > 1


def _sent() -> MultiDict[str, str]:
    return flask.request.form if flask.request.method == "POST" else flask.request.args


def understood() -> set[str]:
    """The parameters that this page has read. Links pick up others, such as `utm_source`, which are only reported."""
    return flask.g.setdefault("understood", {"wait"})  # type: ignore[no-any-return]


def read_query(schema: Schema, **defaults: Any) -> dict[str, Any]:
    understood().update(known := parameters_of(schema))
    given = ((name, list(filter(str.strip, flask.request.values.getlist(name)))) for name in known)
    query = query_for(schema, ((name, values) for name, values in given if values))
    return load(schema, defaults | query)  # type: ignore[no-any-return]


def read_paged_query(schema: Schema, rows: int) -> tuple[dict[str, Any], Window]:
    filters, window = split_window(read_query(schema, limit=rows))
    return filters, window._replace(limit=min(window.limit or rows, _MOST_ROWS))
