"""Gets pods a reservation, or else a place in the queue. Many pods share one transaction.

A pod that has a reservation keeps it, so a step that is repeated after a crash reserves nothing twice.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from scheduler.adapters.kubernetes.scheduling import booked_shares, kept_places, takeover
from scheduler.adapters.kubernetes.scheduling.pod_request import TTL_SECONDS, PodRequest
from scheduler.engine.explain.messages import tell_reasons
from scheduler.managers.commands import Edit, Reserving
from scheduler.managers.decider import PostponedError
from scheduler.model.errors import ConflictError, InvalidError
from scheduler.model.placement.booking import Booking
from scheduler.model.placement.decision import Refusal
from scheduler.model.placement.request import PlacementRequest
from scheduler.model.values import limits

# Explaining a refusal costs several times a placement, and the write lock is held meanwhile.
_MOST_QUEUED_AT_ONCE = 16


class Waits(NamedTuple):
    placement: str
    why: str


class Invalid(NamedTuple):
    why: str


class Early(NamedTuple):
    """It may replace a pod whose eviction the ledger does not show yet."""


class Held(NamedTuple):
    """It waits for a change to its gang."""

    why: str | None
    reason: str = "WaitingForGang"


Outcome = Booking | Waits | Held | Invalid | Early


def reserve_or_queue(pods: Sequence[PodRequest], may_be_early: set[str], edit: Reserving) -> dict[str, Outcome]:
    """By UID, for the pods that it got to. They are decided in the order given."""
    edit.look_up([each.uid for each in pods])
    known, has_moves = edit.workloads([each.uid for each in pods]), bool(edit.reserved_for_replacements())
    outcomes: dict[str, Outcome] = {uid: _ready(edit, booking) for uid, booking in known.items()}
    requests: list[tuple[PodRequest, PlacementRequest]] = []
    for pod in (each for each in pods if each.uid not in known):
        try:
            if has_moves and (outcome := _as_replacement(edit, pod, may_be_early=pod.uid in may_be_early)):
                outcomes[pod.uid] = outcome
            else:
                requests.append((pod, replace(pod.request(edit, None), queue_seconds=limits.TTL_SECONDS)))
        except InvalidError as error:
            outcomes[pod.uid] = Invalid(error.message)
    edit.expect([request for _, request in requests])
    queued = 0
    for pod, request in requests:
        try:
            refusal = edit.reserve_or_queue(request).decision.refusal
        except (InvalidError, ConflictError) as error:
            outcomes[pod.uid] = Invalid(error.message)
            continue
        except PostponedError:
            # The whole step runs again after a long search, and would queue the same pods twice.
            if queued:
                break
            raise
        if not refusal:
            outcomes[pod.uid] = _ready(edit, edit.workloads([pod.uid])[pod.uid])
            continue
        outcomes[pod.uid], queued = Waits(request.id, tell_unschedulable(refusal, len(edit.fleet.hosts))), queued + 1
        if queued == _MOST_QUEUED_AT_ONCE:
            break
    return outcomes


def tell_unschedulable(refusal: Refusal, node_count: int) -> str:
    reasons = tell_reasons(refusal.reasons).replace(" host", " node") or "the cluster has no nodes"
    return " ".join([f"0/{node_count} nodes are available: {reasons}.", *refusal.notes])


def give_up(placements: Mapping[str, str], why: str, edit: Edit) -> None:
    """Withdraws these pods, given by UID with their placements. One that was admitted meanwhile is released."""
    edit.withdraw(list(placements.values()), why)
    held = edit.workloads(list(placements)).values()
    kept_places.note_ended(
        edit, [each for each in held if each.state == "pending" and each.placement == placements[each.id]]
    )


def release_unbound(uids: Sequence[str], edit: Edit) -> None:
    """Unlike `give_up`, it keeps no place for a gang's member."""
    edit.release(each for each in edit.workloads(uids).values() if each.state == "pending")


def _as_replacement(edit: Reserving, pod: PodRequest, *, may_be_early: bool) -> Outcome | None:
    """Takes over the node that a plan reserved for the pod that this one replaces, if it still fits there."""
    if not (move := pod.inheritance(edit)):
        return Early() if may_be_early and pod.moves_of_siblings(edit) else None
    if pod.reserve(edit, takeover.node_of(move), None).decision.refusal:
        return None
    return _ready(edit, edit.workloads([pod.uid])[pod.uid])


def _ready(edit: Edit, booking: Booking) -> Booking:
    """The reservation must outlast the binding and the watch's news of it, however long it has waited."""
    if (placement := booking.placement) and booking.expires_at_ms:
        if booking.expires_at_ms < edit.now_ms + TTL_SECONDS * 1000 // 2:
            edit.extend(placement, TTL_SECONDS)
        if booked_shares.asks_for_share(booking.workload):
            booked_shares.mark(edit, booking.id, placement)
    return booking
