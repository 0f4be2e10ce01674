"""A CSV file as spreadsheets and people save it."""

import csv
import io
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import islice
from typing import NamedTuple

from scheduler.files.row import Row
from scheduler.files.text import TextFile
from scheduler.model.hints import did_you_mean
from scheduler.model.units import plural

_DELIMITERS = ",;\t|"
_ROWS_TO_SEARCH = 30
_TOTAL = re.compile(r"(grand |sub)?totals?:?|sum", re.IGNORECASE)


class Header(NamedTuple):
    line: int
    delimiter: str
    columns: list[str]


def find_header(file: TextFile, known: Collection[str]) -> Header | None:
    """The row near the top that, split at the right delimiter, names the most columns."""
    lines = islice(filter(lambda each: each[1].strip(), enumerate(io.StringIO(file.text), 1)), _ROWS_TO_SEARCH)
    headers = [
        Header(number, delimiter, [_column_name(cell) for cell in line[:10_000].split(delimiter)])
        for number, line in lines
        for delimiter in _DELIMITERS
    ]
    best = max(headers, key=lambda header: len(set(header.columns) & set(known)))
    return best if len(set(best.columns) & set(known)) > 1 else None


def read_rows(file: TextFile, header: Header, *, known: Collection[str], required: Sequence[str]) -> list[Row]:
    """The first required column names a row, and no two rows may have the same name."""
    _check_columns(file, header, known, required)
    records = list(_records_below(file, header, len(required)))
    if not records:
        raise file.error("has no rows below its header")
    # A delimiter at the end of every row is a habit. In some rows only, it shows that cells have shifted.
    widths = {len(cells) for _, cells in records}
    width = max(*widths, len(header.columns)) if len(widths) == 1 else len(header.columns)
    rows = [Row(file, line, _named(file, header, line, cells, width), header.delimiter) for line, cells in records]

    key, line_of = required[0], dict[str, int]()
    for row in rows:
        for column in required:
            if column not in row.cells:
                raise row.error(column, "is empty")
        if (first := line_of.setdefault(row.cells[key], row.line)) != row.line:
            raise row.error(key, f"{row.cells[key]!r} is also on line {first}")
        if row.cells[key].startswith("#"):
            raise row.error(key, f"{row.cells[key]!r} may be commented out; remove the row or the '#'")
    if len(rows) > 1 and _TOTAL.fullmatch(rows[-1].cells[key]):
        raise file.error("looks like a row of totals; remove it", rows[-1].line)
    return rows


def _column_name(cell: str) -> str:
    """`Memory (MiB)` is `memory_mib`."""
    return re.sub(r"[\s_()\-]+", "_", cell.strip().strip("\ufeff#\"'").lower()).strip("_")


def _check_columns(file: TextFile, header: Header, known: Collection[str], required: Sequence[str]) -> None:
    for column in filter(None, header.columns):
        if column not in known:
            hint = did_you_mean(column, known) or f"; the columns are {', '.join(known)}"
            raise file.error(f"unknown column {column!r}{hint}", header.line)
        if header.columns.count(column) > 1:
            raise file.error(f"the column {column!r} appears twice", header.line)
    for column in required:
        if column not in header.columns:
            raise file.error(f"the column {column!r} is missing", header.line)


def _records_below(file: TextFile, header: Header, least_cells: int) -> Iterator[tuple[int, list[str]]]:
    """Each row of data with its first line. Titles, comments, blank rows and repeated headers are left out."""
    lines = file.text.split("\n")
    for number, title in enumerate(lines[: header.line - 1], 1):
        filled = [cell for cell in title.split(header.delimiter) if cell.strip('" ')]
        if len(filled) >= least_cells and any(re.fullmatch(r'[" ]*[0-9.]+[" ]*', cell) for cell in filled):
            raise file.error(f"looks like data, but stands above the header on line {header.line}", number)

    body = (f"{line}\n" for line in lines[header.line :])
    reader = csv.reader(body, delimiter=header.delimiter, skipinitialspace=True)
    number = header.line + 1
    try:
        for record in reader:
            if any("\n" in cell and header.delimiter in cell for cell in record):
                raise file.error("a quotation mark is not closed on its line", number)
            cells = [cell.strip().strip("\ufeff\u200b") for cell in record]
            is_comment = bool(cells) and cells[0].startswith("#") and not any(map(str.isdigit, cells))
            if any(cells) and not is_comment and not _repeats(header, cells):
                yield number, cells
            number = header.line + reader.line_num + 1
    except csv.Error:
        raise file.error("a cell is too long; is a quotation mark not closed?", number) from None


def _repeats(header: Header, cells: Sequence[str]) -> bool:
    return all(_column_name(cell) == column for cell, column in zip(cells, header.columns, strict=False))


def _named(file: TextFile, header: Header, line: int, cells: Sequence[str], width: int) -> Mapping[str, str]:
    """The cells that hold something, by column."""
    named = len(header.columns)
    while not header.columns[named - 1]:
        named -= 1
    if not named <= len(cells) <= width or any(cells[len(header.columns) :]):
        advice = f"; quote a value that holds {header.delimiter!r}" if len(cells) > named else ""
        raise file.error(f"has {plural(len(cells), 'cell')}, but the header has {named}{advice}", line)
    for position, (column, cell) in enumerate(zip(header.columns, cells, strict=False), 1):
        if cell and not column:
            raise file.error(f"{cell!r} stands in column {position}, which has no name", line)
    return {column: cell for column, cell in zip(header.columns, cells, strict=False) if cell}
