"""`scheduler cordon`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import click

from scheduler.cli.display import host_status
from scheduler.cli.output import print_json, print_table
from scheduler.cli.service import with_client

if TYPE_CHECKING:
    from scheduler.client import Client


@click.command()
@click.argument("hosts", metavar="HOST...", nargs=-1, required=True)
@with_client
def cordon(client: Client, hosts: tuple[str, ...], as_json: bool) -> None:
    """Close hosts to new work. What runs there stays."""
    set_enabled(client, hosts, False, as_json=as_json)


def set_enabled(client: Client, ids: Sequence[str], enabled: bool | None, *, as_json: bool) -> None:
    # First, so that a misspelt id changes none of the others.
    for id in ids:
        client.host(id)
    hosts = [client.patch("hosts", id, {"enabled": enabled}) for id in dict.fromkeys(ids)]
    if as_json:
        print_json({"items": hosts, "total": len(hosts)})
    else:
        rows = [(host["id"], host_status(host), host["usage"]["workloads"]) for host in hosts]
        print_table(("ID", "STATUS", "WORKLOADS"), rows, right=["WORKLOADS"])
