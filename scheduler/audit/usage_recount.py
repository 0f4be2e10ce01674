"""Audits the usage histories: each row must decode, and each container's totals must be the sum of its slices."""

from collections.abc import Iterator
from itertools import groupby
from operator import itemgetter

import msgspec

from scheduler.model.audit import Finding
from scheduler.model.usage import Histograms, Profile, Slice
from scheduler.store.queries import raw
from scheduler.store.queries.usage import id_of
from scheduler.store.transaction import Transaction
from scheduler.telemetry.advice.histogram import merged


def usage_findings(transaction: Transaction) -> Iterator[Finding]:
    # Keep only a digest for each container, since all the histograms together may not fit in memory.
    sums: dict[str, int | None] = {}
    for id, rows in groupby(raw.rows(transaction, "usage_slices"), itemgetter(0)):
        try:
            sums[id] = _digest(merged(msgspec.json.decode(row.body, type=Slice).histograms for row in rows))
        except ValueError as error:
            sums[id] = None
            yield Finding("unreadable", "usage_slices", id, str(error))
    for id, _, _, body, totals in raw.rows(transaction, "usage_profiles"):
        of_slices = sums.pop(id, _digest({}))
        try:
            key = msgspec.json.decode(body, type=Profile).key
            of_totals = _digest(msgspec.json.decode(totals, type=Histograms))
        except ValueError as error:
            yield Finding("unreadable", "usage_profiles", id, str(error))
            continue
        if id != id_of(key):
            yield Finding("unreadable", "usage_profiles", id, f"{'/'.join(key)} is stored under another's id")
        elif of_slices not in (None, of_totals):
            yield Finding("unreadable", "usage_profiles", id, f"{'/'.join(key)}: totals are not the sum of the slices")
    yield from (Finding("dangling", "usage_slices", id, "there is no such row in usage_profiles") for id in sums)


def _digest(histograms: Histograms) -> int:
    return hash(frozenset((series, *bin) for series, histogram in histograms.items() for bin in histogram.items()))
