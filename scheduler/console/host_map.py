"""A square for each host, coloured by how full it is."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple
from urllib.parse import quote

import numpy as np

from scheduler.console.formats import percent
from scheduler.engine.views.overview import Gauge, Overview, ZoneOverview

# More squares would be unreadable, and would make the page megabytes long.
_MOST_SQUARES = 6000
_SHADES = 5


class Square(NamedTuple):
    path_part: str
    shade: str
    label: str
    percent: str


class ZoneMap(NamedTuple):
    zone: ZoneOverview
    squares: Sequence[Square]
    hosts_per_square: int


def zone_maps(overview: Overview, gauge: Gauge, names: Mapping[str, str]) -> list[ZoneMap]:
    """In a very large fleet, a square shows the fullest of several hosts."""
    step, shares = math.ceil(len(overview.host_ids) / _MOST_SQUARES), overview.fullness[gauge]
    urgency = np.nan_to_num(shares, nan=-1) + overview.is_overcommitted
    columns = overview.host_ids, shares.tolist(), overview.is_open.tolist(), overview.is_overcommitted.tolist()
    maps = []
    for zone in overview.zones:
        runs = np.pad(zone.rows, (0, -len(zone.rows) % step), mode="edge").reshape(-1, step)
        shown = runs[np.arange(len(runs)), urgency[runs].argmax(axis=1)].tolist()
        maps.append(ZoneMap(zone, [_square(names, *(column[row] for column in columns)) for row in shown], step))
    return maps


def _square(names: Mapping[str, str], id: str, share: float, is_open: bool, is_overcommitted: bool) -> Square:
    if math.isnan(share):
        shade, words = "unknown", ["no figure"]
    else:
        shade, words = f"shade-{min(math.ceil(share * _SHADES), _SHADES)}", [percent(share)]
    if is_overcommitted:
        shade, words = "over", [*words, "overcommitted"]
    if not is_open:
        shade, words = f"{shade} shut", [*words, "closed"]
    return Square(
        quote(id, safe=""),
        shade,
        f"{names.get(id, id)}: {', '.join(words)}",
        words[0].removesuffix("%") if is_open and not math.isnan(share) else "",
    )
