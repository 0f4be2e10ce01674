"""What the extender costs: the real kube-scheduler with and without it, on one cluster."""

import argparse
import json
import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from tests.support.extended import Installation, mixed_cluster
from tests.support.kubelet import Kubelet
from tests.support.kubernetes import NODES, PODS, ControlPlane, pod
from tests.support.service import COMMAND

NAME = "region-scheduler"


def alone(site):
    return site.cluster.scheduler(profiles=[{"schedulerName": NAME}], percentageOfNodesToScore=100)


def create_to_bound(site, at_once, total):
    manifest, config = site.directory / "pod.yaml", site.directory / "config.json"
    manifest.write_text(json.dumps({"apiVersion": "v1", "kind": "Pod", **pod("template", 0.25, 256)}))
    pods = {"Count": at_once, "Actions": [{"Act": "CREATE", "Spec": {"YamlSpec": str(manifest)}}]}
    operation = {"RepeatTimes": max(total // at_once, 1) - 1, "Pods": pods}
    config.write_text(json.dumps({"BlockingLevel": "operation", "Cleanup": True, "Operations": [operation]}))
    flags = ("--kubeconfig", site.cluster.kubeconfig, "--scheduler-name", NAME, "--json")
    done = subprocess.run([*COMMAND, "bench", "pods", config, *flags], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)["create_to_bound"]


def latencies(site, total, rounds):
    results, sides = defaultdict(list), [("alone", alone), ("ours", Installation.scheduler)]
    with Kubelet(site.cluster):
        for _ in range(rounds):
            for side, scheduler in sides:
                with scheduler(site):
                    create_to_bound(site, 1, 2)  # Until it has started.
                    for at_once in (1, 20):
                        results[at_once, side].append(create_to_bound(site, at_once, total))
            sides.reverse()
    print("| Pods at once | Create to bound | kube-scheduler alone | With the extender |\n|--:|---|--:|--:|")
    for at_once in (1, 20):
        for name in ("p50", "p99"):
            runs = (results[at_once, side] for side in ("alone", "ours"))
            cells = (f"{statistics.median(each[f'{name}_ms'] for each in side):.0f} ms" for side in runs)
            print(f"| {at_once} | {name} | {' | '.join(cells)} |")


def backlog(site, pods):
    site.cluster.create(PODS, pods)
    bound_at = {}
    with site.scheduler():
        for each in site.cluster.watch(PODS, fieldSelector="spec.nodeName!="):
            bound_at.setdefault(each["metadata"]["name"], time.monotonic())
            if len(bound_at) == len(pods):
                break
    rate = (len(pods) - 1) / (max(bound_at.values()) - min(bound_at.values()))
    print(f"\nA backlog of {len(pods):,} mixed pods: {rate:.0f} bound a second, {site.bind_retries()} binds retried.")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=200, help="a multiple of 10")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    nodes, pods, groups = mixed_cluster(random.Random(0), options.nodes, 5 * options.nodes)
    with tempfile.TemporaryDirectory() as directory, ControlPlane() as cluster:
        site = Installation(cluster, Path(directory))
        with site.service(Path(directory) / "ledger.db"):
            site.client.apply({"groups": groups})
            cluster.create(NODES, nodes)
            site.wait_for_hosts(len(nodes))
            latencies(site, options.nodes // 2, options.rounds)
            backlog(site, pods)


if __name__ == "__main__":
    main()
