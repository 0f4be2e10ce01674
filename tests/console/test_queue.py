"""The Queue page, and what the other pages say of requests that wait."""

import re

import pytest

from scheduler.console.formats import fine_duration, percent
from tests.support.pages import Visitor, text_of
from tests.support.queue import finish, in_seconds, job, nodes, seconds_until, start, submit

HOUR = 3600


@pytest.fixture
def full(api):
    """a runs on both nodes for 2 hours, one of them borrowed. Three requests wait, and a node is promised later."""
    quotas = [{"id": id, "project": id, "guaranteed": {"devices": 8}, "weight": n} for id, n in (("a", 1), ("b", 3))]
    api.apply(*nodes(2), quotas=quotas)
    for id in ("a0", "a1"):
        start(api, id, job(project="a"), run_seconds=2 * HOUR)
    submit(api, "head", job(count=2, project="c", priority=5), run_seconds=4 * HOUR, together={"domain": "rack"})
    submit(api, "owed", job(project="b"))
    submit(api, "last", job(count=2, project="a"), run_seconds=HOUR)
    window = {"starts_at": in_seconds(api, 7 * HOUR), "ends_at": in_seconds(api, 9 * HOUR)}
    assert api.put("/v1/capacity_reservations/launch", {"project": "b", "workloads": [job()], **window}).json["left"]
    return api


def lanes(page):
    """The words of each, and the class, left edge and width of its run."""
    found = []
    for lane in page.part("timeline").findall(".//ol/li")[1:]:
        runs = [each for each in lane.iter("rect") if each.get("class") != "wait"]
        found.append((text_of(lane), *(each.get(name) for each in runs for name in ("class", "x", "width"))))
    return found


def test_requests_are_those_of_the_api_with_its_figures_and_words(full, visitor):
    items, rows = full.get("/v1/queue").json["items"], visitor.open("/console/queue").rows("requests")

    assert [each["id"] for each in items] == ["head", "owed", "last"]
    assert f"set aside {', '.join(items[0]['set_aside'])}" in rows[0][-1]
    for item, (position, id, project, priority, wants, starts, waits_for) in zip(items, rows, strict=True):
        seconds = seconds_until(full, item["estimated_start"])
        assert (int(position), id.split()[0]) == (item["position"], item["id"])
        assert (project, int(priority)) == (item["project"], item["priority"])
        assert wants.startswith("{devices} devices, {cpus} CPUs".format(**item["wants"]))
        assert starts == (f"in {fine_duration(seconds)}" if seconds else "unknown")
        assert waits_for.startswith(item["message"])


def test_shares_are_those_of_the_api(full, visitor):
    rows = {row[0]: row[1:] for row in visitor.open("/console/queue").rows("shares")}

    for each in full.get("/v1/queue").json["projects"]:
        waiting, use, _, weight = rows[each["project"]]
        assert (int(waiting), use.split()[0]) == (each["waiting"], percent(each["share"]))
        assert weight == f"{each['weight']:g} · {percent(each['weight_share'])} of all weights"
    assert [rows[id][2] for id in "abc"] == ["16 of 8 devices guaranteed", "0 of 8 devices guaranteed", "No guarantee"]


def test_timeline_draws_each_run_and_window_from_now(full, visitor):
    page = visitor.open("/console/queue")

    assert lanes(page) == [
        ("head in 2 h, for 4 h", "set-aside", "25.00%", "50.00%"),
        ("owed in 6 h, with no end", "estimated", "75.00%", "25.00%"),
        ("last start unknown",),
        ("launch in 7 h, for 2 h", "promised", "87.50%", "12.50%"),
    ]
    assert lanes(visitor.open(page.link("1 h")))[0] == ("head in 2 h, for 4 h",)


def test_time_to_come_is_rounded_to_its_second_unit():
    shown = [fine_duration(each) for each in (59, 3599, 3 * HOUR - 3, 3 * HOUR - 60, 49 * HOUR)]

    assert shown == ["59 s", "59 min", "3 h", "2 h 59 min", "2 d 1 h"]


def test_capacity_reservation_that_is_short_says_by_how_much(full, visitor):
    for id in ("n00", "n01"):
        full.patch(f"/v1/hosts/{id}", {"enabled": False})

    page = visitor.open("/console/queue")

    assert page.rows("reservations") == [
        ["launch", "upcoming short by 1 workload", "b", "in 7 h", "in 9 h", "1 of 1 left with 8 CPUs, 8 GiB, 8 gpu"]
    ]


