"""No request makes the engine work without bound. The tests count steps, and time nothing."""

import msgspec
import pytest

from benchmarks import hard_requests
from scheduler.engine import effort
from scheduler.engine.conditions import tables
from scheduler.engine.effort import Effort, TrialOverError
from scheduler.engine.explain.messages import refusal_message, tell_decision
from scheduler.engine.explain.names import Names
from scheduler.engine.placement import place
from scheduler.engine.policies import POLICIES
from scheduler.model.history import HistoryEntry, Timings
from scheduler.model.placement.request import PlacementRequest
from tests.support.builders import gpu, gpus, host, network, storage, vm
from tests.support.cluster import Cluster, rules_of


def region(row, host_count):
    inventory, workloads = row(host_count)
    return Cluster(*inventory.pop("hosts"), **inventory), workloads


def request_for(workloads, **options):
    return msgspec.convert({"id": "r", "workloads": workloads, **options}, PlacementRequest)


def decide(cluster, workloads, count, **options):
    return place(cluster.fleet, request_for(workloads, **options), POLICIES["balanced"], effort=count).decision


@pytest.mark.parametrize(
    ("row", "reasons"),
    [
        (hard_requests.disks, {"storage": 300}),
        (hard_requests.shares, {"devices": 300}),
        (hard_requests.cordoned_standby, {"standby": 299, "status": 1}),
        (hard_requests.own_networks, {"standby": 300}),
    ],
)
def test_hard_refusal_is_proved_in_steps_that_do_not_grow_with_the_hosts(row, reasons):
    few, many = Effort(), Effort()

    decide(*region(row, 20), few)
    decision = decide(*region(row, 300), many)

    assert (rules_of(decision), decision.refusal.search_exhausted) == (reasons, False)
    assert few.steps == many.steps < 1500


def test_sixteen_requests_for_64_devices_take_one_pass():
    decision = decide(*region(hard_requests.many_devices, 10), count := Effort())

    assert len({use.id for use in decision.workloads[0].devices}) == 1024
    assert count.steps < 1500


def test_search_that_is_given_up_is_made_once_for_hosts_that_are_alike_and_finds_the_one_that_differs():
    _, [workload] = hard_requests.unlike_hosts(1)
    inventory = hard_requests.with_storages(100, lambda n, at: 1_000_000 + at if n < 99 else 1_100_000)
    cluster = Cluster(*inventory.pop("hosts"), **inventory)

    decision = decide(cluster, [workload], count := Effort())

    assert decision.workloads[0].host == "h00099"
    assert count.searches_cut == 1


def test_search_of_hosts_that_all_differ_stops_at_its_limit_and_never_says_that_there_is_no_room():
    cluster, workloads = region(hard_requests.unlike_hosts, 100)

    decision = decide(cluster, workloads, count := Effort(5000))

    assert (rules_of(decision), decision.refusal.search_exhausted) == ({"search": 100}, True)
    assert count.steps < 5100
    request, timings = request_for(workloads), Timings(queued_ms=0, decided_ms=0)
    entry = HistoryEntry(request=request, decision=decision, at_ms=0, position=(0, 0), weights={}, timings=timings)
    for words in (refusal_message(request, decision.refusal), tell_decision(entry, Names())[2]):
        assert "a fit may exist" in words
        assert "can take" not in words


def test_one_host_whose_search_was_given_up_is_not_said_to_lack_room():
    cluster, workloads = region(hard_requests.unlike_hosts, 2)

    assert cluster.place(workloads[0] | {"hosts": ["h00001"]}).refusal.search_exhausted


def test_request_has_a_limit_by_default(monkeypatch):
    monkeypatch.setattr(effort, "SEARCH_STEPS", 100)
    monkeypatch.setattr(effort, "STEPS_PER_WORKLOAD", 1)
    cluster, workloads = region(hard_requests.distinct_shapes, 20)

    assert cluster.place(*workloads).refusal.search_exhausted
    assert not cluster.fleet.workload_count(slice(None)).any()


@pytest.mark.parametrize("row", [hard_requests.distinct_shapes, hard_requests.pairs])
def test_large_plain_request_is_well_within_its_limit(row):
    cluster, workloads = region(row, 100)

    decision = decide(cluster, workloads, count := Effort())

    assert not decision.refusal
    assert count.steps < effort.STEPS_PER_WORKLOAD * len(decision.workloads) / 2


def test_trial_that_runs_out_leaves_nothing_booked():
    cluster, workloads = region(hard_requests.distinct_shapes, 10)

    with pytest.raises(TrialOverError):
        decide(cluster, workloads, Effort(2500, is_trial=True), best_effort=True)

    assert not cluster.fleet.workload_count(slice(None)).any()


def test_hosts_are_alike_only_if_the_same_devices_suit():
    cluster = Cluster(
        *(host(f"a{n:02}", devices=[*gpus(1, shared=True), *gpus(1, "A10", 1, shared=True)]) for n in range(30)),
        host("z", devices=gpus(2, shared=True)),
    )

    assert cluster.hosts_for(vm(devices=[gpu(share=share, models=["T4"]) for share in (0.6, 0.7)])) == ["z"]


@pytest.mark.parametrize("part", ["nics", "disks"])
def test_only_pair_that_shares_a_network_or_a_storage_across_racks_gets_the_standby(part):
    def reaching(id, rack, name):
        return host(id, labels={"rack": rack}, networks=[name], storages=[name])

    names = [f"r{n}" for n in range(10)]
    cluster = Cluster(
        *(reaching(f"a{n:02}", names[n // 2], names[n // 2]) for n in range(20)),
        reaching("y", "r1", "both"),
        reaching("z", "r0", "both"),
        networks=[network(name) for name in (*names, "both")],
        storages=[storage(name) for name in (*names, "both")],
    )
    wanted = {"nics": [{}], "disks": [{"size_mib": 1}]}[part]

    [placed] = cluster.place(vm(cpus=1, standby=True, standby_domain="rack", **{part: wanted})).workloads

    assert (placed.host, placed.standby_host) == ("y", "z")


def test_conditional_tags_are_evaluated_for_distinct_values_and_then_for_changed_hosts_alone(monkeypatch):
    evaluated, parse = [], tables.parse
    monkeypatch.setattr(tables, "parse", lambda text: evaluated.append(text) or parse(text))
    cluster, [workload] = region(hard_requests.conditional_tags, 3000)

    assert cluster.hosts_for(workload) == ["h00002"]
    assert len(evaluated) == 2 * 600

    cluster.put(groups=[{"id": "g", "policy": "apart"}])
    cluster.place(workload)
    assert len(evaluated) == 2 * 600

    cluster.put(hosts=[host("a", labels={"key2": "yes", "key5": "yes"})])
    assert cluster.hosts_for(workload) == ["a"]
    assert len(evaluated) == 3 * 600
