"""A container that uses no CPU at all, read from a real Prometheus."""

import time

import pytest

from scheduler.adapters.prometheus.history import HistoryFollower
from scheduler.config.settings import PrometheusSettings
from tests.support.api import Api, Clock
from tests.support.pages import text_of
from tests.support.prometheus import Metrics, prometheus_on

MIB = 2**20
END = int(time.time()) // 7200 * 7200 - 86_400


@pytest.fixture(scope="module")
def api(tmp_path_factory):
    directory, metrics, span = tmp_path_factory.mktemp("idle"), Metrics(), (END - 7000, END - 100)
    metrics.pod("shop/idle-1", *span, labels={"label_app": "idle"})
    metrics.container("shop/idle-1/app", *span, cpus=0, memory=20 * MIB, asks=(0.5, 256 * MIB))
    metrics.container("shop/idle-1/asks-nothing", *span, cpus=0, memory=20 * MIB)
    metrics.load_into(directory / "data")
    api = Api(f"sqlite:///{directory}/ledger.db", Clock(), usage={"max_age_days": 0.1})
    api.clock.now_seconds = span[1]
    with prometheus_on(directory / "data") as url:
        follower = HistoryFollower(api.manager.sources, PrometheusSettings(url=url, ignore_latest_seconds=0))
        follower.heartbeat()
        follower.run()
    yield api
    api.manager.stop()


def test_list_advises_the_least_cpu_and_counts_the_rest_as_won_back(api, visitor):
    listed, page = api.get("/v1/recommendations").json, visitor.open("/console/recommendations")

    figures = [(each["request_cpus"], each["cpus"], each["reclaimable_cpus"]) for each in listed["items"]]
    assert figures == [(0.5, 0.01, 0.488), (None, 0.01, 0)]
    asking, silent = page.rows()
    assert ("idle / app" in asking[0], {"0.5", "0.01", "256 MiB", "20 MiB"} <= set(asking)) == (True, True)
    assert ("idle / asks-nothing" in silent[0], {"none", "0.01", "20 MiB"} <= set(silent)) == (True, True)
    assert "No samples" not in page.text()


@pytest.mark.parametrize("container", ["app", "asks-nothing"])
def test_container_s_page_has_the_api_s_figures_and_every_sample_at_zero(api, visitor, container):
    advice = api.get(f"/v1/recommendations/shop/idle/{container}").json

    page = visitor.open(visitor.open("/console/recommendations").link(f"idle / {container}"))

    assert [(each["low"], each["count"]) for each in advice["ordinary"]["cpus"]] == [(0, advice["samples"])]
    assert f"{advice['samples']} samples" in page.text()
    labels = {"Requested": "request_", "Recommended": "", "Peak": "peak_", "To win back": "reclaimable_"}
    for label, prefix in labels.items():
        cpus = advice[f"{prefix}cpus"]
        assert f"{label} {'none' if cpus is None else cpus} " in f"{page.text('cpus')} "
    [bar] = page.part("cpus").iter("rect")
    assert (float(bar.get("x").rstrip("%")), "100%" in text_of(bar)) == (0, True)
    lengths = [each.get(name) for each in page.part("cpus").iter() for name in ("x", "x1", "width", "height")]
    assert all(0 <= float(each.rstrip("%")) <= 100 for each in lengths if each)
