"""`scheduler export`."""

from __future__ import annotations

from typing import TYPE_CHECKING

import click

from scheduler.cli.output import print_json
from scheduler.cli.service import with_client

if TYPE_CHECKING:
    from scheduler.client import Client


@click.command()
@with_client
def export(client: Client, as_json: bool) -> None:
    """Print the inventory as JSON that `apply` takes.

    Pending workloads are left out.
    """
    print_json(client.export())
