"""`scheduler list`."""

from functools import partial
from typing import Any, get_args

import click

from scheduler.cli.options import limit_option, offset_option, stated_flags, with_client
from scheduler.cli.pages import print_page, read_pages
from scheduler.cli.rows import FIGURES, ROW_OF, plain_row
from scheduler.client import Client
from scheduler.model.placement.booking import COLLECTIONS, Kind, State
from scheduler.model.values.suggestions import did_you_mean

# What other commands list.
_ELSEWHERE = {
    "hosts": "hosts",
    "rollouts": "rollout list",
    "sources": "sources list",
    "events": "events",
    "queue": "queue",
    "decisions": "history",
}
_LISTED = (*(collection for collection in COLLECTIONS if collection not in _ELSEWHERE), "placements")
_NAMES = f"{', '.join(_LISTED[:-1])} or {_LISTED[-1]}"
_FILTERS = {"workloads": ("state", "project", "host"), "placements": ("state", "project", "host", "kind")}


class _Collection(click.Choice[str]):
    def get_invalid_choice_message(self, value: Any, ctx: click.Context | None) -> str:
        if value in _ELSEWHERE:
            return f"for {value}, run `scheduler {_ELSEWHERE[value]}`"
        return f"there is no collection {value!r}{did_you_mean(value, _LISTED) or f'; choose from {_NAMES}'}"


@click.command(help=f"List {_NAMES}.")
@click.argument("collection", type=_Collection(_LISTED), metavar="COLLECTION")
@click.option("--state", type=click.Choice(get_args(State)), help="Workloads or placements in this state.")
@click.option("--project", metavar="NAME", help="Workloads or placements of this project.")
@click.option("--host", metavar="ID", help="Workloads or placements on this host, and moves away from it.")
@click.option("--kind", type=click.Choice(get_args(Kind)), help="Placements that asked for this.")
@limit_option()
@offset_option()
@with_client
def list(client: Client, collection: str, as_json: bool, limit: int | None, offset: int | None, **flags: Any) -> None:
    filters = stated_flags(flags)
    for name in filters:
        if name not in _FILTERS.get(collection, ()):
            takers = " and ".join(each for each, names in _FILTERS.items() if name in names)
            raise click.UsageError(f"--{name} applies only to {takers}")
    fetch: Any = getattr(client, collection) if filters else partial(client.list, collection)
    page = read_pages(fetch, limit, offset, **filters)
    print_page(page, collection, ROW_OF.get(collection, plain_row), FIGURES, as_json)
