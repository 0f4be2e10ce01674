"""What the API promises, in dictionaries. It says whether a request fits, and leaves the choice of host open."""

from collections import Counter
from contextlib import contextmanager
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
    draws_on: str | None = None

    def is_like(self, other):
        return (self.host, self.cpus, self.memory_mib) == (other.host, other.cpus, other.memory_mib)

    def takes(self):
        amounts = Counter({(self.host, gpu): 1 for gpu in self.gpus})
        amounts.update({(self.host, "cpus"): self.cpus, (self.host, "memory_mib"): self.memory_mib})
        amounts.update({(self.host, "seat"): int(self.is_grouped), "addresses": self.nics})
        return amounts | self.changed.takes() if self.changed else amounts


@dataclass
class Placement:
    request: dict | None
    """None for a rollout's."""
    assigned: list
    expires_at: float
    states: dict
    is_change: bool
    has_changed: bool = False

    @property
    def state(self):
        return next(each for each in ("pending", "confirmed", "expired", "released") if each in self.states.values())


@dataclass
class Wait:
    request: dict
    like: Workload
    gpu_count: int
    count: int
    expires_at: float
    state: str = "queued"
    paused_until: float = 0


@dataclass
class Promise:
    """A capacity reservation of one shape, which has started."""

    id: str
    like: Workload
    gpu_count: int
    count: int


@dataclass
class Model:
    addresses: int
    hosts: dict = field(default_factory=dict)
    workloads: dict = field(default_factory=dict)
    placements: dict = field(default_factory=dict)
    history: list = field(default_factory=list)
    superseded: set = field(default_factory=set)
    """The positions in `history` of a rollout's refusals, whose id its next move takes."""
    cordoned: set = field(default_factory=set)
    now: float = 0
    former: dict = field(default_factory=dict)
    """For each workload that has been moved or resized, what it was before the last change, and until when."""
    left_at: dict = field(default_factory=dict)
    """By workload and host, when it last moved away from there."""
    waits: dict = field(default_factory=dict)
    """The requests that were queued, and have not been admitted."""
    promise: Promise | None = None
    has_failover_domain: bool = False
    rollouts: dict = field(default_factory=dict)
    """The plan of each that has not ended."""

    def states(self):
        return {id: each.state for id, each in (self.placements | self.waits).items()}

    def waiting(self):
        return {id: each for id, each in self.waits.items() if each.state == "queued"}

    def guards(self):
        """The rules that may refuse what has room."""
        grounds = {"capacity_reservation": self.promise, "queue": self.waiting(), "failover": self.has_failover_domain}
        return {rule for rule, applies in grounds.items() if applies}

    def left(self):
        return max(self.promise.count - sum(each.draws_on == self.promise.id for each in self.workloads.values()), 0)

    def short(self, *, without=()):
        if not (promise := self.promise):
            return 0
        rest = replace(self, cordoned=self.cordoned.union(without))
        return max(self.left() - rest.copies_that_fit(promise.like, promise.gpu_count), 0)

    def survives_any_loss(self):
        """By trying every way to restart. Reserved moves and resizes count as made."""
        made = {
            id: replace(each.changed if each.changed_by else each, changed=None, nics=0)
            for id, each in self.workloads.items()
        }
        return all(
            replace(self, workloads=made, cordoned=self.cordoned | {host})._can_restart(
                [id for id, each in made.items() if each.host == host]
            )
            for host in self.hosts
        )

    def _can_restart(self, lost):
        if not lost:
            return True
        free, known = self.free(), self.workloads[lost[0]]
        for id, host in self.hosts.items():
            gpus = [device["id"] for device in host["devices"] if free[id, device["id"]] > 0][: len(known.gpus)]
            there = replace(known, host=id, gpus=tuple(gpus))
            fits = len(gpus) == len(known.gpus) and self.has_room(id, there.takes())
            if fits and replace(self, workloads=self.workloads | {lost[0]: there})._can_restart(lost[1:]):
                return True
        return False

    @contextmanager
    def keeping_promises(self, *, leaving=None):
        """What the service grants in the block leaves the reservation no shorter, and a safe zone safe."""
        # A workload that cannot stay may use the zone's spare capacity.
        may_stay = leaving not in self.cordoned and min(self.free().values()) >= 0
        is_disputed = any(each.changed and not each.changed_by for each in self.workloads.values())
        was_safe = self.has_failover_domain and may_stay and not is_disputed and self.survives_any_loss()
        short = self.short()
        yield
        assert not was_safe or self.survives_any_loss()
        # Under a failover_domain the reservation may be shorter than `short` can tell.
        assert self.has_failover_domain or self.short() <= short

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
                self.left_at[id, workload.host] = self.now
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
        for wait in self.waiting().values():
            wait.state = "expired" if wait.expires_at <= now else "queued"
