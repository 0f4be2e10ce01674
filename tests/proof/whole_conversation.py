"""The conversation, with a queue, a capacity reservation, a `failover_domain`, rollouts, events and restores in it.

The service now acts by itself too. The model learns of those acts only from events, and judges each as it arrives.
"""

import copy
import itertools
import math

from hypothesis import strategies as st
from hypothesis.stateful import initialize, invariant, precondition, rule

from scheduler.audit.run import audit
from tests.proof.conversation import GPUS, HOST, LIKE, SELDOM, TTL, WHICH, Conversation, pick, shape_of
from tests.proof.model import Placement, Promise, Wait, Workload
from tests.support.api import backup_of, failure, restore_into
from tests.support.events import Consumer, rebuilt
from tests.support.queue import settle

PAUSE_SECONDS = 600
PROMISED = st.tuples(
    st.sampled_from([2, 3]), st.sampled_from([2, 5]), st.integers(0, 1), st.sampled_from([0, 0, -1, 1])
)
"""CPUs, memory and GPUs, and by how many it exceeds what fits. Only a tight reservation is in anything's way."""
PLAN = st.one_of(
    st.fixed_dictionaries(
        {
            "kind": st.sampled_from(["drain", "maintenance"]),
            "hosts": st.lists(HOST, min_size=1, max_size=2, unique=True),
        }
    ),
    st.fixed_dictionaries({"kind": st.sampled_from(["consolidate", "rebalance"])}),
)
OUTCOMES = st.lists(st.sampled_from(["done", "done", "done", "failed", "started"]), min_size=1, max_size=5)

with_rollouts = precondition(lambda self: self.model.rollouts)
with_waiting = precondition(lambda self: self.model.waiting())


