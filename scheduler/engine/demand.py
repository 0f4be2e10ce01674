"""Learns the mix of sizes that requests with devices ask for."""

from collections import Counter

from scheduler.engine.fleet import Fleet
from scheduler.model.books import Change
from scheduler.model.demand import MIX_ID, Ask, Mix, Recent
from scheduler.model.request import PlacementRequest

_LONGEST_EPOCH_REQUESTS = 256
_MAX_ASKS = 256


def teaches(request: PlacementRequest) -> bool:
    """Lets the service spare all other requests the reading of `Recent`."""
    return any(entry.devices for entry in request.workloads)


def learn(fleet: Fleet, recent: Recent, request: PlacementRequest) -> tuple[Recent, list[Change]]:
    """Call it after each request that is no dry run, and apply the changes."""
    if not teaches(request):
        return recent, []
    counts = Counter(dict(recent.asks))
    for entry in request.workloads:
        if entry.devices:
            counts[Ask(cpus=entry.cpus, memory_mib=entry.memory_mib, device=entry.devices[0])] += entry.count
    requests, known = recent.requests + 1, fleet.mix or Mix()
    if requests < min(known.requests, _LONGEST_EPOCH_REQUESTS):
        return Recent(requests=requests, asks=tuple(counts.most_common(_MAX_ASKS))), []
    counts.update(dict(known.asks))
    mix = Mix(requests=known.requests + requests, asks=tuple(counts.most_common(_MAX_ASKS)))
    return Recent(), [Change("mixes", MIX_ID, fleet.mix, mix)]
