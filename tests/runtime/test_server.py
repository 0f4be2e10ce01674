"""The service as it is deployed: gunicorn, several workers, and signals."""

import csv
import itertools
import os
import random
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import urllib3

from scheduler.runtime.tuning import core_for_worker
from scheduler.store.database import Database
from tests.support.builders import GIB, gpu, gpus, host, vm
from tests.support.databases import KINDS, children_of
from tests.support.plain import PlainRegion
from tests.support.service import COMMAND, Service, clean_environment


def every_item(service, path):
    items = []
    for offset in itertools.count(0, 10_000):
        page = service.call("GET", f"{path}?limit=10000&offset={offset}").json()
        items += page["items"]
        if len(items) >= page["total"]:
            return items
    return items


def place_all(service, shapes, answers, kill_after=None):
    """Sends from 16 clients, and records only the requests that were answered."""
    counter = itertools.count(1)

    def place(name):
        try:
            reply = service.call("POST", "/v1/placements", {"id": name, "workloads": [shapes[name]]})
        except urllib3.exceptions.HTTPError:
            return
        assert reply.status in (200, 201, 409), reply.data
        answers[name] = reply.json()
        if next(counter) == kill_after:
            service.kill()

    with ThreadPoolExecutor(16) as pool:
        list(pool.map(place, [name for name in shapes if name not in answers]))


def assert_books_hold(service, answers):
    booked = {each["id"]: each for each in every_item(service, "/v1/workloads")}
    history = {each["id"]: each for each in reversed(every_item(service, "/v1/history"))}
    for name, answer in answers.items():
        assert history[name]["outcome"] == ("placed" if "workloads" in answer else "refused")
        for told in answer.get("workloads", ()):
            assert (booked[told["id"]]["host"], booked[told["id"]]["devices"]) == (
                told["host"],
                told.get("devices", []),
            )
    hosts = every_item(service, "/v1/hosts")
    for each in hosts:
        region = PlainRegion()
        region.hosts = {each["id"]: each}
        region.workloads = {id: workload for id, workload in booked.items() if workload["host"] == each["id"]}
        assert not region.overfilled()
        assert region.free(each, "memory_mib") == each["usage"]["memory_mib"]["free"]
    return booked


