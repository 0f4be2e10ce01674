import json
import signal
import socket
import subprocess
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
import trustme

from benchmarks.speed.table import Figure, Line
from scheduler.bench.fleets import FreeCapacity, GeneratedFleet
from scheduler.bench.load import workers
from scheduler.bench.load.budget import Budget
from scheduler.bench.load.kinds import KINDS, Plan
from scheduler.bench.load.messages import Message, Messages
from scheduler.bench.load.report import Tally, figures_of
from scheduler.bench.load.wire import Connection, Endpoint, exchange
from scheduler.cli.main import main
from scheduler.client import Client
from scheduler.model.errors import InvalidError
from tests.support.service import COMMAND, Service
from tests.support.waiting import eventually

ROLES = ("reader", "placer", "admin")
HOSTS = 6


@pytest.fixture
def command(capsys):
    def run(*arguments):
        with pytest.raises(SystemExit) as exit:
            main(list(map(str, arguments)))
        return exit.value.code, *capsys.readouterr()

    return run


@pytest.fixture
def bench(command):
    """Runs are limited by a count of requests, so that no test depends on speed."""

    def run(*arguments, requests=20):
        status, out, err = command(
            "bench", "load", "--json", "--warm-up=0", "--seconds=10m", "--clients=4", "--requests", requests, *arguments
        )
        return status, json.loads(out) if out else err

    return run


@pytest.fixture(scope="module")
def region(tmp_path_factory):
    """A running service behind TLS and tokens, as an admin's client and the flags that reach it."""
    directory, authority = tmp_path_factory.mktemp("load"), trustme.CA()
    authority.cert_pem.write_to_path(ca_file := str(directory / "ca.pem"))
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(directory / "server.pem")
    tokens = "".join(f'[[auth.tokens]]\nname = "{role}"\ntoken = "{role}"\nrole = "{role}"\n' for role in ROLES)
    (directory / "settings.toml").write_text(f'[tls]\ncertificate_file = "server.pem"\n{tokens}')
    GeneratedFleet(HOSTS, workloads=12, gpu_hosts=4).write(str(directory / "scheduler.db"))
    with (
        Service("--config", "settings.toml", "--workers", 1, cwd=directory, ca_file=ca_file) as service,
        Client(service.url, "admin", ca_file=ca_file) as client,
    ):
        yield client, ["--url", service.url, "--ca-file", ca_file]


def bodies(plan, count, groups=(), requests_per_group=0):
    messages = Messages(Endpoint("http://127.0.0.1"), plan, groups, requests_per_group)
    return [json.loads(messages.make(*plan.mix).data.partition(b"\r\n\r\n")[2]) for _ in range(count)]


def test_own_service_answers_every_kind_as_expected_and_leaves_nothing_behind(bench, region, monkeypatch, tmp_path):
    client, flags = region
    decisions = client.history()["total"]
    monkeypatch.setenv("SCHEDULER_URL", flags[1])
    monkeypatch.setenv("SCHEDULER_DATABASE", str(tmp_path / "users-own.db"))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))

    status, report = bench("--hosts", 40, "--mix", ",".join(KINDS), requests=90)

    assert (status, report["hosts"], report["total"]["requests"]) == (0, 40, 90)
    assert {name: list(kind["outcomes"]) for name, kind in report["kinds"].items()} == {
        name: [kind.expected] for name, kind in KINDS.items()
    }
    assert report["connections_per_worker"] == ([2, 2] if workers.can_see_workers() else [])
    assert (client.history()["total"], list(tmp_path.iterdir())) == (decisions, [])


def test_given_database_keeps_a_sound_fleet_and_is_not_used_twice(bench, command, tmp_path):
    flags = ("--database", tmp_path / "ledger.db")

    assert bench("--hosts", 3, "--workloads", 50, "--workers", 1, *flags)[0] == 0

    assert command("check", *flags)[1].startswith("The ledger is consistent: 3 hosts and 50 workloads")
    assert bench(*flags) == (2, f"error: --database: {flags[1]} holds a ledger that has been used\n")


def test_running_service_is_left_as_it_was_found(bench, region):
    client, flags = region
    before = client.export()

    status, report = bench(*flags, "--token=admin", "--mix", "plain,anti-affinity,8-gpus,gpu-share", "--warm-up=1")

    assert (status, report["total"]["outcomes"]) == (0, {"201": 20})
    assert (client.export(), client.workloads(state="pending")["total"]) == (before, 0)


def test_run_that_asks_for_more_than_the_fleet_holds_never_fills_it(bench, region):
    status, report = bench(*region[1], "--token=placer", "--batch", 40, "--listed", requests=10)

    assert (status, report["total"]["outcomes"], report["pauses"]) == (0, {"201": 10}, 4)


def test_churn_releases_each_placement_under_the_clock(bench, region):
    _, report = bench(*region[1], "--token=placer", "--churn", "--batch", 10)

    assert (report["total"]["outcomes"], report["pauses"]) == ({"201": 20, "204": 20}, 0)


