"""An operator knows only a name, and asks History where that workload is, and why there."""

from uuid import UUID

import pytest

from tests.support.cloudpods import Cloudpods
from tests.support.cloudpods_calls import call, guest, schedule
from tests.support.extended import our_pod
from tests.support.kubernetes import NODES, PODS, node, pod
from tests.support.own_loop import node_of, scheduler_for, waits
from tests.support.pages import Visitor
from tests.support.waiting import eventually

GUESTS = [str(UUID(int=number)) for number in (1, 2, 3)]


def decisions_about(visitor, name):
    links = visitor.open("/console/history", name=name).links()
    return [visitor.open(link) for link in sorted(links) if link.startswith("/console/history/")]


@pytest.fixture
def cloud():
    with Cloudpods() as running:
        for number in (1, 2, 3):
            running.region.host(f"h{number}")
        yield running


@pytest.fixture
def follower(cloud, start_replica):
    api = start_replica(cloudpods=cloud.settings)
    api.headers = {"X-Auth-Token": cloud.keystone.issue_admin()}
    call(api, "cleanup", {})
    return api


@pytest.fixture
def operator(follower):
    visitor = Visitor(follower)
    visitor.sign_in(follower.headers["X-Auth-Token"])
    return visitor


def create_guests(cloud, api, asked_name, names):
    """A region's request has one name for all its guests, which get their own afterwards. Returns their hosts."""
    entries = schedule(api, guest(name=asked_name, count=len(names), guest_ids=GUESTS[: len(names)]))
    for id, name, entry in zip(GUESTS, names, entries, strict=False):
        cloud.region.guest(id, entry["host_id"], name=name)
        call(api, f"clean-cache/{entry['host_id']}?session={entry['session_id']}?sync_clean=true")
    return [entry["host_id"] for entry in entries]


def test_guest_is_found_with_its_host_and_why_that_won(cloud, follower, operator):
    [host] = create_guests(cloud, follower, "web-3", ["web-3"])

    [page] = decisions_about(operator, "web-3")

    assert all(words in page.text() for words in ("web-3", f"went to {host}", f"Why {host} won"))


def test_guest_of_a_batch_is_found_by_its_own_name_which_the_request_did_not_have(cloud, follower, operator):
    hosts = create_guests(cloud, follower, "web", ["web", "web-2", "web-3"])

    [page] = decisions_about(operator, "web-3")

    assert (len(set(hosts)), page.link(hosts[2])) == (3, f"/console/candidates/{hosts[2]}")
    assert all(words in page.text() for words in ("web-3: 2 CPUs", f"Why {hosts[2]} won"))
    assert f"web-3 is on {hosts[2]}." in operator.open("/console/history", name="web-3").text()
    assert decisions_about(operator, "web-4") == []


def test_guest_that_was_only_reported_has_no_decision_and_is_named_on_its_host(cloud, follower, operator):
    cloud.region.guest(GUESTS[0], "h2", name="legacy")
    call(follower, "clean-cache/h2?sync_clean=true")

    assert decisions_about(operator, "legacy") == []
    page = operator.open("/console/history", name="legacy")
    assert "legacy is on h2. It was reported there" in page.text()
    assert "legacy" in operator.open(page.link("h2")).text()


def assert_pod_is_found(api, name, *words):
    for asked in (name, f"default/{name}"):
        pages = decisions_about(Visitor(api), asked)
        assert pages
        assert all(each in page.text() for page in pages for each in (f"default/{name}", *words))
    assert decisions_about(Visitor(api), f"other/{name}") == []


def test_pods_of_the_loop_are_found_with_or_without_their_namespace(cluster, start_replica):
    cluster.create(NODES, [node("small", 2), node("large", 16)])
    api = scheduler_for(start_replica, cluster)
    cluster.create(PODS, [our_pod("web-3", 4), our_pod("huge", 64), pod("legacy", nodeName="small")])
    assert node_of(cluster, "web-3") == "large"
    waits(cluster, "huge")
    eventually(lambda: api.ids("/v1/workloads?host=small"))

    assert_pod_is_found(api, "web-3", "went to large")
    assert_pod_is_found(api, "huge", "host could take")
    assert decisions_about(Visitor(api), "legacy") == []
    assert "default/legacy is on small. It was reported" in Visitor(api).open("/console/history", name="legacy").text()


def test_pod_bound_through_the_extender_is_found_even_after_it_has_gone(cluster, start_replica):
    cluster.create(NODES, [node("n1"), node("n2")])
    api = start_replica(kubernetes={"kubeconfig": str(cluster.kubeconfig)})
    eventually(lambda: api.ids("/v1/hosts") == ["n1", "n2"])
    [made] = cluster.create(PODS, [our_pod("web-3")])
    binding = {"PodName": "web-3", "PodNamespace": "default", "PodUID": made["metadata"]["uid"], "Node": "n2"}
    assert api.post("/extender/bind", binding).json == {}
    assert_pod_is_found(api, "web-3", "went to n2")

    cluster.call("DELETE", f"{PODS}/web-3", gracePeriodSeconds=0)
    eventually(lambda: not api.ids("/v1/workloads"))

    assert_pod_is_found(api, "web-3", "went to n2")
