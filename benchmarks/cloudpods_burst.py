"""200 concurrent creates on the Cloudpods protocol, on 70 hosts that a stand-in region reports, with room for 140."""

import argparse
import statistics
import sys
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from tests.support.cloudpods import Cloudpods
from tests.support.cloudpods_calls import guest
from tests.support.service import Service

HOSTS, GUESTS_PER_HOST, GUEST_MIB = 70, 2, 65_536


def burst(service, token, creates):
    barrier = threading.Barrier(creates + 1)

    def create(number):
        body = guest(4, GUEST_MIB, guest_ids=[f"vm{number}"], disks=[{"size": 30_720}], nets=[{}])
        barrier.wait()
        started = time.perf_counter()
        reply = service.call("POST", "/scheduler", body, headers={"X-Auth-Token": token})
        return reply, time.perf_counter() - started

    with ThreadPoolExecutor(creates) as pool:
        answers = pool.map(create, range(creates))
        barrier.wait()
        started = time.perf_counter()
        return list(answers), time.perf_counter() - started


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--creates", type=int, default=200)
    creates = parser.parse_args().creates
    with tempfile.TemporaryDirectory() as directory, Cloudpods() as cloud:
        for number in range(HOSTS):
            cloud.region.host(f"h{number}", mem_size=GUESTS_PER_HOST * GUEST_MIB)
        variables = {f"SCHEDULER_CLOUDPODS_{name.upper()}": value for name, value in cloud.settings.items()}
        with Service("--database", f"{directory}/ledger.db", env=variables) as service:
            service.call("POST", "/scheduler/cleanup", {}, headers={"X-Auth-Token": cloud.keystone.issue_admin()})
            answers, seconds = burst(service, cloud.keystone.issue(), creates)
    statuses = Counter(reply.status for reply, _ in answers)
    by_host = Counter(reply.json()["candidates"][0]["host_id"] for reply, _ in answers if reply.status == 200)
    overbooked = sum(count > GUESTS_PER_HOST for count in by_host.values())
    waits = statistics.quantiles([wait for _, wait in answers], n=100, method="inclusive")
    print(f"all answered in {seconds:.2f} s; p50 {waits[49]:.2f} s, p99 {waits[98]:.2f} s")
    print(f"{statuses[200]} placed, {statuses[400]} refused, {overbooked} hosts overbooked")
    sys.exit(bool(overbooked) or statuses[200] != min(creates, HOSTS * GUESTS_PER_HOST))


if __name__ == "__main__":
    main()
