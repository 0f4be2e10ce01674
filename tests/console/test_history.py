from datetime import datetime

import pytest

from scheduler.managers import history
from scheduler.model.values.times import iso_time, last_ms_of
from tests.support.builders import GIB, disk, gpu, gpus, host, storage, vm, zones
from tests.support.pages import text_of


@pytest.fixture
def region(api):
    api.apply(
        host("big", 64, 64 * GIB, zone="north"),
        host("small", 8, 8 * GIB, zone="north"),
        host("far", zone="south"),
        host("off", zone="north", enabled=False),
        zones=zones("north", "south"),
    )
    return api


def stages(page):
    return [text_of(each) for each in page.part("funnel").iter("li")]


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ({}, ["tried", "no", "yes"]),
        ({"outcome": "refused"}, ["no"]),
        ({"dry_run": "false"}, ["no", "yes"]),
        ({"project": "shop", "host": ""}, ["yes"]),
        ({"host": "small"}, ["yes"]),
        ({"workload": "w"}, ["yes"]),
        ({"until": "2001-01-01T00:00"}, []),
    ],
)
def test_list_is_filtered(region, visitor, query, expected):
    region.place(vm(id="w", project="shop", hosts=["small"]), id="yes")
    region.place(vm(cpus=999), id="no")
    region.place(vm(zone="south"), id="tried", dry_run=True)

    assert visitor.open("/console/history", **query).column() == expected


def test_refusal_shows_its_funnel_and_near_misses_as_the_fleet_then_was(region, visitor):
    region.place(vm(memory_mib=32 * GIB, hosts=["big"]))
    region.place(vm(memory_mib=48 * GIB, zone="north"), id="r")
    region.apply(host("later", zone="north"))

    page = visitor.open("/console/history", id="r")

    assert [(each.split()[0], each.split()[-1]) for each in stages(page)] == [
        ("All", "4"),
        ("status", "3"),
        ("zone", "2"),
        ("memory", "0"),
    ]
    assert "big memory wanted 48 GiB, free 32 GiB" in page.text("near-misses")
    assert "lacks 16 GiB" in page.text("answer")


def test_winner_s_score_is_shown_by_part_as_history_recorded_it(region, visitor):
    region.place(vm(cpus=4, zone="north"), id="p")
    winner = region.get("/v1/history/p").json["result"]["choices"][0]["winner"]

    page = visitor.open("/console/history/p")

    assert f"Why {winner['host']} won" in page.text("scores")
    assert {row[0]: row[2] for row in page.rows("scores")[:-1]} == {
        name: f"{score:.3f}" for name, score in winner["parts"].items()
    }


@pytest.mark.parametrize(
    ("asked", "answer"), [("far", "far could not take p-0"), ("small", "chosen"), ("nowhere", "of a host")]
)
def test_why_not_answers_for_any_host_and_keeps_the_funnel(region, visitor, asked, answer):
    region.place(vm(cpus=4, zone="north"), id="p", policy="spread")

    page = visitor.open("/console/history/p", host=asked)

    assert answer in page.text("why-not")
    assert stages(page)


def test_replay_lists_what_another_policy_would_place_elsewhere(region, visitor):
    region.place(vm(cpus=2, memory_mib=2 * GIB, hosts=["small"]))
    region.place(vm(cpus=4, memory_mib=4 * GIB, zone="north"), id="p", policy="spread")

    other, same = (visitor.open("/console/history/p", policy=policy) for policy in ("pack", "spread"))

    assert other.rows("replay") == [["p-0", "big", "small"]]
    assert "the decision is the same" in same.text("replay")


def test_link_to_a_refusal_stays_true_when_its_id_is_tried_again(region, visitor):
    region.place(vm(cpus=100), id="r")
    link = visitor.open("/console/history").link("r")
    region.clock.advance(1)
    region.place(vm(cpus=1), id="r")

    page = visitor.open(link)

    assert "No host could take r-0 (100 CPUs" in page.text("answer")
    assert "100 CPUs" in visitor.submit("/console/history/r/again", at=page.field("at")).text("answer")


def test_refusal_can_be_tried_on_the_present_fleet_without_holding_anything(region, visitor):
    region.place(vm(cpus=100), id="r")
    region.apply(host("new", 128))

    page = visitor.submit("/console/history/r/again")

    assert "1 workload would go to new" in page.text("answer")
    assert region.usage("new", "cpus")["free"] == 128


