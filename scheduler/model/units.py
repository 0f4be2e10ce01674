"""Users count in cores and shares; the arithmetic is done in whole thousandths of them."""

import re
from decimal import Decimal

Amount = int | float
"""A decimal in steps of a thousandth. Whole amounts are ints, so that JSON shows them without a fraction."""

_MIB_PER_UNIT = {"": 1, "m": 1, "g": 1024, "t": 1024**2, "p": 1024**3}
_SIZE = re.compile(r"([0-9]{1,18}(?:\.[0-9]{1,18})?)\s*(?:([mgtp])(?:ib?|b)?)?", re.IGNORECASE | re.ASCII)


def to_milli(amount: Amount) -> int:
    return round(amount * 1000)


def from_milli(milli: int) -> Amount:
    return milli / 1000 if milli % 1000 else milli // 1000


def parse_mib(text: str) -> int:
    """`512`, `16GiB` or `1.5T` in MiB. GB is read as GiB, as people mean it of memory."""
    match = _SIZE.fullmatch(text.strip())
    if not match:
        raise ValueError(f"{text!r} is not a size such as 512MiB, 16GiB or 1.5TiB")
    mib = Decimal(match[1]) * _MIB_PER_UNIT[(match[2] or "").lower()]
    if mib != int(mib):
        raise ValueError(f"{text!r} is not a whole number of MiB")
    return int(mib)


def format_mib(mib: Amount) -> str:
    """The largest unit that shows the size exactly, so that two different sizes never look alike."""
    for unit, size in (("TiB", 1024**2), ("GiB", 1024)):
        if abs(mib) >= size and mib * 4 % size == 0:
            return f"{mib / size:.12g} {unit}"
    return f"{mib:,} MiB"


def plural(count: Amount, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
