"""`scheduler place`."""

from __future__ import annotations

import re
import shlex
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import click

from scheduler.cli.display import print_placement
from scheduler.cli.output import print_json, print_lines, print_note
from scheduler.cli.parsers import parse_amount, parse_seconds
from scheduler.cli.service import with_client
from scheduler.model.errors import InvalidError, SchedulerError
from scheduler.model.units import parse_mib, plural

if TYPE_CHECKING:
    from scheduler.client import Client, Placement, Refusal

_REQUEST_FIELDS = ("id", "policy", "ttl_seconds", "dry_run", "confirm", "best_effort")
_FLAGS_OF_DEVICE_FIELDS = {"count": "gpus", "share": "gpus", "models": "gpu_models", "memory_mib": "gpu_memory_mib"}


@click.command()
@click.argument("path", metavar="[FILE]", required=False)
@click.option("--file", "-f", metavar="FILE", help="A request in JSON or YAML; the same as the argument.")
@click.option("--cpus", type=parse_amount, metavar="N", help="Cores for each workload; 0.25 is fine.")
@click.option("--memory", "memory_mib", type=parse_mib, metavar="SIZE", help="Such as 16GiB. A bare number is MiB.")
@click.option("--gpus", type=parse_amount, metavar="N", help="Whole GPUs, or below 1 a share of one.")
@click.option("--gpu-memory", "gpu_memory_mib", type=parse_mib, metavar="SIZE", help="A part of one GPU, by memory.")
@click.option("--gpu-model", "gpu_models", metavar="MODEL", multiple=True, help="Only this model. Repeatable.")
@click.option("--count", type=int, metavar="N", help="How many workloads of this shape.")
@click.option("--zone", metavar="ID", help="Only in this zone.")
@click.option("--host", "hosts", metavar="ID", multiple=True, help="Only on this host. Repeatable.")
@click.option("--host-type", metavar="TYPE", help="hypervisor, container or baremetal; by default not baremetal.")
@click.option("--arch", metavar="NAME", help="Such as x86_64 or aarch64.")
@click.option("--project", metavar="NAME", help="Whose workloads these are.")
@click.option("--id", metavar="ID", help="Names the placement, and makes the command safe to repeat.")
@click.option("--policy", metavar="NAME", help="balanced (the default), spread or pack.")
@click.option("--ttl", "ttl_seconds", type=parse_seconds, metavar="TIME", help="How long it stays pending (30m).")
@click.option("--dry-run", is_flag=True, default=None, help="Decide, and hold nothing.")
@click.option("--confirm", is_flag=True, default=None, help="Skip the pending state.")
@click.option("--best-effort", is_flag=True, default=None, help="Place those that fit, rather than all or none.")
@with_client
def place(client: Client, path: str | None, file: str | None, as_json: bool, **flags: Any) -> None:
    """Reserve room for workloads, given by flags or in a file.

    \b
    scheduler place --cpus 4 --memory 16GiB --gpus 0.5 --count 3
    scheduler place request.yaml --dry-run
    """
    from scheduler.client import RefusedError, UnreachableError

    if path is not None and file is not None:
        raise click.UsageError("give one file, as the argument or with --file")
    path = file if path is None else path
    shape = {name: value for name, value in flags.items() if value not in (None, ())}
    options = {name: shape.pop(name) for name in _REQUEST_FIELDS if name in shape}
    try:
        placement = _place_flags(client, shape, options) if path is None else _place_file(client, path, shape, options)
    except RefusedError as error:
        if as_json:
            raise
        print_lines(*_why(client, error.refusal))
        raise click.exceptions.Exit(1) from None
    except UnreachableError as error:
        if error.maybe_received:
            error.message += f"; it may have been placed, so repeat it with --id {shlex.quote(str(error.placement_id))}"
        raise
    (print_json if as_json else print_placement)(placement)
    if placement["unplaced"] and not as_json:
        left_out = plural(len(placement["unplaced"]), "workload")
        print_note(f"{left_out} did not fit; `scheduler explain {shlex.quote(placement['id'])}` says why.")


def _place_flags(client: Client, shape: Mapping[str, Any], options: Mapping[str, Any]) -> Placement:
    if not shape:
        raise click.UsageError("say what to place: flags such as --cpus 4 --memory 16GiB, or a file")
    workload = {name: value for name, value in shape.items() if not name.startswith("gpu")}
    workload["devices"] = _gpus(shape.get("gpus"), shape.get("gpu_memory_mib"), shape.get("gpu_models", ()))
    try:
        return client.place({**options, "workloads": [workload]})
    except InvalidError as error:
        raise InvalidError({_flag_of(path): problem for path, problem in error.errors.items()}) from None


def _place_file(client: Client, path: str, shape: Mapping[str, Any], options: Mapping[str, Any]) -> Placement:
    from scheduler.files.formats import parse_request
    from scheduler.files.text import read_text

    if shape:
        raise click.UsageError(f"{_flag_of(next(iter(shape)))} cannot be used with a file, which has the workloads")
    document = parse_request(read_text(path))
    try:
        return client.place({**document.content, **options})
    except InvalidError as error:
        of_flags = {_flag_of(path): problem for path, problem in error.errors.items() if path in options}
        raise InvalidError(of_flags) if of_flags else document.located(error.errors) from None


def _gpus(amount: float | None, memory_mib: int | None, models: tuple[str, ...]) -> list[dict[str, Any]]:
    gpu = {"type": "gpu", "models": models}
    if memory_mib is not None:
        if amount is not None:
            raise click.UsageError("give --gpus or --gpu-memory, not both")
        return [{**gpu, "memory_mib": memory_mib}]
    if not amount:
        if models:
            raise click.UsageError("--gpu-model needs --gpus or --gpu-memory")
        return []
    if amount > 1 and amount % 1:
        raise InvalidError({"--gpus": "must be a whole number, or below 1 for a share of one GPU"})
    return [{**gpu, "share": amount} if amount < 1 else {**gpu, "count": amount}]


def _flag_of(path: str) -> str:
    """The flag that gave the field at a path such as `workloads[0].hosts[1]`."""
    *parents, field = re.sub(r"\[\d+\]", "", path).split(".")
    name = _FLAGS_OF_DEVICE_FIELDS.get(field) if "devices" in parents else field
    return next((param.opts[0] for param in place.params if param.name == name), path)


def _why(client: Client, refusal: Refusal) -> list[str]:
    try:
        return client.explain(refusal["id"])["explanation"]
    except SchedulerError:
        # The refusal stands, even if its longer telling cannot be had.
        return [refusal["message"]]
