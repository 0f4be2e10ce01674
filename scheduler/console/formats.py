"""Amounts and times as people read them."""

import json
import time
from collections.abc import Callable
from datetime import UTC, datetime
from itertools import pairwise
from typing import Any

import msgspec

from scheduler.model.values.units import Amount, format_mib, plural

_SIZES = (("PiB", 1024**3), ("TiB", 1024**2), ("GiB", 1024))
_SPANS = (("d", 86_400), ("h", 3600), ("min", 60))


def number(amount: Amount) -> str:
    return f"{amount:,.3f}".rstrip("0").removesuffix(".")


def thousandths(milli: Amount) -> str:
    """Cores or devices."""
    return number(milli / 1000)


def size(mib: Amount) -> str:
    """At most a hundredth too low, and never too high, so that what is shown as free does fit."""
    unit, factor = next((each for each in _SIZES if abs(mib) >= each[1]), ("MiB", 1))
    if unit == "TiB" and abs(mib) < 10 * factor and mib * 4 % factor:
        unit, factor = "GiB", 1024
    scale = 1 if abs(mib) >= 100 * factor else 10 if abs(mib) >= 10 * factor and mib * 4 % factor else 100
    return f"{number(mib * scale // factor / scale)} {unit}" if mib else "0"


def exact_size(mib: Amount) -> str:
    return format_mib(mib) if mib else "0"


def percent(share: float) -> str:
    """Nothing short of full reads as 100%, and nothing but empty as 0%."""
    whole = round(share * 100)
    return f"{min(max(whole, 1), 99) if 0 < share < 1 else whole:,}%"


def duration(seconds: float) -> str:
    unit, factor = next((each for each in _SPANS if seconds >= 2 * each[1]), ("s", 1))
    return f"{max(int(seconds / factor), 0):,} {unit}"


def fine_duration(seconds: float) -> str:
    """In two units, for a time that someone plans by: `duration` would show 2 h 59 min as 2 h."""
    for (unit, factor), (smaller, small_factor) in pairwise(_SPANS):
        if seconds >= factor:
            whole, rest = divmod(round(seconds / small_factor), factor // small_factor)
            return f"{whole:,} {unit} {rest} {smaller}" if rest else f"{whole:,} {unit}"
    return duration(seconds)


def ago(at_ms: int) -> str:
    seconds = time.time() - at_ms / 1000
    return f"{duration(seconds)} ago" if seconds > -1 else f"in {duration(-seconds)}"


def moment(at_ms: int) -> str:
    return f"{datetime.fromtimestamp(at_ms // 1000, UTC):%Y-%m-%d %H:%M:%S} UTC"


def sentence(message: str) -> str:
    """From a message of the API. One that starts with a field's name keeps its case."""
    starts_with_field = message.partition(" ")[0].endswith(":")
    ending = "" if message.endswith((".", "?")) else "."
    return (message if starts_with_field else message[:1].upper() + message[1:]) + ending


def as_json(document: Any) -> str:
    return json.dumps(msgspec.to_builtins(document), indent=2, ensure_ascii=False)


FILTERS: dict[str, Callable[..., str]] = {
    each.__name__: each
    for each in (
        number,
        thousandths,
        size,
        exact_size,
        percent,
        duration,
        fine_duration,
        ago,
        moment,
        sentence,
        as_json,
        plural,
    )
}
