"""Places a request: the hardest workloads first, each added to the fleet before the next is decided."""

import math
from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple

from msgspec.structs import replace

from scheduler.engine.checks import Veto
from scheduler.engine.effort import Effort, TrialOverError, counting, current, explaining, limit_for, prepare
from scheduler.engine.explain.explanation import explain_refusal
from scheduler.engine.failover.guard import Guard
from scheduler.engine.failover.restarts import guarded_zones
from scheduler.engine.fleet import Fleet
from scheduler.engine.policies import packing
from scheduler.engine.rules.affinity import needs_company
from scheduler.engine.rules.failover import FAILOVER
from scheduler.engine.search.affinity_domains import DomainSearch
from scheduler.engine.search.attempt import Attempt, Question
from scheduler.engine.search.entries import Entry, entries_of
from scheduler.engine.search.gang_domains import in_gang_domains
from scheduler.engine.search.ranking import ranking_of
from scheduler.engine.search.rearranging import Rearranging, attempt_on
from scheduler.engine.search.selection import select
from scheduler.engine.shape import Shape
from scheduler.engine.solver.model import Check
from scheduler.model.placement.booking import Booking, Change
from scheduler.model.placement.decision import Decision, Refusal, Verdict, Weights
from scheduler.model.placement.queue import Kept
from scheduler.model.placement.request import PlacementRequest, WorkloadRequest

_STEPS_PER_EASE = 10
_LOCAL_SEARCH_STEPS = 2000
_MOST_REFUSALS = 10


class Result(NamedTuple):
    decision: Decision
    changes: Sequence[Change]
    """What is now on the fleet: the prelude, and then the workloads in request order."""
    verdict: Verdict | None


def place(
    fleet: Fleet,
    request: PlacementRequest,
    weights: Weights,
    *,
    now_ms: int = 0,
    subjects: Mapping[str, Booking] | None = None,
    question: Question | None = None,
    effort: Effort | None = None,
    recorded: Decision | None = None,
    kept: tuple[Kept, ...] = (),
) -> Result:
    """Decide the request, and leave the placed workloads on `fleet`. A refusal leaves the fleet unchanged.

    `subjects` has the workloads that the request moves, resizes or releases. The default `effort` has the request's
    full limit. A trial that runs out raises `TrialOverError`, and leaves the fleet as it was too.

    A solver's answer may change with its version. So with `recorded`, no solver runs, and what it proposed for that
    decision is checked again. `kept` limits hosts that are held for later, which `scheduler.queueing.holds` finds.
    """
    subjects, ids = subjects or {}, request.workload_ids()
    entries = entries_of(fleet, request, subjects, now_ms, kept=kept)
    prelude = prelude_of(fleet, request, subjects)
    fleet.apply(prelude)
    try:
        with counting(effort := effort or Effort(limit_for(len(ids)))):
            if recorded:
                attempt = _as_recorded(fleet, entries, weights, question, recorded)
            else:
                attempt = best_attempt(fleet, entries, weights, question, all_or_none=not request.best_effort)
        if effort.is_trial and effort.ran_out:
            attempt.give_up()
            raise TrialOverError
    except TrialOverError:
        fleet.apply(change.reversed() for change in prelude)
        raise
    if attempt.refusal and not request.best_effort:
        attempt.give_up()
        fleet.apply(change.reversed() for change in prelude)
        prelude = []
    placed = [attempt.placed[id] for id in ids if id in attempt.placed]
    changes = [change for _, change in placed]
    explains_all = request.best_effort and not (effort.ran_out or question)
    decision = Decision(
        workloads=tuple(assignment for assignment, _ in placed),
        unplaced=tuple(id for id in ids if id not in attempt.placed) if placed else (),
        choices=tuple(attempt.choices),
        refusal=attempt.refusal,
        other_refusals=_other_refusals(fleet, entries, attempt) if explains_all else (),
        repacked=attempt.weights is not weights,
        rearranged=attempt.is_rearranged,
    )
    # Confirm last, so that the decision does not depend on whether the request confirms at once.
    return Result(decision, [*prelude, *(confirm(fleet, changes) if request.confirm else changes)], attempt.verdict)


