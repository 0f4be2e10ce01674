import itertools

from hypothesis import given
from hypothesis import strategies as st

from scheduler.engine.fitting import fit_items
from scheduler.model.shortfall import Shortfall
from tests.support.builders import GIB, gpu, gpus, host, vm
from tests.support.cluster import Cluster, nearest_shortfall, rules_of


def devices_of(decision):
    return [[(use.id, use.share) for use in each.devices] for each in decision.workloads]


def test_whole_devices_are_assigned_exactly_and_once():
    cluster = Cluster(host("h1", devices=gpus(4)))

    decision = cluster.place(vm(count=2, devices=[gpu(count=2)]))

    assert devices_of(decision) == [[("gpu0", 1), ("gpu1", 1)], [("gpu2", 1), ("gpu3", 1)]]
    assert nearest_shortfall(cluster.place(vm(devices=[gpu()]))).free == 0


def test_missing_model_is_a_mismatch_not_a_shortage():
    cluster = Cluster(host("h1", devices=gpus(4, "T4")))

    refused = cluster.place(vm(devices=[gpu(models=["A100", "H100"])]))

    assert refused.refusal.near_misses[0].shortfalls == (
        Shortfall(rule="devices", detail="has no gpu A100 or H100 (it has gpu T4)"),
    )


def test_share_needs_a_device_that_is_shared():
    cluster = Cluster(host("h1", devices=gpus(1)))

    assert nearest_shortfall(cluster.place(vm(devices=[gpu(share=0.5)]))).detail == "has no shared gpu (it has gpu T4)"


def test_part_must_fit_on_one_device_whatever_is_free_in_total():
    used = [{"id": f"w{n}", "host": "h1", "devices": [{"id": f"gpu{n}", "share": 0.625}]} for n in range(2)]
    cluster = Cluster(host("h1", devices=gpus(2, memory_mib=32 * GIB, shared=True)), workloads=used)

    shortfall = nearest_shortfall(cluster.place(vm(devices=[gpu(memory_mib=16 * GIB)])))

    assert (shortfall.wanted, shortfall.free) == (16 * GIB, 12 * GIB)
    assert devices_of(cluster.place(vm(devices=[gpu(memory_mib=12 * GIB)]))) == [[("gpu0", 0.375)]]


def test_thirds_of_a_device_by_memory_fill_it_exactly():
    cluster = Cluster(host("h1", devices=gpus(1, memory_mib=24 * GIB, shared=True)))

    assert len(cluster.hosts_for(vm(count=3, devices=[gpu(memory_mib=8 * GIB)]))) == 3
    assert rules_of(cluster.place(vm(devices=[gpu(memory_mib=1)]))) == {"devices": 1}


def test_shares_fill_one_device_before_they_break_into_another():
    cluster = Cluster(host("h1", devices=gpus(2, shared=True)))
    cluster.place(vm(count=2, devices=[gpu(share=0.3)]))

    assert devices_of(cluster.place(vm(devices=[gpu()]))) == [[("gpu1", 1)]]
    assert rules_of(cluster.place(vm(devices=[gpu()]))) == {"devices": 1}


def test_request_for_any_model_leaves_the_one_that_its_sibling_needs():
    cluster = Cluster(host("h1", devices=gpus(1, "A100") + gpus(1, "T4", first=1)))

    assert devices_of(cluster.place(vm(devices=[gpu(), gpu(models=["A100"])]))) == [[("gpu1", 1), ("gpu0", 1)]]


def test_two_requests_cannot_both_have_the_last_device():
    cluster = Cluster(host("h1", devices=gpus(1, "A100")))

    assert rules_of(cluster.place(vm(devices=[gpu(), gpu(models=["A100"])]))) == {"devices": 1}


def test_device_keeps_its_use_when_its_host_is_rewritten():
    cluster = Cluster(host("h1", devices=gpus(2)))
    cluster.place(vm(devices=[gpu()]))

    cluster.put(hosts=[host("h0", devices=gpus(1, "A100")), host("h1", devices=gpus(3)[::-1])])

    assert devices_of(cluster.place(vm(devices=[gpu(count=2)]))) == [[("gpu2", 1), ("gpu1", 1)]]


def test_hopeless_fit_of_many_like_devices_is_settled_without_trying_permutations():
    sizes = [dict.fromkeys(range(64), 1)] * 65

    assert fit_items(sizes, dict.fromkeys(range(64), 1)) is None
    assert sorted(fit_items(sizes[1:], dict.fromkeys(range(64), 1))) == list(range(64))


@given(
    st.lists(st.dictionaries(st.integers(0, 3), st.integers(1, 6)), max_size=5),
    st.lists(st.integers(0, 9), min_size=4, max_size=4),
)
def test_fitting_agrees_with_exhaustive_search(items, room):
    def holds(bins):
        return all(sum(item[b] for item, b in zip(items, bins, strict=True) if b == n) <= room[n] for n in range(4))

    found = fit_items(items, dict(enumerate(room)))

    assert holds(found) if found is not None else not any(map(holds, itertools.product(*items)))
