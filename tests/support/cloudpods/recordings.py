"""Traffic that was recorded from a real Keystone, region, `climc` and scheduler, all of Cloudpods commit 2de2952."""

import json
from collections import defaultdict
from urllib.parse import urlsplit

from tests.support.cloudpods.builders import GUEST_LINKS


class Recordings:
    def __init__(self, directory):
        self._directory = directory

    def read(self, *names):
        """The exchanges in these files, in order."""
        return [each for name in names for each in json.loads((self._directory / f"{name}.json").read_bytes())]

    def keystone(self, method, path, status=200):
        """The bodies of Keystone's replies."""
        exchanges = self.read("keystone")
        wanted = (method, path, status)
        return [each["response"] for each in exchanges if (each["method"], path_of(each), each["status"]) == wanted]

    def tokens(self):
        """The bodies of the verified tokens, by their users' names."""
        return {reply["token"]["user"]["name"]: reply["token"] for reply in self.keystone("GET", "/v3/auth/tokens")}

    def rows(self):
        """Every row of the region and every project, by collection and then by id."""
        rows = defaultdict(dict)
        for exchange in self.read("source-full-read", "source-quotas"):
            collection = path_of(exchange).split("/")[1]
            for row in exchange["response"][collection]:
                # A quota has no id. Some other lists ask only for the time of the last change.
                key = json.dumps(row) if collection.endswith("quotas") else row.get("id") or row.get("row_id")
                if key:
                    rows[collection].setdefault(key, {}).update(row)
        rows["projects"] = {row["id"]: row for row in self.keystone("GET", "/v3/projects")[0]["projects"]}
        return rows


def path_of(exchange):
    return urlsplit(exchange["path"]).path


def load_rows(cloud, rows):
    """Replaces the rows that a new stand-in has with these."""
    for collection in ("zones", "wires", "networks", "vpcs"):
        cloud.region.delete(collection)
    cloud.keystone.delete("projects")
    for collection, by_id in rows.items():
        service = cloud.keystone if collection == "projects" else cloud.region
        for row in by_id.values():
            # The stand-in numbers links itself.
            service.add(collection, **{field: value for field, value in row.items() if field != "row_id"})


def by_name(rows, collection):
    return {row["name"]: row for row in rows[collection].values()}


def rows_before_the_region_filled_up(recordings):
    """The region as it was when both schedulers were asked the same requests. The rows were recorded later."""
    rows = recordings.rows()
    guests = by_name(rows, "servers")
    later = ("bignuma", "burst", "hlt", "bmvm", "ubatch", "ugpu", "uha", "ugrp", "uhuge")
    for name, guest in guests.items():
        if name.startswith(later):
            _remove_guest(rows, guest["id"])
    del rows["disks"][by_name(rows, "disks")["ud"]["id"]]
    # These two guests have grown since, and the network has got a second wire.
    guests["up-numa"].update(vcpu_count=4, vmem_size=8192)
    guests["numa-2"].update(vcpu_count=4, vmem_size=4096, cpu_numa_pin=guests["numa-2"]["cpu_numa_pin"][1:])
    del by_name(rows, "networks")["net-p1"]["additional_wires"]
    return rows


def _remove_guest(rows, id):
    del rows["servers"][id]
    for collection in GUEST_LINKS:
        for key, link in list(rows[collection].items()):
            if link["guest_id"] == id:
                del rows[collection][key]
                rows["disks"].pop(link.get("disk_id"), None)