def test_slow_replay_comes_after_what_was_recorded(region, visitor, monkeypatch):
    monkeypatch.setattr(history, "_QUICK_WORKLOADS", 0)
    region.place(vm(cpus=100), id="r")

    first = visitor.open("/console/history/r")
    whole = visitor.open(first.link("This takes a moment: show it"))

    assert first.text("near-misses") == whole.text("near-misses")
    assert ("All hosts" in first.text("funnel"), "All hosts" in whole.text("funnel")) == (False, True)


def test_request_id_from_a_log_leads_to_the_decision_and_its_workload_s_name(region, visitor):
    region.place(vm(), id="other")
    request_id = region.place(vm(name="shop/web"), id="p").headers["X-Request-Id"]

    listed = visitor.open("/console/history", request_id=request_id)

    assert listed.column() == ["p shop/web"]
    assert request_id in visitor.open(listed.link("p")).text()


def test_placement_shows_what_has_become_of_it_and_what_it_left_out(region, visitor):
    region.place(vm(count=3, cpus=8, hosts=["small"]), id="p", best_effort=True, ttl_seconds=60)
    region.clock.advance(60)

    page = visitor.open("/console/history/p")

    assert "partial now expired" in page.text()
    assert "Left out: p-1, p-2." in page.text("answer")


def test_links_keep_the_spaces_around_an_id(api, visitor):
    api.apply(host(" h "))
    api.place(vm(id=" w "), id="p")
    page = visitor.open("/console/candidates/ h ")

    assert visitor.open(page.link("w")).status == 200
    assert visitor.open(page.link("Decisions that chose it")).column() == ["p"]


def test_missing_decision_may_have_been_pruned(visitor):
    assert "pruned" in visitor.open("/console/history/old").alert()


@pytest.mark.parametrize(("target", "words"), [("big", "w: a move from small."), ("off", "w (a move from small)")])
def test_move_names_the_host_that_the_workload_was_on_even_after_it_has_gone(region, visitor, target, words):
    region.apply(workloads=[vm(id="w", host="small")])
    region.place({"move": "w", "hosts": [target]}, id="m", confirm=True)
    assert region.delete("/v1/workloads/w").status_code < 300

    assert words in visitor.open("/console/history/m").text("answer")


def test_list_and_page_say_what_changes_and_what_became_of_it(region, visitor):
    region.apply(workloads=[vm(id="vm", host="small", cpus=2, memory_mib=GIB)])
    region.place({"resize": "vm", "cpus": 12, "relocate": True, "hosts": ["big"]}, id="r", ttl_seconds=5)

    for fate in ("pending until", "expired at"):
        for path in ("/console/history", "/console/history/r"):
            text = region.get(path).text
            assert "from 2 CPUs and 1 GiB to 12 CPUs and 1 GiB, with a move from small to big" in text
            assert fate in text
        region.clock.advance(5)


def test_workload_among_several_names_is_found_by_its_own_and_so_is_its_move(region, visitor):
    region.place(
        vm(id="u1", name="web"), vm(id="u2", name="db", cpus=2, memory_mib=GIB, zone="north"), id="p", confirm=True
    )
    region.place({"move": "u2", "hosts": ["small", "big"]}, id="m")
    region.place(vm(name="other"))

    move, made = visitor.open("/console/history", name="db").rows()

    assert made[0] == "p web, db"
    assert (move[0], move[4:6]) == ("m db: a move from big to small", ["2", "1 GiB"])


@pytest.mark.parametrize(
    ("until", "is_listed"),
    [
        ("2030-01-05T10:30", True),
        ("2030-01-05T10:29", False),
        ("2030-01-05", True),
        ("2030-01-05T10:30:20.000Z", False),
    ],
)
def test_until_includes_all_of_the_minute_or_day_that_it_names(region, visitor, until, is_listed):
    region.clock.advance(datetime.fromisoformat("2030-01-05T10:30:20.5Z").timestamp() - region.clock.now_seconds)
    region.place(vm(), id="p")

    assert bool(visitor.open("/console/history", until=until).rows()) == is_listed
    assert bool(visitor.open("/console/activity", until=until, id="p").rows()) == is_listed
    assert region.get("/v1/history", query_string={"until": until}).json["total"] == is_listed