def _other_refusals(fleet: Fleet, entries: list[Entry], attempt: Attempt) -> tuple[Refusal, ...]:
    """Why each other kind of workload was left out, on the fleet with all that was placed."""
    if not attempt.refusal:
        return ()
    seen = [entry.shape for entry in entries if attempt.refusal.workload in entry.ids]
    refusals = []
    for entry in guarded(fleet, entries):
        id = next((id for id in entry.ids if id not in attempt.placed), None)
        if id is None or len(seen) == _MOST_REFUSALS or entry.shape in seen:
            continue
        seen.append(entry.shape)
        with explaining():
            ranking = ranking_of(fleet, (entry.elsewhere or entry).shape, {})
            selection = select(ranking, (entry.elsewhere or entry).veto(id))
        if selection.row is None:
            refusals.append(replace(explain_refusal(ranking, id, selection.turned_down), fits=len(attempt.placed)))
    return tuple(refusals)


def prelude_of(fleet: Fleet, request: PlacementRequest, subjects: Mapping[str, Booking]) -> list[Change]:
    """What a request changes before its workloads are placed: its releases, and the making of its own group."""
    prelude = [Change("workloads", id, subjects[id], None) for id in request.release if id in subjects]
    if (group := request.own_group) and not fleet.groups.get(group.id):
        prelude.append(Change("groups", group.id, None, group))
    return prelude


def confirm(fleet: Fleet, pending: Sequence[Change]) -> list[Change]:
    """Confirm pending bookings on the fleet. Returns changes that go directly to the confirmed state."""
    settled = [change._replace(before=change.after, after=change.after.confirmed()) for change in pending]
    fleet.apply(settled)
    return [change._replace(after=later.after) for change, later in zip(pending, settled, strict=True)]


def ease_of(fleet: Fleet, shape: Shape) -> tuple[int, float, float]:
    """A sort key, hardest first: the fewest candidate hosts, then the fewest copies, then the largest size."""
    ranking = ranking_of(fleet, shape, {})
    return ranking.candidate_count(), ranking.copies().sum(), -shape.memory_mib - shape.cpus


def _turn_of(ease: Mapping[int, tuple[int, float, float]], entry: Entry) -> tuple[int, float, float]:
    """A resize that may relocate yields to what has only one host, and goes before what could take its host's room."""
    own = ease[id(entry.shape)]
    return (1, math.inf, own[2]) if entry.elsewhere else own


def best_attempt(
    fleet: Fleet,
    entries: list[Entry],
    weights: Weights,
    question: Question | None = None,
    *,
    all_or_none: bool = False,
    check: Check = prepare,
) -> Attempt:
    """An attempt that places everything, or else the one that places most. It is left on the fleet.

    A refusal without `search_exhausted` is a proof that not all of the workloads fit.
    """
    entries = _hardest_first(fleet, guarded(fleet, entries))
    first = _one_by_one(fleet, entries, weights, question)
    is_packing = bool(weights.get("few_hosts")) and all(entry.shape.role == "new" for entry in entries)
    if not (first.refusal or is_packing) or not first.placed or not _is_mixed(entries) or current().ran_out:
        return first
    first.undo()
    search = Rearranging(fleet, entries, weights, question, check)
    return search.placing_more(first, all_or_none=all_or_none) if first.refusal else search.on_fewer_hosts(first)


def guard_of(fleet: Fleet) -> Guard | None:
    """None unless some zone has a `failover_domain`."""
    return Guard(fleet, without_solver) if fleet.residents and fleet.derived(guarded_zones) else None


def guarded(fleet: Fleet, entries: list[Entry]) -> list[Entry]:
    """The entries, under the rule `failover`."""
    if not (guard := guard_of(fleet)):
        return entries

    def under_guard(entry: Entry) -> Entry:
        return entry._replace(guard=guard, elsewhere=entry.elsewhere and under_guard(entry.elsewhere))

    return [each if FAILOVER.name in each.shape.ignore_rules else under_guard(each) for each in entries]


