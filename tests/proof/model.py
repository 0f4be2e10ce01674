"""What the API promises, in dictionaries. It says whether a request fits, and leaves the choice of host open."""

from collections import Counter
from dataclasses import dataclass, field, replace


@dataclass
class Workload:
    host: str
    cpus: float
    memory_mib: int
    gpus: tuple = ()
    nics: int = 0
    is_grouped: bool = False
    placement: str | None = None
    is_pending: bool = False
    changed_by: str | None = None
    changed: "Workload | None" = None
    """What it will be, once the placement `changed_by` is confirmed. Without that, what a late report shows."""
    disputed_until: float = 0

    def is_like(self, other):
        return (self.host, self.cpus, self.memory_mib) == (other.host, other.cpus, other.memory_mib)

    def takes(self):
        amounts = Counter({(self.host, gpu): 1 for gpu in self.gpus})
        amounts.update({(self.host, "cpus"): self.cpus, (self.host, "memory_mib"): self.memory_mib})
        amounts.update({(self.host, "seat"): int(self.is_grouped), "addresses": self.nics})
        return amounts | self.changed.takes() if self.changed else amounts


@dataclass
class Placement:
    request: dict
    assigned: list
    expires_at: float
    states: dict
    is_change: bool
    has_changed: bool = False

    @property
    def state(self):
        return next(each for each in ("pending", "confirmed", "expired", "released") if each in self.states.values())


@dataclass
class Model:
    addresses: int
    hosts: dict = field(default_factory=dict)
    workloads: dict = field(default_factory=dict)
    placements: dict = field(default_factory=dict)
    history: list = field(default_factory=list)
    cordoned: set = field(default_factory=set)
    now: float = 0
    former: dict = field(default_factory=dict)
    """For each workload that has been moved or resized, what it was before the last change, and until when."""

    def free(self):
        free = Counter(addresses=self.addresses)
        for id, host in self.hosts.items():
            free.update({(id, "cpus"): host["cpus"], (id, "memory_mib"): host["memory_mib"], (id, "seat"): 1})
            free.update((id, device["id"]) for device in host["devices"])
        for workload in self.workloads.values():
            free.subtract(workload.takes())
        return free

    def has_room(self, host, amounts):
        """A workload may shrink even on a host that is closed."""
        free, is_open = self.free(), host not in self.cordoned
        return all(is_open and amount <= free[key] for key, amount in amounts.items() if amount)

    def copies_that_fit(self, like, gpu_count, *, but_on=None):
        free, total = self.free(), 0
        for id, host in self.hosts.items():
            gpus = sum(free[id, device["id"]] > 0 for device in host["devices"])
            supply = [(free[id, "cpus"], like.cpus), (free[id, "memory_mib"], like.memory_mib), (gpus, gpu_count)]
            supply.append((free[id, "seat"], int(like.is_grouped)))
            if id not in self.cordoned and id != but_on:
                total += max(min(int(has // wants) for has, wants in supply if wants), 0)
        return min(total, max(free["addresses"], 0) // like.nics) if like.nics else total

    def on_host(self, host):
        """The workloads there, and those that are on their way."""
        return {id: each for id, each in self.workloads.items() if host in (each.host, (each.changed or each).host)}

    def confirm(self, id):
        workload = self.workloads[id]
        if workload.is_pending:
            self.placements[workload.placement].states[id] = "confirmed"
            workload.is_pending = False
        if workload.changed_by:
            if not workload.is_like(workload.changed):
                self.former[id] = replace(workload, changed=None, changed_by=None), self.now
            placement = self.placements[workload.changed_by]
            placement.states[id], placement.has_changed = "confirmed", True
            self.workloads[id] = workload.changed

    def drop_change(self, id, state):
        workload = self.workloads[id]
        if workload.changed_by:
            self.placements[workload.changed_by].states[id] = state
        self.workloads[id] = replace(workload, changed=None, changed_by=None)

    def end_dispute(self, id):
        if not self.workloads[id].changed_by:
            self.drop_change(id, None)

    def remove(self, id, state="released"):
        self.drop_change(id, state)
        self.former.pop(id, None)
        if placement := self.workloads.pop(id).placement:
            self.placements[placement].states[id] = state

    def end(self, placement, state, among):
        for id in [id for id, present in placement.states.items() if present in among]:
            (self.drop_change if placement.is_change else self.remove)(id, state)

    def expire(self, now):
        self.now = now
        for id in [id for id, each in self.workloads.items() if each.disputed_until <= now]:
            self.end_dispute(id)
        for placement in self.placements.values():
            if placement.expires_at <= now:
                self.end(placement, "expired", among=["pending"])
