import threading

import pytest

from scheduler.managers import planner
from tests.support.api import failure
from tests.support.builders import host, vm
from tests.support.plans import hosts_of_gib, plan, running

QUESTIONS = {
    "drain": {"hosts": ["h1"]},
    "rebalance": {},
    "consolidate": {},
    "failover": {},
    "capacity": {"workload": {"cpus": 1, "standby": True}},
}
sqlite_only = pytest.mark.parametrize("database_kind", ["sqlite"])


@pytest.fixture
def uneven(api):
    api.apply(*hosts_of_gib(h1=64, h2=64), workloads=running("h1", 8, 8, 8, 8) + running("h2", 8))
    return api


@sqlite_only
@pytest.mark.parametrize(
    ("body", "field"),
    [
        ({}, "kind"),
        ({"kind": "defragment"}, "kind"),
        ({"kind": "drain"}, "hosts"),
        ({"kind": "drain", "hosts": ["h1", "h9"]}, "hosts[1]"),
        ({"kind": "drain", "zone": "nowhere"}, "zone"),
        ({"kind": "drain", "hosts": ["h1"], "policy": "tetris"}, "policy"),
        ({"kind": "drain", "hosts": ["h1"], "tolerance": 0.2}, "tolerance"),
        ({"kind": "rebalance", "tolerance": 10}, "tolerance"),
        ({"kind": "rebalance", "max_moves": -1}, "max_moves"),
        ({"kind": "rebalance", "budget_seconds": 101}, "budget_seconds"),
        ({"kind": "failover", "domain": "rakc"}, "domain"),
        ({"kind": "capacity"}, "workload"),
        ({"kind": "capacity", "workload": {"move": "h1-0"}}, "workload"),
        ({"kind": "capacity", "workload": {"cpus": 1, "groups": ["db"]}}, "workload.groups[0]"),
        ({"kind": "capacity", "workload": {"cpus": 1}, "add_hosts": [{"like": "h9"}]}, "add_hosts[0].like"),
        ({"kind": "capacity", "workload": {"cpus": 1}, "add_hosts": [{"cpus": 1}]}, "add_hosts[0].memory_mib"),
        ({"kind": "capacity", "workload": {"cpus": 1}, "remove_hosts": ["h9"]}, "remove_hosts[0]"),
    ],
)
def test_bad_question_names_its_field(uneven, body, field):
    reply = uneven.post("/v1/plans", body)

    assert (failure(reply), list(reply.json["errors"])) == ((422, "invalid"), [field])


@sqlite_only
def test_fleet_without_hosts_has_nothing_to_plan(api):
    assert [plan(api, kind)["moves"] for kind in ("rebalance", "consolidate")] == [[], []]
    assert (plan(api, "failover")["safe"], plan(api, "capacity", workload=vm(cpus=1))["fits"]) == (True, 0)


@sqlite_only
@pytest.mark.parametrize("kind", QUESTIONS)
def test_plan_that_runs_out_of_time_says_so_and_claims_no_more_than_it_knows(uneven, monkeypatch, kind):
    make_plan = planner.make_plan
    monkeypatch.setattr(planner, "make_plan", lambda *given: make_plan(*given[:-1], lambda: True))

    made = plan(uneven, kind, budget_seconds=0.5, **QUESTIONS[kind])

    assert (made["stopped_early"], "time ran out" in made["message"]) == (True, True)
    assert (made.get("safe"), made.get("limited_by"), made.get("freed_hosts", [])) == (None, None, [])


def test_long_plan_is_made_in_another_process_and_is_the_same(uneven, monkeypatch):
    here = plan(uneven, "rebalance")
    monkeypatch.setattr(planner, "_MAX_WORKLOADS_IN_WORKER", 0)
    monkeypatch.setattr(planner, "make_plan", None)

    assert plan(uneven, "rebalance") == here


@sqlite_only
def test_mistake_found_in_another_process_still_names_its_field(uneven, monkeypatch):
    monkeypatch.setattr(planner, "_MAX_WORKLOADS_IN_WORKER", 0)

    assert list(uneven.post("/v1/plans", {"kind": "failover", "domain": "rakc"}).json["errors"]) == ["domain"]


def test_placements_go_on_while_a_plan_thinks_and_it_keeps_to_the_fleet_that_it_began_with(uneven, monkeypatch):
    make_plan, replies = planner.make_plan, []

    def write():
        replies.append(uneven.place(vm(id="late", hosts=["h1"]), confirm=True))
        uneven.apply(host("h3"))

    def interrupted(*given):
        writer = threading.Thread(target=write)
        writer.start()
        writer.join()
        return make_plan(*given[:-1], lambda: False)

    monkeypatch.setattr(planner, "make_plan", interrupted)

    made = plan(uneven, "drain", hosts=["h1"])

    assert (replies[0].status_code, [move["to"] for move in made["moves"]], made["stranded"]) == (201, ["h2"] * 4, [])
