"""A copy of the fleet with its workloads, on which moves are tried and taken back."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import NamedTuple, Protocol

from msgspec.structs import replace

from scheduler.engine.arrays import only
from scheduler.engine.checks import Picked
from scheduler.engine.domains import domains, has_one_host_each
from scheduler.engine.effort import bounded
from scheduler.engine.fleet import Fleet
from scheduler.engine.placement import guard_of, guarded, place
from scheduler.engine.rules.groups import limits_skew
from scheduler.engine.search.entries import Booked, Entry, book_move, book_standby_move
from scheduler.engine.search.ranking import Ranking, ranking_of
from scheduler.engine.search.selection import picks_in_turn
from scheduler.engine.search.shaping import (
    failed_over,
    projects_named,
    readers_of,
    shape_of_move,
    shape_of_standby_move,
    unread_defaults,
)
from scheduler.engine.shape import Shape
from scheduler.engine.state.tagging import read_by_conditions
from scheduler.engine.state.terms import Ties, marks_of
from scheduler.model.placement.booking import Booking, Change, Move, StandbyMove
from scheduler.model.placement.decision import Weights
from scheduler.model.placement.disruption_budget import DisruptionBudget, disruptions_of
from scheduler.model.placement.queue import Kept
from scheduler.model.placement.request import PlacementRequest, WorkloadRequest
from scheduler.model.placement.shortfall import Shortfall
from scheduler.model.placement.workload import Workload
from scheduler.model.plan import Relocation
from scheduler.model.values import limits
from scheduler.plans.search.promises import Promises, guard_for_moves, takes_what_is_promised
from scheduler.queueing.holds import reserved as capacity_reserved

# A large cache: a plan ranks the same shapes repeatedly, and the cache is freed when the plan ends.
_MAX_RANKINGS = 8192
_ARRIVAL = "arrival"
MOVE_TERMS = {"placement": "plan", "expires_at_ms": 0}


class WorkloadReader(Protocol):
    """The workloads at the fleet's revision, without what is overdue."""

    def on_hosts(self, hosts: Sequence[str]) -> Iterable[Booking]:
        """At least those that run on these hosts, are moving to them, or have a standby there."""

    def every(self) -> Iterable[Booking]: ...

    def moving(self) -> Iterable[Booking]:
        """At least those that have a reserved move."""

    def disruption_budgets(self) -> Mapping[str, DisruptionBudget]: ...


class OutOfTimeError(Exception):
    """Raised only between steps, so the steps so far are sound."""


class Step(NamedTuple):
    before: Booking
    reserved: Booking
    after: Booking
    purpose: str
    joins: bool = False
    """It must be reserved in one request with the step before it."""

    @property
    def is_standby(self) -> bool:
        """Whether it is the workload's standby that moves."""
        return isinstance(self.reserved.change, StandbyMove)

    @property
    def source(self) -> str:
        return self.reserved.source_host or self.before.workload.host

    @property
    def target(self) -> str:
        return self.reserved.target_host or self.after.workload.host


