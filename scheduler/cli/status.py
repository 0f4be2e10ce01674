"""`scheduler status`."""

from collections.abc import Iterator

import click

from scheduler.cli.display import gib, to_the_second
from scheduler.cli.options import with_client
from scheduler.cli.output import print_json, print_lines, print_records
from scheduler.cli.rollout_display import standing_text
from scheduler.cli.sources import source_age, source_state
from scheduler.client import Client, GpuTotals, HostTotals, Status
from scheduler.model.values.units import plural

_MOST_ROWS = 8
_FIGURES = ("HOSTS", "CLOSED", "WORKLOADS", "PENDING", "FREE CPUS", "FREE GiB", "BOOKED", "TOTAL", "USABLE", "STRANDED")


@click.command()
@with_client
def status(client: Client, as_json: bool) -> None:
    """Show the fleet on one screen: capacity, recent refusals, and what needs attention."""
    fleet = client.status()
    if as_json:
        print_json(fleet)
        return
    counts = f"{plural(fleet['hosts'], 'host')} and {plural(fleet['workloads'], 'workload')}"
    print_lines(f"{counts}, as of {to_the_second(fleet['at'])}.", *_warnings(fleet), *_under_way(client))
    if fleet["hosts"]:
        largest = sorted(fleet["zones"], key=lambda zone: -zone["hosts"])[:_MOST_ROWS]
        rows = [_zone_row(zone["id"] or "(none)", zone) for zone in fleet["zones"] if zone in largest]
        _print_section([*rows, _zone_row("(all)", fleet)] if rows[1:] else rows, len(fleet["zones"]), "zone")
    if gpus := sorted(fleet["gpus"], key=lambda each: -each["total"]):
        _print_section([_gpu_row(each) for each in gpus[:_MOST_ROWS]], len(gpus), "model")
    print_lines("", *_refusals(fleet))
    for source in fleet["sources"]:
        print_lines(f"Source {source['name']}: {source_state(source)}; read {source_age(source)}.")


def _print_section(rows: list[dict[str, object]], count: int, noun: str) -> None:
    print_lines("")
    print_records(rows, right=_FIGURES)
    if count > _MOST_ROWS:
        print_lines(f"These are the largest of {plural(count, noun)}; --json has all.")


def _warnings(fleet: Status) -> Iterator[str]:
    if not fleet["hosts"]:
        yield "The inventory has no hosts: load some with `scheduler apply FILE`."
    if count := fleet["closed_hosts"]:
        yield f"{plural(count, 'host')} closed to new work: see `scheduler hosts --unavailable`."
    if count := fleet["overcommitted_hosts"]:
        yield f"{plural(count, 'host')} overcommitted: see `scheduler hosts --overcommitted`."
    if count := fleet["silent_agents"]:
        yield f"{plural(count, 'agent')} silent."


def _under_way(client: Client) -> Iterator[str]:
    if count := client.placements(state="queued", limit=0)["total"]:
        yield f"{plural(count, 'request')} waiting: see `scheduler queue`."
    # Those that have not ended are listed first.
    for rollout in client.rollouts(limit=_MOST_ROWS)["items"]:
        if not rollout["ended_at"]:
            yield f"Rollout {standing_text(rollout)}"


def _zone_row(name: str, totals: HostTotals) -> dict[str, object]:
    cpus, memory = totals["cpus"], totals["memory_mib"]
    return {
        "ZONE": name,
        "HOSTS": totals["hosts"],
        "CLOSED": totals["closed_hosts"],
        "WORKLOADS": totals["workloads"],
        "PENDING": totals["pending_workloads"],
        "FREE CPUS": f"{cpus['free']}/{cpus['total']}",
        "FREE GiB": f"{gib(memory['free'])}/{gib(memory['total'])}",
    }


def _gpu_row(gpus: GpuTotals) -> dict[str, object]:
    return {"GPU": gpus["model"] or "(unknown)"} | {key.upper(): each for key, each in gpus.items() if key != "model"}


def _refusals(fleet: Status) -> Iterator[str]:
    if not (causes := fleet["refusals"]):
        yield "Nothing was refused in the last 24 hours."
        return
    period = f"The latest {cut:,} refusals" if (cut := fleet["refusals_cut_at"]) else "Refusals in the last 24 hours"
    told = (f"{each['rule'] or 'no hosts'} {each['refusals']:,}" for each in causes)
    yield f"{period}, by cause: {', '.join(told)}."
    if dry_runs := sum(each["dry_runs"] for each in causes):
        yield f"That includes {plural(dry_runs, 'dry run')}."
