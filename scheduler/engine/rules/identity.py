"""Which hosts a workload asks for: by type, zone, name and architecture."""

from collections.abc import Iterator
from operator import attrgetter

import numpy as np

from scheduler.engine.checks import Check, Match
from scheduler.engine.fleet import Fleet
from scheduler.model.workload import Shape

type_of = attrgetter("type")
zone_of = attrgetter("zone")
_arch_of = attrgetter("arch")

# Linux, Go and Windows spell the same two architectures differently.
_ARCH_SPELLINGS = {"amd64": "x86_64", "x64": "x86_64", "x86-64": "x86_64", "arm64": "aarch64"}


def host_type(fleet: Fleet, shape: Shape) -> Iterator[Check]:
    wanted = shape.host_type
    suits = fleet.hosts.facet(type_of).where(lambda type: type == wanted if wanted else type != "baremetal")
    unless = f"not {wanted}" if wanted else "which is used only on request"
    yield Match("host_type", suits, lambda row: f"is of type {fleet.hosts[row].type}, {unless}")


def zone(fleet: Fleet, shape: Shape) -> Iterator[Check]:
    def describe(row: int) -> str:
        actual = fleet.hosts[row].zone
        return f"is in zone {actual}, not {shape.zone}" if actual else f"is not in zone {shape.zone}"

    if shape.zone:
        yield Match("zone", fleet.hosts.facet(zone_of).where(lambda zone: zone == shape.zone), describe)


def named_hosts(fleet: Fleet, shape: Shape) -> Iterator[Check]:
    if shape.hosts is not None:
        row_of = fleet.hosts.row_of
        suits = np.zeros(len(fleet.hosts), np.bool_)
        suits[[row_of[id] for id in shape.hosts if id in row_of]] = True
        yield Match("hosts", suits, lambda row: "is not among the hosts that the workload names")


def arch(fleet: Fleet, shape: Shape) -> Iterator[Check]:
    def describe(row: int) -> str:
        actual = fleet.hosts[row].arch
        return f"is {actual}, not {shape.arch}" if actual else f"does not say that it is {shape.arch}"

    if shape.arch:
        wanted = _canonical(shape.arch)
        suits = fleet.hosts.facet(_arch_of).where(lambda arch: _canonical(arch or "") == wanted)
        yield Match("arch", suits, describe)


def _canonical(arch: str) -> str:
    return _ARCH_SPELLINGS.get(arch.lower(), arch.lower())
