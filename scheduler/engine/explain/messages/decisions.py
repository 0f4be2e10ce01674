"""A whole decision, as a line for an error reply or as a page of text."""

from collections.abc import Iterator, Sequence

from scheduler.engine.explain.messages.amounts import tell_age, tell_change, tell_pin, tell_reckoning, tell_size
from scheduler.engine.explain.messages.reasons import tell_reasons
from scheduler.engine.explain.messages.shortfalls import nearest_miss, tell_advice, tell_shortfall, tell_workings
from scheduler.engine.explain.names import Names
from scheduler.engine.rules.failover import FAILOVER
from scheduler.model.history import HistoryEntry
from scheduler.model.load import Measurement
from scheduler.model.placement.decision import Assignment, Choice, Decision, Refusal, ScoredHost, Verdict
from scheduler.model.placement.request import PlacementRequest, WorkloadRequest
from scheduler.model.placement.shortfall import Shortfall
from scheduler.model.values.times import tell_time
from scheduler.model.values.units import format_mib, plural

_CHANGES_TOLD = 50
APPROXIMATE = "This is approximate: load reports of that time have been pruned, so their hosts count as stale."
OWN_WORKLOADS = "Pending includes any of the request's own workloads that went first."
_REARRANGED = (
    "A search arranged the request as a whole, to fit more or use fewer hosts. Scores did not choose the hosts."
)
_ASSIGNMENTS_TOLD = 10


def refusal_message(request: PlacementRequest, refusal: Refusal) -> str:
    """One line, for an error reply."""
    requested = sum(entry.count for entry in request.workloads)
    if refusal.search_exhausted:
        return f"no host was found for {refusal.workload}: {tell_exhaustion(refusal)}"
    opening = f"no host can take {refusal.workload}"
    if refusal.fits:
        opening = f"only {refusal.fits:,} of {requested:,} workloads fit; {opening}"
    if not refusal.near_misses:
        return f"{opening}: the inventory has no hosts"
    return f"{opening}: {why_refused(refusal)}"


def tell_exhaustion(refusal: Refusal) -> str:
    if not refusal.near_misses:
        return "other writes kept taking the room that the search had found, so a fit may exist; ask again"
    if any(each.rule == FAILOVER.name for each in refusal.near_misses[0].shortfalls):
        return f"the search stopped at its bound, so a fit may exist. {nearest_miss(refusal.near_misses[0])}"
    return "the search stopped at its bound, so a fit may exist; ask for less at once, or name a zone or hosts"


def why_refused(refusal: Refusal) -> str:
    if refusal.search_exhausted:
        return tell_exhaustion(refusal)
    sentences = [f"{tell_reasons(refusal.reasons)}.", *refusal.notes, nearest_miss(refusal.near_misses[0])]
    return " ".join(sentences)


def tell_decision(entry: HistoryEntry, names: Names) -> list[str]:
    request, decision, changes = entry.request, entry.decision, entry.changes()
    shapes = {id: shape for shape, ids in request.entries() for id in ids}
    lines = [_headline(request, decision, len(shapes))]
    lines += [f"{tell_change(change, names)}." for change in changes[:_CHANGES_TOLD]]
    if more := len(changes[_CHANGES_TOLD:]):
        lines.append(f"It moves or resizes {plural(more, 'more workload')}.")
    lines += tell_circumstances(entry, names)
    assignments = {assignment.id: assignment for assignment in decision.workloads}
    for choice in decision.choices:
        lines += ["", *_tell_choice(choice, shapes[choice.workload], assignments[choice.workload], names)]
    if (untold := len(decision.workloads) - len(decision.choices)) and decision.rearranged:
        told = decision.workloads[:_ASSIGNMENTS_TOLD]
        lines += ["", *(f"{names.workload(each.id)} went to {names.host(each.host)}." for each in told)]
        untold = len(decision.workloads) - len(told)
    if untold:
        lines += ["", f"For the other {plural(untold, 'workload')}, ask about a host and a workload."]
    for refusal in filter(None, (decision.refusal, *decision.other_refusals)):
        lines += ["", *_tell_refusal(refusal, shapes[refusal.workload], names)]
    return lines


def tell_circumstances(entry: HistoryEntry, names: Names) -> Iterator[str]:
    """What shaped the decision besides the rules and the scores."""
    request, decision = entry.request, entry.decision
    if together := request.together:
        yield f"It asked to be in {'one' if together.strict else 'the fewest domains of'} {together.domain}."
    if request.capacity_reservation:
        yield f"It draws on the capacity reservation {request.capacity_reservation}."
    for kept in entry.kept:
        holder = "set aside for" if kept.rule == "queue" else "held by the capacity reservation"
        since = f", from {tell_time(kept.from_ms)}" if kept.from_ms else ""
        yield f"It was kept off capacity that was {holder} {', '.join(kept.holders)}{since}."
    if not decision.workloads:
        return
    if request.release:
        verb = "would release" if request.dry_run else "released"
        yield f"To make room it {verb} {', '.join(map(names.workload, request.release))}."
    if decision.repacked:
        yield f"Under {request.policy} a workload was left without room, so the request was packed tightly."
    if decision.rearranged:
        yield _REARRANGED
    if decision.superseded:
        count = plural(len(decision.superseded), "workload")
        yield f"Other writes took room while it was being decided, so it chose again for {count}."


