"""`scheduler apply`."""

import json
from collections.abc import Iterator, Sequence
from datetime import datetime
from functools import partial
from typing import Any

import click

from scheduler.cli.importing import read_files, with_import_options
from scheduler.cli.options import with_client
from scheduler.cli.output import print_json, print_lines, print_note, print_table, progress
from scheduler.cli.pages import read_pages
from scheduler.cli.parsers import FILE_NAME, parse_moment
from scheduler.client import Client, PlannedChange
from scheduler.files.document import Document
from scheduler.importers.options import Options
from scheduler.model.errors import InvalidError

_COUNTS = ("CREATED", "UPDATED", "REMOVED", "UNCHANGED")
_SIGNS = {"created": "+", "updated": "~", "removed": "-"}
_as_json = partial(json.dumps, ensure_ascii=False)
# A million workloads take minutes.
_TIMEOUT_SECONDS = 1800


@click.command()
@click.argument("paths", type=FILE_NAME, metavar="FILE...", nargs=-1, required=True)
@click.option("--replace", is_flag=True, help="Also remove what is unlisted in the collections that the file has.")
@click.option(
    "--allow-mass-removal",
    is_flag=True,
    help="Let --replace remove most of the hosts or workloads, or those that an import cannot count.",
)
@click.option(
    "--observed-at",
    type=parse_moment,
    metavar="WHEN",
    help="When FILE was read from the real world. For another system's export, by default when the file was written.",
)
@click.option("--dry-run", is_flag=True, help="List each change by field, and make none.")
@with_import_options
@partial(with_client, timeout_seconds=_TIMEOUT_SECONDS)
def apply(
    client: Client,
    paths: Sequence[str],
    importing: Options,
    replace: bool,
    dry_run: bool,
    allow_mass_removal: bool,
    observed_at: datetime | None,
    as_json: bool,
) -> None:
    """Load an inventory in JSON or YAML, or what `import` reads.

    All of it is applied, or none of it. FILE may be - for standard input.
    """
    from scheduler.files.long_lists import for_sending

    document, _, is_imported, has_gaps, exported_at = read_files(paths, importing)
    if replace and has_gaps and not allow_mass_removal:
        problem = "some workloads could not be counted, as noted above, and --replace would free their capacity"
        raise document.file.error(f"{problem}; complete the export, leave out --replace, or give --allow-mass-removal")
    with progress("Applying"):
        inventory = _with_only_new_zones(client, document) if is_imported else document.content
        if moment := observed_at or exported_at:
            inventory = {**inventory, "observed_at": moment.isoformat()}
        body = for_sending(inventory)
        only = [name for name in document.content if name != "zones"] if is_imported else None
        try:
            if replace:
                tally = client.replace(body, only=only, allow_mass_removal=allow_mass_removal, dry_run=dry_run)
            else:
                tally = client.apply(body, dry_run=dry_run)
        except InvalidError as error:
            raise document.located(error.errors) from None
    if as_json:
        print_json(tally)
        return
    if changes := tally.pop("changes", ()):
        print_lines(*(line for change in changes for line in _change_lines(change)), "")
    rows = [
        (name, each["created"], each["updated"], each["removed"], each["unchanged"])
        for name, each in tally.items()
        if any(each.values())
    ]
    if rows:
        print_table(("COLLECTION", *_COUNTS), rows, right=_COUNTS)
    else:
        print_note("The file lists nothing, and nothing changed.")
    if outdated := ", ".join(f"{name} {each['outdated']:,}" for name, each in tally.items() if "outdated" in each):
        print_note(f"The ledger has newer facts than the file about some objects, and keeps them: {outdated}.")
        if exported_at and not observed_at:
            print_note(f"The export was written at {exported_at:%Y-%m-%dT%H:%M:%SZ}; --observed-at 0s applies it all.")
    if dry_run:
        unlisted = sum(sum(row[1:4]) for row in rows) - len(changes)
        print_note(
            f"This was a dry run, and nothing changed.{f' {unlisted:,} more changes are not listed.' * (unlisted > 0)}"
        )


def _change_lines(change: PlannedChange) -> Iterator[str]:
    noun, _, action = change["kind"].partition(".")
    yield f"{_SIGNS[action]} {noun} {change['id']}"
    for field, values in change["changes"].items() if action != "removed" else ():
        before, after = values["before"], values["after"]
        if action == "created":
            yield f"    {field}: {_as_json(after)}"
        elif isinstance(before, dict) and isinstance(after, dict):
            keys = (key for key in before | after if before.get(key) != after.get(key))
            yield from (f"    {field}.{key}: {_as_json(before.get(key))} -> {_as_json(after.get(key))}" for key in keys)
        else:
            yield f"    {field}: {_as_json(before)} -> {_as_json(after)}"


def _with_only_new_zones(client: Client, document: Document) -> dict[str, Any]:
    """An export only names its zones. Listing one that exists would reset its fields."""
    from scheduler.files.values import folded

    named = document.content.get("zones", ())
    existing = {zone["id"] for zone in read_pages(client.zones)["items"]} if named else set()
    by_spelling = {folded(id): id for id in existing}
    for index, zone in enumerate(named):
        if zone["id"] not in existing and (like := by_spelling.get(folded(zone["id"]))):
            problem = f"{zone['id']!r} would be a new zone beside {like!r}; spell them alike, or create it first"
            raise document.located({f"zones[{index}].zone": problem})
    return {**document.content, "zones": [zone for zone in named if zone["id"] not in existing]}
