import re
from urllib.parse import quote, urlsplit

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from scheduler.api.blueprint import description
from tests.support.pages import Visitor, text_of
from tests.support.usage import push, sample

FIELDS = {
    "/": "colour",
    "/console/candidates": "search type zone tag label device_model state order limit offset",
    "/console/candidates/north-general-2": "limit offset wait",
    "/console/queue": "project hours limit offset",
    "/console/history": "id outcome dry_run project host workload name request_id since until limit offset",
    "/console/history/warehouse": "at workload host policy wait",
    "/console/activity": "id kind cause host project actor since until before",
    "/console/rollouts": "limit offset",
    "/console/what-if/capacity": "cpus memory gpus gpu_models disk zone groups add_count add_like remove_hosts",
    "/console/what-if/drain": "hosts zone policy live",
    "/console/what-if/rebalance": "max_moves tolerance load",
    "/console/what-if/consolidate": "max_moves free",
    "/console/what-if/failover": "domain",
    "/console/recommendations": "namespace workload container order limit offset",
}
ODD = ["", "0", "1", "-1", "0.5", "1e9", "9" * 30, "nan", "\0", "a/b", "..", ",", "1 GiB", "north", "x" * 300, "²"]


def test_every_link_of_the_demo_leads_to_a_page(demo):
    visitor, waiting, seen = Visitor(demo), ["/"], {}
    while waiting:
        path = waiting.pop()
        # Every host and decision, but only one of the links that differ in their query alone.
        kind = (urlsplit(path).path, *re.findall(r"(\w+)=", urlsplit(path).query))
        if kind not in seen and not path.endswith(".json"):
            page = visitor.open(path)
            seen[kind] = page.status
            waiting += sorted(page.links())

    assert len(seen) > 100
    assert {kind for kind, status in seen.items() if status != 200} == set()


@pytest.mark.parametrize("path", FIELDS)
@settings(max_examples=25)
@given(data=st.data())
def test_no_query_is_a_fault_of_the_service(demo, path, data):
    values = st.sampled_from(ODD) | st.text(max_size=8)
    query = data.draw(st.dictionaries(st.sampled_from(FIELDS[path].split()), values, min_size=1, max_size=3))

    assert Visitor(demo).open(path, **query).status in (200, 404, 422)


@pytest.mark.parametrize(
    "path",
    [
        "candidates/x",
        "history/x",
        "rollouts/x",
        "what-if/x",
        "recommendations/x/y/z",
        "static/x.css",
        "static/../sessions.py",
        "x/y",
    ],
)
def test_what_does_not_exist_is_a_page_that_says_so(visitor, path):
    page = visitor.open(f"/console/{path}")

    assert (page.status, page.link("Go to the fleet")) == (404, "/")


def test_bad_filter_is_named_with_a_way_back(visitor):
    page = visitor.open("/console/history", since="yesterday")

    assert (page.status, page.link("Open the page without its filters")) == (422, "/console/history")
    assert page.alert().startswith("since:")


def test_form_past_its_limit_is_refused(visitor):
    page = visitor.submit("/console/what-if", json=" " * 2**20)

    assert (page.status, page.alert()) == (413, "A form may hold at most 1 MiB; the API takes more.")


@pytest.mark.parametrize("name", ["a?b#c", "50% & more", "東京", "a%2Fb", "\\"])
def test_link_finds_a_host_whatever_is_in_its_id(api, visitor, name):
    api.apply({"id": name, "cpus": 1, "memory_mib": 1})
    (square,) = (each.get("href") for each in visitor.open("/").part("map").iter("a") if each.get("title"))

    for link in (square, visitor.open("/console/candidates").link(name), f"/console/candidates/{quote(name)}"):
        assert visitor.open(link).text().startswith(f"Candidates {name} available")


def test_recommendation_has_a_histogram_of_each_resource(api, visitor):
    push(api, *(sample(cpus=cpus, memory_mib=500) for cpus in [0.5] * 90 + [2] * 10))
    (advice,) = api.get("/v1/recommendations").json["items"]

    page = visitor.open(visitor.open("/console/recommendations").link("web / app"))

    assert f"Recommended {advice['cpus']:g}" in page.text("cpus")
    for field, expected in [("cpus", (90, 10)), ("memory_mib", (100, 0))]:
        bars = [re.match(r"([\d.]+).* (\d+)% of", text_of(each)).groups() for each in page.part(field).iter("title")]
        shares = [sum(int(share) for low, share in bars if (1.5 < float(low) < 3) == is_high) for is_high in (0, 1)]
        assert shares == pytest.approx(expected, abs=2)


def test_reference_has_every_operation_and_every_object_that_it_links_to(visitor):
    page = visitor.open("/docs", wait=1)
    ids = {each.get("id") for each in page.root.iter()}

    assert {each["operationId"] for path in description()["paths"].values() for each in path.values()} <= ids
    assert {each.get("href")[1:] for each in page.root.iter("a") if each.get("href")[0] == "#"} <= ids


@pytest.mark.parametrize("path", [*FIELDS, "/docs"])
def test_parameter_that_a_link_picked_up_is_reported_and_changes_nothing(demo, path):
    plain, tracked = Visitor(demo).open(path), Visitor(demo).open(path, utm_source="chat")

    assert (tracked.status, len(tracked.rows())) == (200, len(plain.rows()))
    assert "utm_source" in tracked.text("ignored")


@pytest.mark.parametrize(("path", "title"), [("/docs/", "API"), ("/console/history/?project=x", "History")])
def test_slash_at_the_end_leads_to_the_page(visitor, path, title):
    page = visitor.open(path)

    assert (page.status, text_of(page.root.find(".//h1"))) == (200, title)
    assert ("No decision matches" in page.text()) == ("project" in path)
