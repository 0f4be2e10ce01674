"""`scheduler import`, and the options of every command that reads an inventory from files."""

import json
from collections.abc import Sequence
from functools import wraps
from typing import TYPE_CHECKING, Any

import click

from scheduler.cli.options import Command, with_options
from scheduler.cli.output import print_note, progress
from scheduler.cli.parsers import FILE_NAME, parse_amount
from scheduler.importers.options import FORMATS, Options
from scheduler.model.values import limits
from scheduler.model.values.units import plural

if TYPE_CHECKING:
    from scheduler.importers.reading import Reading


def _parse_column(text: str) -> tuple[str, str]:
    field, _, heading = map(str.strip, text.partition("="))
    if not field or not heading:
        raise ValueError(f"{text!r} is not of the form FIELD=HEADING, such as cpus=Cores")
    return field, heading


def _parse_ratio(text: str) -> float:
    if not 0.001 <= (ratio := parse_amount(text)) <= limits.RATIO:
        raise ValueError(f"must be from 0.001 to {limits.RATIO}")
    return ratio


def with_import_options(command: Command) -> Command:
    """Adds the options for reading exports, which the command takes as `importing`."""

    @with_options(
        click.option("--format", type=click.Choice(FORMATS), help="By default it is told from each file."),
        click.option(
            "--column",
            "columns",
            type=_parse_column,
            metavar="FIELD=HEADING",
            multiple=True,
            help="The column of a table that holds a field, as in cpus=Cores or memory_gib=RAM.",
        ),
        click.option("--cpu-ratio", type=_parse_ratio, metavar="RATIO", help="For hosts whose file gives none."),
        click.option("--memory-ratio", type=_parse_ratio, metavar="RATIO", help="For hosts whose file gives none."),
        click.option("--skip-stopped", is_flag=True, help="Leave out VMs that are powered off."),
    )
    @wraps(command)
    def run(*arguments: Any, **flags: Any) -> Any:
        importing = Options(*map(flags.pop, Options._fields))
        return command(*arguments, importing=importing, **flags)

    return run


def read_files(paths: Sequence[str], importing: Options) -> "Reading":
    """Prints what was left out or assumed."""
    from scheduler.importers.reading import read_inventory

    if paths.count("-") > 1:
        raise click.UsageError("only one file can be standard input")
    with progress("Reading"):
        reading = read_inventory(paths, importing)
    for line in reading.notes:
        print_note(line)
    return reading


@click.command("import")
@click.argument("paths", type=FILE_NAME, metavar="FILE...", nargs=-1, required=True)
@with_import_options
def import_(paths: Sequence[str], importing: Options) -> None:
    """Print an inventory made from other systems' exports.

    It reads Proxmox, OpenStack, Kubernetes and RVTools, and any table of hosts or workloads. What it leaves out or
    assumes goes to standard error. It needs no service.
    """
    reading = read_files(paths, importing)
    if not reading.is_imported:
        raise reading.document.file.error(
            "is not an export of a known system; if it is an inventory, `apply` takes it as it is"
        )
    content = reading.document.content
    # An object on each line, so that two imports can be compared with diff.
    lists = (f'"{name}": [\n' + ",\n".join(map(json.dumps, listed)) + "\n]" for name, listed in content.items())
    click.echo("{\n" + ",\n".join(lists) + "\n}")
    print_note(f"Imported {', '.join(plural(len(listed), name[:-1]) for name, listed in content.items())}.")
