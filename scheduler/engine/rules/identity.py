"""Which hosts a workload asks for: by type, place, name and architecture."""

from collections.abc import Iterable, Iterator
from operator import attrgetter

import numpy as np

from scheduler.engine.arrays import Bools
from scheduler.engine.checks import Check, Match, Rule
from scheduler.engine.fleet import Fleet
from scheduler.engine.shape import Shape
from scheduler.engine.state.tagging import zone_of
from scheduler.model.inventory.objects import Host, HostType

# Large distances, so that a host that the caller ruled out never ranks as a nearer miss than a requested host.
_NOT_NAMED, _ELSEWHERE = 100.0, 10.0

type_of = attrgetter("type")

# Linux, Go and Windows spell the same two architectures differently.
_ARCH_SPELLINGS = {"amd64": "x86_64", "x64": "x86_64", "x86-64": "x86_64", "arm64": "aarch64"}


def host_type(fleet: Fleet, shape: Shape) -> Iterator[Check]:
    allowed = (shape.host_type,) if shape.host_type else fleet.rule_settings.default_host_types
    unless = f"not {shape.host_type}" if shape.host_type else "which is used only on request"
    yield Match(
        "host_type", fleet.derived(of_types, allowed), lambda row: f"is of type {fleet.hosts[row].type}, {unless}"
    )


def of_types(fleet: Fleet, types: tuple[HostType, ...]) -> Bools:
    return fleet.hosts.facet(type_of).where(lambda type: type in types)


def zone(fleet: Fleet, shape: Shape) -> Iterator[Check]:
    if shape.zone:
        yield _in_zones(fleet, (shape.zone,))
    if shape.zones is not None:
        yield _in_zones(fleet, shape.zones)
    if shape.region:
        yield Match(
            "zone", in_region(fleet, shape.region), lambda row: f"is not in region {shape.region}", distance=_ELSEWHERE
        )


def in_region(fleet: Fleet, region: str) -> Bools:
    return fleet.hosts.facet(zone_of).where(lambda zone: bool(zone) and fleet.zones.need(zone).region == region)


def _in_zones(fleet: Fleet, zones: tuple[str, ...]) -> Match:
    def describe(row: int) -> str:
        actual, wanted = fleet.hosts[row].zone, " or ".join(zones) or "one that is allowed"
        return f"is in zone {actual}, not {wanted}" if actual else f"is not in zone {wanted}"

    return Match("zone", fleet.hosts.facet(zone_of).where(lambda zone: zone in zones), describe, distance=_ELSEWHERE)


def named_hosts(fleet: Fleet, shape: Shape) -> Iterator[Check]:
    if shape.hosts is not None:
        wording = "is not where it runs" if shape.role == "growth" else "is not among the hosts that the workload names"
        yield Match("hosts", among(fleet, shape.hosts), lambda row: wording, distance=_NOT_NAMED)
    if shape.exclude_hosts:
        yield Match("hosts", ~among(fleet, shape.exclude_hosts), lambda row: "is excluded by name", distance=_NOT_NAMED)


def emptied(fleet: Fleet, shape: Shape) -> Iterator[Check]:
    if (closed := fleet.closed) is not None:
        yield Match(
            "emptied",
            lambda rows: ~closed[rows],
            lambda row: "is emptied by the plan",
            distance=_NOT_NAMED,
            ignores_usage=True,
        )


def other_than_origin(fleet: Fleet, shape: Shape) -> Iterator[Check]:
    if shape.origin:
        yield Match("hosts", ~among(fleet, [shape.origin]), lambda row: "is where the workload is", distance=_NOT_NAMED)


def among(fleet: Fleet, ids: Iterable[str]) -> Bools:
    row_of = fleet.hosts.row_of
    named = np.zeros(len(fleet.hosts), np.bool_)
    named[[row_of[id] for id in ids if id in row_of]] = True
    return named


def arch(fleet: Fleet, shape: Shape) -> Iterator[Check]:
    def describe(row: int) -> str:
        actual = fleet.hosts[row].arch
        return f"is {actual}, not {shape.arch}" if actual else f"does not say that it is {shape.arch}"

    if shape.arch:
        wanted = canonical_arch(shape.arch)
        assumed = canonical_arch(shape.assume_arch or "")
        yield Match("arch", fleet.hosts.facet(arch_of).where(lambda arch: (arch or assumed) == wanted), describe)


def arch_of(host: Host) -> str | None:
    return host.arch and canonical_arch(host.arch)


def canonical_arch(arch: str) -> str:
    return _ARCH_SPELLINGS.get(arch.lower(), arch.lower())


HOST_TYPE = Rule("host_type", host_type, {"host_type"}, mismatch="of another type")
ZONE = Rule("zone", zone, {"zone", "zones", "region"}, mismatch="in another zone", while_running=True)
HOSTS = Rule(
    "hosts",
    named_hosts,
    {"hosts", "exclude_hosts", "role"},
    mismatch="not among those named",
    on_resize=True,
    while_running=True,
)
EMPTIED = Rule("emptied", emptied, set(), mismatch="emptied by the plan", on_resize=True)
OTHER_THAN_ORIGIN = Rule("hosts", other_than_origin, {"origin"}, on_resize=True)
ARCH = Rule("arch", arch, {"arch", "assume_arch"}, mismatch="of another architecture", while_running=True)
