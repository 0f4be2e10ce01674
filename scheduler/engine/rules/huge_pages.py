"""Huge pages, counted for each host as a whole. The rule `numa` also finds a pinned workload's pages on its nodes."""

from collections.abc import Iterator

import numpy as np

from scheduler.engine.arrays import Bools, Ints, Rows
from scheduler.engine.checks import Check, Match, Rule, Supply
from scheduler.engine.fleet import Fleet, host_amounts
from scheduler.engine.shape import Shape
from scheduler.model.inventory.numa import page_count
from scheduler.model.inventory.objects import Host


def huge_pages(fleet: Fleet, shape: Shape) -> Iterator[Check]:
    # A pinned workload keeps its pages through a resize.
    if not (pages := shape.huge_pages) or not pages.count or shape.repin or fleet.rule_settings.version < 2:
        return
    size_kib, label = pages.size_kib, f"huge pages of {pages.size_kib:,} KiB"
    totals = fleet.derived(host_amounts, _total, size_kib)

    def arithmetic(row: int) -> dict[str, int]:
        return {"total": totals.item(row)}

    yield Match("huge_pages", totals > 0, lambda row: f"has no {label}")
    if not shape.numa_policy:
        is_spare = fleet.hosts.facet(_guests_page_size).where(lambda size: size != str(size_kib))
        yield Match("huge_pages", is_spare, lambda row: f"backs every guest's memory_mib with its {label}")
    yield Supply("huge_pages", "count", pages.count, lambda rows: free_pages(fleet, size_kib, rows), label, arithmetic)


def free_pages(fleet: Fleet, size_kib: int, rows: Rows) -> Ints:
    return (
        fleet.derived(host_amounts, _total, size_kib)[rows] - fleet.huge_pages.column(str(size_kib), fleet.hosts)[rows]
    )


def page_usage(fleet: Fleet, row: int) -> list[dict[str, int]]:
    """For each size that the host has, or that is booked on it."""
    host = fleet.hosts[row]
    booked = {int(size): count for size in fleet.huge_pages if (count := fleet.huge_pages.by_host(size).get(host.id))}
    totals = {
        size: _total(host, size)
        for size in sorted({*booked, *(each.size_kib for node in host.numa_nodes for each in node.huge_pages)})
    }
    return [{"size_kib": size, "total": total, "free": total - booked.get(size, 0)} for size, total in totals.items()]


def has_overbooked_pages(fleet: Fleet) -> Bools:
    """A host that lists no NUMA nodes does not say how many pages it has."""
    overbooked = np.zeros(len(fleet.hosts), np.bool_)
    for size in fleet.huge_pages:
        booked, totals = fleet.huge_pages.column(size, fleet.hosts), fleet.derived(host_amounts, _total, int(size))
        overbooked |= (booked > totals) & fleet.pins.layouts.where(lambda layout: bool(layout.nodes))
    return overbooked


def _total(host: Host, size_kib: int) -> int:
    return sum(page_count(pages, size_kib) for node in host.numa_nodes for pages in node.huge_pages)


def _guests_page_size(host: Host) -> str | None:
    return host.labels.get("page_size_kib")


HUGE_PAGES = Rule(
    "huge_pages",
    huge_pages,
    {"huge_pages", "repin", "numa_policy"},
    mismatch="without such huge pages",
    shortage="short of huge pages",
    on_resize=True,
)
