"""`scheduler rollout`."""

import os
import shlex
import tempfile
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, NoReturn

import click

from scheduler.cli.groups import Group
from scheduler.cli.options import limit_option, offset_option, stated_flags, with_client, with_options
from scheduler.cli.output import print_json, print_lines, print_note, progress
from scheduler.cli.pages import print_page, read_pages
from scheduler.cli.parsers import parse_seconds
from scheduler.cli.plan_flags import (
    drain_fields,
    flag_errors,
    make_room_fields,
    with_consolidate_flags,
    with_drain_flags,
    with_make_room_flags,
    with_move_flags,
    with_rebalance_flags,
)
from scheduler.cli.rollout_display import (
    ProgressBar,
    print_forecast,
    print_rollout,
    print_standing,
    print_steps,
    standing_row,
    step_row,
)
from scheduler.cli.rollout_driver import Driver
from scheduler.client import DEFAULT_URL, Client

_OWN = ("id", "max_moves_in_flight", "max_moves_per_host", "max_hosts_down", "overdue_after_seconds", "dry_run")
_with_limits = with_options(
    with_move_flags,
    click.option("--id", metavar="ID", help="Its name; by default a new one."),
    click.option("--max-moves-in-flight", type=int, metavar="N", help="At most this many moves at a time (4)."),
    click.option("--max-moves-per-host", type=int, metavar="N", help="At a time, in and out together (1)."),
    click.option(
        "--overdue-after",
        "overdue_after_seconds",
        type=parse_seconds,
        metavar="TIME",
        help="Flag a step that is not reported for this long (1h).",
    ),
    click.option("--dry-run", is_flag=True, help="Only show what it would take."),
    with_client,
)


@click.group(cls=Group)
def rollout() -> None:
    """Carry a plan to its end, or service hosts in waves."""


@rollout.group()
def start() -> None:
    """Create a rollout, for `rollout run` to carry out. Nothing moves until then."""


@start.command()
@with_drain_flags
@click.option("--max-hosts-down", type=int, metavar="N", help="The size of a wave (1).")
@_with_limits
def maintenance(client: Client, **flags: Any) -> None:
    """Cordon, drain, service and uncordon hosts, in waves."""
    _start(client, "maintenance", **drain_fields(flags))


@start.command()
@with_drain_flags
@_with_limits
def drain(client: Client, **flags: Any) -> None:
    """Cordon hosts now and empty them. They stay cordoned."""
    _start(client, "drain", **drain_fields(flags))


@start.command()
@with_rebalance_flags
@_with_limits
def rebalance(client: Client, **flags: Any) -> None:
    """Even out CPUs and memory, and move workloads that break their rules or miss their preferences."""
    _start(client, "rebalance", **flags)


@start.command()
@with_consolidate_flags
@_with_limits
def consolidate(client: Client, **flags: Any) -> None:
    """Free whole hosts, or whole GPUs."""
    _start(client, "consolidate", **flags)


@start.command("make-room")
@with_make_room_flags
@_with_limits
def make_room(client: Client, **flags: Any) -> None:
    """Move workloads until new ones fit."""
    _start(client, "make_room", **make_room_fields(client, flags, _OWN))


def _start(client: Client, kind: str, as_json: bool, **flags: Any) -> None:
    own = stated_flags({name: flags.pop(name, None) for name in _OWN})
    with flag_errors(), progress("Planning"):
        started = client.start_rollout({"kind": kind, **stated_flags(flags)}, **own)
    if as_json:
        print_json(started)
    else:
        print_forecast(started["forecast"], with_waves=own["dry_run"])
    if own["dry_run"]:
        click.get_current_context().exit(bool(started["forecast"]["stuck_hosts"]))
    if not as_json:
        commands = "--move COMMAND" + " --service COMMAND" * (kind == "maintenance")
        drive = f" Drive it: scheduler rollout run {shlex.quote(started['id'])} {commands}"
        print_lines(f"{started['id']} is {started['state']}.{'' if started['ended_at'] else drive}")


@rollout.command("list")
@limit_option()
@offset_option()
@with_client
def list_rollouts(client: Client, limit: int | None, offset: int | None, as_json: bool) -> None:
    """List rollouts: those that have not ended, and then the newest."""
    print_page(read_pages(client.rollouts, limit, offset), "rollouts", standing_row, (), as_json)


