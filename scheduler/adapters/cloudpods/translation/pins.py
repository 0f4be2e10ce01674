"""`cpu_numa_pin`: what a request asks of NUMA nodes, and the engine's pins in the region's format."""

from collections.abc import Sequence
from typing import Any

from scheduler.adapters.cloudpods.conventions import PINS
from scheduler.adapters.cloudpods.translation.lookup import values_where
from scheduler.adapters.cloudpods.translation.request import Request, is_migration
from scheduler.engine.fleet import Fleet
from scheduler.model.inventory.numa import EvenSplit, Pin
from scheduler.model.inventory.objects import Host
from scheduler.topology.cpu_lists import listed_cpus
from scheduler.topology.hints import HIGHEST_NODE_ID

# A guest's nodes are backed by huge pages of up to this size.
_GUEST_STEP_MIB = 1024


def pinning(*, is_pod: bool, nodes: int | None = None, near: Sequence[int] = ()) -> dict[str, Any]:
    """A workload's NUMA fields. Cloudpods has no NUMA policies: a NUMA-aware host splits every guest equally."""
    step_mib = None if is_pod else _GUEST_STEP_MIB
    split = EvenSplit(host_label=PINS, nodes=nodes, near=tuple(near), memory_step_mib=step_mib)
    return {"numa_policy": "best-effort", "numa_split": split}


def asked_by(fleet: Fleet, request: Request, ignored: frozenset[str]) -> dict[str, Any]:
    """A change of configuration asks only for what it adds, and the region appends those pins to the guest's."""
    has_size = request.get("vcpu_count") or (request.get("change_config") and request.get("vmem_size"))
    # The region fails a migration that is given pins for a guest without any. A stopped guest is pinned at its start.
    is_unpinned = request.get("is_unpinned") or (is_migration(request) and not request.get("cpu_numa_pin"))
    is_pinnable = has_size and request["hypervisor"] != "baremetal" and not is_unpinned
    if not is_pinnable or ignored & {"host_cpu", "host_memory"} or not values_where(fleet, "hosts", PINS):
        return {}
    return pinning(
        is_pod=request["hypervisor"] == "pod",
        nodes=len(request.get("cpu_numa_pin", ())) or None,
        near=[node for node in request.get("prefer_numa_nodes", ()) if 0 <= node <= HIGHEST_NODE_ID],
    )


def cpu_numa_pin(host: Host, pins: Sequence[Pin], extra_cpus: int) -> list[dict[str, Any]] | None:
    pins = [pin for pin in pins if pin.cpus or pin.memory_mib]
    if not pins:
        return [] if PINS in host.labels else None
    entries: list[dict[str, Any]] = [
        {"node_id": pin.node, "cpu_pin": _by_core(host, pin), "mem_size_mb": pin.memory_mib or None} for pin in pins
    ]
    ordinary = [len(entry["cpu_pin"]) for entry in entries]
    for _ in range(min(extra_cpus, sum(ordinary))):
        ordinary[ordinary.index(max(ordinary))] -= 1
    return [
        entry | {"extra_cpu_count": len(entry["cpu_pin"]) - left} for entry, left in zip(entries, ordinary, strict=True)
    ]


def _by_core(host: Host, pin: Pin) -> list[int]:
    """The pinned CPUs with sibling threads adjacent, because the guest's vCPUs are mapped to them in order."""
    cores = (listed_cpus(core) for node in host.numa_nodes if node.id == pin.node for core in node.siblings)
    first_thread = {cpu: core[0] for core in cores for cpu in core}
    cpus = listed_cpus(pin.cpus)
    rounds = [(at - cpus.index(cpu), first_thread.get(cpu, cpu), cpu) for at, cpu in enumerate(cpus)]
    return [cpu for *_, cpu in sorted(rounds)]