class Sandbox:
    def __init__(
        self, fleet: Fleet, reader: WorkloadReader, is_late: Callable[[], bool], terms: Relocation | None = None
    ) -> None:
        """`terms` say what every move must be like, such as live."""
        self.real = fleet
        """The fleet as it is. Never modified."""
        self.start = fleet
        """The fleet before any step: `real`, once the `assumed` moves have ended."""
        self.assumed: list[Step] = []
        self.fleet = fleet.copy()
        self.fleet.max_rankings = _MAX_RANKINGS
        self.promises: Promises | None = None
        """Set for a plan of moves, if there are capacity reservations."""
        self.is_late = is_late
        terms = terms or Relocation()
        self.move_request = WorkloadRequest(
            live=terms.live, same_labels=terms.same_labels, ordered_labels=terms.ordered_labels
        )
        self.steps: list[Step] = []
        self.bookings: dict[str, Booking] = {}
        """The bookings read so far, as they stand after the steps."""
        self._reader = reader
        self._failed_moves = terms.failed_moves
        self._shapes: dict[tuple[str, bool], tuple[Workload, Shape]] = {}
        self._unread = set(fleet.hosts.ids)
        self._ever_on: defaultdict[str, set[str]] = defaultdict(set)
        # These rules tell projects apart only where inventory names one, and origins only for groups and live moves.
        by_project = readers_of("project") | (fleet.derived(read_by_conditions) & {"project"})
        self._may_drop_project = by_project <= {"ownership", "storage", "network", "numa", "quota", "group", "skew"}
        self._may_drop_origin = readers_of("origin") <= {"hosts", "live_migration", "group", "skew"}

    def check_time(self) -> None:
        if self.is_late():
            raise OutOfTimeError

    def check(self, steps: int) -> None:
        """For the solver, whose steps a plan does not count."""
        self.check_time()

    def assume_reserved_moves(self) -> None:
        """Plans from the state after the moves that are reserved already, so that a plan made midway gives the rest."""
        for booking in (
            each for each in self._reader.moving() if each.source_host and each.target_host and each.pending_placement
        ):
            # It is pending on its target, so that no plan moves it again.
            after = replace(booking.confirmed(), placement=booking.pending_placement, expires_at_ms=0)
            self.assumed.append(Step(replace(booking, change=None), booking, after, ""))
            self._note(after)
        self.assumed.sort(key=lambda step: step.after.id)
        self.fleet.apply(Change("workloads", step.after.id, step.reserved, step.after) for step in self.assumed)
        self.start = self.fleet.copy()

    def keep_promises(self) -> None:
        """Call before the first step."""
        self.promises = Promises(self.fleet) if capacity_reserved(self.fleet) else None

    def take_down(self, hosts: Sequence[str], *, is_down: bool = True) -> None:
        """A host that is down takes no move, no restart after a failure, and no capacity reservation."""
        rows = [self.fleet.hosts.row_of[host] for host in hosts]
        self.fleet.close(rows, is_down)
        self.fleet.retire(rows, is_down)
        if self.promises:
            self.promises.take_down(rows, is_down=is_down)

    def read(self, hosts: Iterable[str] | None = None) -> None:
        """Load the workloads of these hosts, or of all hosts."""
        unread = sorted(self._unread if hosts is None else self._unread.intersection(hosts))
        if unread:
            for booking in self._reader.every() if hosts is None else self._reader.on_hosts(unread):
                if booking.id not in self.bookings:
                    failed = self._failed_moves.get(booking.id)
                    self._note(self._held_by_budget(_after_failures(booking, failed) if failed else booking))
            self._unread.difference_update(unread)

    @cached_property
    def most_down(self) -> dict[str, int]:
        """By disruption budget, how many members may be moving at once.

        A move under way may be what has used the budget up, so then the others can follow it one by one.
        """
        in_use = {id for step in self.assumed for id in step.before.workload.disruption_budgets}
        return {id: max(each.allowed, int(id in in_use)) for id, each in self._reader.disruption_budgets().items()}

    def budget_exceeded_by(self, bookings: Iterable[Booking]) -> str | None:
        """A disruption budget that does not let all of these move at once."""
        wanted = disruptions_of(each.workload for each in bookings)
        return next((id for id, count in wanted.items() if count > self.most_down.get(id, count)), None)

    def _held_by_budget(self, booking: Booking) -> Booking:
        if not (booking.workload.disruption_budgets and (id := self.budget_exceeded_by([booking]))):
            return booking
        why = f"Its disruption budget {id} allows no disruption now. Wait for its members, add some, or relax it."
        return replace(booking, workload=replace(booking.workload, stays_because=booking.workload.stays_because or why))

    def keep_residents(self) -> None:
        """Has the fleet list all its workloads, for questions about failures. Call before the first step."""
        if not self.fleet.residents:
            self.fleet.keep_residents(self._reader.every())

    def start_again_from(self, fleet: Fleet) -> None:
        """Drops all steps, and goes on with a fleet that differs from `real` only by empty hosts."""
        self.back_to(0)
        self.fleet.stop_caching()
        self.start, self.fleet, self._shapes = fleet, fleet.copy(), {}
        self.fleet.max_rankings = _MAX_RANKINGS

    def workloads_on(self, host: str) -> list[Booking]:
        """Every booking that takes capacity on the host, in order of id."""
        self.read([host])
        known = (self.bookings[id] for id in sorted(self._ever_on[host]))
        return [booking for booking in known if host in booking.hosts]

    def movers_on(self, host: str) -> list[Booking]:
        return [each for each in self.workloads_on(host) if each.workload.host == host and can_move(each)]

    def row_of(self, booking: Booking) -> int:
        return self.fleet.hosts.row_of[booking.workload.host]

    def kept_together_with(self, booking: Booking) -> list[Booking]:
        """All the members of its strict `together` groups, itself included; or none if it has no such partner."""
        groups = map(self.fleet.groups.need, booking.workload.groups)
        ids = {group.id for group in groups if group.strict and group.policy == "together"}
        hosts = sorted({host for id in ids for host in self.fleet.group_members.by_host(id)})
        present = {each.id: each for host in hosts for each in self.workloads_on(host)}
        members = [each for each in present.values() if not ids.isdisjoint(each.workload.groups)]
        return members if len(members) > 1 else []

    def skews_changed_by(self, step: Step) -> list[str]:
        """The strict groups with a `max_skew` in which the step takes a member to another domain."""
        rows = [self.row_of(step.before), self.row_of(step.after)]
        groups = limits_skew(self.fleet, step.before.workload.groups)
        return [each.id for each in groups if len(set(self.fleet.derived(domains, each.domain).codes[rows])) > 1]

    def shape_of(self, workload: Workload, weights: Weights | None = None) -> Shape:
        """The shape of the workload's move, without the fields that cannot matter, so that workloads share rankings.

        The shape may not say which host the workload is on. `move` keeps the workload off that host.
        """
        is_scored = bool(weights and weights.get("project_spread"))
        known = self._shapes.get((workload.id, is_scored))
        if not known or known[0] is not workload:
            known = self._shapes[workload.id, is_scored] = workload, self._shape_of(workload, is_scored)
        if not (self.real.neighbours.terms or self.fleet.neighbours.terms):
            return known[1]
        return replace(known[1], ties=self._ties_of(workload))

    def _ties_of(self, workload: Workload) -> Ties | None:
        """Not cached, since terms come with new workloads. The real fleet has those of the `lifted` ones."""
        fleet = self.fleet
        ties = fleet.neighbours.ties_of(workload, list(self.real.neighbours.selecting(marks_of(workload))))
        terms = (*ties.own, *ties.selected_by) if ties else ()
        # Under such terms the workload keeps itself only off its own host, so replicas can share a ranking.
        if all(each.is_apart and not each.weight and fleet.derived(has_one_host_each, each.domain) for each in terms):
            return ties
        return ties and ties._replace(counted_on=workload.host)

    def lifted_shape(self, booking: Booking) -> Shape:
        """As `shape_of`, for when the workload is `lifted` off the fleet."""
        shape = self.shape_of(booking.workload)
        if shape.ties:
            shape = replace(shape, ties=shape.ties._replace(counted_on=None))
        if not (shape.origin or shape.counted_quotas):
            return shape
        origin = shape.origin if _compares_with_source(shape) or not self._may_drop_origin else None
        return replace(shape, origin=origin, moving_together=dict.fromkeys(shape.groups, ()), counted_quotas=())

    @contextmanager
    def lifted(self, bookings: Sequence[Booking]) -> Iterator[None]:
        """Takes the workloads off the fleet for a while. Their standbys stay."""
        changes = [Change("workloads", each.id, each, self._standby_of(each.workload)) for each in bookings]
        self.fleet.apply(changes)
        try:
            yield
        finally:
            self.fleet.apply(change.reversed() for change in changes)

    def _standby_of(self, workload: Workload) -> Booking | None:
        if not workload.standby_host:
            return None
        standby = failed_over(self.fleet, workload, workload.standby_host)
        return Booking(
            workload=replace(standby, disks=workload.standby_disks, nics=(), groups=(), placeholder="target")
        )

    def _shape_of(self, workload: Workload, is_scored: bool) -> Shape:
        fleet, shape = self.fleet, shape_of_move(self.fleet, workload, self.move_request)
        unread = {**fleet.derived(unread_defaults), "ties": None}
        if self._may_drop_project and not (is_scored or shape.project in fleet.derived(projects_named)):
            unread["project"] = None
        if self._may_drop_origin and not (shape.groups or _compares_with_source(shape)):
            unread["origin"] = None
        return replace(shape, **unread)

    def ranking(self, booking: Booking, weights: Weights) -> Ranking:
        self.check_time()
        return ranking_of(self.fleet, self.shape_of(booking.workload, weights), weights)

    def move(
        self,
        booking: Booking,
        ranking: Ranking,
        purpose: str,
        rows: Iterable[int] | None = None,
        accepts: Callable[[int, Picked], bool] | None = None,
        *,
        may_take_spare: bool = True,
    ) -> bool:
        """Move the workload to the best host, or to the first of `rows` that works. `rows` must pass the ranking."""

        def changes() -> Iterator[Change]:
            ids = self.fleet.hosts.ids
            for row in ranking.best_first() if rows is None else rows:
                if ids[row] == booking.workload.host or isinstance(options := ranking.options(row), Shortfall):
                    continue
                # Skip a host whose report lists it: the sandbox would count it as reported, and the ledger would not.
                if self.fleet.loads.sets_ratio(row) and self.fleet.loads.use_of(ids[row], booking.id):
                    continue
                # Use the first option, because reserving the move will choose the same one.
                picked = next(options)
                if not accepts or accepts(row, picked):
                    yield book_move(booking, MOVE_TERMS, booking.id, ids[row], picked)[1]

        return self._take_first(changes(), purpose, may_take_spare=may_take_spare)

    def _take_first(self, changes: Iterable[Change], purpose: str, *, may_take_spare: bool = True) -> bool:
        """The first that the rule `failover` allows. If it allows none and the workload cannot stay, the very first."""
        guard, objected = guard_of(self.fleet), None
        for change in self._unpromised(changes, may_yield=may_take_spare):
            if not (guard and guard.objection(change)):
                break
            objected = objected or change
            self.check_time()
        else:
            if not (guard and objected and may_take_spare and guard.must_yield_to(change := objected)):
                return False
        self.take([Step(change.before, change.after, change.after.confirmed(), purpose)])
        return True

    def _unpromised(self, changes: Iterable[Change], *, may_yield: bool = False) -> Iterable[Change]:
        return self.promises.allowed(changes, self.check_time, may_yield=may_yield) if self.promises else changes

    def standby_ranking(self, booking: Booking, weights: Weights, fleet: Fleet | None = None) -> Ranking:
        fleet = fleet or self.fleet
        return ranking_of(fleet, shape_of_standby_move(fleet, booking.workload, WorkloadRequest()), weights)

    def move_standby(self, id: str, weights: Weights, purpose: str, rows: Iterable[int] | None = None) -> bool:
        """Moves the workload's standby to the best host, or to the first of `rows` that takes it."""
        self.check_time()
        ranking = self.standby_ranking(booking := self.bookings[id], weights)
        tried = ranking.best_first() if rows is None else rows
        reserved = filter(None, (_reserved_on(ranking, row, booking, book_standby_move) for row in tried))
        return self._take_first((Change("workloads", id, booking, each) for each in reserved), purpose)

    def move_to(self, booking: Booking, row: int, purpose: str) -> bool:
        ranking = self.ranking(booking, {})
        return bool(ranking.passes(only(row)).item()) and self.move(booking, ranking, purpose, [row])

    def move_aside(self, booking: Booking, weights: Weights) -> bool:
        return self.move(booking, self.ranking(booking, weights), "make_room")

    def move_together(
        self, bookings: Sequence[Booking], weights: Weights, purposes: Sequence[str], hosts: Sequence[str] | None = None
    ) -> bool:
        """Moves all of the workloads in one request, or none."""
        self.check_time()
        may_all = all(can_move(each, is_drained=why == "drain") for each, why in zip(bookings, purposes, strict=True))
        may_all = may_all and not self.budget_exceeded_by(bookings)
        if not may_all or not (reserved := self._reserve(self.fleet, bookings, weights, hosts)):
            return False
        if self.promises and takes_what_is_promised(fleet := self.promises.fleet, moves := _moves(bookings, reserved)):
            reserved = self._reserve(self.fleet, bookings, weights, hosts, guard_for_moves(fleet, moves).limits())
            if not reserved or takes_what_is_promised(fleet, _moves(bookings, reserved)):
                self.promises.has_refused = True
                return False
        made = zip(bookings, reserved, purposes, strict=True)
        self.take(Step(old, new, new.confirmed(), purpose, at > 0) for at, (old, new, purpose) in enumerate(made))
        return True

    def reservations(self, fleet: Fleet, bookings: Sequence[Booking], steps: Sequence[Step]) -> list[Booking] | None:
        """The workloads with the steps' moves reserved, as one request on that fleet would give them."""
        reserved = self._on_targets(fleet, bookings, steps)
        return (
            None
            if reserved and self.promises and takes_what_is_promised(fleet, _moves(bookings, reserved))
            else reserved
        )

    def _on_targets(self, fleet: Fleet, bookings: Sequence[Booking], steps: Sequence[Step]) -> list[Booking] | None:
        if len(bookings) > 1:
            return self._reserve(fleet, bookings, {}, [step.target for step in steps])
        [booking], row = bookings, fleet.hosts.row_of[steps[0].target]
        if steps[0].is_standby:
            reserved = _reserved_on(self.standby_ranking(booking, {}, fleet), row, booking, book_standby_move)
        else:
            reserved = _reserved_on(ranking_of(fleet, self.shape_of(booking.workload), {}), row, booking, book_move)
        return [reserved] if reserved else None

    def _reserve(
        self,
        fleet: Fleet,
        bookings: Sequence[Booking],
        weights: Weights,
        hosts: Sequence[str] | None = None,
        kept: tuple[Kept, ...] = (),
    ) -> list[Booking] | None:
        moves = [replace(self.move_request, move=each.id) for each in bookings]
        moves = [replace(each, hosts=(host,)) for each, host in zip(moves, hosts, strict=True)] if hosts else moves
        request = PlacementRequest(id=str(MOVE_TERMS["placement"]), workloads=tuple(moves))
        changes = place(fleet, request, weights, subjects={each.id: each for each in bookings}, kept=kept).changes
        fleet.apply(change.reversed() for change in changes)
        return [change.after for change in changes] or None

    def add(self, entry: Entry, id: str, ranking: Ranking, rows: Iterable[int] | None = None) -> bool:
        """As `move`, for a new workload. Its step only holds its capacity, until `without_arrivals`."""
        veto = guarded(self.fleet, [entry])[0].veto(id)
        with bounded():
            picks = picks_in_turn(ranking, ranking.best_first() if rows is None else rows, veto)
            hosts = ((self.fleet.hosts.ids[row], picked) for row, picked in picks)
            changes = (entry.book(id, host, picked)[1] for host, picked in hosts if not isinstance(picked, Shortfall))
            if change := next(iter(self._unpromised(changes)), None):
                self.take([Step(change.after, change.after, change.after, _ARRIVAL)])
        return bool(change)

    def without_arrivals(self) -> dict[str, str]:
        """Takes back the steps of `add`, and keeps the moves. Returns the host that each new workload had."""
        steps = list(self.steps)
        self.back_to(0)
        self.take(step for step in steps if step.purpose != _ARRIVAL)
        return {step.after.id: step.after.workload.host for step in steps if step.purpose == _ARRIVAL}

    def requests(self) -> list[list[Step]]:
        """The steps, with those together that are reserved in one request."""
        requests: list[list[Step]] = []
        for step in self.steps:
            requests[-1].append(step) if step.joins else requests.append([step])
        return requests

    def take(self, steps: Iterable[Step]) -> None:
        for step in steps:
            self.steps.append(step)
            self._replace(step.after.id, None if step.purpose == _ARRIVAL else step.before, step.after)

    def back_to(self, step_count: int) -> None:
        while len(self.steps) > step_count:
            step = self.steps.pop()
            self._replace(step.after.id, step.after, None if step.purpose == _ARRIVAL else step.before)

    def _replace(self, id: str, before: Booking | None, after: Booking | None) -> None:
        self.fleet.apply(changes := [Change("workloads", id, before, after)])
        if self.promises:
            self.promises.fleet.apply(changes)
        if before and after:
            self._note(after)

    def _note(self, booking: Booking) -> None:
        self.bookings[booking.id] = booking
        for host in booking.hosts:
            self._ever_on[host].add(booking.id)


