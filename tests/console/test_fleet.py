import pytest
import yaml

from scheduler.console import formats, host_map
from tests.support.builders import GIB, gpu, gpus, host, vm, zones
from tests.support.pages import text_of


def squares(page):
    return [each.get("title") for each in page.part("map").iter("a") if each.get("title")]


def test_zone_shows_total_used_pending_and_free(api, visitor):
    api.apply(
        *(host(id, 8, 16 * GIB, zone="north") for id in "ab"), host("c", 4, GIB, held_cpus=1), zones=zones("north")
    )
    api.place(vm(cpus=2, memory_mib=4 * GIB, zone="north"), confirm=True)
    api.place(vm(cpus=0.5, memory_mib=512, zone="north"))

    assert visitor.open("/").rows("zones") == [
        ["north", "2", "2", "16", "2", "0.5", "0", "13.5", "32 GiB", "4 GiB", "512 MiB", "0", "27.5 GiB"],
        ["No zone", "1", "0", "4", "0", "0", "1", "3", "1 GiB", "0", "0", "0", "1 GiB"],
    ]


def test_overdue_reservation_is_free_room(api, visitor):
    api.apply(host("a", 8))
    api.place(vm(cpus=8), ttl_seconds=60)
    api.clock.advance(60)

    assert squares(visitor.open("/")) == ["a: 0%"]


def test_map_says_in_words_what_its_colours_say(api, visitor):
    workloads = [vm(id="x", host="half", cpus=4), vm(id="y", host="over", cpus=10)]
    api.apply(host("half", 8), host("over", 8), host("shut", enabled=False), workloads=workloads)

    assert squares(visitor.open("/")) == ["half: 50%", "over: 125%, overcommitted", "shut: 0%, closed"]


def test_map_of_measured_load_has_no_figure_without_a_report(api, visitor):
    api.apply(host("a", 8), host("b", 8), workloads=[vm(id="x", host="a", cpus=8)])
    api.post("/v1/hosts/a/load", {"workloads": [{"id": "x", "cpus": 2, "memory_mib": 0}]})

    assert squares(visitor.open("/", colour="measured")) == ["a: 25%", "b: no figure"]


def test_map_of_a_very_large_fleet_keeps_the_fullest_of_each_run(api, visitor, monkeypatch):
    monkeypatch.setattr(host_map, "_MOST_SQUARES", 2)
    workloads = [vm(id="x", host="h1", cpus=32), vm(id="y", host="h4", cpus=16)]
    api.apply(*(host(f"h{number}") for number in range(5)), workloads=workloads)

    page = visitor.open("/")

    assert squares(page) == ["h1: 50%", "h4: 25%"]
    assert "the fullest of 3 hosts" in page.text("map")


def test_gpus_on_a_host_without_cpus_are_stranded_and_the_host_is_named(api, visitor):
    api.apply(host("starved", 8, devices=gpus(4)), host("fed", devices=gpus(2)))
    api.place(vm(cpus=8, hosts=["starved"], devices=[gpu()]))

    page = visitor.open("/")

    assert page.rows("gpus") == [["T4", "6", "1", "3", "0", "2"]]
    assert "starved (3)" in page.text("gpus")
    assert "3 stranded" in visitor.open(page.link("starved")).text("devices")


def test_refusals_of_the_last_day_are_counted_by_cause(api, visitor):
    api.apply(host("a", 8, GIB))
    api.place(vm(devices=[gpu()]), id="old")
    api.clock.advance(86_401)
    for id, workload in [("r1", vm(cpus=9)), ("r2", vm(memory_mib=2 * GIB)), ("r3", vm(memory_mib=3 * GIB))]:
        api.place(workload, id=id)

    causes = visitor.open("/").part("refusals").iter("li")

    assert [text_of(each).partition(",")[0] for each in causes] == ["memory 2 Latest: r3", "cpus 1 Latest: r1"]


@pytest.mark.parametrize(
    ("path", "advice"),
    [
        ("/", "scheduler apply region.yaml"),
        ("/console/candidates", "scheduler apply region.yaml"),
        ("/console/history", "Try a dry run"),
        ("/console/recommendations", "POST /v1/usage"),
        ("/console/candidates?search=x", "clear the filters"),
        ("/console/history?project=x", "Clear the filters"),
    ],
)
def test_empty_page_says_what_to_do(visitor, path, advice):
    assert advice in visitor.open(path).text()


def test_fleet_and_candidates_agree_on_what_is_free_and_what_is_closed(api, visitor):
    devices = gpus(2, shared=True) + gpus(2, first=2, enabled=False)
    api.apply(host("a", 8, devices=devices), host("metal", 32, type="baremetal"), host("off", enabled=False))
    api.place(vm(devices=[gpu(share=0.5)]), vm(cpus=4, host_type="baremetal"))

    fleet, listed = visitor.open("/"), visitor.open("/console/candidates").rows()

    assert fleet.rows("gpus") == [["T4", "4", "0.5", "0", "2", "1.5"]]
    assert (listed[0][-1], listed[2][4]) == ("1.5 of 4", "0 of 32")
    assert visitor.open(fleet.link("1 host closed to new work")).column() == ["off"]


def test_partial_placement_counts_among_the_refusals(api, visitor):
    api.apply(host("a", 8))
    api.place(vm(count=2, cpus=8), best_effort=True)

    assert "cpus 1 Latest" in visitor.open("/").text("refusals")


@pytest.mark.parametrize(("limit", "stranded", "free"), [(1, "3", "0"), (2, "2", "1")])
def test_gpus_beyond_a_host_s_limit_of_workloads_are_stranded(api, visitor, limit, stranded, free):
    api.apply(host("h", devices=gpus(4), max_workloads=limit))
    api.place(vm(devices=[gpu()]))

    assert visitor.open("/").rows("gpus") == [["T4", "4", "1", stranded, "0", free]]


def test_host_at_its_limit_of_workloads_has_no_free_cpus_in_the_total_and_says_why(api, visitor):
    api.apply(host("h", 8, max_workloads=1), workloads=[vm(id="w", host="h", cpus=1)])

    assert api.get("/v1/status").json["cpus"]["free"] == 0
    assert "Nearest miss: h is at its limit of workloads" in api.place(vm(cpus=1)).json["message"]
    assert "at its limit of 1 workload" in visitor.open("/console/candidates/h").text("arithmetic")


@pytest.mark.parametrize(
    ("mib", "words"),
    [
        (1120 * GIB, "1,120 GiB"),
        (1030 * GIB, "1,030 GiB"),
        (1536 * GIB, "1.5 TiB"),
        (1120, "1.09 GiB"),
        (15_000, "14.6 GiB"),
        (-15_000, "-14.7 GiB"),
        (10_496, "10.25 GiB"),
    ],
)
def test_size_is_never_too_high_nor_a_hundredth_too_low(mib, words):
    assert formats.size(mib) == words


def test_empty_fleet_has_an_example_that_loads_and_a_link(api, visitor):
    page = visitor.open("/")
    example = "".join(page.root.find(".//pre").itertext())

    assert api.patch("/v1/inventory", yaml.safe_load(example)).status_code == 200
    assert (squares(visitor.open("/")), page.link("PATCH /v1/inventory")) == (["h1: 0%"], "/docs")
