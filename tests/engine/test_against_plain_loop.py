"""Holds the engine, with its caches, against a loop over hosts while inventory and bookings change."""

import random

import msgspec
import pytest

from scheduler.engine.attempt import Question
from scheduler.engine.fleet import Fleet
from scheduler.engine.placement import place
from scheduler.engine.policies import POLICIES
from scheduler.model.books import COLLECTIONS, Booking, Change
from scheduler.model.request import PlacementRequest
from tests.support.chance import HOST_IDS, ZONES, random_host, random_shape, random_zone
from tests.support.plain import PlainRegion


class Twins:
    """One region, kept both in the engine's fleet and in plain data."""

    def __init__(self, chance):
        self.chance = chance
        self.fleet, self.plain, self.bookings = Fleet(), PlainRegion(), {}
        self.outcomes = set()
        for id in ZONES:
            self.put("zones", id, random_zone(chance, id))
        for id in chance.sample(HOST_IDS, 9):
            self.put("hosts", id, random_host(chance, id))

    def put(self, collection, id, document):
        item = document and msgspec.convert(document, COLLECTIONS[collection])
        self.fleet.apply([Change(collection, id, self.fleet.get(collection, id), item)])
        getattr(self.plain, collection).pop(id, None)
        getattr(self.plain, collection).update({id: document} if document else {})

    def change_inventory(self):
        chance, id, zone = self.chance, self.chance.choice(HOST_IDS), self.chance.choice(ZONES)
        self.put("zones", zone, random_zone(chance, zone))
        host = random_host(chance, id)
        if id in self.plain.hosts and self.plain.guests(host):
            devices = self.plain.hosts[id]["devices"]
            host["devices"] = [each | {"memory_mib": 16} for each in chance.sample(devices, len(devices))]
        elif id in self.plain.hosts and chance.random() < 0.5:
            host = None
        self.put("hosts", id, host)

    def release_one(self):
        if self.bookings:
            id = self.chance.choice(sorted(self.bookings))
            self.fleet.apply([Change("workloads", id, self.bookings.pop(id), None)])
            del self.plain.workloads[id]

    def place(self, id, shapes, policy):
        entries = [shape | {"id": f"{id}.{index}"} for index, shape in enumerate(shapes)]
        request = msgspec.convert({"id": id, "workloads": entries, "confirm": True}, PlacementRequest)
        uncached = place(self.fleet.copy(), request, POLICIES[policy]).decision
        if len(shapes) == 1:
            self.check_every_host(request, shapes[0])

        result = place(self.fleet, request, POLICIES[policy])

        assert result.decision == uncached
        workloads = [change.after.workload for change in result.changes]
        assert len(workloads) in (0, len(shapes))
        if len(shapes) == 1:
            self.check_single(result.decision, shapes[0], policy)
        for shape, workload in zip(shapes, workloads, strict=False):
            self.check_and_book(shape, workload)
        self.outcomes.add(result.decision.outcome)

    def check_every_host(self, request, shape):
        host = self.chance.choice(list(self.plain.hosts.values()))
        question = Question(request.workloads[0].id, host["id"])
        shortfalls = place(self.fleet.copy(), request, POLICIES["balanced"], question=question).verdict.shortfalls
        told, faults = {each.rule for each in shortfalls}, self.plain.faults(host, shape)
        # Exact fitting is tried only where all else passes, so its fault alone may go untold.
        assert told == faults or (told and told == faults - {"devices"})

    def check_single(self, decision, shape, policy):
        fitting = [host for _, host in sorted(self.plain.hosts.items()) if not self.plain.faults(host, shape)]
        assert bool(fitting) == bool(decision.workloads)
        if fitting and policy == "spread":
            best = max(fitting, key=lambda host: self.plain.spread_score(host, shape))
            assert decision.workloads[0].host == best["id"]
        for choice in decision.choices:
            assert all(0 <= part <= 1 for part in choice.winner.parts.values())

    def check_and_book(self, shape, workload):
        host = self.plain.hosts[workload.host]
        devices = {device["id"]: device for device in host["devices"]}
        assert not self.plain.faults(host, shape)
        assert self.plain.devices_hold(host, shape, [devices[use.id] for use in workload.devices])
        self.plain.workloads[workload.id] = msgspec.to_builtins(workload)
        self.bookings[workload.id] = Booking(workload=workload)


@pytest.mark.parametrize("seed", range(40))
def test_engine_agrees_with_a_plain_loop_over_hosts(seed):
    chance = random.Random(seed)
    twins = Twins(chance)
    # Few shapes, so that most requests meet a cached ranking that has fallen behind.
    shapes = [random_shape(chance) for _ in range(8)]

    for step in range(120):
        roll = chance.random()
        if roll < 0.07:
            twins.change_inventory()
        elif roll < 0.35:
            twins.release_one()
        else:
            policy = chance.choice(["spread", "spread", "balanced", "pack"])
            twins.place(f"r{step}", chance.choices(shapes, k=chance.choice([1, 1, 1, 2, 4])), policy)

    assert twins.outcomes == {"placed", "refused"}
