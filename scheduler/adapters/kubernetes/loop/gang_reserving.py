"""What one step does in the ledger for a gang. A step that is repeated reserves nothing twice."""

from collections import defaultdict
from collections.abc import Container, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from msgspec.structs import replace

from scheduler.adapters.kubernetes import names
from scheduler.adapters.kubernetes.loop.reserving import Held, Invalid, Outcome, Waits, tell_unschedulable
from scheduler.adapters.kubernetes.scheduling import kept_places
from scheduler.adapters.kubernetes.scheduling.pod_request import PodRequest, unused_placement_id
from scheduler.adapters.kubernetes.translation.gangs import Gang
from scheduler.managers.commands import Edit, Reserving, State
from scheduler.model.errors import ConflictError, InvalidError
from scheduler.model.placement.booking import Booking
from scheduler.model.placement.request import PlacementRequest, WorkloadRequest
from scheduler.model.values import limits

_PREFIX = "gang-"


class Member(NamedTuple):
    """A pod with a gang's label, in any phase."""

    gang: Gang | None
    """None if its annotations are bad."""
    priority: int
    controller: str | None
    created: tuple[str, str]
    """The time, and its name to break ties."""
    is_bound: bool
    has_ended: bool
    has_succeeded: bool

    @property
    def is_running(self) -> bool:
        return self.is_bound and not self.has_ended


Terms = tuple[Gang | None, int]
"""What members must agree on: the gang, and the priority."""


def is_of_gang(placement: str) -> bool:
    return placement.startswith(_PREFIX)


def reserve(
    members: Mapping[str, Member],
    pending: Sequence[PodRequest],
    due: Container[str],
    queued: Mapping[str, str],
    edit: Reserving,
) -> tuple[dict[str, Outcome], bool]:
    """The outcomes of those that are not to go on like any pod, and whether this step has reserved the gang."""
    placed = _placed(edit, members)
    pending = sorted(pending, key=lambda each: members[each.uid].created)
    waiting = [each for each in pending if each.uid not in placed and not members[each.uid].has_ended]
    outcomes: dict[str, Outcome] = {each.uid: Held(None) for each in pending if members[each.uid].has_ended}
    if not (free := [each for each in waiting if each.uid not in queued]):
        return outcomes, False
    if started := _started(members, placed, {each.controller for each in free}):
        return outcomes | _join(edit, [each for each in free if each.uid in due], started), False
    gang = free[0].gang
    assert gang
    if why := _disagreement(map(_terms_of, waiting)):
        return outcomes | {each.uid: Held(why, "SchedulerError") for each in free}, False
    if any(is_of_gang(queued.get(each.uid, "")) for each in waiting):
        why = f"Gang {gang.name} is queued with its first {gang.size} members. This one follows once they are placed."
    elif len(free) < gang.size:
        why = f"Gang {gang.name} has {len(free)} of its {gang.size} members, and waits for the rest."
    if why:
        return outcomes | {each.uid: Held(why) for each in free}, False
    first, rest = free[: gang.size], free[gang.size :]
    if outcome := _reserve_whole(edit, gang, first):
        why = f"This member follows the first {gang.size} of gang {gang.name}, which are not placed yet."
        return outcomes | {each.uid: outcome for each in first} | {each.uid: Held(why) for each in rest}, False
    return outcomes, True


def note_never_bound(uids: Sequence[str], edit: Edit) -> None:
    """For members that have ended. The source follows only pods that were bound."""
    kept_places.note_ended(
        edit,
        [each for each in edit.workloads(uids).values() if not each.workload.source and not each.awaits_replacement],
    )


def unneeded(state: State, places: Sequence[Booking], gangs: Mapping[str, Mapping[str, Member]]) -> set[str]:
    """The ids of the kept places whose member succeeded, whose gang has gone, or whose gang is full without them."""
    by_gang, needed = defaultdict[str, list[Booking]](list), set[str]()
    for place in places:
        by_gang[place.workload.gang or ""].append(place)
    for id, own in by_gang.items():
        members = gangs.get(id, {})
        former = {each.id: members.get(kept_places.former_uid(each)) for each in own}
        # The ledger may know of a member's end before the watch does.
        placed = _placed(state, members) - set(map(kept_places.former_uid, own))
        started = _started(members, placed, {each.controller for each in former.values() if each})
        missing = max((gang.size for gang, _ in started if gang), default=0) - len(placed)
        unfinished = [each for each in own if not ((member := former[each.id]) and member.has_succeeded)]
        unfinished.sort(key=lambda each: each.expires_at_ms or 0, reverse=True)
        needed.update(each.id for each in unfinished[: max(missing, 0)])
    return {each.id for each in places} - needed


