"""`scheduler recommend`."""

from typing import Any

import click

from scheduler.cli.options import limit_option, offset_option, with_client
from scheduler.cli.output import print_note
from scheduler.cli.pages import print_page, read_pages
from scheduler.client import Client, Recommendation
from scheduler.model.values.units import format_mib

_FIGURES = ("COPIES", "ASKS CPUS", "NEEDS CPUS", "ASKS MEMORY", "NEEDS MEMORY", "SAMPLES")


@click.command()
@click.option("--namespace", metavar="NAME", help="Only those in this namespace.")
@click.option("--workload", metavar="NAME", help="Only those of this workload.")
@click.option("--container", metavar="NAME", help="Only those of this name.")
@click.option(
    "--order",
    type=click.Choice(["name", "cpus", "memory"]),
    default="name",
    show_default=True,
    help="By name, or the largest savings first.",
)
@limit_option()
@offset_option()
@with_client
def recommend(client: Client, as_json: bool, **query: Any) -> None:
    """Compare containers' requests with their use."""
    page: Any = read_pages(client.recommendations, **query)
    print_page(page, "containers", _record, _FIGURES, as_json)
    if as_json:
        return
    if page["total"]:
        total = _size(page["reclaimable_cpus"], page["reclaimable_memory_mib"])
        print_note(f"In all, {total} could be won back, with a buffer of {page['buffer_percent']:g}% kept.")
    if unknown := sum(not item["copies"] for item in page["items"]):
        print_note(f"That leaves out {unknown:,} of those shown, for which no running copy with a request is known.")


def _record(item: Recommendation) -> dict[str, object]:
    cpus, memory_mib = item["reclaimable_cpus"], item["reclaimable_memory_mib"]
    levels = {"cpu": item["cpu_level"], "memory": item["memory_level"]}
    return {
        "CONTAINER": f"{item['namespace']}/{item['workload']}/{item['container']}",
        "COPIES": item["copies"] or None,
        "ASKS CPUS": item["request_cpus"],
        "NEEDS CPUS": item["cpus"],
        "ASKS MEMORY": item["request_memory_mib"] and format_mib(item["request_memory_mib"]),
        "NEEDS MEMORY": item["memory_mib"] and format_mib(item["memory_mib"]),
        "SAMPLES": item["samples"],
        "ESCALATED": ", ".join(f"{name} {level}" for name, level in levels.items() if level),
        "TO WIN BACK": _size(cpus, memory_mib) if cpus or memory_mib else None,
    }


def _size(cpus: float, memory_mib: int) -> str:
    return f"{cpus:,} CPUs and {format_mib(memory_mib)}"
