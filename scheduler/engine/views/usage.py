"""The usage figures that operators see, read from the same arrays that decisions use."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import msgspec
import numpy as np

from scheduler.engine.arrays import EVERY_HOST, Bools, Ints, Rows, only, sum_by
from scheduler.engine.domains import domains
from scheduler.engine.explain.messages.amounts import tell_amount
from scheduler.engine.explain.ratio_inputs import measurement_of
from scheduler.engine.fleet import Fleet
from scheduler.engine.numa.free_capacity import node_usage
from scheduler.engine.rules.baremetal import is_bare_metal
from scheduler.engine.rules.capacity import usage_of, workload_limit
from scheduler.engine.rules.huge_pages import has_overbooked_pages, page_usage
from scheduler.engine.rules.quota import quota_usage
from scheduler.engine.rules.status import open_hosts
from scheduler.engine.state.claims import Charge
from scheduler.engine.state.pools import NETWORKS, STORAGES, PoolKind
from scheduler.engine.state.resources import RESOURCES, Resource, in_user_units
from scheduler.model.inventory.governance import Group, Quota
from scheduler.model.inventory.objects import Device, Item, Network, Storage
from scheduler.model.placement.shortfall import Usage
from scheduler.model.values.units import format_mib, from_milli, plural, to_milli


class ItemUsage(NamedTuple):
    """An item of inventory, and the fields derived from the workloads that use it."""

    item: Item
    derived: dict[str, Any]


def item_usages(fleet: Fleet, collection: str, rows: list[int]) -> list[ItemUsage]:
    table = fleet.tables[collection]
    if collection != "hosts":
        return [ItemUsage(table[row], _derived(fleet, table[row], row)) for row in rows]
    among = np.array(rows, np.int64)
    flags = {"available": available_hosts(fleet, among), "overcommitted": overcommitted_hosts(fleet, among)}
    return [
        ItemUsage(
            table[row],
            {"usage": _host_usage(fleet, row), "load": measurement_of(fleet, row)}
            | {name: bool(flags[name][at]) for name in flags},
        )
        for at, row in enumerate(rows)
    ]


def available_hosts(fleet: Fleet, rows: Rows = EVERY_HOST) -> Bools:
    """The hosts that are open to new workloads, however little free capacity they have."""
    return fleet.derived(open_hosts)[rows] & ~occupied_machines(fleet, rows)


def occupied_machines(fleet: Fleet, rows: Rows = EVERY_HOST) -> Bools:
    return (fleet.hosts.column(is_bare_metal)[rows] > 0) & (fleet.workload_count(rows) > 0)


def overcommitted_hosts(fleet: Fleet, rows: Rows = EVERY_HOST) -> Bools:
    devices, owners, count = fleet.devices.members.of(rows)
    flagged = (sum_by(owners, fleet.devices.free[devices] < 0, count) > 0) | fleet.pins.overbooked(fleet.hosts)[rows]
    flagged |= fleet.workload_count(rows) > fleet.hosts.column(workload_limit)[rows]
    flagged |= has_overbooked_pages(fleet)[rows]
    for resource in RESOURCES:
        flagged |= (fleet.free(resource, rows) < 0) & (fleet.booked(resource, rows) > 0)
    storages, pool = fleet.links(STORAGES), fleet.pools[STORAGES]
    return flagged | (storages.total(lambda at: (pool.overfilled(at) & ~storages.is_shared[at]) * 1, rows) > 0)


def excess_of(fleet: Fleet, row: int) -> float:
    """The sum, over all that the host offers, of the fraction by which it is overbooked."""
    host, devices, links = fleet.hosts[row], fleet.devices, fleet.links(STORAGES)
    amounts: list[tuple[float, float]] = [
        (fleet.booked(each, only(row)).item(), fleet.loads.offered.item(each.index, row)) for each in RESOURCES
    ]
    amounts.append((fleet.workload_count(only(row)).item(), workload_limit(host)))
    amounts += ((each["total"] - each["free"], each["total"]) for each in page_usage(fleet, row) if host.numa_nodes)
    own = devices.members.of_owner(row)
    amounts += zip((devices.capacity[own] - devices.free[own]).tolist(), devices.capacity[own].tolist(), strict=True)
    local = (fleet.pools[STORAGES].usage(at) for at in links.of_host(row).tolist() if not links.is_shared[at])
    amounts += ((each.used + each.pending, each.total - each.held) for each in local)
    pins = fleet.pins.held(row).excess(fleet.pins.layouts.of(row))
    return round(pins + sum(max(booked - max(offered, 0), 0) / max(offered, 1) for booked, offered in amounts), 12)


def free_milli_by_device(fleet: Fleet, row: int) -> dict[str, int]:
    """Below zero where a device is over-allocated."""
    free_milli = fleet.devices.free_milli(fleet.devices.members.of_owner(row)).tolist()
    return {device.id: milli for device, milli in zip(fleet.hosts[row].devices, free_milli, strict=True)}


def free_to_any(fleet: Fleet, resource: Resource) -> Ints:
    """Each host's `free`: without what is kept for devices, and what a workload leaves of a bare-metal machine."""
    free = fleet.free(resource, EVERY_HOST) - fleet.kept_for_devices(resource, EVERY_HOST)
    return np.where(occupied_machines(fleet), np.minimum(free, 0), free)


