"""`scheduler uncordon`."""

from __future__ import annotations

from typing import TYPE_CHECKING

import click

from scheduler.cli.cordon import change_hosts
from scheduler.cli.service import with_client

if TYPE_CHECKING:
    from scheduler.client import Client


@click.command()
@click.argument("hosts", metavar="HOST...", nargs=-1, required=True)
@with_client
def uncordon(client: Client, hosts: tuple[str, ...], as_json: bool) -> None:
    """Open hosts to new work again. One that a source owns goes back to what the source says."""
    change_hosts(client, hosts, client.uncordon, as_json=as_json)