def test_pending_that_is_the_request_s_own_is_called_so(region, visitor):
    region.place(vm(count=2, cpus=8, hosts=["small"]), id="own")
    region.place(vm(cpus=9, hosts=["small"]), id="alone")

    own, alone = (visitor.open(f"/console/history/{id}", host="small") for id in ("own", "alone"))

    assert all("the request's own workloads" in own.text(part) for part in ("near-misses", "why-not"))
    assert "own workloads" not in alone.text()


def test_each_kind_of_workload_that_was_left_out_is_explained(region, visitor):
    wide, tall = vm(name="wide", cpus=999, count=2), vm(name="tall", memory_mib=9999 * GIB)
    region.place(vm(), wide, tall, vm(name="graphic", devices=[gpu()]), id="p", best_effort=True)

    page, told = visitor.open("/console/history/p"), region.get("/v1/history/p").json["explanation"]

    for words in ("short of CPUs", "hold tall even if", "has no gpu"):
        assert words in page.text("answer")
    assert "cpus wanted 999 CPUs" in visitor.open(page.link("wide (p-1)")).text("near-misses")
    assert sum(line.startswith("No host could take") for line in told) == 3


def test_hosts_and_workloads_go_by_their_names_and_are_asked_about_by_them(api, visitor):
    api.apply(host("uuid-1", name="rack1"), host("uuid-2", 1, name="rack2"))
    api.place(vm(id="uuid-3", name="web", cpus=2), id="p")

    page = visitor.open("/console/history/p", host="rack2", workload="web")

    assert "rack2 could not take web" in page.text("why-not")
    assert not any("uuid" in page.text(part) for part in ("answer", "funnel", "scores", "why-not"))
    assert "uuid" not in " ".join(api.get("/v1/history/p").json["explanation"])
    assert api.get("/v1/history/p/hosts/rack2?workload=web").json["host"] == "uuid-2"
    assert visitor.open("/console/history", host="rack1").column() == ["p web"]


def test_name_that_two_hosts_share_is_shown_with_the_id(api, visitor):
    api.apply(host("a", name="twin"), host("b", name="twin"))
    api.place(vm(), id="p")

    assert "went to twin (a)" in visitor.open("/console/history/p").text("answer")
    assert "did you mean 'twin (" in visitor.open("/console/history/p", host="twin").text("why-not")


@pytest.mark.parametrize(
    ("wanted", "advice"),
    [
        (vm(devices=[gpu(count=9)]), "even if it were empty: h has only 8 whole gpu."),
        (vm(devices=[gpu(count=8)]), "lacks 1 whole gpu."),
        (vm(disks=[disk(60), disk(60)]), "even if it were empty: h has only 100 GiB of storage for 2 disks."),
        (vm(cpus=9, numa_policy="single-numa-node"), "even if it were empty: h has only 8 CPUs on one NUMA node."),
    ],
)
def test_advice_never_asks_for_more_than_the_host_has(api, visitor, wanted, advice):
    nodes = [{"id": id, "cpus": cpus, "memory_mib": GIB} for id, cpus in enumerate(["0-7", "8-15"])]
    api.apply(host("h", 16, numa_nodes=nodes, devices=gpus(8), storages=["s"]), storages=[storage("s")])
    api.place(vm(devices=[gpu()]))
    api.place(wanted, id="r")

    assert advice in visitor.open("/console/history/r").text("answer")


@pytest.mark.parametrize(
    ("cpus", "lacks", "advice"),
    [
        (12, "is occupied", "r-0 lacks 1 unoccupied machine."),
        (17, "is occupied and has only 16 CPUs", "Freeing room would not help"),
    ],
)
def test_near_miss_on_occupied_bare_metal_counts_nothing_as_free(api, visitor, cpus, lacks, advice):
    api.apply(host("metal", 16, type="baremetal"))
    api.place(vm(cpus=8, host_type="baremetal"))

    refusal = api.place(vm(cpus=cpus, host_type="baremetal"), id="r").json

    assert refusal["message"].endswith(f"Nearest miss: metal {lacks}")
    assert advice in visitor.open("/console/history/r").text("answer")


@pytest.mark.parametrize("until", ["2030-01-31T10:30", "2030-01-31_10:30", "2030-01-31-10:30", "20300131T1130+01"])
def test_until_ends_with_its_minute_whatever_stands_between_date_and_time(until):
    assert iso_time(last_ms_of(until)) == "2030-01-31T10:30:59.999Z"
