"""`scheduler cloudpods`."""

import os
from pathlib import Path

import click

from scheduler.cli.output import print_json, print_lines, print_table
from scheduler.cli.service import json_option
from scheduler.model.errors import InvalidError, UnavailableError
from scheduler.model.units import plural


@click.group()
def cloudpods() -> None:
    """Work with a Cloudpods region."""


@cloudpods.command()
@click.option("--config", type=click.Path(path_type=Path), envvar="SCHEDULER_CONFIG", help="A TOML file of settings.")
@json_option
def check(config: Path | None, as_json: bool) -> None:
    """Read the region, and say what cannot be mapped.

    It needs no running service, and changes nothing.
    """
    from scheduler.cloudpods.keystone import Keystone
    from scheduler.cloudpods.region import RegionSource
    from scheduler.model.source import SourceError
    from scheduler.settings import load_settings

    settings = load_settings(config, os.environ, {}).cloudpods
    for key in ("auth_url", "username", "password"):
        if not getattr(settings, key):
            hint = f"is not set; put it in the file of --config, or in SCHEDULER_CLOUDPODS_{key.upper()}"
            raise InvalidError({f"cloudpods.{key}": hint})
    try:
        inventory, problems = RegionSource(settings, Keystone(settings)).read(full=True, hosts=())
    except SourceError as error:
        raise UnavailableError(str(error)) from None
    counts = {collection: len(listed) for collection, listed in inventory.items()}
    open_zones = {None, *(zone["id"] for zone in inventory["zones"] if zone["enabled"])}
    usable = sum(host["enabled"] and host["online"] and host["zone"] in open_zones for host in inventory["hosts"])
    if as_json:
        print_json({"read": counts, "usable_hosts": usable, "problems": problems})
        return
    print_table(
        ["Read", "Count"], ((collection, f"{count:,}") for collection, count in counts.items()), right=["Count"]
    )
    verdict = f"{plural(len(problems), 'problem')}:" if problems else "Everything was mapped."
    print_lines("", f"{usable:,} of {plural(counts['hosts'], 'host')} can take workloads.", verdict)
    if problems:
        print_lines(*(f"  {problem}" for problem in problems))
