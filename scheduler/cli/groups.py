"""Commands that have subcommands."""

from collections.abc import Iterable

import click


class Group(click.Group):
    """Lists its subcommands in the order of their definition, each with its whole first sentence."""

    # Click then gives nested groups this class too.
    group_class = type

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        self.write_section("Commands", self.list_commands(ctx), ctx, formatter)

    def write_section(
        self, title: str, names: Iterable[str], ctx: click.Context, formatter: click.HelpFormatter
    ) -> None:
        commands = ((name, self.get_command(ctx, name)) for name in names)
        with formatter.section(title):
            formatter.write_dl(
                [(name, each.get_short_help_str(limit=200)) for name, each in commands if each and not each.hidden]
            )
