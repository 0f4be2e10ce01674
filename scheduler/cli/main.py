"""The `scheduler` command: finds the subcommand, and turns every failure into one line and a status."""

import io
import os
import sys
from importlib import import_module
from keyword import iskeyword
from typing import NoReturn

import click

from scheduler import __version__
from scheduler.cli.groups import Group
from scheduler.cli.output import printable
from scheduler.model.errors import InvalidError, SchedulerError
from scheduler.model.values.credentials import without_credentials
from scheduler.model.values.suggestions import nearest

# Each command, with the module of this package that defines it under that name, by its heading in `--help`.
_SECTIONS = {
    "Start here": {"serve": "serve", "status": "status"},
    "Inventory": {
        "import": "importing",
        "apply": "apply",
        "export": "export",
        "hosts": "hosts",
        "list": "listing",
        "sources": "sources",
        "agent": "agent",
    },
    "Placing": {
        "place": "placements",
        "confirm": "reservations",
        "extend": "reservations",
        "release": "reservations",
        "queue": "queue",
    },
    "What happened": {"history": "history", "explain": "history", "replay": "history", "events": "events"},
    "Maintenance and planning": {
        "cordon": "hosts",
        "uncordon": "hosts",
        "plan": "plan",
        "rollout": "rollout",
        "recommend": "recommend",
    },
    "Tools": {
        "db": "ledger",
        "check": "ledger",
        "simulate": "simulate",
        "bench": "bench",
        "cloudpods": "cloudpods",
        "completion": "completion",
    },
}
COMMANDS = {name: module for section in _SECTIONS.values() for name, module in section.items()}
_INTERRUPTED = 130


class _Commands(Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, name: str) -> click.Command | None:
        if name not in COMMANDS:
            return None
        module = import_module(f"scheduler.cli.{COMMANDS[name]}")
        command: click.Command = getattr(module, f"{name}_" if iskeyword(name) else name)
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, names in _SECTIONS.items():
            self.write_section(title, names, ctx, formatter)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(__version__, message="scheduler %(version)s")
def _scheduler() -> None:
    """Decides where workloads run, and keeps a ledger of what it has reserved."""


def main(arguments: list[str] | None = None) -> NoReturn:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        sys.exit(_scheduler.main(arguments, "scheduler", standalone_mode=False) or 0)
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        sys.exit(2)
    except (click.NoSuchCommand, click.NoSuchOption) as error:
        _fail(_about_unknown(error), 2)
    except click.ClickException as error:
        message = " ".join(line.strip() for line in error.format_message().splitlines())
        _fail(message[0].lower() + message[1:], error.exit_code)
    except SchedulerError as error:
        _fail(error.message, 2 if isinstance(error, InvalidError) else 1)
    except (click.Abort, KeyboardInterrupt):
        sys.exit(_INTERRUPTED)
    except OSError as error:
        _discard_unwritable_output()
        _fail(": ".join(str(part) for part in (error.filename, error.strerror or error) if part), 1)


def _about_unknown(error: click.NoSuchCommand | click.NoSuchOption) -> str:
    """Click's own suggestions count a flag's dashes as likeness, and so offer `--format` for `--port`."""
    assert error.ctx
    command, advice = error.ctx.command, f"see `{error.ctx.command_path} --help`"
    if isinstance(error, click.NoSuchCommand):
        assert isinstance(command, click.Group)
        noun, name, dashes, known = "command", error.command_name, "", command.list_commands(error.ctx)
    else:
        flags = (flag for each in command.get_params(error.ctx) for flag in (*each.opts, *each.secondary_opts))
        noun, name, dashes, known = "flag", error.option_name, "--", [flag[2:] for flag in flags if flag[:2] == "--"]
        if isinstance(command, click.Group):
            advice = f"give it after the command, as in `{error.ctx.command_path} COMMAND {name}`"
    near = nearest(name.lstrip("-"), known)
    return f"there is no {noun} {name!r}; {f'did you mean {dashes + near!r}?' if near else advice}"


def _fail(message: str, status: int) -> NoReturn:
    # A database's URL that was typed in the wrong place would appear in the error message.
    click.echo(f"error: {printable(without_credentials(message))}", err=True)
    sys.exit(status)


def _discard_unwritable_output() -> None:
    """Otherwise Python would retry the failed write at exit, and report a second error."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
