"""Several processes' worth of managers on one ledger."""

import gc

import pytest

from scheduler.engine.fleet import Fleet
from tests.support.api import at_once, failure
from tests.support.builders import GIB, gpu, gpus, host, vm


def test_exactly_eight_of_twenty_concurrent_requests_fit(start_replica):
    replicas = [start_replica(), start_replica()]
    replicas[0].apply(host("h1", memory_mib=64 * GIB))

    replies = at_once([lambda api=api: api.place(vm(memory_mib=8 * GIB)) for api in replicas * 10])

    assert sorted(reply.status_code for reply in replies) == [201] * 8 + [409] * 12


def test_of_two_concurrent_gangs_one_is_placed_whole_and_the_other_holds_nothing(start_replica):
    replicas = [start_replica(), start_replica()]
    replicas[0].apply(host("h1", cpus=2), host("h2", cpus=2))

    replies = at_once([lambda api=api: api.place(vm(cpus=1, count=3)) for api in replicas])

    assert sorted(reply.status_code for reply in replies) == [201, 409]
    assert len(replicas[1].ids("/v1/workloads")) == 3


def test_concurrent_retries_of_one_id_book_once(start_replica):
    replicas = [start_replica(), start_replica()]
    replicas[0].apply(host("h1"))

    replies = at_once([lambda api=api: api.place(vm(cpus=1), id="p") for api in replicas * 6])

    assert sorted(reply.status_code for reply in replies) == [200] * 11 + [201]
    assert replicas[0].usage("h1", "cpus")["pending"] == 1


def test_gpu_granted_by_a_replica_that_is_gone_stays_granted(start_replica):
    first, second = start_replica(), start_replica()
    second.apply(host("h1", devices=gpus(2)))
    first.place(vm(devices=[gpu()]))
    first.manager.stop()

    assert second.place(vm(devices=[gpu()])).json["workloads"][0]["devices"] == [{"id": "gpu1", "share": 1}]
    assert failure(second.place(vm(devices=[gpu()]))) == (409, "no_capacity")


def test_read_sees_every_write_that_another_replica_has_answered(start_replica):
    writer, reader = start_replica(), start_replica()
    writer.apply(host("h1"))

    for count in range(1, 20):
        writer.place(vm(cpus=1))
        assert reader.usage("h1", "cpus")["pending"] == count


@pytest.mark.parametrize("database_kind", ["sqlite"])
def test_copies_of_the_fleet_are_freed_without_the_collector(api):
    def fleets():
        return sum(isinstance(each, Fleet) for each in gc.get_objects())

    api.apply(host("h1", type="container"), host("h2"), workloads=[{"id": "w", "host": "h1", "cpus": 1}])
    gc.collect()
    gc.disable()
    try:
        before = fleets()
        api.place(vm(cpus=1, project="p"), id="dry", dry_run=True)
        api.post("/v1/history/dry/replay")
        api.post("/v1/plans", {"kind": "drain", "hosts": ["h1"]})
        pod = {"metadata": {"uid": "u", "name": "p", "namespace": "n"}, "spec": {"containers": [{"name": "main"}]}}
        offer = {"Pod": pod, "NodeNames": ["h1"]}
        assert api.post("/extender/filter", offer).json["NodeNames"] == ["h1"]
        assert api.post("/extender/prioritize", offer).json == [{"Host": "h1", "Score": 10}]
        api.get("/v1/hosts")

        assert fleets() == before
    finally:
        gc.enable()
