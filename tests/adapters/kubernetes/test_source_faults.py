"""Whatever befalls the connection, nothing is lost and nothing is removed wrongly."""

import threading

import pytest

from scheduler.adapters.kubernetes.client import watcher
from scheduler.model.errors import UnavailableError
from scheduler.model.placement.booking import removal_of
from scheduler.store.queries import bookings, changelog_pruning, stale_hosts
from tests.support.kubernetes import NODES, PODS, node, pod
from tests.support.waiting import becomes
from tests.support.watched import (
    Proxy,
    changes_since,
    create_pod,
    delete_pod,
    follower_of,
    log_position,
    places,
    source,
    workloads,
)

ALL_PODS = "/api/v1/pods"
TOO_OLD = {"type": "ERROR", "object": {"kind": "Status", "code": 410, "message": "too old resource version"}}
SWAPPED = {"kept-1": "n1", "kept-2": "n1", "new": "n1"}


@pytest.fixture
def proxy(cluster, tmp_path, monkeypatch):
    monkeypatch.setattr(watcher, "_PAGE_SIZE", 1)
    monkeypatch.setattr(watcher, "_LONGEST_PAUSE_SECONDS", 0.2)
    cluster.create(NODES, [node("n1")])
    cluster.create(PODS, [pod(name, nodeName="n1") for name in ("kept-1", "kept-2", "old")])
    with Proxy(cluster, tmp_path / "kubeconfig") as running:
        yield running


@pytest.fixture
def api(proxy, start_replica):
    return follower_of(start_replica, proxy.kubeconfig)


def swap_a_pod(cluster):
    delete_pod(cluster, "old")
    create_pod(cluster, pod("new", nodeName="n1"))


def assert_only_the_swap_is_written(api, position):
    becomes(lambda: (places(api), source(api)["failing"]), (SWAPPED, False))
    # Even with no grace period, the watch may show the deleted pod as stopping first.
    stopping = ("workloads", "default/old", True)
    assert sorted(each for each in changes_since(api, position) if each != stopping) == [
        ("workloads", "default/new", True),
        ("workloads", "default/old", False),
    ]


def cut_off(api, proxy, status=503):
    proxy.fault = lambda path, query: status
    proxy.drop_watches()
    becomes(lambda: source(api)["failing"], True)


def in_turn(*steps):
    """Each step is a key that a call for pods must have in its query, and the fault for the first such call."""
    left = list(steps)
    return lambda path, query: left.pop(0)[1] if left and path == ALL_PODS and left[0][0] in query else None


def test_lists_are_paged(proxy, api):
    assert len(places(api)) == 3
    assert ["continue" in query for query in proxy.lists(ALL_PODS)][:3] == [False, True, True]


@pytest.mark.parametrize("status", [429, 503])
def test_watch_that_is_dropped_and_then_refused_goes_on_from_where_it_was(cluster, proxy, api, status):
    position, lists = log_position(api), len(proxy.lists(ALL_PODS))

    cut_off(api, proxy, status)
    assert str(status) in source(api)["error"]
    swap_a_pod(cluster)
    proxy.fault = in_turn()

    assert_only_the_swap_is_written(api, position)
    assert len(proxy.lists(ALL_PODS)) == lists


@pytest.mark.parametrize(
    ("faults", "first_pages"),
    [
        pytest.param([("watch", 410)], 1, id="410"),
        pytest.param([("watch", TOO_OLD)], 1, id="410 as an event"),
        pytest.param([("watch", 410), ("continue", 410)], 2, id="410 on a page"),
        pytest.param([("watch", 410), ("continue", 429), ("continue", 500)], 1, id="pages that are refused"),
    ],
)
def test_outdated_version_is_made_good_by_a_whole_list(cluster, proxy, api, faults, first_pages):
    position = log_position(api)

    cut_off(api, proxy)
    swap_a_pod(cluster)
    proxy.calls.clear()
    proxy.fault = in_turn(*faults)

    assert_only_the_swap_is_written(api, position)
    assert sum("continue" not in query for query in proxy.lists(ALL_PODS)) == first_pages


def test_changes_between_the_pages_of_a_list_are_neither_lost_nor_undone(cluster, proxy, start_replica):
    once = [swap_a_pod]
    proxy.fault = lambda path, query: once.pop()(cluster) if once and path == ALL_PODS and "continue" in query else None

    api = follower_of(start_replica, proxy.kubeconfig)

    becomes(lambda: places(api), SWAPPED)


