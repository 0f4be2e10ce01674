"""Works out which moves each move must wait for."""

from collections import defaultdict, deque
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from scheduler.engine.domains import has_one_host_each
from scheduler.engine.placement import guard_of
from scheduler.engine.state.terms import Term
from scheduler.model.placement.booking import Booking, Change
from scheduler.model.placement.disruption_budget import disruptions_of
from scheduler.plans.search.sandbox import Sandbox, Step

_Key = tuple[str, str | Term | None]
"""What one move frees and another needs: a host, a group's slots, a term's domains, or the workload itself."""


def dependencies_of(box: Sandbox) -> Iterator[tuple[Sequence[Step], tuple[str, ...]]]:
    """The steps that are reserved in one request, each time with the workloads whose earlier moves must end first."""
    run = _Run(box)
    for steps in box.requests():
        yield steps, run.reserve(steps)


class _Run:
    """Reserves the moves in order on the real fleet, and ends an earlier move only when a later one cannot do without.

    A move thus fits even while all the earlier ones that it does not wait for are under way, so moves that do not
    wait for each other may run in any order.
    """

    def __init__(self, box: Sandbox) -> None:
        self._box, self._fleet = box, box.real.copy()
        self._fleet.max_rankings = box.fleet.max_rankings
        if box.fleet.closed is not None and box.fleet.closed_are_down:
            self._fleet.close(box.fleet.closed.nonzero()[0].tolist())
        if box.promises and box.fleet.retired is not None and box.fleet.closed_are_down:
            self._fleet.retire(box.fleet.retired.nonzero()[0].tolist())
        self._last_across: dict[str | Term, list[str]] = {}
        """By group with a `max_skew`, or term that can be eased: the workloads that last changed its counts."""
        self._bookings: dict[str, Booking] = {}
        self._under_way: defaultdict[_Key, deque[Booking]] = defaultdict(deque)
        self._ended: defaultdict[_Key, list[str]] = defaultdict(list)
        self._barrier: list[str] = []
        """The last moves that had to wait for all before them. Every later move waits for these."""
        self._spans_hosts = any(quota.zone or quota.region or quota.host_labels for quota in self._fleet.quotas)
        self._spare = _Spare(box) if guard_of(box.fleet) else None
        self._last_down: defaultdict[str, deque[str]] = defaultdict(deque)
        """For each disruption budget, the members that may still be moving, oldest first."""
        for step in box.assumed:
            self._start(step.reserved)
            for budget in step.before.workload.disruption_budgets:
                self._last_down[budget].append(step.before.id)

    def reserve(self, steps: Sequence[Step]) -> tuple[str, ...]:
        needs = [key for step in steps for key in self._keys(step.before, step.target)]
        for step in steps:
            self._end_one([("workload", step.before.id)])
        before = [self._bookings.get(step.before.id, step.before) for step in steps]
        reserved: Sequence[Booking] | None = [step.reserved for step in steps]
        if self._spans_hosts or self._box.promises or any(key in self._under_way for key in needs):
            while not (reserved := self._box.reservations(self._fleet, before, steps)) and self._end_one(needs):
                pass
        waits_for = [*self._barrier, *(id for key in needs for id in self._ended.get(key, ()))]
        # Such a move is valid only after the earlier ones are reserved, which their being under way here hides.
        changed: list[str | Term] = [id for step in steps for id in self._box.skews_changed_by(step)]
        changed += (term for step in steps for term in self._wide_terms(step.before) if term.can_be_eased)
        for group in dict.fromkeys(changed):
            waits_for += self._last_across.get(group, ())
            self._last_across[group] = [step.before.id for step in steps]
        if (self._spare and not self._spare.allows_any_order(steps)) or not reserved:
            waits_for += (id for id, each in list(self._bookings.items()) if self._end(each))
            self._barrier = [step.before.id for step in steps]
            if self._spare:
                self._spare.end_all()
            reserved = self._box.reservations(self._fleet, before, steps) or [step.reserved for step in steps]
        for old, new in zip(before, reserved, strict=True):
            self._fleet.apply([Change("workloads", old.id, old, new)])
            self._start(new)
        return tuple(dict.fromkeys([*waits_for, *self._wait_for_budgets(steps)]))

    def _wait_for_budgets(self, steps: Sequence[Step]) -> list[str]:
        """A budget that allows N is N lanes. Each move joins one, and waits for the move before it in that lane."""
        waits_for, moving = [], [step.before.workload for step in steps if not step.is_standby]
        for budget, count in disruptions_of(moving).items():
            if (most := self._box.most_down.get(budget)) is not None:
                down = self._last_down[budget]
                while down and len(down) + count > most:
                    waits_for.append(down.popleft())
                down += (each.id for each in moving if budget in each.disruption_budgets)
        return waits_for

    def _keys(self, booking: Booking, host: str | None) -> list[_Key]:
        groups = map(self._fleet.groups.need, booking.workload.groups)
        wide = (("group", each.id) for each in groups if each.domain != "host" or each.policy == "together")
        return [
            ("host", host),
            ("workload", booking.id),
            *wide,
            *(("term", term) for term in self._wide_terms(booking)),
        ]

    def _wide_terms(self, booking: Booking) -> list[Term]:
        """The required terms through which its move matters beyond its own two hosts."""
        fleet = self._fleet
        ties = fleet.neighbours.ties_of(booking.workload)
        terms = ties.required() if ties else ()
        return [each for each in terms if each.can_be_eased or not fleet.derived(has_one_host_each, each.domain)]

    def _start(self, reserved: Booking) -> None:
        self._bookings[reserved.id] = reserved
        for key in self._keys(reserved, reserved.source_host):
            self._under_way[key].append(reserved)

    def _end_one(self, keys: Sequence[_Key]) -> bool:
        for queue in filter(None, map(self._under_way.get, keys)):
            while queue:
                if self._end(queue.popleft()):
                    return True
        return False

    def _end(self, reserved: Booking) -> bool:
        """False if that move has ended already."""
        if not reserved.change or self._bookings[reserved.id] is not reserved:
            return False
        after = self._bookings[reserved.id] = reserved.confirmed()
        self._fleet.apply([Change("workloads", reserved.id, reserved, after)])
        for key in self._keys(reserved, reserved.source_host):
            self._ended[key].append(reserved.id)
        return True


class _Spare:
    """Tells which moves keep a `failover_domain` in whatever order they are reserved.

    Since the last barrier, each workload counts on both of its hosts, as if it had to restart from either. If a zone
    survives that, it survives with any of those moves made.
    """

    def __init__(self, box: Sandbox) -> None:
        self._box, self._fleet = box, box.start.copy()
        self._open: list[tuple[Step, Booking]] = []
        guard = guard_of(self._fleet)
        assert guard
        self._guard = guard
        changes = (Change("workloads", step.before.id, step.before, step.reserved) for step in box.steps)
        self._are_all_forced = all(map(guard.leaves_closed_host, changes))

    def allows_any_order(self, steps: Sequence[Step]) -> bool:
        if self._are_all_forced:
            return True
        for step in steps:
            double = Booking(workload=replace(step.after.workload, id=f"/{len(self._open)}"))
            self._fleet.add(double)
            self._open.append((step, double))
        return self._guard.is_safe(self._fleet.hosts.row_of[step.target] for step in steps)

    def end_all(self) -> None:
        for step, double in self._open:
            self._fleet.add(double, sign=-1)
            self._fleet.apply([Change("workloads", step.before.id, step.before, step.after)])
        self._open.clear()
