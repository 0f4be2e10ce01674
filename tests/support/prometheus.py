"""A real Prometheus on loopback, loaded by promtool with series as cAdvisor and kube-state-metrics name them."""

import contextlib
import json
import subprocess
import threading
import time
from collections import defaultdict
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl

import pytest
import urllib3

from tests.support.service import find_program, free_port
from tests.support.waiting import becomes

SCRAPE_SECONDS = 30


class Metrics:
    def __init__(self):
        self._lines = defaultdict(list)

    def series(self, name, labels, start, end, value):
        """`value` is a number, or a function of the seconds since `start`. Both ends are scraped."""
        selector = ",".join(f'{key}="{text}"' for key, text in labels.items())
        for at in range(start, end + 1, SCRAPE_SECONDS):
            self._lines[name].append(f"{name}{{{selector}}} {value(at - start) if callable(value) else value} {at}\n")

    def pod(self, name, start, end, *, labels=(), owner=None, node="n1", uid=None):
        """`name` is `namespace/name`."""
        pod = _names(name) | {"uid": uid or f"uid-{_names(name)['pod']}"}
        self.series("kube_pod_info", pod | {"node": node}, start, end, 1)
        if labels:
            self.series("kube_pod_labels", pod | dict(labels), start, end, 1)
        kind, owner_name = owner or ("", "")
        owned = {"owner_kind": kind, "owner_name": owner_name, "owner_is_controller": "true" if owner else ""}
        self.series("kube_pod_owner", pod | owned, start, end, 1)

    def container(self, name, start, end, *, cpus=None, memory=None, asks=None, sampled_until=None, running=1):
        """`name` is `namespace/pod/container`."""
        labels, until = _names(name), sampled_until or end
        if cpus is not None:
            self.series("container_cpu_usage_seconds_total", labels, start, until, lambda age: 1e6 + cpus * age)
        if memory is not None:
            self.series("container_memory_working_set_bytes", labels, start, until, memory)
        if labels["container"] not in ("", "POD"):
            self.series("kube_pod_container_status_running", labels, start, end, running)
        for resource, amount in zip(("cpu", "memory"), asks or (), strict=False):
            self.series("kube_pod_container_resource_requests", labels | {"resource": resource}, start, end, amount)

    def samples(self):
        """In the text format, with times in milliseconds."""
        return "".join(f"{line.rstrip()}000\n" for lines in self._lines.values() for line in lines)

    def load_into(self, directory):
        directory.mkdir()
        text = directory.with_suffix(".txt")
        text.write_text("".join(line for lines in self._lines.values() for line in lines) + "# EOF\n")
        command = [program("promtool"), "tsdb", "create-blocks-from", "openmetrics", text, directory]
        subprocess.run(command, check=True, capture_output=True)


def _names(name):
    return dict(zip(("namespace", "pod", "container"), name.split("/"), strict=False))


def program(name):
    return find_program(name) or pytest.skip(f"{name} is absent: install Debian's prometheus package")


@contextlib.contextmanager
def prometheus_on(directory, *flags, config=None):
    """Yields its URL. Without `config` it scrapes nothing."""
    (file := directory.with_suffix(".yml")).write_text(json.dumps(config or {}))
    address = f"127.0.0.1:{free_port()}"
    options = [f"--config.file={file}", f"--storage.tsdb.path={directory}", f"--web.listen-address={address}"]
    with _serving([program("prometheus"), *options, *flags], address, directory) as url:
        yield url


@contextlib.contextmanager
def victoria_metrics_with(metrics, directory):
    """Yields its URL."""
    binary = find_program("victoria-metrics") or pytest.skip("victoria-metrics is absent: install Debian's package")
    address = f"127.0.0.1:{free_port()}"
    with _serving([binary, f"-storageDataPath={directory}", f"-httpListenAddr={address}"], address, directory) as url:
        assert urllib3.request("POST", f"{url}/api/v1/import/prometheus", body=metrics.samples()).status == 204
        # It parses and stores in the background, and the last series is the last to show.
        last = metrics.samples().splitlines()[-1]
        wanted = {"match[]": last.partition(" ")[0]}

        def has_stored_all():
            urllib3.request("GET", f"{url}/internal/force_flush")
            return (
                last.rpartition(" ")[2] in urllib3.request("GET", f"{url}/api/v1/export", fields=wanted).data.decode()
            )

        becomes(has_stored_all, True)
        yield url


@contextlib.contextmanager
def _serving(command, address, directory):
    with (log := directory.with_suffix(".log")).open("w") as output:
        process = subprocess.Popen(command, stderr=output)
    try:
        while not _is_ready(f"http://{address}"):
            assert process.poll() is None, log.read_text()
            time.sleep(0.05)
        yield f"http://{address}"
    finally:
        process.kill()
        process.wait()


def _is_ready(url):
    with contextlib.suppress(urllib3.exceptions.HTTPError):
        return urllib3.request("GET", f"{url}/-/ready", retries=False).status == 200


class Gateway:
    """Stands before a Prometheus, under /prefix. `fault` gets each call's form, and may answer in its place."""

    def __init__(self, upstream, tls=None):
        self.calls = []
        self.fault = lambda form: None
        gateway = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = self.rfile.read(int(self.headers["Content-Length"]))
                form = dict(parse_qsl(body.decode()), authorization=self.headers["Authorization"])
                form["tenant"] = self.headers["X-Scope-OrgID"]
                gateway.calls.append(form)
                if fault := gateway.fault(form):
                    status, data = fault[0], fault[1] if isinstance(fault[1], bytes) else json.dumps(fault[1]).encode()
                else:
                    url, kind = upstream + self.path.removeprefix("/prefix"), self.headers["Content-Type"]
                    reply = urllib3.request("POST", url, body=body, headers={"Content-Type": kind})
                    status, data = reply.status, reply.data
                with contextlib.suppress(ConnectionError):
                    self.send_response_only(status)
                    self.send_header("Content-Length", len(data))
                    self.end_headers()
                    self.wfile.write(data)

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self._server.server_port}/prefix/"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=[0.01]).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()
