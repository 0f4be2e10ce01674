"""`scheduler replay`."""

from __future__ import annotations

from typing import TYPE_CHECKING

import click

from scheduler.cli.display import devices_text
from scheduler.cli.output import print_json, print_lines, print_table
from scheduler.cli.service import with_client

if TYPE_CHECKING:
    from scheduler.client import Client, Result


@click.command()
@click.argument("id")
@click.option("--policy", metavar="NAME", help="balanced, spread or pack; by default the decision's own weights.")
@with_client
def replay(client: Client, id: str, policy: str | None, as_json: bool) -> None:
    """Decide a past request again, on the fleet as it then was.

    Nothing is held or recorded.
    """
    again = client.replay(id, policy=policy)
    if as_json:
        print_json(again)
        return
    print_lines(f"Under {again['policy']}, the result is {'the same' if again['same'] else 'different'}.")
    then, now = _places(again["original"]), _places(again["result"])
    if then or now:
        print_table(("WORKLOAD", "THEN", "REPLAYED"), [(id, then.get(id), now.get(id)) for id in then | now])
    print_lines("", *again["explanation"])


def _places(result: Result) -> dict[str, str]:
    return {
        each["id"]: f"{each['host']} ({devices_text(each['devices'])})" if "devices" in each else each["host"]
        for each in result["workloads"]
    }
