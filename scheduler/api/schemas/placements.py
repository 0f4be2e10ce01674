"""Requests for placement, for an extension and for replay."""

import uuid
from collections.abc import Mapping
from typing import Any

from scheduler.api.schemas.base import Schema
from scheduler.api.schemas.checks import count_problems, label_problems
from scheduler.api.schemas.derive import derived_from, optional_field
from scheduler.api.schemas.fields import Decimal, Id, Name
from scheduler.model.fields import declared_fields
from scheduler.model.placement.request import PlacementRequest, WorkloadRequest
from scheduler.model.placement.workload import Constraints
from scheduler.model.values import limits

_SIZES = ("cpus", "memory_mib")
_TAG_LISTS = ("require_tags", "exclude_tags", "prefer_tags", "avoid_tags", "allow_tags")
# No check concerns only these, and a large request lists thousands of workloads with no others.
_INDEPENDENT_FIELDS = {"id", "name", "project", *_SIZES}
_OF_MIGRATIONS = ("live", "same_labels", "ordered_labels")
_OF_TARGETS = ("hosts", "exclude_hosts", "zone", *_TAG_LISTS, *_OF_MIGRATIONS)
_OF_NEW_WORK = ("queue_seconds", "run_seconds", "together", "gang", "capacity_reservation")
_FIELDS_OF_CHANGES = {"move": (*_OF_TARGETS, "standby"), "resize": (*_SIZES, "huge_pages", "disks", "relocate")}


@derived_from(WorkloadRequest)
class WorkloadRequestSchema(Schema):
    # An inventory may state this field, and a request may not.
    placeholder = optional_field(declared_fields(Constraints)["placeholder"], read_only=True)

    def check(self, stated: dict[str, Any]) -> Mapping[str, str]:
        if stated.keys() <= _INDEPENDENT_FIELDS:
            return {}
        for change, allowed in _FIELDS_OF_CHANGES.items():
            if change in stated:
                known = (change, *allowed, *_OF_TARGETS)
                others = (name for name, value in stated.items() if name not in known and value != ())
                if problems := dict.fromkeys(
                    others, f"cannot be given with {change}, which takes {', '.join(allowed)}"
                ):
                    return problems
        if "move" in stated and stated.get("standby") and (given := list(filter(stated.get, _OF_MIGRATIONS))):
            return dict.fromkeys(given, "cannot be given with standby, which is made anew and does not migrate")
        if (
            "resize" in stated
            and stated.keys().isdisjoint(_SIZES)
            and not any(map(stated.get, ("disks", "huge_pages")))
        ):
            return {"resize": "needs cpus or memory_mib, or disks or huge_pages"}
        if "resize" in stated and not stated.get("relocate"):
            narrowing = (name for name in _OF_TARGETS if stated.get(name))
            if problems := dict.fromkeys(narrowing, "cannot be given with resize, unless with relocate"):
                return problems
        if stated.get("id") and stated.get("count", 1) > 1:
            return {"count": "must be 1 for a workload with an id"}
        is_bare_metal = stated.get("host_type") == "baremetal"
        may_move = "move" in stated or stated.get("relocate")
        prerequisites = {
            "live": (may_move, "move"),
            "same_labels": (may_move, "move"),
            "ordered_labels": (may_move, "move"),
            "relocate": ("resize" in stated, "resize"),
            "standby_domain": (stated.get("standby"), "standby"),
            "standby_hosts": (stated.get("standby"), "standby"),
            "numa_policy": (any(map(stated.get, (*_SIZES, "huge_pages"))), "cpus or memory_mib"),
            "numa_split": (stated.get("numa_policy"), "numa_policy"),
            "raid": (is_bare_metal, "host_type baremetal"),
        }
        problems = {
            name: f"needs {what}" for name, (is_met, what) in prerequisites.items() if stated.get(name) and not is_met
        }
        if stated.get("huge_pages") and stated.get("numa_split"):
            problems["huge_pages"] = "cannot be given together with numa_split"
        if not is_bare_metal and any(disk.fill for disk in stated.get("disks", ())):
            problems["disks"] = "fill needs host_type baremetal"
        return problems or label_problems(stated)

    def make(self, stated: dict[str, Any]) -> Any:
        keeps = tuple(size for size in _SIZES if size not in stated) if "resize" in stated else ()
        return WorkloadRequest(**stated, keeps=keeps)


@derived_from(PlacementRequest)
class PlacementRequestSchema(Schema):
    id = Id("Makes a retry safe. Default: a new one.", load_default=lambda: uuid.uuid4().hex[:20])

    def check(self, stated: dict[str, Any]) -> Mapping[str, str]:
        if too_many := count_problems(stated):
            return too_many
        request = PlacementRequest(**stated)
        for field in ("preempt", "release", "queue_seconds", "gang", "together") if request.best_effort else ():
            if stated.get(field):
                return {field: "cannot be given with best_effort"}
        if problems := _problems_of_new_work(request):
            return problems
        if request.release and (both := set(request.release).intersection(request.workload_ids())):
            return {"release": f"{min(both)!r} is also one of the request's own workloads"}
        made_ids = {id for entry, ids in request.entries() if not entry.workload_id for id in ids}
        if any(len(id) > limits.ID_LENGTH for id in made_ids):
            return {"id": f"is too long to make workload ids of at most {limits.ID_LENGTH} characters from"}
        return {
            f"workloads[{index}].id": f"duplicate: {entry.workload_id!r} is also the id made for another"
            for index, entry in enumerate(request.workloads)
            if entry.workload_id in made_ids
        }


def _problems_of_new_work(request: PlacementRequest) -> Mapping[str, str]:
    if not (given := [field for field in _OF_NEW_WORK if getattr(request, field)]):
        return {}
    if any(each.subject for each in request.workloads):
        return dict.fromkeys(given, "cannot be given with a move or a resize")
    if request.queue_seconds and request.release:
        return {"release": "cannot be given with queue_seconds; release the victims by themselves"}
    others = (at for at, each in enumerate(request.workloads) if each.project != request.project)
    if (request.queue_seconds or request.capacity_reservation) and (at := next(others, None)):
        return {f"workloads[{at}].project": "must be the first workload's, with queue_seconds or capacity_reservation"}
    return {}


class ExtensionSchema(Schema):
    ttl_seconds = Decimal("How long it stays pending, from now.", least=0.001, most=limits.TTL_SECONDS, required=True)


class ReplayRequestSchema(Schema):
    policy = Name("Default: the weights that the decision had.", allow_none=True)
