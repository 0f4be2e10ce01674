"""Checks between the fields of one record. Each takes the stated fields, and returns the problems by field."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from scheduler.engine.conditions.scopes import REQUEST_VARIABLES, check_condition
from scheduler.engine.conditions.syntax import ConditionError
from scheduler.model.inventory.governance import Group, Guarantee, Quota, Tag
from scheduler.model.inventory.numa import HugePages
from scheduler.model.inventory.objects import Device, Storage, Zone
from scheduler.model.placement.parts import DeviceRequest, DiskRequest, DiskUse, NicRequest, RaidEntry
from scheduler.model.placement.queue import CapacityReservation
from scheduler.model.placement.request import PlacementRequest
from scheduler.model.placement.workload import Workload
from scheduler.model.plan import Capacity, Drain, MakeRoom
from scheduler.model.record import essentials
from scheduler.model.values import limits
from scheduler.model.values.units import split_sizes


def count_problems(
    stated: Mapping[str, Any], field: str = "workloads", most: int = limits.WORKLOADS_PER_REQUEST
) -> Mapping[str, str]:
    is_within = sum(each.count for each in stated.get(field, ())) <= most
    return {} if is_within else {field: f"the counts must add up to at most {most:,}"}


def _tag(stated: dict[str, Any]) -> Mapping[str, str]:
    resource = stated.get("resource", "host")
    request_variables = REQUEST_VARIABLES[resource]
    conditions = {
        f"requests[{at}].condition": (rule.condition, request_variables)
        for at, rule in enumerate(stated.get("requests", ()))
    }
    if stated.get("condition"):
        conditions["condition"] = stated["condition"], (resource, *request_variables)
    problems = {}
    for field, (text, variables) in conditions.items():
        try:
            check_condition(text, variables)
        except ConditionError as problem:
            problems[field] = str(problem)
    return problems


def _group(stated: dict[str, Any]) -> Mapping[str, str]:
    return {"max_skew": "needs policy apart"} if stated.get("max_skew") and stated.get("policy") == "together" else {}


def _zone(stated: dict[str, Any]) -> Mapping[str, str]:
    if stated.get("failover_domain") == "zone":
        return {"failover_domain": "must be host or a label, since a zone keeps the capacity within itself"}
    return {}


def _quota(stated: dict[str, Any]) -> Mapping[str, str]:
    guaranteed = stated.get("guaranteed")
    sharing = [*["guaranteed"] * bool(guaranteed), *["weight"] * (stated.get("weight", 1) != 1)]
    if not stated.get("project") or any(map(stated.get, ("zone", "region", "host_labels"))):
        return dict.fromkeys(sharing, "needs a quota with a project, and without zone, region or host_labels")
    amounts = essentials(guaranteed or Guarantee())
    above = (field for field, amount in amounts.items() if stated.get(field) is not None and amount > stated[field])
    return {f"guaranteed.{field}": "is more than the quota's limit" for field in above}


def _capacity_reservation(stated: dict[str, Any]) -> Mapping[str, str]:
    if stated.get("starts_at") and stated.get("ends_at") and stated["ends_at"] <= stated["starts_at"]:
        return {"ends_at": "must be after starts_at"}
    if too_many := count_problems(stated):
        return too_many
    problems = {}
    for at, shape in enumerate(stated["workloads"]):
        if shape.project not in (None, stated["project"]):
            problems[f"workloads[{at}].project"] = "must be the reservation's project"
        for field in filter(partial(getattr, shape), ("groups", "hosts", "standby_hosts", "placeholder")):
            problems[f"workloads[{at}].{field}"] = "cannot be reserved, since a reservation is tied to no host or group"
    return problems


def _storage(stated: dict[str, Any]) -> Mapping[str, str]:
    if stated.get("reserved_mib", 0) > stated["capacity_mib"]:
        return {"reserved_mib": "is more than capacity_mib"}
    return {}


def _device(stated: dict[str, Any]) -> Mapping[str, str]:
    return {"slots": "must be 1 on a shared device"} if stated.get("shared") and stated.get("slots", 1) > 1 else {}


def _huge_pages(stated: dict[str, Any]) -> Mapping[str, str]:
    return {} if stated["size_kib"].bit_count() == 1 else {"size_kib": "must be a power of two, such as 2048"}


def _device_request(stated: dict[str, Any]) -> Mapping[str, str]:
    if not any(map(stated.get, ("type", "ids", "models", "path"))):
        return {"type": "is required"}
    if stated.get("share") and stated.get("memory_mib"):
        return {"memory_mib": "cannot be given together with share"}
    if stated.get("count", 1) > 1 and ((stated.get("share") or 1) < 1 or stated.get("memory_mib")):
        return {"count": "must be 1 for a part of a device; list the device again for another part"}
    return {}


def _disk_request(stated: dict[str, Any]) -> Mapping[str, str]:
    if stated.get("existing") and not stated.get("storage"):
        return {"storage": "is required for an existing disk"}
    if stated["size_mib"] or stated.get("fill") or stated.get("existing"):
        return {}
    return {"size_mib": "must be at least 1"}


def _disk_use(stated: dict[str, Any]) -> Mapping[str, str]:
    return {} if stated.get("storage") or stated.get("volume") is not None else {"storage": "is required"}


def _nic_request(stated: dict[str, Any]) -> Mapping[str, str]:
    if stated.get("existing") and not stated.get("network"):
        return {"network": "is required for an existing NIC"}
    device = stated.get("device")
    if device and (device.count > 1 or device.networks):
        return {"device": "must have neither count nor networks"}
    return {}


def _raid_entry(stated: dict[str, Any]) -> Mapping[str, str]:
    if stated.get("count") and stated.get("slots"):
        return {"count": "cannot be given together with slots"}
    if stated.get("splits") and stated.get("level", "none") == "none":
        return {"splits": "needs a RAID level"}
    try:
        split_sizes(stated.get("splits", ()), 1000 * limits.DISK_MIB)
    except ValueError as problem:
        return {"splits": "add up to more than the whole" if "exceed" in str(problem) else str(problem)}
    return {}


def _workload(stated: dict[str, Any]) -> Mapping[str, str]:
    if stated.get("standby_host") == stated["host"]:
        return {"standby_host": "must differ from host"}
    if not stated.get("standby_host") and any(map(stated.get, ("standby_devices", "standby_disks", "standby_numa"))):
        return {"standby_host": "is required for a standby's devices, disks or pins"}
    held = {use.id for use in stated.get("devices", ())}
    nics = enumerate(stated.get("nics", ()))
    return {f"nics[{at}].device": "must be one of its devices" for at, nic in nics if nic.device not in {None, *held}}


def label_problems(stated: Mapping[str, Any]) -> Mapping[str, str]:
    both = set(stated.get("same_labels") or ()).intersection(stated.get("ordered_labels", ()))
    return {"ordered_labels": f"{min(both)!r} cannot be both ordered and required to be the same"} if both else {}


def _drain(stated: dict[str, Any]) -> Mapping[str, str]:
    is_given = any(map(stated.get, ("hosts", "zone", "labels")))
    return {} if is_given else {"hosts": "is required, unless a zone or labels are given"}


def _capacity(stated: dict[str, Any]) -> Mapping[str, str]:
    if stated["workload"].subject or stated["workload"].count > 1:
        return {"workload": "must be one new workload, without move, resize or count"}
    if ("wanted" in stated) != ("like" in stated):
        return {"like": "is required with wanted"} if "wanted" in stated else {"wanted": "is required with like"}
    return count_problems(stated, "add_hosts", limits.ADDED_HOSTS)


def _make_room(stated: dict[str, Any]) -> Mapping[str, str]:
    if any(each.subject for each in stated["workloads"]):
        return {"workloads": "must be new workloads, without move or resize"}
    if too_many := count_problems(stated):
        return too_many
    ids = PlacementRequest(id="new", workloads=stated["workloads"]).workload_ids()
    return {} if len(set(ids)) == len(ids) else {"workloads": "an id is also the one made for another workload"}


CHECKS: dict[type, Callable[[dict[str, Any]], Mapping[str, str]]] = {
    Zone: _zone,
    Tag: _tag,
    Group: _group,
    Quota: _quota,
    CapacityReservation: _capacity_reservation,
    Storage: _storage,
    Device: _device,
    HugePages: _huge_pages,
    DeviceRequest: _device_request,
    DiskRequest: _disk_request,
    DiskUse: _disk_use,
    NicRequest: _nic_request,
    RaidEntry: _raid_entry,
    Workload: _workload,
    Drain: _drain,
    Capacity: _capacity,
    MakeRoom: _make_room,
}