def test_unexpected_outcomes_are_shown_and_are_no_throughput(command, region):
    status, out, err = command("bench", "load", *region[1], "--token=reader", "--requests=5", "--seconds=10m")

    assert (status, out.splitlines()[1].split()) == (1, ["plain", "0", "0", "-", "-", "5", "403", "forbidden:", "5"])
    assert err.startswith("5 unexpected outcomes are left out")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_interrupted_run_releases_what_it_reserved(region, number):
    client, flags = region
    with subprocess.Popen(
        [*COMMAND, "bench", "load", *flags, "--token=admin", "--mix=plain,anti-affinity", "--seconds=2m"],
        stdout=subprocess.PIPE,
        # A shell starts its background jobs with the signal ignored.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        eventually(lambda: client.workloads(state="pending")["total"])
        process.send_signal(number)
        process.communicate()

    assert (process.returncode, client.workloads(state="pending")["total"]) == (130, 0)
    assert client.list("groups")["total"] == 0


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--mix", "plian"], "--mix: there is no kind 'plian'; did you mean 'plain'?"),
        (["--mix", "plain=0"], "--mix: the weight of 'plain' must be a number above 0"),
        (["--mix", "plain=many"], "--mix: the weight of 'plain' must be a number above 0"),
        (["--mix", "ping,ping"], "--mix: names 'ping' twice"),
        (["--clients", 0], "invalid value for '--clients'"),
        (["--seconds", 0], "--seconds: must be more than 0"),
        (["--hosts", 2, "--workloads", 41], "--workloads: must be at most 20 for each host"),
        (["--hosts", 2, "--gpu-hosts", 3], "--gpu-hosts: must be at most the 2 hosts"),
        (["--token", "admin"], "--token: needs --url"),
    ],
)
def test_bad_flag_is_one_line_and_status_2(bench, flags, message):
    status, error = bench(*flags)

    assert (status, error.count("\n")) == (2, 1)
    assert error.startswith(f"error: {message}")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--hosts", 10], "--hosts: cannot be used with --url"),
        (["--policy", "tight"], "policy: "),
        (["--mix", "8-gpus", "--batch", 3], "--mix: '8-gpus' needs room for 6 workloads, and the fleet has room for 4"),
        (["--mix", "anti-affinity", "--batch", 4], "--batch: a group of 4 needs 8 hosts with room, not 6"),
    ],
)
def test_plan_that_the_service_cannot_carry_out_is_refused_at_the_start(bench, region, flags, message):
    status, error = bench(*region[1], "--token=admin", *flags)

    assert (status, error.startswith(f"error: {message}")) == (2, True), error


def test_no_two_distinct_requests_have_the_same_shape():
    shapes = {tuple(body["workloads"][0].values()) for body in bodies(Plan({"distinct": 1}), 2000)}

    assert len(shapes) == 2000


def test_listed_workloads_and_their_requests_each_have_an_id_of_their_own():
    requests = bodies(Plan(batch=50, listed=True), 3)

    assert len({each["id"] for request in requests for each in (request, *request["workloads"])}) == 3 + 150


def test_group_takes_requests_until_it_has_its_size():
    plan = Plan({"anti-affinity": 1}, batch=2, group_size=6)
    budget = Budget(plan, [FreeCapacity(cpus=2, memory_mib=8192)] * 12)

    requests = bodies(plan, 6, ["a", "b"], budget.requests_per_group)

    assert budget.group_count == 2
    assert [request["workloads"][0]["groups"] for request in requests] == [["a"]] * 3 + [["b"]] * 3


def test_group_cannot_be_smaller_than_a_request():
    with pytest.raises(InvalidError, match="--group-size: must be at least --batch"):
        Budget(Plan({"anti-affinity": 1}, batch=3, group_size=2), [FreeCapacity(cpus=32, memory_mib=65_536)] * 10)


def test_percentiles_are_times_that_expected_answers_took():
    tally = Tally(Counter({"201": 200, "503 overloaded": 50}), workloads=400)
    tally.seconds.extend(milliseconds / 1000 for milliseconds in range(200, 0, -1))

    figures = figures_of([tally], seconds=2)

    assert (figures.p50_ms, figures.p99_ms, figures.unexpected) == (100, 198, 50)
    assert (figures.requests_per_second, figures.workloads_per_second) == (100, 200)


def test_replies_are_read_whole_and_a_lost_connection_is_counted_and_reopened(monkeypatch):
    monkeypatch.setattr("scheduler.bench.load.wire._READ_BYTES", 7)
    conversations = [
        [
            b'HTTP/1.1 409 Conflict\r\nContent-Length: 22\r\n\r\n{"code":"no_capacity"}',
            b"HTTP/1.1 204 No Content\r\n\r\n",
            b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\nConnection: close\r\n\r\n4\r\npong\r\n0\r\n\r\n",
        ],
        [b"HTTP/1.1 201 Created\r\nContent-Length: 100\r\n\r\n{"],
        [b"HTTP/1.1 201 Created\r\nContent-Length: 2\r\n\r\n{}"],
    ]

    def serve():
        for replies in conversations:
            with listener.accept()[0] as peer, suppress(ConnectionError):
                for reply in replies:
                    peer.recv(100)
                    peer.sendall(reply)

    messages, outcomes = iter([Message("ping", b"?")] * 5), []
    with socket.create_server(("127.0.0.1", 0)) as listener, ThreadPoolExecutor(1) as pool:
        listener.settimeout(60)
        pool.submit(serve)
        connection = Connection(Endpoint(f"http://127.0.0.1:{listener.getsockname()[1]}"))
        exchange([connection], lambda: next(messages, None), lambda _, outcome, __: outcomes.append(outcome))
        connection.socket.close()

    assert outcomes == ["409 no_capacity", "204", "200", "no answer", "201"]


@pytest.mark.parametrize(("void", "ratio"), [(None, "3.00"), ("nothing was pruned", "void: nothing was pruned")])
def test_speed_table_gives_the_ratio_of_the_medians_unless_the_row_is_void(void, ratio):
    assert Line("speed", Figure([30, 900, 20], "/s"), Figure([10, 1, 11], "/s"), void).cells()[-1] == ratio