def survive_two_kills(database, load_inventory, shapes):
    """Kills the service in mid-flight, finishes the work with retries, and kills it again."""
    answers = {}
    with Service("--database", database, "--workers", 2) as service:
        load_inventory(service)
        place_all(service, shapes, answers, kill_after=len(shapes) // 2)
    assert len(answers) < len(shapes)
    with Service("--database", database, "--workers", 2) as service:
        assert_books_hold(service, answers)
        place_all(service, shapes, answers)
    with Service("--database", database, "--workers", 2) as service:
        booked = assert_books_hold(service, answers)
    assert len(answers) == len(shapes)
    assert len(booked) == sum("workloads" in answer for answer in answers.values())
    return booked


@pytest.mark.parametrize("database_kind", KINDS)
def test_nothing_answered_is_lost_to_kill_9_and_nothing_is_overbooked(database):
    chance = random.Random(1)
    hosts = [host(f"h{n}", cpus=16, memory_mib=64 * GIB, devices=gpus(2, shared=True)) for n in range(70)]
    devices = [[], [gpu()], [gpu(share=0.4)]]
    shapes = {
        f"p{n}": vm(cpus=chance.choice([1, 4]), memory_mib=8 * GIB, devices=chance.choice(devices)) for n in range(700)
    }

    booked = survive_two_kills(database, lambda service: service.call("PUT", "/v1/inventory", {"hosts": hosts}), shapes)

    assert 300 < len(booked) < 700


def test_real_trace_survives_kill_9(database, trace_dir):
    def apply_nodes(service):
        nodes = trace_dir / "openb_node_list_gpu_node.csv"
        subprocess.run([*COMMAND, "apply", nodes, "--url", service.url], check=True, env=clean_environment())

    def shape_of(row):
        count, milli = int(row["num_gpu"]), int(row["gpu_milli"])
        devices = [gpu(share=milli / 1000) if count == 1 else gpu(count=count)] if count else []
        return vm(cpus=int(row["cpu_milli"]) / 1000, memory_mib=int(row["memory_mib"]), devices=devices)

    with (trace_dir / "openb_pod_list_default.csv").open() as file:
        shapes = {row["name"]: shape_of(row) for row in csv.DictReader(file)}

    booked = survive_two_kills(database, apply_nodes, shapes)

    assert (len(shapes), len(booked) > 7000) == (8152, True)


def test_sigterm_answers_the_requests_that_are_waiting(database):
    with Service("--database", database, "--workers", 1) as service:
        service.call("PUT", "/v1/inventory", {"hosts": [host("h1")]})
        address = urllib3.util.parse_url(service.url)
        body = b'{"workloads": [{"cpus": 1}]}'
        head = b"POST /v1/placements HTTP/1.1\r\nHost: localhost\r\nExpect: 100-continue\r\nContent-Length: %d\r\n\r\n"
        ledger = Database(database)
        with ledger.writing():
            clients = [socket.create_connection((address.host, address.port), timeout=60) for _ in range(5)]
            for client in clients:
                client.sendall(head % len(body))
                # The worker has the request once it asks for the body.
                assert b"100 Continue" in client.recv(1024)
                client.sendall(body)
            service.process.terminate()
        ledger.close()

        statuses = [client.recv(1024).split()[1] for client in clients]
        for client in clients:
            client.close()

        assert (statuses, service.stop(), service.log()) == ([b"201"] * 5, 0, "")


def test_demo_is_a_working_region_that_leaves_nothing_behind(tmp_path):
    with Service("--demo", cwd=tmp_path) as service:
        hosts, history = every_item(service, "/v1/hosts"), every_item(service, "/v1/history")
        assert "explain warehouse" in service.greeting
        assert b'scheduler_job_failing{job_name="demo"} 0' in service.call("GET", "/metrics").data
        assert (len(hosts), len({each["zone"] for each in hosts})) == (60, 3)
        assert {each["type"] for each in hosts} == {"hypervisor", "container", "baremetal"}
        assert not any(each["overcommitted"] for each in hosts)
        assert {each["id"] for each in history if each["outcome"] == "refused"} == {"warehouse", "big-training-run"}
        assert all(service.call("GET", "/v1/inventory").json().values())
        workloads = every_item(service, "/v1/workloads")
        for part in ("devices", "disks", "nics", "volumes", "groups", "standby_host", "change"):
            assert any(each[part] for each in workloads), part
        for part in ({}, {"devices": [{"type": "gpu", "share": 0.5}]}, {"disks": [{"size_mib": 51200}], "nics": [{}]}):
            request = {"workloads": [{"count": 3, "cpus": 4, "memory_mib": 16384, **part}]}
            assert service.call("POST", "/v1/placements", request).status == 201

        assert service.stop() == 0
        assert list(tmp_path.iterdir()) == list(Path(service._scratch.name).iterdir()) == []


def serve(*arguments, cwd):
    command = [*COMMAND, "serve", *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, cwd=cwd, env=clean_environment(), timeout=60)
    assert len(done.stderr.splitlines()) == 1, done.stderr
    return done.returncode, done.stderr


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--bind", "0.0.0.0:0"], "not a loopback address"),
        (["--bind", "8897"], "not HOST:PORT"),
        (["--workers", "many"], "--workers"),
        (["--config", "absent.toml"], "absent.toml"),
        (["--database", "oracle://me:secret@127.0.0.1/db"], "oracle is not supported"),
        (["--database", "sqlite:///absent/ledger.db"], "cannot write in"),
        (["--database", "notes.txt"], "not a database"),
        (["--database", "ledger.db", "--demo"], "thrown away"),
    ],
)
def test_bad_setting_stops_the_start_in_one_line(tmp_path, arguments, words):
    (tmp_path / "notes.txt").write_text("Some notes, and certainly no database. " * 40)

    status, message = serve("--bind", "127.0.0.1:0", *arguments, cwd=tmp_path)

    assert (status, words in message, "secret" in message) == (2, True, False), message


def test_busy_port_is_reported_in_one_line(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        status, message = serve("--bind", f"127.0.0.1:{taken.getsockname()[1]}", cwd=tmp_path)

    assert (status, "already in use; stop what" in message, list(tmp_path.iterdir())) == (1, True, [])


@pytest.mark.parametrize(
    ("cores", "workers", "expected"),
    [({4, 5}, 2, [4, 5]), ({4, 5}, 4, [4, 5, 4, 5]), ({4, 5}, 3, [None] * 3), ({0, 1, 2}, 2, [None] * 2)],
)
def test_workers_keep_to_a_core_only_where_every_core_gets_its_share(monkeypatch, cores, workers, expected):
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: cores, raising=False)
    taken = []

    for _ in range(workers):
        taken.append(core_for_worker(workers, taken))

    assert taken == expected


STOPS_ITS_FIRST_WORKER_AT_BIRTH = """
import os, pathlib, signal
from scheduler.cli.main import main

def stop_the_first():
    if not (note := pathlib.Path("first")).exists():
        note.write_text(str(os.getpid()))
        signal.raise_signal(signal.SIGTERM)

os.register_at_fork(after_in_child=stop_the_first)
main()
"""


def test_worker_that_is_told_to_stop_before_it_has_its_own_handlers_stops(tmp_path):
    command = [sys.executable, "-c", STOPS_ITS_FIRST_WORKER_AT_BIRTH]

    with Service("--workers", 1, command=command, cwd=tmp_path) as service:
        assert int((tmp_path / "first").read_text()) not in children_of(service.process.pid)
