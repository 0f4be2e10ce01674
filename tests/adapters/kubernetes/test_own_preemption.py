"""The loop preempts through the real API server. With no kubelet, an evicted pod terminates until a test deletes it."""

from pathlib import Path
from unittest import mock

import pytest
import yaml

from scheduler.adapters.kubernetes import names
from scheduler.adapters.kubernetes.loop import preemption
from scheduler.audit.run import audit
from tests.support.extended import our_pod
from tests.support.kubernetes import NODES, PODS, node, pod
from tests.support.own_loop import events_of, node_of, scheduler_for, waits
from tests.support.waiting import becomes, eventually
from tests.support.watched import delete_pod

MANIFESTS = Path(__file__).parents[3] / "etc/kubernetes"
CLASSES = "/apis/scheduling.k8s.io/v1/priorityclasses"
BUDGETS = "/apis/policy/v1/namespaces/default/poddisruptionbudgets"
RBAC = "/apis/rbac.authorization.k8s.io/v1"
PATHS = {
    "Namespace": "/api/v1/namespaces",
    "ServiceAccount": "/api/v1/namespaces/region-scheduler/serviceaccounts",
    "ClusterRole": f"{RBAC}/clusterroles",
    "ClusterRoleBinding": f"{RBAC}/clusterrolebindings",
}
WEB = {"app": "web"}


@pytest.fixture
def schedule(cluster, start_replica, monkeypatch):
    """Each node has 4 CPUs."""
    monkeypatch.setattr(preemption, "_SEEK_AGAIN_SECONDS", 0.2)
    cluster.create(CLASSES, [{"metadata": {"name": "urgent"}, "value": 100}])
    cluster.create(CLASSES, [{"metadata": {"name": "patient"}, "value": 100, "preemptionPolicy": "Never"}])
    started = []

    def start(running=(), as_user=cluster):
        cluster.create(NODES, [node(name, 4) for name in {each["spec"]["nodeName"] for each in running}])
        for each in cluster.create(PODS, running):
            status = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}
            cluster.call("PATCH", f"{PODS}/{each['metadata']['name']}/status", {"status": status})
        started.append(scheduler_for(start_replica, as_user))
        return started[-1]

    yield start
    for path in (f"{CLASSES}/urgent", f"{CLASSES}/patient", BUDGETS):
        cluster.call("DELETE", path)
    assert audit(started[-1].manager.database).findings == ()


def create(cluster, name, cpus, priority_class="urgent"):
    made = our_pod(name, cpus)
    made["spec"] |= {"priorityClassName": priority_class} if priority_class else {}
    cluster.call("POST", PODS, made)


def terminating(cluster):
    listed = (each["metadata"] for each in cluster.call("GET", PODS)["items"])
    return [each["name"] for each in listed if "deletionTimestamp" in each]


def nominated(cluster, name):
    return cluster.call("GET", f"{PODS}/{name}")["status"].get("nominatedNodeName")


def told(cluster, name, words):
    return eventually(lambda: [message for _, message in events_of(cluster, name) if words in message])


def searched_again(api):
    """Waits for several more searches, any of which could have evicted."""
    victims = api.manager.gateway.victims
    with mock.patch.object(victims, "seek", wraps=victims.seek) as seek:
        eventually(lambda: seek.call_count > 2)


def allow(cluster, allowed):
    cluster.request("POST", BUDGETS, {"metadata": {"name": "web"}, "spec": {"selector": {"matchLabels": WEB}}})
    cluster.call("PATCH", f"{BUDGETS}/web/status", {"status": {"observedGeneration": 1, "disruptionsAllowed": allowed}})


def test_freed_capacity_goes_to_the_preemptor_and_a_restart_evicts_no_more(cluster, schedule):
    # `n2` is nearer to a fit, so the queue's set-aside is there and does not protect `n1`.
    stays = pod("stays", 1, nodeName="n2", priorityClassName="urgent")
    first = schedule([pod("a", 2, nodeName="n1"), pod("b", 2, nodeName="n1"), stays])
    create(cluster, "urgent", 4)
    becomes(lambda: (terminating(cluster), nominated(cluster, "urgent")), (["a", "b"], "n1"))
    assert told(cluster, "a", "Preempted by pod")
    first.manager.stop()

    api = schedule()
    delete_pod(cluster, "a")
    becomes(lambda: api.get("/v1/workloads").json["total"], 2)
    replacement = our_pod("replacement", 2)
    replacement["spec"]["nodeSelector"] = {"kubernetes.io/hostname": "n1"}
    cluster.call("POST", PODS, replacement)
    assert "set aside" in waits(cluster, "replacement")
    searched_again(api)
    assert terminating(cluster) == ["b"]

    delete_pod(cluster, "b")
    assert (node_of(cluster, "urgent"), len(api.ids("/v1/queue"))) == ("n1", 1)


@pytest.mark.parametrize(("cpus", "evicted"), [(2, 1), (4, 2)])
def test_two_waiting_pods_evict_what_they_need_together_and_no_more(cluster, schedule, monkeypatch, cpus, evicted):
    # The search takes the path for large fleets, which reads only a few hosts.
    monkeypatch.setattr("scheduler.managers.planner._MAX_WORKLOADS_IN_WORKER", 0)
    api = schedule([pod(f"on-{name}", 4, nodeName=name) for name in ("n1", "n2", "n3")])
    for name in ("one", "two"):
        create(cluster, name, cpus)

    eventually(lambda: nominated(cluster, "one") and nominated(cluster, "two"))
    searched_again(api)
    victims = terminating(cluster)
    assert len(victims) == evicted

    for name in victims:
        delete_pod(cluster, name)
    assert {f"on-{node_of(cluster, name)}" for name in ("one", "two")} == set(victims)


