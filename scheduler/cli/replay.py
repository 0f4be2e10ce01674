"""`scheduler replay`."""

from __future__ import annotations

from typing import TYPE_CHECKING

import click

from scheduler.cli.display import parts_of
from scheduler.cli.output import print_json, print_lines, print_table
from scheduler.cli.service import with_client

if TYPE_CHECKING:
    from scheduler.client import Assignment, Client, Result


@click.command()
@click.argument("id")
@click.option("--policy", metavar="NAME", help="Any that `place` takes; by default the decision's own weights.")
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
    return {each["id"]: _place(each) for each in result["workloads"]}


def _place(assignment: Assignment) -> str:
    parts = parts_of(assignment)
    standby = parts.pop("STANDBY")
    details = "; ".join(filter(None, [*parts.values(), standby and f"standby on {standby}"]))
    return f"{assignment['host']} ({details})" if details else assignment["host"]
