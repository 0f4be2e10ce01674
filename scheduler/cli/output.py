"""All that commands print. Users' text stays text: neither markup nor escapes in it have any effect."""

import json
import re
import sys
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager

import click

# Control characters, line separators, and the marks that make a terminal reorder a line.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
# Rich takes about a second to lay out this many rows.
_MOST_RICH_ROWS = 1000


def printable(text: str) -> str:
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


def print_lines(*lines: str) -> None:
    click.echo("\n".join(map(printable, lines)))


def print_note(line: str) -> None:
    """On stderr, so that a table that is piped holds only its rows."""
    click.echo(printable(line), err=True)


def print_json(document: object) -> None:
    import msgspec

    # The standard encoder escapes all but ASCII, and is slow only when it indents.
    click.echo(msgspec.json.format(json.dumps(document), indent=2))


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]], *, right: Collection[str] = ()) -> None:
    """No cell is ever cut short and no id split. In a pipe, each row is one line."""
    cells = [["-" if cell in (None, "") else printable(str(cell)) for cell in row] for row in rows]
    if not (sys.stdout.isatty() and len(cells) <= _MOST_RICH_ROWS and _print_fitted(headings, cells, right)):
        _print_padded(headings, cells, right)


def print_records(records: Sequence[Mapping[str, object]], *, right: Collection[str] = ()) -> None:
    """A table of rows given by heading, without the columns that are empty in all of them."""
    headings = dict.fromkeys(heading for record in records for heading in record)
    filled = [heading for heading in headings if any(record.get(heading) not in (None, "") for record in records)]
    if filled:
        print_table(filled, ([record.get(heading) for heading in filled] for record in records), right=right)


@contextmanager
def progress(description: str, total: int | None = None) -> Iterator[Callable[[], None]]:
    """A bar on stderr, if that is a terminal. Yields the function that counts one step."""
    if not sys.stderr.isatty():
        yield lambda: None
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(description, total=total)
        yield lambda: bar.advance(task)


def _print_fitted(headings: Sequence[str], cells: Sequence[Sequence[str]], right: Collection[str]) -> bool:
    """Fits the terminal by wrapping the headings and the last column. False if that is not enough."""
    from rich import box
    from rich.cells import cell_len
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    console, columns = Console(), list(zip(headings, *cells, strict=True))
    widths = [max(map(cell_len, [*heading.split(), *column]), default=0) for heading, *column in columns]
    widths[-1] = max(map(cell_len, " ".join(columns[-1]).split()))
    spare = console.width - sum(widths) - (len(widths) - 1)
    if spare < 0:
        return False
    gap = 1 if spare >= len(widths) else 0
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, gap, 0, 0))
    for heading, width in zip(headings, [*widths[:-1], None], strict=True):
        table.add_column(Text(heading), justify="right" if heading in right else "left", width=width, overflow="fold")
    for row in cells:
        table.add_row(*map(Text, row))
    console.print(table)
    return True


def _print_padded(headings: Sequence[str], cells: Sequence[Sequence[str]], right: Collection[str]) -> None:
    from rich.cells import cell_len

    widths = [max(map(cell_len, column)) for column in zip(headings, *cells, strict=True)]

    def padded(cell: str, heading: str, width: int) -> str:
        padding = " " * (width - cell_len(cell))
        return padding + cell if heading in right else cell + padding

    print_lines(*("  ".join(map(padded, row, headings, widths)).rstrip() for row in (headings, *cells)))
