"""A random conversation with two replicas, in which every answer is foretold by a simple model."""

import itertools
import tempfile
from dataclasses import replace
from datetime import UTC, datetime

from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from tests.proof.model import Model, Placement, Workload
from tests.support.api import Api, Clock, failure

HOST = st.sampled_from(["h0", "h1", "h2", "h3"])
CPUS = st.sampled_from([1, 0.5, 2, 3])
MEMORY = st.sampled_from([2, 1, 5])
TTL = st.sampled_from([30, 10])
SELDOM = st.sampled_from([False, False, False, True])
LIKE = st.builds(Workload, st.none(), CPUS, MEMORY, nics=st.sampled_from([0, 0, 1, 2]), is_grouped=SELDOM)
GPUS = st.sampled_from([0, 0, 1, 2])
LAG_SECONDS = 600
# One of those that exist, counted from the newest.
WHICH = st.integers(0, 5)

with_workloads = precondition(lambda self: self.model.workloads)
with_placements = precondition(lambda self: self.model.placements)


def pick(ids, which):
    return list(ids)[-1 - which % len(ids)]


def gpus_of(document):
    return tuple(device["id"] for device in document.get("devices", ()))


def shape_of(like, gpus, count):
    shape = {"count": count, "cpus": like.cpus, "memory_mib": like.memory_mib, "nics": [{}] * like.nics}
    return shape | {"groups": ["apart"] * like.is_grouped, "devices": [{"type": "gpu"}] * gpus}


