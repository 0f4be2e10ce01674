"""A source of inventory that can lie: the stand-in for a Cloudpods region, whose hosts are each filled by one guest."""

from contextlib import contextmanager

from benchmarks.chaos.region import GUESTS
from tests.support.waiting import eventually

_LIE_LASTS_READINGS = 3
# Too few to be a mass removal, which is held for another reason.
_NEWEST_GUESTS = sorted(GUESTS)[-3:]


def fill(region):
    for guest, host in GUESTS.items():
        region.host(host, wires=(), storage_mib=None, mem_size=16_384)
        region.guest(guest, host, vmem_size=16_384)


def _all_empty(collection, row):
    return False


def _no_guests(collection, row):
    return collection != "servers"


def _stale(collection, row):
    return row.get("id") not in _NEWEST_GUESTS


LIES = (_no_guests, _stale, _all_empty)
"""Each says which rows the lists still show. A row that is asked for by its id is always there."""


@contextmanager
def lying(region, is_shown):
    """Is entered once the service has read the false lists, often enough for a second reading to agree."""
    matching, readings = region.matching, []

    def count(request):
        if request.path == "/zones":
            readings.append(request)

    region.matching = lambda collection, query: [
        row for row in matching(collection, query) if is_shown(collection, row)
    ]
    region.intercept = count
    try:
        eventually(lambda: len(readings) >= _LIE_LASTS_READINGS)
        yield
    finally:
        region.matching = matching
        region.requests.clear()
