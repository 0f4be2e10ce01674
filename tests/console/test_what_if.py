import json

import pytest

from scheduler.console import what_if
from tests.support.builders import GIB, gpus, host, vm, zones
from tests.support.numa import numa_host
from tests.support.pages import text_of


@pytest.fixture
def region(api):
    running = [vm(id=f"w{number}", host="a", cpus=2) for number in range(4)]
    hosts = host("a", 8, zone="north"), host("b", 16, zone="south", devices=gpus(2, shared=True))
    api.apply(*hosts, zones=zones("north", "south"), workloads=running)
    return api


def document_on(page):
    return json.loads(text_of(page.root.find(".//pre")))


def test_form_asks_what_the_api_would_be_asked(region, visitor):
    page = visitor.submit("/console/what-if", count="2", cpus="0.5", memory="1.5 GiB", gpus="0.5", gpu_models="T4, A10")

    (workload,) = document_on(page)["workloads"]
    assert "2 workloads would go to b" in page.text("answer")
    assert (workload["count"], workload["cpus"], workload["memory_mib"]) == (2, 0.5, 1.5 * GIB)
    assert workload["devices"] == [{"type": "gpu", "share": 0.5, "models": ["T4", "A10"]}]


@pytest.mark.parametrize(
    ("fields", "field", "words"),
    [
        ({}, "cpus", "give CPUs, memory"),
        ({"cpus": "1,5"}, "cpus", "not a number"),
        ({"memory": "16"}, "memory", "needs a unit"),
        ({"gpus": "1.5"}, "gpus", "whole number"),
        ({"cpus": "1", "count": "99999999"}, "count", "must be"),
        ({"cpus": "1", "policy": "pakc"}, "policy", "pack"),
    ],
)
def test_mistake_is_shown_at_its_field_and_the_form_keeps_its_values(region, visitor, fields, field, words):
    page = visitor.submit("/console/what-if", project="shop", **fields)

    assert (page.status, page.field("project"), region.ids("/v1/history")) == (422, "shop", [])
    assert words in page.text(f"{field}-problem")


@pytest.mark.parametrize(("text", "words"), [("{", "JSON"), ('{"workloads": [{"cpu": 1}]}', "workloads[0].cpu")])
def test_mistake_in_json_is_named_beside_the_text(visitor, text, words):
    page = visitor.submit("/console/what-if", json=text)

    assert (page.status, page.text("json")) == (422, text)
    assert words in page.alert()


def test_capacity_counts_with_hosts_added(region, visitor):
    page = visitor.open("/console/what-if/capacity", cpus="4", add_count="2", add_like="a", wait="1")

    assert page.rows("fits") == [["north", "4"], ["south", "4"]]


def test_drain_shows_each_host_before_and_after(region, visitor):
    link = visitor.open("/console/candidates/a").link("What if it were drained?")

    page = visitor.open(f"{link}&wait=1")

    assert sorted(page.rows("loads")) == [["a", "100%", "0%", "0%", "0%"], ["b", "0%", "50%", "0%", "0%"]]
    assert "Fullest host 100% → 50%" in page.text("before-and-after")


def test_failover_names_what_is_stranded_and_the_load_after(region, visitor):
    region.place(vm(id="big", cpus=10), confirm=True)

    page = visitor.open("/console/what-if/failover", domain="zone", wait="1")

    assert "CPUs booked 75% → 225%" in page.text("before-and-after")
    assert [(row[0], row[3]) for row in page.rows("unsafe")] == [("north", "1"), ("south", "1")]
    assert [row[1:3] for row in page.rows("causes")] == [["2", "2"]]


