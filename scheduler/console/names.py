"""Calls the inventory's objects by their names on a page, and finds the host that a field names."""

import re
from collections.abc import Mapping

import flask

from scheduler.engine.explain.names import id_of, tell_unknown

_UUID = re.compile(r"(?<![\w-])[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}(?![\w-])", re.IGNORECASE)
_NAMED_IN_SENTENCES = ("hosts", "zones", "quotas", "storages", "networks", "groups")


def names_of(collection: str) -> Mapping[str, str]:
    """By id. They are read once for a page, and only if it needs them."""
    return flask.g.names_of(collection)  # type: ignore[no-any-return]


def name_of(noun: str, id: str) -> str:
    """A failure domain's noun may also be a label, whose values have no names."""
    return names_of(f"{noun}s").get(id, id) if noun in ("host", "zone") else id


def with_names(sentence: str | None) -> str:
    """One of the API's sentences, with names for its UUIDs. Any other id stays, since it may also be a plain word."""

    def name(found: re.Match[str]) -> str:
        return next((names[found[0]] for names in map(names_of, _NAMED_IN_SENTENCES) if found[0] in names), found[0])

    return _UUID.sub(name, sentence or "")


def host_id(id_or_name: str) -> str:
    """What no host goes by is left as it is, because history and events outlive hosts."""
    return id_of(id_or_name, names_of("hosts"))


def host_problem(id_or_name: str) -> str | None:
    hosts = names_of("hosts")
    return None if id_of(id_or_name, hosts) in hosts else tell_unknown("host", id_or_name, hosts)
