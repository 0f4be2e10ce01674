"""The region's REST API, as far as an inventory is read from it."""

from tests.support.cloudpods.builders import Builders
from tests.support.cloudpods.server import Reply, error

_TAGGED = ("hosts", "storages", "networks", "zones", "cloudregions", "cloudproviders")
_COLLECTIONS = {
    *_TAGGED,
    *(f"schedtag{resources}" for resources in _TAGGED),
    *("vpcs", "wires", "hoststorages", "isolated_devices", "servers", "disks", "instancegroups"),
    *("guestdisks", "guestnetworks", "guestisolateddevices", "groupguests"),
    *("schedtags", "schedpolicies", "dynamicschedtags", "serverskus", "cachedimages", "storagecachedimages"),
}
# Links have no `distinct-fields`.
_WITH_COLUMNS = {
    *("hosts", "storages", "networks", "vpcs", "wires", "metadatas"),
    *("isolated_devices", "servers", "disks", "instancegroups"),
}
# The region counts load balancers twice.
_OTHER_USERS = ("bm", "lb", "lb", "eip", "group", "rds", "nat", "networkinterface")
_COUNTERS = (*(f"{user}_vnics" for user in _OTHER_USERS), "bm_reused_vnics", "reserve_vnics4", "reserve_vnics6")
# What the region lists for a row that was given no value for these fields.
_DEFAULTS = {
    "hosts": {"cpu_commit_bound": 8, "mem_commit_bound": 1, "enable_numa_allocate": False, "kvm_cap_max_vcpu": 0}
    | {"provider": "OneCloud", "brand": "OneCloud", "cloud_env": "onpremise"},
    "storages": {"commit_bound": 1},
    "networks": {"exit": False, **dict.fromkeys(_COUNTERS, 0)},
    "isolated_devices": dict.fromkeys(("memory_size", "reserved_cpu", "reserved_memory", "reserved_storage"), 0),
}


class FakeRegion(Builders):
    def __init__(self, keystone):
        super().__init__()
        self._keystone = keystone

    def add(self, collection, id=None, **fields):
        return super().add(collection, id, **_DEFAULTS.get(collection, {}) | fields)

    def rows(self, collection, **where):
        if collection != "metadatas":
            return super().rows(collection, **where)
        return [
            {"obj_type": kind, "obj_id": row["id"], "key": key, "value": value}
            for kind in ("host", "server")
            for row in self.rows(f"{kind}s")
            for key, value in row.get("metadata", {}).items()
        ]

    def ping(self, host, used_mib):
        """It moves the `updated_at` of the host, and of each storage whose measured use has changed."""
        self.change("hosts", host)
        self.change("storages", f"{host}-local", actual_capacity_used=used_mib)

    def add_nic(self, host, mac, wire):
        """NICs have a table of their own, so the host's `updated_at` stays."""
        with self.lock:
            self.row("hosts", host)["nic_info"].append({"mac": mac, "wire_id": wire, "link_up": True})
            self.add("netinterfaces", baremetal_id=host)

    def answer(self, request):
        token = request.headers.get("X-Auth-Token")
        if not self._keystone.valid(token):
            return error(401, "UnauthorizedError")
        if request.method != "GET" or not self._keystone.is_admin(token):
            return error(403, "ForbiddenError")
        match request.path.split("/")[1:]:
            case [collection] if collection in _COLLECTIONS:
                return self.listing(collection, request.query)
            case [collection, "distinct-fields"] if collection in _WITH_COLUMNS:
                return self.columns(collection, request.query)
            case [collection, id] if collection in _COLLECTIONS:
                return self._by_id(collection, id, request.query)
            case ["quotas" | "region_quotas" as collection, "domains" | "projects" as owners]:
                return Reply(200, {collection: self._quotas(collection, owners, request.query)})
        return error(404, "NotFoundError")

    def details(self, collection, row):
        if collection != "networks":
            return {}
        guests = len(self.rows("guestnetworks", network_id=row["id"], virtual=False))
        others = sum(row.get(f"{user}_vnics", 0) for user in _OTHER_USERS) - row.get("bm_reused_vnics", 0)
        return {"vnics": guests, "ports_used": guests + others + row.get("reserve_vnics4", 0)}

    def is_hidden(self, collection, row, query):
        """A link is hidden along with its guest."""
        guest = self.row("servers", str(row.get("guest_id"))) or {}
        return super().is_hidden(collection, row, query) or super().is_hidden("servers", guest, query)

    def _by_id(self, collection, id, query):
        """Of a row, only what is read from this reply."""
        if not (row := self.row(collection, id)) or self.is_hidden(collection, row, query):
            return error(404, "ResourceNotFoundError")
        shown = {"id": id}
        if collection == "servers":
            links = {"disks_info": "guestdisks", "nics": "guestnetworks", "isolated_devices": "guestisolateddevices"}
            parts = {field: [{}] * len(self.rows(table, guest_id=id)) for field, table in links.items()}
            shown |= {field: listed for field, listed in parts.items() if listed}
            shown["disk_count"] = len(parts["disks_info"])
        return Reply(200, {collection.removesuffix("s"): shown})

    def _quotas(self, collection, owners, query):
        """Not paged. The projects' are those of one domain, by default the caller's, and include its own."""
        if owners == "domains":
            rows = [row for row in self.rows(collection) if not row.get("tenant_id")]
        else:
            rows = self.rows(collection, domain_id=query.get("project_domain", "default"))
        unsent = ("row_id", "created_at", "updated_at")
        return [{field: value for field, value in row.items() if field not in unsent} for row in rows]
