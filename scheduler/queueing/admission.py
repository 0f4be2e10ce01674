"""One round of the queue. The service and the simulator both run it."""

from collections.abc import Iterator
from functools import partial

import msgspec
import numpy as np
from msgspec.structs import replace

from scheduler.engine.arrays import EVERY_HOST, Bools, Ints, sum_by
from scheduler.engine.fleet import Fleet
from scheduler.engine.placement import Result, place
from scheduler.engine.policies import Policies
from scheduler.engine.rules import rules_reading
from scheduler.engine.rules.eligibility import eligible_hosts
from scheduler.engine.rules.identity import among
from scheduler.engine.rules.quota import quotas_limiting
from scheduler.engine.rules.status import open_hosts
from scheduler.engine.search.shaping import shape_of_new
from scheduler.engine.state.resources import RESOURCES
from scheduler.model.errors import SchedulerError
from scheduler.model.placement.booking import Change
from scheduler.model.placement.decision import Refusal
from scheduler.model.placement.queue import Kept, Queued, SetAside
from scheduler.model.placement.request import PlacementRequest
from scheduler.model.values.units import to_milli
from scheduler.queueing.holds import HoldGuard
from scheduler.queueing.nominations import is_nominated
from scheduler.queueing.order import order_of, run_ms_of
from scheduler.queueing.outlook import MANY_ENDINGS, applied, expected_by
from scheduler.queueing.reservations import check_draw
from scheduler.queueing.set_aside import set_aside_for

MOST_HEADS = 8
MOST_TRIALS = 256
"""A round ends after this many requests that did not fit, among the heads and again among the others."""


class Admitted(msgspec.Struct, frozen=True):
    queued: Queued
    result: Result | None
    """It is on the round's fleet. None for a request that has become invalid, as when its group was deleted."""


def why_never(fleet: Fleet, request: PlacementRequest) -> Refusal | None:
    """Its refusal on the fleet without workloads, if that is certain. Cordoned and offline hosts count too."""
    # The rule `failover` takes no closed host for a spare, so it decides only while all hosts are open.
    ignored = ("status",) if fleet.derived_by_host(open_hosts).all() else ("status", "failover")
    wanted = tuple(replace(each, ignore_rules=(*each.ignore_rules, *ignored)) for each in request.workloads)
    emptied = fleet.emptied()
    refusal = place(emptied, replace(request, workloads=wanted), {}).decision.refusal
    emptied.stop_caching()
    return None if refusal and refusal.search_exhausted else refusal


def trial_of(fleet: Fleet, request: PlacementRequest, policies: Policies) -> tuple[Result, tuple[Kept, ...]] | None:
    """Places a request that waits, and leaves it on the fleet if it fits. None if it has become invalid."""
    try:
        check_draw(fleet, request)
    except SchedulerError:
        return None
    if request.policy not in policies or not all(
        fleet.groups.get(id) for each in request.workloads for id in each.groups
    ):
        return None
    attempt = partial(place, fleet, request, policies[request.policy], now_ms=fleet.now_ms)
    return HoldGuard(fleet, request, {}).place(lambda kept: attempt(kept=kept))


def hosts_for(fleet: Fleet, queued: Queued) -> Bools:
    """The hosts that any of its workloads could use if they were empty."""
    return np.asarray(_hosts_by_shape(fleet, queued).any(axis=0))


def _hosts_by_shape(fleet: Fleet, queued: Queued) -> Bools:
    shapes = {msgspec.json.encode(replace(each, id=None, name=None)): each for each in queued.request.workloads}
    return np.array([eligible_hosts(fleet, shape_of_new(fleet, each))() for each in shapes.values()])


def free_on_hosts(fleet: Fleet) -> Ints:
    """A line for each resource in `shares.SHARED`."""
    devices = sum_by(fleet.devices.members.owners, fleet.devices.open_milli, len(fleet.hosts))
    return np.maximum([*(fleet.free(resource, EVERY_HOST) for resource in RESOURCES), devices], 0)


