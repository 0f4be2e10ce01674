"""A stand-in for the kubelets of a ControlPlane, which starts no container.

    with Kubelet(cluster), cluster.scheduler():
        cluster.create(PODS, [pod("p1")])

A bound pod, in any namespace, is accepted, gets its `Pulled` events and is Running at once. A deleted one is removed.
So is a deleted namespace, which would otherwise wait for the controller manager.
"""

import asyncio
import contextlib
import json
import ssl
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from urllib.parse import urlencode

import urllib3
from aiohttp import web

from tests.support.kubernetes import NODES

# Annotations by which a pod asks for another fate.
PHASE = "stand-in/phase"
"""Where it ends up: Pending, or Succeeded without having been seen Running."""
STUCK = "stand-in/stuck"
"""Its deletion is never finished."""

_THREADS = 4
_STDIN, _STDOUT, _STDERR, _STATUS = range(4)


class Kubelet:
    def __init__(self, cluster):
        self._cluster = cluster
        self._stopped = threading.Event()
        self._lock = threading.Lock()
        self._watches, self._taken, self._faults = {}, set(), []

    def __enter__(self):
        self._http = urllib3.PoolManager(
            maxsize=_THREADS + 2, ca_certs=str(self._cluster.ca_file), retries=False, timeout=None
        )
        self._pool = ThreadPoolExecutor(_THREADS)
        watched = {
            "pods": ("spec.nodeName!=", self._step_for),
            "namespaces": ("status.phase=Terminating", lambda _: self._remove_namespace),
        }
        self._threads = [threading.Thread(target=self._follow, args=(kind, *how)) for kind, how in watched.items()]
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *_):
        with self._lock:
            self._stopped.set()
            for reply in self._watches.values():
                with contextlib.suppress(OSError, RuntimeError, ValueError):
                    reply.shutdown()
        for thread in self._threads:
            thread.join()
        self._pool.shutdown(cancel_futures=True)
        self._http.clear()
        assert not self._faults, self._faults[0]

    def _follow(self, kind, selector, step_for):
        # Without a version, a watch begins with all that exists, so nothing is lost between two.
        url = f"{self._cluster.url}/api/v1/{kind}?{urlencode({'watch': 'true', 'fieldSelector': selector})}"
        while not self._stopped.is_set():
            with (
                contextlib.suppress(urllib3.exceptions.HTTPError),
                self._http.request("GET", url, headers=self._headers(), preload_content=False) as reply,
            ):
                with self._lock:
                    if self._stopped.is_set():
                        return
                    self._watches[kind] = reply
                for event in _events(reply):
                    if event.get("type") in ("ADDED", "MODIFIED") and (step := step_for(event["object"])):
                        self._take(step, event["object"])
            self._stopped.wait(0.1)

    def _take(self, step, item):
        if (key := (step, item["metadata"]["uid"])) not in self._taken:
            self._taken.add(key)
            self._pool.submit(step, item).add_done_callback(self._note_fault)

    def _note_fault(self, future):
        if not future.cancelled() and future.exception():
            self._faults.append(future.exception())

    def _step_for(self, pod):
        if "deletionTimestamp" in pod["metadata"]:
            return None if STUCK in pod["metadata"].get("annotations", {}) else self._remove
        return self._start if pod["status"]["phase"] == "Pending" else None

    def _start(self, pod):
        metadata, containers = pod["metadata"], pod["spec"]["containers"]
        phase = metadata.get("annotations", {}).get(PHASE, "Running")
        self._set_status(pod, startTime=_now(), conditions=_conditions("PodScheduled", "Initialized"))
        if phase == "Pending":
            return
        for container in containers:
            involved = {key: metadata[key] for key in ("namespace", "name", "uid")}
            event = {
                "metadata": {"generateName": f"{metadata['name']}."},
                "involvedObject": {"kind": "Pod", "fieldPath": f"spec.containers{{{container['name']}}}", **involved},
                "reason": "Pulled",
                "source": {"component": "kubelet"},
                "firstTimestamp": _now(),
            }
            self._call("POST", f"/api/v1/namespaces/{metadata['namespace']}/events", event)
        is_running = phase == "Running"
        state = {"running": {"startedAt": _now()}} if is_running else {"terminated": {"startedAt": _now()}}
        statuses = [{"name": each["name"], "ready": is_running, "state": state} for each in containers]
        ready = _conditions("ContainersReady", "Ready", status=str(is_running))
        self._set_status(pod, phase=phase, containerStatuses=statuses, conditions=ready)

    def _set_status(self, pod, **status):
        # The uid keeps a late write off another pod of the same name.
        self._call("PATCH", f"{_path(pod)}/status", {"metadata": {"uid": pod["metadata"]["uid"]}, "status": status})

    def _remove(self, pod):
        self._call("DELETE", _path(pod), {"gracePeriodSeconds": 0, "preconditions": {"uid": pod["metadata"]["uid"]}})

    def _remove_namespace(self, namespace):
        name = namespace["metadata"]["name"]
        self._call("DELETE", f"/api/v1/namespaces/{name}/pods", {"gracePeriodSeconds": 0})
        self._call("DELETE", f"/api/v1/namespaces/{name}/events")
        self._call("PUT", f"/api/v1/namespaces/{name}/finalize", {"metadata": {"name": name}, "spec": {}})

    def _call(self, method, path, body=None):
        """Waits out a restart of the API server. What is gone, going or replaced needs nothing more."""
        while not self._stopped.is_set():
            with contextlib.suppress(urllib3.exceptions.HTTPError):
                reply = self._http.request(method, self._cluster.url + path, json=body, headers=self._headers(method))
                if reply.status < 500 and reply.status != 429:
                    is_late = reply.status in (403, 404, 409) or b"metadata.uid" in reply.data
                    assert reply.status < 300 or is_late, f"{method} {path}: {reply.data[:500]!r}"
                    return
            self._stopped.wait(0.1)

    def _headers(self, method="GET"):
        kind = "strategic-merge-patch+json" if method == "PATCH" else "json"
        return {"Authorization": f"Bearer {self._cluster.token}", "Content-Type": f"application/{kind}"}