def test_nothing_is_removed_while_pods_cannot_be_listed(cluster, proxy, api, start_replica):
    position = log_position(api)
    api.manager.stop()
    swap_a_pod(cluster)
    proxy.fault = lambda path, query: 403 if path == ALL_PODS and "continue" in query else None

    api = follower_of(start_replica, proxy.kubeconfig)
    becomes(lambda: "403" in (source(api)["error"] or ""), True)
    assert changes_since(api, position) == []
    proxy.fault = in_turn()

    assert_only_the_swap_is_written(api, position)


def test_outage_of_the_api_server_shows_and_keeps_the_inventory(cluster, proxy, start_replica):
    api = follower_of(start_replica, cluster.kubeconfig)
    position = log_position(api)

    with cluster.api_server_down():
        becomes(lambda: api.get("/healthz").json["status"], "degraded")
        assert ("did not answer" in source(api)["error"], len(places(api))) == (True, 3)
    swap_a_pod(cluster)

    assert_only_the_swap_is_written(api, position)
    assert api.get("/healthz").json["status"] == "ok"


def test_mark_is_honoured_once_the_watch_is_current_and_not_during_an_outage(proxy, api):
    def wait():
        mark = api.manager.writer.run(lambda uow: stale_hosts.mark(uow.transaction, "kubernetes", "n1"))
        api.manager.followers["kubernetes"].wait_for(mark.revision)

    wait()
    cut_off(api, proxy)

    with pytest.raises(UnavailableError, match="503"):
        wait()


def test_books_are_compared_in_full_when_the_log_no_longer_tells_what_changed(api):
    before = workloads(api)

    def release_unseen(uow):
        uow.change([removal_of(bookings.by_ids(uow.transaction, [before["old"].id])[before["old"].id])])
        changelog_pruning.prune(
            uow.transaction,
            before_revision=0,
            before_ms=0,
            surplus_bytes=2**40,
            last_revision=2**40,
            most_bytes=2**40,
        )

    api.manager.writer.run(release_unseen)

    becomes(lambda: workloads(api), before)


def watching_threads(paths=("/api/v1/nodes", "/api/v1/pods")):
    return {each for each in threading.enumerate() if each.name.startswith(tuple(f"watch {path}" for path in paths))}


def test_only_the_holder_of_the_lease_watches_and_it_stops_when_it_loses_that_or_shuts_down(
    cluster, proxy, api, start_replica, monkeypatch
):
    first_threads, position = watching_threads(), log_position(api)
    second = follower_of(start_replica, cluster.kubeconfig)
    first, heir = (each.manager.followers["kubernetes"] for each in (api, second))
    heir.heartbeat()
    assert heir._lease is None
    assert watching_threads() <= first_threads

    # As if it were frozen: it renews nothing, and believes that it still holds the lease.
    monkeypatch.setattr(first, "_hold_lease", lambda uow: first._lease)
    becomes(lambda: (api.clock.advance(11), heir.heartbeat(), bool(heir._lease))[-1], True)
    swap_a_pod(cluster)

    assert_only_the_swap_is_written(second, position)
    becomes(lambda: watching_threads() & first_threads, set())
    second.manager.stop()
    api.manager.stop()
    becomes(lambda: watching_threads(["/"]), set(), seconds=10)


def test_empty_lists_remove_nothing_that_the_cluster_still_has(cluster, proxy, api, start_replica):
    position = log_position(api)
    api.manager.stop()
    nothing = {"items": [], "metadata": cluster.call("GET", PODS)["metadata"]}
    proxy.fault = lambda path, query: nothing if path in (ALL_PODS, NODES) and "watch" not in query else None

    api = follower_of(start_replica, proxy.kubeconfig)
    becomes(lambda: (source(api)["held"] or {}).get("counts"), {"hosts": 1, "workloads": 3})
    proxy.fault = in_turn()

    becomes(lambda: source(api)["held"], None)
    assert changes_since(api, position) == []


def test_pod_that_cannot_be_asked_for_goes_with_the_second_list_that_lacks_it(cluster, proxy, api, start_replica):
    position = log_position(api)
    api.manager.stop()
    swap_a_pod(cluster)
    proxy.calls.clear()
    proxy.fault = lambda path, query: 403 if path.endswith("/old") else None

    api = follower_of(start_replica, proxy.kubeconfig)

    assert_only_the_swap_is_written(api, position)
    assert sum("continue" not in query for query in proxy.lists(ALL_PODS)) == 2
