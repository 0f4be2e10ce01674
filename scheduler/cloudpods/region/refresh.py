"""Brings the mirror up to date: wholly, by what has changed, or for some hosts.

Whatever refers to a row is read before that row. So a guest that is made meanwhile never shows without parts that
it had when we saw it, and what it refers to is there.
"""

import re
from collections.abc import Collection, Iterable, Iterator
from datetime import datetime, timedelta
from typing import Any

from scheduler.cloudpods.region.listing import Lister, clause
from scheduler.cloudpods.region.mirror import Mirror
from scheduler.cloudpods.region.quotas import with_id
from scheduler.cloudpods.region.row_parts import ID_FORM
from scheduler.cloudpods.region.table import Raw, Table
from scheduler.settings import CloudpodsSettings

# Proxies refuse a URL of more than 8 KiB.
_IDS_PER_CALL = 100
# A row is stamped before it is committed, and to the second.
_OVERLAP = timedelta(seconds=5)


class Refresher:
    def __init__(self, mirror: Mirror, lister: Lister, settings: CloudpodsSettings) -> None:
        self._mirror, self._lister, self._settings = mirror, lister, settings
        self._large: list[Table[Any]] = [
            mirror.guests,
            *mirror.guest_parts,
            mirror.disks,
            mirror.devices,
            mirror.groups,
        ]
        self._large += [mirror.hosts, mirror.hardware, mirror.host_storages, mirror.storages, mirror.networks]
        self._large += [mirror.wires, mirror.vpcs, mirror.host_tags, mirror.storage_tags, mirror.network_tags]
        self._small: list[Table[Any]] = [mirror.zones, mirror.providers, mirror.zone_tags, mirror.region_tags]
        self._small += [mirror.provider_tags, mirror.policies, mirror.schedtags]
        if settings.dynamic_schedtags:
            self._small.append(mirror.dynamic_tags)

    def everything(self) -> None:
        mirror = self._mirror
        for table in mirror.tables:
            table.census.clear()
        for table in self._large:
            table.newest = self._lister.summary(table)[1]
            self._whole(table)
        for table in (*self._small, mirror.projects, mirror.skus, mirror.cached_images, mirror.images):
            self._whole(table)
        if self._settings.check_quotas:
            mirror.quotas.store(self._quotas(), replacing=mirror.quotas)

    def changes(self) -> None:
        mirror = self._mirror
        for table in self._large:
            count, newest = self._lister.summary(table)
            if count:
                self._changed(table)
            # A deleted row leaves no trace but in the count.
            if count != len(table.rows):
                self._whole(table)
            table.newest = newest
        for table in self._small:
            self._whole(table)
        if any(host.metadata for host in mirror.hosts) or any(project.metadata for project in mirror.projects):
            self._whole(mirror.projects)

    def hosts(self, named: Collection[str]) -> None:
        mirror, hosts = self._mirror, {id for id in named if re.match(ID_FORM, id)}
        guests = self._guests_on(hosts)
        # A guest that has moved to a host that is new to us would otherwise drop out.
        if new := {guest.host_id for guest in mirror.guests.where("id", *guests)} - {"", *hosts, *mirror.hosts.rows}:
            guests |= self._guests_on(new)
            hosts |= new
        # What the guests had is read too, since it may have been deleted along with them.
        disks, networks = self._parts_of(guests)
        for table in mirror.guest_parts:
            self._where(table, "guest_id", guests)
        new_disks, new_networks = self._parts_of(guests)
        self._where(mirror.groups, "id", (link.group_id for link in mirror.guest_groups.where("guest_id", *guests)))
        self._where(mirror.devices, "host_id", hosts)
        self._where(mirror.hosts, "id", hosts)
        self._where(mirror.hardware, "id", hosts)
        rows = mirror.hosts.where("id", *hosts)
        self._where(mirror.zones, "id", (host.zone_id for host in rows))
        self._where(mirror.providers, "id", (host.manager_id for host in rows))
        storages = self._storages_of(hosts, disks | new_disks)
        networks = self._networks({nic.wire_id for host in rows for nic in host.nic_info}, networks | new_networks)
        tags = set[str]()
        for table, field, ids in (
            (mirror.host_tags, "host_id", hosts),
            (mirror.storage_tags, "storage_id", storages),
            (mirror.network_tags, "network_id", networks),
        ):
            self._where(table, field, ids)
            tags.update(link.schedtag_id for link in table.where(field, *ids))
        self._where(mirror.schedtags, "id", tags)

    def _guests_on(self, hosts: Collection[str]) -> set[str]:
        """Those that are there, and those that were, and any other that came along in the lists."""
        mirror = self._mirror
        were_there, listed = mirror.guests_on(*hosts), set[str]()
        for field in ("host_id", "backup_host_id"):
            page = list(self._listed(mirror.guests, field, hosts))
            mirror.guests.store(page)
            listed.update(raw["id"] for raw in page)
        self._where(mirror.guests, "id", were_there - listed)
        return were_there | mirror.guests_on(*hosts) | {guest.id for guest in mirror.guests.changed()}

    def _parts_of(self, guests: Collection[str]) -> tuple[set[str], set[str]]:
        disks = {link.disk_id for link in self._mirror.guest_disks.where("guest_id", *guests)}
        return disks, {link.network_id for link in self._mirror.guest_nics.where("guest_id", *guests)}

    def _storages_of(self, hosts: Collection[str], guests_disks: set[str]) -> set[str]:
        """A shared storage may hold most of the region's disks, so of other hosts' guests we read only changes."""
        mirror = self._mirror
        storages = mirror.storages_of(*hosts)
        self._where(mirror.host_storages, "host_id", hosts)
        storages |= mirror.storages_of(*hosts)
        for chunk in _chunks(storages):
            self._changed(mirror.disks, clause("storage_id", "in", *chunk))
        attached = mirror.guest_disks.values_of("disk_id")
        alone = {disk.id for disk in mirror.disks.where("storage_id", *storages) if disk.id not in attached}
        self._where(mirror.guest_disks, "disk_id", alone)
        self._where(mirror.disks, "id", guests_disks | alone)
        storages.update(disk.storage_id for disk in mirror.disks.where("id", *guests_disks))
        self._where(mirror.storages, "id", storages)
        return storages

    def _networks(self, wires: set[str], used: set[str]) -> set[str]:
        mirror = self._mirror
        self._changed(mirror.networks)
        ids = used | {network.id for network in mirror.networks.where("wire_id", *wires)}
        self._where(mirror.networks, "id", ids)
        fresh = [*mirror.networks.changed(), *mirror.networks.where("id", *ids)]
        self._where(mirror.wires, "id", {network.wire_id for network in fresh} - mirror.wires.rows.keys())
        self._where(mirror.vpcs, "id", {wire.vpc_id for wire in mirror.wires.changed()})
        return ids.union(network.id for network in fresh)

    def _quotas(self) -> Iterator[Raw]:
        domains = sorted({project.domain_id for project in self._mirror.projects} - {""})
        for collection in ("quotas", "region_quotas"):
            for domain in (None, *domains):
                yield from (with_id(collection, raw) for raw in self._lister.quotas(collection, domain))

    def _whole(self, table: Table[Any]) -> None:
        table.store(self._lister.rows(table), replacing=table)

    def _changed(self, table: Table[Any], *filters: str) -> None:
        try:
            since = [clause("updated_at", "ge", f"{datetime.fromisoformat(table.newest) - _OVERLAP:%Y-%m-%d %H:%M:%S}")]
        except (ValueError, OverflowError):
            since = []
        table.store(self._lister.rows(table, *filters, *since))

    def _where(self, table: Table[Any], field: str, values: Iterable[str]) -> None:
        wanted = set(values) - {""}
        # For most of a collection, its pages take fewer calls than its ids do.
        if len(wanted) > max(_IDS_PER_CALL, len(table.rows) // 2):
            self._whole(table)
        else:
            table.store(self._listed(table, field, wanted), replacing=table.where(field, *wanted))

    def _listed(self, table: Table[Any], field: str, values: Iterable[str]) -> Iterator[Raw]:
        for chunk in _chunks(values):
            yield from self._lister.rows(table, clause(field, "in", *chunk))


def _chunks(values: Iterable[str]) -> Iterator[list[str]]:
    ordered = sorted(filter(None, values))
    return (ordered[start : start + _IDS_PER_CALL] for start in range(0, len(ordered), _IDS_PER_CALL))
