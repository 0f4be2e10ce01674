"""Times as users see them, in ISO 8601, and as the arithmetic has them, in milliseconds since 1970."""

import re
from datetime import UTC, datetime, timedelta

NEVER_MS = 2**62
"""Later than any time."""

_EPOCH = datetime.fromtimestamp(0, UTC)
# `fromisoformat` takes any one character between the date and the time.
_TIME_OF_DAY = re.compile(r"\d{4}-?(?:\d\d-?\d\d|W\d\d-?\d).([0-9:]+[.,]?)")
_MS_BY_DIGITS = {0: 86_400_000, 2: 3_600_000, 4: 60_000, 6: 1000}


def iso_time(at_ms: int) -> str:
    return (_EPOCH + timedelta(milliseconds=at_ms)).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def tell_time(at_ms: int) -> str:
    """To the second, for a sentence."""
    return f"{iso_time(at_ms)[:19]}Z"


def ms_of(text: str) -> int:
    """A time without an offset is UTC."""
    moment = datetime.fromisoformat(text)
    return round(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() * 1000)


def zoned_ms_of(text: str) -> int:
    """Raises `ValueError` for a time without an offset, for callers to whom a wrong guess would do harm."""
    if not datetime.fromisoformat(text).tzinfo:
        raise ValueError(text)
    return ms_of(text)


def last_ms_of(text: str) -> int:
    """The end of the day, hour, minute or second that the text names, since "until 10:30" includes 10:30:20."""
    stated = _TIME_OF_DAY.match(text)
    return ms_of(text) + _MS_BY_DIGITS.get(len(stated[1].replace(":", "")) if stated else 0, 1) - 1