def free_slots(fleet: Fleet) -> Ints:
    """How many more workloads each host may take, whatever their size."""
    return np.maximum(fleet.hosts.column(workload_limit) - fleet.workload_count(EVERY_HOST), 0)


def _host_usage(fleet: Fleet, row: int) -> dict[str, Any]:
    host, workloads = fleet.hosts[row], fleet.workload_count(only(row)).item()
    amounts = {resource.field: usage_of(fleet, resource, row) for resource in RESOURCES}
    free_milli = free_milli_by_device(fleet, row)
    if host.type == "baremetal" and workloads:
        notes = ["A bare-metal machine takes one workload, so all that its workload leaves is held."]
        amounts = {field: _with_the_rest_held(usage) for field, usage in amounts.items()}
        free_milli = {id: min(milli, 0) for id, milli in free_milli.items()}
    else:
        notes = list(_usage_notes(fleet, row, workloads))
    storages = fleet.links(STORAGES).of_host(row).tolist()
    return {
        **amounts,
        "devices": {id: {"free": from_milli(milli)} for id, milli in free_milli.items()},
        "storages": {fleet.pools[STORAGES].table.ids[at]: _pool_usage(fleet, STORAGES, at) for at in storages},
        "workloads": workloads,
        **({"gpus": _gpu_usage(gpus, free_milli)} if (gpus := list(filter(is_gpu, host.devices))) else {}),
        **({"huge_pages": pages} if (pages := page_usage(fleet, row)) else {}),
        **({"numa_nodes": list(node_usage(fleet, row))} if host.numa_nodes else {}),
        **({"notes": notes} if notes else {}),
    }


def _with_the_rest_held(usage: Usage) -> Usage:
    held = from_milli(to_milli(usage.held) + to_milli(usage.free))
    return msgspec.structs.replace(usage, held=held, free=0) if usage.free > 0 else usage


def is_gpu(device: Device) -> bool:
    return device.type.casefold() == "gpu"


def _gpu_usage(gpus: list[Device], free_milli: dict[str, int]) -> dict[str, Any]:
    return {
        "models": sorted({each.model for each in gpus if each.model}),
        "total": sum(each.slots for each in gpus),
        "free": from_milli(sum(max(free_milli[each.id], 0) for each in gpus if each.enabled)),
    }


def _usage_notes(fleet: Fleet, row: int, workloads: int) -> Iterator[str]:
    """What the figures do not say by themselves."""
    host = fleet.hosts[row]
    if workloads >= workload_limit(host):
        yield f"It is at its limit of {plural(workloads, 'workload')}, so only a resize can have what is free."
    kept = [
        tell_amount(each.unit, in_user_units(each.unit, amount))
        for each in RESOURCES
        if each.device_held(host) and (amount := fleet.kept_for_devices(each, only(row)).item())
    ]
    pool = fleet.pools[STORAGES]
    for at in fleet.links(STORAGES).of_host(row).tolist():
        if pool.table[at].device_held_mib and (mib := pool.usage(at).held - pool.table[at].held_mib):
            kept.append(f"{format_mib(mib)} on {pool.table.ids[at]}")
    if kept:
        yield f"Held includes {' and '.join(kept)} that only workloads with devices may have."


def _pool_usage(fleet: Fleet, kind: PoolKind, row: int) -> dict[str, Any]:
    pool = fleet.pools[kind]
    measured = pool.measured_free(row)
    return msgspec.structs.asdict(pool.usage(row)) | ({} if measured is None else {"measured_free": measured})


def _derived(fleet: Fleet, item: Item, row: int) -> dict[str, Any]:
    if isinstance(item, Storage | Network):
        kind = STORAGES if isinstance(item, Storage) else NETWORKS
        return {
            "usage": _pool_usage(fleet, kind, row),
            "host_count": int(fleet.links(kind).host_counts[row]),
            "overcommitted": bool(fleet.pools[kind].overfilled(only(row)).item()),
        }
    if isinstance(item, Quota):
        limited = (field for field in Charge._fields if getattr(item, field) is not None)
        return {"usage": {field: quota_usage(fleet, item, field) for field in limited}}
    return {"members": _members_by_domain(fleet, item)} if isinstance(item, Group) else {}


def _members_by_domain(fleet: Fleet, group: Group) -> dict[str, int]:
    by, members = fleet.derived(domains, group.domain), dict[str, int]()
    for host, count in sorted(fleet.group_members.by_host(group.id).items()):
        domain = by.of_host(fleet.hosts.row_of[host]) or ""
        members[domain] = members.get(domain, 0) + count
    return members