class WholeConversation(Conversation):
    def __init__(self):
        super().__init__()
        self.steps = itertools.count()

    def start_replica(self):
        """Its periodic jobs run after each step instead, so that a conversation can be repeated."""
        replica = super().start_replica()
        replica.manager._jobs.pause()
        return replica

    @initialize(
        first=WHICH,
        promised=PROMISED,
        is_guarded=SELDOM,
        plan=PLAN,
        like=LIKE,
        outcomes=OUTCOMES,
        goes_on=st.booleans(),
    )
    def region(self, first, promised, is_guarded, plan, like, outcomes, goes_on):
        """With all of them under way at the backup, and then further on or restored."""
        super().region(first, first + 1, ttl=10)
        self.follow_events()
        for step in (
            lambda: self.wait(10),
            lambda: self.set_failover_domain(is_guarded),
            lambda: self.promise(promised),
            lambda: self.move(first, ttl=10, confirm=True),
            lambda: self.move(first + 1, ttl=10, confirm=False),
            lambda: self.start_rollout(plan),
            lambda: self.submit(like, gpus=2, too_many=1, seconds=3600, confirm=False, is_gang=is_guarded),
            lambda: self.model.rollouts and self.drive(0, outcomes=[]),
            self.back_up,
            lambda: self.model.rollouts and self.drive(0, outcomes),
            lambda: goes_on and self.revoke(),
            lambda: self.make_way(3) if goes_on else self.restore(seconds=1, releases=4),
        ):
            step()
            self.catch_up()

    @rule(is_guarded=st.booleans())
    def set_failover_domain(self, is_guarded):
        assert self.api.patch("/v1/zones/z", {"failover_domain": "host" if is_guarded else None}).status_code == 200
        self.model.has_failover_domain = is_guarded

    # Capacity reservations

    @rule(promised=PROMISED)
    def promise(self, promised):
        model = self.model
        self.revoke()
        self.catch_up()
        *size, gpus, too_many = promised
        fits = model.copies_that_fit(like := Workload(None, *size), gpus)
        promise = Promise(next(self.ids), like, gpus, count := max(fits + too_many, 1))
        shape = shape_of(like, gpus, count)
        del shape["groups"]

        reply = self.api.put(f"/v1/capacity_reservations/{promise.id}", {"project": "p", "workloads": [shape]})

        assert reply.status_code in ((409,) if count > fits else (200, 409) if model.has_failover_domain else (200,))
        model.promise = promise if reply.status_code == 200 else None

    def revoke(self):
        if self.model.promise:
            assert self.api.delete(f"/v1/capacity_reservations/{self.model.promise.id}").status_code == 204
            self.model.promise = None

    @precondition(lambda self: self.model.promise and self.model.left())
    @rule(ttl=TTL, mode=st.sampled_from([{"confirm": True}, {}]))
    def draw(self, ttl, mode):
        promise, before = self.model.promise, (self.model.short(), self.model.left())
        options = {"ttl_seconds": ttl, "best_effort": False, "capacity_reservation": promise.id}

        self.place(Workload(**vars(promise.like) | {"draws_on": promise.id}), promise.gpu_count, 1, options, mode)

        assert self.model.has_failover_domain or before[0] == before[1] or self.model.left() == before[1] - 1

    # The queue

    @rule(
        like=LIKE,
        gpus=GPUS,
        too_many=st.sampled_from([1, 0, 2]),
        seconds=st.sampled_from([3600, 20]),
        confirm=st.booleans(),
        is_gang=SELDOM,
    )
    def submit(self, like, gpus, too_many, seconds, confirm, is_gang):
        model, id = self.model, next(self.ids)
        count = min(max(model.copies_that_fit(like, gpus) + too_many, 1), 4)
        request = {"id": id, "workloads": [shape_of(like, gpus, count)], "ttl_seconds": 30, "confirm": confirm}
        request |= {"queue_seconds": seconds, **({"together": {"domain": "zone"}} if is_gang else {})}

        reply = self.api.post("/v1/placements", request)

        if reply.status_code == 409:
            emptied = type(model)(addresses=model.addresses, hosts=model.hosts)
            may_be_unsafe = model.has_failover_domain and model.cordoned.isdisjoint(model.hosts)
            assert emptied.copies_that_fit(like, gpus) < count or may_be_unsafe, reply.json
            model.history.append(id)
        else:
            assert reply.status_code in (201, 202), reply.json
            model.waits[id] = Wait(request, like, gpus, count, expires_at=model.now + seconds)

    @with_waiting
    @rule(which=WHICH, withdraws=st.booleans())
    def ask_again_or_withdraw(self, which, withdraws):
        wait = pick(self.model.waiting().values(), which)
        if withdraws:
            assert self.api.delete(f"/v1/placements/{wait.request['id']}").status_code == 204
            wait.state = "released"
        else:
            assert self.api.post("/v1/placements", wait.request).status_code == 202

    @with_waiting
    @rule(most=st.integers(1, 4))
    def make_way(self, most):
        """Releases the largest workloads, until nothing waits."""
        for _ in range(most):
            sizes = [(len(each.gpus), each.cpus) for each in reversed(self.model.workloads.values())]
            if self.model.waiting() and sizes:
                self.release_workload(sizes.index(max(sizes)))
                self.catch_up()

    def admit(self, id):
        wait, assigned = self.model.waits.pop(id), self.read(f"/v1/placements/{id}")["workloads"]
        assert (wait.state, len(assigned)) == ("queued", wait.count)
        assert wait.paused_until <= self.model.now
        self.model.history.append(id)
        self.note_placement(wait.request, assigned)
        self.book_new(wait.request, wait.like, wait.gpu_count, assigned)

    # Rollouts

    @rule(plan=PLAN)
    def start_rollout(self, plan):
        model, id, hosts = self.model, next(self.ids), plan.get("hosts", ())

        reply = self.api.post("/v1/rollouts", {"id": id, "plan": plan, "max_hosts_down": 2})

        takes_promised = plan["kind"] == "drain" and model.short(without=hosts) > model.short()
        if not model.hosts.keys() >= set(hosts):
            assert reply.status_code == 422
        elif reply.status_code == 201:
            assert not takes_promised or model.has_failover_domain
            model.rollouts[id] = plan
        elif failure(reply) != (409, "in_use"):
            assert failure(reply) == (409, "no_capacity")
            assert takes_promised or (model.promise and model.has_failover_domain)

    @with_rollouts
    @rule(which=WHICH, outcomes=OUTCOMES)
    def drive(self, which, outcomes):
        """Asks for steps, and gives one of them each outcome in turn. A reservation that is in the way is deleted."""
        id = pick(self.model.rollouts, which)
        for outcome in (*outcomes, None):
            for _ in range(3):
                standing = self.api.post(f"/v1/rollouts/{id}/next").json
                self.catch_up()
                if standing["steps"] or standing["state"] != "running":
                    break
            else:
                raise AssertionError(f"it runs, and offers nothing: {standing}")
            assert standing["state"] != "blocked" or standing["reasons"]
            if outcome and not standing["steps"] and any("reservation" in each for each in standing["reasons"]):
                self.revoke()
                continue
            if not (outcome and standing["steps"]) or standing["state"] == "paused":
                return
            path = f"/v1/rollouts/{id}/steps/{(step := standing['steps'][0])['id']}"
            assert self.api.post(f"{path}/start", {"owner": "driver"}).status_code == 200
            if step["state"] == "offered" and step["kind"] == "service":
                assert (step["host"] in self.model.cordoned, self.model.on_host(step["host"])) == (True, {})
            if outcome != "started":
                assert self.api.post(path, {"outcome": outcome}).json["state"] == outcome
                self.end_move(step.get("placement"), "confirmed" if outcome == "done" else "released")
            self.catch_up()

    @with_rollouts
    @rule(which=WHICH, cancels=SELDOM)
    def resume_or_cancel(self, which, cancels):
        path = f"/v1/rollouts/{pick(self.model.rollouts, which)}"
        assert (self.api.delete(path) if cancels else self.api.post(f"{path}/resume")).status_code == 200

    def offer_move(self, id):
        [assigned] = self.read(f"/v1/placements/{id}")["workloads"]
        known = self.model.workloads[assigned["id"]]
        assert (known.is_pending, known.changed) == (False, None)
        self.model.history.append(id)
        self.model.placements[id] = Placement(None, [assigned], math.inf, {assigned["id"]: "pending"}, is_change=True)
        self.book_change(id, known, assigned, confirm=False)

    def end_move(self, placement_id, state):
        for id in [id for id, each in self.model.workloads.items() if placement_id and each.changed_by == placement_id]:
            self.model.confirm(id) if state == "confirmed" else self.model.drop_change(id, state)

    # Backups

    @rule()
    def back_up(self):
        self.backup = backup_of(self.api), copy.deepcopy(self.model)

    @rule(seconds=st.sampled_from([1, 60]), releases=st.sampled_from([6, 0]))
    def restore(self, seconds, releases):
        for replica in self.replicas:
            replica.manager.stop()
        self.clock.advance(seconds)
        self.url, self.model = f"{self.url}-{next(self.ids)}", copy.deepcopy(self.backup[1])

        restore_into(self.url, self.backup[0], self.clock)

        self.replicas = [self.start_replica(), self.start_replica()]
        self.model.expire(self.clock.now_seconds)
        for wait in self.model.waiting().values():
            wait.paused_until = self.model.now + PAUSE_SECONDS
        assert failure(Consumer(self.api, self.cursor).ask()) == (410, "cursor_expired")
        self.follow_events()
        self.catch_up()
        assert {self.read(f"/v1/rollouts/{id}")["state"] for id in self.model.rollouts} <= {"paused"}
        self.make_way(releases)

    # Events

    def follow_events(self):
        """A new consumer builds its copy from the whole log."""
        self.cursor, self.seen, self.copy = None, set(), {}
        self.new_events()

    def new_events(self):
        page = self.read(f"/v1/events?after={self.cursor}" if self.cursor else "/v1/events")
        cursors = [event["cursor"] for event in page["items"]]
        assert (len(self.seen.union(cursors)), page["has_more"]) == (len(self.seen) + len(cursors), False)
        self.cursor, self.copy = page["cursor"], rebuilt(page["items"], self.copy)
        self.seen.update(cursors)
        return page["items"]

    def catch_up(self):
        """Lets the service do what is due, and tells the model."""
        self.api.manager.expire.sweep()
        self.api.manager.rollouts.sweep()
        settle(self.replicas[0])
        self.replicas[1].manager.tasks.admissions.catch_up()
        for event in self.new_events():
            self.learn(event["kind"], event["id"], event)

    def learn(self, kind, id, event):
        model, is_rollouts = self.model, event["id"].startswith("rollout-")
        match kind:
            case "placement.reserved" | "placement.confirmed" if id in model.waits:
                self.admit(id)
            case "placement.queued":
                model.history.append(id)
            case "placement.refused" if is_rollouts:
                model.superseded.add(len(model.history))
                model.history.append(id)
            case "placement.reserved" if is_rollouts:
                self.offer_move(id)
            case "placement.extended" if is_rollouts and event["cause"] == "rollout":
                model.placements[id].expires_at = math.inf
            case "placement.released" if is_rollouts:
                self.end_move(id, "released")
            case "rollout.wave_started":
                assert model.has_failover_domain or model.short(without=event["hosts"]) == model.short()
            case "host.cordoned":
                model.cordoned.add(id)
            case "host.uncordoned":
                model.cordoned.discard(id)
            case "rollout.done" | "rollout.cancelled":
                plan = model.rollouts.pop(id)
                assert (kind, plan["kind"]) != ("rollout.done", "drain") or not any(map(model.on_host, plan["hosts"]))

    @invariant()
    def the_books_are_the_model(self):
        self.catch_up()
        model = self.model
        copied = {id: fields["host"] for (noun, id), fields in self.copy.items() if noun == "workload"}
        assert copied == {id: each.host for id, each in model.workloads.items()}
        due = [each for each in model.waiting().values() if each.paused_until <= model.now]
        if due and model.guards() == {"queue"}:
            assert any(model.copies_that_fit(each.like, each.gpu_count) < each.count for each in due)
        if model.promise:
            shown = self.read(f"/v1/capacity_reservations/{model.promise.id}")
            assert shown["left"] == [model.left()]
            assert shown["short"] == model.short() or (model.has_failover_domain and shown["short"] > model.short())
        # These take most of a step's time, and what they would find does not go away.
        if next(self.steps) % 4:
            return
        super().the_books_are_the_model()
        problems = {each.problem for each in audit(self.api.manager.database).findings}
        assert problems <= ({"overfilled"} if min(model.free().values()) < 0 else set())
