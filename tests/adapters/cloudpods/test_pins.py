"""`cpu_numa_pin` in replies."""

from tests.support.builders import GIB, host
from tests.support.cloudpods_calls import filtered, guest, schedule
from tests.support.numa import numa_host

UNCOUNTED = [{"memory_mib": 0}] * 2


def pinning_host(id, **fields):
    return numa_host(id, labels={"cloudpods/pins": "yes"}, **fields)


def pins(api, body):
    return [entry["cpu_numa_pin"] for entry in schedule(api, body)]


def entry(node, cpus, memory_mib=None, extra=0):
    return {"node_id": node, "cpu_pin": cpus, "mem_size_mb": memory_mib, "extra_cpu_count": extra}


def test_guests_of_one_batch_get_different_cpus_with_siblings_side_by_side(api):
    api.apply(pinning_host("h1", nodes=1, node_fields=[{"siblings": ["0,4", "1,5", "2,6", "3,7"]}]))

    assert pins(api, guest(4, count=2)) == [[entry(0, [0, 4, 1, 5], 4096)], [entry(0, [2, 6, 3, 7], 4096)]]


def test_large_guest_is_split_evenly_with_its_extra_cpus(api):
    api.apply(pinning_host("h1", cpus=4))

    assert pins(api, guest(4, extra_cpu_count=1)) == [[entry(0, [0, 1, 2], 2048, 1), entry(1, [4, 5], 2048)]]


def test_commit_bound_lets_a_guest_have_a_cpu_twice_and_uncounted_memory_is_null(api):
    api.apply(pinning_host("h1", cpus=2, cpu_ratio=2, pins_per_cpu=2, node_fields=UNCOUNTED))

    assert pins(api, guest(3, 20 * GIB)) == [[entry(0, [0, 1, 0])]]


def test_memory_that_is_no_whole_gib_is_placed_without_pins(api):
    api.apply(pinning_host("h1"))

    assert pins(api, guest(2, 1536, extra_cpu_count=1)) == [[]]


def test_host_that_does_not_allocate_by_node_gives_null_even_with_a_topology(api):
    api.apply(pinning_host("h1", enabled=False), numa_host("h2"))

    assert pins(api, guest()) == [None]


def test_migration_keeps_its_node_count_and_a_host_that_cannot_is_listed_in_the_forecast(api):
    api.apply(pinning_host("h1"), pinning_host("one", nodes=1), host("source"))
    body = guest(host_id="source", cpu_numa_pin=[entry(0, [0]), entry(1, [8])])

    assert filtered(api, body)["one"] == "host_memory"
    assert pins(api, body) == [[entry(0, [0], 2048), entry(1, [8], 2048)]]


def test_migration_of_a_guest_without_pins_gets_none(api):
    api.apply(pinning_host("h1"), host("source"))

    assert pins(api, guest(host_id="source")) == [[]]


def test_repinning_stays_on_the_guests_host_near_the_nodes_that_it_prefers(api):
    api.apply(pinning_host("empty", gib=64), pinning_host("h1"))

    [answer] = schedule(api, guest(host_id="h1", reset_cpu_numa_pin=True, prefer_numa_nodes=[1]))

    assert (answer["host_id"], answer["cpu_numa_pin"]) == ("h1", [entry(1, [8, 9], 4096)])


def test_backup_has_pins_of_its_own(api):
    api.apply(pinning_host("h1"), pinning_host("h2"))

    assert schedule(api, guest(backup=True))[0]["backup_candidate"]["cpu_numa_pin"] == [entry(0, [0, 1], 4096)]
