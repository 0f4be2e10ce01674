"""`scheduler hosts`."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

import click

from scheduler.cli.display import devices_text, note_if_partial
from scheduler.cli.output import print_json, print_lines, print_table, progress
from scheduler.cli.service import read_pages, with_client
from scheduler.model.units import format_mib

if TYPE_CHECKING:
    from scheduler.client import Client, Host, Usage, Workload

_FIGURES = ("FREE CPUS", "FREE GiB", "FREE DEVICES", "WORKLOADS")
_STEPS = ("physical", "- reserved", "x ratio", "= total", "- held", "- used", "- pending", "= free")


@click.command()
@click.argument("id", required=False)
@click.option("--type", type=click.Choice(["hypervisor", "container", "baremetal"]))
@click.option("--zone", metavar="ID", help="Only those in this zone.")
@click.option("--available/--unavailable", default=None, help="Only those open to new work, or only the others.")
@click.option("--overcommitted", is_flag=True, default=None, help="Only those that hold more than they offer.")
@click.option("--limit", type=click.IntRange(0), metavar="N", help="At most N; by default all.")
@click.option("--offset", type=click.IntRange(0), metavar="N", help="Skip the first N.")
@with_client
def hosts(client: Client, id: str | None, as_json: bool, **options: Any) -> None:
    """List hosts, or show one with its arithmetic and workloads."""
    stated = {name: value for name, value in options.items() if value is not None}
    if id is None:
        _list(client, as_json, **stated)
    elif stated:
        raise click.UsageError("filters apply to the list, not to one host")
    elif as_json:
        print_json(client.host(id))
    else:
        _print_host(client.host(id))
        _print_workloads(read_pages(partial(client.workloads, host=id))["items"])


def _list(client: Client, as_json: bool, limit: int | None = None, offset: int = 0, **filters: Any) -> None:
    with progress("Reading hosts"):
        page = read_pages(partial(client.hosts, **filters), limit=limit, offset=offset)
    if as_json:
        print_json(page)
        return
    if page["items"]:
        print_table(("ID", "ZONE", "TYPE", "STATUS", *_FIGURES), map(_row, page["items"]), right=_FIGURES)
    note_if_partial(page, "hosts")


def _row(host: Host) -> tuple[object, ...]:
    usage = host["usage"]
    cpus, memory, devices = usage["cpus"], usage["memory_mib"], usage["devices"].values()
    return (
        host["id"],
        host["zone"],
        host["type"],
        _status(host),
        f"{cpus['free']}/{cpus['total']}",
        f"{_gib(memory['free'])}/{_gib(memory['total'])}",
        f"{sum(device['free'] for device in devices):.7g}/{len(devices)}" if devices else None,
        usage["workloads"],
    )


def _gib(mib: float) -> str:
    """Rounded down, so that what is shown as free does fit."""
    return f"{mib * 10 // 1024 / 10:.12g}"


def _status(host: Host) -> str:
    if not host["online"]:
        status = "offline"
    elif not host["enabled"]:
        status = "disabled"
    elif host["available"]:
        status = "available"
    else:
        status = "occupied" if host["type"] == "baremetal" and host["usage"]["workloads"] else "zone-disabled"
    return f"{status},overcommitted" if host["overcommitted"] else status


def _print_host(host: Host) -> None:
    facts = {
        "id": host["id"],
        "name": host["name"],
        "zone": host["zone"],
        "type": host["type"],
        "arch": host["arch"],
        "status": _status(host),
        "tags": ", ".join(host["tags"]),
        "labels": ", ".join(f"{key}={value}" for key, value in host["labels"].items()),
        "source": host["source"],
    }
    print_lines(*(f"{name:8}{value}" for name, value in facts.items() if value), "")
    cpus = _arithmetic(host["cpus"], host["usage"]["cpus"], str)
    memory = _arithmetic(host["memory_mib"], host["usage"]["memory_mib"], lambda mib: format_mib(mib) if mib else "0")
    print_table(("", "CPUS", "MEMORY"), zip(_STEPS, cpus, memory, strict=True), right=("CPUS", "MEMORY"))
    if host["devices"]:
        print_lines("")
        rows = [
            (
                each["id"],
                each["type"],
                each["model"],
                format_mib(each["memory_mib"]) if each["memory_mib"] else None,
                "yes" if each["shared"] else "no",
                host["usage"]["devices"][each["id"]]["free"],
            )
            for each in host["devices"]
        ]
        print_table(("DEVICE", "TYPE", "MODEL", "MEMORY", "SHARED", "FREE"), rows, right=("MEMORY", "FREE"))


def _arithmetic(physical: float, usage: Usage, shown: Callable[[float], str]) -> list[str]:
    after_ratio = usage["total"], usage["held"], usage["used"], usage["pending"], usage["free"]
    return [shown(physical), shown(usage["reserved"]), str(usage["ratio"]), *map(shown, after_ratio)]


def _print_workloads(workloads: list[Workload]) -> None:
    rows = [
        (
            each["id"],
            each["state"],
            each["project"],
            each["cpus"],
            format_mib(each["memory_mib"]),
            devices_text(each["devices"]),
        )
        for each in workloads
    ]
    if rows:
        print_lines("")
        print_table(("WORKLOAD", "STATE", "PROJECT", "CPUS", "MEMORY", "DEVICES"), rows, right=("CPUS", "MEMORY"))
