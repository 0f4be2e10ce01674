"""A real Kubernetes control plane, in a temporary directory and on free loopback ports.

    with ControlPlane() as cluster:
        cluster.create("/api/v1/nodes", [node("n1")])
        cluster.create(PODS, [pod("p1")])
        with cluster.scheduler(percentageOfNodesToScore=100):
            bound = next(cluster.watch(PODS, fieldSelector="spec.nodeName!="))

It has no kubelets, runs only the `controllers` that are named, and etcd does not sync to disk.
"""

import contextlib
import json
import os
import secrets
import shutil
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import urlencode

import pytest
import trustme
import urllib3

from tests.support.service import find_program, free_port

DRA_GATE = "--feature-gates=DRAExtendedResource=true"
PROGRAMS = ("etcd", "kube-apiserver", "kube-scheduler")
PODS = "/api/v1/namespaces/default/pods"
NODES = "/api/v1/nodes"
HOSTNAME = "kubernetes.io/hostname"
# The address of the `kubernetes` service, at which pods reach the API server.
IN_CLUSTER_ADDRESS = "10.0.0.1"

_CONNECTIONS = 8
_PATIENCE_SECONDS = 120


def node(name, cpus=32, memory_mib=128 * 1024):
    room = {"cpu": str(cpus), "memory": f"{memory_mib}Mi", "pods": "110"}
    status = {"capacity": room, "allocatable": room, "conditions": [{"type": "Ready", "status": "True"}]}
    return {"metadata": {"name": name, "labels": {HOSTNAME: name}}, "status": status}


def pod(name, cpus=1, memory_mib=2048, labels=None, **spec):
    requests = {"cpu": str(cpus), "memory": f"{memory_mib}Mi"}
    container = {"name": "main", "image": "pause", "resources": {"requests": requests}}
    return {"metadata": {"name": name, "labels": labels or {}}, "spec": {"containers": [container], **spec}}


def beside_api_server(program):
    """The path of another program of the same Kubernetes release."""
    return Path(find_program("kube-apiserver")).resolve().with_name(program)


