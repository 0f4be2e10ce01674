"""`scheduler hosts`, `cordon` and `uncordon`."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, get_args

import click

from scheduler.cli.display import gib, host_status, name_of
from scheduler.cli.host_page import print_host
from scheduler.cli.options import limit_option, offset_option, stated_flags, with_client
from scheduler.cli.output import print_json, print_table, progress
from scheduler.cli.pages import note_if_partial, read_pages
from scheduler.client import Client, Host
from scheduler.model.inventory.objects import HostOrder

_FIGURES = ("FREE CPUS", "FREE GiB", "FREE DEVICES", "WORKLOADS")


@click.command()
@click.argument("id", required=False)
@click.option("--type", type=click.Choice(["hypervisor", "container", "baremetal"]), help="Only those of this type.")
@click.option("--zone", metavar="ID", help="Only those in this zone.")
@click.option("--tag", metavar="TAG", help="Only those that list this tag, or whose zone does.")
@click.option(
    "--label",
    multiple=True,
    metavar="KEY[=VALUE]",
    help="Only those with this label, or whose zone has it. Repeatable.",
)
@click.option("--device-model", metavar="MODEL", help="Only those with a device of this model.")
@click.option("--search", metavar="WORDS", help="Each a zone, tag, label or device model, or part of an id or name.")
@click.option("--storage", metavar="ID", help="Only those that reach this storage.")
@click.option("--network", metavar="ID", help="Only those that reach this network.")
@click.option("--available/--unavailable", default=None, help="Only those open to new work, or only the others.")
@click.option("--overcommitted", is_flag=True, default=None, help="Only those that hold more than they offer.")
@click.option("--closed", is_flag=True, default=None, help="Only those that are offline, disabled or cordoned.")
@click.option("--order", type=click.Choice(get_args(HostOrder)), help="By id, or with the most first.")
@limit_option()
@offset_option()
@with_client
def hosts(client: Client, id: str | None, as_json: bool, **options: Any) -> None:
    """List hosts, or show one with its capacity and workloads."""
    if id is None:
        _list(client, as_json, options)
    elif stated_flags(options):
        raise click.UsageError("filters apply to the list, not to one host")
    elif as_json:
        print_json(client.host(id))
    else:
        print_host(client, id)


def _list(client: Client, as_json: bool, query: dict[str, Any]) -> None:
    with progress("Reading hosts"):
        page = read_pages(client.hosts, **query)
    if as_json:
        print_json(page)
        return
    if page["items"]:
        is_named = any(map(name_of, page["items"]))
        headings = ("ID", *(("NAME",) if is_named else ()), "ZONE", "TYPE", "STATUS", *_FIGURES)
        print_table(headings, (_row(host, is_named) for host in page["items"]), right=_FIGURES)
    note_if_partial(page, "hosts")


def _row(host: Host, is_named: bool) -> tuple[object, ...]:
    usage = host["usage"]
    cpus, memory = usage["cpus"], usage["memory_mib"]
    free = sum(usage["devices"][device["id"]]["free"] for device in host["devices"] if device["enabled"])
    slots = sum(device["slots"] for device in host["devices"])
    return (
        host["id"],
        *((name_of(host),) if is_named else ()),
        host["zone"],
        host["type"],
        host_status(host),
        f"{cpus['free']}/{cpus['total']}",
        f"{gib(memory['free'])}/{gib(memory['total'])}",
        f"{free:.7g}/{slots}" if slots else None,
        usage["workloads"],
    )


@click.command()
@click.argument("ids", metavar="HOST...", nargs=-1, required=True)
@click.option("--reason", metavar="TEXT", help="Why, for whoever finds the host closed.")
@with_client
def cordon(client: Client, ids: tuple[str, ...], reason: str | None, as_json: bool) -> None:
    """Close hosts to new work, until `uncordon`. What runs there stays."""
    _change_hosts(client, ids, partial(client.cordon, reason=reason), as_json=as_json)


def _change_hosts(client: Client, ids: Sequence[str], change: Callable[[str], Host], *, as_json: bool) -> None:
    # First, so that a misspelt id changes none of the others.
    for id in ids:
        client.host(id)
    hosts = [change(id) for id in dict.fromkeys(ids)]
    if as_json:
        print_json({"items": hosts, "total": len(hosts)})
    else:
        rows = [(host["id"], host_status(host), host["usage"]["workloads"]) for host in hosts]
        print_table(("ID", "STATUS", "WORKLOADS"), rows, right=["WORKLOADS"])


@click.command()
@click.argument("ids", metavar="HOST...", nargs=-1, required=True)
@with_client
def uncordon(client: Client, ids: tuple[str, ...], as_json: bool) -> None:
    """Open hosts to new work again. One that a source owns goes back to what the source says."""
    _change_hosts(client, ids, client.uncordon, as_json=as_json)
