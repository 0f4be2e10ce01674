from tests.support.builders import GIB, gpu, gpus, host, vm
from tests.support.cluster import Cluster


def test_request_that_fails_holds_nothing():
    cluster = Cluster(host("h1", cpus=4))

    refused = cluster.place(vm(cpus=1, count=5))

    assert (refused.outcome, refused.refusal.fits) == ("refused", 4)
    assert cluster.hosts_for(vm(cpus=4)) == ["h1"]


def test_best_effort_keeps_those_that_fit():
    cluster = Cluster(host("h1", cpus=4))

    decision = cluster.place(vm(id="huge", cpus=9), vm(cpus=2, count=3), id="job", best_effort=True)

    assert [each.id for each in decision.workloads] == ["job-1", "job-2"]
    assert (decision.outcome, decision.unplaced) == ("partial", ("huge", "job-3"))


def test_hardest_workload_goes_first_and_the_answer_keeps_request_order():
    cluster = Cluster(host("big", cpus=16), host("small", cpus=4))

    decision = cluster.place(vm(id="easy", cpus=2), vm(id="hard", cpus=16))

    assert [(each.id, each.host) for each in decision.workloads] == [("easy", "small"), ("hard", "big")]
    assert not decision.repacked


def test_workload_with_one_possible_host_is_harder_than_a_larger_one_with_two():
    cluster = Cluster(host("h1", cpus=8), host("h2", cpus=8))

    assert cluster.hosts_for(vm(cpus=8), vm(cpus=1, hosts=["h1"])) == ["h2", "h1"]


def test_request_that_spreading_would_break_is_packed_rather_than_refused():
    cluster = Cluster(host("h1", cpus=6), host("h2", cpus=6))

    decision = cluster.place(vm(cpus=3, count=2), vm(cpus=2, count=3), policy="spread")

    assert [each.host for each in decision.workloads] == ["h1", "h1", "h2", "h2", "h2"]
    assert decision.repacked


def test_ties_go_to_the_lowest_id_whatever_the_order_of_arrival():
    cluster = Cluster(host("c"), host("b"))
    cluster.put(hosts=[host("a")])

    assert cluster.hosts_for(vm(cpus=1, count=3)) == ["a", "b", "c"]


def test_spread_uses_every_empty_host_before_any_twice():
    cluster = Cluster(host("large", cpus=256), host("small", cpus=4, memory_mib=8 * GIB))

    assert sorted(cluster.hosts_for(vm(cpus=2, memory_mib=GIB, count=2), policy="spread")) == ["large", "small"]


def test_pack_fills_a_host_before_it_opens_another():
    cluster = Cluster(host("h1", cpus=8), host("h2", cpus=8), host("h3", cpus=8))

    assert cluster.hosts_for(vm(cpus=2, count=5), policy="pack") == ["h1"] * 4 + ["h2"]


def test_balanced_puts_a_lopsided_workload_where_it_evens_a_host_out():
    running = [
        {"id": "a", "host": "cpu-busy", "cpus": 32},
        {"id": "b", "host": "a-memory-busy", "memory_mib": 128 * GIB},
    ]
    cluster = Cluster(host("cpu-busy"), host("a-memory-busy"), workloads=running)

    assert cluster.hosts_for(vm(cpus=1, memory_mib=64 * GIB)) == ["cpu-busy"]


def test_plain_workloads_use_gpu_hosts_last():
    cluster = Cluster(host("a-gpu", devices=gpus(2)), host("plain", cpus=8))

    assert cluster.hosts_for(vm(cpus=4, count=3)) == ["plain", "plain", "a-gpu"]


def test_pack_avoids_stranding_gpus_for_want_of_cpus():
    cluster = Cluster(host("few-cpus", cpus=16, devices=gpus(4)), host("many-cpus", cpus=96, devices=gpus(4)))

    assert cluster.hosts_for(vm(cpus=16, devices=[gpu()]), policy="pack") == ["many-cpus"]


def test_cache_of_shapes_is_bounded():
    cluster = Cluster(host("h1"))

    for size in range(1, 400):
        cluster.place(vm(memory_mib=size))

    assert len(cluster.fleet.rankings) == 256


def test_load_outweighs_project_spread_which_settles_equals():
    ours = [{"id": f"w{n}", "host": "h1", "project": "blue", "cpus": 0.4, "memory_mib": 1700} for n in range(30)]
    theirs = [{"id": "big", "host": "h2", "cpus": 58, "memory_mib": 230 * GIB}]
    equals = [{"id": project, "host": id, "project": project} for id, project in (("h1", "blue"), ("h2", "red"))]

    def host_among(running):
        return Cluster(host("h1"), host("h2"), workloads=running).hosts_for(vm(cpus=1, project="blue"), policy="spread")

    assert (host_among(ours + theirs), host_among(equals)) == (["h1"], ["h2"])


def test_of_equally_full_hosts_the_one_with_fewer_creations_in_flight_wins():
    cluster = Cluster(host("h1"), host("h2"), workloads=[{"id": "w", "host": "h2", "cpus": 1}])
    cluster.place(vm(cpus=1, hosts=["h1"]))

    assert cluster.hosts_for(vm(cpus=1)) == ["h2"]
