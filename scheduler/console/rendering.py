"""Turns a template into a reply. Whatever a template is given is escaped."""

from functools import cache
from http import HTTPStatus
from typing import Any
from urllib.parse import urlencode

import flask
import jinja2

from scheduler import __version__
from scheduler.console import formats
from scheduler.console.forgery import csrf_token
from scheduler.console.names import host_problem, name_of, names_of, with_names
from scheduler.console.queries import understood
from scheduler.model.values.times import ms_of


def page(template: str, status: int = 200, /, **values: Any) -> flask.Response:
    shared = {"request": flask.request, "status": HTTPStatus(status)}
    # Only a session has anything to sign out of.
    shared["signed_in"] = flask.g.caller if flask.g.get("is_signed_in") else None
    shared["ignored"] = sorted(flask.request.args.keys() - understood()) if status == HTTPStatus.OK else ()
    html = _templates().get_template(f"{template}.html").render(shared | values)
    return flask.Response(html, status, content_type="text/html; charset=utf-8")


def redirect(path: str) -> flask.Response:
    return flask.Response(status=303, headers={"Location": path})


def link(endpoint: str, /, **values: Any) -> str:
    return flask.url_for(f"console.{endpoint}", **values)


def here(**changes: Any) -> str:
    """This page, with some of its query changed. None takes a field out."""
    kept = {name: values for name, values in flask.request.args.lists() if name in understood() and any(values)}
    query = {name: value for name, value in (kept | changes).items() if value is not None}
    path = flask.url_for(flask.request.endpoint or "", **flask.request.view_args or {})
    return f"{path}?{urlencode(query, doseq=True)}".rstrip("?")


@cache
def _templates() -> jinja2.Environment:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("scheduler.console"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    templates.filters |= formats.FILTERS | {"ms_of": ms_of, "with_names": with_names}
    templates.globals |= {
        "link": link,
        "here": here,
        "csrf_token": csrf_token,
        "host_problem": host_problem,
        "name_of": name_of,
        "names_of": names_of,
        "version": __version__,
    }
    return templates
