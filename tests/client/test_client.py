import json
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest

from scheduler import client as replies
from scheduler.client import Client, RefusedError, ServiceError, UnreachableError
from scheduler.model.errors import InvalidError
from tests.support.service import free_port

BUSY = b'{"code": "unavailable", "message": "busy"}'


@pytest.fixture
def client(served_demo):
    with Client(served_demo.url) as client:
        yield client


@pytest.fixture
def proxy(served_demo, monkeypatch):
    """Stands before the service. Each of `faults` spoils one call: a reply to give, or "lose" for none."""
    state = SimpleNamespace(faults=[], calls=[], pauses=[])
    monkeypatch.setattr("scheduler.client.transport.time", SimpleNamespace(sleep=state.pauses.append))

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def relay(self):
            state.calls.append(SimpleNamespace(peer=self.client_address, headers=self.headers))
            body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "null")
            fault = state.faults.pop(0) if state.faults else None
            if fault in (None, "lose"):
                reply = served_demo.call(self.command, self.path.removeprefix("/prefix"), body)
                if fault:
                    self.close_connection = True
                    return
            status, retry_after, data = fault or (reply.status, 0, reply.data)
            self.send_response_only(status)
            self.send_header("X-Request-Id", "r1")
            self.send_header("Retry-After", retry_after)
            self.send_header("Content-Length", len(data))
            self.end_headers()
            self.wfile.write(data)

        do_GET = do_POST = do_DELETE = relay  # noqa: N815

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        with Client(f"http://127.0.0.1:{server.server_port}/prefix/", "secret") as state.client:
            yield state
        server.shutdown()


def request(project="tests", **options):
    return {"workloads": [{"cpus": 0.01, "project": project}], **options}


def test_placement_whose_answer_is_lost_is_booked_once(proxy, client):
    proxy.faults += ["lose", "lose"]

    placement = proxy.client.place(request("lost"))

    assert len(proxy.calls) == 3
    assert [each["placement"] for each in client.workloads(project="lost")["items"]] == [placement["id"]]


@pytest.mark.parametrize("doubt", ["lose", (504, 0, b"")])
def test_samples_that_may_have_arrived_are_not_sent_again(proxy, doubt):
    proxy.faults += [(503, 0, BUSY), doubt]

    with pytest.raises(UnreachableError) as caught:
        proxy.client.add_usage([{"namespace": "tests", "workload": "lost", "container": "app", "cpus": 1}])

    assert (caught.value.maybe_received, len(proxy.calls)) == (True, 2)


def test_deletion_whose_answer_is_lost_succeeds(proxy, client):
    client.put("networks", "doomed", {"addresses": 1})
    proxy.faults.append("lose")

    proxy.client.delete("networks", "doomed")

    with pytest.raises(ServiceError, match="there is no network"):
        proxy.client.delete("networks", "doomed")


def test_try_carries_its_deadline_beside_the_calls_own_headers(proxy):
    proxy.faults.append((204, 0, b""))

    proxy.client.delete("networks", "any", if_match='"tag"')

    assert {"If-Match", "X-Deadline", "Authorization"} <= set(proxy.calls[0].headers)


def test_giving_up_tells_the_id_that_may_be_booked(proxy, client):
    proxy.faults += ["lose"] * 9

    with pytest.raises(UnreachableError) as caught:
        proxy.client.place(request())

    assert caught.value.maybe_received
    assert client.placement(caught.value.placement_id)["state"] == "pending"


@pytest.mark.parametrize("status", [429, 503])
def test_busy_service_is_tried_again_when_it_says(proxy, status):
    proxy.faults.append((status, 3, BUSY))

    assert proxy.client.place(request())["state"] == "pending"
    assert proxy.pauses == [pytest.approx(3.3, abs=0.3)]


@pytest.mark.parametrize(("retry_after", "calls"), [(1, 5), (3600, 1), ("Fri, 01 Jan 2100 00:00:00 GMT", 1)])
def test_retries_are_bounded(proxy, retry_after, calls):
    proxy.faults += [(503, retry_after, BUSY)] * 9

    with pytest.raises(ServiceError, match="busy"):
        proxy.client.zones()

    assert len(proxy.calls) == calls


