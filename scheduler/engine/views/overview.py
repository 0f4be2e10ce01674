"""The whole fleet at a glance: its capacity by zone, and how full each host is."""

from collections.abc import Mapping, Sequence
from operator import attrgetter
from typing import Literal, NamedTuple, get_args

import numpy as np

from scheduler.engine.arrays import EVERY_HOST, Bools, Floats, Ints, sum_by
from scheduler.engine.fleet import Fleet
from scheduler.engine.rules.status import open_hosts
from scheduler.engine.state.resources import CPUS, MEMORY, RESOURCES, Resource
from scheduler.engine.state.tagging import zone_of
from scheduler.engine.views.stranded_gpus import GpuStock, gpu_stocks
from scheduler.engine.views.usage import free_slots, free_to_any, is_gpu, occupied_machines, overcommitted_hosts
from scheduler.model.inventory.objects import Host

Gauge = Literal["booked", "cpus", "memory", "gpus", "measured"]

_source_of = attrgetter("source")


class Capacity(NamedTuple):
    """In millicores or MiB. The parts exceed `total` only where hosts are overcommitted."""

    total: int
    held: int
    used: int
    pending: int
    free: int
    closed: int
    """Free, but on hosts that take no work."""


class ZoneOverview(NamedTuple):
    id: str | None
    rows: Ints
    closed_hosts: int
    workloads: int
    pending_workloads: int
    cpus: Capacity
    memory: Capacity


class Overview(NamedTuple):
    now_ms: int
    host_ids: Sequence[str]
    whole: ZoneOverview
    zones: Sequence[ZoneOverview]
    gpus: Sequence[GpuStock]
    fullness: Mapping[Gauge, Floats]
    is_open: Bools
    is_overcommitted: Bools
    hosts_by_source: Mapping[str, int]
    silent_agents: int
    fresh_reports: int
    stale_reports: int


def overview_of(fleet: Fleet) -> Overview:
    is_open, zones, sources = open_hosts(fleet), fleet.hosts.facet(zone_of), fleet.hosts.facet(_source_of)
    cpus, memory = (_capacity_by_host(fleet, resource, is_open) for resource in (CPUS, MEMORY))

    def summed(id: str | None, rows: Ints) -> ZoneOverview:
        counts = (~is_open[rows], fleet.workload_count(rows), fleet.pending_count(rows))
        closed, workloads, pending = (int(each.sum()) for each in counts)
        capacities = (Capacity(*by_host[:, rows].sum(axis=1).tolist()) for by_host in (cpus, memory))
        return ZoneOverview(id, rows, closed, workloads, pending, *capacities)

    by_zone = (summed(id, np.flatnonzero(zones.codes == code)) for code, id in enumerate(zones.values))
    fresh_reports = fleet.loads.fresh_count()
    return Overview(
        now_ms=fleet.loads.now_ms,
        host_ids=fleet.hosts.ids,
        whole=summed(None, np.arange(len(fleet.hosts))),
        zones=sorted(by_zone, key=lambda zone: (zone.id is None, zone.id)),
        gpus=list(gpu_stocks(fleet)),
        fullness={gauge: fullness(fleet, gauge) for gauge in get_args(Gauge)},
        is_open=is_open,
        is_overcommitted=overcommitted_hosts(fleet),
        hosts_by_source=dict(zip(sources.values, np.bincount(sources.codes).tolist(), strict=True)),
        silent_agents=int(fleet.hosts.column(_is_silent).sum()),
        fresh_reports=fresh_reports,
        stale_reports=len(fleet.loads.reports) - fresh_reports,
    )


def fullness(fleet: Fleet, gauge: Gauge) -> Floats:
    """For each host, the fraction that is taken, or NaN if the gauge does not apply to the host."""
    if gauge == "gpus":
        table, hosts = fleet.devices, len(fleet.hosts)
        capacity = table.capacity // table.grains_per_milli * table.kinds.where(is_gpu)
        booked = np.maximum(capacity - table.open_milli, 0)
        return _share(*(sum_by(table.members.owners, milli, hosts) for milli in (booked, capacity)))
    if gauge == "measured":
        shares = [_share(fleet.in_use(each, EVERY_HOST), fleet.hosts.column(each.allocatable)) for each in RESOURCES]
        return np.where(fleet.loads.is_fresh, np.fmax(*shares), np.nan)
    resources = {"booked": RESOURCES, "cpus": (CPUS,), "memory": (MEMORY,)}[gauge]
    shares = [_share(fleet.booked(each, EVERY_HOST), fleet.loads.offered[each.index]) for each in resources]
    return np.where(occupied_machines(fleet), 1.0, np.fmax.reduce(shares))


def _capacity_by_host(fleet: Fleet, resource: Resource, is_open: Bools) -> Ints:
    """A row for each field of `Capacity`, and a column for each host."""
    held = fleet.hosts.column(resource.held)
    booked, pending = fleet.booked(resource, EVERY_HOST), fleet.pending(resource, EVERY_HOST)
    unbooked = np.maximum(fleet.free(resource, EVERY_HOST), 0)
    left = np.maximum(free_to_any(fleet, resource), 0) * (free_slots(fleet) > 0)
    total = fleet.loads.offered[resource.index] + held
    return np.array([total, held + unbooked - left, booked - pending, pending, left * is_open, left * ~is_open])


def _share(part: Ints, whole: Ints) -> Floats:
    return np.where(whole > 0, part / np.maximum(whole, 1), np.nan)


def _is_silent(host: Host) -> bool:
    return bool(host.agent and host.agent.silent)
