"""Every workload, and what is taken by things that are none. Only what a read has touched is mapped again."""

from collections import Counter
from collections.abc import Iterable

from scheduler.adapters.cloudpods.region.mapping.guests import MappedGuest, disk_alone, guest
from scheduler.adapters.cloudpods.region.mapping.platforms import offers
from scheduler.adapters.cloudpods.region.mirror import Mirror
from scheduler.adapters.cloudpods.region.rows import guest_rows
from scheduler.model.inventory.source import Fields


class Workloads:
    def __init__(self, mirror: Mirror, *, count_stopped: bool) -> None:
        self._mirror = mirror
        self._count_stopped = count_stopped
        self._guests: dict[str, MappedGuest] = {}
        self._disks_alone: dict[str, Fields] = {}
        self._homes: dict[str, list[str]] = {}
        """For each storage, the host on which its disks alone stand, and a second host if the storage is shared."""
        self._held_disks: dict[str, guest_rows.Disk] = {}
        self._held_nics: dict[int, guest_rows.GuestNic] = {}
        self._held_devices: dict[int, guest_rows.GuestDevice] = {}

    def update(self) -> None:
        mirror, guests = self._mirror, self._touched_guests()
        for id in guests:
            self._map_guest(id)
        disks = {disk.id for disk in mirror.disks.changed()}
        disks.update(link.disk_id for link in mirror.guest_disks.changed())
        disks.update(link.disk_id for link in mirror.guest_disks.where("guest_id", *guests))
        disks.update(disk.id for disk in mirror.disks.where("storage_id", *self._rehomed_storages()))
        for id in disks:
            self._map_disk(id)
        self._hold_uncounted(guests)

    def listed(self) -> list[Fields]:
        return [*(each.fields for each in self._guests.values()), *self._disks_alone.values()]

    def held_mib(self) -> Counter[str]:
        held = Counter[str]()
        for disk in self._held_disks.values():
            held[disk.storage_id] += max(disk.disk_size, 0)
        return held

    def held_addresses(self) -> Counter[str]:
        return Counter(link.network_id for link in self._held_nics.values() if not link.virtual)

    def held_devices(self) -> frozenset[str]:
        return frozenset(link.isolated_device_id for link in self._held_devices.values())

    def _touched_guests(self) -> set[str]:
        """Of storages and networks a guest's mapping reads only whether they exist, and they change all the time."""
        mirror = self._mirror
        storages = mirror.storages.added_or_removed()
        disks = {disk.id for disk in mirror.disks.changed()} | {link.disk_id for link in mirror.guest_disks.changed()}
        for field in ("storage_id", "backup_storage_id"):
            disks.update(disk.id for disk in mirror.disks.where(field, *storages))
        links: Iterable[guest_rows.GuestPart] = (
            *(link for table in mirror.guest_parts for link in table.changed()),
            *mirror.guest_disks.where("disk_id", *disks),
            *mirror.guest_nics.where("network_id", *mirror.networks.added_or_removed()),
            *mirror.guest_groups.where("group_id", *{group.id for group in mirror.groups.changed()}),
        )
        hosts = {host.id for host in mirror.hosts.changed()} | {device.host_id for device in mirror.devices.changed()}
        guests = {link.guest_id for link in links} | {row.id for row in mirror.guests.changed()}
        return guests | mirror.guests_on(*hosts)

    def _map_guest(self, id: str) -> None:
        row = self._mirror.guests.rows.get(id)
        if row and (host := self._mirror.hosts.rows.get(row.host_id)):
            mapped = guest(self._mirror, row, host, count_stopped=self._count_stopped)
            if mapped != self._guests.get(id):
                self._guests[id] = mapped
        else:
            self._guests.pop(id, None)

    def _rehomed_storages(self) -> list[str]:
        mirror = self._mirror
        hosts = {row.id for row in mirror.hosts.changed()}
        touched = mirror.storages_of(*hosts) | {link.storage_id for link in mirror.host_storages.changed()}
        rehomed = []
        for id in touched.union(storage.id for storage in mirror.storages.changed()):
            storage = mirror.storages.rows.get(id)
            homes = sorted(host.id for host in mirror.hosts_of(id) if storage and offers(host, storage))[:2]
            if homes != self._homes.pop(id, []):
                rehomed.append(id)
            if homes:
                self._homes[id] = homes
        return rehomed

    def _map_disk(self, id: str) -> None:
        self._held_disks.pop(id, None)
        self._disks_alone.pop(id, None)
        if not (disk := self._mirror.disks.rows.get(id)):
            return
        users = [self._guests.get(link.guest_id) for link in self._mirror.guest_disks.where("disk_id", id)]
        if not users and (homes := self._homes.get(disk.storage_id)):
            self._disks_alone[id] = disk_alone(disk, homes[0], is_shared=len(homes) > 1)
        elif not any(user and id in user.disks for user in users):
            self._held_disks[id] = disk

    def _hold_uncounted(self, guests: set[str]) -> None:
        mirror = self._mirror
        self._held_nics = {key: link for key, link in self._held_nics.items() if link.guest_id not in guests}
        self._held_devices = {key: link for key, link in self._held_devices.items() if link.guest_id not in guests}
        for id in guests:
            mapped = self._guests.get(id)
            for nic in mirror.guest_nics.where("guest_id", id):
                if not (mapped and nic.row_id in mapped.nics):
                    self._held_nics[nic.row_id] = nic
            for device in mirror.guest_devices.where("guest_id", id):
                if not (mapped and device.row_id in mapped.devices):
                    self._held_devices[device.row_id] = device
