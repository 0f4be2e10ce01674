"""The loop and volume claims, against the real API server. The tests play the provisioner and the volume controller."""

from functools import partial

import pytest

from scheduler.adapters.kubernetes.loop import pod_loop
from scheduler.adapters.kubernetes.names import BIND_COMPLETED, GANG, SELECTED_NODE
from tests.support.extended import our_pod
from tests.support.kubernetes import HOSTNAME, NODES, PODS, node
from tests.support.own_loop import condition_of, member, node_of, scheduler_for, waits
from tests.support.volumes import (
    CAPACITIES,
    CLAIMS,
    CLASSES,
    CSI_NODES,
    DRIVER,
    DRIVERS,
    VOLUMES,
    bound_claim,
    claim,
    csi_node,
    mounting,
    storage_removed_afterwards,
    volume,
)
from tests.support.waiting import becomes, eventually
from tests.support.watched import create_pod, delete_pod, offering

ZONE = "topology.kubernetes.io/zone"


@pytest.fixture
def api(cluster, start_replica):
    with storage_removed_afterwards(cluster):
        cluster.create(
            NODES, [offering(name, {}, {ZONE: zone}) for name, zone in {"n1": "a", "n2": "b", "n3": "b"}.items()]
        )
        yield scheduler_for(start_replica, cluster)


def start(cluster, name, *claims):
    create_pod(cluster, our_pod(name, spec={"volumes": mounting(*claims)}))


def late_class(cluster, provisioner=DRIVER, **fields):
    stated = {"provisioner": provisioner, "volumeBindingMode": "WaitForFirstConsumer", **fields}
    cluster.call("POST", CLASSES, {"metadata": {"name": "late"}, **stated})


def selected_node(cluster, name):
    return cluster.call("GET", f"{CLAIMS}/{name}")["metadata"].get("annotations", {}).get(SELECTED_NODE)


def complete(cluster, name, volume_name):
    patch = {"metadata": {"annotations": {BIND_COMPLETED: "yes"}}, "spec": {"volumeName": volume_name}}
    cluster.call("PATCH", f"{CLAIMS}/{name}", patch)


def is_bound(cluster, name):
    return "nodeName" in cluster.call("GET", f"{PODS}/{name}")["spec"]


def reserved(api):
    return [each["host"] for each in api.get("/v1/workloads?state=pending").json["items"]]


def test_pod_waits_for_its_claim_and_then_for_room_to_attach_its_volume(cluster, api):
    cluster.create(CSI_NODES, [csi_node("n1", 1)])
    becomes(lambda: api.get("/v1/hosts/n1").json.get("max_attachments"), {DRIVER: 1})
    start(cluster, "first", "one")
    assert waits(cluster, "first") == 'persistentvolumeclaim "one" not found'
    assert api.get("/v1/history/default/first").json["explanation"][1:3] == [
        'Its condition says: persistentvolumeclaim "one" not found',
        "This is how it would fare now, but for its persistent volumes, which this dry run does not check.",
    ]
    cluster.call("POST", CLAIMS, claim("one"))
    becomes(lambda: condition_of(cluster, "first")["message"], 'persistentvolumeclaim "one" is not bound yet')

    cluster.call("POST", VOLUMES, volume("one", within=(ZONE, "a")))
    complete(cluster, "one", "one")
    assert node_of(cluster, "first") == "n1"

    bound_claim(cluster, "two", labels={ZONE: "a"})
    start(cluster, "second", "two")
    eventually(lambda: "1 node unable to attach a volume" in waits(cluster, "second"))
    delete_pod(cluster, "first")
    assert node_of(cluster, "second") == "n1"


def test_pod_is_bound_only_after_provisioning_and_tries_another_node_if_that_fails(cluster, api):
    late_class(cluster, allowedTopologies=[{"matchLabelExpressions": [{"key": ZONE, "values": ["b"]}]}])
    start(cluster, "db", "data")
    assert "not found" in waits(cluster, "db")
    cluster.call("POST", CLAIMS, claim("data", storageClassName="late"))
    becomes(lambda: selected_node(cluster, "data"), "n2")
    becomes(lambda: condition_of(cluster, "db")["reason"], "WaitingForVolumes")
    assert reserved(api) == ["n2"]

    cluster.call("PATCH", f"{CLAIMS}/data", {"metadata": {"annotations": {SELECTED_NODE: None}}})
    becomes(lambda: selected_node(cluster, "data"), "n3")
    create_pod(cluster, our_pod("other", spec={"volumes": [{"name": "logs", "hostPath": {"path": "/var/log"}}]}))
    assert (bool(node_of(cluster, "other")), is_bound(cluster, "db")) == (True, False)

    complete(cluster, "data", "made")
    cluster.call("POST", VOLUMES, volume("made", within=(HOSTNAME, "n3")))
    assert node_of(cluster, "db") == "n3"


