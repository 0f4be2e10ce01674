"""`scheduler cordon`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING

import click

from scheduler.cli.display import host_status
from scheduler.cli.output import print_json, print_table
from scheduler.cli.service import with_client

if TYPE_CHECKING:
    from scheduler.client import Client, Host


@click.command()
@click.argument("hosts", metavar="HOST...", nargs=-1, required=True)
@click.option("--reason", metavar="TEXT", help="Why, for whoever finds the host closed.")
@with_client
def cordon(client: Client, hosts: tuple[str, ...], reason: str | None, as_json: bool) -> None:
    """Close hosts to new work, until `uncordon`. What runs there stays."""
    change_hosts(client, hosts, partial(client.cordon, reason=reason), as_json=as_json)


def change_hosts(client: Client, ids: Sequence[str], change: Callable[[str], Host], *, as_json: bool) -> None:
    # First, so that a misspelt id changes none of the others.
    for id in ids:
        client.host(id)
    hosts = [change(id) for id in dict.fromkeys(ids)]
    if as_json:
        print_json({"items": hosts, "total": len(hosts)})
    else:
        rows = [(host["id"], host_status(host), host["usage"]["workloads"]) for host in hosts]
        print_table(("ID", "STATUS", "WORKLOADS"), rows, right=["WORKLOADS"])
