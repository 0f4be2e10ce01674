"""The model as callers see it."""

from collections.abc import Mapping
from typing import Any

import msgspec

from scheduler.engine.explain.messages import APPROXIMATE, refusal_message, tell_decision, tell_verdict
from scheduler.engine.explain.names import Names
from scheduler.engine.views.usage import ItemUsage
from scheduler.inventory.agent_fields import checksums_of
from scheduler.managers.history import Replay
from scheduler.model.history import HistoryEntry, Summary
from scheduler.model.inventory.objects import Host
from scheduler.model.inventory.source import SourceStatus
from scheduler.model.placement.booking import Booking, Change, Fate, PlacementStatus, StandbyMove, noun_of
from scheduler.model.placement.decision import Decision, Refusal, Verdict
from scheduler.model.placement.request import PlacementRequest
from scheduler.model.plan import Eviction, Plan
from scheduler.model.record import as_document, essentials
from scheduler.model.values.times import iso_time

Document = dict[str, Any]

_fields = msgspec.structs.asdict


def timestamp(at_ms: int | None) -> str | None:
    return None if at_ms is None else iso_time(at_ms)


def item(standing: ItemUsage) -> Document:
    shown = {**as_document(standing.item), **standing.derived}
    return shown | liveness(standing.item) if isinstance(standing.item, Host) else shown


def liveness(host: Host) -> Document:
    if not host.agent:
        return {}
    agent = {"silent": host.agent.silent, "online_if_heard": host.online, "warnings": list(host.agent.warnings)}
    return {"online": host.is_up, "agent": agent}


def changed_fields(before: Mapping[str, Any], after: Mapping[str, Any]) -> dict[str, Document]:
    """The fields in which two documents differ. An absent field counts as null."""
    pairs = ((field, before.get(field), after.get(field)) for field in {**before, **after})
    return {field: {"before": old, "after": new} for field, old, new in pairs if old != new}


def workload(booking: Booking) -> Document:
    return {"id": booking.id, "host": booking.workload.host, **_fields(booking.workload), **booking_state(booking)}


def booking_state(booking: Booking) -> Document:
    return {
        "state": booking.state,
        "placement": booking.placement,
        "expires_at": timestamp(booking.expires_at_ms),
        "change": _pending_change(booking),
    }


def _pending_change(booking: Booking) -> Document | None:
    if not (change := booking.change):
        return None
    after = change.applied_to(booking.workload)
    kind = "standby_move" if isinstance(change, StandbyMove) else "resize" if booking.resize else "move"
    return {
        "kind": "disputed" if change.is_dispute else kind,
        "placement": booking.pending_placement,
        "expires_at": timestamp(change.expires_at_ms),
        **{field: getattr(after, field) for field in ("host", "cpus", "memory_mib")},
        **({"standby_host": after.standby_host} if kind == "standby_move" else {}),
        **({"huge_pages": after.huge_pages} if booking.resize and booking.resize.huge_pages else {}),
        **({"disks": after.disks} if booking.resize and booking.resize.disks else {}),
    }


def exported(record: Any) -> Document:
    """Leaves out empty fields. `source` always stays, because null differs from its default."""
    document = {"id": record.id, **as_document(record, compact=True), "source": record.source}
    # Drop `agent`: it is read-only in the API.
    if document.pop("agent", None) is not None and (checksums := checksums_of(record)):
        document["checksums"] = checksums
    return document


def planned_change(change: Change) -> Document:
    """A creation or a removal lists only the fields that are not at their defaults."""
    is_update = change.before and change.after

    def shown(item: Any) -> Document:
        if not isinstance(item, Booking):
            return (as_document if is_update else essentials)(item) or {}
        return shown(item.workload) | ({"state": item.state, "change": _pending_change(item)} if is_update else {})

    action = "updated" if is_update else "created" if change.after else "removed"
    changes = changed_fields(shown(change.before), shown(change.after))
    changes.pop("id", None)
    return {"kind": f"{noun_of(change.collection)}.{action}", "id": change.id, "changes": changes}


