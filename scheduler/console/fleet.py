"""The first page: capacity, load, GPUs, refusals and sources."""

from collections.abc import Callable, Iterator
from typing import get_args

import flask

from scheduler.api.schemas.base import Schema
from scheduler.api.schemas.fields import OneOf
from scheduler.console.host_map import zone_maps
from scheduler.console.names import names_of
from scheduler.console.queries import read_query
from scheduler.console.rendering import page
from scheduler.engine.views.overview import Gauge, Overview
from scheduler.engine.views.stranded_gpus import summed_gpus
from scheduler.managers.candidates import CandidateManager
from scheduler.managers.history import HistoryManager
from scheduler.managers.metrics_snapshot import SourceStatuses

_MOST_STRANDED_HOSTS = 5


class FleetQuery(Schema):
    colour = OneOf(get_args(Gauge), load_default="booked")


def fleet(
    candidates: CandidateManager, history: HistoryManager, source_statuses: Callable[[], SourceStatuses]
) -> flask.Response:
    gauge, overview = read_query(FleetQuery())["colour"], candidates.overview()
    refusals = history.recent_refusals(overview.now_ms)
    return page(
        "fleet",
        overview=overview,
        gauge=gauge,
        maps=zone_maps(overview, gauge, names_of("hosts")),
        gpus=summed_gpus(None, overview.gpus),
        gpu_models=[summed_gpus(stock.model, [stock]) for stock in overview.gpus],
        stranded_hosts=sorted(_stranded_hosts(overview), key=lambda each: -each[1])[:_MOST_STRANDED_HOSTS],
        causes=refusals.causes,
        causes_cover=refusals.cut_at,
        sources=source_statuses(),
    )


def _stranded_hosts(overview: Overview) -> Iterator[tuple[str, int]]:
    for stock in overview.gpus:
        for at in (-stock.stranded).argsort(kind="stable")[:_MOST_STRANDED_HOSTS]:
            if stock.stranded[at]:
                yield overview.host_ids[stock.rows[at]], int(stock.stranded[at])
