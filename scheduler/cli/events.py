"""`scheduler events`."""

import json
from collections.abc import Iterator
from itertools import chain
from typing import Any

import click

from scheduler.cli.display import to_the_second
from scheduler.cli.options import with_client
from scheduler.cli.output import print_json, print_lines, print_note, print_records
from scheduler.cli.parsers import parse_count, parse_last_moment, parse_moment
from scheduler.client import Client, Event, Events

_LAST = 50


@click.command()
@click.option("--follow", "-f", is_flag=True, help="Go on printing new events. With --json, each is one line.")
@click.option("--kind", multiple=True, metavar="KIND", help="Such as host.cordoned, or host for all of a host's kinds.")
@click.option("--id", metavar="ID", help="Events of the object or placement with this id.")
@click.option("--host", metavar="ID", help="Events of this host, and of its workloads and their placements.")
@click.option("--project", metavar="NAME", help="Events of this project's workloads, placements and quotas.")
@click.option("--actor", metavar="NAME", help="What this caller or source did.")
@click.option("--cause", metavar="CAUSE", help="Such as edit, document, source or timeout.")
@click.option("--since", type=parse_moment, metavar="WHEN", help="An age such as 2h, or a time (UTC by default).")
@click.option(
    "--until", type=parse_last_moment, metavar="WHEN", help="An age, or the last day, minute or second to include."
)
@click.option("--after", metavar="CURSOR", help="All events after this cursor, or after now.")
@click.option(
    "--last",
    "--limit",
    "last",
    type=parse_count,
    metavar="N",
    help=f"Only the newest N: {_LAST} without --since or --after.",
)
@with_client
def events(client: Client, follow: bool, after: str | None, last: int | None, as_json: bool, **filters: Any) -> None:
    """List what has happened, oldest first: who changed what, and what became of each placement."""
    if follow and filters["until"]:
        raise click.UsageError("--follow never ends, so it cannot go with --until")
    is_default = last is None and not (after or filters["since"])
    page = client.events(after=after, last=_LAST if is_default else last, **filters)
    if is_default or last is not None:
        if page["has_more"]:
            print_note("The search stopped before the oldest events. --since searches all from a time on.")
        elif is_default and len(page["items"]) == _LAST:
            print_note(f"These are the newest {_LAST}; see --last and --since.")
    elif not follow:
        pages = [page, *_later_pages(client, page, filters)]
        page = pages[-1] | {"items": [event for each in pages for event in each["items"]]}
    if follow:
        for event in chain(page["items"], client.follow(page["cursor"], **filters)):
            print_lines(json.dumps(event) if as_json else "  ".join(each or "-" for each in _record(event).values()))
    elif as_json:
        print_json(page)
    elif page["items"]:
        print_records(list(map(_record, page["items"])))
    else:
        print_note("No events found.")


def _later_pages(client: Client, page: Events, filters: dict[str, Any]) -> Iterator[Events]:
    while page["has_more"]:
        page = client.events(after=page["cursor"], **filters)
        yield page


def _record(event: Event) -> dict[str, str | None]:
    return {
        "TIME": to_the_second(event["at"]),
        "KIND": event["kind"],
        "ID": event["id"],
        "ACTOR": event["actor"],
        "CAUSE": event["cause"],
        "WHAT": event["message"],
    }
