"""`scheduler plan`."""

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from itertools import groupby
from operator import itemgetter
from typing import Any

import click

from scheduler.cli.groups import Group
from scheduler.cli.options import stated_flags, with_client, with_options
from scheduler.cli.output import print_json, print_note, progress
from scheduler.cli.parsers import parse_seconds
from scheduler.cli.plan_display import print_plan
from scheduler.cli.plan_flags import (
    OF_EACH_MOVE,
    budget_option,
    drain_fields,
    flag_errors,
    make_room_fields,
    with_consolidate_flags,
    with_drain_flags,
    with_make_room_flags,
    with_move_flags,
    with_rebalance_flags,
)
from scheduler.cli.workload_flags import check_passive_names, with_shape_flags, workload_of
from scheduler.client import Client, Plan, PlanKind, ServiceError
from scheduler.model.errors import InvalidError, SchedulerError

_with_moves = with_options(
    with_move_flags,
    click.option("--reserve", is_flag=True, help="Reserve the moves that can start now, each as a placement."),
    click.option("--ttl", type=parse_seconds, metavar="TIME", help="With --reserve: how long they are held (30m)."),
)


def _parse_purchase(text: str) -> dict[str, Any]:
    match = re.fullmatch(r"(.+)=([0-9]{1,9})", text)
    return {"like": match[1], "count": int(match[2])} if match else {"like": text}


@click.group(cls=Group)
def plan() -> None:
    """Plan moves, test failures or count capacity. Without --reserve, nothing changes."""


@plan.command()
@with_drain_flags
@_with_moves
@with_client
def drain(client: Client, **flags: Any) -> None:
    """Empty hosts. Exits with 1 if a workload would be left, or a capacity reservation short."""
    _run(client, "drain", **drain_fields(flags))


@plan.command()
@with_rebalance_flags
@_with_moves
@with_client
def rebalance(client: Client, **flags: Any) -> None:
    """Even out CPUs and memory, and move workloads that break their rules or miss their preferences."""
    _run(client, "rebalance", **flags)


@plan.command()
@with_consolidate_flags
@_with_moves
@with_client
def consolidate(client: Client, **flags: Any) -> None:
    """Free whole hosts, or whole GPUs."""
    _run(client, "consolidate", **flags)


@plan.command("make-room")
@with_make_room_flags
@_with_moves
@with_client
def make_room(client: Client, **flags: Any) -> None:
    """Find the fewest moves after which new workloads fit. Exits with 1 if there are none."""
    _run(client, "make_room", **make_room_fields(client, flags, ("reserve", "ttl")))


@plan.command()
@click.option("--domain", metavar="KEY", help="What fails: host (the default), zone, or a label such as rack.")
@budget_option
@with_client
def failover(client: Client, **flags: Any) -> None:
    """Try the loss of each host, rack or zone. Exits with 1 unless all are safe."""
    _run(client, "failover", **flags)


@plan.command()
@with_shape_flags
@click.option("--policy", metavar="NAME", help="The policy that they would be placed under; by default balanced.")
@click.option(
    "--add",
    "add_hosts",
    type=_parse_purchase,
    multiple=True,
    metavar="HOST[=N]",
    help="As if N more hosts like this one were bought. Repeatable.",
)
@click.option("--remove", "remove_hosts", multiple=True, metavar="HOST", help="As if this one were gone. Repeatable.")
@click.option("--wanted", type=int, metavar="N", help="With --like: how many more hosts would make N fit?")
@click.option("--like", metavar="HOST", help="With --wanted: the host of which more would be bought.")
@budget_option
@with_client
def capacity(client: Client, as_json: bool, **flags: Any) -> None:
    """Count how many more of a workload fit. With --wanted, exits with 1 if no number of hosts is enough."""
    options = {
        name: flags.pop(name) for name in ("policy", "add_hosts", "remove_hosts", "wanted", "like", "budget_seconds")
    }
    if not (shape := stated_flags(flags)):
        raise click.UsageError("say what to count, with flags such as --cpus 4 --memory 16GiB")
    check_passive_names(client, shape)
    _run(client, "capacity", as_json, workload=workload_of(shape), **options)


def _namer(client: Client, made: Plan) -> Callable[[str], str]:
    """Gives a workload's name, since a pod's id is a UID. The id serves if it has none, or cannot be read."""
    names = {move["workload"]: move["name"] for move in made.get("moves", ())}

    def name_of(id: str) -> str:
        if id not in names:
            names[id] = None
            with suppress(SchedulerError):
                names[id] = client.get("workloads", id).get("name")
        return names[id] or id

    return name_of


def _run(
    client: Client, kind: PlanKind, as_json: bool, reserve: bool = False, ttl: float | None = None, **fields: Any
) -> None:
    context = click.get_current_context()
    if ttl is not None and not reserve:
        raise click.UsageError("--ttl needs --reserve")
    with flag_errors():
        with progress("Planning"):
            made = client.plan(kind, **stated_flags(fields))
        of_each_move = stated_flags({name: fields.get(name) for name in OF_EACH_MOVE})
        held = _reserve(client, made, stated_flags({"ttl_seconds": ttl}), of_each_move) if reserve else {}
    if as_json:
        moves = [move | {"placement": held.get(move["step"])} for move in made.get("moves", ())]
        print_json(made | ({"moves": moves} if reserve else {}))
    else:
        print_plan(made, held, _namer(client, made))
    is_left = any(each["reasons"][0]["rule"] != "serves_host" for each in made.get("stranded", ()))
    if (
        is_left
        or made.get("waiting")
        or made.get("newly_short")
        or not (made.get("safe", True) and made.get("fits_after", True))
        or (fields.get("wanted") and made.get("hosts_needed") is None)
        or None in held.values()
    ):
        context.exit(1)


def _reserve(
    client: Client, made: Plan, terms: Mapping[str, Any], of_each_move: Mapping[str, Any]
) -> dict[int, str | None]:
    """For each step that is ready, its placement; None if the ledger has changed and it is refused."""
    held: dict[int, str | None] = {}
    for step, (*moves,) in groupby((move for move in made["moves"] if move["ready"]), itemgetter("step")):
        workloads = [
            {
                "move": move["workload"],
                "hosts": [move["to"]],
                **({"standby": True} if move["standby"] else of_each_move),
            }
            for move in moves
        ]
        try:
            held[step] = client.place({**terms, "workloads": workloads})["id"]
        except (ServiceError, InvalidError) as error:
            # An error that is not specific to this move would repeat for every move.
            if not any(held.values()) and (error.code == "forbidden" or "ttl_seconds" in error.message):
                raise
            held[step] = None
            print_note(f"{moves[0]['workload']} could not be reserved on {moves[0]['to']}: {error.message}")
    return held
