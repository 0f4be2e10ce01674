"""Which reserved move a new pod completes. A pod cannot move: it is evicted, and its controller makes another."""

from collections.abc import Container, Iterable

from scheduler.model.placement.booking import Booking
from scheduler.model.placement.workload import Workload


def meant_for(reserved: Iterable[Booking], pod: Workload, nodes: Container[str]) -> list[Booking]:
    """The moves of pods that this one could replace, best first: to one of `nodes`, and then of a pod of its name."""
    alike = (each for each in reserved if _kind_of(each.workload) == _kind_of(pod))
    return sorted(alike, key=lambda each: (node_of(each) not in nodes, each.workload.name != pod.name, each.id))


def node_of(reserved: Booking) -> str:
    return reserved.target_host or reserved.workload.host


def _kind_of(pod: Workload) -> tuple[object, ...]:
    return pod.project, pod.controller, pod.cpus, pod.memory_mib, pod.requested, pod.numa_policy, pod.huge_pages