def test_only_what_budgets_allow_is_evicted_and_never_for_a_pod_that_does_not_preempt(cluster, schedule):
    allow(cluster, 0)
    api = schedule([pod(f"web-{name}", 4, labels=WEB, nodeName=name) for name in ("n1", "n2")])
    create(cluster, "urgent", 4)
    assert (bool(told(cluster, "urgent", "within their disruption budgets")), terminating(cluster)) == (True, [])
    create(cluster, "patient", 4, "patient")
    assert waits(cluster, "patient")

    allow(cluster, 2)

    eventually(lambda: terminating(cluster))
    searched_again(api)
    assert (len(terminating(cluster)), nominated(cluster, "patient")) == (1, None)


def test_pod_within_its_guarantee_evicts_only_what_another_namespace_has_borrowed(cluster, schedule):
    others = "/api/v1/namespaces/kube-public/pods"
    api = schedule([pod(name, 2, nodeName="n1") for name in "ab"])
    guarantees = {"default": 2, "kube-public": 4}
    api.apply(quotas=[{"id": name, "project": name, "guaranteed": {"cpus": n}} for name, n in guarantees.items()])
    try:
        cluster.call("POST", others, our_pod("owed", 2))
        [victim] = eventually(lambda: terminating(cluster))
        delete_pod(cluster, victim)
        becomes(lambda: cluster.call("GET", f"{others}/owed")["spec"].get("nodeName"), "n1")

        cluster.call("POST", others, our_pod("second", 2))
        searched_again(api)
        assert terminating(cluster) == []
    finally:
        cluster.call("DELETE", others, {"gracePeriodSeconds": 0})


def test_one_refusal_spares_all_victims_and_others_are_found(cluster, schedule, monkeypatch):
    # The ledger does not know that the budget covers the pod, so only the API server can refuse.
    monkeypatch.setattr("scheduler.adapters.kubernetes.source.budgets.Budgets.covering", lambda *_: ())
    allow(cluster, 0)
    small = [pod(f"small-{n}", 1 + (n == 0), nodeName="n2") for n in range(3)]
    schedule([pod("free", 2, nodeName="n1"), pod("web", 2, labels=WEB, nodeName="n1"), *small])

    create(cluster, "urgent", 4)

    assert told(cluster, "urgent", "refused an eviction on node n1 (429)")
    becomes(lambda: terminating(cluster), ["small-0", "small-1", "small-2"])


def test_gang_is_evicted_whole_for_a_gang_that_needs_less(cluster, schedule):
    def members(gang, cpus, **spec):
        said = {"labels": {names.GANG: gang}, "annotations": {names.GANG_SIZE: "2"}}
        made = [our_pod(f"{gang}-{n}", cpus) for n in range(2)]
        return [each | {"metadata": each["metadata"] | said, "spec": each["spec"] | spec} for each in made]

    cluster.create(NODES, [node("n1", 4), node("n2", 4)])
    api = schedule()
    cluster.create(PODS, members("low", 4))
    becomes(lambda: api.get("/v1/workloads?state=confirmed").json["total"], 2)

    cluster.create(PODS, members("high", 2, priorityClassName="urgent"))

    becomes(lambda: terminating(cluster), ["low-0", "low-1"])
    for name in terminating(cluster):
        delete_pod(cluster, name)
    assert {node_of(cluster, "high-0"), node_of(cluster, "high-1")} <= {"n1", "n2"}


def test_nomination_is_cleared_when_its_node_no_longer_suits(cluster, schedule):
    schedule([pod("victim", 4, nodeName="n1")])
    create(cluster, "urgent", 4)
    becomes(lambda: nominated(cluster, "urgent"), "n1")

    cluster.call("PATCH", f"{NODES}/n1", {"spec": {"unschedulable": True}})

    becomes(lambda: nominated(cluster, "urgent"), None)


def test_nothing_is_evicted_or_nominated_until_the_role_for_it_is_applied(cluster, schedule, tmp_path):
    def apply(name):
        for each in yaml.safe_load_all((MANIFESTS / name).read_text()):
            if path := PATHS.get(each["kind"]):
                assert cluster.request("POST", path, each).status in (201, 409)

    cluster.request("DELETE", f"{PATHS['ClusterRoleBinding']}/region-scheduler-preemption")
    apply("access.yaml")
    token = cluster.call("POST", f"{PATHS['ServiceAccount']}/region-scheduler/token", {})["status"]["token"]
    cluster.write_kubeconfig(tmp_path / "kubeconfig", token)
    schedule([pod("victim", 4, nodeName="n1")], as_user=mock.Mock(kubeconfig=tmp_path / "kubeconfig"))
    create(cluster, "urgent", 4)
    assert told(cluster, "urgent", "may not evict")
    assert (terminating(cluster), nominated(cluster, "urgent")) == ([], None)

    apply("preemption.yaml")

    becomes(lambda: (terminating(cluster), nominated(cluster, "urgent")), (["victim"], "n1"))
