"""Finds the workloads whose eviction would make a request fit."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import partial
from itertools import filterfalse, groupby

import numpy as np
from msgspec.structs import replace

from scheduler.engine.arrays import EVERY_HOST
from scheduler.engine.domains import domains
from scheduler.engine.effort import UNSEARCHED, Effort, limit_for
from scheduler.engine.fleet import Fleet
from scheduler.engine.placement import ease_of, place, prelude_of
from scheduler.engine.policies import Policies, weights_of
from scheduler.engine.search.entries import Entry, entries_of
from scheduler.engine.search.ranking import ranking_of
from scheduler.engine.search.shaping import shape_of_new
from scheduler.engine.state.terms import affinity_terms, marks_of
from scheduler.model.placement.booking import Booking, Change, removal_of
from scheduler.model.placement.decision import Decision, Weights
from scheduler.model.placement.disruption_budget import disruptions_of
from scheduler.model.placement.workload import Workload
from scheduler.model.plan import Eviction, Preemption
from scheduler.model.values.units import plural
from scheduler.plans.report import plan_fields
from scheduler.plans.search.costs import largest_first
from scheduler.plans.search.fewest_victims import fewest_victims
from scheduler.plans.search.gang_victims import Units
from scheduler.plans.search.sandbox import OutOfTimeError, Sandbox
from scheduler.plans.search.shortlist import shortlist
from scheduler.plans.search.victim_selection import Evictions, VictimSelection, shrink
from scheduler.queueing.holds import HoldGuard
from scheduler.queueing.nominations import nominees
from scheduler.queueing.reclaim import SPARED, Entitlement

_MAX_DOMAINS = 16
_HOSTS_GIVEN_THE_BUDGETS = 16


class _GoneError(Exception):
    pass


class _SearchExhaustedError(Exception):
    """A trial placement reached its effort limit, which more time would not raise."""


def plan_preemption(box: Sandbox, asked: Preemption, policies: Policies) -> Eviction:
    try:
        search = _Search(box, asked, weights_of(asked.request.policy, policies))
        victims = search.run()
        hosts = search.hosts_without(victims) if victims is not None and asked.request.victims_from else {}
    except _GoneError:
        return Eviction(**plan_fields("A workload that it changes has gone meanwhile.", False), victims=())
    except OutOfTimeError:
        # A set that is not known to be needed must not be offered for eviction.
        return Eviction(**plan_fields("No victims were found.", True), victims=())
    except _SearchExhaustedError:
        message = "The search reached its bound, so victims may exist. Ask for less at once, or name a zone or hosts."
        return Eviction(message=message, stopped_early=True, victims=())
    grounds = search.entitlement.tell([box.bookings[id].workload for id in victims or ()])
    if victims is None:
        message = f"Evicting workloads {grounds} would not make it fit"
        message += ", within their disruption budgets." if search.has_met_budget else "."
    elif victims:
        message = f"It would fit without {plural(len(victims), 'workload')} {grounds}."
    elif search.stopping:
        message = "It will fit once the workloads that are stopping have ended."
    else:
        message = "Room has come free meanwhile, so ask again."
    return Eviction(**plan_fields(message, False), victims=tuple(sorted(victims or ())), hosts=hosts)


def _variants(fleet: Fleet, emptied: Fleet, entries: list[Entry]) -> Iterator[list[Entry]]:
    """The entries unchanged; with the resizes that may relocate doing so; and in each domain of a `together` group.

    Without the last, the cheapest host for a strict group's first member would decide the domain for all the others.
    """
    yield entries
    if any(entry.elsewhere for entry in entries):
        yield [entry.elsewhere or entry for entry in entries]
    groups = (fleet.groups.need(id) for entry in entries for id in entry.shape.groups)
    if not (group := next((each for each in groups if each.policy == "together" and each.strict), None)):
        return
    by, first = fleet.derived(domains, group.domain), next(each for each in entries if group.id in each.shape.groups)
    wanted = sum(len(each.ids) for each in entries if each.shape == first.shape)
    at_most = np.bincount(by.codes, ranking_of(emptied, first.shape, {}).copies())
    occupancy = np.bincount(by.codes, fleet.workload_count(EVERY_HOST)) / np.maximum(at_most, 1)
    codes = [code for code in np.argsort(occupancy, kind="stable").tolist() if at_most[code] >= wanted]
    for code in codes[:_MAX_DOMAINS]:
        allowed = {group.id: (by.names[code],)}
        yield [each._replace(shape=replace(each.shape, group_domains=allowed)) for each in entries]


class _Search:
    """Minimises the victims' highest priority, and then their number, or with gangs the work that stops.

    Every victim in the result is necessary, or is in a gang with one that is.
    """

    def __init__(self, box: Sandbox, asked: Preemption, weights: Weights) -> None:
        request = asked.request
        if asked.shortlisted and (request.workload_count > 1 or request.subject_ids() or request.workloads[0].standby):
            raise OutOfTimeError
        if request.subject_ids():
            box.read()
        if any(each.subject and each.subject not in box.bookings for each in request.workloads):
            raise _GoneError
        self._box, self._named_before = box, asked.named_before
        self._is_shortlisted, self._spared = asked.shortlisted, set(asked.spared)
        self.stopping: set[str] = set()
        """These count as gone, and are never named."""
        self.has_met_budget = False
        """A disruption budget has spared some workload."""
        self._hosts: dict[str, str] = {}
        """Where the last trial put the request's workloads."""
        self._is_unproved = False
        """The last trial was refused, though a fit may exist."""
        self._weights = weights
        self._subjects = {id: box.bookings[id] for id in request.subject_ids() if id in box.bookings}
        self._wanted = [self._subjects[each.subject].workload if each.subject else each for each in request.workloads]
        # What the request releases itself is gone in every trial.
        for fleet in (box.start, box.fleet):
            fleet.apply(prelude_of(fleet, request, self._subjects))
        self._request = replace(request, release=(), confirm=False)
        self._trial = Evictions(box.start.copy(), box.bookings, box.check_time)
        self._priority = min(each.priority for each in self._wanted)
        self.entitlement = Entitlement(box.start, request, self._priority, by_priority=asked.by_priority)

    def run(self) -> list[str] | None:
        """None if no victims are enough."""
        box = self._box
        is_nominee = (queued := box.start.queue.get(self._request.id)) and queued.nominated
        outranks = box.start.evictable.lowest_priority < self._priority
        if self.entitlement.is_by_priority_alone and not (outranks or is_nominee):
            return None
        if not self._is_shortlisted:
            box.read()
        self._admit_nominees()
        return self._on_shortlist() if self._is_shortlisted else self._among(box.bookings.values())

    def hosts_without(self, victims: Sequence[str]) -> dict[str, str]:
        self._fits(victims)
        return self._hosts

    def _apply(self, changes: Sequence[Change]) -> None:
        for fleet in (self._box.start, self._box.fleet, self._trial.fleet):
            fleet.apply(changes)

    def _end_stopping(self, bookings: Iterable[Booking]) -> None:
        ending = [each for each in bookings if each.workload.stopping and each.id not in self._subjects]
        self._apply([removal_of(each) for each in ending if each.id not in self.stopping])
        self.stopping.update(each.id for each in ending)

    def _admit_nominees(self) -> None:
        """Capacity that is being freed for another request of no lower priority is not there for this one."""
        box, fleet = self._box, self._trial.fleet
        waiting = nominees(fleet, self._priority)
        box.read(host for each in waiting for host in each.nominated.values())
        self._end_stopping(box.bookings.values())
        for each in (each for each in waiting if each.id != self._request.id):
            hosts = tuple(sorted(set(each.nominated.values())))
            pinned = replace(each.request, workloads=tuple(replace(one, hosts=hosts) for one in each.request.workloads))
            changes = list(place(fleet, pinned, {}, now_ms=fleet.now_ms).changes)
            fleet.apply(change.reversed() for change in reversed(changes))
            if changes:
                set_aside = fleet.set_asides.get(each.id)
                changes += [Change("set_asides", each.id, set_aside, None)] if set_aside else []
                self._apply([*changes, Change("queue", each.id, each, None)])

    def _on_shortlist(self) -> list[str] | None:
        """Reads only a few hosts' workloads. Raises `OutOfTimeError` if the answer needs all of them."""
        box, [wanted] = self._box, self._request.workloads
        if not (box.fleet.evictable.is_complete and self.entitlement.is_by_priority_alone):
            raise OutOfTimeError
        # What keeps it off a host may then run on any other.
        if box.fleet.neighbours.binds(wanted):
            raise OutOfTimeError
        if self._fits(()):
            return []
        listed = shortlist(box, ranking_of(box.fleet, shape_of_new(box.fleet, wanted), {}), wanted.priority)
        among = {each.id: each for host in listed.hosts for each in box.workloads_on(host)}
        if any(each.workload.gang for each in among.values()):
            raise OutOfTimeError
        victims = self._among(among.values())
        if victims is None and not listed.hosts:
            return None
        if victims is None or any(box.bookings[id].workload.priority > listed.priority for id in victims):
            raise OutOfTimeError
        return victims

    def _among(self, bookings: Collection[Booking]) -> list[str] | None:
        self._end_stopping(bookings)
        if self._fits(()):
            return []
        others = {each.id: each for each in bookings if each.id not in self._subjects and each.id not in self.stopping}
        self._units = Units(self._box.start, others)
        self._levels: dict[str, float] = {}
        for unit in self._units.of(others):
            if (level := max(self._level_of(others[id].workload) for id in unit)) < SPARED and self._in_budget([unit]):
                self._levels |= dict.fromkeys(unit, level)
        again = self._allowed(self._units.of(filter(self._levels.__contains__, self._named_before)))
        if again and self._fits(again):
            return self._pruned(again)
        victims = self._victims(list(self._levels))
        if not victims or len(self._allowed(sorted(self._units.of(victims), key=self._units.work_of))) == len(victims):
            return victims
        # Those exceed a budget, or what a project has borrowed. Hosts with the least that must stay come first.
        staying = Counter(each.workload.host for id, each in others.items() if id not in self._levels)
        by_host = sorted(self._levels, key=lambda id: (staying[host := others[id].workload.host], host))
        for first in (victims, (), *self._hosts_to_favour(by_host)):
            if fairer := self._victims(self._allowed(self._units.of([*first, *by_host]))):
                return fairer
        return None

    def _hosts_to_favour(self, by_host: Sequence[str]) -> list[list[str]]:
        """Each host's members of budgets, the fewest first. A budget spent on the wrong host makes no room."""
        bookings = self._box.bookings
        members = (bookings[id] for id in by_host if self.has_met_budget and bookings[id].workload.disruption_budgets)
        hosts = [sorted(each, key=largest_first) for _, each in groupby(members, lambda each: each.workload.host)]
        return [[each.id for each in host] for host in sorted(hosts, key=len)[:_HOSTS_GIVEN_THE_BUDGETS]]

    def _level_of(self, workload: Workload) -> float:
        """Kubernetes refuses to evict a pod that several budgets cover."""
        if len(workload.disruption_budgets) > 1 or self._request.victims_from not in (None, workload.source):
            return SPARED
        return SPARED if workload.id in self._spared else self.entitlement.level_of(workload)

    def _in_budget(self, units: Iterable[Sequence[str]]) -> list[list[Workload]]:
        """The units that are taken, in turn, while their disruption budgets allow."""
        down, taken = Counter[str](), []
        for unit in units:
            more = disruptions_of(workloads := [self._box.bookings[id].workload for id in unit])
            if any(down[id] + count > self._box.most_down.get(id, np.inf) for id, count in more.items()):
                self.has_met_budget = True
            else:
                down.update(more)
                taken.append(workloads)
        return taken

    def _allowed(self, units: Iterable[Sequence[str]]) -> list[str]:
        return self.entitlement.within_borrowed(self._in_budget(units))

    def _victims(self, evictable: Sequence[str]) -> list[str] | None:
        if not (pool := self._pool(evictable)):
            # The last trial evicted all that may be evicted.
            if self._is_unproved:
                raise _SearchExhaustedError
            return None
        loose = [id for id in pool if not self._box.bookings[id].workload.gang]
        if len(loose) == len(pool):
            return self._fewest(pool)
        ways = [*self._units.ways(pool, self._fits), *map(self._units.whole, self._host_by_host(pool)[1])]
        ways += [self._fewest(loose)] if loose and self._fits(loose) else []
        return min(map(self._pruned, filter(self._fits, ways)), key=self._units.work_of)

    def _host_by_host(self, pool: Sequence[str]) -> tuple[list[Entry], list[list[str]]]:
        """The request's entries, and proposals of victims that the engine has yet to check, the shortest first."""
        self._trial.evict_only(pool)
        entries = entries_of(self._trial.fleet, self._request, self._subjects, 0)
        entries.sort(key=lambda entry: ease_of(self._trial.fleet, entry.shape))
        ways = [
            VictimSelection(self._box, pool, self._trial, self._weights).victims_for(each)
            for each in _variants(self._box.start, self._trial.fleet, entries)
        ]
        return entries, sorted(filter(None, ways), key=len)

    def _fewest(self, pool: list[str]) -> list[str]:
        entries, ways = self._host_by_host(pool)
        if not (cleared := next(filter(self._fits, ways), None)):
            cleared = shrink(pool, self._fits_one_by_one if self._fits_one_by_one(pool) else self._fits)
        victims = self._pruned(cleared)
        if len(victims) > 1 and not any(each.subject for each in self._request.workloads):
            fewer = fewest_victims(self._box, entries, victims, set(pool))
            return self._pruned(list(fewer)) if len(fewer) < len(victims) and self._fits(fewer) else victims
        return victims

    def _pool(self, evictable: Sequence[str]) -> list[str]:
        """The evictable workloads, up to the lowest priority at which evicting them all is enough."""
        projects, groups = {each.project for each in self._wanted}, {id for each in self._wanted for id in each.groups}
        terms = {
            term for each in self._wanted for term in affinity_terms(each) if not (term.weight or term.needs_company)
        }
        # First the workloads that may hold a needed group slot, domain or quota, and then the largest.
        bookings = sorted(
            map(self._box.bookings.__getitem__, evictable),
            key=lambda each: (
                groups.isdisjoint(each.workload.groups)
                and not any(term.selector.selects(marks_of(each.workload)) for term in terms),
                each.workload.project not in projects,
                largest_first(each),
            ),
        )

        def up_to(level: float) -> list[str]:
            return [booking.id for booking in bookings if self._levels[booking.id] <= level]

        levels = sorted({self._levels[id] for id in evictable})
        lowest = bisect_left(levels, True, key=lambda level: self._fits(up_to(level)))
        return up_to(levels[lowest]) if lowest < len(levels) else []

    def _pruned(self, victims: list[str]) -> list[str]:
        """Drop the victims that are not needed, trying the highest priority first, and of gangs the largest."""
        while True:
            before = victims
            for spared in sorted(self._units.of(before), key=lambda unit: (-self._levels[unit[0]], -len(unit), unit)):
                if self._fits(others := list(filterfalse(set(spared).__contains__, victims))):
                    victims = others
            if victims is before:
                return victims

    def _fits_one_by_one(self, victims: Sequence[str]) -> bool:
        """Without the solver, for the many trials that only narrow the victims down."""
        return self._fits(victims, Decision())

    def _fits(self, victims: Sequence[str], recorded: Decision | None = None) -> bool:
        self._trial.evict_only(victims)
        fleet, effort = self._trial.fleet, Effort(limit_for(self._request.workload_count))
        attempt = partial(place, fleet, self._request, self._weights, subjects=self._subjects, recorded=recorded)
        # What a hold would have fitted into changes with each set of victims.
        fleet.outlooks.clear()
        guard = HoldGuard(fleet, self._request, self._subjects)
        result, _ = guard.place(lambda kept: attempt(now_ms=fleet.now_ms, effort=effort, kept=kept))
        fleet.apply(change.reversed() for change in result.changes)
        self._hosts = {each.id: each.after.workload.host for each in result.changes if isinstance(each.after, Booking)}
        # Where a fit may exist, it is not known that any eviction is needed, or that none would help.
        refusal = result.decision.refusal
        self._is_unproved = bool(refusal and refusal.search_exhausted)
        if refusal and (effort.ran_out or any(reason.rule == UNSEARCHED.rule for reason in refusal.reasons)):
            raise _SearchExhaustedError
        return not refusal
