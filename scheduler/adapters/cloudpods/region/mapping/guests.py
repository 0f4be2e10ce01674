"""A guest as a workload."""

from collections.abc import Iterator
from operator import attrgetter
from typing import NamedTuple, TypeVar

from scheduler.adapters.cloudpods import conventions
from scheduler.adapters.cloudpods.region.mapping.devices import devices_on, use_of
from scheduler.adapters.cloudpods.region.mapping.migrations import move_fields
from scheduler.adapters.cloudpods.region.mapping.numa import pinned
from scheduler.adapters.cloudpods.region.mapping.values import labels, text
from scheduler.adapters.cloudpods.region.mirror import Mirror
from scheduler.adapters.cloudpods.region.rows import guest_rows, host_rows
from scheduler.adapters.cloudpods.region.table import Table
from scheduler.model.inventory.source import Fields
from scheduler.model.placement.parts import DeviceUse, DiskUse, NicUse
from scheduler.model.values import limits

_STOPPED = {
    *("ready", "start_fail", "sched_fail", "net_fail", "create_fail", "disk_fail"),
    *("start_container_failed", "create_container_failed"),
}

_Part = TypeVar("_Part", bound=guest_rows.OrderedPart)


class MappedGuest(NamedTuple):
    fields: Fields
    disks: frozenset[str]
    """The disks whose space it counts."""
    nics: frozenset[int]
    """The links whose addresses it counts."""
    devices: frozenset[int]
    """The links to devices that it counts."""


def guest(mirror: Mirror, row: guest_rows.Guest, host: host_rows.Host, *, count_stopped: bool) -> MappedGuest:
    # A guest with no size and only disks would count as a disk alone, and leave a machine of its own looking vacant.
    has_whole_host = host.host_type == "baremetal" or host.resource_type == "prepaid"
    counts = count_stopped or has_whole_host or not (row.pending_deleted or row.status in _STOPPED)
    standby = row.backup_host_id if row.backup_host_id in mirror.hosts.rows and row.backup_host_id != host.id else None
    disks = list(_disks(mirror, row))[: limits.PARTS_PER_WORKLOAD]
    counted = [disk for disk, is_its_own in disks if is_its_own]
    devices, standby_devices = _devices(mirror, row, host.id), _devices(mirror, row, standby) if standby else {}
    nics = [link for link in _links(mirror.guest_nics, row) if link.network_id in mirror.networks.rows]
    nics = nics[: limits.PARTS_PER_WORKLOAD]
    device_of_nic = {link.network_index: use.id for link, use in devices.items()}
    group_ids = sorted({link.group_id for link in mirror.guest_groups.where("guest_id", row.id)})
    groups = mirror.groups.where("id", *group_ids)
    fields = {
        "id": row.id,
        "name": text(row.name),
        "host": host.id,
        "project": row.tenant_id or None,
        "domain": row.domain_id or None,
        "labels": labels({conventions.STATUS: "recycled" if row.pending_deleted else row.status}),
        "cpus": row.vcpu_count if counts else 0,
        "memory_mib": row.vmem_size if counts else 0,
        "devices": tuple(devices.values()),
        "disks": tuple(disk_use(disk, disk.storage_id, existing=not is_its_own) for disk, is_its_own in disks),
        "nics": tuple(
            NicUse(network=link.network_id, device=device_of_nic.get(link.index), existing=link.virtual)
            for link in nics
        ),
        "groups": tuple(group.id for group in groups if group.enabled)[: limits.PARTS_PER_WORKLOAD],
        "standby_host": standby,
        "standby_devices": tuple(standby_devices.values()),
        "standby_disks": tuple(_copies(mirror, counted)) if standby else (),
        **move_fields(row, host, has_devices=bool(devices)),
        **pinned(row, host, counts=counts),
        **({"host_type": "baremetal"} if host.host_type == "baremetal" else {}),
    }
    return MappedGuest(
        fields,
        frozenset(disk.id for disk in counted),
        frozenset(link.row_id for link in nics),
        frozenset(link.row_id for link in (*devices, *standby_devices)),
    )


def disk_alone(disk: guest_rows.Disk, host: str, *, is_shared: bool) -> Fields:
    """A shared disk is on `host` in name only, so it must not keep that host from being emptied."""
    return {
        "id": disk.id,
        "name": text(disk.name),
        "host": host,
        "project": disk.tenant_id or None,
        "domain": disk.domain_id or None,
        "disks": (disk_use(disk, disk.storage_id),),
        "cpus": 0,
        "memory_mib": 0,
        "devices": (),
        "nics": (),
        "groups": (),
        "standby_host": None,
        "serves_host": is_shared,
        "stays_because": None if is_shared else "It is a disk without a guest. Run climc disk-migrate, or delete it.",
    }


def disk_use(disk: guest_rows.Disk, storage: str, *, existing: bool = False) -> DiskUse:
    return DiskUse(storage=storage, size_mib=max(disk.disk_size, 0), existing=existing)


def _links(table: Table[_Part], row: guest_rows.Guest) -> list[_Part]:
    return sorted(table.where("guest_id", row.id), key=attrgetter("index", "row_id"))


def _disks(mirror: Mirror, row: guest_rows.Guest) -> Iterator[tuple[guest_rows.Disk, bool]]:
    """Each with whether this guest counts it: of several that share a disk, the first does."""
    for disk in mirror.disks.where("id", *dict.fromkeys(link.disk_id for link in _links(mirror.guest_disks, row))):
        if disk.storage_id in mirror.storages.rows:
            yield disk, row.id == min(link.guest_id for link in mirror.guest_disks.where("disk_id", disk.id))


def _copies(mirror: Mirror, disks: list[guest_rows.Disk]) -> Iterator[DiskUse]:
    for disk in disks:
        if disk.backup_storage_id in mirror.storages.rows and disk.backup_storage_id != disk.storage_id:
            yield disk_use(disk, disk.backup_storage_id)


def _devices(mirror: Mirror, row: guest_rows.Guest, host: str) -> dict[guest_rows.GuestDevice, DeviceUse]:
    links = _links(mirror.guest_devices, row)[: limits.DEVICES_PER_HOST]
    there = {device.id: device for device in devices_on(mirror, host)} if links else {}
    return {link: use_of(there[link.isolated_device_id], link) for link in links if link.isolated_device_id in there}
