"""`scheduler sources`."""

import click

from scheduler.cli.display import to_the_second
from scheduler.cli.groups import Group
from scheduler.cli.options import with_client
from scheduler.cli.output import print_json, print_lines, print_note, print_table
from scheduler.client import Client, Source


@click.group(cls=Group)
def sources() -> None:
    """Show the sources that the service follows, and accept a held removal."""


@sources.command("list")
@with_client
def list_sources(client: Client, as_json: bool) -> None:
    """List each source with its age, its problems, and any removal that is held."""
    page = client.sources()
    if as_json:
        print_json(page)
    elif page["items"]:
        _print_sources(page["items"])
    else:
        print_note("The service follows no source.")


@sources.command()
@click.argument("id")
@with_client
def accept(client: Client, id: str, as_json: bool) -> None:
    """Accept a held removal: remove the objects that the source ID no longer lists."""
    source = client.accept_removal(id)
    if as_json:
        print_json(source)
    else:
        _print_sources([source])


def _print_sources(listed: list[Source]) -> None:
    rows = [(each["name"], source_age(each), source_state(each), each["problem_count"]) for each in listed]
    print_table(("ID", "READ", "STATE", "PROBLEMS"), rows, right=("READ", "PROBLEMS"))
    for source in listed:
        if lines := [*filter(None, [source["error"]]), *_held_lines(source), *source["problems"]]:
            print_lines("", f"{source['name']}:", *(f"  {line}" for line in lines))


def source_age(source: Source) -> str:
    return "never" if source["age_seconds"] is None else f"{source['age_seconds']:,.0f} s ago"


def source_state(source: Source) -> str:
    states = ["failing"] * source["failing"] + ["removal-held"] * bool(source["held_count"])
    return ",".join(states) or ("reading" if source["age_seconds"] is None else "ok")


def _held_lines(source: Source) -> list[str]:
    if not (held := source["held"]):
        return []
    lines = [f"A removal is held since {to_the_second(held['since'])}: {held['reason']}."]
    for collection, count in held["counts"].items():
        ids = held["examples"][collection]
        lines.append(f"  {collection} ({count:,}): {', '.join(ids)}{', ...' * (count > len(ids))}")
    return [*lines, f"If they are really gone, run: scheduler sources accept {source['name']}"]
