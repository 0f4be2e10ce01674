"""What people call hosts and workloads, whose ids are often UUIDs."""

from collections import Counter
from collections.abc import Collection, Mapping
from typing import NamedTuple

from scheduler.engine.state.table import Table
from scheduler.model.history import HistoryEntry
from scheduler.model.inventory.objects import Host


class Names(NamedTuple):
    """By id. What has no name is called by its id."""

    hosts: Mapping[str, str] = {}
    workloads: Mapping[str, str] = {}

    def host(self, id: str) -> str:
        return self.hosts.get(id, id)

    def workload(self, id: str) -> str:
        return self.workloads.get(id, id)


def host_names(hosts: Table[Host]) -> dict[str, str]:
    return _unambiguous({host.id: host.name for host in hosts if host.name}, hosts.row_of)


def workload_names(entry: HistoryEntry, present: Mapping[str, str]) -> dict[str, str]:
    """`present` has the names that some have now."""
    stated = {id: shape.name for shape, ids in entry.request.entries() if shape.name for id in ids}
    return _unambiguous({**stated, **entry.subject_names, **present}, set(entry.request.workload_ids()))


def id_of(text: str, names: Mapping[str, str]) -> str:
    """The id that goes by this name, or else the text."""
    return next((id for id, name in names.items() if name == text), text)


def _unambiguous(names: Mapping[str, str], ids: Collection[str]) -> dict[str, str]:
    """A name that several share, or that is another's id, has its id added."""
    counts = Counter(names.values())
    return {
        id: name if counts[name] == 1 and name not in ids else f"{name} ({id})"
        for id, name in names.items()
        if name != id
    }
