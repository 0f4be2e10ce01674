"""`scheduler bench`."""

import click

from scheduler.cli.bench_load import load
from scheduler.cli.bench_pods import pods
from scheduler.cli.groups import Group


@click.group(cls=Group, commands=[load, pods])
def bench() -> None:
    """Measure the service, or a Kubernetes cluster."""
