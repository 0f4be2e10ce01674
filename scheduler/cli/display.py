"""Parts of replies that several commands show."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from scheduler.cli.output import print_lines, print_note, print_table
from scheduler.model.units import format_mib

if TYPE_CHECKING:
    from scheduler.client import DeviceUse, Page, Placement


def to_the_second(timestamp: str) -> str:
    return f"{timestamp[:19]}Z"


def devices_text(uses: Iterable[DeviceUse]) -> str:
    def text(use: DeviceUse) -> str:
        if "memory_mib" in use:
            return f"{format_mib(use['memory_mib'])} of {use['id']}"
        return use["id"] if use["share"] == 1 else f"{use['share']} of {use['id']}"

    return ", ".join(map(text, uses))


def print_placement(placement: Placement) -> None:
    id, state, expires_at = placement["id"], placement["state"], placement["expires_at"]
    if state == "dry_run":
        print_lines(f"Dry run {id}: nothing is held.")
    elif state == "pending" and expires_at:
        print_lines(f"Placement {id} is pending. Unless confirmed, it expires at {to_the_second(expires_at)}.")
    else:
        print_lines(f"Placement {id} is {state}.")
    rows = [
        (each["id"], each["host"], each.get("state", state).replace("_", " "), devices_text(each.get("devices", ())))
        for each in placement["workloads"]
    ]
    rows += [(id, "", "unplaced", "") for id in placement["unplaced"]]
    print_table(("WORKLOAD", "HOST", "STATE", "DEVICES"), rows)


def note_if_partial(page: Page[Any], noun: str) -> None:
    if not page["total"]:
        print_note(f"No {noun} found.")
    elif len(page["items"]) < page["total"]:
        print_note(f"Showing {len(page['items']):,} of {page['total']:,} {noun}; see --limit and --offset.")
