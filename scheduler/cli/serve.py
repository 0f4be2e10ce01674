"""`scheduler serve`."""

import fcntl
import os
import shlex
import shutil
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import click

from scheduler.cli.importing import read_files, with_import_options
from scheduler.cli.options import config_option, database_option
from scheduler.cli.parsers import FILE_NAME
from scheduler.importers.options import Options
from scheduler.model.errors import InvalidError


@click.command()
@click.option("--demo", is_flag=True, help="Load an example region into a throw-away ledger.")
@click.option("--preview", is_flag=True, help="Load FILE..., which is what `apply` takes, into a throw-away ledger.")
@click.argument("paths", type=FILE_NAME, metavar="[FILE]...", nargs=-1)
@database_option
@click.option("--bind", metavar="HOST:PORT", help="Beyond loopback it needs tokens.  [default: 127.0.0.1:8897]")
@click.option("--workers", metavar="N", help="Worker processes.  [default: 2]")
@config_option(help="A TOML file of settings.")
@with_import_options
def serve(
    demo: bool, preview: bool, paths: Sequence[str], importing: Options, config: Path | None, **flags: Any
) -> None:
    """Run the service in the foreground."""
    import msgspec

    from scheduler.adapters.kubernetes.adapter import check_settings
    from scheduler.adapters.prometheus.adapter import check_prometheus_settings
    from scheduler.cli.preview import load_preview, settings_for
    from scheduler.config.settings import Settings, load_settings
    from scheduler.managers.scheduler import SchedulerManager
    from scheduler.runtime.server import Server, listen, url_of
    from scheduler.store.schema import prepare_schema

    settings = load_settings(config, os.environ, flags)
    if preview != bool(paths) or (importing != Options() and not preview):
        raise click.UsageError("--preview needs a FILE" if preview else "files and their options need --preview")
    if demo and preview:
        raise click.UsageError("give either --demo or --preview")
    scratch = "demo" if demo else "preview" if preview else None
    if scratch and flags["database"]:
        raise InvalidError({"--database": f"cannot be used with --{scratch}, whose ledger is thrown away"})
    check_prometheus_settings(settings.prometheus)
    listener = listen(settings.bind, is_guarded=settings.is_guarded)
    url = url_of(listener, settings.tls)
    with ExitStack() as cleanup:
        if scratch:
            directory = cleanup.enter_context(_scratch_directory(scratch))
            settings = msgspec.structs.replace(settings, database=str(directory / f"{scratch}.db"))
        if reading := read_files(paths, importing) if preview else None:
            settings = settings_for(reading.document, settings)
        manager, findings, add_jobs = SchedulerManager(settings), [], None
        try:
            check_settings(manager.policies, settings.kubernetes)
            prepare_schema(manager.database)
            if scratch:
                manager.start()
            if demo:
                from scheduler.demo import keep_advancing, load_demo

                load_demo(manager)
                add_jobs = keep_advancing
            if reading:
                findings = load_preview(manager, reading.document, url)
                if reading.has_gaps:
                    findings.append("Some workloads could not be counted, so the real fleet is fuller than this.")
            # Otherwise every worker would inherit it.
            del reading
        finally:
            manager.stop()
        ledger = (
            f"a {'demo region' if demo else 'preview'}, gone when you stop it" if scratch else manager.database.name
        )
        flag = "" if url == f"http://{Settings().bind}" else f" --url {shlex.quote(url)}"
        suggestion = f"{_program()} {'explain warehouse' if demo else 'hosts'}{flag}"
        metrics = cleanup.enter_context(_scratch_directory("metrics"))
        greeting = "\n".join([f"Serving {url} ({ledger})", f"Open that in a browser, or try: {suggestion}", *findings])
        Server(settings, listener, lambda: click.echo(greeting), metrics_directory=metrics, add_jobs=add_jobs).run()


@contextmanager
def _scratch_directory(purpose: str) -> Iterator[Path]:
    owner, directory = os.getpid(), Path(tempfile.mkdtemp(prefix=f"scheduler-{purpose}-"))
    descriptor = os.open(directory, os.O_RDONLY)
    try:
        # systemd-tmpfiles removes old files from /tmp, but none under a directory that is locked.
        with suppress(OSError):
            fcntl.flock(descriptor, fcntl.LOCK_SH)
        yield directory
    finally:
        os.close(descriptor)
        # Workers are forked inside this block, and leave through it too.
        if os.getpid() == owner:
            shutil.rmtree(directory, ignore_errors=True)


def _program() -> str:
    """The command as the user can type it from where they are."""
    script = Path(__file__).parents[2] / "bin" / "scheduler"
    if Path(sys.argv[0]).name != "__main__.py" or not script.exists():
        return "scheduler"
    return shlex.quote(str(script.relative_to(Path.cwd()) if script.parent.parent == Path.cwd() else script))