def veto_of(fleet: Fleet, wanted: WorkloadRequest) -> Veto | None:
    """The rule `failover` for one new workload, for callers that go through a ranking's hosts themselves."""
    if not fleet.residents:
        return None
    [entry] = guarded(fleet, entries_of(fleet, PlacementRequest(id="new", workloads=(wanted,)), {}, 0))
    # The slash keeps the id distinct from every real workload's.
    return entry.veto(f"/{entry.ids[0]}")


def without_solver(fleet: Fleet, entries: list[Entry], weights: Weights) -> Attempt:
    """As `best_attempt`, with only a short local search. It may therefore run under the write lock, and in a replay."""
    local = Effort(_LOCAL_SEARCH_STEPS)

    def check(steps: int) -> None:
        if not local.spend(steps):
            raise TrialOverError

    try:
        return best_attempt(fleet, entries, weights, all_or_none=True, check=check)
    except TrialOverError:
        attempt = _one_by_one(fleet, _hardest_first(fleet, entries), weights, None)
        attempt.refusal = attempt.refusal and replace(attempt.refusal, search_exhausted=True)
        return attempt


def _as_recorded(
    fleet: Fleet, entries: list[Entry], weights: Weights, question: Question | None, recorded: Decision
) -> Attempt:
    entries = _hardest_first(fleet, guarded(fleet, entries))
    if recorded.rearranged:
        chosen = recorded.first_choices()
        hosts = {id: entry.host_in(chosen[id]) for entry in entries for id in entry.ids if id in chosen}
        attempt = attempt_on(fleet, entries, weights, question, hosts)
    else:
        attempt = _one_by_one(fleet, entries, weights, question)
    if attempt.refusal and recorded.refusal and _is_mixed(entries):
        attempt.refusal = replace(attempt.refusal, search_exhausted=recorded.refusal.search_exhausted)
    return attempt


def _is_mixed(entries: list[Entry]) -> bool:
    return any(entry.shape != entries[0].shape or entry.elsewhere is not entries[0].elsewhere for entry in entries)


def _hardest_first(fleet: Fleet, entries: list[Entry]) -> list[Entry]:
    if not _is_mixed(entries):
        return entries
    effort, shapes = current(), {id(entry.shape): entry.shape for entry in entries}
    ease = {key: ease_of(fleet, shape) for key, shape in shapes.items() if effort.spend(_STEPS_PER_EASE)}
    by_ease = entries if effort.ran_out else sorted(entries, key=partial(_turn_of, ease))
    # A workload that must be near others has no host until those are placed.
    return sorted(by_ease, key=lambda entry: needs_company(entry.shape))


def _one_by_one(fleet: Fleet, entries: list[Entry], weights: Weights, question: Question | None) -> Attempt:
    for narrowed in in_gang_domains(fleet, entries):
        if not (attempt := _in_any_domain(fleet, narrowed, weights, question)).refusal:
            return attempt
        attempt.undo()
    return _in_any_domain(fleet, entries, weights, question)


def _in_any_domain(fleet: Fleet, entries: list[Entry], weights: Weights, question: Question | None) -> Attempt:
    """Each workload goes to its best host: under the policy, in other domains for a group, and packed tightly."""
    effort = current()
    domain_search = DomainSearch(fleet, entries)
    best, is_exhausted = None, False
    while not (best and effort.ran_out) and (steered := domain_search.next_entries()):
        attempt = Attempt(fleet, steered, weights, question)
        if not attempt.refusal:
            return attempt
        is_exhausted |= attempt.refusal.search_exhausted
        domain_search.learn_from(attempt)
        attempt.undo()
        # Spreading the first workloads can use up the capacity that a later one of another size needs.
        if attempt.placed and _is_mixed(entries) and not effort.ran_out and (tight := packing(weights)) != weights:
            repacked = Attempt(fleet, steered, tight, question)
            if not repacked.refusal:
                return repacked
            repacked.undo()
        if not best or len(attempt.placed) > len(best.placed):
            best = attempt
    assert best, "there is always a first attempt"
    assert best.refusal
    # The first of workloads that must be together chooses for all, and another choice might have held more.
    is_exhausted |= bool(best.placed) and any(needs_company(entry.shape) for entry in entries)
    best.refusal = replace(best.refusal, search_exhausted=is_exhausted or effort.ran_out or domain_search.gave_up)
    best.reapply()
    return best
