"""The first sync of a large cluster from a real API server, while placements go on."""

import argparse
import os
import re
import statistics
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from tests.support.kubernetes import NODES, PODS, ControlPlane
from tests.support.service import Service
from tests.support.watched import GPU, asking, offering

TARGET_SECONDS = 60
GPU_NODE_EVERY, GPUS_PER_NODE = 10, 8
PODS_PER_CALL = 1000
LATER_PODS = 20


def node(number):
    labels = {
        "topology.kubernetes.io/zone": f"zone-{number % 3}",
        "kubernetes.io/os": "linux",
        "pool": f"p{number % 20}",
    }
    return offering(f"node-{number}", {} if number % GPU_NODE_EVERY else {GPU: GPUS_PER_NODE}, labels)


def pod(number, nodes):
    """About the size of a Deployment's pod, but without a kubelet's status. None says which GPU it holds."""
    turn, on = divmod(number, nodes)
    has_gpu = on % GPU_NODE_EVERY == 0 and turn < GPUS_PER_NODE
    made = asking(
        f"pod-{number}", {GPU: 1} if has_gpu else {}, nodeName=f"node-{on}", nodeSelector={"pool": f"p{on % 20}"}
    )
    made["metadata"]["labels"] = {"app": f"app-{number % 500}", "pod-template-hash": "5d59d67564"}
    made["spec"]["containers"][0]["env"] = [{"name": f"SETTING_{n}", "value": "x" * 40} for n in range(10)]
    return made


def fill(cluster, nodes, pods):
    cluster.create(NODES, map(node, range(nodes)))
    for start in range(0, pods, PODS_PER_CALL):
        cluster.create(PODS, [pod(number, nodes) for number in range(start, min(start + PODS_PER_CALL, pods))])


def placement_waits(service, done):
    """On a host of their own, so that each succeeds whatever has been synced."""
    assert service.call("PUT", "/v1/hosts/own", {"cpus": 1, "memory_mib": 1}).status < 300
    waits = []
    while not (waits and done.wait(0.05)):
        started = time.perf_counter()
        reply = service.call("POST", "/v1/placements", {"workloads": [{"host_type": "hypervisor"}]})
        waits.append(time.perf_counter() - started)
        assert reply.status == 201, reply.data
    return waits


def wait_for_sync(service):
    while (status := service.call("GET", "/v1/sources").json()["items"][0])["age_seconds"] is None:
        assert not status["failing"], status
        time.sleep(0.1)
    assert not status["problems"], status


def lag_of_a_new_pod(cluster, service, number):
    uid = cluster.call("POST", PODS, asking(f"later-{number}", nodeName="node-0"))["metadata"]["uid"]
    started = time.perf_counter()
    while service.call("GET", f"/v1/workloads/{uid}").status != 200:
        time.sleep(0.01)
    return time.perf_counter() - started


def costs_of_workers(service):
    pid = service.process.pid
    for worker in Path(f"/proc/{pid}/task/{pid}/children").read_text().split():
        peak_kib = int(re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{worker}/status").read_text())[1])
        ticks = sum(map(int, Path(f"/proc/{worker}/stat").read_text().rpartition(")")[2].split()[11:13]))
        yield f"{peak_kib // 1024} MiB at most and {ticks / os.sysconf('SC_CLK_TCK'):.1f} s of CPU"


def measure(cluster, directory, workers):
    started, done = time.perf_counter(), threading.Event()
    flags = ("--database", f"{directory}/ledger.db", "--workers", workers)
    with Service(*flags, env={"SCHEDULER_KUBERNETES_KUBECONFIG": str(cluster.kubeconfig)}) as service:
        with ThreadPoolExecutor(1) as pool:
            placing = pool.submit(placement_waits, service, done)
            try:
                wait_for_sync(service)
            finally:
                seconds = time.perf_counter() - started
                done.set()
        waits = placing.result()
        counts = [
            service.call("GET", f"/v1/{path}&limit=0").json()["total"]
            for path in ("hosts?type=container", "workloads?source=kubernetes")
        ]
        lags = [lag_of_a_new_pod(cluster, service, number) for number in range(LATER_PODS)]
        print(f"first sync of {counts[0]:,} nodes and {counts[1]:,} pods: {seconds:.1f} s from the service's start")
        print(f"{len(waits)} placements meanwhile: median {statistics.median(waits):.3f} s, longest {max(waits):.3f} s")
        print(f"workers: {'; '.join(costs_of_workers(service))}")
        print(f"from a later binding to the books: median {statistics.median(lags):.2f} s, longest {max(lags):.2f} s")
    return seconds, counts


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=5000)
    parser.add_argument("--pods", type=int, default=50_000)
    parser.add_argument("--workers", type=int, default=2)
    options = parser.parse_args()
    started = time.perf_counter()
    with tempfile.TemporaryDirectory() as directory, ControlPlane() as cluster:
        fill(cluster, options.nodes, options.pods)
        print(f"set-up: {time.perf_counter() - started:.0f} s", flush=True)
        seconds, counts = measure(cluster, directory, options.workers)
    sys.exit(seconds > TARGET_SECONDS or counts != [options.nodes, options.pods])


if __name__ == "__main__":
    main()