@contextlib.contextmanager
def serving_exec(cluster, node_name, root):
    """Answers the `exec` calls that the API server passes on for a node's pods.

    A command runs on this machine, unconfined, in the directory root/POD/CONTAINER: give it relative paths.
    """

    async def execute(request):
        socket = web.WebSocketResponse(protocols=["v4.channel.k8s.io"])
        await socket.prepare(request)
        directory = root / request.match_info["pod"] / request.match_info["container"]
        directory.mkdir(parents=True, exist_ok=True)
        await _relay(socket, request.query.getall("command"), directory, has_input="input" in request.query)
        return socket

    async def start():
        application, tls = web.Application(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        application.router.add_get("/exec/{namespace}/{pod}/{container}", execute)
        tls.load_cert_chain(cluster.directory / "serving.pem", cluster.directory / "serving.key")
        runner = web.AppRunner(application)
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", 0, ssl_context=tls).start()
        return runner

    with contextlib.closing(asyncio.new_event_loop()) as loop:
        runner = loop.run_until_complete(start())
        thread = threading.Thread(target=loop.run_forever)
        thread.start()
        try:
            status = {
                "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
                "daemonEndpoints": {"kubeletEndpoint": {"Port": runner.addresses[0][1]}},
            }
            cluster.call("PATCH", f"{NODES}/{node_name}/status", {"status": status})
            yield
        finally:
            loop.call_soon_threadsafe(loop.stop)
            thread.join()
            loop.run_until_complete(runner.cleanup())


async def _relay(socket, command, directory, has_input):
    """Each message starts with the number of its stream."""
    stdin, pipe = subprocess.PIPE if has_input else subprocess.DEVNULL, subprocess.PIPE
    process = await asyncio.create_subprocess_exec(*command, cwd=directory, stdin=stdin, stdout=pipe, stderr=pipe)

    async def feed():
        async for message in socket:
            if message.type == web.WSMsgType.BINARY and message.data[0] == _STDIN:
                process.stdin.write(message.data[1:])
        with contextlib.suppress(ProcessLookupError):
            process.kill()

    async def drain(stream, number):
        while chunk := await stream.read(2**15):
            await socket.send_bytes(bytes([number]) + chunk)

    feeding = asyncio.create_task(feed())
    with contextlib.suppress(ConnectionError):
        await asyncio.gather(drain(process.stdout, _STDOUT), drain(process.stderr, _STDERR))
        code = await process.wait()
        failure = {
            "status": "Failure",
            "message": f"command terminated with non-zero exit code: exit code {code}",
            "reason": "NonZeroExitCode",
            "details": {"causes": [{"reason": "ExitCode", "message": str(code)}]},
        }
        await socket.send_bytes(bytes([_STATUS]) + json.dumps(failure if code else {"status": "Success"}).encode())
    await socket.close()
    await feeding


def _events(reply):
    rest = b""
    for chunk in reply.stream():
        *lines, rest = (rest + chunk).split(b"\n")
        yield from map(json.loads, lines)


def _path(pod):
    return f"/api/v1/namespaces/{pod['metadata']['namespace']}/pods/{pod['metadata']['name']}"


def _conditions(*kinds, status="True"):
    return [{"type": kind, "status": status} for kind in kinds]


def _now():
    return f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}"