class Conversation(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.directory, self.clock = tempfile.TemporaryDirectory(), Clock()
        self.url = f"sqlite:///{self.directory.name}/ledger.db"
        self.replicas = [self.start_replica(), self.start_replica()]
        self.model = Model(addresses=3, now=self.clock.now_seconds)
        self.ids = (f"p{number}" for number in itertools.count())

    def start_replica(self):
        return Api(self.url, self.clock)

    def teardown(self):
        for replica in self.replicas:
            replica.manager.stop()
        self.directory.cleanup()

    @property
    def api(self):
        """Each call goes to the replica that did not take the last."""
        self.replicas.reverse()
        return self.replicas[0]

    @initialize(first=WHICH, second=WHICH, ttl=TTL)
    def region(self, first, second, ttl):
        """With one of each kind of reservation pending, which random steps alone would seldom reach."""
        networks = [{"id": "lan", "addresses": self.model.addresses}]
        self.api.apply(zones=[{"id": "z"}], networks=networks, groups=[{"id": "apart"}])
        for number in range(3):
            self.put_host(f"h{number}", cpus=4, memory_mib=8, gpus=2, enabled=True)
        small, options = Workload(None, 1, 1), {"ttl_seconds": ttl, "best_effort": False}
        self.place(small, gpus=1, count=3, options=options, mode={"confirm": True})
        self.move(first + 2, ttl, confirm=True)
        self.report_from_before_a_change(0, is_dated=False)
        self.move(first, ttl, confirm=False)
        self.resize(second, cpus=2, memory_mib=2, ttl=ttl, confirm=False, relocate=False)
        self.place(small, gpus=0, count=1, options=options, mode={"confirm": True})
        self.put_host("h3", cpus=8, memory_mib=8, gpus=2, enabled=True)
        self.resize(0, cpus=5, memory_mib=2, ttl=ttl, confirm=False, relocate=True)
        self.place(replace(small, nics=1, is_grouped=True), gpus=0, count=2, options=options, mode={})

    # Inventory

    @rule(id=HOST, cpus=st.sampled_from([4, 2, 8]), memory_mib=st.sampled_from([8, 4]), gpus=st.integers(0, 2))
    def replace_host(self, id, cpus, memory_mib, gpus):
        self.put_host(id, cpus=cpus, memory_mib=memory_mib, gpus=gpus, enabled=True)

    def put_host(self, id, *, gpus, **fields):
        devices = [{"id": f"gpu{n}", "type": "gpu"} for n in range(gpus)]
        host = {"zone": "z", "networks": ["lan"], "devices": devices, **fields}
        held = (key for each in self.model.workloads.values() for key in each.takes())
        in_use = {key[1] for key in held if key[0] == id and key[1].startswith("gpu")}

        reply = self.api.patch("/v1/inventory", {"hosts": [{"id": id, **host}]})

        if in_use - set(gpus_of(host)):
            assert failure(reply) == (409, "in_use")
        else:
            assert reply.status_code == 200
            self.model.hosts[id] = host

    @rule(id=HOST, cordon=st.booleans())
    def cordon(self, id, cordon):
        reply = self.api.patch(f"/v1/hosts/{id}", {"enabled": not cordon})

        assert reply.status_code == (200 if id in self.model.hosts else 404)
        if id in self.model.hosts:
            (self.model.cordoned.add if cordon else self.model.cordoned.discard)(id)

    @rule(id=HOST, force=SELDOM)
    def delete_host(self, id, force):
        reply = self.api.delete(f"/v1/hosts/{id}?force={str(force).lower()}")

        if id not in self.model.hosts:
            assert reply.status_code == 404
        elif self.model.on_host(id) and not force:
            assert failure(reply) == (409, "in_use")
        else:
            assert reply.status_code == 204
            for name, workload in self.model.on_host(id).items():
                (self.model.remove if workload.host == id else self.model.drop_change)(name, "released")
            del self.model.hosts[id]
            self.model.cordoned.discard(id)

    @rule(id=HOST)
    def leave_a_host_out(self, id):
        """The document has only hosts, so the rest stays. So does the host's cordon, for when it returns."""
        others = [{"id": name, **host} for name, host in self.model.hosts.items() if name != id]

        reply = self.api.put("/v1/inventory", {"hosts": others})

        if self.model.on_host(id):
            assert failure(reply) == (409, "in_use")
        else:
            assert reply.status_code == 200
            self.model.hosts.pop(id, None)

    @rule(addresses=st.integers(1, 6))
    def resize_network(self, addresses):
        assert self.api.patch("/v1/networks/lan", {"addresses": addresses}).status_code == 200
        self.model.addresses = addresses

    @rule()
    def apply_the_export(self):
        assert self.api.put("/v1/inventory", self.api.get("/v1/inventory").json).status_code == 200
        # It reports each workload as it is, which is all that a resize to the same size waits for.
        for id, each in list(self.model.workloads.items()):
            self.model.end_dispute(id)
            if each.changed_by and each.changed.takes() == replace(each, changed=None).takes():
                self.model.confirm(id)

    @rule(host=HOST, cpus=CPUS, memory_mib=MEMORY)
    def report_a_stranger(self, host, cpus, memory_mib):
        id, fields = f"stranger-{next(self.ids)}", {"host": host, "cpus": cpus, "memory_mib": memory_mib}

        reply = self.api.patch("/v1/inventory", {"workloads": [{"id": id, **fields}]})

        assert reply.status_code == (200 if host in self.model.hosts else 422)
        if host in self.model.hosts:
            self.model.workloads[id] = Workload(**fields)

    @with_workloads
    @rule(which=WHICH, has_changed=st.booleans())
    def report_one_of_ours(self, which, has_changed):
        id = pick(self.model.workloads, which)
        known = self.model.workloads[id]
        seen = (has_changed and known.changed_by and known.changed) or known

        self.api.apply(workloads=[{"id": id, "host": seen.host, "cpus": seen.cpus, "memory_mib": seen.memory_mib}])

        self.model.end_dispute(id)
        # A rollout's move back to a host that the workload has just left waits for its driver.
        is_driven = known.changed_by and not self.model.placements[known.changed_by].request
        may_be_late = is_driven and self.model.now < self.model.left_at.get((id, seen.host), 0) + LAG_SECONDS
        if seen.is_like(known.changed if known.changed_by else known) and not may_be_late:
            self.model.confirm(id)

    @precondition(lambda self: self.model.former)
    @rule(which=WHICH, is_dated=SELDOM)
    def report_from_before_a_change(self, which, is_dated):
        id = pick(self.model.former, which)
        known, (was, ended_at) = self.model.workloads[id], self.model.former[id]
        if was.host not in self.model.hosts or known.changed_by or ended_at + LAG_SECONDS <= self.model.now:
            return
        dated = {"observed_at": datetime.fromtimestamp(ended_at - 1, UTC).isoformat()} if is_dated else {}

        self.api.apply(
            workloads=[{"id": id, "host": was.host, "cpus": was.cpus, "memory_mib": was.memory_mib}], **dated
        )

        if not is_dated:
            # The report names no GPUs, so it claims none on a former host.
            shown = replace(was, gpus=known.gpus if was.host == known.host else ())
            self.model.workloads[id] = replace(known, changed=shown, disputed_until=ended_at + LAG_SECONDS)

    # Placements

    @rule(
        like=LIKE,
        gpus=GPUS,
        count=st.integers(1, 3),
        options=st.fixed_dictionaries(
            {"ttl_seconds": TTL, "policy": st.sampled_from(["balanced", "spread", "pack"]), "best_effort": SELDOM}
        ),
        mode=st.sampled_from([{}, {}, {"confirm": True}, {"confirm": True}, {"dry_run": True}]),
    )
    def place(self, like, gpus, count, options, mode):
        shape = shape_of(like, gpus, count) | ({"project": "p"} if like.draws_on else {})
        request = {"id": next(self.ids), "workloads": [shape], **options, **mode}
        fits = min(self.model.copies_that_fit(like, gpus), count)

        assigned = self.decide(request, is_granted=fits == count or (fits and options["best_effort"]), fits=fits)

        self.book_new(request, like, gpus, assigned)
        for each in assigned if "dry_run" in mode else ():
            del self.model.workloads[each["id"]]

    def book_new(self, request, like, gpus, assigned):
        with self.model.keeping_promises():
            for each in assigned:
                placed = replace(like, host=each["host"], gpus=gpus_of(each), placement=request["id"])
                assert len(set(placed.gpus)) == gpus
                assert self.model.has_room(placed.host, placed.takes())
                self.model.workloads[each["id"]] = replace(placed, is_pending=not request.get("confirm"))

    @with_workloads
    @rule(which=WHICH, ttl=TTL, confirm=SELDOM)
    def move(self, which, ttl, confirm):
        id = pick(self.model.workloads, which)
        known = self.model.workloads[id]
        fits = self.model.copies_that_fit(replace(known, nics=0), len(known.gpus), but_on=known.host)
        request = {"id": next(self.ids), "workloads": [{"move": id}], "ttl_seconds": ttl, "confirm": confirm}
        self.change(request, id, known, fits=fits, stays=False)

    @with_workloads
    @rule(which=WHICH, cpus=CPUS, memory_mib=MEMORY, ttl=TTL, confirm=SELDOM, relocate=st.booleans())
    def resize(self, which, cpus, memory_mib, ttl, confirm, relocate):
        id = pick(self.model.workloads, which)
        known, size = self.model.workloads[id], {"cpus": cpus, "memory_mib": memory_mib}
        resized, wanted = replace(known, **size), {"resize": id, **size, "relocate": relocate}
        request = {"id": next(self.ids), "workloads": [wanted], "ttl_seconds": ttl, "confirm": confirm}
        stays = self.model.has_room(known.host, resized.takes() - known.takes())
        elsewhere = relocate and self.model.copies_that_fit(
            replace(resized, nics=0), len(known.gpus), but_on=known.host
        )
        self.change(request, id, resized, fits=stays or elsewhere, stays=stays)

    def change(self, request, id, wanted, *, fits, stays):
        known = self.model.workloads[id]
        if known.is_pending or known.changed:
            assert failure(self.api.post("/v1/placements", request)) == (409, "change_pending")
            return
        for each in self.decide(request, is_granted=fits, fits=int(bool(fits))):
            assert (each["host"] == known.host) == stays or (stays and self.model.guards())
            self.book_change(request["id"], wanted, each, confirm=request["confirm"])

    def book_change(self, placement_id, wanted, assigned, *, confirm):
        known = self.model.workloads[id := assigned["id"]]
        changed = replace(wanted, host=assigned["host"], gpus=gpus_of(assigned))
        assert len(set(changed.gpus)) == len(known.gpus)
        assert self.model.has_room(changed.host, changed.takes() - known.takes())
        with self.model.keeping_promises(leaving=known.host):
            self.model.workloads[id] = replace(known, changed=changed, changed_by=placement_id)
            if confirm:
                self.model.confirm(id)

    def decide(self, request, *, is_granted, fits):
        """Sends a new request, and returns what it was assigned."""
        reply = self.api.post("/v1/placements", request)
        self.model.history.append(request["id"])
        if (granted := reply.json.get("fits", len(reply.json.get("workloads", ())))) < fits:
            assert self.model.guards() & {reason["rule"] for reason in reply.json["reasons"]}, reply.json
            is_granted, fits = granted and request.get("best_effort"), granted
        if not is_granted:
            assert (*failure(reply), reply.json["fits"]) == (409, "no_capacity", fits)
            return []
        assert reply.status_code == (200 if request.get("dry_run") else 201), reply.json
        assigned = reply.json["workloads"]
        assert len(assigned) == fits
        if not request.get("dry_run"):
            self.note_placement(request, assigned)
        return assigned

    def note_placement(self, request, assigned):
        self.model.placements[request["id"]] = Placement(
            request,
            assigned,
            expires_at=self.clock.now_seconds + request["ttl_seconds"],
            states={each["id"]: "confirmed" if request.get("confirm") else "pending" for each in assigned},
            is_change="count" not in request["workloads"][0],
        )

    @with_placements
    @rule(which=WHICH, is_altered=SELDOM)
    def retry(self, which, is_altered):
        placement = pick([each for each in self.model.placements.values() if each.request], which)

        reply = self.api.post("/v1/placements", placement.request | ({"ttl_seconds": 99} if is_altered else {}))

        if is_altered:
            assert failure(reply) == (409, "id_conflict")
        elif placement.state in ("expired", "released"):
            assert failure(reply) == (409, placement.state)
        else:
            assert reply.status_code == 200
            assert_shows(reply.json, placement)

    @with_placements
    @rule(which=WHICH)
    def confirm(self, which):
        id = pick(self.model.placements, which)
        placement = self.model.placements[id]

        reply = self.api.post(f"/v1/placements/{id}/confirm")

        if "expired" in placement.states.values():
            assert failure(reply) == (409, "expired")
        elif placement.state == "released":
            assert failure(reply) == (409, "released")
        else:
            for name in [name for name, state in placement.states.items() if state == "pending"]:
                self.model.confirm(name)
            assert_shows(reply.json, placement)

    @with_placements
    @rule(which=WHICH, ttl=TTL)
    def extend(self, which, ttl):
        id = pick(self.model.placements, which)
        placement = self.model.placements[id]

        reply = self.api.post(f"/v1/placements/{id}/extend", {"ttl_seconds": ttl})

        if placement.state == "pending":
            placement.expires_at = self.clock.now_seconds + ttl
            assert_shows(reply.json, placement)
        else:
            assert failure(reply) == (409, placement.state)

    @with_placements
    @rule(which=WHICH)
    def release_placement(self, which):
        id = pick(self.model.placements, which)
        placement = self.model.placements[id]

        reply = self.api.delete(f"/v1/placements/{id}")

        if placement.has_changed:
            assert failure(reply) == (409, "confirmed")
        else:
            assert reply.status_code == 204
            self.model.end(placement, "released", among=["pending", "confirmed"])

    @with_workloads
    @rule(which=WHICH)
    def release_workload(self, which):
        id = pick(self.model.workloads, which)
        assert self.api.delete(f"/v1/workloads/{id}").status_code == 204
        self.model.remove(id)

    @precondition(lambda self: self.model.history)
    @rule(which=WHICH)
    def replay(self, which):
        assert self.api.post(f"/v1/history/{pick(self.model.history, which)}/replay", {}).json["same"]

    # Time and restarts

    @rule(seconds=st.sampled_from([10, 1, 9, 30, LAG_SECONDS]))
    def wait(self, seconds):
        self.clock.advance(seconds)
        self.model.expire(self.clock.now_seconds)

    @rule(count=st.integers(1, 2))
    def restart(self, count):
        for replica in self.replicas[:count]:
            replica.manager.stop()
        self.replicas[:count] = [self.start_replica() for _ in range(count)]

    def read(self, path):
        """Past the check against the OpenAPI document, which would take most of the time."""
        return self.api.app.test_client().get(path).json

    @invariant()
    def the_books_are_the_model(self):
        read = self.read
        listed = {
            each["id"]: (each["host"], each["cpus"], each["memory_mib"], gpus_of(each), each["state"] == "pending")
            + ((each["change"]["placement"], each["change"]["host"]) if each["change"] else ())
            for each in read("/v1/workloads")["items"]
        }
        assert listed == {
            id: (each.host, each.cpus, each.memory_mib, each.gpus, each.is_pending)
            + ((each.changed_by, each.changed.host) if each.changed else ())
            for id, each in self.model.workloads.items()
        }
        free, sizes = self.model.free(), ("cpus", "memory_mib")
        for _ in self.replicas:
            hosts = read("/v1/hosts")["items"]
            assert {(host["id"], size): host["usage"][size]["free"] for host in hosts for size in sizes} == {
                key: free[key] for key in itertools.product(self.model.hosts, sizes)
            }
            shown = {(host["id"], id): gpu["free"] for host in hosts for id, gpu in host["usage"]["devices"].items()}
            assert shown == {(id, gpu): free[id, gpu] for id, host in self.model.hosts.items() for gpu in gpus_of(host)}
        states = self.model.states()
        lines = [(line["id"], line["state"]) for line in read("/v1/history")["items"]]
        history, superseded = self.model.history, self.model.superseded
        assert lines[::-1] == [(id, None if at in superseded else states.get(id)) for at, id in enumerate(history)]
        for state in set(states.values()):
            listed = [each["id"] for each in read(f"/v1/placements?state={state}")["items"]]
            assert listed == sorted(id for id in states if states[id] == state)
        for id, placement in list(self.model.placements.items())[-3:]:
            assert_shows(read(f"/v1/placements/{id}"), placement)


def assert_shows(document, placement):
    assert document["state"] == placement.state
    assert [{"state": document["state"]} | each for each in document["workloads"]] == [
        each | {"state": placement.states[each["id"]]} for each in placement.assigned
    ]