@rollout.command()
@click.argument("id")
@with_client
def show(client: Client, id: str, as_json: bool) -> None:
    """Show a rollout's progress, what is in its way, and the steps in flight."""
    _print(client.rollout(id), print_rollout, as_json)


@rollout.command()
@click.argument("id")
@limit_option()
@offset_option()
@with_client
def steps(client: Client, id: str, limit: int | None, offset: int | None, as_json: bool) -> None:
    """List a rollout's steps, newest first."""
    print_page(read_pages(partial(client.rollout_steps, id), limit, offset), "steps", step_row, ("STEP",), as_json)


@rollout.command()
@click.argument("id")
@with_client
def pause(client: Client, id: str, as_json: bool) -> None:
    """Let no more steps start. Those that have started go on."""
    _print(client.pause_rollout(id), print_standing, as_json)


@rollout.command()
@click.argument("id")
@click.option("--skip", multiple=True, metavar="HOST", help="Leave this host out from now on. Repeatable.")
@with_client
def resume(client: Client, id: str, skip: tuple[str, ...], as_json: bool) -> None:
    """Go on, and try again what has failed."""
    _print(client.resume_rollout(id, skip=skip), print_standing, as_json)


@rollout.command()
@click.argument("id")
@with_client
def cancel(client: Client, id: str, as_json: bool) -> None:
    """Free what has not started, and lift the cordons that the rollout set."""
    _print(client.cancel_rollout(id), print_rollout, as_json)


@rollout.command()
@click.argument("id")
@click.argument("step")
@click.argument("outcome", type=click.Choice(["done", "failed"]))
@click.option("--message", metavar="TEXT", help="What happened.")
@with_client
def report(client: Client, id: str, step: str, outcome: str, message: str | None, as_json: bool) -> None:
    """Say how a step ended, if it was done by hand or its driver's machine was lost."""
    _print(client.report_step(id, step, outcome, message), lambda ended: print_steps([ended]), as_json)


@rollout.command()
@click.argument("id")
@click.option("--move", metavar="COMMAND", help="Moves $STEP_WORKLOAD from $STEP_FROM to $STEP_TO, and waits for it.")
@click.option("--move-standby", metavar="COMMAND", help="Likewise, for the standby of $STEP_WORKLOAD.")
@click.option("--service", metavar="COMMAND", help="Services $STEP_HOST, and waits until it is back.")
@click.option("--parallel", type=click.IntRange(1), default=64, metavar="N", help="At most N commands at a time (64).")
@click.option(
    "--logs",
    type=click.Path(file_okay=False, writable=True, exists=True, path_type=Path),
    help="Where the commands' output goes; by default a new temporary directory.",
)
@with_client
def run(client: Client, id: str, parallel: int, logs: Path | None, as_json: bool, **flags: str | None) -> None:
    """Carry the steps out with these shell commands. Exits with 1 unless the rollout gets done.

    It is safe to stop it and to run it again, and to run several. Put each command in single quotes.
    """
    commands = {name.replace("_", "-"): command for name, command in flags.items() if command is not None}
    # The shell runs an empty command with success, which would report steps as done that nobody did.
    if empty := [name for name, command in commands.items() if not command.strip()]:
        raise click.UsageError(f"--{empty[0]} is empty")
    if not commands:
        raise click.UsageError("give the commands that carry the steps out: --move, and for maintenance --service")
    client.rollout(id)
    context, directory = click.get_current_context(), logs or Path(tempfile.mkdtemp(prefix="rollout-"))
    print_note(f"The commands' output goes to {directory}")
    url, token, ca_file = map(context.params.get, ("url", "token", "ca_file"))
    driver = Driver(partial(Client, url or DEFAULT_URL, token, ca_file=ca_file), id, commands, parallel, directory)
    try:
        with ProgressBar() as bar:
            standing = driver.run(client, bar)
    except KeyboardInterrupt:
        _stop(driver)
    if not (logs or any(directory.iterdir())):
        directory.rmdir()
    _print(standing, print_standing, as_json)
    if standing["state"] == "paused":
        print_note(
            f"To service it again: scheduler rollout resume {shlex.quote(id)}. To leave it out, add --skip HOST."
        )
    context.exit(standing["state"] != "done")


def _stop(driver: Driver) -> NoReturn:
    with suppress(KeyboardInterrupt):
        driver.wait_for_running()
    # An ordinary exit would wait for the steps' processes.
    os._exit(130)


def _print(document: Any, in_words: Callable[[Any], None], as_json: bool) -> None:
    (print_json if as_json else in_words)(document)
