"""Rows as a region makes them. Every builder takes further fields under the region's own names."""

import functools

from tests.support.cloudpods.tables import Tables

PUBLIC = {"domain_id": "default", "is_public": True, "public_scope": "system"}
PRIVATE = {"is_public": False, "public_scope": "none"}
_OWNER = {"tenant_id": "p1", "domain_id": "default"}
GUEST_LINKS = ("guestdisks", "guestnetworks", "guestisolateddevices", "groupguests")


def _at_once(builder):
    """No reader sees it half done."""

    @functools.wraps(builder)
    def locked(self, *arguments, **fields):
        with self.lock:
            return builder(self, *arguments, **fields)

    return locked


class Builders(Tables):
    """It starts with the region and the VPC `default`, the zone `z1`, the wire `w1`, and on that the network `n1`."""

    def __init__(self):
        super().__init__()
        self.add("cloudregions", "default", provider="OneCloud")
        self.add("vpcs", "default")
        self.zone("z1")
        self.wire("w1")
        self.network("n1")

    def zone(self, id, region="default", **fields):
        return self.add("zones", id, **{"cloudregion_id": region, "status": "enable"} | fields)

    def provider(self, id, **fields):
        usual = {"enabled": True, "status": "connected", "health_status": "normal", "secret": "cloud-secret"}
        return self.add("cloudproviders", id, **usual | fields)

    def wire(self, id, vpc="default", **fields):
        return self.add("wires", id, vpc_id=vpc, **fields)

    def network(self, id, wire="w1", addresses=250, **fields):
        """Addresses that others than guests use go in `reserve_vnics4`, `lb_vnics`, `eip_vnics` and so on."""
        block = f"10.{len(self.rows('networks')) % 256}"
        span = {"guest_ip_start": f"{block}.0.1", "guest_ip_end": f"{block}.{addresses // 256}.{addresses % 256}"}
        usual = {**PUBLIC, "tenant_id": "system", "wire_id": wire, "server_type": "guest", "status": "available"}
        return self.add("networks", id, **usual | span | fields)

    @_at_once
    def storage(self, id, hosts=(), capacity=1_048_576, **fields):
        usual = {**PUBLIC, "zone_id": "z1", "storage_type": "local", "medium_type": "ssd", "capacity": capacity}
        usual |= {"reserved": 0, "cmtbound": 0, "actual_capacity_used": 0, "status": "online", "enabled": True}
        for host in hosts:
            self.add("hoststorages", host_id=host, storage_id=id)
        return self.add("storages", id, **usual | fields)

    @_at_once
    def host(self, id, zone="z1", wires=("w1",), storage_mib=1_048_576, **fields):
        """32 cores and 128 GiB, with a NIC on each wire. Unless `storage_mib` is None, it has a storage `ID-local`."""
        nics = [{"mac": f"00:22:00:00:00:{at:02x}", "wire_id": wire, "link_up": True} for at, wire in enumerate(wires)]
        usual = {**PUBLIC, "zone_id": zone, "host_type": "hypervisor", "resource_type": "shared", "nic_info": nics}
        usual |= {"status": "running", "host_status": "online", "enabled": True, "cpu_architecture": "x86_64"}
        usual |= {"cpu_count": 32, "cpu_reserved": 0, "cpu_cmtbound": 0, "page_size_kb": 4}
        usual |= {"mem_size": 131_072, "mem_reserved": 0, "mem_cmtbound": 0}
        usual |= {"cpu_desc": "Xeon 6338", "cpu_microcode": "0xd0003a5", "sys_info": {"kernel_version": "5.15.0"}}
        if storage_mib is not None:
            self.storage(f"{id}-local", [id], storage_mib, zone_id=zone)
        return self.add("hosts", id, **usual | fields)

    @_at_once
    def baremetal(self, id, disks=(953_344, 953_344), wires=("w1", "w1"), **fields):
        """Each disk is a size or an item of `storage_info`. Its storage `ID-local` is of the type `baremetal`."""
        usual_disk = {"driver": "MegaRaid", "adapter": 0, "index": 0, "rotate": True}
        info = [usual_disk | (disk if isinstance(disk, dict) else {"size": disk}) for disk in disks]
        usual = {"host_type": "baremetal", "is_baremetal": True, "host_status": "offline", "storage_info": info}
        usual |= {"ipmi_info": {"username": "root", "password": "ipmi-secret", "cdrom_boot": True}}
        row = self.host(id, wires=wires, **usual | fields)
        self.change("storages", f"{id}-local", storage_type="baremetal")
        return row

    def device(self, id, host, **fields):
        usual = {"dev_type": "GPU", "sharing_mode": "EXCLUSIVE", "model": "T4", "vendor_device_id": "10de:1eb8"}
        return self.add("isolated_devices", id, **{"host_id": host, "virtual_num": 1, **usual} | fields)

    @_at_once
    def disk(self, id, storage, size, guest=None, **fields):
        if guest:
            self.add("guestdisks", guest_id=guest, disk_id=id, index=len(self.rows("guestdisks", guest_id=guest)))
        return self.add("disks", id, **{**_OWNER, "storage_id": storage, "disk_size": size, "status": "ready"} | fields)

    @_at_once
    def guest(self, id, host, disks=(), nics=(), devices=(), groups=(), backup_host=None, **fields):
        """2 CPUs and 4 GiB, running, in the project `p1`.

        A disk is a size on the host's own storage, or `(storage, size)`; its id is `ID-disk0` and so on. A NIC is
        a network. A device is an id, or `(id, memory)` for a part of one.
        """
        usual = {**_OWNER, "host_id": host, "backup_host_id": backup_host, "hypervisor": "kvm", "status": "running"}
        row = self.add("servers", id, **usual | {"vcpu_count": 2, "vmem_size": 4096, "pending_deleted": False} | fields)
        for index, disk in enumerate(disks):
            storage, size = disk if isinstance(disk, tuple) else (f"{host}-local", disk)
            copy = f"{backup_host}-local" if backup_host and storage == f"{host}-local" else None
            inherited = {field: row.get(field) for field in (*_OWNER, "pending_deleted", "is_system")}
            self.disk(f"{id}-disk{index}", storage, size, id, backup_storage_id=copy, **inherited)
        for index, network in enumerate(nics):
            self.add("guestnetworks", guest_id=id, network_id=network, index=index, virtual=False)
        for index, device in enumerate(devices):
            device, memory = device if isinstance(device, tuple) else (device, 0)
            use = {"device_memory_size": memory, "network_index": -1, "index": index}
            self.add("guestisolateddevices", guest_id=id, isolated_device_id=device, **use)
        for group in groups:
            self.add("groupguests", guest_id=id, group_id=group)
        return row

    @_at_once
    def move_guest(self, id, host):
        """The end of a migration: its disks on the old host's own storage go along."""
        old_storage = f"{self.row('servers', id)['host_id']}-local"
        self.change("servers", id, host_id=host)
        for link in self.rows("guestdisks", guest_id=id):
            if self.row("disks", link["disk_id"])["storage_id"] == old_storage:
                self.change("disks", link["disk_id"], storage_id=f"{host}-local")

    @_at_once
    def delete_guest(self, id):
        """With its disks and links."""
        for link in self.rows("guestdisks", guest_id=id):
            self.delete("disks", link["disk_id"])
        for collection in GUEST_LINKS:
            self.delete(collection, guest_id=id)
        self.delete("servers", id)

    @_at_once
    def delete_host(self, id):
        """With its own storage, devices and links."""
        for collection in ("hoststorages", "isolated_devices", "schedtaghosts"):
            self.delete(collection, host_id=id)
        self.delete("storages", f"{id}-local")
        self.delete("hosts", id)

    @_at_once
    def schedtag(self, id, on=(), resource_type="hosts", **fields):
        """`on` lists the resources that carry it."""
        for resource in on:
            self.add(f"schedtag{resource_type}", schedtag_id=id, **{f"{resource_type[:-1]}_id": resource})
        return self.add("schedtags", id, resource_type=resource_type, **fields)

    def policy(self, id, tag, condition, strategy="require", enabled=True):
        return self.add("schedpolicies", id, schedtag_id=tag, condition=condition, strategy=strategy, enabled=enabled)

    def dynamic_schedtag(self, id, tag, condition, enabled=True):
        return self.add("dynamicschedtags", id, schedtag_id=tag, condition=condition, enabled=enabled)

    def group(self, id, **fields):
        return self.add("instancegroups", id, **{"enabled": True, "granularity": 1, "force_dispersion": True} | fields)

    def sku(self, name, zone="", region="default", **fields):
        usual = {"name": name, "zone_id": zone, "cloudregion_id": region, "enabled": True}
        usual |= {"prepaid_status": "available", "postpaid_status": "available"}
        return self.add("serverskus", f"{name}-{region}-{zone}", **usual | fields)

    @_at_once
    def image(self, id, cached_on=(), **fields):
        """`cached_on` lists storages."""
        for storage in cached_on:
            self.change("storages", storage, storagecache_id=f"{storage}-cache")
            self.add("storagecachedimages", storagecache_id=f"{storage}-cache", cachedimage_id=id, status="active")
        return self.add("cachedimages", id, **{"image_type": "customized", "uefi": False} | fields)

    def quota(self, collection="quotas", **fields):
        """Keys and limits. The limits `port` and `eport` belong in `region_quotas`."""
        limits = (
            ("count", "cpu", "memory", "storage", "isolated_device") if collection == "quotas" else ("port", "eport")
        )
        return self.add(collection, **{"domain_id": "default", **dict.fromkeys(limits, -1)} | fields)
