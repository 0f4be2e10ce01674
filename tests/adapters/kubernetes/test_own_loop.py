"""The service schedules pods by itself, against the real API server."""

from itertools import count

import pytest

from scheduler.adapters.kubernetes.adapter import check_settings
from scheduler.adapters.kubernetes.client.connection import ClusterError, Connection
from scheduler.audit.run import audit
from scheduler.config.settings import KubernetesSettings
from scheduler.managers.commands import Reserving
from scheduler.managers.decider import PostponedError
from scheduler.model.errors import InvalidError
from tests.support.extended import gpu_node, our_pod
from tests.support.kubernetes import HOSTNAME, NODES, PODS, node, pod
from tests.support.own_loop import condition_of, events_of, member, node_of, scheduler_for, waits
from tests.support.waiting import becomes, eventually
from tests.support.watched import delete_pod, gpu_class, gpu_slice, offering


@pytest.fixture
def schedule(cluster, start_replica):
    started = []

    def start(nodes=(), pods=()):
        cluster.create(NODES, nodes)
        for each in pods:
            cluster.call("POST", PODS, each)
        started.append(scheduler_for(start_replica, cluster))
        return started[-1]

    yield start
    assert audit(started[-1].manager.database).findings == ()


def test_pods_are_bound_with_their_devices_and_others_are_left_alone(cluster, schedule):
    api = schedule(
        [node("plain"), gpu_node("gpus", 2, shared=True)], [pod("not-ours"), our_pod("share", gpu_share=0.5)]
    )

    cluster.create(PODS, [our_pod(f"p{n}") for n in range(20)])

    assert (node_of(cluster, "share"), {node_of(cluster, f"p{n}") for n in range(20)}) == ("gpus", {"plain"})
    assert cluster.call("GET", f"{PODS}/share")["metadata"]["annotations"]["region-scheduler/devices"] == "gpu0"
    becomes(lambda: api.get("/v1/workloads?state=confirmed").json["total"], 21)
    becomes(lambda: events_of(cluster, "p0"), [("Scheduled", "Successfully assigned default/p0 to plain")])
    assert "nodeName" not in cluster.call("GET", f"{PODS}/not-ours")["spec"]
    assert api.get("/v1/history/default/p0").json["result"]["workloads"][0]["host"] == "plain"
    assert [each["name"] for each in api.get("/v1/workloads?host=gpus").json["items"] if each["devices_from"]] == [
        "default/share"
    ]


def test_pod_that_does_not_fit_says_why_and_is_bound_when_room_comes_in_order_of_creation(cluster, schedule):
    api = schedule([node("n1", 4)], [our_pod("a-running", 4), our_pod("b-first", 4), our_pod("c-second", 4)])

    assert waits(cluster, "b-first") == "0/1 nodes are available: 1 node short of CPUs."
    assert condition_of(cluster, "b-first")["reason"] == "Unschedulable"
    becomes(lambda: [reason for reason, _ in events_of(cluster, "b-first")], ["FailedScheduling"])
    delete_pod(cluster, "a-running")
    assert (node_of(cluster, "b-first"), api.get("/v1/queue").json["total"]) == ("n1", 1)

    cluster.create(NODES, [node("n2", 4)])
    assert node_of(cluster, "c-second") == "n2"


