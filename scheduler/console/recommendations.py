"""What containers should ask for, beside what they use."""

from contextlib import suppress
from typing import Any

import flask

from scheduler.api.routes.usage import advice_with_histograms, totals
from scheduler.api.schemas.usage import RecommendationQuery
from scheduler.console.histogram import chart_of
from scheduler.console.queries import read_paged_query
from scheduler.console.rendering import page
from scheduler.model.errors import NotFoundError
from scheduler.model.page import Page
from scheduler.model.usage import UsageFilter, UsageKey
from scheduler.telemetry.usage import UsageManager


def recommendations(usage: UsageManager) -> flask.Response:
    filters, window = read_paged_query(RecommendationQuery(), rows=25)
    order = filters.pop("order")
    listed, reclaimable = usage.list_advice(UsageFilter(**filters), window, order)
    shown = []
    for advice in listed.items:
        # It may have aged out since it was listed.
        with suppress(NotFoundError):
            shown.append(_charted(usage, advice.profile.key, bars=24))
    return page("recommendations", listed=Page(shown, listed.total), window=window, totals=totals(usage, reclaimable))


def container(usage: UsageManager, **names: str) -> flask.Response:
    return page("container", advice=_charted(usage, UsageKey(**names), bars=64), buffer=usage.buffer_percent)


def _charted(usage: UsageManager, key: UsageKey, *, bars: int) -> dict[str, Any]:
    advice = advice_with_histograms(*usage.get(key))
    charts = {
        field: chart_of(
            {series: advice[series][field] for series in ("ordinary", "measured")},
            {"requested": advice[f"request_{field}"], "recommended": advice[field]},
            bars,
        )
        for field in ("cpus", "memory_mib")
    }
    return advice | {"charts": charts}
