"""Each disk needs a storage that the host reaches and that really holds it."""

from collections.abc import Iterator, Sequence
from operator import attrgetter

import numpy as np

from scheduler.engine.arrays import EVERY_HOST, UNLIMITED, Ints, Rows
from scheduler.engine.checks import Check, Match, Pick, Picked, Rule, Supply, no_way, only_where
from scheduler.engine.fleet import Fleet
from scheduler.engine.rules.pooled import POOL_READS, PoolNeed, are_disjoint, property_match, ways_to_fit
from scheduler.engine.rules.raid import has_physical_disks, is_for_volumes
from scheduler.engine.search.bin_fitting import likeness
from scheduler.engine.shape import DiskGrowth, Shape
from scheduler.engine.state.pools import STORAGES
from scheduler.model.placement.parts import DiskRequest, DiskUse

_properties_of = attrgetter("enabled", "online", "type", "medium")


def storage(fleet: Fleet, shape: Shape) -> Iterator[Check]:
    disks = dict(enumerate(shape.disks))
    if shape.host_type != "baremetal":
        yield from _checks(fleet, shape, disks)
        return
    # A machine with physical disks puts the workload's disks on its own volumes, which the `raid` rule checks.
    has_own = fleet.hosts.column(has_physical_disks) > 0
    external = {position: disk for position, disk in disks.items() if not is_for_volumes(disk)}
    yield from only_where(~has_own, _checks(fleet, shape, disks))
    yield from only_where(has_own, _checks(fleet, shape, external))


def disk_need(fleet: Fleet, shape: Shape, disk: DiskRequest) -> PoolNeed:
    def fault(properties: tuple[bool, bool, str, str | None]) -> str:
        enabled, online, type, medium = properties
        if not online:
            return "is offline"
        if disk.existing:
            return ""
        if not enabled:
            return "is disabled"
        if disk.type and type.casefold() != disk.type.casefold():
            return f"is of type {type}"
        if disk.medium and (medium or "").casefold() != disk.medium.casefold():
            return f"is {medium}" if medium else "does not say its medium"
        return ""

    filters = [property_match(fleet, STORAGES, _properties_of, fault)]
    if disk.shared is not None and not disk.existing:
        suits = fleet.links(STORAGES).is_shared == disk.shared
        filters.append(Match("storage", suits, lambda target: "is local" if disk.shared else "is shared"))
    need = PoolNeed(fleet, STORAGES, shape, disk.storage, filters)
    # The storage of a disk that grows was chosen when the disk was made.
    if not (disk.existing or isinstance(disk, DiskGrowth)):
        need.select(disk, shape.asker | {"disk": disk})
    return need


def _checks(fleet: Fleet, shape: Shape, disks: dict[int, DiskRequest]) -> Iterator[Check]:
    needs = {position: disk_need(fleet, shape, disk) for position, disk in disks.items()}
    new = [position for position, disk in disks.items() if not disk.existing]
    # Disks that can use the same storages compete for them, so they are checked together.
    competing: dict[tuple[bytes, bool], list[int]] = {}
    for position, need in needs.items():
        competing.setdefault((need.suitable.tobytes(), disks[position].existing), []).append(position)
    for positions in competing.values():
        need, disk = needs[positions[0]], disks[positions[0]]
        label = " ".join(filter(None, [disk.medium, disk.type, "storage"]))
        yield need.match(label if label != "storage" else "suitable storage")
        if not disk.existing:
            yield need.watch(up_to=sum(max(disks[position].size_mib, 1) for position in new))
            yield from _supplies(need, label, [disks[position].size_mib for position in positions])

    def options(row: int) -> Iterator[Picked]:
        sizes = [disks[position].size_mib for position in new]
        candidates = [needs[position].best_first(row, size) for position, size in zip(new, sizes, strict=True)]
        for way in ways_to_fit(candidates, sizes):
            chosen = dict(zip(new, map(fleet.pools[STORAGES].table.ids.__getitem__, way), strict=True))
            yield {
                "disks": {
                    at: DiskUse(storage=chosen.get(at, disk.storage), size_mib=disk.size_mib, existing=disk.existing)
                    for at, disk in disks.items()
                }
            }

    def alike() -> Ints:
        pool = fleet.pools[STORAGES]
        # Capacity beyond the disks' total size is irrelevant, so clipping it makes more hosts compare equal.
        capacity = np.clip(pool.free(with_devices=shape.with_devices), 0, sum(disks[at].size_mib for at in new) + 1)
        kinds = [(np.where(needs[at].suitable, disks[at].size_mib, UNLIMITED), 1) for at in new]
        return likeness(capacity, kinds, lambda amounts: fleet.links(STORAGES).total(amounts.__getitem__, EVERY_HOST))

    if disks:
        shortfall = no_way("storage", "set of storages that holds all of its disks at once")
        yield Pick(options, shortfall, always=are_disjoint([needs[position] for position in new]), likeness=alike)


def _supplies(need: PoolNeed, label: str, sizes: Sequence[int]) -> Iterator[Check]:
    largest, total = max(*sizes, 1), sum(sizes)

    def pieces(rows: Rows) -> Ints:
        return need.links.total(lambda targets: need.free(targets) // largest, rows)

    yield Supply("storage", "mib", largest, need.largest_free, f"on one {label}", need.arithmetic, pieces)
    if total > largest:
        yield Supply("storage", "mib", total, need.total_free, f"of {label} for {len(sizes)} disks", need.total)


STORAGE = Rule(
    "storage",
    storage,
    POOL_READS | {"disks"},
    mismatch="without a suitable storage",
    shortage="out of disk space",
    on_resize=True,
)