def tell_verdict(verdict: Verdict, names: Names) -> list[str]:
    if not verdict.scored or not verdict.choice:
        lines = [f"{tell_conclusion(verdict, names)[:-1]}:", *_tell_shortfalls(verdict.shortfalls, "  ")]
        return lines + [OWN_WORKLOADS] * bool(verdict.placed_before)
    winner = verdict.choice.winner
    compared = [winner] if winner.host == verdict.host else [winner, verdict.scored]
    return [tell_conclusion(verdict, names), *_score_table(verdict.choice, compared, names)]


def tell_conclusion(verdict: Verdict, names: Names) -> str:
    host, workload = names.host(verdict.host), names.workload(verdict.workload)
    if not verdict.scored or not verdict.choice:
        return f"{host} could not take {workload}."
    winner = verdict.choice.winner
    if winner.host == verdict.host:
        return f"{host} was chosen for {workload}."
    lost = "scored higher" if winner.score != verdict.scored.score else "scored the same and has the lower id"
    if (verdict.scored.score, winner.host) > (winner.score, verdict.host):
        lost = "was chosen by a search that arranged the request as a whole"
    return f"{host} could take {workload}, but {names.host(winner.host)} {lost}."


def _headline(request: PlacementRequest, decision: Decision, requested: int) -> str:
    name = f"Dry run {request.id}" if request.dry_run else request.id
    policy = f"under the {request.policy} policy"
    if not decision.refusal:
        return f"{name}: placed {plural(requested, 'workload')} {policy}."
    if decision.workloads:
        return f"{name}: placed {len(decision.workloads):,} of {plural(requested, 'workload')} {policy}."
    count = 0 if decision.refusal.search_exhausted else decision.refusal.fits
    fits = f" Only {count:,} of its {requested:,} workloads would fit." if count else ""
    fate = "did not fit, and was put in the queue" if decision.queued else "refused, and nothing is reserved"
    return f"{name}: {fate}.{fits}"


def _tell_choice(choice: Choice, shape: WorkloadRequest, assignment: Assignment, names: Names) -> Iterator[str]:
    rivals = "the only host that fitted"
    if choice.candidates > 1:
        rivals = f"the best of {choice.candidates:,} hosts that fitted"
    yield f"{names.workload(choice.workload)} ({tell_size(shape)}) went to {names.host(choice.winner.host)}, {rivals}."
    parts = [use.id if use.share == 1 else f"{use.share} of {use.id}" for use in assignment.devices]
    parts += [f"{format_mib(disk.size_mib)} on {disk.storage or f'volume {disk.volume}'}" for disk in assignment.disks]
    parts += [f"an address on {nic.network}" for nic in assignment.nics]
    parts += map(tell_pin, assignment.numa)
    parts += [f"a standby on {names.host(assignment.standby_host)}"] if assignment.standby_host else []
    if parts:
        yield f"  It has {', '.join(parts)}."
    yield from (f"  {note}" for note in choice.notes)
    if choice.weights:
        yield from _score_table(choice, [choice.winner, *choice.runners_up], names)
    if choice.runners_up and choice.runners_up[0].score == choice.winner.score:
        yield "  Of equal scores, the lowest host id wins."


def _score_table(choice: Choice, hosts: Sequence[ScoredHost], names: Names) -> Iterator[str]:
    rows = [["score", "weight", *(names.host(each.host) for each in hosts)]]
    for name, weight in choice.weights.items():
        rows.append([name, f"{weight:g}", *(f"{each.parts[name]:.4f}" for each in hosts)])
    rows.append(["weighted mean", "", *(f"{each.score:.4f}" for each in hosts)])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for name, *cells in rows:
        figures = (cell.rjust(width) for cell, width in zip(cells, widths[1:], strict=True))
        yield f"  {name.ljust(widths[0])}  {'  '.join(figures)}"
    for position, each in enumerate(hosts):
        if each.load and (position == 0 or "measured_load" in choice.weights):
            yield from _tell_load(names.host(each.host), each.load)


def _tell_load(host: str, load: Measurement) -> Iterator[str]:
    yield f"  {host}: {tell_age(load)}"
    yield f"    cpus: {tell_reckoning('cpus', load.cpus)}"
    yield f"    memory: {tell_reckoning('mib', load.memory_mib)}"


def _tell_refusal(refusal: Refusal, shape: WorkloadRequest, names: Names) -> Iterator[str]:
    workload = names.workload(refusal.workload)
    reasons = [f"  {reason.rule}: {tell_reasons([reason])}" for reason in refusal.reasons]
    if refusal.search_exhausted:
        yield from (f"No host was found for {workload} ({tell_size(shape)}): {tell_exhaustion(refusal)}.", *reasons)
        return
    if not refusal.near_misses:
        yield f"No host could take {workload}: the inventory has no hosts."
        return
    yield from (f"No host could take {workload} ({tell_size(shape)}):", *reasons, *refusal.notes, "", "Nearest misses:")
    for miss in refusal.near_misses:
        yield f"  {names.host(miss.host)}"
        yield from _tell_shortfalls(miss.shortfalls, "    ")
    yield from [OWN_WORKLOADS] * bool(refusal.fits)
    yield from ("", tell_advice(refusal, names))


def _tell_shortfalls(shortfalls: Sequence[Shortfall], indent: str) -> Iterator[str]:
    for shortfall in shortfalls:
        yield f"{indent}{shortfall.rule}: {tell_shortfall(shortfall)}"
        yield from (f"{indent}  {line}" for line in tell_workings(shortfall))