class Round:
    """Admits requests in order up to the first that does not fit, sets capacity aside for it, and then backfills.

    It changes the fleet as it goes, except that it takes no request out of `fleet.queue`.
    """

    def __init__(self, fleet: Fleet, policies: Policies, *, keeps_set_asides: bool = False) -> None:
        """With `keeps_set_asides`, a request that is still the head keeps its set-aside as it is."""
        self._fleet, self._policies, self._keeps_set_asides = fleet, policies, keeps_set_asides
        self._order, self._queue = order_of(fleet), fleet.queue
        self._former = self._told = {each.id: each for each in fleet.set_asides}
        self._kinds = self._queue.facet(_kind_of).codes
        self._sizes = np.array([self._queue.column(each) for each in _SIZES])
        self._totals = self._sizes[:-1] * self._sizes[-1]
        self._run_ms = self._queue.column(run_ms_of)
        self._is_open: Bools = ~self._order.is_over_limit
        """The requests that may still be admitted in this round."""
        self._bounded: set[int] = set()
        """The rows of the heads for which `_rule_out_delays` has been worked out. Once in a round is enough."""
        self._barred_by_quota = -1
        """The row of the last request that was refused, if a quota came nearest."""

    def steps(self) -> Iterator[Admitted | Change]:
        """The admissions, and between them the changes to the set-asides, in the order in which to commit them."""
        yield from self._heads()
        yield from self._changes_to_tell()
        order, trials = self._order, 0
        rest = order.rows[np.lexsort((self._run_ms[order.rows], -order.priorities[order.rows]))]
        while len(rest := rest[self._is_open[rest] & self._may_fit(rest)]) and trials < MOST_TRIALS:
            if self._rule_out_delays(int(rest[0])):
                continue
            if admitted := self._try(int(rest[0])):
                yield admitted
            trials += not admitted

    def _heads(self) -> Iterator[Admitted | Change]:
        fleet, order, heads = self._fleet, self._order, list[str]()
        rest, trials, taken = order.rows[self._is_open[order.rows]], 0, np.zeros(len(fleet.hosts), np.bool_)
        while len(rest) and len(heads) < MOST_HEADS and trials < MOST_TRIALS:
            row, queued, line = int(rest[0]), self._queue[int(rest[0])], int(order.lines[rest[0]])
            hosts = (by_shape := _hosts_by_shape(fleet, queued)).any(axis=0)
            # A head that wants only a few of these hosts must not leave the rest of them without one.
            if not (hosts & taken).any() or (by_shape & ~taken).any(axis=1).all():
                # A request that has been overtaken loses its set-aside.
                behind = (each for each in fleet.set_asides if each.id != queued.id and each.id not in heads)
                self._set({each.id: None for each in behind if (among(fleet, each.hosts) & hosts).any()})
                if self._may_fit(rest[:1]).item() and (admitted := self._try_head(row, heads)):
                    self._set({queued.id: None})
                    yield from self._changes_to_tell(but=queued.id)
                    yield admitted
                    rest = rest[1:]
                    continue
                if not (set_aside := self._set_aside_for(row)):
                    passed_over = self._no_easier_than(row, is_its_project=True, is_held=False)
                    rest, trials = rest[~passed_over[rest]], trials + 1
                    continue
                self._set({queued.id: set_aside})
                heads.append(queued.id)
                self._is_open[row], taken = False, taken | hosts
            rest, trials = rest[order.lines[rest] != line], trials + 1
        self._set({each.id: None for each in fleet.set_asides if each.id not in heads})

    def _set_aside_for(self, row: int) -> SetAside | None:
        """A request that waits for its own quota, or whose capacity a reservation holds already, is passed over.

        One that has been given a start keeps it, since that start has allowed for its quota.
        """
        queued, former = self._queue[row], self._former.get(self._queue.ids[row])
        if self._order.draws[row] or (row == self._barred_by_quota and not (former and former.starts_at_ms)):
            return None
        return former if former and self._keeps_set_asides else set_aside_for(self._fleet, queued, former)

    def _try_head(self, row: int, ahead: list[str]) -> Admitted | None:
        """Heads on other hosts can share a storage, a group or a quota with it. Those behind it then give way."""
        behind = {each.id: each for each in self._fleet.set_asides if each.id not in (*ahead, self._queue.ids[row])}
        if (admitted := self._try(row)) or not behind:
            return admitted
        self._set(dict.fromkeys(behind))
        if not (admitted := self._try(row)):
            self._set(dict(behind))
        return admitted

    def _try(self, row: int) -> Admitted | None:
        queued, self._is_open[row] = self._queue[row], False
        result, kept = trial_of(self._fleet, queued.request, self._policies) or (None, ())
        if not (result and (refusal := result.decision.refusal)):
            return Admitted(queued, result)
        rules = {reason.rule for reason in refusal.reasons}
        self._barred_by_quota = row if refusal.reasons and refusal.reasons[0].rule == "quota" else -1
        # A hold also refuses a request that would use up a quota that the holder needs.
        may_share_quota = bool(kept and quotas_limiting(self._fleet, queued.request.workloads[0]))
        is_its_project = may_share_quota or not rules.isdisjoint(rules_reading("project"))
        self._is_open &= ~self._no_easier_than(row, is_its_project=is_its_project, is_held=bool(kept))
        return None

    def _no_easier_than(self, row: int, *, is_its_project: bool, is_held: bool) -> Bools:
        """The requests that need no trial once this one has been refused, for its project's sake or for a hold's."""
        order = self._order
        alike: Bools = (self._kinds == self._kinds[row]) & (self._sizes >= self._sizes[:, row, None]).all(axis=0)
        if is_its_project:
            alike &= order.projects.codes == order.projects.codes[row]
        if is_held:
            alike &= (self._run_ms >= self._run_ms[row]) & (order.priorities <= order.priorities[row])
            alike &= self._queue.column(is_nominated) == 0
        return alike

    def _may_fit(self, rows: Ints) -> Bools:
        """A bound that spares the engine most trials on a full fleet."""
        free, sizes, totals = self._free(), self._sizes[:-1, rows], self._totals[:, rows]
        return self._in_all((sizes <= free.max(axis=1, initial=0)[:, None]) & (totals <= free.sum(axis=1)[:, None]))

    def _rule_out_delays(self, row: int) -> bool:
        """A second bound: work that outlasts a head's start must fit, in sum, in what the head leaves then.

        Returns whether that rules this request out. Many others go with it, each of which would cost several attempts.
        """
        fleet, order = self._fleet, self._order
        for set_aside in fleet.set_asides:
            at_ms, head = set_aside.starts_at_ms or 0, self._queue.find(set_aside.id)
            is_soon = at_ms > fleet.now_ms and fleet.endings.count_until(at_ms) <= MANY_ENDINGS
            if head is None or head in self._bounded or not is_soon or self._run_ms[row] <= at_ms - fleet.now_ms:
                continue
            self._bounded.add(head)
            with applied(
                fleet, [Change("workloads", id, booking, None) for _, id, booking in expected_by(fleet, at_ms)]
            ):
                spare = np.maximum(self._free().sum(axis=1) - self._totals[:, head], 0)
            is_bound = (self._run_ms > at_ms - fleet.now_ms) & (order.priorities <= order.priorities[head])
            self._is_open &= ~is_bound | order.draws | self._in_all(self._totals <= spare[:, None])
        return not self._is_open[row]

    def _free(self) -> Ints:
        return free_on_hosts(self._fleet) * self._fleet.derived_by_host(open_hosts)

    def _in_all(self, fits: Bools) -> Bools:
        """`fits` has a line for each resource. Measured hosts offer more as they fill, so then only devices count."""
        return np.asarray(fits[-1] if self._fleet.loads.reports else fits.all(axis=0))

    def _set(self, set_asides: dict[str, SetAside | None]) -> None:
        changes = (Change("set_asides", id, self._fleet.set_asides.get(id), new) for id, new in set_asides.items())
        self._fleet.apply([change for change in changes if change.before != change.after])

    def _changes_to_tell(self, but: str | None = None) -> Iterator[Change]:
        """An admitted request's own set-aside goes in the same write as its admission, and so is not told."""
        told, self._told = self._told, {each.id: each for each in self._fleet.set_asides}
        for id in sorted((told.keys() | self._told.keys()) - {but}):
            if told.get(id) != self._told.get(id):
                yield Change("set_asides", id, told.get(id), self._told.get(id))


def _kind_of(queued: Queued) -> bytes:
    """Equal for requests that differ only in `_SIZES`, priority, project and run time. The larger are harder."""
    request, first = queued.request, queued.request.workloads[0]
    shapes = [replace(each, id=None, name=None, priority=0, project=None) for each in request.workloads]
    if len(shapes) == 1 and not (first.exact_size or first.numa_policy):
        shapes = [replace(shapes[0], cpus=0, memory_mib=0, count=1)]
    return msgspec.json.encode((shapes, request.together, request.capacity_reservation))


def _cpus(queued: Queued) -> int:
    return to_milli(queued.request.workloads[0].cpus)


def _memory_mib(queued: Queued) -> int:
    return queued.request.workloads[0].memory_mib


def _least_devices(queued: Queued) -> int:
    parts = queued.request.workloads[0].devices
    return sum(0 if each.memory_mib else to_milli(each.share or 1) * each.count for each in parts)


def _count(queued: Queued) -> int:
    return queued.request.workloads[0].count


_SIZES = (_cpus, _memory_mib, _least_devices, _count)
"""Of a request's first entry."""
