"""What people call hosts, zones and workloads, whose ids are often UUIDs."""

from collections import Counter
from collections.abc import Mapping
from typing import Any, NamedTuple

from scheduler.engine.state.table import Table
from scheduler.model.history import HistoryEntry
from scheduler.model.values.suggestions import did_you_mean_id

_NAMESAKES_TOLD = 5


class Names(NamedTuple):
    """By id. What has no name is called by its id."""

    hosts: Mapping[str, str] = {}
    workloads: Mapping[str, str] = {}

    def host(self, id: str) -> str:
        return self.hosts.get(id, id)

    def workload(self, id: str) -> str:
        return self.workloads.get(id, id)


def item_names(items: Table[Any]) -> dict[str, str]:
    return _unambiguous({item.id: item.name or item.id for item in items})


def workload_names(entry: HistoryEntry, present: Mapping[str, str]) -> dict[str, str]:
    """`present` has the names that some have now."""
    stated = {id: shape.name or id for shape, ids in entry.request.entries() for id in ids}
    return _unambiguous({**stated, **entry.subject_names, **present})


def id_of(text: str, names: Mapping[str, str]) -> str:
    """The id that goes by this name, or else the text."""
    return text if text in names else next((id for id, name in names.items() if name == text), text)


def tell_unknown(noun: str, text: str, names: Mapping[str, str]) -> str:
    """Why the text stands for none of these: several share the name, or none has it."""
    if namesakes := [id for id, name in names.items() if name == f"{text} ({id})"]:
        return f"several {noun}s are named {text!r}; give an id, such as {' or '.join(namesakes[:_NAMESAKES_TOLD])}"
    return f"there is no {noun} {text!r}{did_you_mean_id(text, {*names, *names.values()})}"


def _unambiguous(names: Mapping[str, str]) -> dict[str, str]:
    """A name that several share, or that is another's id, has its id added."""
    counts = Counter(names.values())
    return {
        id: name if name == id or (counts[name] == 1 and name not in names) else f"{name} ({id})"
        for id, name in names.items()
    }
