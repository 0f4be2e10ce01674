"""The real kube-scheduler and API server, and the service under gunicorn, set up as the docs say."""

import json
import random
import subprocess

import pytest

from tests.support.extended import Installation, gpu_node, mixed_cluster, our_pod
from tests.support.kubernetes import DRA_GATE, NODES, PODS, ControlPlane, node, pod
from tests.support.service import COMMAND, clean_environment
from tests.support.waiting import becomes, eventually
from tests.support.watched import gpu_class, gpu_slice


@pytest.fixture(scope="module")
def installation(tmp_path_factory):
    """As on GKE, a pod of a critical priority class needs a quota that covers it."""
    directory = tmp_path_factory.mktemp("installation")
    critical = {
        "scopeName": "PriorityClass",
        "operator": "In",
        "values": ["system-node-critical", "system-cluster-critical"],
    }
    version = {"apiVersion": "apiserver.config.k8s.io/v1"}
    quotas = version | {
        "kind": "ResourceQuotaConfiguration",
        "limitedResources": [{"resource": "pods", "matchScopes": [critical]}],
    }
    admission = version | {
        "kind": "AdmissionConfiguration",
        "plugins": [{"name": "ResourceQuota", "configuration": quotas}],
    }
    (directory / "admission.json").write_text(json.dumps(admission))
    with ControlPlane(DRA_GATE, f"--admission-control-config-file={directory / 'admission.json'}") as cluster:
        yield Installation(cluster, directory)


@pytest.fixture
def site(installation):
    installation.cluster.clear()
    return installation


@pytest.fixture
def served(site, tmp_path):
    with site.service(tmp_path / "ledger.db") as service:
        yield site
        assert "Traceback" not in service.log()


def add_nodes(site, *nodes):
    site.cluster.create(NODES, nodes)
    site.wait_for_hosts(len(nodes))


def explain(site, *arguments):
    flags = ("--url", site.url, "--ca-file", site.ca_file)
    environment = clean_environment(SCHEDULER_TOKEN=site.token)
    return subprocess.check_output([*COMMAND, "explain", *arguments, *flags], env=environment, text=True)


def test_manifests_are_accepted_without_a_warning_and_grant_no_more_than_is_needed(site):
    def may(action):
        return site.shell(f"kubectl --kubeconfig region-scheduler.kubeconfig auth can-i {action} || true").split()[-1]

    assert ("deployment.apps/region-scheduler created" in site.output, "Warning" in site.output) == (True, False)
    actions = ("create pods --subresource binding", "delete pods", "patch pods", "patch nodes", "get secrets")
    assert list(map(may, actions)) == ["yes", "no", "no", "no", "no"]


@pytest.mark.parametrize("by_name", [True, False], ids=["node names", "whole nodes"])
def test_node_that_is_chosen_is_the_engines_best(served, by_name):
    add_nodes(served, *(node(f"n{n}", cpus=8 + 4 * n) for n in range(5)))

    with served.scheduler(nodeCacheCapable=by_name):
        for number, policy in enumerate(["pack", "pack", "spread", "balanced", "pack", "spread"]):
            dry_run = {"dry_run": True, "policy": policy, "workloads": [{"cpus": 3, "memory_mib": 2048}]}
            dry_run["workloads"][0] |= {"project": "default", "host_type": "container"}
            best = served.client.place(dry_run)["workloads"][0]["host"]
            served.cluster.create(PODS, [our_pod(f"p{number}", 3, policy=policy)])

            assert served.bound(f"p{number}")["spec"]["nodeName"] == best
            eventually(lambda: served.books() == served.books_of_cluster())


def test_refusal_reaches_kubectl_and_explain_and_the_pod_is_bound_once_its_share_is_free(served):
    add_nodes(served, gpu_node("shared", 1, shared=True), node("plain"))
    with served.scheduler():
        served.cluster.create(PODS, [our_pod("first", gpu_share=0.75)])
        assert served.bound("first")["metadata"]["annotations"]["region-scheduler/devices"] == "gpu0"
        served.cluster.create(PODS, [our_pod("second", gpu_share=0.5), our_pod("huge", 64)])

        eventually(lambda: "1 node(s) short of free devices" in served.shell("kubectl describe pod second"))
        assert "wanted 0.5 of one gpu, free 0.25" in explain(served, "default/second")
        assert "plain could not take" in explain(served, "default/second", "--host", "plain")
        # kube-scheduler's own filters turned this one away, so it never asked us.
        assert all(words in explain(served, "default/huge") for words in ("Insufficient cpu", "wanted 64 CPUs"))
        served.cluster.call("DELETE", f"{PODS}/first", {"gracePeriodSeconds": 0})

        # Well before kube-scheduler would try again unprompted.
        eventually(lambda: served.pods(fieldSelector="metadata.name=second,spec.nodeName=shared"), seconds=25)
    assert "went to shared" in explain(served, "default/first")


