"""The free capacity of each NUMA node of one host, as shown on the host's page and in a refusal."""

from collections.abc import Iterator, Sequence

import numpy as np
from msgspec import to_builtins

from scheduler.engine.arrays import Floats
from scheduler.engine.fleet import Fleet
from scheduler.engine.numa.allocations import Allocations
from scheduler.engine.numa.layout import CPUS, MEMORY, cpus_in
from scheduler.engine.numa.need import NumaNeed, sets_matrix
from scheduler.engine.numa.node_selection import device_wants
from scheduler.engine.numa.pinning import growth_of
from scheduler.engine.numa.splitting import widths_of
from scheduler.engine.numa.table import PinTable
from scheduler.model.inventory.numa import HugePages, NodeRoom
from scheduler.model.placement.shortfall import Shortfall, Unit
from scheduler.model.values.units import plural
from scheduler.topology.cpu_lists import format_cpu_list
from scheduler.topology.policies import MAX_NODES


def free_by_node(table: PinTable, row: int, devices: list[int] | None = None) -> tuple[NodeRoom, ...]:
    layout, held = table.layouts.of(row), table.held(row)
    cpus, memory = held.free(layout, CPUS), held.free(layout, MEMORY)
    return tuple(
        NodeRoom(
            node=node.id,
            free_cpus=cpus[at],
            free_memory_mib=memory[at] if layout.counts_memory else None,
            free_huge_pages=tuple(
                HugePages(size_kib=line, count=held.free(layout, line)[at]) for line in node.sizes if line != MEMORY
            ),
            free_devices=devices[at] if devices else None,
        )
        for at, node in enumerate(layout.nodes)
    )


def node_usage(fleet: Fleet, row: int) -> Iterator[dict[str, object]]:
    layout, layers = fleet.pins.layouts.of(row), fleet.pins.held(row).layers
    for node, free in zip(layout.nodes, free_by_node(fleet.pins, row), strict=True):
        pinned = format_cpu_list(cpus_in(node.pinnable & layers[0])) if layers else ""
        yield {**to_builtins(free), "pinned_cpus": pinned}


def shortfall_on(need: NumaNeed, row: int) -> Shortfall:
    """`wanted` and `free` are of the scarcest resource, on the nodes that come nearest to holding the workload."""
    layout, held, shape = need.table.layouts.of(row), need.table.held(row), need.shape
    if not layout.can_align:
        return Shortfall(rule="numa", detail=lack_of_nodes(len(layout.nodes)))
    devices = device_wants(need, row) if need.devices else []
    amounts = growth_of(need)
    wants = [*((held.free(layout, line), amount) for line, amount in amounts.items()), *devices]
    labels: list[tuple[Unit, str]] = [*map(_label, amounts), *(("devices", each.label) for each in need.devices)]
    own = [layout.ids.index(pin.node) for pin in shape.repin.pins if pin.node in layout.ids] if shape.repin else []
    widest = need.widest if isinstance(need.widest, int) else need.widest.item(row)
    width = min(max(widest, len(own)), len(layout.nodes))
    place = f"on {'one NUMA node' if width == 1 else plural(width, 'NUMA node')}"
    split = None if shape.repin else shape.numa_split
    if split:
        width = max((each for each in widths_of(need, split) if each <= len(layout.nodes)), default=0)
        if not width:
            return Shortfall(rule="numa", detail=f"has only {plural(len(layout.nodes), 'NUMA node')}")
        place = f"in equal parts on {plural(width, 'NUMA node')}"
    sets = sets_matrix(len(layout.nodes), width)
    if own:
        sets = sets[sets[:, own].all(axis=1)]

    def by_set(by_node: Sequence[Sequence[float]]) -> Floats:
        """With an even split, a set's capacity is its smallest node's, times the width."""
        lines = np.array([each[: len(layout.nodes)] for each in by_node], np.float64)
        return np.where(sets, lines[:, None], np.inf).min(axis=2) * width if split else lines @ sets.T

    sums = by_set([free for free, _ in wants])
    shares = np.array(
        [each / amount if amount > 0 else each + 1 for each, (_, amount) in zip(sums, wants, strict=True)]
    )
    best = shares.min(axis=0).argmax()
    at = int(shares[:, best].argmin())
    unit, what = labels[at]
    return Shortfall(
        rule="numa",
        unit=unit,
        wanted=int(wants[at][1]),
        free=int(sums[at, best]),
        total=int(by_set([Allocations().free(layout, list(amounts)[at])]).max()) if at < len(amounts) else None,
        detail=f"{what} {place}".strip(),
        nodes=free_by_node(
            need.table, row, [int(sum(each)) for each in zip(*(free for free, _ in devices), strict=True)]
        ),
    )


def lack_of_nodes(count: int) -> str:
    return f"has {count} NUMA nodes, and the policies work on {MAX_NODES}" if count else "lists no NUMA nodes"


def _label(line: int) -> tuple[Unit, str]:
    if line > 0:
        return "count", f"huge pages of {line:,} KiB"
    return "mib" if line == MEMORY else "cpus", ""
