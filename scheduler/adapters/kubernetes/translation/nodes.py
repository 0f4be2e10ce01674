"""A node as a host."""

from collections.abc import Mapping
from typing import NamedTuple

from msgspec.structs import replace

from scheduler.adapters.kubernetes import names
from scheduler.adapters.kubernetes.client.connection import Document
from scheduler.adapters.kubernetes.translation.allocatable import ceilings_of, original_allocatable
from scheduler.adapters.kubernetes.translation.constraints import EFFECTS
from scheduler.adapters.kubernetes.translation.extended_resources import devices_of, slice_label_of
from scheduler.adapters.kubernetes.translation.objects import Node, decode
from scheduler.adapters.kubernetes.translation.quantities import (
    count_of,
    counters_of,
    cpus_of,
    memory_mib_of,
    millis_of,
)
from scheduler.model.errors import InvalidError
from scheduler.model.inventory.objects import Host, Taint, Zone
from scheduler.model.values import limits
from scheduler.model.values.ids import is_id

_ZONE = "topology.kubernetes.io/zone"
_REGION = "topology.kubernetes.io/region"


class ListedNode(NamedTuple):
    host: Host
    problems: tuple[str, ...] = ()


def listed_node(document: Document) -> ListedNode:
    """For a node that the API server lists. An unreadable node is closed, and its pods are still counted on it."""
    try:
        node = decode(document, Node)
        allocatable = millis_of(original_allocatable(node), "status.allocatable")
    except InvalidError as error:
        name = document["metadata"]["name"]
        closed = Host(id=name, source=names.SOURCE, type="container", cpus=0, memory_mib=0, enabled=False)
        return ListedNode(closed, (f"{error.message}; it takes no pods",))
    labels = node.metadata.labels
    zone = labels.get(_ZONE) or None
    is_zone_odd = bool(zone and not is_id(zone))
    ceilings, problems = ceilings_of(node)
    host = Host(
        id=node.metadata.name,
        source=names.SOURCE,
        type="container",
        zone=None if is_zone_odd else zone,
        arch=node.status.node_info.architecture or labels.get("kubernetes.io/arch") or None,
        labels=labels,
        enabled=not node.spec.unschedulable,
        online=any((each.type, each.status) == ("Ready", "True") for each in node.status.conditions),
        cpus=cpus_of(allocatable),
        memory_mib=memory_mib_of(allocatable),
        overcommit="measured" if ceilings else "fixed",
        cpu_ratio=ceilings.get("cpu", 1),
        memory_ratio=ceilings.get("memory", 1),
        max_workloads=min(count_of(allocatable.get("pods", 0)), limits.OBJECTS_PER_COLLECTION),
        devices=tuple(devices_of(allocatable, labels))[: limits.DEVICES_PER_HOST],
        counters=counters_of(allocatable),
        taints=tuple(
            Taint(key=each.key, value=each.value, effect=EFFECTS[each.effect])
            for each in node.spec.taints
            if each.effect in EFFECTS
        ),
    )
    if is_zone_odd:
        problems += (f"{zone!r} cannot be the id of a zone, so it is in none",)
    return ListedNode(host, problems)


def with_sliced_devices(node: ListedNode, counts: Mapping[str, int]) -> ListedNode:
    """Adds devices from ResourceSlices. As in kube-scheduler, a resource that the node itself offers goes first."""
    if not counts:
        return node
    host = node.host
    added = list(devices_of({resource: count * 1000 for resource, count in counts.items()}, host.labels, host.devices))
    labels = host.labels | {slice_label_of(each): "true" for each in added}
    return node._replace(host=replace(host, labels=labels, devices=(*host.devices, *added)[: limits.DEVICES_PER_HOST]))


def zone_for(host: Host) -> Zone | None:
    return Zone(id=host.zone, source=names.SOURCE, region=host.labels.get(_REGION) or None) if host.zone else None