def test_filter_and_pages_keep_the_positions_of_the_whole_queue(full, visitor):
    first = visitor.open("/console/queue", limit=2)
    second, of_a = visitor.open(first.link("Next")), visitor.open(first.link("a"))

    assert [each.column("requests") for each in (first, second, of_a)] == [["1", "2"], ["3"], ["3"]]
    assert "launch" not in of_a.text()
    assert "No request of this project waits" in visitor.open("/console/queue", project="z").text()


def test_empty_queue_says_how_a_request_comes_to_wait(visitor):
    assert "Nothing is waiting A request with queue_seconds" in visitor.open("/console/queue").text()


def test_decision_says_where_it_stands_as_explain_does_until_it_is_admitted(full, visitor):
    explanation = full.get("/v1/history/owed").json["explanation"]
    listed, page = visitor.open("/console/history", outcome="queued"), visitor.open("/console/history/owed")

    assert listed.column() == ["last", "owed", "head"]
    assert re.fullmatch("queued still waiting waits until .* number 2 in the queue", listed.column(number=1)[1])
    assert all(line.strip() in page.text("standing") for line in explanation[: explanation.index("")])

    finish(full, "a0", "a1")
    queued, admitted = visitor.open(listed.link("head")), visitor.open("/console/history/head", wait=1)

    assert "now confirmed" in queued.text()
    assert "in the queue" not in queued.text()
    assert "It asked to be in one rack." in admitted.text("answer")
    assert visitor.submit("/console/history/head/again").status == 200
    assert "due to end in 3 h in the gang head" in visitor.open("/console/candidates/n00").text("workloads")


@pytest.mark.parametrize(("priority", "holder"), [(0, "set aside for head"), (9, "capacity reservation launch")])
def test_refusal_names_what_the_capacity_was_kept_for(full, visitor, priority, holder):
    finish(full, "a0")
    full.patch("/v1/capacity_reservations/launch", {"workloads": [job(count=1 + bool(priority))]})
    assert full.place(job(priority=priority), id="kept").status_code == 409

    page = visitor.open("/console/history/kept", wait=1, host="n00", policy="pack")

    assert holder in page.text("answer")
    assert "it is refused too" in page.text("replay")


def test_activity_has_words_for_a_queued_request_and_a_capacity_reservation(full, visitor):
    told = {row[1]: row[3] for row in visitor.open("/console/activity").rows()}

    assert told["capacity_reservation.created"].startswith("1 workload for b, from 20")
    assert "no host can take" in told["placement.queued"]


def test_victims_show_in_the_queue_on_the_decision_and_in_activity(full, visitor):
    finish(full, "head")
    full.clock.advance(60)
    full.manager.queue.victims.sweep()
    [victim] = full.get("/v1/placements/owed").json["victims"]

    told = {row[1]: row[3] for row in visitor.open("/console/activity").rows()}

    assert f"victims {victim}" in visitor.open("/console/queue").rows("requests")[0][-1]
    assert f"victims {victim}" in visitor.open("/console/history/owed").text("standing")
    assert told["placement.victims_named"].startswith(victim)


def test_names_stay_text(api, visitor):
    name = "\"'><img src=x>"
    reservation = {"id": name, "project": name, "workloads": [job()], "starts_at": in_seconds(api, 9 * HOUR)}
    api.apply(*nodes(1, id=name), capacity_reservations=[reservation])
    start(api, "running", job(), run_seconds=HOUR)
    submit(api, name, job(project=name), run_seconds=HOUR)

    page = visitor.open("/console/queue", project=name)
    decision = visitor.open(page.part("requests").find(".//th/a").get("href"))

    assert all(name in page.text(part) for part in ("requests", "timeline", "shares", "reservations"))
    assert name in decision.text("standing")
    assert [each.part("content").find(".//img") for each in (page, decision)] == [None, None]


def test_demo_has_a_head_a_job_that_went_ahead_of_it_and_a_capacity_reservation(demo):
    page = Visitor(demo).open("/console/queue")

    assert [lane[1] for lane in lanes(page)] == ["set-aside", "estimated", "estimated", "promised"]
    assert demo.get("/v1/placements/alignment").json["state"] == "confirmed"