@pytest.mark.parametrize("by_name", [True, False], ids=["node names", "whole nodes"])
def test_pods_are_evicted_only_where_we_then_take_the_newcomer(served, by_name):
    served.shell("kubectl get priorityclass urgent || kubectl create priorityclass urgent --value 1000")
    add_nodes(served, node("plain", cpus=4), gpu_node("shared", 1, shared=True, cpus=4))
    served.cluster.create(PODS, [pod(f"on-{name}", 4, nodeName=name) for name in ("plain", "shared")])
    eventually(lambda: len(served.books()) == 2)
    urgent = {"priorityClassName": "urgent"}

    def evicted():
        return [each["metadata"]["name"] for each in served.pods() if "deletionTimestamp" in each["metadata"]]

    with served.scheduler(nodeCacheCapable=by_name):
        served.cluster.create(PODS, [our_pod("misspelt", 2, policy="packk", spec=urgent)])
        eventually(lambda: "FailedScheduling" in served.shell("kubectl describe pod misspelt"))
        assert not served.pods(fieldSelector="status.nominatedNodeName!=")
        served.cluster.create(PODS, [our_pod("sharer", 2, gpu_share=0.5, spec=urgent)])

        assert eventually(evicted) == ["on-shared"]
        served.cluster.call("DELETE", f"{PODS}/on-shared", {"gracePeriodSeconds": 0})
        assert (served.bound("sharer")["spec"]["nodeName"], evicted()) == ("shared", [])


def test_pods_are_placed_and_the_books_agree_despite_a_kill_and_a_restart(site, tmp_path):
    nodes, pods, groups = mixed_cluster(random.Random(0), 80, 400)
    site.cluster.create(PODS, pods)
    with site.service(tmp_path / "ledger.db") as first:
        site.client.apply({"groups": groups})
        add_nodes(site, *nodes)
        with site.scheduler():
            site.wait_until_bound(80)
            first.kill()
            assert site.pods(fieldSelector="spec.nodeName=")
            with site.service(tmp_path / "ledger.db") as second:
                site.wait_until_bound(200)
                assert site.pods(fieldSelector="spec.nodeName=", limit=1)
                with site.cluster.api_server_down():
                    assert site.client.hosts(limit=0)["total"] == 80
                site.wait_until_bound(400)

                expected = site.books_of_cluster()
                eventually(lambda: site.books() == expected)
                assert site.client.hosts(overcommitted=True)["items"] == []
                assert site.client.history(dry_run=False, outcome="placed", limit=0)["total"] >= 400
                assert "Traceback" not in first.log() + second.log()

    seats, shares = site.seats_and_shares()
    assert (max(shares.values()), shares.total(), max(seats.values())) == (1, 50 + 100 / 4, 1)
    assert site.bind_retries() <= 20
    assert subprocess.run([*COMMAND, "check", "--database", tmp_path / "ledger.db"]).returncode == 0


def test_pods_of_the_manifests_are_admitted_where_critical_classes_need_a_quota(site):
    site.shell("kubectl apply -k etc/kubernetes/agent")
    listed = (site.cluster.call("GET", f"/apis/apps/v1/{kind}")["items"] for kind in ("deployments", "daemonsets"))

    def answer(namespace, spec):
        made = {"metadata": {"name": "p"}, "spec": spec}
        return site.cluster.request("POST", f"/api/v1/namespaces/{namespace}/pods", made, dryRun="All").json()

    specs = [(each["metadata"]["namespace"], each["spec"]["template"]["spec"]) for items in listed for each in items]
    assert [answer(namespace, spec)["kind"] for namespace, spec in specs] == ["Pod"] * 3
    assert all("insufficient quota" in answer("default", spec)["message"] for _, spec in specs)


def test_pod_is_bound_to_gpus_that_only_a_resource_slice_offers(served):
    cluster, dra = served.cluster, "/apis/resource.k8s.io/v1"
    add_nodes(served, node("plain"), node("sliced"))
    cluster.create(f"{dra}/deviceclasses", [gpu_class()])
    cluster.create(f"{dra}/resourceslices", [gpu_slice("sliced", "gpu", "gpu")])

    def gpus():
        return [len(each["devices"]) for each in served.client.hosts()["items"]]

    try:
        becomes(gpus, [0, 2])
        with served.scheduler(DRA_GATE):
            cluster.create(PODS, [our_pod("p", gpus=2)])
            bound = served.bound("p")
        becomes(lambda: list(served.books().values()), [("sliced", "confirmed", ["gpu0", "gpu1"])])
        assert bound["status"]["extendedResourceClaimStatus"]["resourceClaimName"]
        cluster.delete_pods()
        cluster.call("DELETE", f"{dra}/resourceslices")
        becomes(gpus, [0, 0])
    finally:
        cluster.call("DELETE", f"{dra}/deviceclasses")