@pytest.mark.parametrize(("status", "message"), [(500, "busy (request r1)"), (409, "busy")])
def test_failure_of_the_service_names_the_request_to_look_for_in_its_log(proxy, status, message):
    proxy.faults.append((status, 0, BUSY))

    with pytest.raises(ServiceError) as caught:
        proxy.client.place(request())

    assert (caught.value.message, caught.value.request_id) == (message, "r1")


def test_answer_that_is_not_a_scheduler_s_is_not_taken_for_one(proxy):
    proxy.faults.append((200, 0, b"<html>"))

    with pytest.raises(UnreachableError, match="not as a scheduler does"):
        proxy.client.zones()


def test_calls_share_a_connection_and_carry_the_token(proxy):
    proxy.client.zones()
    proxy.client.zones()

    first, second = proxy.calls
    assert first.peer == second.peer
    assert second.headers["Authorization"] == "Bearer secret"


@pytest.mark.parametrize("fault", ["lose", (503, 0, BUSY)])
def test_client_goes_to_the_next_replica_when_one_fails_and_stays_there(proxy, served_demo, fault):
    proxy.faults.append(fault)
    name = f"failover-{fault[0]}"

    with Client(f"http://127.0.0.1:{free_port()},{proxy.client.url}, {served_demo.url}") as client:
        placement = client.place(request(name))

        assert [each["placement"] for each in client.workloads(project=name)["items"]] == [placement["id"]]
    assert len(proxy.calls) == 1


@pytest.mark.parametrize("answered", [0, 1, 2], ids=["cursor", "placement", "events"])
def test_wait_goes_on_after_the_connection_is_lost_for_longer_than_a_call_retries(proxy, client, monkeypatch, answered):
    monkeypatch.setattr("scheduler.client.following.time", SimpleNamespace(sleep=(outages := []).append))
    host, running, waiting = (f"{name}-{answered}" for name in ("full", "running", "waiting"))
    client.put("hosts", host, {"cpus": 1, "memory_mib": 1})
    whole_host = {"workloads": [{"cpus": 1, "hosts": [host]}], "confirm": True}
    client.place({"id": running, **whole_host})
    assert client.place({"id": waiting, "queue_seconds": 600, **whole_host})["state"] == "queued"
    proxy.faults += [None] * answered + ["lose"] * 10

    placement = proxy.client.wait(waiting, on_queued=lambda _: client.release(running))

    assert (placement["state"], placement["workloads"][0]["host"]) == ("confirmed", host)
    assert (len(outages), proxy.faults) == (2, [])


def test_replica_that_never_answers_costs_one_call(served_demo):
    with (
        socket.create_server(("127.0.0.1", 0)) as silent,
        Client(f"http://127.0.0.1:{silent.getsockname()[1]},{served_demo.url}", timeout_seconds=3) as client,
    ):
        with pytest.raises(UnreachableError, match="timed out"):
            client.zones()

        assert client.zones()["total"]


def test_threads_that_share_a_client_each_get_their_own_answer(client):
    ids = [f"thread-{n}" for n in range(40)]

    with ThreadPoolExecutor(8) as threads:
        assert list(threads.map(lambda id: client.place(request(id=id))["id"], ids)) == ids


def test_id_of_any_text_reaches_its_placement(client):
    id = "a b?c#d%2F&é"
    client.place(request(id=id))

    assert client.confirm(id)["id"] == client.history(workload=f"{id}-0")["items"][0]["id"] == id


@pytest.mark.parametrize("id", ["", "..", "a/confirm"])
def test_id_that_would_change_the_route_is_never_sent(proxy, id):
    with pytest.raises(InvalidError):
        proxy.client.placement(id)

    assert not proxy.calls


def test_refusal_carries_its_reasons(client):
    with pytest.raises(RefusedError) as caught:
        client.place({"workloads": [{"cpus": 9999}]})

    assert caught.value.refusal["reasons"][0]["rule"] == "cpus"
    assert caught.value.refusal.keys() == replies.Refusal.__required_keys__


def test_bad_input_carries_its_fields(client):
    with pytest.raises(InvalidError) as caught:
        client.place({"workloads": [{"cpus": -1}]})

    assert caught.value.errors == {"workloads[0].cpus": "must not be negative"}


