"""`scheduler simulate`."""

from contextlib import ExitStack
from pathlib import Path
from typing import TextIO, cast

import click

from scheduler.cli.output import print_json, print_table, progress
from scheduler.cli.parsers import parse_amount
from scheduler.cli.service import json_option
from scheduler.model.errors import InvalidError

_FIGURES = {
    "nodes": ("Nodes", "{:,}"),
    "pods": ("Pods offered", "{:,}"),
    "placed": ("Placed", "{:,}"),
    "refused": ("Refused", "{:,}"),
    "gpu_allocation_percent": ("GPUs allocated", "{:.2f}%"),
    "cpu_allocation_percent": ("CPUs allocated", "{:.2f}%"),
    "memory_allocation_percent": ("Memory allocated", "{:.2f}%"),
}


@click.command()
@click.option("--nodes", metavar="CSV", required=True, help="The hosts, as `apply` takes them.")
@click.option("--pods", metavar="CSV", required=True, help="The pods, in the form of the openb trace.")
@click.option("--policy", metavar="NAME", default="balanced", help="balanced (the default), spread or pack.")
@click.option("--seed", type=int, metavar="N", default=0, show_default=True, help="Seeds the draws of --demand.")
@click.option(
    "--demand",
    type=parse_amount,
    metavar="RATIO",
    help="Shuffle, then draw or drop pods until they ask for this many times the fleet's GPUs.",
)
@click.option("--placements", metavar="CSV", help="Write name,host,gpus for each pod.")
@json_option
def simulate(
    nodes: str, pods: str, policy: str, seed: int, demand: float | None, placements: str | None, as_json: bool
) -> None:
    """Replay a trace through the engine, with no service.

    Pods are offered one at a time and none leaves. Without --demand, each is offered once, in file order.
    """
    from scheduler.bench import simulator
    from scheduler.engine.policies import POLICIES
    from scheduler.files.hosts_csv import parse_hosts
    from scheduler.files.pods_csv import parse_pods
    from scheduler.files.text import read_text

    if policy not in POLICIES:
        raise InvalidError({"--policy": f"must be one of {', '.join(POLICIES)}"})
    if nodes == pods == "-":
        raise click.UsageError("only one of --nodes and --pods can be standard input")
    if placements == "-" and as_json:
        raise click.UsageError("only one of --placements and --json can go to standard output")
    hosts = simulator.hosts_from(parse_hosts(read_text(nodes)).content["hosts"])
    offered = parse_pods(read_text(pods))
    if demand is not None:
        offered = simulator.at_demand(offered, hosts, demand, seed)

    with ExitStack() as stack:
        # Opened first, so that a bad path is reported before the wait.
        stream = None if placements is None else stack.enter_context(_create(placements, inputs=(nodes, pods)))
        outcomes = []
        with progress("Placing pods", len(offered)) as advance:
            for outcome in simulator.simulate(hosts, offered, policy):
                outcomes.append(outcome)
                advance()
        if stream:
            simulator.write_placements(stream, outcomes)
            stream.flush()

    summary = simulator.summarise(hosts, outcomes)
    if as_json:
        print_json({"policy": policy, **summary})
    elif placements != "-":
        rows = [(label, form.format(summary[key])) for key, (label, form) in _FIGURES.items()]
        print_table(("POLICY", policy), rows, right=[policy])


def _create(path: str, inputs: tuple[str, str]) -> TextIO:
    try:
        if Path(path).is_file() and any(each != "-" and Path(path).samefile(each) for each in inputs):
            raise InvalidError({"--placements": f"{path} is an input, and would be overwritten"})
        return cast(TextIO, click.open_file(path, "w", encoding="utf-8"))
    except OSError as error:
        raise InvalidError({path: (error.strerror or "cannot be written").lower()}) from None
