"""Replays a trace through the engine, with no service and no ledger."""

import csv
import random
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TextIO

import msgspec

from scheduler.engine.fleet import Fleet
from scheduler.engine.placement import place
from scheduler.engine.policies import weights_of
from scheduler.model import limits
from scheduler.model.books import Change
from scheduler.model.decision import Assignment
from scheduler.model.errors import InvalidError
from scheduler.model.inventory import Host, Zone
from scheduler.model.request import PlacementRequest, WorkloadRequest
from scheduler.model.units import to_milli


class Outcome(NamedTuple):
    pod: WorkloadRequest
    assignment: Assignment | None


def hosts_from(documents: Sequence[Mapping[str, Any]]) -> list[Host]:
    return msgspec.convert(documents, list[Host])


def at_demand(
    pods: Sequence[WorkloadRequest], hosts: Sequence[Host], demand: float, seed: int
) -> list[WorkloadRequest]:
    """The pods shuffled, then dropped or drawn again at random until they ask for `demand` times the GPUs."""
    wanted, target = sum(map(_gpu_milli, pods)), demand * _gpu_capacity_milli(hosts)
    if not wanted or not target:
        raise InvalidError({"--demand": "needs nodes that have GPUs and pods that ask for them"})
    if len(pods) * target / wanted > limits.OBJECTS_PER_COLLECTION:
        raise InvalidError({"--demand": f"would take more than {limits.OBJECTS_PER_COLLECTION:,} pods"})
    chance = random.Random(seed)
    offered = chance.sample(pods, len(pods))
    if wanted > target:
        # After the shuffle, the last pod is a random one.
        while wanted > target:
            wanted -= _gpu_milli(offered.pop())
        return offered
    while (wanted := wanted + _gpu_milli(drawn := chance.choice(pods))) <= target:
        offered.append(msgspec.structs.replace(drawn, id=f"{drawn.id}-copy-{len(offered)}"))
    return offered


def simulate(hosts: Sequence[Host], pods: Iterable[WorkloadRequest], policy: str) -> Iterator[Outcome]:
    """Offer the pods one at a time. Nothing leaves, and no decision knows of the pods to come."""
    weights, fleet = weights_of(policy), Fleet()
    fleet.apply(Change("zones", id, None, Zone(id=id)) for id in {host.zone for host in hosts if host.zone})
    fleet.apply(Change("hosts", host.id, None, host) for host in hosts)
    for pod in pods:
        request = PlacementRequest(id="simulated", workloads=(pod,), policy=policy, confirm=True)
        assignments = place(fleet, request, weights).decision.workloads
        yield Outcome(pod, assignments[0] if assignments else None)


def summarise(hosts: Sequence[Host], outcomes: Sequence[Outcome]) -> dict[str, int | float]:
    """Allocation is measured against physical capacity, so overcommit ratios can take it past 100."""
    placed = [outcome.pod for outcome in outcomes if outcome.assignment]
    return {
        "nodes": len(hosts),
        "pods": len(outcomes),
        "placed": len(placed),
        "refused": len(outcomes) - len(placed),
        "gpu_allocation_percent": _percent(sum(map(_gpu_milli, placed)), _gpu_capacity_milli(hosts)),
        "cpu_allocation_percent": _percent(sum(pod.cpus for pod in placed), sum(host.cpus for host in hosts)),
        "memory_allocation_percent": _percent(
            sum(pod.memory_mib for pod in placed), sum(host.memory_mib for host in hosts)
        ),
    }


def write_placements(stream: TextIO, outcomes: Iterable[Outcome]) -> None:
    writer = csv.writer(stream, lineterminator="\n")
    writer.writerow(["name", "host", "gpus"])
    for pod, assignment in outcomes:
        host, devices = (assignment.host, assignment.devices) if assignment else ("", ())
        indexes = "|".join(use.id.removeprefix("gpu") for use in devices)
        writer.writerow([_as_text(pod.id or ""), _as_text(host), indexes])


def _as_text(cell: str) -> str:
    """A spreadsheet would run a cell that starts like a formula."""
    return f"'{cell}" if cell.startswith(("=", "+", "-", "@")) else cell


def _gpu_milli(pod: WorkloadRequest) -> int:
    return sum(to_milli(device.share or device.count) for device in pod.devices)


def _gpu_capacity_milli(hosts: Sequence[Host]) -> int:
    return 1000 * sum(device.slots for host in hosts for device in host.devices)


def _percent(part: float, whole: float) -> float:
    return round(100 * part / whole, 2) if whole else 0.0
