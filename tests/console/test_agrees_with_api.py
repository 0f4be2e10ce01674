"""On random fleets, each page shows what the API answers."""

import random
import re

import pytest

from tests.support.chance import HOST_IDS, random_host, random_region, random_shape, some
from tests.support.pages import text_of
from tests.support.usage import push, sample

SEEDS = range(4)


def figure(text):
    return float(text.replace(",", ""))


def mib(text):
    amount, _, unit = text.partition(" ")
    return figure(amount) * {"GiB": 1024}.get(unit, 1)


def records(page, id):
    """Each row as a list of pairs of a heading and a cell. A heading may come twice."""
    headings = [text_of(each) for each in page.part(id).find(".//thead/tr") if each.tag != "#text"]
    rows = ([text_of(each) for each in row if each.tag != "#text"] for row in page.part(id).findall(".//tbody/tr"))
    return [list(zip(headings, row, strict=True)) for row in rows]


def table(page, id):
    return list(map(dict, records(page, id)))


@pytest.fixture(params=SEEDS)
def chance(request, api):
    """The fleet has placements that are confirmed, pending, partial, refused, queued and moved."""
    chance = random.Random(request.param)
    hosts = [random_host(chance, id) | some(chance, 0.5, name=[f"named-{id}"]) for id in HOST_IDS]
    for each in hosts:
        each["devices"] = [device | some(chance, 0.1, enabled=[False]) for device in each["devices"]]
    api.apply(*hosts, **random_region(chance))
    for number in range(24):
        shapes = [{"cpus": 1} | random_shape(chance) for _ in range(chance.choice([1, 1, 3]))]
        shapes = [each | some(chance, 0.5, name=[f"vm-{number}-{at}"]) for at, each in enumerate(shapes)]
        options = chance.choice([{}, {"confirm": True}, {"best_effort": True}, {"dry_run": True}])
        api.place(*shapes, id=f"p{number}", **options)
    for each in api.get("/v1/workloads?state=confirmed").json["items"][:3]:
        api.place({"move": each["id"]})
    for number in range(3):
        api.place({"cpus": 2, "count": 6}, id=f"q{number}", queue_seconds=600)
    return chance


def label_of(host):
    return f"{host['name']} {host['id']}" if host["name"] else host["id"]


def test_candidates_are_the_api_s_hosts_in_its_order_with_its_figures(api, visitor, chance):
    for order in ("id", "fullness", "free_cpus", "free_memory"):
        query = {"order": order} | some(chance, 0.2, tag=["fast"], label=["rack=1", "rack"], device_model=["A"])
        query |= some(chance, 0.15, zone=["a"], search=["fenced", "named", "b"], type=["host"])
        hosts = api.get("/v1/candidates", query_string=query).json["items"]

        page = visitor.open("/console/candidates", **query)

        rows = table(page, "candidates") if hosts else page.rows("candidates")
        assert [row["Host"] for row in rows] == list(map(label_of, hosts))
        for row, host in zip(rows, hosts, strict=True):
            usage = host["usage"]
            assert figure(row["Free CPUs"].split()[0]) == usage["cpus"]["free"]
            assert mib(row["Free memory"].partition(" of")[0]) == usage["memory_mib"]["free"]
            assert row["Free GPUs"] == ("{free:g} of {total}".format(**usage["gpus"]) if "gpus" in usage else "")
            assert row["GPU model"] == ", ".join(usage.get("gpus", {}).get("models", ()))
            assert row["State"].startswith("available") == host["available"]
        if resource := {"free_cpus": "cpus", "free_memory": "memory_mib"}.get(order):
            frees = [host["usage"][resource]["free"] for host in hosts]
            assert frees == sorted(frees, reverse=True)


def test_host_s_arithmetic_is_the_api_s_and_its_workloads_add_up_to_it(api, visitor, chance):
    for host in api.get("/v1/hosts").json["items"]:
        page, usage = visitor.open(f"/console/candidates/{host['id']}"), host["usage"]

        steps = {row[0].split()[-1].lower(): row[1:] for row in page.rows("arithmetic") if row}
        for step in ("total", "held", "used", "pending", "free"):
            assert (figure(steps[step][0]), mib(steps[step][1])) == (usage["cpus"][step], usage["memory_mib"][step])
        assert all(note in page.text("arithmetic") for note in usage.get("notes", ()))
        if usage["workloads"]:
            booked = sum(figure(row["CPUs"]) for row in table(page, "workloads"))
            assert booked == usage["cpus"]["used"] + usage["cpus"]["pending"]