def test_empty_list_selects_nothing_rather_than_everything(client):
    assert client.hosts(ids=[])["total"] == client.candidates(ids=[])["total"] == 0
    assert client.replace({}, only=[])["hosts"]["removed"] == 0


def test_object_of_any_collection_is_put_patched_and_deleted(client):
    client.put("networks", "lab", {"addresses": 6, "ipv6": True})

    patched = client.patch("networks", "lab", {"ipv6": None})

    assert (patched["addresses"], patched["ipv6"]) == (6, False)
    assert client.get("networks", "lab") == patched
    client.delete("networks", "lab")
    assert "lab" not in [each["id"] for each in client.list("networks")["items"]]


def test_host_in_use_is_deleted_only_by_force(client):
    client.apply({"hosts": [{"id": "old", "cpus": 1, "memory_mib": 1}], "workloads": [{"id": "last", "host": "old"}]})

    with pytest.raises(ServiceError, match="'last' uses it"):
        client.delete("hosts", "old")
    client.delete("hosts", "old", force=True)

    assert client.hosts(ids=["old"])["total"] == 0


def test_candidates_are_filtered_and_end_with_bare_metal(client):
    ids = ["north-metal-1", "south-general-1", "east-general-1"]

    assert [each["id"] for each in client.candidates(ids=ids)["items"]] == ids[::-1]
    assert client.candidates(ids=ids, type="host", storage="east-ceph")["total"] == 1


def test_replies_have_the_keys_that_their_types_promise(client):
    placement = client.place(request())
    id, [assignment] = placement["id"], placement["workloads"]

    for type, reply in [
        (replies.Placement, placement),
        (replies.Zone, client.zones()["items"][0]),
        (replies.Tag, client.list("tags")["items"][0]),
        (replies.Storage, client.list("storages")["items"][0]),
        (replies.Network, client.list("networks")["items"][0]),
        (replies.Group, client.list("groups")["items"][0]),
        (replies.Quota, client.list("quotas")["items"][0]),
        (replies.Device, client.host("north-infer-1")["devices"][0]),
        (replies.Port, client.host("north-metal-1")["ports"][0]),
        (replies.PhysicalDisk, client.host("north-metal-1")["physical_disks"][0]),
        (replies.PendingChange, client.workload("web-1-0")["change"]),
        (replies.DiskUse, client.workload("queue-1-0")["disks"][0]),
        (replies.NicUse, client.workload("queue-1-0")["nics"][0]),
        (replies.Volume, client.workload("queue-1-0")["volumes"][0]),
        (replies.Host, client.host(assignment["host"])),
        (replies.Workload, client.workload(assignment["id"])),
        (replies.Decision, client.explain(id)),
        (replies.Result, client.explain(id)["result"]),
        (replies.Verdict, client.explain_host(id, assignment["host"])),
        (replies.Replay, client.replay(id)),
        (replies.Plan, drain := client.plan("drain", hosts=["north-highmem-1"])),
        (replies.PlannedMove, drain["moves"][0]),
        (replies.Stranded, drain["stranded"][0]),
        (replies.Load, drain["before"]),
        (replies.HostLoad, drain["host_loads"][0]),
        (replies.UsageReceipt, client.add_usage([])),
        (replies.Recommendations, client.recommendations(namespace="shop")),
        (replies.UsageHistograms, histograms := client.histograms("shop", "checkout", "app")),
        (replies.Bin, histograms["ordinary"]["cpus"][0]),
    ]:
        assert type.__required_keys__ <= reply.keys(), type


def test_client_imports_neither_numpy_nor_flask():
    script = "import sys, scheduler.client; print(*sys.modules)"

    assert not {"numpy", "flask"} & set(subprocess.check_output([sys.executable, "-c", script], text=True).split())


@pytest.mark.parametrize("doubt", ["lose", (503, 0, b'{"code":"outcome_unknown","message":"?"}')])
def test_doubt_about_one_try_outlasts_later_refusals(proxy, doubt):
    proxy.faults += [doubt, *[(503, 0, b'{"code":"unavailable","message":"down"}')] * 4]

    with pytest.raises(UnreachableError) as caught:
        proxy.client.place(request())

    assert (caught.value.maybe_received, bool(caught.value.placement_id)) == (True, True)