def _placed(state: State, members: Mapping[str, Member]) -> set[str]:
    """Those that are bound or reserved, and have not ended."""
    unbound = [uid for uid, each in members.items() if not (each.is_bound or each.has_ended)]
    return {uid for uid, each in members.items() if each.is_running} | state.workloads(unbound).keys()


def _started(members: Mapping[str, Member], placed: set[str], controllers: Container[str | None]) -> set[Terms]:
    """Empty if the gang has not started. A Job retries its last pod even when all the others have succeeded."""
    done = (each for each in members.values() if each.has_succeeded and each.controller)
    shown = [members[uid] for uid in placed] or [each for each in done if each.controller in controllers]
    return {(each.gang, each.priority) for each in shown}


def _terms_of(pod: PodRequest) -> Terms:
    return pod.gang, pod.workload.priority


def _disagreement(terms: Iterable[Terms]) -> str | None:
    said, name = defaultdict[str, set[str]](set), ""
    for gang, priority in set(terms):
        if gang:
            name, together = gang.name, gang.together
            said[names.GANG_SIZE].add(str(gang.size))
            said[names.TOGETHER].add(together.domain + " (not strict)" * (not together.strict) if together else "none")
            said["priority"].add(str(priority))
    differences = "; ".join(f"{key}: {' and '.join(sorted(values))}" for key, values in said.items() if len(values) > 1)
    advice = "Make them agree, or give them different gangs."
    return f"The members of gang {name} disagree on {differences}. {advice}" if differences else None


def _reserve_whole(edit: Reserving, gang: Gang, pods: Sequence[PodRequest]) -> Waits | Invalid | None:
    try:
        request = _request(edit, gang, pods)
        refusal = edit.reserve_or_queue(request).decision.refusal
    except (InvalidError, ConflictError) as error:
        # The pod's owner wrote an annotation, and does not know the request's field.
        problem = error.errors.get("together.domain") if isinstance(error, InvalidError) else None
        return Invalid(f"Gang {gang.name}: " + (f"{names.TOGETHER}: {problem}" if problem else error.message))
    if not refusal:
        return None
    where = f" in one {gang.together.domain}" if gang.together and gang.together.strict else ""
    why = tell_unschedulable(refusal, len(edit.fleet.hosts))
    return Waits(request.id, f"Gang {gang.name} waits for room for all its {gang.size} members{where}. {why}")


def _request(state: State, gang: Gang, pods: Sequence[PodRequest]) -> PlacementRequest:
    requests = [each.request(state, None) for each in pods]
    return replace(
        requests[0],
        id=unused_placement_id(state, _PREFIX + pods[0].uid),
        workloads=without_own_term(gang, (each.workloads[0] for each in requests)),
        gang=True,
        together=gang.together,
        queue_seconds=limits.TTL_SECONDS,
    )


def without_own_term(gang: Gang, wanted: Iterable[WorkloadRequest]) -> tuple[WorkloadRequest, ...]:
    """`together` chooses the domain. The members' own term would tie them to stopping pods of an earlier gang."""
    own = gang.affinity()
    return tuple(replace(each, affinity=tuple(t for t in each.affinity if t not in own)) for each in wanted)


def _join(edit: Reserving, pods: Sequence[PodRequest], started: set[Terms]) -> dict[str, Outcome]:
    """Each takes a kept place of its size if there is one. Only those that disagree with the gang get an outcome."""
    outcomes: dict[str, Outcome] = {}
    places = kept_places.present(edit)
    for pod in pods:
        if _terms_of(pod) not in started and (why := _disagreement([*started, _terms_of(pod)])):
            outcomes[pod.uid] = Held(why, "SchedulerError")
            continue
        fitting = (each for each in places if each.workload.gang == pod.gang_id and _is_alike(each, pod))
        for place in sorted(fitting, key=lambda each: each.workload.name != pod.workload.name):
            # A pod that is invalid is told so when it goes on like any other.
            with suppress(InvalidError, ConflictError):
                request = replace(pod.request(edit, (place.workload.host,)), release=(place.id,))
                if not edit.reserve(request).decision.refusal:
                    places.remove(place)
                    break
    return outcomes


def _is_alike(place: Booking, pod: PodRequest) -> bool:
    """A gang's small launcher must not take the place of a large worker."""
    kept, wanted = place.workload, pod.workload
    devices = kept.requested.devices if kept.requested else ()
    is_same_size = (kept.cpus, kept.memory_mib) == (wanted.cpus, wanted.memory_mib)
    return kept.name == wanted.name or (is_same_size and devices == wanted.devices)
