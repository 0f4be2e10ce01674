"""`scheduler confirm`, `extend` and `release`."""

import shlex
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

import click

from scheduler.cli.display import print_placement
from scheduler.cli.mistaken_ids import advice_on_id
from scheduler.cli.options import with_client
from scheduler.cli.output import print_json, print_lines, print_note
from scheduler.cli.parsers import parse_seconds
from scheduler.client import Client, ServiceError
from scheduler.model.errors import InvalidError, SchedulerError

T = TypeVar("T", bound=Mapping[str, Any])

_ids = click.argument("ids", metavar="ID...", nargs=-1, required=True)


@click.command()
@_ids
@with_client
def confirm(client: Client, ids: tuple[str, ...], as_json: bool) -> None:
    """Make pending placements permanent. Each is tried, and it exits with 1 if any fails."""
    _for_each(client, ids, client.confirm, print_placement, as_json=as_json)


@click.command()
@_ids
@click.option("--ttl", type=parse_seconds, default="30m", metavar="TIME", help="How long from now (30m).")
@with_client
def extend(client: Client, ids: tuple[str, ...], ttl: float, as_json: bool) -> None:
    """Keep pending placements for longer. Each is tried, and it exits with 1 if any fails."""

    def extended(id: str) -> Any:
        try:
            return client.extend(id, ttl)
        except InvalidError as error:
            if "ttl_seconds" in error.errors:
                raise click.UsageError(f"--ttl: {error.errors['ttl_seconds']} (seconds)") from None
            raise

    _for_each(client, ids, extended, print_placement, as_json=as_json)


@click.command()
@_ids
@click.option("--workload", is_flag=True, help="Each ID is a workload, not a placement.")
@with_client
def release(client: Client, ids: tuple[str, ...], workload: bool, as_json: bool) -> None:
    """Release the capacity of placements or of workloads, or withdraw requests from the queue.

    Each is tried, and it exits with 1 if any fails.
    """
    said: dict[str, str] = {}

    def released(id: str) -> dict[str, str]:
        said[id] = (_release_workload if workload else _release_placement)(client, id)
        return {"id": id, "state": "released"}

    _for_each(client, ids, released, lambda reply: print_lines(said[reply["id"]]), as_json=as_json)


def _release_placement(client: Client, id: str) -> str:
    client.release(id)
    return f"Released placement {id}."


def _release_workload(client: Client, id: str) -> str:
    # Checked first, because the service answers 204 for an unknown id too, which would hide a misspelling.
    try:
        client.workload(id)
    except ServiceError as error:
        if error.code != "not_found":
            raise
        return f"There is no workload {id} in the ledger, so nothing changed."
    client.release_workload(id)
    return f"Released workload {id}."


def _for_each(
    client: Client, ids: Sequence[str], act: Callable[[str], T], show: Callable[[T], None], *, as_json: bool
) -> None:
    """For several ids, JSON is `{items, total, failed}`."""
    if len(ids) == 1:
        with advice_on_id(client, ids[0]):
            (print_json if as_json else show)(act(ids[0]))
        return
    done, failed, distinct = [], [], list(dict.fromkeys(ids))
    outage: SchedulerError | None = None
    for id in distinct:
        try:
            if outage:
                raise SchedulerError("not_tried", "not tried")
            with advice_on_id(client, id):
                done.append(act(id))
        except SchedulerError as error:
            failed.append({"id": id, "code": error.code, "message": error.message})
            print_note(f"error: {shlex.quote(id)}: {error.message}")
            # Each further id would wait just as long for the same failure.
            outage = error if error.code == "unreachable" else outage
        else:
            if not as_json:
                show(done[-1])
    if as_json:
        print_json({"items": done, "total": len(done), "failed": failed})
    if failed:
        print_note(f"error: {len(failed):,} of {len(distinct):,} failed")
        raise click.exceptions.Exit(1)
