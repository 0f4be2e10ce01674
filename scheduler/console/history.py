"""The list of decisions, and each one's page."""

from collections.abc import Callable, Mapping
from typing import Any

import flask

from scheduler.api import queue_views, views
from scheduler.api.schemas.fields import Id, Name, OneOf
from scheduler.api.schemas.queries import HistoryQuery
from scheduler.console.activity import placement_timeline
from scheduler.console.names import host_id, names_of
from scheduler.console.queries import AttemptQuery, read_paged_query, read_query
from scheduler.console.rendering import link, page, redirect
from scheduler.engine.explain import messages
from scheduler.engine.explain.names import Names
from scheduler.events.manager import EventManager
from scheduler.managers.history import HistoryManager, Replay, workload_of
from scheduler.managers.planner import Planner
from scheduler.managers.queue.manager import QueueManager
from scheduler.model.errors import ConflictError, InvalidError, NotFoundError
from scheduler.model.history import HistoryEntry, HistoryFilter
from scheduler.model.placement.decision import Weights
from scheduler.model.plan import Preemption
from scheduler.queueing.standing import tell_standing

_ROWS = 50


class ListQuery(HistoryQuery):
    id = Id()


class DecisionQuery(AttemptQuery):
    workload = Name(load_default=None)
    host = Name(load_default=None)
    policy = Name(load_default=None)
    wait = OneOf(("1",), load_default=None)


def history(history: HistoryManager, queue: QueueManager) -> flask.Response:
    filters, window = read_paged_query(ListQuery(), rows=_ROWS)
    if id := filters.pop("id", None):
        return redirect(link("decision", id=id))
    filters |= {"host": host_id(filters["host"])} if "host" in filters else {}
    found = history.workloads_named(filters["name"]) if "name" in filters else []
    filters |= {"namesakes": tuple(each.id for each in found)} if "name" in filters else {}
    listed = history.list_decisions(HistoryFilter(**filters), window)
    fates = history.fates(listed.items)
    waiting = queue.waiting([id for id, fate in fates.items() if fate.state == "queued"])
    names = Names(names_of("hosts"))
    return page(
        "history",
        listed=listed,
        fates=fates,
        waiting=waiting,
        window=window,
        messages=messages,
        names=names,
        found=found,
        placed={each.placement: each.id for each in reversed(found)},
    )


def decision(
    events: EventManager,
    history: HistoryManager,
    planner: Planner,
    policies: Mapping[str, Weights],
    queue: QueueManager,
    id: str,
) -> flask.Response:
    """What was recorded is shown at once. The rest needs the fleet as it then was, which may take a while."""
    query = read_query(DecisionQuery())
    entry = _entry(history, id, query["at"])
    shapes = {id: shape for shape, ids in entry.request.entries() for id in ids}
    names = history.names(entry)
    workload = workload_of(entry, names, query["workload"])
    refusals = filter(None, (entry.decision.refusal, *entry.decision.other_refusals))
    seeks_victims = _seeks_victims(entry)
    is_deferred = not query["wait"] and (seeks_victims or not history.is_quick_to_replay(entry))
    found = {} if is_deferred else _look_back(history, planner, entry, workload, query["host"], query["policy"])
    verdict = found.get("verdict")
    recorded = next((each for each in entry.decision.choices if each.workload == workload), None)
    waiting = queue.waiting([id] if entry.decision.queued else ()).get(id)
    return page(
        "decision",
        **{"verdict": None, "replay": None, "differences": (), "eviction": None, "problems": {}} | found,
        entry=entry,
        summary=entry.summary(),
        workload=workload,
        names=names,
        refusals={each.workload: each for each in refusals},
        is_host_answered=bool(verdict and query["host"] and "host" not in found["problems"]),
        shapes=shapes,
        choice=recorded or (verdict.choice if verdict else None),
        is_deferred=is_deferred,
        seeks_victims=seeks_victims,
        waiting=queue_views.waiting(waiting),
        standing=tell_standing(waiting.standing) if waiting else (),
        fate=history.fate_of(entry),
        changes={each.workload: each for each in entry.changes()},
        policies=policies,
        timeline=None if entry.request.dry_run else placement_timeline(events, entry, may_wait=bool(query["wait"])),
        request_document=views.resendable(entry.request),
        messages=messages,
        rows=_ROWS,
    )


def _entry(history: HistoryManager, id: str, at_ms: int | None) -> HistoryEntry:
    try:
        return history.get(id, at_ms)
    except NotFoundError as error:
        error.message += ". History is pruned by age and count, so a workload may outlive the decision that placed it"
        raise


def _seeks_victims(entry: HistoryEntry) -> bool:
    """The queue names the victims of a request that waits."""
    return entry.request.preempt and entry.decision.outcome == "refused"


def _look_back(
    history: HistoryManager, planner: Planner, entry: HistoryEntry, workload: str, host: str | None, policy: str | None
) -> dict[str, Any]:
    id, problems = entry.request.id, dict[str, str]()

    def attempt(part: str, ask: Callable[[], Any]) -> Any:
        try:
            return ask()
        except ConflictError as error:
            problems["log" if error.code == "replay_unavailable" else part] = error.message
        except (NotFoundError, InvalidError) as error:
            problems[part] = error.message
        return None

    # A verdict on any host brings the funnel with it.
    verdict = None
    for asked in filter(None, [host, _any_host(entry)]):
        verdict = verdict or attempt("host", lambda: history.why_not(id, asked, workload, entry.at_ms))  # noqa: B023
    replay = attempt("policy", lambda: history.replay(id, policy, entry.at_ms)) if policy else None
    found = {"verdict": verdict, "replay": replay, "differences": replay and _differences(replay), "problems": problems}
    if _seeks_victims(entry):
        # Victims are not recorded, so they are sought on the present fleet.
        found["eviction"] = attempt("victims", lambda: planner.plan(Preemption(request=entry.request)))
    return found


def _any_host(entry: HistoryEntry) -> str | None:
    decision = entry.decision
    known = decision.workloads or (decision.refusal.near_misses if decision.refusal else ())
    return known[0].host if known else None


def _differences(replay: Replay) -> list[tuple[str, str | None, str | None]]:
    """Each workload that goes elsewhere, with its host then and its host now."""
    then, now = map(replay.entry.chosen_hosts, (replay.entry.decision, replay.decision))
    return [(id, then.get(id), now.get(id)) for id in then | now if then.get(id) != now.get(id)]
