"""The example controller as a process, with two real replicas. A fault strikes while the controller waits in a call."""

import json
import runpy
import subprocess
import sys
import threading
from contextlib import ExitStack, suppress
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from scheduler.client import Client
from tests.support import ROOT
from tests.support.service import COMMAND, Service, clean_environment, free_port
from tests.support.waiting import becomes, eventually

EXAMPLES = ROOT / "etc/examples"
Hypervisor = runpy.run_path(str(EXAMPLES / "pretend_hypervisor.py"))["Hypervisor"]
CPUS = 16
HOSTS = [{"id": id, "cpus": CPUS, "memory_mib": 65536} for id in ("h1", "h2")]
WAIT_SECONDS = 60


class HangUpError(Exception):
    pass


class Region:
    def __init__(self, directory, cleanup):
        self.directory, self._cleanup = directory, cleanup
        (directory / "hosts.json").write_text(json.dumps(HOSTS))
        self.hypervisor = Hypervisor(directory)
        self.faults = {}
        """By `(when, call)`, what to do once, where `when` is "before" or "after" the call takes effect."""
        self.lies = {}
        self.is_down = False
        self.rounds = 0
        self.created = []
        self.overfilled = []
        self.wanted = {}
        self.want()
        self.database = f"sqlite:///{directory}/ledger.db"
        self.replicas = {}
        self.ports = [free_port(), free_port()]
        self.start_replicas(0, 1)
        self.urls = ",".join(each.url for each in self.replicas.values())
        self.client = cleanup.enter_context(Client(self.urls))
        self._server = cleanup.enter_context(HTTPServer(("127.0.0.1", 0), _handler_for(self._answer)))
        threading.Thread(target=self._server.serve_forever, daemon=True).start()
        cleanup.callback(self._server.shutdown)
        self.controller = None
        cleanup.callback(self.kill_controller)

    def start_replicas(self, *numbers):
        for number in numbers:
            arguments = "--database", self.database, "--workers", 1, "--bind", f"127.0.0.1:{self.ports[number]}"
            self.replicas[number] = self._cleanup.enter_context(Service(*arguments))

    def start_controller(self, sync_seconds=0.1):
        self.kill_controller()
        arguments = self.urls, f"http://127.0.0.1:{self._server.server_port}", self.directory / "wanted", sync_seconds
        self.controller = subprocess.Popen(
            [sys.executable, "-m", "tests.support.remote_controller", *map(str, arguments)],
            cwd=ROOT,
            env=clean_environment(PYTHONPATH=str(EXAMPLES)),
        )

    def kill_controller(self):
        if self.controller:
            self.controller.kill()
            self.controller.wait()

    def want(self, **cpus_by_id):
        self.wanted |= cpus_by_id
        draft = self.directory / "wanted.new"
        draft.write_text(json.dumps([{"id": id, "cpus": cpus} for id, cpus in self.wanted.items()]))
        draft.replace(self.directory / "wanted")

    def destroy(self, id, *, is_controller_active=False):
        del self.wanted[id]
        self.want()
        # A round that read the former list would create the VM again.
        if is_controller_active:
            self.wait_for_a_whole_round()
        (self.directory / f"{id}.vm").unlink()

    def strike(self, when, call, fault, **cpus_by_id):
        """Asks for the VMs, and returns when the fault has struck."""
        self.faults[when, call] = fault
        self.want(**cpus_by_id)
        eventually(lambda: not self.faults, WAIT_SECONDS)

    def scheduler(self, *arguments):
        subprocess.run([*COMMAND, *arguments, "--database", self.database], env=clean_environment(), check=True)

    def ledger(self):
        return {each["id"]: (each["host"], each["cpus"], each["state"]) for each in self.client.workloads()["items"]}

    def running(self):
        return {vm["id"]: (vm["host"], vm["cpus"], "confirmed") for vm in self.hypervisor.vms()}

    def wait_for_a_whole_round(self):
        target = self.rounds + 2
        eventually(lambda: self.rounds >= target, WAIT_SECONDS)

    def settles(self, *, waiting=()):
        becomes(lambda: set(self.running()), self.wanted.keys() - set(waiting), WAIT_SECONDS)
        becomes(self.ledger, self.running(), WAIT_SECONDS)
        assert self.overfilled == []
        assert self.controller.poll() is None

    def _answer(self, call, arguments):
        self.rounds += call == "hosts"
        self._meet("before", call)
        answer = None if call == "place" else self.lies.get(call, getattr(self.hypervisor, call))(*arguments)
        if call == "create":
            [vm] = arguments
            self.created.append(vm["id"])
            if sum(cpus for host, cpus, _ in self.running().values() if host == vm["host"]) > CPUS:
                self.overfilled.append(vm)
        self._meet("after", call)
        return answer

    def _meet(self, when, call):
        if fault := self.faults.get((when, call)):
            try:
                fault()
            finally:
                del self.faults[when, call]
        if self.is_down:
            raise HangUpError


