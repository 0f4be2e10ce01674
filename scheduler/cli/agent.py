"""`scheduler agent`."""

import logging
import os
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import click

from scheduler.cli.output import print_json
from scheduler.cli.signals import stop_in_good_order


@click.group()
def agent() -> None:
    """The agent that runs on each host."""


@agent.command()
@click.option("--url", metavar="URL", envvar="SCHEDULER_URL", show_envvar=True, help="The service.")
@click.option("--token", metavar="TOKEN", envvar="SCHEDULER_TOKEN", show_envvar=True, help="This host's own.")
@click.option("--ca-file", metavar="FILE", envvar="SCHEDULER_CA_FILE", help="The authority to trust for an https URL.")
@click.option("--host-id", metavar="ID", help="By default the host's name, in lower case.")
@click.option(
    "--config", type=click.Path(path_type=Path), envvar="SCHEDULER_AGENT_CONFIG", help="A TOML file of settings."
)
@click.option("--dry-run", is_flag=True, help="Print what one round would send and write, and change nothing.")
@click.option("--once", is_flag=True, help="Make one round, and fail if it does.")
def run(config: Path | None, dry_run: bool, once: bool, **flags: Any) -> None:
    """Register this host, keep it online and report its load."""
    from scheduler.agent.discovery import discover
    from scheduler.agent.loops import Loop, run_loops
    from scheduler.agent.settings import load_agent_settings
    from scheduler.client import Client

    settings = load_agent_settings(config, os.environ, flags)
    logging.basicConfig(level=logging.INFO, format="%(levelname)s %(message)s")
    machine = discover(Path(settings.sys_root), Path(settings.proc_root))
    with stop_in_good_order() as stopping, ExitStack() as cleanup:
        client = cleanup.enter_context(Client(settings.url, settings.token, ca_file=settings.ca_file or None))
        host = {"cpus": len(machine.cpus), "memory_mib": machine.memory_mib}

        def report() -> None:
            if dry_run:
                print_json(host)
            else:
                client.put("hosts", settings.host_id, host)

        loops = [Loop("reporting", settings.interval_seconds, report)]
        if once or dry_run:
            for loop in loops:
                loop.step()
        else:
            run_loops(loops, stopping)
