"""Advice for an id that names something other than what the command takes."""

import shlex
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import click

from scheduler.client import Client, ServiceError
from scheduler.model.errors import SchedulerError


@contextmanager
def advice_on_id(client: Client, id: str) -> Iterator[None]:
    """Where there is no placement or decision with this id, adds what the id does name to the error."""
    try:
        yield
    except ServiceError as error:
        if error.message in (f"there is no placement {id!r}", f"there is no decision {id!r}"):
            with suppress(SchedulerError):
                error.message += _about_decision(client, id) or _about_workload(client, id)
        raise


def _about_decision(client: Client, id: str) -> str | None:
    with suppress(ServiceError):
        client.explain(id)
        return f"; that request has nothing reserved, and `scheduler explain {shlex.quote(id)}` shows its decision"
    return None


def _about_workload(client: Client, id: str) -> str:
    command = click.get_current_context().info_name
    if command == "release":
        client.workload(id)
        return "; to release the workload of that id, add --workload"
    decisions = client.history(workload=id, dry_run=False, limit=1)["items"]
    if not decisions:
        return ""
    words = ["scheduler", str(command), decisions[0]["id"], *(["--workload", id] if command == "explain" else [])]
    return f"; that is a workload, so run `{shlex.join(words)}`"
