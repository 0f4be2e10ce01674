"""Options that several commands share, and what those options open: a client or the ledger."""

import os
from collections.abc import Callable, Mapping
from functools import partial, reduce, wraps
from pathlib import Path
from typing import Any

import click

from scheduler.cli.output import print_json
from scheduler.cli.parsers import parse_count
from scheduler.client import DEFAULT_URL, Client, ServiceError, UnreachableError
from scheduler.model.errors import InvalidError

Command = Callable[..., Any]
Decorator = Callable[[Command], Command]

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
config_option = partial(click.option, "--config", type=click.Path(path_type=Path), envvar="SCHEDULER_CONFIG")
database_option = click.option("--database", metavar="URL", help="The ledger.  [default: sqlite:///scheduler.db]")
url_option = partial(click.option, "--url", metavar="URL", envvar="SCHEDULER_URL", show_envvar=True)
token_option = partial(click.option, "--token", metavar="TOKEN", envvar="SCHEDULER_TOKEN", show_envvar=True)
ca_file_option = partial(
    click.option, "--ca-file", type=click.Path(exists=True, dir_okay=False), envvar="SCHEDULER_CA_FILE"
)
limit_option = partial(click.option, "--limit", type=parse_count, metavar="N", help="At most N; by default all.")
offset_option = partial(click.option, "--offset", type=parse_count, metavar="N", help="Skip the first N.")


def with_options(*options: Decorator) -> Decorator:
    """One decorator for several options, which `--help` lists in this order."""
    return lambda command: reduce(lambda inner, option: option(inner), reversed(options), command)


def stated_flags(flags: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in flags.items() if value not in (None, ())}


def with_client(command: Command, **client_options: Any) -> Command:
    """Adds --url, --token, --ca-file and --json. The command takes a client first, and `as_json` by keyword."""

    @url_option(help=f"The service; by default {DEFAULT_URL}.")
    @token_option(help="Who is calling.")
    @ca_file_option(show_envvar=True, help="The CA certificate for an https URL.")
    @json_option
    @wraps(command)
    def run(url: str | None, token: str | None, ca_file: str | None, **options: Any) -> None:
        with Client(DEFAULT_URL if url is None else url, token, ca_file=ca_file, **client_options) as client:
            try:
                command(client, **options)
            except ServiceError as error:
                if options["as_json"]:
                    print_json(error.body)
                if error.code == "unauthorized" and not token:
                    error.message = "a token is needed; give --token, or set SCHEDULER_TOKEN"
                raise
            except UnreachableError as error:
                error.message += _advice_on(error, is_default_url=url is None)
                raise
            except InvalidError as error:
                raise _naming_flags(error) from None

    return run


def _advice_on(error: UnreachableError, *, is_default_url: bool) -> str:
    if "CERTIFICATE_VERIFY_FAILED" in error.message:
        return "; the certificate must name that address, and come from the authority in --ca-file"
    if "WRONG_VERSION_NUMBER" in error.message:
        return "; it does not use TLS, so write http://"
    return "; start it with `scheduler serve`, or give --url" if is_default_url and not error.maybe_received else ""


def _naming_flags(error: InvalidError) -> InvalidError:
    """The service names a field, where the user gave a flag."""
    context = click.get_current_context()
    given = (each for each in context.command.params if isinstance(each, click.Option))
    flags = {each.name: each.opts[0] for each in given if context.params.get(each.name or "")}
    return InvalidError({flags.get(field, field): problem for field, problem in error.errors.items()})


def with_database_url(command: Command) -> Command:
    """Adds --database and --config, and passes the database URL that `serve` would derive from them."""

    @database_option
    @config_option(help="The service's settings.")
    @wraps(command)
    def run(database: str | None, config: Path | None, **options: Any) -> Any:
        from scheduler.config.settings import load_settings

        return command(load_settings(config, os.environ, {"database": database}).database, **options)

    return run