def source(name: str, status: SourceStatus, age_seconds: float | None) -> Document:
    held = status.held
    return {
        "name": name,
        "age_seconds": age_seconds,
        "failing": bool(status.error),
        "error": status.error,
        "problem_count": status.problem_count,
        "problems": status.problems,
        "held_count": status.held_count,
        "held": held
        and {
            "since": timestamp(held.since_ms),
            "reason": held.reason,
            "counts": held.counts,
            "examples": held.examples,
        },
    }


def resendable(request: PlacementRequest) -> Document:
    document: Document = essentials(request)
    for entry, stated in zip(request.workloads, document["workloads"], strict=True):
        if entry.resize:
            keeps = stated.pop("keeps", ())
            stated |= {size: getattr(entry, size) for size in ("cpus", "memory_mib") if size not in keeps}
    return document


def placement(status: PlacementStatus) -> Document:
    held, state = status.placement, status.state
    return {
        "id": held.id,
        **_fate(Fate.of(held, state)),
        "workloads": [
            each if status.states[each.id] == state else msgspec.to_builtins(each) | {"state": status.states[each.id]}
            for each in held.workloads
        ],
        "unplaced": held.unplaced,
        **({"changes": held.changes} if held.changes else {}),
        **({"message": held.queue_message} if held.queue_message else {}),
        **_why(held.refusal),
    }


def listed_placement(status: PlacementStatus) -> Document:
    return {**placement(status), "kinds": status.placement.kinds(), "projects": status.placement.projects}


def _fate(fate: Fate | None) -> Document:
    return {"state": fate and fate.state, "expires_at": fate and timestamp(fate.expires_at_ms)}


def dry_run(entry: HistoryEntry) -> Document:
    decision, changes = entry.decision, [change for change in entry.changes() if change.to_host]
    return {
        "id": entry.request.id,
        "state": "dry_run",
        "expires_at": None,
        "workloads": decision.workloads,
        "unplaced": decision.unplaced,
        **({"changes": changes} if changes else {}),
        **_why(decision.refusal),
    }


def refusal(request: PlacementRequest, why: Refusal) -> Document:
    return {"code": "no_capacity", "message": refusal_message(request, why), "id": request.id, **_why(why)}


def eviction(found: Plan | None) -> Document:
    if not isinstance(found, Eviction):
        return {}
    return {"victims": found.victims, "preemption": {"message": found.message, "stopped_early": found.stopped_early}}


def summary(line: Summary, fate: Fate | None) -> Document:
    """An id's refusals and dry runs reserved nothing, whatever a later attempt with that id did."""
    document = _fields(line)
    at = timestamp(document.pop("at_ms"))
    return {"id": line.id, "at": at, **document, **_fate(fate if line.has_placement else None)}


def history_entry(entry: HistoryEntry, names: Names, fate: Fate | None = None) -> Document:
    return {
        **summary(entry.summary(), fate),
        "changes": entry.changes(),
        "request": resendable(entry.request),
        "result": _result(entry.request, entry.decision),
        "weights": entry.weights,
        "default_host_types": entry.rule_settings.default_host_types,
        "timings": entry.timings,
        "explanation": tell_decision(entry, names),
    }


def replay(again: Replay, names: Names) -> Document:
    request = msgspec.structs.replace(again.entry.request, policy=again.policy)
    replayed = msgspec.structs.replace(again.entry, request=request, decision=again.decision)
    return {
        "same": again.same,
        "approximate": again.approximate,
        "policy": again.policy,
        "result": _result(request, again.decision),
        "original": _result(again.entry.request, again.entry.decision),
        "explanation": [APPROXIMATE] * again.approximate + tell_decision(replayed, names),
    }


def verdict(judged: Verdict, names: Names) -> Document:
    return {**_fields(judged), "explanation": [APPROXIMATE] * judged.approximate + tell_verdict(judged, names)}


def _result(request: PlacementRequest, decision: Decision) -> Document:
    document = _fields(decision)
    why = document.pop("refusal")
    if not decision.workloads:
        document |= {"code": "no_capacity", "message": refusal_message(request, why)}
    return {"outcome": decision.outcome, **document, **_why(why)}


def _why(why: Refusal | None) -> Document:
    return _fields(why) if why else {}
