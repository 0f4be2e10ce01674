import pytest

from tests.support.builders import gpus, host
from tests.support.plans import carry_out, hosts_of_gib, ids_on, moves_of, plan, reserve, running


def test_hosts_that_take_the_fewest_moves_are_freed(api):
    workloads = running("h1", 8, 8, 8) + running("h2", 8) + running("h3", 8, 8, 8, 8)
    api.apply(*hosts_of_gib(h1=32, h2=32, h3=32, idle=512), workloads=workloads)

    made = plan(api, "consolidate")
    carry_out(api, made)

    assert (moves_of(made), made["freed_hosts"], ids_on(api, "h2")) == ([("h2-0", "h1")], ["h2"], [])


def test_nothing_moves_off_a_host_that_would_not_end_up_free(api):
    pinned = {"id": "pinned", "host": "h1", "movable": False}
    api.apply(*hosts_of_gib(h1=32, h2=32), workloads=[*running("h1", 20), pinned, *running("h2", 8, 8)])

    made = plan(api, "consolidate")

    assert (made["moves"], made["freed_hosts"]) == ([], [])


def test_host_is_not_half_emptied_to_keep_within_max_moves(api):
    api.apply(*hosts_of_gib(h1=64, h2=64), workloads=running("h1", 1, 1) + running("h2", 1, 1, 1))

    assert [len(plan(api, "consolidate", max_moves=most)["moves"]) for most in (1, 2)] == [0, 2]


def test_shares_are_gathered_to_free_a_whole_gpu(api):
    shares = [{"id": f"job{n}", "host": f"h{n}", "devices": [{"id": "gpu1", "share": n / 4}]} for n in (1, 2)]
    api.apply(*(host(id, devices=gpus(2, shared=True)) for id in ("h1", "h2")), workloads=shares)

    made = plan(api, "consolidate", free="devices")
    carry_out(api, made)

    assert (moves_of(made), made["freed_devices"]) == ([("job1", "h2")], [{"host": "h1", "id": "gpu1"}])
    assert api.get("/v1/workloads/job1").json["devices"][0]["id"] == "gpu1"


def test_second_plan_does_not_refill_what_the_reserved_moves_of_the_first_are_freeing(api):
    api.apply(*hosts_of_gib(a=100, b=100, c=100), workloads=running("a", 30) + running("b", 60) + running("c", 60))
    [move] = plan(api, "consolidate")["moves"]

    reserve(api, move)

    assert plan(api, "consolidate")["moves"] == []


def test_large_host_is_kept_to_take_in_the_small_ones(api):
    workloads = [*running("a", 1), *(each for id in "bcd" for each in running(id, 8))]
    api.apply(*hosts_of_gib(a=100, b=10, c=10, d=10), workloads=workloads)

    assert plan(api, "consolidate")["freed_hosts"] == ["b", "c", "d"]


def test_workload_that_serves_its_host_keeps_it_neither_in_use_nor_unsafe(api):
    daemons = [{"id": f"daemon-{id}", "host": id, "cpus": 1, "serves_host": True} for id in "abc"]
    api.apply(*hosts_of_gib(a=64, b=64, c=64), workloads=running("a", 1) + running("b", 1, 1) + daemons)

    made = plan(api, "consolidate")

    assert (moves_of(made), made["freed_hosts"], plan(api, "failover")["safe"]) == ([("a-0", "b")], ["a"], True)
    assert plan(api, "drain", hosts=["a"])["message"] == "It takes 1 move to empty 1 host."


@pytest.mark.parametrize("reserved", [["a-0"], ["a-0", "a-1"]])
def test_host_is_not_freed_while_a_reserved_move_has_yet_to_leave_it(api, reserved):
    api.apply(*hosts_of_gib(a=10, b=100), workloads=running("a", 1, 1) + running("b", 60))
    api.place(*({"move": id} for id in reserved))

    made = plan(api, "consolidate")

    assert (made["freed_hosts"], made["emptying_hosts"], made["leaving"]) == ([], ["a"], reserved)
    assert len(made["moves"]) == 2 - len(reserved)
