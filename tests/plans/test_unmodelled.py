"""A workload with a constraint that no rule checks is never moved, and plans say so."""

import pytest

from tests.support.builders import GIB, vm
from tests.support.plans import hosts_of_gib, plan, running


@pytest.fixture(autouse=True)
def _fleet(api):
    stuck = running("h1", 30, 30, unmodelled=["host ports"])
    api.apply(*hosts_of_gib(h1=64, h2=256), workloads=[*stuck, *running("h2", 1, movable=False)])


def test_drain_and_failover_strand_it_under_the_constraints_name(api):
    drained, lost = plan(api, "drain", hosts=["h1"]), plan(api, "failover")["unsafe"][0]

    told = [(each["reasons"][0]["rule"], each["message"]) for each in (*drained["stranded"], *lost["stranded"])]
    assert told == [("unmodelled", "It has constraints that are not modelled: host ports.")] * 4


@pytest.mark.parametrize("kind", ["rebalance", "consolidate"])
def test_plan_that_chooses_what_to_move_leaves_it_and_says_so(api, kind):
    made = plan(api, kind)

    assert made["moves"] == []
    assert made["message"].endswith("not modelled: 2 workloads (host ports).")


def test_move_is_refused_though_a_first_placement_is_not(api):
    assert api.place({"move": "h1-0"}).json["reasons"][0]["rule"] == "unmodelled"
    assert api.place(vm(unmodelled=["host ports"])).status_code == 201


def test_it_can_be_preempted(api):
    assert len(api.place(vm(memory_mib=30 * GIB, hosts=["h1"], priority=1), preempt=True).json["victims"]) == 1
