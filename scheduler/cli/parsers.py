"""The values of flags. Click reports a ValueError under the flag's name."""

import re
from collections.abc import Callable
from datetime import UTC, datetime, timedelta

import click

from scheduler.cli.output import print_note
from scheduler.model.values.times import last_ms_of, ms_of
from scheduler.model.values.units import format_mib, parse_mib

FILE_NAME = click.Path(readable=False)
"""Has the shell complete a file's name, and leaves it to the command to say what is wrong with the file."""

_SECONDS_PER_UNIT = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}
_NUMBER = r"[0-9]{1,12}(?:\.[0-9]+)?|\.[0-9]+"
_SPAN = re.compile(rf"({_NUMBER})([smhdw])")


def parse_amount(text: str) -> float:
    if not re.fullmatch(_NUMBER, text):
        raise ValueError(f"{text!r} is not a number such as 4 or 0.5")
    return int(text) if text.isdigit() else float(text)


def parse_count(text: str | int) -> int:
    if not re.fullmatch("[0-9]{1,12}", str(text)):
        raise ValueError(f"{text!r} is not a whole number from 0")
    return int(text)


def parse_size(text: str) -> int:
    """MiB. A small number without a unit gets a note, because people who type 16 mostly mean GiB."""
    number, context = text.strip(), click.get_current_context(silent=True)
    is_bare = re.fullmatch(_NUMBER, number) and 0 < float(number) < 1024
    if is_bare and float(number) % 1:
        raise ValueError(f"{text!r} needs a unit, as in {number}GiB")
    mib = parse_mib(text)
    # The shell's completion parses the flags too, and must print nothing.
    if is_bare and context and not context.resilient_parsing:
        print_note(f"{number} has no unit, so it is {format_mib(mib)}. For gibibytes, write {number}GiB.")
    return mib


def parse_seconds(text: str) -> float:
    """`90`, `10m` or `1h30m`."""
    if re.fullmatch(_NUMBER, text):
        return parse_amount(text)
    if not text or _SPAN.sub("", text):
        raise ValueError(f"{text!r} is not a length of time such as 90s, 10m or 1h30m")
    return sum(parse_amount(number) * _SECONDS_PER_UNIT[unit] for number, unit in _SPAN.findall(text))


def parse_moment(text: str, to_ms: Callable[[str], int] = ms_of) -> datetime:
    """`2h` for two hours ago, or ISO 8601, which is UTC unless it says otherwise."""
    try:
        if _SPAN.match(text):
            return datetime.now(UTC) - timedelta(seconds=parse_seconds(text))
        return datetime.fromtimestamp(to_ms(text) / 1000, UTC)
    except (ValueError, OverflowError):
        raise ValueError(f"{text!r} is neither an age such as 2h nor a time such as 2026-01-05T10:30Z") from None


def parse_last_moment(text: str) -> datetime:
    return parse_moment(text, last_ms_of)