def _handler_for(answer):
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            arguments = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            with suppress(HangUpError, ConnectionError):
                body = json.dumps(answer(self.path[1:], arguments)).encode()
                self.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Length: %d\r\n\r\n%b" % (len(body), body))

    return Handler


@pytest.fixture(scope="module")
def shared_region(tmp_path_factory):
    with ExitStack() as cleanup:
        yield Region(tmp_path_factory.mktemp("region"), cleanup)


@pytest.fixture
def region(shared_region):
    """With no VMs, and the controller running."""
    region = shared_region
    region.kill_controller()
    for id in region.running():
        region.destroy(id)
    region.wanted, region.created, region.overfilled, region.lies, region.is_down = {}, [], [], {}, False
    region.want()
    region.start_controller()
    region.wait_for_a_whole_round()
    region.settles()
    return region


@pytest.mark.parametrize("when", ["before", "after"])
def test_controller_that_is_killed_around_a_creation_makes_the_vm_once(region, when):
    def crash():
        region.kill_controller()
        raise HangUpError

    region.strike(when, "create", crash, a=2)
    assert region.ledger()["a"][2] == "pending"
    region.start_controller()

    region.settles()
    assert region.created == ["a"]


def test_controller_goes_on_when_each_replica_is_killed_in_turn(region):
    for number, call in enumerate(["place", "create"]):
        region.strike("after", call, region.replicas[number].kill, **{f"vm{number}": 2})
        region.settles()
        region.start_replicas(number)

    assert region.created == ["vm0", "vm1"]


@pytest.mark.parametrize("when", ["before", "after"])
def test_reservation_stays_while_the_hypervisor_cannot_say_whether_it_made_the_vm(region, when):
    region.strike(when, "create", lambda: setattr(region, "is_down", True), a=2)
    region.wait_for_a_whole_round()
    assert region.ledger()["a"][2] == "pending"
    region.is_down = False

    region.settles()
    assert region.created == ["a"]


def test_vm_whose_reservation_expired_during_its_creation_is_counted(region):
    placements = []

    def expire():
        placements.append(region.client.workload("a")["placement"])
        region.client.extend(placements[0], 0.001)
        becomes(region.ledger, {})

    region.strike("before", "create", expire, a=2)

    region.settles()
    assert (region.client.placement(placements[0])["state"], region.created) == ("expired", ["a"])


def test_vm_that_is_lost_before_any_sync_saw_it_frees_its_capacity(region):
    region.strike("after", "create", lambda: region.destroy("a"), a=2)

    region.settles()
    assert region.ledger() == {}


@pytest.mark.parametrize("lists", [["vms"], ["vms", "hosts"]], ids=" and ".join)
def test_empty_listing_frees_nothing_and_creates_nothing(region, lists):
    region.want(a=2, b=2)
    region.settles()
    cursor = region.client.events(after="now")["cursor"]

    region.lies = dict.fromkeys(lists, list)
    region.wait_for_a_whole_round()

    region.settles()
    assert region.client.events(after=cursor, kind=["placement", "workload.removed"])["items"] == []


def test_slow_listing_does_not_undo_a_newer_report(region):
    region.want(a=2)
    region.settles()
    cursor = region.client.events(after="now")["cursor"]

    def grow():
        vm = region.hypervisor.find("a") | {"cpus": 4}
        (region.directory / "a.vm").write_text(json.dumps(vm))
        # The ledger counts in milliseconds, and the report must be the later by that count.
        began = datetime.now(UTC)
        eventually(lambda: (datetime.now(UTC) - began).total_seconds() > 0.002)
        region.client.put("workloads", "a", vm)

    region.strike("after", "vms", grow)
    region.wait_for_a_whole_round()

    events = region.client.events(after=cursor, id="a")["items"]
    assert [each["changes"]["cpus"]["after"] for each in events if "cpus" in each["changes"]] == [4]


def test_event_starts_a_refused_vm_without_waiting_for_the_next_sync(region, capfd):
    region.kill_controller()
    for host in HOSTS:
        region.client.cordon(host["id"])
    cursor = region.client.events(after="now")["cursor"]
    region.want(a=2)
    region.start_controller(sync_seconds=100)
    assert next(region.client.follow(cursor))["kind"] == "placement.refused"

    for host in HOSTS:
        region.client.uncordon(host["id"])

    region.settles()
    assert "starting over" not in capfd.readouterr().err


def test_restore_just_before_a_placement_overfills_no_host(region):
    region.want(gone=2)
    region.settles()
    region.scheduler("db", "backup", region.directory / "backup")
    region.destroy("gone", is_controller_active=True)
    region.want(a=CPUS, b=CPUS - 1)
    region.settles()

    def restore():
        for replica in region.replicas.values():
            replica.kill()
        for path in region.directory.glob("ledger.db*"):
            path.unlink()
        region.scheduler("db", "restore", region.directory / "backup")
        region.start_replicas(0, 1)

    region.strike("before", "place", restore, large=8, small=1)

    region.settles(waiting=["large"])
    assert region.client.history(workload="large", outcome="placed")["total"] == 1, (
        "the restored ledger had no room either"
    )
    region.scheduler("check")
