"""The fields that the real region and Keystone send, to which the stand-in is held.

A field is a pair of a path and a JSON type, such as `("hosts[].nic_info[].link_up", "boolean")`.
"""

import re
from functools import cache

from tests.support.cloudpods.recordings import Recordings
from tests.support.outside_data import CLOUDPODS_RECORDINGS

_TYPES = {dict: "object", list: "array", str: "string", bool: "boolean", int: "number", float: "number"}

# An example of each real field that the recordings lack, because they have no such row or did not ask for that column.
# Add one only after finding it in the Go source of Cloudpods, or in a real region's reply. The comments name Go types.
_UNRECORDED = {
    # SCloudprovider, and SManagedResourceBase in what belongs to a provider.
    "cloudproviders": {"id": "", "name": "", "enabled": True, "status": "", "health_status": "", "secret": ""},
    "storages": {"manager_id": ""},
    "vpcs": {"manager_id": ""},
    # SIPMIInfo and EFIBootMgrInfo. Metadata takes any key.
    "hosts": {
        "manager_id": "",
        "ipmi_info": {"username": "", "password": "", "cdrom_boot": True},
        "uefi_info": {"pxe_boot_num": ""},
        "metadata": {"login_key": ""},
    },
    # SGuest and SCpuNumaPin.
    "servers": {"hypervisor": "", "cpu_numa_pin": [{"size_mb": 0, "vcpu_pin": [{"pcpu": 0}]}]},
    # SVirtualResourceBase and SharableResourceBaseInfo.
    "disks": {"status": "", "pending_deleted": True},
    "networks": {"shared_domains": [{"id": ""}]},
    # SCloudproviderschedtag and SCloudregionschedtag.
    "schedtagcloudproviders": {"row_id": 0, "schedtag_id": "", "cloudprovider_id": ""},
    "schedtagcloudregions": {"row_id": 0, "schedtag_id": "", "cloudregion_id": ""},
    # SServerSku, SStoragecachedimage, the constants IMAGE_*_SUPPORT, and SRegionalCloudResourceKeys.
    "serverskus": {"zone_id": ""},
    "storagecachedimages": {"row_id": 0, "storagecache_id": "", "cachedimage_id": "", "status": ""},
    "cachedimages": {
        "info": {
            "properties": {"uefi_support": "", "bios_support": ""},
            "is_public": True,
            "public_scope": "",
            "metadata": {"cls:level": ""},
        }
    },
    "region_quotas": {"region_id": ""},
}
# Keystone's reply to `GET /v3/auth/policies`. A policy is a tree with any keys.
_MATCHED_POLICIES = {part: {scope: [] for scope in ("system", "domain", "project")} for part in ("names", "policies")}
# The collections whose `distinct-fields` the source asks for. A real region answers under the singular,
# with the columns as text.
_WITH_COLUMNS = ("host", "storage", "network", "vpc", "wire", "isolated_device", "server", "disk", "instancegroup")
# A row that is asked for by id comes under the singular. A guest's is ServerDetails.
_BY_ID = {name: {"id": ""} for name in ("host", "storage", "network", "zone", "disk", "instancegroup", "schedtag")}
_BY_ID["server"] = {"id": "", "disk_count": 0, "disks_info": [{}], "nics": [{}], "isolated_devices": [{}]}
# SResourceBase, which every row has.
_IN_EVERY_ROW = {"created_at": "", "updated_at": "", "update_version": 0}


def fields_of(value, path=""):
    """At every depth."""
    fields = {(path, "null" if value is None else _TYPES.get(type(value), "array"))}
    if isinstance(value, dict):
        for key, item in value.items():
            fields |= fields_of(item, f"{path}.{key}" if path else key)
    elif isinstance(value, list | tuple):
        for item in value:
            fields |= fields_of(item, f"{path}[]")
    return fields


def reply_fields(body):
    """The names of classes and of users' tags are free text, so they all count as one field."""
    return {(re.sub(r"(?<=metadata\.)(cls|user):.*", "NAME", path), kind) for path, kind in fields_of(body)}


def unreal(fields):
    """Those of the fields that neither the region nor Keystone sends, sorted."""
    return sorted(fields - _real_fields())


def invented_paths(fields):
    """The paths with a name that the real programs do not have there. A value of the wrong type is let through."""
    real = _real_fields()
    keys = {path for path, _ in fields if not path.endswith("[]")} - {path for path, _ in real}
    return sorted(path for path in keys if (path.rpartition(".")[0], "object") in real)


@cache
def _real_fields():
    exchanges = Recordings(CLOUDPODS_RECORDINGS.require()).read(
        "source-full-read", "source-filtered-reads", "source-quotas", "keystone"
    )
    replies = [exchange["response"] for exchange in exchanges]
    replies += [{collection: [example]} for collection, example in _UNRECORDED.items()]
    replies += [_MATCHED_POLICIES, _BY_ID]
    collections = {key for reply in replies for key, value in reply.items() if isinstance(value, list)} - {"tokens"}
    replies += [{collection: [_IN_EVERY_ROW]} for collection in collections]
    columns = {"metadata": {"obj_id", "key", "value"}}
    for name in _WITH_COLUMNS:
        columns[name] = {field for reply in replies for row in reply.get(f"{name}s", ()) for field in row}
    replies += [{name: {"extra_fields": [], "fields": [dict.fromkeys(each, "")]}} for name, each in columns.items()]
    return set().union(*map(reply_fields, replies))