def test_pod_waits_for_its_gates_and_for_the_pod_that_it_must_be_beside(cluster, schedule):
    term = {"labelSelector": {"matchLabels": {"app": "db"}}, "topologyKey": HOSTNAME}
    web = our_pod("web", spec={"affinity": {"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}})
    db = our_pod("db", spec={"schedulingGates": [{"name": "hold"}], "nodeSelector": {HOSTNAME: "n2"}})
    db["metadata"]["labels"] = {"app": "db"}
    schedule([node("n1"), node("n2")], [db, web])
    assert (bool(waits(cluster, "web")), condition_of(cluster, "db")["reason"]) == (True, "SchedulingGated")

    cluster.call("PATCH", f"{PODS}/db", {"spec": {"schedulingGates": []}})

    assert (node_of(cluster, "db"), node_of(cluster, "web")) == ("n2", "n2")


def test_waiting_pod_that_is_changed_is_decided_anew_and_one_that_is_deleted_leaves_the_queue(cluster, schedule):
    tainted = node("n1") | {"spec": {"taints": [{"key": "x", "effect": "NoSchedule"}]}}
    api = schedule([tainted], [our_pod("changed"), our_pod("deleted")])
    assert all("taint" in waits(cluster, name) for name in ("changed", "deleted"))

    delete_pod(cluster, "deleted")
    tolerations = cluster.call("GET", f"{PODS}/changed")["spec"].get("tolerations", [])
    cluster.call(
        "PATCH", f"{PODS}/changed", {"spec": {"tolerations": [*tolerations, {"key": "x", "operator": "Exists"}]}}
    )

    assert node_of(cluster, "changed") == "n1"
    becomes(lambda: api.get("/v1/queue").json["total"], 0)


def test_pod_that_cannot_be_checked_or_read_is_never_bound_and_says_what_to_do(cluster, schedule):
    claim = {"resourceClaims": [{"name": "gpu", "resourceClaimName": "gpu"}]}
    api = schedule(
        [node("n1")], [our_pod("claim", spec=claim), our_pod("typo", policy="pakc"), our_pod("late", group="g")]
    )

    assert "resource claims. Remove that, or create the pod with another schedulerName" in waits(cluster, "claim")
    assert "region-scheduler/policy" in waits(cluster, "typo")
    assert ("there is no group 'g'" in waits(cluster, "late"), api.ids("/v1/workloads")) == (True, [])

    api.apply(groups=[{"id": "g"}])
    assert node_of(cluster, "late") == "n1"


def test_pod_is_not_bound_to_gpus_that_only_a_resource_slice_offers(cluster, schedule):
    dra = "/apis/resource.k8s.io/v1"
    cluster.create(f"{dra}/deviceclasses", [gpu_class()])
    cluster.create(f"{dra}/resourceslices", [gpu_slice("sliced", "gpu")])
    try:
        api = schedule([node("sliced")], [our_pod("train", gpus=1), our_pod("web")])
        assert ("label" in waits(cluster, "train"), node_of(cluster, "web")) == (True, "sliced")
        assert len(api.get("/v1/hosts/sliced").json["devices"]) == 1

        cluster.create(NODES, [gpu_node("plugged", 1)])
        assert node_of(cluster, "train") == "plugged"
    finally:
        for kind in ("resourceslices", "deviceclasses"):
            cluster.call("DELETE", f"{dra}/{kind}")


def test_backlog_is_shared_between_namespaces_by_weight_and_not_by_age(cluster, start_replica):
    others = "/api/v1/namespaces/kube-public/pods"
    start_replica().apply(quotas=[{"id": "q", "project": "kube-public", "weight": 3}])
    cluster.create(NODES, [node("n1", 8)])
    for path in (PODS, others):
        cluster.create(path, [our_pod(f"p{n}") for n in range(8)])
    try:
        api = scheduler_for(start_replica, cluster)

        becomes(lambda: api.get("/v1/queue").json["total"], 8)
        assert api.get("/v1/workloads?project=kube-public").json["total"] == 6
    finally:
        cluster.call("DELETE", others, {"gracePeriodSeconds": 0})


def test_new_holder_binds_what_was_reserved_and_keeps_the_queues_order(cluster, schedule, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("scheduler.adapters.kubernetes.loop.bindings.Bindings.start", lambda *_: None)
        first = schedule([node("n1", 4), node("n2", 4)], [our_pod(name, 4) for name in ("a", "b", "c", "d")])
        becomes(lambda: first.get("/v1/queue").json["total"], 2)
        reserved = {each["name"]: each["host"] for each in first.get("/v1/workloads").json["items"]}
        waiting = first.ids("/v1/queue")
        first.manager.stop()
    delete_pod(cluster, "d")

    api = schedule()

    assert {f"default/{name}": node_of(cluster, name) for name in "ab"} == reserved
    becomes(lambda: api.ids("/v1/queue"), waiting[:1])
    assert api.get("/v1/history?outcome=placed").json["total"] == 2


def test_new_holder_decides_anew_only_the_queued_pods_that_changed_meanwhile(cluster, schedule):
    tainted = node("n1") | {"spec": {"taints": [{"key": "x", "effect": "NoSchedule"}]}}
    same = [our_pod("same", gpu_share=0.3, policy="pack"), *(member(name, together="host") for name in ("m0", "m1"))]
    first = schedule([tainted], [*same, our_pod("changed")])
    becomes(lambda: first.get("/v1/queue").json["total"], 3)
    waiting = set(first.ids("/v1/queue"))
    first.manager.stop()
    changed = cluster.call("GET", f"{PODS}/changed")
    tolerations = [*changed["spec"].get("tolerations", []), {"key": "x", "operator": "Exists"}]
    cluster.call("PATCH", f"{PODS}/changed", {"spec": {"tolerations": tolerations}})

    api = schedule()

    becomes(lambda: cluster.call("GET", f"{PODS}/changed")["spec"].get("nodeName"), "n1")
    assert set(api.ids("/v1/queue")) == waiting - {changed["metadata"]["uid"]}


def test_new_holder_marks_a_queued_pod_that_was_never_told(cluster, schedule, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("scheduler.adapters.kubernetes.loop.reports.Reports.waits", lambda *_: None)
        first = schedule([node("n1", 4)], [our_pod("large", 8)])
        waiting = eventually(lambda: first.ids("/v1/queue"))
        first.manager.stop()

    api = schedule()

    becomes(lambda: condition_of(cluster, "large").get("reason"), "Unschedulable")
    assert api.ids("/v1/queue") == waiting


def test_queued_pod_that_tolerates_everything_follows_an_operators_cordons(cluster, schedule):
    api = schedule([node("n1", 4)], [our_pod("running", 4)])
    node_of(cluster, "running")
    cluster.create(PODS, [our_pod("tolerant", 4, spec={"tolerations": [{"operator": "Exists"}]})])
    waits(cluster, "tolerant")
    before = api.ids("/v1/queue")

    assert api.patch("/v1/hosts/n1", {"enabled": False}).status_code == 200
    becomes(lambda: api.ids("/v1/queue") in ([], before), False)
    delete_pod(cluster, "running")
    becomes(lambda: api.ids("/v1/workloads"), [])

    assert api.patch("/v1/hosts/n1", {"enabled": True}).status_code == 200
    becomes(lambda: cluster.call("GET", f"{PODS}/tolerant")["spec"].get("nodeName"), "n1")


def test_pods_and_gangs_that_come_before_any_node_say_so_and_are_bound_later(cluster, schedule):
    pods = [*(member(name, together="zone") for name in ("m0", "m1")), our_pod("nothing", 0, 0), our_pod("plain")]
    names = [each["metadata"]["name"] for each in pods]
    api = schedule([], pods)

    becomes(lambda: ["has no nodes" in condition_of(cluster, name).get("message", "") for name in names], [True] * 4)
    api.manager.tasks.admissions.catch_up(even_if_not_due=True)
    cluster.create(NODES, [offering("n1", {}, {"topology.kubernetes.io/zone": "a"})])
    assert {node_of(cluster, name) for name in names} == {"n1"}


def test_long_search_for_one_pod_does_not_queue_an_earlier_pod_twice(cluster, schedule, monkeypatch):
    decide, calls = Reserving.reserve_or_queue, count()

    def postpone_second(edit, request):
        if next(calls) == 1:
            raise PostponedError(lambda: None)
        return decide(edit, request)

    monkeypatch.setattr(Reserving, "reserve_or_queue", postpone_second)
    api = schedule([node("n1", 4)], [our_pod(name, 8) for name in "ab"])

    assert (bool(waits(cluster, "a") and waits(cluster, "b")), api.get("/v1/queue").json["total"]) == (True, 2)


def test_refused_pod_keeps_its_reservation_while_it_may_be_bound(cluster, schedule, monkeypatch):
    call, refused = Connection.call, []

    def refuse_at_first(connection, method, path, *rest, **query):
        if "/pods/a" in path and not (refused and method == "POST"):
            refused.append(method)
            raise ClusterError("forbidden", 403)
        return call(connection, method, path, *rest, **query)

    monkeypatch.setattr(Connection, "call", refuse_at_first)
    api = schedule([node("n1")], [our_pod("a")])

    assert (node_of(cluster, "a"), api.get("/v1/history?outcome=placed").json["total"]) == ("n1", 1)


def test_loop_refuses_to_start_beside_the_shipped_kube_scheduler(cluster):
    cluster.request("POST", "/api/v1/namespaces", {"metadata": {"name": "region-scheduler"}})
    path, labels = "/apis/apps/v1/namespaces/region-scheduler/deployments", {"app": "x"}
    spec = {"selector": {"matchLabels": labels}, "template": pod("x", labels=labels)}
    cluster.call("POST", path, {"metadata": {"name": "kube-scheduler"}, "spec": spec})
    settings = {"kubeconfig": str(cluster.kubeconfig)}
    try:
        with pytest.raises(InvalidError, match="delete deployment kube-scheduler"):
            check_settings(["balanced"], KubernetesSettings(**settings, scheduler_name="region-scheduler"))
        check_settings(["balanced"], KubernetesSettings(**settings, scheduler_name="another"))
    finally:
        cluster.call("DELETE", f"{path}/kube-scheduler")


def test_extender_turns_away_the_pods_that_the_loop_serves(cluster, schedule):
    api = schedule([node("n1")])
    eventually(lambda: api.ids("/v1/hosts"))
    made = our_pod("p")
    made["metadata"] |= {"uid": "uid", "namespace": "default"}

    assert "own loop" in api.post("/extender/filter", {"Pod": made, "NodeNames": ["n1"]}).json["FailedNodes"]["n1"]