class ControlPlane:
    def __init__(self, *api_server_flags, env=None, controllers=()):
        self._programs = {
            name: find_program(name) or pytest.skip(f"{name} is absent: see benchmarks/speed/install-peers")
            for name in PROGRAMS
        }
        self._programs["kube-controller-manager"] = beside_api_server("kube-controller-manager")
        self._api_server_flags, self._controllers = api_server_flags, controllers
        self._environment = {**os.environ, **(env or {})}
        self._processes = {}
        self.token = secrets.token_hex()

    def __enter__(self):
        with contextlib.ExitStack() as cleanup:
            self.directory = Path(tempfile.mkdtemp(prefix="scheduler-kubernetes-"))
            cleanup.callback(shutil.rmtree, self.directory)
            self.ca_file, self.kubeconfig = self.directory / "ca.pem", self.directory / "kubeconfig"
            etcd_url, peer_url, port = f"http://127.0.0.1:{free_port()}", f"http://127.0.0.1:{free_port()}", free_port()
            self.url = f"https://127.0.0.1:{port}"
            self._write_credentials()
            cleanup.enter_context(self._running("etcd", *_etcd_flags(etcd_url, peer_url)))
            self._flags = [*_api_server_flags(etcd_url, port, self._controllers), *self._api_server_flags]
            self._api_server = cleanup.enter_context(contextlib.ExitStack())
            self._api_server.enter_context(self._running("kube-apiserver", *self._flags))
            self._http = cleanup.enter_context(
                urllib3.PoolManager(
                    maxsize=_CONNECTIONS,
                    headers={"Authorization": f"Bearer {self.token}"},
                    ca_certs=str(self.ca_file),
                    retries=False,
                    timeout=_PATIENCE_SECONDS,
                )
            )
            self._wait_for("/readyz")
            self._wait_for("/api/v1/namespaces/default")
            if self._controllers:
                cleanup.enter_context(self._running("kube-controller-manager", *_controller_flags(self._controllers)))
            self._cleanup = cleanup.pop_all()
        return self

    def __exit__(self, *_):
        self._cleanup.close()

    @contextlib.contextmanager
    def api_server_down(self):
        """Kills it. After the block, another is ready on the same port and the same etcd."""
        self._api_server.close()
        try:
            yield
        finally:
            self._api_server.enter_context(self._running("kube-apiserver", *self._flags))
            self._wait_for("/readyz")

    def request(self, method, path, body=None, **query):
        headers = self._http.headers | ({"Content-Type": "application/merge-patch+json"} if method == "PATCH" else {})
        return self._http.request(method, f"{self.url}{path}?{urlencode(query)}", json=body, headers=headers)

    def call(self, method, path, body=None, **query):
        reply = self.request(method, path, body, **query)
        assert reply.status < 300, f"{method} {path}: {reply.status} {reply.data[:500]!r}"
        return reply.json()

    def create(self, path, objects):
        with ThreadPoolExecutor(_CONNECTIONS) as pool:
            return list(pool.map(lambda body: self.call("POST", path, body), objects))

    def clear(self):
        self.delete_pods()
        self.call("DELETE", NODES)

    def delete_pods(self):
        # With no kubelet to end them, bound pods would otherwise stay.
        self.call("DELETE", PODS, {"gracePeriodSeconds": 0})

    def watch(self, path, version="0", **query):
        """Each object that is added or changed after `version`. Fails if none is for long."""
        deadline = time.monotonic() + _PATIENCE_SECONDS
        # In a burst of changes, the server may end a watch at any time.
        while True:
            self._check(deadline)
            options = urlencode({**query, "watch": "true", "resourceVersion": version, "timeoutSeconds": 10})
            with self._http.request("GET", f"{self.url}{path}?{options}", preload_content=False) as reply:
                assert reply.status == 200, reply.data
                for line in _lines(reply):
                    event = json.loads(line)
                    assert event["type"] != "ERROR", event
                    version = event["object"]["metadata"]["resourceVersion"]
                    deadline = time.monotonic() + _PATIENCE_SECONDS
                    if event["type"] != "DELETED":
                        yield event["object"]

    def scheduler(self, *flags, **configuration):
        """Runs kube-scheduler for a `with` block. The keywords are fields of its KubeSchedulerConfiguration."""
        document = {
            "apiVersion": "kubescheduler.config.k8s.io/v1",
            "kind": "KubeSchedulerConfiguration",
            "leaderElection": {"leaderElect": False},
            "clientConnection": {"kubeconfig": str(self.kubeconfig), "qps": 5000, "burst": 5000},
        }
        (self.directory / "scheduler.json").write_text(json.dumps(document | configuration))
        return self._running("kube-scheduler", "--config=scheduler.json", "--secure-port=0", *flags)

    def log(self, program):
        return (self.directory / f"{program}.log").read_text(errors="replace")[-4000:]

    def _write_credentials(self):
        authority = trustme.CA()
        serving = authority.issue_cert("127.0.0.1", IN_CLUSTER_ADDRESS)
        authority.cert_pem.write_to_path(self.ca_file)
        serving.cert_chain_pems[0].write_to_path(self.directory / "serving.pem")
        serving.private_key_pem.write_to_path(self.directory / "serving.key")
        (self.directory / "tokens.csv").write_text(f"{self.token},admin,admin,system:masters\n")
        self.write_kubeconfig(self.kubeconfig, self.token)

    def write_kubeconfig(self, path, token):
        kubeconfig = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "test", "cluster": {"server": self.url, "certificate-authority": str(self.ca_file)}}],
            "users": [{"name": "admin", "user": {"token": token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "admin"}}],
            "current-context": "test",
        }
        path.write_text(json.dumps(kubeconfig))

    @contextlib.contextmanager
    def _running(self, program, *flags):
        with (self.directory / f"{program}.log").open("ab") as log:
            process = self._processes[program] = subprocess.Popen(
                [self._programs[program], *flags],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                cwd=self.directory,
                env=self._environment,
            )
        try:
            yield process
        finally:
            del self._processes[program]
            process.kill()
            process.wait()

    def _wait_for(self, path):
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while True:
            with contextlib.suppress(urllib3.exceptions.HTTPError):
                if self._http.request("GET", self.url + path).status == 200:
                    return
            self._check(deadline)
            time.sleep(0.1)

    def _check(self, deadline):
        for program, process in self._processes.items():
            assert process.poll() is None, f"{program} ended:\n{self.log(program)}"
        assert time.monotonic() < deadline, f"nothing happened for {_PATIENCE_SECONDS} s"


def _lines(reply):
    rest = b""
    for chunk in reply.stream():
        *lines, rest = (rest + chunk).split(b"\n")
        yield from lines


def _etcd_flags(url, peer_url):
    return [
        "--data-dir=etcd",
        "--unsafe-no-fsync",
        f"--listen-client-urls={url}",
        f"--advertise-client-urls={url}",
        f"--listen-peer-urls={peer_url}",
        f"--initial-advertise-peer-urls={peer_url}",
        f"--initial-cluster=default={peer_url}",
    ]


def _controller_flags(controllers):
    return [
        f"--controllers={','.join(controllers)}",
        "--kubeconfig=kubeconfig",
        "--leader-elect=false",
        "--root-ca-file=ca.pem",
        "--secure-port=0",
    ]


def _api_server_flags(etcd_url, port, controllers):
    # Each plugin waits for a controller: to make service accounts, and to lift the taint of new nodes.
    needs = {"ServiceAccount": "serviceaccount", "TaintNodesByCondition": "nodelifecycle"}
    disabled = [plugin for plugin, controller in needs.items() if controller not in controllers]
    return [
        f"--etcd-servers={etcd_url}",
        "--bind-address=127.0.0.1",
        "--advertise-address=127.0.0.1",
        f"--secure-port={port}",
        "--endpoint-reconciler-type=none",
        "--tls-cert-file=serving.pem",
        "--tls-private-key-file=serving.key",
        "--token-auth-file=tokens.csv",
        "--authorization-mode=RBAC",
        "--service-account-issuer=test",
        "--service-account-key-file=serving.key",
        "--service-account-signing-key-file=serving.key",
        "--service-cluster-ip-range=10.0.0.0/24",
        f"--disable-admission-plugins={','.join(disabled)}",
    ]
