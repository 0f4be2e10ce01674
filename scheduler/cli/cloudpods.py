"""`scheduler cloudpods`."""

import os
from collections import Counter
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from scheduler.adapters.cloudpods.compare.causes import UNEXPLAINED, Difference, by_cause
from scheduler.cli.groups import Group
from scheduler.cli.options import config_option, json_option
from scheduler.cli.output import print_json, print_lines, print_table, progress
from scheduler.model.errors import InvalidError, UnavailableError
from scheduler.model.values.units import plural

if TYPE_CHECKING:
    from scheduler.adapters.cloudpods.client.keystone import Keystone
    from scheduler.config.settings import Settings
    from scheduler.model.inventory.source import Reading

_EXAMPLES_PER_CAUSE = 5
_MOST_FORECASTS = 200
_ALL_EXPLAINED, _SOME_UNEXPLAINED = 3, 4

_count_option = partial(click.option, type=click.IntRange(0, _MOST_FORECASTS), metavar="N", show_default=True)


@click.group(cls=Group)
def cloudpods() -> None:
    """Work with a Cloudpods region."""


@cloudpods.command()
@config_option(help="A TOML file of settings.")
@json_option
def check(config: Path | None, as_json: bool) -> None:
    """Read the region, and say what cannot be mapped and what will change on switching.

    It needs no running service, and changes nothing.
    """
    from scheduler.adapters.cloudpods.compare.changes import changes_on_switching

    inventory, problems, _ = _read_region(*_connect(config))
    changes = list(changes_on_switching(inventory))
    counts = {collection: len(listed) for collection, listed in inventory.items()}
    open_zones = {None, *(zone["id"] for zone in inventory["zones"] if zone["enabled"])}
    usable = sum(host["enabled"] and host["online"] and host["zone"] in open_zones for host in inventory["hosts"])
    if as_json:
        print_json({"read": counts, "usable_hosts": usable, "problems": problems, "changes": _as_json(changes)})
        return
    print_table(
        ["Read", "Count"], ((collection, f"{count:,}") for collection, count in counts.items()), right=["Count"]
    )
    verdict = f"{plural(len(problems), 'problem')}:" if problems else "Everything was mapped."
    print_lines("", f"{usable:,} of {plural(counts['hosts'], 'host')} can take workloads.", verdict)
    if problems:
        print_lines(*(f"  {problem}" for problem in problems))
    if changes:
        print_lines("", "What will change on switching:")
        _print_by_cause(changes)


@cloudpods.command()
@config_option(help="A TOML file of settings.")
@click.option("--upstream", metavar="URL", help="Upstream's scheduler.  [default: the one in the catalog]")
@_count_option("--history", default=20, help="How many of upstream's recent requests to ask again.")
@_count_option("--sizes", default=15, help="How many requests of made-up sizes to ask.")
@json_option
def compare(config: Path | None, upstream: str | None, history: int, sizes: int, as_json: bool) -> None:
    """Ask upstream's scheduler and this one the same forecasts, and compare each host's free capacity.

    It needs no running service, and reserves nothing. It exits with 3 if there are differences and each has a known
    cause, and with 4 if some are unexplained.
    """
    from scheduler.adapters.cloudpods.compare import run

    if upstream is not None and not upstream.startswith(("http://", "https://")):
        raise InvalidError({"--upstream": "must start with http:// or https://"})
    settings, keystone = _connect(config)
    read_region = partial(_read_region, settings, keystone)
    found = run.compare(settings, keystone, read_region, progress, url=upstream, history=history, sizes=sizes)
    unexplained = sum(each.cause.code == UNEXPLAINED for each in found.differences)
    if as_json:
        print_json(found._asdict() | {"differences": _as_json(found.differences), "unexplained": unexplained})
    else:
        asked = f"{plural(found.from_history + found.from_sizes, 'forecast')} ({found.from_history} from its history)"
        print_lines(f"Compared {plural(found.hosts, 'host')} and {asked} with {found.upstream_url}.")
        if found.not_asked:
            danger = "upstream can crash on them, on a NUMA host whose CPU overcommit ratio is no whole number"
            print_lines(f"{plural(len(found.not_asked), 'more request')} went unasked: {danger}.")
        if found.problems:
            print_lines(f"Reading the region met {plural(len(found.problems), 'problem')}; see `cloudpods check`.")
        _print_by_cause(found.differences)
        verdict = f"{plural(len(found.differences), 'difference')}, {unexplained or 'none'} unexplained."
        print_lines("", verdict if found.differences else "No differences.")
    if found.differences:
        raise click.exceptions.Exit(_SOME_UNEXPLAINED if unexplained else _ALL_EXPLAINED)


def _connect(config: Path | None) -> tuple["Settings", "Keystone"]:
    from scheduler.adapters.cloudpods.client.keystone import Keystone
    from scheduler.config.settings import load_settings

    settings = load_settings(config, os.environ, {})
    for key in ("auth_url", "username", "password"):
        if not getattr(settings.cloudpods, key):
            hint = f"is not set; put it in the file of --config, or in SCHEDULER_CLOUDPODS_{key.upper()}"
            raise InvalidError({f"cloudpods.{key}": hint})
    return settings, Keystone(settings.cloudpods)


def _read_region(settings: "Settings", keystone: "Keystone") -> "Reading":
    from scheduler.adapters.cloudpods.region.source import RegionSource
    from scheduler.model.inventory.source import SourceError

    try:
        with progress("Reading the region"):
            return RegionSource(settings.cloudpods, keystone).read(full=True, hosts=())
    except SourceError as error:
        raise UnavailableError(str(error)) from None


def _print_by_cause(differences: Iterable[Difference]) -> None:
    for cause, group in by_cause(differences).items():
        print_lines("", f"{cause.words}.")
        print_lines(*(f"  {each.subject}: {each.detail}" for each in group[:_EXAMPLES_PER_CAUSE]))
        if rest := group[_EXAMPLES_PER_CAUSE:]:
            kinds = Counter(subject.partition(" ")[0] for subject in {each.subject for each in group})
            where = " and ".join(plural(count, noun) for noun, count in sorted(kinds.items()))
            print_lines(f"  and {len(rest):,} more, for {where} in all; --json lists them")


def _as_json(differences: Iterable[Difference]) -> list[dict[str, Any]]:
    return [
        {
            "cause": cause.code,
            "words": cause.words,
            "items": [{"subject": x.subject, "detail": x.detail} for x in group],
        }
        for cause, group in by_cause(differences).items()
    ]