def test_capacity_shows_the_hosts_to_buy_and_a_drain_the_losses_that_it_makes_unsafe(api, visitor):
    api.apply(host("a", 16), host("b", 16), workloads=[vm(id="x", host="a", cpus=8)])

    capacity = visitor.open("/console/what-if/capacity", cpus="8", wanted="7", like="b", wait="1")
    drain = visitor.open("/console/what-if/drain", hosts="a", wait="1")

    assert capacity.text("hosts-needed") == "More hosts needed 2"
    assert drain.rows("newly-unsafe") == [["host b", "1", "x"]]


@pytest.mark.parametrize(
    "question",
    [
        "capacity?cpus=1",
        "drain?zone=north&live=1",
        "rebalance?tolerance=5%25",
        "consolidate?free=hosts",
        "failover?domain=",
    ],
)
def test_plan_is_the_api_s_for_the_document_that_the_page_shows(region, visitor, question):
    page = visitor.open(f"/console/what-if/{question}&wait=1")

    assert page.text("answer") == region.post("/v1/plans", document_on(page)).json["message"]


def test_long_plan_comes_after_the_page(region, visitor, monkeypatch):
    monkeypatch.setattr(what_if, "_SECONDS_WITH_THE_PAGE", 0)

    first = visitor.open("/console/what-if/drain", hosts="a")

    assert "Planning" in first.text("result")
    assert len(visitor.open(first.link("This takes a moment: show it")).rows("moves")) == 4


@pytest.mark.parametrize(
    ("setting", "after"),
    [("standby", "62% → 62%"), ("cordon", "50% → 125%")],
)
def test_failover_s_sums_count_just_what_must_start_again(api, visitor, setting, after):
    if setting == "standby":
        api.apply(host("a", 16), host("b", 16))
        api.place(vm(cpus=10, standby=True), confirm=True)
    else:
        running = [vm(id="x", host="a", cpus=12), vm(id="y", host="b", cpus=8)]
        api.apply(host("a", 16, enabled=False), host("b", 8), host("c", 8), workloads=running)

    page = visitor.open("/console/what-if/failover", domain="host", wait="1")

    assert f"CPUs booked {after}" in page.text("before-and-after")


def test_request_that_may_preempt_shows_its_victims(region, visitor):
    request = {"preempt": True, "workloads": [vm(cpus=2, priority=10, hosts=["a"])]}
    (victim,) = region.post("/v1/placements", request | {"dry_run": True}).json["victims"]

    page = visitor.submit("/console/what-if", json=json.dumps(request))

    assert visitor.open(page.link("This takes a moment: show it")).text("victims").endswith(victim)


def test_conflict_keeps_the_text_that_was_typed(region, visitor):
    page = visitor.submit("/console/what-if", json='{"workloads": [{"id": "w1"}]}')

    assert ("is in use" in page.alert(), page.text("json")) == (True, '{"workloads": [{"id": "w1"}]}')


def test_any_decision_can_be_edited_as_a_dry_run_though_its_ids_are_taken(region, visitor):
    region.place(vm(id="db", cpus=3), id="p", confirm=True)

    form = visitor.open(visitor.open("/console/history/p").link("Edit as a dry run"))

    assert form.root.find(".//*[@role='alert']") is None
    assert "would go to b" in visitor.submit("/console/what-if", cpus=form.field("cpus")).text("answer")


@pytest.mark.parametrize("question", ["drain?hosts=a", "consolidate?free=hosts"])
def test_plan_shows_what_has_yet_to_leave(region, visitor, question):
    region.place(*({"move": f"w{number}"} for number in range(4)))

    page = visitor.open(f"/console/what-if/{question}&wait=1")

    assert "w0, w1, w2, w3" in page.text("leaving")
    assert "warn" in page.root.find(".//*[@id='answer']").get("class")


def test_standby_s_move_is_marked_in_a_plan_and_on_its_new_host(api, visitor):
    api.apply(host("a"), host("b"), host("c"), workloads=[vm(id="w", host="a", cpus=2, standby_host="b")])
    assert "the standby of w" in visitor.open("/console/what-if/drain?hosts=b&ordered_labels=kernel&wait=1").text(
        "moves"
    )

    api.place({"move": "w", "standby": True}, id="p")

    assert "new standby for a" in visitor.open("/console/candidates/c").text("workloads")


