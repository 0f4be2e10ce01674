"""Parts of replies that several commands show."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import groupby
from typing import Any

from scheduler.cli.output import print_lines, print_records
from scheduler.client import types
from scheduler.model.values.units import format_mib, plural

_NAMES_SHOWN = 2
_SIZE_TEXTS: dict[str, tuple[Callable[[Any], str], str]] = {
    "cpus": (str, " CPUs"),
    "memory_mib": (format_mib, ""),
    "huge_pages": (lambda pages: pages_text([pages]), " of huge pages"),
    "disks_mib": (lambda sizes: " + ".join(map(format_mib, sizes)) or "0", " of disk"),
}
_AMOUNT_TEXTS: dict[str, Callable[[Any], str]] = {
    "devices": lambda amount: _counted(amount, "device"),
    "cpus": lambda amount: _counted(amount, "CPU"),
    "memory_mib": format_mib,
    "disk_mib": lambda mib: f"{format_mib(mib)} of disk",
    "nics": lambda count: _counted(count, "NIC"),
    "workloads": lambda count: _counted(count, "workload"),
}


def _counted(amount: float, noun: str) -> str:
    return f"{amount:,.12g} {noun}{'s' * (amount != 1)}"


def amounts_text(amounts: Mapping[str, Any]) -> str:
    """Such as "8 devices, 64 CPUs, 512 GiB", from the fields of a quota's limits."""
    return ", ".join(text(amounts[field]) for field, text in _AMOUNT_TEXTS.items() if amounts.get(field) is not None)


def start_text(estimated_start: str | None) -> str:
    return to_the_second(estimated_start) if estimated_start else "unknown"


def to_the_second(timestamp: str) -> str:
    return f"{timestamp[:19]}Z"


def gib(mib: float) -> str:
    """Rounded down, so that what is shown as free does fit."""
    return f"{mib * 10 // 1024 / 10:.12g}"


def name_of(item: Mapping[str, Any]) -> str | None:
    """None where the name would only repeat the id."""
    return item["name"] if item["name"] != item["id"] else None


def labels_text(labels: Mapping[str, str]) -> str:
    return ", ".join(f"{key}={value}" for key, value in labels.items())


def owners_text(item: types.Owned) -> str:
    projects = (f"project {name}" for name in item["allowed_projects"])
    return ", ".join([*projects, *(f"domain {name}" for name in item["allowed_domains"])])


def host_status(host: types.Host) -> str:
    if not host["online"]:
        status = "offline"
    elif not host["enabled"]:
        status = "cordoned" if host["cordon"] else "disabled"
    elif host["available"]:
        status = "available"
    else:
        status = "occupied" if host["type"] == "baremetal" and host["usage"]["workloads"] else "zone-disabled"
    return f"{status},overcommitted" if host["overcommitted"] else status


def cordon_text(cordon: types.Cordon) -> str:
    reason = cordon["reason"] or "no reason given"
    by, at = cordon["by"] and f"by {cordon['by']}", cordon["at"] and f"at {to_the_second(cordon['at'])}"
    # A rollout's reason already names the rollout.
    return ", ".join(filter(None, [reason, None if by and reason.endswith(by) else by, at]))


def devices_text(uses: Iterable[types.DeviceUse]) -> str:
    def text(use: types.DeviceUse) -> str:
        if "memory_mib" in use:
            return f"{format_mib(use['memory_mib'])} of {use['id']}"
        return use["id"] if use["share"] == 1 else f"{use['share']} of {use['id']}"

    return ", ".join(map(text, uses))


def parts_of(workload: types.Assignment | types.Workload) -> dict[str, str | None]:
    """A workload's assigned parts, by column heading."""
    return {
        "STANDBY": workload.get("standby_host"),
        "DEVICES": devices_text(workload.get("devices", ())),
        "NUMA": "; ".join(map(_pin_text, workload.get("numa", ()))),
        "NETWORKS": ", ".join(map(_nic_text, workload.get("nics", ()))),
        "VOLUMES": ", ".join(_volumes_text(workload.get("volumes", ()))),
        "DISKS": ", ".join(map(_disk_text, workload.get("disks", ()))),
    }


