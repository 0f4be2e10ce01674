"""Samples of containers' use come in, and recommended requests go out."""

from typing import Any

from scheduler.api.routing import Routes
from scheduler.api.schemas import replies
from scheduler.api.schemas import usage as schemas
from scheduler.api.schemas.queries import split_window
from scheduler.api.views import Document, timestamp
from scheduler.model.usage import BYTES_PER_MIB, Copies, Histogram, Histograms, UsageFilter, UsageKey
from scheduler.model.values.units import Amount, from_milli
from scheduler.telemetry.advice.histogram import bin_width
from scheduler.telemetry.advice.reclaim import Reclaimable
from scheduler.telemetry.advice.recommendation import limit_for
from scheduler.telemetry.usage import Advice, UsageManager

routes = Routes("Recommendations")


# For admins: an agent speaks for one host, and samples decide the size of pods on all of them.
@routes.add(
    "POST /v1/usage",
    "Add samples of what containers use",
    body=schemas.SamplesSchema(),
    example={"samples": [{"namespace": "shop", "workload": "web", "container": "app", "cpus": 0.3, "memory_mib": 410}]},
    replies={200: replies.UsageReceipt},
)
def add_samples(usage: UsageManager, body: dict[str, Any]) -> Document:
    return usage.record(body["samples"])._asdict()


@routes.add(
    "GET /v1/recommendations",
    "List what containers should ask for, and the capacity that would be freed",
    query=schemas.RecommendationQuery(),
    replies={200: replies.RecommendationPage},
)
def list_recommendations(usage: UsageManager, query: dict[str, Any]) -> Document:
    order = query.pop("order")
    filters, window = split_window(query)
    listed, total = usage.list_advice(UsageFilter(**filters), window, order)
    return {"items": list(map(_advice, listed.items)), "total": listed.total} | totals(usage, total)


@routes.add(
    "GET /v1/recommendations/<namespace>/<workload>/<container>",
    "Show one container's recommendation with its histograms",
    replies={200: replies.HistogramsReply},
)
def show(usage: UsageManager, **names: str) -> Document:
    return advice_with_histograms(*usage.get(UsageKey(**names)))


def totals(usage: UsageManager, reclaimable: Reclaimable) -> Document:
    return _reclaimable(reclaimable) | {"buffer_percent": usage.buffer_percent}


def advice_with_histograms(advice: Advice, histograms: Histograms) -> Document:
    return _advice(advice) | {
        "ordinary": _history(histograms.get("cpu", {}), histograms.get("memory", {})),
        "measured": _history(histograms.get("measured_cpu", {}), histograms.get("measured_memory", {})),
    }


def _advice(advice: Advice) -> Document:
    profile, advised = advice.profile, advice.advised
    asked = profile.census.copies[0] if profile.census else Copies(count=0)
    return {
        **profile.key._asdict(),
        "cpus": _cores(advised.millicores),
        "memory_mib": _mib(advised.memory_bytes),
        "peak_cpus": _cores(advised.peak_millicores),
        "peak_memory_mib": _mib(advised.peak_memory_bytes),
        "limit_cpus": _cores(limit_for(advised.millicores, advised.peak_millicores)),
        "limit_memory_mib": _mib(limit_for(advised.memory_bytes, advised.peak_memory_bytes)),
        "samples": advised.samples,
        "cpu_level": advised.cpu_level,
        "memory_level": advised.memory_level,
        "request_cpus": _cores(asked.millicores),
        "request_memory_mib": _mib(asked.memory_bytes),
        "copies": advice.copies,
        **_reclaimable(advice.reclaimable),
        "seen_at": timestamp(profile.seen_at_ms),
    }


def _reclaimable(room: Reclaimable) -> Document:
    return {"reclaimable_cpus": _cores(room.millicores), "reclaimable_memory_mib": room.memory_bytes // BYTES_PER_MIB}


def _history(cpu: Histogram, memory: Histogram) -> Document:
    return {"cpus": _bins(cpu, 10**6), "memory_mib": _bins(memory, BYTES_PER_MIB)}


def _bins(histogram: Histogram, unit: int) -> list[Document]:
    return [
        {"low": edge / unit, "high": (edge + bin_width(edge)) / unit, "count": count}
        for edge, count in sorted(histogram.items())
    ]


def _cores(millicores: int | None) -> Amount | None:
    return millicores and from_milli(millicores)


def _mib(size_bytes: int | None) -> int | None:
    """Rounded up, so that it can be asked for as it stands."""
    return size_bytes and -(-size_bytes // BYTES_PER_MIB)
