"""Gangs of pods in the service's own loop, against the real API server."""

import pytest

from scheduler.adapters.kubernetes import names
from scheduler.adapters.kubernetes.client.connection import ClusterError, Connection
from scheduler.adapters.kubernetes.translation.pods import bound_pod, request_of
from scheduler.audit.run import audit
from scheduler.model.errors import InvalidError
from tests.support.extended import our_pod
from tests.support.kubernetes import NODES, PODS, node
from tests.support.own_loop import condition_of, member, node_of, scheduler_for, waits
from tests.support.waiting import becomes, eventually
from tests.support.watched import delete_pod


def racked(name, rack, cpus=4):
    document = node(name, cpus)
    document["metadata"]["labels"]["rack"] = rack
    return document


def says(cluster, name, words):
    eventually(lambda: words in condition_of(cluster, name).get("message", ""))


def finish(cluster, name, phase):
    cluster.call("PATCH", f"{PODS}/{name}/status", {"status": {"phase": phase}})


@pytest.fixture
def api(cluster, start_replica):
    yield (api := scheduler_for(start_replica, cluster))
    assert audit(api.manager.database).findings == ()


@pytest.mark.parametrize(
    ("annotation", "value"),
    [
        *((names.GANG_SIZE, size) for size in ("0", "two", "", "10001", "2.5")),
        (names.TOGETHER, "a b"),
        (names.TOGETHER_STRICT, "no"),
    ],
)
def test_bad_annotation_is_named_and_a_bound_member_keeps_its_gang_all_the_same(annotation, value):
    document = member("a")
    document["metadata"] |= {"uid": "u", "namespace": "ml"}
    document["metadata"]["annotations"][annotation], document["spec"]["nodeName"] = value, "n1"

    with pytest.raises(InvalidError) as raised:
        request_of(document)

    assert (list(raised.value.errors), bound_pod(document).workload.gang) == ([annotation], "ml.train")


def test_gang_is_told_by_its_annotations_name_that_no_node_has_its_domain(cluster, api):
    cluster.create(NODES, [racked("a1", "a")])
    cluster.create(PODS, [member("m0", 1, together="rakc")])

    says(cluster, "m0", f"Gang train: {names.TOGETHER}: no host says which 'rakc' it is in")


def test_gang_gathers_is_queued_as_one_and_is_bound_in_one_domain(cluster, api):
    cluster.create(NODES, [racked("a1", "a"), racked("b1", "b")])
    cluster.create(PODS, [member("m0", together="rack")])
    says(cluster, "m0", "has 1 of its 2 members")
    cluster.create(PODS, [member("m1", 3, together="rack")])
    says(cluster, "m0", "disagree on region-scheduler/gang-size: 2 and 3")
    cluster.call("PATCH", f"{PODS}/m1", {"metadata": {"annotations": {names.GANG_SIZE: "2"}}})
    says(cluster, "m0", "waits for room for all its 2 members in one rack")
    assert (api.get("/v1/queue").json["total"], api.ids("/v1/workloads")) == (1, [])
    assert "is number 1 in the queue" in api.get("/v1/history/default/m1").json["explanation"][0]

    delete_pod(cluster, "m1")
    says(cluster, "m0", "has 1 of its 2 members")
    assert api.get("/v1/queue").json["total"] == 0

    cluster.create(PODS, [member(name, together="rack") for name in ("m2", "m3")])
    says(cluster, "m0", "waits for room")
    cluster.create(NODES, [racked("b2", "b", 8)])
    assert {node_of(cluster, name) for name in ("m0", "m2", "m3")} == {"b1", "b2"}
    becomes(lambda: [each["gang"] for each in api.get("/v1/workloads").json["items"]], ["default.train"] * 3)
    assert api.get("/v1/history?name=default/m0").json["items"][0]["placed"] == 2


def test_replacement_takes_the_place_of_a_member_ahead_of_the_queue_unless_that_succeeded(cluster, api):
    cluster.create(NODES, [node(f"n{n}", 4) for n in range(3)])
    cluster.create(PODS, [member(f"m{n}", 3) for n in range(3)])
    homes = [node_of(cluster, f"m{n}") for n in range(3)]
    becomes(lambda: api.get("/v1/workloads?state=confirmed").json["total"], 3)
    cluster.create(PODS, [our_pod(f"other{n}", 4) for n in range(3)])
    assert all(waits(cluster, f"other{n}") for n in range(3))

    finish(cluster, "m0", "Failed")
    becomes(lambda: [id[:5] for id in api.ids("/v1/workloads?state=pending")], ["kept-"])
    assert audit(api.manager.database).findings == ()
    cluster.create(PODS, [member("late", 3)])
    assert node_of(cluster, "late") == homes[0]

    cluster.create(PODS, [member("early", 3)])
    waits(cluster, "early")
    delete_pod(cluster, "m1")
    assert node_of(cluster, "early") == homes[1]

    finish(cluster, "m2", "Succeeded")
    becomes(lambda: api.get("/v1/queue").json["total"], 2)
    for name in ("late", "early"):
        delete_pod(cluster, name)
    assert {node_of(cluster, f"other{n}") for n in range(3)} == set(homes)


def test_member_that_was_never_bound_keeps_its_place_across_a_restart(cluster, api, start_replica, monkeypatch):
    call = Connection.call

    def refusing(self, method, path, *arguments, **query):
        if path.endswith("/m1/binding"):
            raise ClusterError("denied", 403)
        return call(self, method, path, *arguments, **query)

    monkeypatch.setattr(Connection, "call", refusing)
    cluster.create(NODES, [node("n1", 8)])
    cluster.create(PODS, [member("m0"), member("m1")])
    says(cluster, "m1", "binding failed")
    urgent = {"workloads": [{"cpus": 4, "priority": 10, "host_type": "container"}], "queue_seconds": 600}
    assert api.post("/v1/placements", urgent).status_code == 202
    delete_pod(cluster, "m1")
    eventually(lambda: any(id.startswith("kept-") for id in api.ids("/v1/workloads")))
    api.manager.stop()

    api = scheduler_for(start_replica, cluster)
    cluster.create(PODS, [member("m2")])
    assert node_of(cluster, "m2") == "n1"

    delete_pod(cluster, "m2")
    eventually(lambda: any(id.startswith("kept-") for id in api.ids("/v1/workloads")))
    api.clock.advance(121)
    becomes(lambda: api.get("/v1/queue").json["total"], 0)
    assert api.get("/v1/events").status_code == 200


def test_extender_refuses_a_member(start_replica):
    document = member("a")
    document["metadata"] |= {"uid": "u", "namespace": "ml"}

    answer = start_replica().post("/extender/filter", {"Pod": document, "NodeNames": ["n1"]}).json

    assert "cannot place a gang" in answer["FailedNodes"]["n1"]
