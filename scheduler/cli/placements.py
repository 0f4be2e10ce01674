"""`scheduler place`."""

import shlex
from collections.abc import Mapping
from typing import Any

import click

from scheduler.cli.display import print_placement, start_text, state_text
from scheduler.cli.options import stated_flags, with_client
from scheduler.cli.output import print_json, print_lines, print_note
from scheduler.cli.parsers import FILE_NAME, parse_seconds
from scheduler.cli.workload_flags import check_passive_names, in_terms_of_flags, with_workload_flags, workload_of
from scheduler.client import Client, Placement, Refusal, RefusedError, UnreachableError
from scheduler.model.errors import InvalidError, SchedulerError
from scheduler.model.values.units import plural

_REQUEST_FIELDS = (
    *("id", "policy", "ttl_seconds", "dry_run", "confirm", "best_effort", "preempt", "release"),
    *("queue_seconds", "run_seconds", "together", "gang", "capacity_reservation"),
)
_NOTHING_TO_WAIT_FOR = "--wait needs --queue, which says for how long"


@click.command()
@click.argument("path", type=FILE_NAME, metavar="[FILE]", required=False)
@click.option(
    "--file", "-f", type=FILE_NAME, metavar="FILE", help="A request in JSON or YAML; the same as the argument."
)
@with_workload_flags
@click.option("--id", metavar="ID", help="Names the placement, and makes the command safe to repeat.")
@click.option(
    "--policy", metavar="NAME", help="balanced (the default), spread, pack, least_used, or one from the settings."
)
@click.option("--ttl", "ttl_seconds", type=parse_seconds, metavar="TIME", help="How long it stays pending (30m).")
@click.option("--dry-run", is_flag=True, default=None, help="Decide, but reserve nothing.")
@click.option("--confirm", is_flag=True, default=None, help="Skip the pending state.")
@click.option("--best-effort", is_flag=True, default=None, help="Place those that fit, rather than all or none.")
@click.option("--preempt", is_flag=True, default=None, help="If it does not fit, name the workloads to evict.")
@click.option("--release", multiple=True, metavar="ID", help="Release this workload, if that makes it fit. Repeatable.")
@click.option(
    "--queue", "queue_seconds", type=parse_seconds, metavar="TIME", help="If it does not fit, queue it for this long."
)
@click.option(
    "--wait", is_flag=True, help="Return only when it has left the queue. Exits with 1 unless it was admitted."
)
@click.option(
    "--run-time", "run_seconds", type=parse_seconds, metavar="TIME", help="How long it will run. Nothing stops it then."
)
@click.option("--together", metavar="DOMAIN", help="All in one host, zone, or value of a label such as rack.")
@click.option("--prefer-together", metavar="DOMAIN", help="In as few of those as possible.")
@click.option("--gang", is_flag=True, default=None, help="Preempted only as a whole. Both flags above imply it.")
@click.option("--capacity-reservation", metavar="ID", help="Draw on this capacity reservation.")
@with_client
def place(client: Client, path: str | None, file: str | None, wait: bool, as_json: bool, **flags: Any) -> None:
    """Reserve capacity for workloads, given by flags or in a file.

    \b
    scheduler place --cpus 4 --memory 16GiB --gpus 0.5 --count 3
    scheduler place --cpus 2 --memory 4GiB --disk 50GiB,medium=ssd --nic auto
    scheduler place --gpus 8 --count 4 --together rack --queue 1d --run-time 6h --wait
    scheduler place --move vm1 --live
    scheduler place --resize vm1 --memory 64GiB --relocate
    scheduler place request.yaml --dry-run
    """

    if path is not None and file is not None:
        raise click.UsageError("give one file, as the argument or with --file")
    path = file if path is None else path
    shape = stated_flags(flags)
    options = _take_options(shape)
    try:
        if path is None:
            placement = _place_flags(client, shape, options, wait=wait)
        else:
            placement = _place_file(client, path, shape, options, wait=wait)
    except RefusedError as error:
        if as_json:
            raise
        print_lines(*_why(client, error.refusal), *_victims(error.refusal))
        raise click.exceptions.Exit(1) from None
    except UnreachableError as error:
        if error.maybe_received:
            error.message += f"; it may have been placed, so repeat it with --id {shlex.quote(str(error.placement_id))}"
        raise
    if wait and placement["state"] == "queued":
        placement = client.wait(placement["id"], on_queued=_note_standing)
    if as_json:
        print_json(placement)
    elif placement["state"] == "queued":
        print_lines(*_standing(placement))
    else:
        print_placement(placement, shape.get("memory_mib"))
    if placement["unplaced"] and not as_json:
        left_out = plural(len(placement["unplaced"]), "workload")
        print_note(f"{left_out} did not fit; `scheduler explain {shlex.quote(placement['id'])}` says why.")
    if placement["state"] in ("expired", "released"):
        raise click.exceptions.Exit(1)


