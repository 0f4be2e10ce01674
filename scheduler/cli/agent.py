"""`scheduler agent`."""

import logging
import os
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import click

from scheduler.cli.agent_merge import merge
from scheduler.cli.groups import Group
from scheduler.cli.options import ca_file_option, config_option, token_option, url_option, with_client
from scheduler.cli.output import print_json, print_lines
from scheduler.cli.parsers import FILE_NAME
from scheduler.cli.signals import stop_in_good_order
from scheduler.client import Client
from scheduler.model.errors import InvalidError

# Short enough that a hung replica costs one report, and the host is not marked offline.
_TIMEOUT_SECONDS = 10

_config_option = config_option(envvar="SCHEDULER_AGENT_CONFIG", help="A TOML file of settings.")


@click.group(cls=Group, commands=[merge])
def agent() -> None:
    """The agent that runs on each host."""


@agent.command()
@url_option(help="The service.")
@token_option(help="This host's token.")
@ca_file_option(type=FILE_NAME, metavar="FILE", help="The CA certificate for an https URL.")
@click.option("--host-id", metavar="ID", help="By default the host's name, in lower case.")
@_config_option
@click.option("--dry-run", is_flag=True, help="Print what one round would send and write, and change nothing.")
@click.option("--once", is_flag=True, help="Make one round, and fail if it does.")
def run(config: Path | None, dry_run: bool, once: bool, **flags: Any) -> None:
    """Register this host, keep it online and report its load. If so configured, manage its pods' cpusets."""
    from scheduler.agent.discovery import discover
    from scheduler.agent.loops import Loop, run_loops
    from scheduler.agent.reporter import Reporter
    from scheduler.agent.settings import load_agent_settings

    settings = load_agent_settings(config, os.environ, flags)
    logging.basicConfig(level=logging.INFO, format="%(levelname)s %(message)s")
    machine = discover(Path(settings.sys_root), Path(settings.proc_root))
    client = Client(settings.url, settings.token, timeout_seconds=_TIMEOUT_SECONDS, ca_file=settings.ca_file or None)
    with client, stop_in_good_order() as stopping, ExitStack() as cleanup:
        reporter = Reporter(settings, client, machine)
        if settings.resources.is_set:
            _require_extra()
            from scheduler.agent import enforcer
            from scheduler.agent.devices.preview import preview_devices
        if dry_run:
            reporter.warm_up(stopping)
            preview = reporter.preview()
            if settings.resources.is_set:
                preview["host"]["warnings"] = enforcer.foreseen_warnings(settings)
                preview["devices"] = preview_devices(settings, machine)
                preview["cpusets"] = enforcer.preview(settings, machine, stopping)
            print_json(preview)
            return
        loops = [Loop("reporting", settings.interval_seconds, reporter.report)]
        if settings.resources.is_set:
            # First, so that a single round enforces even if the service is down.
            enforcement = cleanup.enter_context(enforcer.enforcing(settings, machine, client, stopping, once=once))
            loops[:0] = enforcement.loops
            reporter.warners += enforcement.warners
        if once:
            reporter.warm_up(stopping)
            for loop in loops:
                loop.step()
        else:
            run_loops(loops, stopping)


@agent.command()
@click.argument("resource", type=click.Choice(["cpu", "memory"]))
@_config_option
def plugin(resource: str, config: Path | None) -> None:
    """Run one of the resource manager's plugins as a process of its own."""
    _require_extra()
    from scheduler.agent.discovery import discover
    from scheduler.agent.enforcer import running_plugin
    from scheduler.agent.settings import load_agent_settings

    settings = load_agent_settings(config, os.environ, {})
    logging.basicConfig(level=logging.INFO, format="%(levelname)s %(message)s")
    machine = discover(Path(settings.sys_root), Path(settings.proc_root))
    with stop_in_good_order() as stopping, running_plugin(resource, settings, machine):
        stopping.wait()


@agent.command()
@click.argument("host")
@click.option("--delete", is_flag=True, help="Remove the host too, unless it has workloads.")
@with_client
def detach(client: Client, host: str, delete: bool, as_json: bool) -> None:
    """Stop expecting reports from a host's agent. Stop the agent first, or it attaches again."""
    if delete:
        client.delete("hosts", host)
    else:
        client.detach_agent(host)
    if as_json:
        print_json({"id": host, "deleted": delete})
    else:
        print_lines(f"Deleted {host}." if delete else f"{host} no longer has an agent.")


def _require_extra() -> None:
    try:
        import google.protobuf  # noqa: F401
        import grpc  # noqa: F401
    except ImportError:
        raise InvalidError({"resources": "gRPC is missing; in a checkout, pip install '.[agent]'"}) from None
