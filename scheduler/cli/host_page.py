"""One host in full: its fields, its capacity, its parts and its workloads."""

from collections.abc import Callable, Sequence

from scheduler.cli.display import cordon_text, host_status, labels_text, owners_text, pages_text
from scheduler.cli.output import print_lines, print_records, print_table
from scheduler.cli.pages import read_pages
from scheduler.cli.rows import FIGURES, ROW_OF, Row
from scheduler.client import Client, types
from scheduler.model.values.units import format_mib

_STEPS = ("physical", "- reserved", "x ratio", "= total", "- held", "- used", "- pending", "= free")
_LOAD_STEPS = ("requested", "of it unreported", "used", "target", "assumed load", "measured ratio")
_STORAGE_STEPS = ("CAPACITY", "- RESERVED", "x RATIO", "= TOTAL", "- HELD", "- USED", "- PENDING", "= FREE")
_FIGURES = (*FIGURES, *_STORAGE_STEPS, "MEASURED FREE", "FREE", "SLOTS", "SIZE", "FREE CPUS", "FREE MEMORY")


def print_host(client: Client, id: str) -> None:
    host = client.host(id)
    _print_facts(host)
    cpus = _arithmetic(host["cpus"], host["usage"]["cpus"], str)
    memory = _arithmetic(host["memory_mib"], host["usage"]["memory_mib"], _size)
    print_table(("", "CPUS", "MEMORY"), zip(_STEPS, cpus, memory, strict=True), right=("CPUS", "MEMORY"))
    if notes := host["usage"].get("notes"):
        print_lines(*notes)
    if host["load"]:
        _print_load(host["load"], is_measured=host["overcommit"] == "measured")
    _print_section(list(map(_numa_node, host["numa_nodes"], host["usage"].get("numa_nodes", ()))))
    _print_section([_huge_pages(each) for each in host["usage"].get("huge_pages", ())])
    _print_section([_device(each, host["usage"]["devices"][each["id"]]["free"]) for each in host["devices"]])
    _print_section([_storage(client.get("storages", each)) for each in host["storages"]])
    networks = ({"NETWORK": each} | ROW_OF["networks"](client.get("networks", each)) for each in host["networks"])
    _print_section([row | {"ID": None} for row in networks])
    _print_section([_port(each) for each in host["ports"]])
    _print_section([_physical_disk(each) for each in host["physical_disks"]])
    workloads = read_pages(client.workloads, host=id)["items"]
    # A workload whose host differs has its standby here.
    _print_section([ROW_OF["workloads"](each) | ({"HOST": None} if each["host"] == id else {}) for each in workloads])


def _print_facts(host: types.Host) -> None:
    limits = {"workloads": host["max_workloads"], "CPUs for one workload": host["max_workload_cpus"]}
    facts = {
        "id": host["id"],
        "name": host["name"],
        "zone": host["zone"],
        "type": host["type"],
        "arch": host["arch"],
        "boot": host["boot_mode"],
        "status": host_status(host),
        "cordon": host["cordon"] and cordon_text(host["cordon"]),
        "private": owners_text(host),
        "at most": ", ".join(f"{most} {what}" for what, most in limits.items() if most is not None),
        "no pins": host["reserved_cpu_set"] and f"CPUs {host['reserved_cpu_set']}",
        "tags": ", ".join(host["tags"]),
        "labels": labels_text(host["labels"]),
        "taints": ", ".join(f"{each['key']}={each['value']}".removesuffix("=") for each in host["taints"]),
        "source": host["source"],
        "agent": host["agent"] and ("silent" if host["agent"]["silent"] else "reporting"),
    }
    warnings = [("warning", each) for each in host["agent"]["warnings"]] if host["agent"] else []
    print_lines(*(f"{name:8}{value}" for name, value in (*facts.items(), *warnings) if value), "")