_FLAGS = {param.name: param.opts[0] for param in place.params if param.name}


def _take_options(stated: dict[str, Any]) -> dict[str, Any]:
    """Removes the flags of the request as a whole, and returns them as its fields."""
    options = {name: stated.pop(name) for name in _REQUEST_FIELDS if name in stated}
    if "together" in options:
        if "prefer_together" in stated:
            raise click.UsageError("give --together or --prefer-together, not both")
        options["together"] = {"domain": options["together"]}
    elif "prefer_together" in stated:
        options["together"] = {"domain": stated.pop("prefer_together"), "strict": False}
    return options


def _flags_for(options: Mapping[str, Any]) -> dict[str, str]:
    """By field. Two flags set `together`, and an error names the one that was given."""
    is_strict = options.get("together", {}).get("strict", True)
    return _FLAGS if is_strict else _FLAGS | {"together": _FLAGS["prefer_together"]}


def _place_flags(client: Client, shape: Mapping[str, Any], options: Mapping[str, Any], *, wait: bool) -> Placement:
    if not shape:
        raise click.UsageError("say what to place: flags such as --cpus 4 --memory 16GiB, or a file")
    if wait and "queue_seconds" not in options:
        raise click.UsageError(_NOTHING_TO_WAIT_FOR)
    workload = workload_of(shape)
    check_passive_names(client, shape)
    try:
        return client.place({**options, "workloads": [workload]})
    except InvalidError as error:
        raise InvalidError(in_terms_of_flags(error.errors, _flags_for(options), shape)) from None
    except SchedulerError as error:
        # A conflict has no `errors`, and starts its message with the field.
        path, _, problem = error.message.partition(": ")
        if flag := _FLAGS.get(path.removeprefix("workloads[0].")):
            error.message = f"{flag}: {problem}"
        raise


def _place_file(
    client: Client, path: str, shape: Mapping[str, Any], options: Mapping[str, Any], *, wait: bool
) -> Placement:
    from scheduler.files.formats import parse_request
    from scheduler.files.text import read_text

    if shape:
        raise click.UsageError(f"{_FLAGS[next(iter(shape))]} cannot be used with a file, and {path!r} is taken as one")
    document = parse_request(read_text(path))
    request = {**document.content, **options}
    if wait and request.get("queue_seconds") is None:
        raise click.UsageError(_NOTHING_TO_WAIT_FOR)
    try:
        return client.place(request)
    except InvalidError as error:
        of_options = {path: problem for path, problem in error.errors.items() if path.partition(".")[0] in options}
        of_flags = in_terms_of_flags(of_options, _flags_for(options), {})
        raise InvalidError(of_flags) if of_flags else document.located(error.errors) from None


def _standing(placement: Placement) -> list[str]:
    id = shlex.quote(placement["id"])
    lines = [
        state_text(placement["id"], "queued", placement["expires_at"]),
        f"Position:         {placement['position']:,}",
        f"Estimated start:  {start_text(placement['estimated_start'])}",
        f"Waits for:        {placement['message']}",
    ]
    if "preemption" in placement:
        lines.append(f"Victims:          {placement['preemption']['message']}")
    if victims := placement.get("victims"):
        lines.append(f"Evict them, and then run `scheduler release --workload {shlex.join(victims)}`.")
    return [*lines, f"`scheduler explain {id}` says more, and `scheduler release {id}` withdraws it."]


def _note_standing(placement: Placement) -> None:
    for line in _standing(placement):
        print_note(line)


def _why(client: Client, refusal: Refusal) -> list[str]:
    try:
        return client.explain(refusal["id"])["explanation"]
    except SchedulerError:
        # The refusal is still shown if its explanation cannot be fetched.
        return [refusal["message"]]


def _victims(refusal: Refusal) -> list[str]:
    if "preemption" not in refusal:
        return []
    flags = " ".join(f"--release {shlex.quote(id)}" for id in refusal["victims"])
    return ["", refusal["preemption"]["message"], *([f"Evict them, and ask again with {flags}"] if flags else [])]
