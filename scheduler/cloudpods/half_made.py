"""The region gives a guest its host first, and its NICs, disks, devices and groups one after another."""

from collections.abc import Sequence

from msgspec.structs import replace

from scheduler.cloudpods.conventions import STATUS
from scheduler.managers.books import Books
from scheduler.model.books import Change

_BEING_ASSEMBLED = ("init", "schedule", "network", "disk")


def keep_parts_not_yet_made(books: Books, reports: Sequence[Change]) -> None:
    """A reading that catches it half way confirms its share, and must not free what it is about to take."""
    changes = []
    for _, id, before, after in reports:
        ours, theirs = before and before.workload, after.workload
        if ours and before.placement and ours.host == theirs.host and theirs.labels.get(STATUS) in _BEING_ASSEMBLED:
            fields = ("nics", "disks", "devices", "groups")
            missing = {
                name: getattr(ours, name) for name in fields if len(getattr(theirs, name)) < len(getattr(ours, name))
            }
            if missing:
                changes.append(Change("workloads", id, after, replace(after, workload=replace(theirs, **missing))))
    books.change(changes)