def _print_load(load: types.Measurement, *, is_measured: bool) -> None:
    words = "No load report." if load["age_seconds"] is None else f"Load was reported {load['age_seconds']:,.0f} s ago."
    words += " Its load is stale, so all that is booked counts as used." * load["stale"]
    words += "" if is_measured else " The host's ratios are fixed."
    print_lines("", words)
    steps = (*_LOAD_STEPS, "ceiling" if is_measured else "fixed ratio")
    rows = zip(steps, _reckoning(load["cpus"], str), _reckoning(load["memory_mib"], _size), strict=True)
    print_table(("", "CPUS", "MEMORY"), rows, right=("CPUS", "MEMORY"))


def _reckoning(terms: types.Reckoning, shown: Callable[[float], str]) -> list[str]:
    amounts = map(shown, (terms["requested"], terms["unreported"], terms["used"]))
    shares = (f"{share:.1%}" for share in (terms["target"], terms["assumed_load"]))
    return [*amounts, *shares, str(terms["measured_ratio"]), str(terms["ceiling"])]


def _print_section(rows: Sequence[Row]) -> None:
    if rows:
        print_lines("")
        print_records(rows, right=_FIGURES)


def _arithmetic(physical: float, usage: types.Usage, shown: Callable[[float], str]) -> list[str]:
    after_ratio = usage["total"], usage["held"], usage["used"], usage["pending"], usage["free"]
    return [shown(physical), shown(usage["reserved"]), str(usage["ratio"]), *map(shown, after_ratio)]


def _size(mib: float) -> str:
    return format_mib(mib) if mib else "0"


def _numa_node(node: types.NumaNode, usage: types.NodeUsage) -> Row:
    return {
        "NUMA NODE": str(node["id"]),
        "CPUS": node["cpus"],
        "PINNED": usage["pinned_cpus"],
        "FREE CPUS": str(usage["free_cpus"]),
        "MEMORY": format_mib(node["memory_mib"]) if node["memory_mib"] else None,
        "FREE MEMORY": _size(usage["free_memory_mib"]) if "free_memory_mib" in usage else None,
        "FREE HUGE PAGES": pages_text(usage.get("free_huge_pages", ())),
    }


def _huge_pages(usage: types.PageUsage) -> Row:
    return {"HUGE PAGES": f"{usage['size_kib']:,} KiB", "FREE": f"{usage['free']:,}/{usage['total']:,}"}


def _device(device: types.Device, free: float) -> Row:
    return {
        "DEVICE": device["id"],
        "TYPE": device["type"],
        "VENDOR": device["vendor"],
        "MODEL": device["model"],
        "MODE": device["mode"],
        "MEMORY": format_mib(device["memory_mib"]) if device["memory_mib"] else None,
        "NUMA NODE": None if device["numa_node"] is None else str(device["numa_node"]),
        "STATUS": None if device["enabled"] else "disabled",
        "SHARED": "yes" if device["shared"] else "no",
        "SLOTS": device["slots"],
        "FREE": free,
        "NETWORKS": ", ".join(device["networks"]),
    }


def _storage(storage: types.Storage) -> Row:
    usage, listed = storage["usage"], ROW_OF["storages"](storage)
    return {
        "STORAGE": storage["id"],
        **{heading: listed[heading] for heading in ("TYPE", "MEDIUM", "HOSTS")},
        "STATUS": None if listed["STATUS"] == "available" else listed["STATUS"],
        **dict(zip(_STORAGE_STEPS, _arithmetic(storage["capacity_mib"], usage, _size), strict=True)),
        "MEASURED FREE": _size(usage["measured_free"]) if "measured_free" in usage else None,
    }


def _port(port: types.Port) -> Row:
    return {"PORT": port["id"], "LINK": "up" if port["up"] else "down", "NETWORKS": ", ".join(port["networks"])}


def _physical_disk(disk: types.PhysicalDisk) -> Row:
    return {
        "DISK": disk["id"],
        "SIZE": format_mib(disk["size_mib"]),
        "MEDIUM": disk["medium"],
        "DRIVER": disk["driver"],
        "ADAPTER": disk["adapter"],
        "SLOT": disk["slot"],
    }