def test_ephemeral_volume_goes_where_there_is_capacity_and_a_deleted_claim_frees_the_node(cluster, api):
    cluster.call("POST", DRIVERS, {"metadata": {"name": DRIVER}, "spec": {"storageCapacity": True}})
    for name, size in (("n1", "1Gi"), ("n3", "5Gi")):
        stated = {"storageClassName": "late", "capacity": size, "nodeTopology": {"matchLabels": {HOSTNAME: name}}}
        cluster.call("POST", CAPACITIES, {"metadata": {"name": name}, **stated})
    late_class(cluster)
    wanted = claim("job-tmp", "5Gi", storageClassName="late")
    source = {"name": "tmp", "ephemeral": {"volumeClaimTemplate": {"spec": wanted["spec"]}}}
    uid = create_pod(cluster, our_pod("job", spec={"volumes": [source]}))
    assert "has yet to be created" in waits(cluster, "job")

    owner = {"apiVersion": "v1", "kind": "Pod", "name": "job", "uid": uid, "controller": True}
    cluster.call("POST", CLAIMS, wanted | {"metadata": {"name": "job-tmp", "ownerReferences": [owner]}})
    becomes(lambda: selected_node(cluster, "job-tmp"), "n3")

    cluster.call("DELETE", f"{CLAIMS}/job-tmp")
    becomes(lambda: reserved(api), [])


def test_each_claim_gets_the_smallest_free_volume_that_matches_and_none_is_given_twice(cluster, api):
    def claimed():
        volumes = cluster.call("GET", VOLUMES)["items"]
        return {
            each["spec"]["claimRef"]["name"]: each["metadata"]["name"] for each in volumes if "claimRef" in each["spec"]
        }

    for name, size in (("tiny", "1Gi"), ("small", "2Gi"), ("medium", "3Gi"), ("large", "9Gi")):
        cluster.call("POST", VOLUMES, volume(name, size, within=(HOSTNAME, "n2"), storageClassName="late"))
    for name in ("tiny", "small", "medium", "large"):
        cluster.call("PATCH", f"{VOLUMES}/{name}/status", {"status": {"phase": "Available"}})
    late_class(cluster, "kubernetes.io/no-provisioner")
    for name in ("a", "b"):
        cluster.call("POST", CLAIMS, claim(name, "2Gi", storageClassName="late"))
        start(cluster, name, name)

    becomes(lambda: set(claimed().values()), {"small", "medium"})
    assert not any(is_bound(cluster, name) for name in "ab")
    for name, volume_name in claimed().items():
        complete(cluster, name, volume_name)
    assert (node_of(cluster, "a"), node_of(cluster, "b")) == ("n2", "n2")


def test_member_of_a_gang_keeps_its_place_and_asks_again_if_its_volume_cannot_be_made(cluster, api):
    late_class(cluster)
    for name in "ab":
        cluster.call("POST", CLAIMS, claim(name, storageClassName="late"))
        document = our_pod(name, spec={"volumes": mounting(name)}, gang_size=2)
        document["metadata"]["labels"] = {GANG: "job"}
        create_pod(cluster, document)
    first, other = (eventually(partial(selected_node, cluster, name)) for name in "ab")

    cluster.call("PATCH", f"{CLAIMS}/a", {"metadata": {"annotations": {SELECTED_NODE: None}}})

    becomes(lambda: selected_node(cluster, "a"), first)
    assert sorted(reserved(api)) == sorted([first, other])


def test_no_member_of_a_gang_is_bound_until_all_have_their_volumes(cluster, api):
    late_class(cluster)
    for name, claims in {"a": ["a"], "b": ["b"], "launcher": []}.items():
        cluster.create(CLAIMS, [claim(each, storageClassName="late") for each in claims])
        document = our_pod(name, spec={"volumes": mounting(*claims)}, gang_size=3)
        document["metadata"]["labels"] = {GANG: "job"}
        create_pod(cluster, document)
    nodes = {name: eventually(partial(selected_node, cluster, name)) for name in "ab"}

    def provision(name):
        cluster.call("POST", VOLUMES, volume(name, within=(HOSTNAME, nodes[name])))
        complete(cluster, name, name)

    provision("a")
    eventually(lambda: "other members" in condition_of(cluster, "launcher").get("message", ""))
    assert not any(is_bound(cluster, name) for name in ("a", "b", "launcher"))

    provision("b")
    assert ({name: node_of(cluster, name) for name in "ab"}, bool(node_of(cluster, "launcher"))) == (nodes, True)


@pytest.mark.parametrize("names", [["db"], ["db", "launcher"]], ids=["alone", "gang"])
def test_pods_that_wait_too_long_for_a_volume_give_their_node_to_the_queue(cluster, start_replica, monkeypatch, names):
    monkeypatch.setattr(pod_loop, "_LAST_RETRY_SECONDS", 0.2)
    with storage_removed_afterwards(cluster):
        cluster.create(NODES, [node("n1", 4)])
        late_class(cluster)
        cluster.call("POST", CLAIMS, claim("data", storageClassName="late"))
        for name in names:
            waiting = member(name, cpus=2) if len(names) > 1 else our_pod(name, 2)
            waiting["spec"]["volumes"] = mounting("data") if name == "db" else []
            create_pod(cluster, waiting)
        api = scheduler_for(start_replica, cluster)
        becomes(lambda: {condition_of(cluster, name).get("reason") for name in names}, {"WaitingForVolumes"})
        create_pod(cluster, our_pod("other", 4))
        assert "short of CPUs" in waits(cluster, "other")

        monkeypatch.setattr(pod_loop, "_VOLUMES_SECONDS", 0)
        assert node_of(cluster, "other") == "n1"
        becomes(lambda: {condition_of(cluster, name)["reason"] for name in names}, {"Unschedulable"})
        assert (api.get("/v1/queue").json["total"], any(is_bound(cluster, name) for name in names)) == (1, False)

        cluster.call("POST", VOLUMES, volume("made", within=(HOSTNAME, "n1")))
        complete(cluster, "data", "made")
        delete_pod(cluster, "other")
        assert {node_of(cluster, name) for name in names} == {"n1"}