def _pin_text(pin: types.Pin) -> str:
    held = [pin["cpus"] and f"CPUs {pin['cpus']}", pin["memory_mib"] and format_mib(pin["memory_mib"])]
    held.append(pages_text([pin["huge_pages"]] if "huge_pages" in pin else []))
    return f"node {pin['node']}: {', '.join(str(each) for each in held if each)}"


def pages_text(pools: Iterable[types.HugePages]) -> str:
    return ", ".join(f"{pages['count']:,} x {pages['size_kib']:,} KiB" for pages in pools)


def _disk_text(disk: types.DiskUse) -> str:
    place = disk.get("storage") or f"volume {disk['volume']}"
    return f"{format_mib(disk['size_mib'])} on {place}"


def _nic_text(nic: types.NicUse) -> str:
    through = nic.get("device") or "+".join(nic.get("ports", ()))
    return f"{nic['network']} ({through})" if through else nic["network"]


def _volumes_text(volumes: Iterable[types.Volume]) -> Iterator[str]:
    for level, run in groupby(volumes, lambda volume: volume["level"]):
        if level == "none":
            yield plural(len(list(run)), "plain disk")
        else:
            yield from (f"{format_mib(each['size_mib'])} {level} of {len(each['disks'])}" for each in run)


def state_text(id: str, state: str, expires_at: str | None) -> str:
    if state == "queued" and expires_at:
        return f"Placement {id} is queued. Unless admitted, it expires at {to_the_second(expires_at)}."
    if state == "pending" and expires_at:
        return f"Placement {id} is pending. Unless confirmed, it expires at {to_the_second(expires_at)}."
    return f"Placement {id} expired at {to_the_second(expires_at)}." if expires_at else f"Placement {id} is {state}."


def first_few(names: Sequence[str], *, separator: str = ", ") -> str:
    return separator.join(names[:_NAMES_SHOWN]) + (" and more" if names[_NAMES_SHOWN:] else "")


def changes_text(changes: Sequence[types.WorkloadChange]) -> str:
    return first_few([_change_text(change) for change in changes[: _NAMES_SHOWN + 1]], separator="; ")


def _change_text(change: types.WorkloadChange) -> str:
    """Such as "resize vm1: 2 -> 4 CPUs, h1 -> h2"."""
    before: Mapping[str, Any] = change.get("from_size", {})
    after: Mapping[str, Any] = change.get("to_size", {})
    parts = [
        (f"{text(before[field])} -> " if field in before else "") + text(after[field]) + unit
        for field, (text, unit) in _SIZE_TEXTS.items()
        if field in after and after[field] != before.get(field)
    ]
    if change["migrates"] or change["kind"] != "resize":
        parts.append(f"{change['from_host'] or '?'} -> {change['to_host'] or 'no host'}")
    name = change.get("name") or change["workload"]
    return f"{change['kind'].replace('_', ' ')} {name}: {', '.join(parts) or 'same size'}"


def print_placement(placement: types.Placement, memory_mib: int | None = None) -> None:
    """`memory_mib` is what each workload asked for, if the command knows it. It shows how a size was read."""
    id, state, expires_at = placement["id"], placement["state"], placement["expires_at"]
    print_lines(f"Dry run {id}: nothing is reserved." if state == "dry_run" else state_text(id, state, expires_at))
    sources = {each["workload"]: each["from_host"] for each in placement.get("changes", ()) if each["migrates"]}
    rows = [
        {"WORKLOAD": each["id"], "HOST": each["host"], "STATE": each.get("state", state).replace("_", " ")}
        | {"MOVES FROM": sources.get(each["id"])}
        | parts_of(each)
        | {"MEMORY": format_mib(memory_mib) if memory_mib else None}
        for each in placement["workloads"]
    ]
    print_records([*rows, *({"WORKLOAD": id, "STATE": "unplaced"} for id in placement["unplaced"])])
