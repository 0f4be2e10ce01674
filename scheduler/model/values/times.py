"""Times as users see them, in ISO 8601, and as the arithmetic has them, in milliseconds since 1970."""

from datetime import UTC, datetime, timedelta

NEVER_MS = 2**62
"""Later than any time."""

_EPOCH = datetime.fromtimestamp(0, UTC)


def iso_time(at_ms: int) -> str:
    return (_EPOCH + timedelta(milliseconds=at_ms)).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def ms_of(text: str) -> int:
    """A time without an offset is UTC."""
    moment = datetime.fromisoformat(text)
    return round(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() * 1000)


def zoned_ms_of(text: str) -> int:
    """Raises `ValueError` for a time without an offset, for callers to whom a wrong guess would do harm."""
    if not datetime.fromisoformat(text).tzinfo:
        raise ValueError(text)
    return ms_of(text)