def _moves(bookings: Sequence[Booking], reserved: Sequence[Booking]) -> list[Change]:
    return [Change("workloads", old.id, old, new) for old, new in zip(bookings, reserved, strict=True)]


def _reserved_on(ranking: Ranking, row: int, booking: Booking, book: Callable[..., Booked]) -> Booking | None:
    if not ranking.passes(only(row)).item() or isinstance(options := ranking.options(row), Shortfall):
        return None
    reserved: Booking = book(booking, MOVE_TERMS, booking.id, ranking.fleet.hosts.ids[row], next(options))[1].after
    return reserved


def _compares_with_source(shape: Shape) -> bool:
    return bool(shape.live or shape.same_labels or shape.ordered_labels)


def _after_failures(booking: Booking, targets: Sequence[str]) -> Booking:
    workload, may_try = booking.workload, len(targets) < limits.TRIES_PER_MOVE
    excluded = (*workload.exclude_hosts, *targets)
    return replace(booking, workload=replace(workload, exclude_hosts=excluded, movable=workload.movable and may_try))


def target_of(booking: Booking) -> str | None:
    """The host of its reserved move. A disputed workload counts on a second host too, but is not going there."""
    return booking.change.host if isinstance(booking.change, Move) and not booking.change.is_dispute else None


def can_move(booking: Booking, *, is_drained: bool = False) -> bool:
    """`is_drained` says that the move takes it off a host that the plan drains."""
    workload = booking.workload
    if workload.move_policy == "maintenance" and not is_drained:
        return False
    is_settled = booking.state == "confirmed" and not (booking.change or workload.stopping)
    return (
        workload.movable and is_settled and not (workload.unmodelled or workload.serves_host or workload.stays_because)
    )