def test_fleet_is_the_api_s_status_and_the_sum_of_its_hosts(api, visitor, chance):
    status, hosts, page = api.get("/v1/status").json, api.get("/v1/hosts").json["items"], visitor.open("/")
    taking = [each for each in hosts if each["available"] and each["usage"]["workloads"] != each["max_workloads"]]

    for row, zone in zip(records(page, "zones"), status["zones"], strict=True):
        for read, cells, resource in ((figure, row[4:9], "cpus"), (mib, row[10:], "memory_mib")):
            parts = zone[resource] | {"other": zone[resource]["held"] + zone[resource]["closed"]}
            assert [read(cell) for _, cell in cells] == pytest.approx([parts[name.lower()] for name, _ in cells])
            free = sum(max(each["usage"][resource]["free"], 0) for each in taking if each["zone"] == zone["id"])
            assert parts["free"] == pytest.approx(free)
    shown = [
        [figure(row[name]) for name in ("Total", "Booked", "Stranded", "Closed", "Free")] for row in table(page, "gpus")
    ]
    assert shown == [
        [each[name] for name in ("total", "booked", "stranded", "closed", "usable")] for each in status["gpus"]
    ]
    unbooked = sum(each["usage"].get("gpus", {}).get("free", 0) for each in hosts if each["available"])
    assert sum(each["usable"] + each["stranded"] for each in status["gpus"]) == pytest.approx(unbooked)
    causes = [text_of(each).partition(" Latest")[0] for each in page.part("refusals").iter("li")]
    assert causes == [f"{each['rule']} {each['refusals']}" for each in status["refusals"]]


def test_history_and_each_decision_say_what_the_api_says(api, visitor, chance):
    items = api.get("/v1/history").json["items"]

    for row, item in zip(table(visitor.open("/console/history"), "content"), items, strict=True):
        assert (row["Decision"].split()[0], row["Outcome"].split()[0]) == (item["id"], item["outcome"])
        assert (figure(row["CPUs"]), mib(row["Memory"] or "0")) == (item["cpus"], item["memory_mib"])
        assert row["Placed"] == f"{item['placed']} of {item['requested']}"
    for item in chance.sample(items, 10):
        decision, page = api.get(f"/v1/history/{item['id']}").json, visitor.open(f"/console/history/{item['id']}")
        advice = [line for line in decision["explanation"] if re.match("To fit|None of|There is room|Freeing", line)]
        assert len(advice) == ("reasons" in decision["result"]) + len(decision["result"]["other_refusals"])
        assert all(line in page.text("answer") for line in advice)
        host = chance.choice(HOST_IDS)
        verdict = api.get(f"/v1/history/{item['id']}/hosts/{host}").json
        page = visitor.open(f"/console/history/{item['id']}", host=host, wait=1)
        assert verdict["explanation"][0][:-1] in page.text("why-not")
        removed = [int(text_of(each).split()[1]) for each in page.part("funnel").iter("li") if each.find("*/code")]
        assert removed == [stage["removed"] for stage in verdict["funnel"]["stages"]]


def test_plans_are_the_api_s(api, visitor, chance):
    wanted = {"cpus": 1} | some(chance, 0.5, project=["blue"], domain=["east"], zone=["a"])
    drained = chance.choice(HOST_IDS)
    for kind, fields, request in [
        ("capacity", wanted, {"workload": wanted}),
        ("drain", {"hosts": drained}, {"hosts": [drained]}),
        ("failover", {"domain": "rack"}, {"domain": "rack"}),
    ]:
        plan = api.post("/v1/plans", {"kind": kind, **request}).json

        page = visitor.open(f"/console/what-if/{kind}", **fields, wait=1)

        assert page.text("answer") == plan["message"]


def test_queue_and_activity_list_what_the_api_lists(api, visitor, chance):
    waiting, events = api.get("/v1/queue").json["items"], api.get("/v1/events?last=100").json["items"]

    queue, activity = visitor.open("/console/queue"), table(visitor.open("/console/activity"), "content")

    assert [
        (row[1].split()[0], each["message"] in row[-1])
        for row, each in zip(queue.rows("requests"), waiting, strict=True)
    ] == [(each["id"], True) for each in waiting]
    assert [(row["Event"], row["What"]) for row in activity] == [
        (each["kind"], each["message"]) for each in events[::-1]
    ]


@pytest.mark.parametrize(("order", "read", "field"), [("cpus", figure, "cpus"), ("memory", mib, "memory_mib")])
def test_recommendations_show_the_figure_that_orders_them_and_the_buffer(api, visitor, order, read, field):
    chance = random.Random(order)
    for number in range(6):
        asked = {"request_cpus": chance.randint(2, 8), "request_memory_mib": chance.randint(500, 9000)}
        push(api, sample(workload=f"w{number}", cpus=chance.random(), memory_mib=chance.randint(1, 400), **asked))
    listed = api.get(f"/v1/recommendations?order={order}").json

    page = visitor.open("/console/recommendations", order=order)

    columns = ([cell for name, cell in row if name == "To win back"] for row in records(page, "recommendations"))
    shown = [read(cells[order == "memory"]) for cells in columns]
    assert shown == pytest.approx([each[f"reclaimable_{field}"] for each in listed["items"]], rel=0.01)
    assert shown == sorted(shown, reverse=True)
    assert (min(shown) > 0, listed["buffer_percent"]) == (True, 20)
    assert "buffer of 20%" in page.text("recommendations")