def test_huge_pages_can_be_asked_for_and_show_on_their_host(api, visitor):
    pages = {"size_kib": 2048, "count": 8}
    api.apply(
        numa_host("a", node_fields=[{"huge_pages": [pages]}]),
        workloads=[vm(id="w", host="a", huge_pages=pages | {"count": 2})],
    )

    assert "would go to a" in visitor.submit("/console/what-if", huge_pages="6 x 2 MiB").text("answer")
    page = visitor.open("/console/candidates/a")
    assert ("6 of 8" in page.text("numa"), "2 MiB huge pages" in page.text("workloads")) == (True, True)


def test_domain_counts_against_its_quota_and_opens_its_private_hosts(api, visitor):
    api.apply(host("a", 8), quotas=[{"id": "q", "domain": "east", "cpus": 2}])

    assert "2 more would fit" in visitor.open("/console/what-if/capacity", cpus="1", domain="east", wait=1).text("fits")
    assert "quota q" in visitor.submit("/console/what-if", cpus="4", domain="east").text("answer")


def test_parameter_that_the_form_has_no_field_for_is_reported(region, visitor):
    for path in ("/console/what-if", "/console/what-if/capacity"):
        assert "exclude_tags" in visitor.open(path, cpus="1", nic="1", exclude_tags="slow").text("ignored")
        assert "ignored" not in visitor.open(path, cpus="1", nic="1").text()


def test_edit_as_a_dry_run_fills_in_the_form_that_asked(region, visitor):
    fields = {"count": "2", "cpus": "0.5", "memory": "1030 MiB", "gpus": "0.5", "gpu_models": "T4, A10", "domain": "d"}
    fields |= {"disk": "10 GiB", "huge_pages": "2x2048KiB", "require_tags": "a, b"}

    form = visitor.open(visitor.submit("/console/what-if", **fields).link("Edit as a dry run"))

    assert ({name: form.field(name) for name in fields}, form.text("json")) == (fields, "")


def test_request_that_the_form_cannot_say_is_edited_as_json(region, visitor):
    region.place(vm(cpus=1, exclude_tags=["slow"]), id="p")

    form = visitor.open(visitor.open("/console/history/p").link("Edit as a dry run"))

    assert (form.field("cpus"), json.loads(form.text("json"))["workloads"][0]["exclude_tags"]) == ("", ["slow"])


def test_answer_that_rests_on_stale_load_reports_says_so(api, visitor):
    api.apply(host("measured", overcommit="measured", cpu_ratio=4), host("fixed"))
    api.post("/v1/hosts/measured/load", {"workloads": []})
    note = "no fresh load report for 1 host"

    def mentions():
        plan = api.post("/v1/plans", {"kind": "capacity", "workload": {"cpus": 1}}).json
        pages = visitor.open("/console/what-if"), visitor.open("/console/what-if/capacity", cpus=1, wait=1)
        return {note in words for words in (plan["message"], *(page.text() for page in pages))}

    fresh = mentions()
    api.clock.advance(3000)

    assert (fresh, mentions()) == ({False}, {True})


@pytest.mark.parametrize(
    ("path", "problem"),
    [
        ("what-if/drain?hosts=a&hosts=b", "hosts: is given more than once"),
        ("what-if/drain?hosts=a&live=0", "live: must be 1, or be left out"),
        ("what-if/capacity?cpus=1&nic=false", "nic: must be 1, or be left out"),
        ("history?id=..", "id: must not contain"),
    ],
)
def test_address_that_would_answer_another_question_is_refused(api, visitor, path, problem):
    api.apply(host("a"), host("b"))

    page = visitor.open(f"/console/{path}")

    assert (page.status, problem in page.alert()) == (422, True)
