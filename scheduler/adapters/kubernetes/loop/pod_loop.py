"""Takes pending pods through their steps: decided, perhaps queued and admitted, and bound."""

import threading
import time
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from http import HTTPStatus
from itertools import islice, takewhile
from typing import NamedTuple

from scheduler.adapters.kubernetes.client.connection import ClusterError, Connection, Document
from scheduler.adapters.kubernetes.client.watcher import Watcher
from scheduler.adapters.kubernetes.loop import reserving
from scheduler.adapters.kubernetes.loop.bindings import Answered, Bindings
from scheduler.adapters.kubernetes.loop.claims import Claims, NodeUnfitError, VolumesPendingError
from scheduler.adapters.kubernetes.loop.gang_reserving import is_of_gang
from scheduler.adapters.kubernetes.loop.gangs import Gangs
from scheduler.adapters.kubernetes.loop.outdated import Outdated
from scheduler.adapters.kubernetes.loop.pending import PendingPod, pending_pod
from scheduler.adapters.kubernetes.loop.preemption import Preemption
from scheduler.adapters.kubernetes.loop.reports import WAITING_FOR_VOLUMES, Reports
from scheduler.adapters.kubernetes.loop.rival import rival_of
from scheduler.adapters.kubernetes.names import FINISHED_PHASES, SOURCE
from scheduler.adapters.kubernetes.scheduling.pod_request import PodRequest
from scheduler.adapters.kubernetes.source.follower import ClusterFollower
from scheduler.adapters.kubernetes.source.orphaned_reservations import has_pod_ended
from scheduler.adapters.kubernetes.source.volumes import Volumes
from scheduler.managers.gateway import Gateway
from scheduler.model.caller import asking
from scheduler.model.errors import UnavailableError
from scheduler.model.placement.booking import Booking
from scheduler.model.placement.request import PlacementRequest
from scheduler.queueing.order import in_turn

_BATCH_SIZE = 128
# Deciding stays this far ahead of binding at most, so that an urgent pod does not wait behind a whole backlog.
_MOST_UNDER_WAY = 256
_LOOK_SECONDS = 0.1
_EARLY_SECONDS = 0.5
_FIRST_RETRY_SECONDS, _LAST_RETRY_SECONDS = 0.25, 30
_RIVAL_SECONDS = 10
# How long a pod may hold a node while it waits for volumes. It is kube-scheduler's default too.
_VOLUMES_SECONDS = 600


class PodLoop:
    """Runs in the process that follows the cluster, and only once the ledger has all that the cluster has."""

    def __init__(
        self,
        gateway: Gateway,
        follower: ClusterFollower,
        cluster: Connection,
        scheduler_name: str,
        pod_request_of: Callable[[Document], PodRequest],
    ) -> None:
        self._follower, self._wake, self._is_stopped = follower, threading.Event(), False
        self._new_term = partial(Term, gateway, cluster, scheduler_name, pod_request_of, self._wake.set)
        self._thread = threading.Thread(target=self._run, name="pod loop", daemon=True)
        self._failure: Exception | None = None
        self._thread.start()

    def check(self) -> None:
        """As a job, it makes a loop that cannot work show in the log, the metrics and `/healthz`."""
        if failure := self._failure:
            raise failure

    def stop(self) -> None:
        self._is_stopped = True
        self._wake.set()
        self._thread.join(_RIVAL_SECONDS)

    def _run(self) -> None:
        asking.set(SOURCE)
        term: Term | None = None
        lease = None
        while not self._is_stopped:
            self._wake.wait(_LOOK_SECONDS)
            self._wake.clear()
            if (held := self._follower.lease_if_loaded) != lease:
                term, lease = _ended(term), held
            try:
                if lease and (volumes := self._follower.volumes):
                    (term := term or self._new_term(volumes)).step()
                self._failure = None
            except Exception as error:
                self._failure = error
                # A bug may have left the term's lists half updated, and a new term reads everything again.
                term = term if isinstance(error, UnavailableError) else _ended(term)
                time.sleep(_FIRST_RETRY_SECONDS if term else 4 * _FIRST_RETRY_SECONDS)
        _ended(term)


def _ended(term: "Term | None") -> "Term | None":
    if term:
        term.stop()
    return None


class _Unbound(NamedTuple):
    """A pod that has a reservation, and is not known to be bound."""

    pod: PendingPod
    placement: str
    since: float


class Term:
    """What is known under one lease. Each pod that is to be scheduled is due, delayed, queued or being bound.

    Each of those states has its own collection, so that a step reads only the pods that it can advance.
    """

    def __init__(
        self,
        gateway: Gateway,
        cluster: Connection,
        scheduler_name: str,
        pod_request_of: Callable[[Document], PodRequest],
        wake: Callable[[], None],
        volumes: Volumes,
    ) -> None:
        self._gateway, self._cluster, self._name, self._wake = gateway, cluster, scheduler_name, wake
        unfinished = (f"status.phase!={phase}" for phase in FINISHED_PHASES)
        selector = ",".join([f"spec.schedulerName={scheduler_name}", "spec.nodeName=", *unfinished])
        read = partial(pending_pod, pod_request_of)
        self._watcher = Watcher(cluster, "/api/v1/pods", "uid", read, selector, on_news=wake)
        self._gangs = Gangs(gateway, cluster, scheduler_name, wake)
        self._outdated = Outdated(gateway)
        self._claims = Claims(cluster, volumes)
        self._bindings = Bindings(cluster, self._claims, wake)
        self._reports = Reports(cluster, scheduler_name, lambda: bool(self._bindings.under_way))
        self._pods: dict[str, PendingPod] = {}
        self._preemption = Preemption(gateway, cluster, self._reports, self._pods)
        self._due: dict[str, None] = {}
        self._is_in_order = True
        self._delayed: dict[str, float] = {}
        """When each is due again."""
        self._tries: dict[str, int] = {}
        self._queued: dict[str, str] = {}
        """The placement of each."""
        self._unbound: dict[str, _Unbound] = {}
        self._to_withdraw: dict[str, str] = {}
        """The placement of each. Like `_unbound`, it may have pods that have gone."""
        self._is_listed = False
        self._queue_seen: object = None
        self._rival: str | None = None
        self._rival_due_at = 0.0

    def stop(self) -> None:
        self._watcher.stop()
        self._bindings.stop()
        self._gangs.stop()
        self._preemption.stop()
        self._reports.stop()

    def step(self) -> None:
        self._refuse_rival()
        for answered in self._bindings.take_answers():
            self._note_answer(answered)
        settled = self._claims.take_settled()
        self._take_news()
        self._decide_again(self._gangs.to_decide_again(self._queued))
        if self._is_listed:
            self._decide_again(self._outdated.find(self._pods, self._queued))
        self._resume(settled)
        self._give_up_ended()
        self._notice_admissions()
        now = time.monotonic()
        self._make_due([uid for uid, due_at in self._delayed.items() if due_at <= now])
        if self._due and len(self._bindings.under_way) <= _MOST_UNDER_WAY - _BATCH_SIZE:
            self._decide()
        if error := self._watcher.error:
            raise UnavailableError(f"pending pods cannot be read: {error}")

    def _refuse_rival(self) -> None:
        if time.monotonic() >= self._rival_due_at:
            self._rival = rival_of(self._cluster, self._name)
            self._rival_due_at = time.monotonic() + _RIVAL_SECONDS
        if self._rival:
            raise UnavailableError(self._rival)

    def _take_news(self) -> None:
        if not self._is_listed:
            # What an earlier term queued keeps its place.
            self._queued = self._gateway.queued_by(SOURCE)
        news = self._claims.with_attachments(self._watcher.take())
        self._is_listed |= news.is_whole
        unlisted = (self._pods.keys() | self._queued.keys()) - news.present.keys() if news.is_whole else set()
        for uid in news.ended | unlisted:
            self._pods.pop(uid, None)
            self._tries.pop(uid, None)
            self._forget(uid)
        for uid, pod in news.present.items():
            former, self._pods[uid] = self._pods.get(uid), pod
            if former and pod.asks_the_same_as(former):
                continue
            if not former and pod.request and uid in self._queued:
                # The earlier term may have ended before it told the pod, and an autoscaler acts only on that word.
                if not pod.is_marked_unschedulable:
                    self._reports.waits(pod, f"It is in the queue. `scheduler explain {pod.name}` says why.")
                continue
            self._forget(uid)
            if pod.request:
                self._make_due([uid])
            elif pod.obstacle:
                self._reports.waits(pod, pod.obstacle, "SchedulerError")

    def _decide_again(self, uids: Iterable[str]) -> None:
        for uid in uids:
            if (pod := self._pods.get(uid)) and pod.request:
                self._forget(uid)
                self._make_due([uid])

    def _resume(self, uids: Iterable[str]) -> None:
        """For pods that have waited for their volumes. One that can no longer be scheduled gives its node back."""
        for uid in filter(self._pods.__contains__, uids):
            if self._pods[uid].request:
                self._make_due([uid])
            elif uid in self._unbound and uid not in self._bindings.under_way:
                self._to_withdraw[uid] = self._unbound.pop(uid).placement

    def _forget(self, uid: str) -> None:
        self._due.pop(uid, None)
        self._delayed.pop(uid, None)
        self._reports.forget(uid)
        if placement := self._queued.pop(uid, None):
            self._to_withdraw[uid] = placement

    def _give_up_ended(self) -> None:
        """The watch reports a pod that was bound just as one that was deleted, so the cluster is asked which."""
        gone = [uid for uid in self._unbound.keys() - self._bindings.under_way if uid not in self._pods]
        for uid in gone:
            pod, placement, _ = self._unbound[uid]
            if (has_ended := has_pod_ended(self._cluster, uid, pod.name)) is None:
                break
            self._to_withdraw |= {uid: placement} if has_ended else {}
            del self._unbound[uid]
        if self._to_withdraw:
            self._gateway.submit(partial(reserving.give_up, self._to_withdraw, "its pod has gone, or has changed"))
            self._to_withdraw = {}

    def _notice_admissions(self) -> None:
        """A pod that has left the queue has a reservation, or else is decided anew."""
        if self._queued and (queue := self._gateway.queue()) is not self._queue_seen:
            self._queue_seen, waiting = queue, set(queue.ids)
            left = [uid for uid, placement in self._queued.items() if placement not in waiting and uid in self._pods]
            for uid in left:
                del self._queued[uid]
            self._make_due(left)

    def _make_due(self, uids: Iterable[str]) -> None:
        for uid in uids:
            self._delayed.pop(uid, None)
            if uid not in self._bindings.under_way:
                self._due[uid], self._is_in_order = None, False

    def _decide(self) -> None:
        if not self._is_in_order and len(self._due) > 1:
            self._due, self._is_in_order = dict.fromkeys(self._in_order()), True
        batch = [request for uid in islice(self._due, _BATCH_SIZE) if (request := self._pods[uid].request)]
        if gang_id := batch[0].gang_id:
            members = [each for each in batch if each.gang_id == gang_id]
            self._follow(held_back := self._gangs.decide(gang_id, members, self._pods, self._queued))
            batch = [each for each in members if each.uid not in held_back]
        else:
            batch = list(takewhile(lambda each: not each.gang_id, batch))
        if batch:
            first_tries = {each.uid for each in batch} - self._tries.keys()
            self._follow(self._gateway.reserve_in_turn(partial(reserving.reserve_or_queue, batch, first_tries)))

    def _follow(self, outcomes: Mapping[str, reserving.Outcome]) -> None:
        for uid, outcome in outcomes.items():
            pod = self._pods[uid]
            self._due.pop(uid, None)
            self._delayed.pop(uid, None)
            if isinstance(outcome, Booking):
                self._bind(pod, outcome)
            elif isinstance(outcome, reserving.Waits):
                self._queued[uid], self._queue_seen = outcome.placement, None
                self._outdated.note_queued(pod)
                self._reports.waits(pod, outcome.why)
            elif isinstance(outcome, reserving.Held):
                if outcome.why:
                    self._reports.waits(pod, outcome.why, outcome.reason)
            elif isinstance(outcome, reserving.Invalid):
                self._reports.waits(pod, outcome.why, "SchedulerError")
                self._try_later(uid)
            else:
                self._try_later(uid, _EARLY_SECONDS)
        if self._due:
            self._wake()

    def _in_order(self) -> list[str]:
        """As the queue would have them. With one project, that is by priority and age."""
        pods = sorted(
            map(self._pods.__getitem__, self._due), key=lambda each: each.document["metadata"]["creationTimestamp"]
        )
        wanted = [each.request.workload for each in pods if each.request]
        if len({each.project for each in wanted}) == 1:
            return [each.id or "" for each in sorted(wanted, key=lambda each: -each.priority)]
        with self._gateway.view() as view:
            return in_turn(view.fleet, [PlacementRequest(id=each.id or "", workloads=(each,)) for each in wanted])

    def _bind(self, pod: PendingPod, booking: Booking) -> None:
        # A confirmed workload is a pod that is bound already, which the watch of pending pods has yet to say.
        if booking.state == "pending":
            self._reports.forget(pod.uid)
            unbound = _Unbound(pod, booking.placement or "", time.monotonic())
            if (former := self._unbound.get(pod.uid)) and former.placement == unbound.placement:
                unbound = unbound._replace(since=former.since)
            self._unbound[pod.uid] = unbound
            if booking.placement and is_of_gang(booking.placement):
                self._claims.note_gang(booking.placement, self._members_of)
            self._bindings.start(pod, booking)

    def _members_of(self, placement: str) -> list[str]:
        with self._gateway.view() as view:
            return [each.id for found in view.placements([placement]).values() for each in found.workloads]

    def _note_answer(self, answered: Answered) -> None:
        pod, booking, error = answered
        self._claims.note_answer(booking, error)
        if isinstance(error, VolumesPendingError):
            # Deciding again extends the reservation.
            if (present := self._pods.get(pod.uid)) and present.request:
                self._delayed[pod.uid] = time.monotonic() + _LAST_RETRY_SECONDS
                self._reports.waits(present, error.message, WAITING_FOR_VOLUMES)
                if time.monotonic() > self._unbound[pod.uid].since + _VOLUMES_SECONDS:
                    self._stop_waiting_for_volumes(present.request)
            return
        if not error:
            del self._unbound[pod.uid]
            message = f"Successfully assigned {pod.name} to {booking.workload.host}"
            self._reports.event(pod.document["metadata"], "Normal", "Scheduled", message)
            return
        # After any other failure the pod may be bound, or may be at the next try, so its reservation stays.
        # So does that of a gang's member, since the others need it, unless its volumes rule the node out.
        is_refused = _is_refusal(error) and not (pod.request and pod.request.gang)
        if isinstance(error, NodeUnfitError) or (is_refused and self._is_known_unbound(pod)):
            self._to_withdraw[pod.uid] = self._unbound.pop(pod.uid).placement
        if (present := self._pods.get(pod.uid)) and present.request:
            self._pods[pod.uid] = self._claims.latest(present)
            self._reports.waits(
                present, f"The binding failed, and will be tried again: {error.message}", "SchedulerError"
            )
            self._try_later(pod.uid, error.retry_after_seconds)

    def _stop_waiting_for_volumes(self, overdue: PodRequest) -> None:
        """Frees the node, which the queue gets first. A gang's unbound members go as one, since they start as one."""
        uids = [overdue.uid]
        if overdue.gang_id:
            requests = filter(None, (each.pod.request for each in self._unbound.values()))
            uids = [each.uid for each in requests if each.gang_id == overdue.gang_id and each.uid in self._pods]
        # A member that is under way may be bound at any moment. If it has to wait too, its answer leads here again.
        if not self._bindings.under_way.isdisjoint(uids):
            return
        self._gateway.submit(partial(reserving.release_unbound, uids))
        why = f"Its node was released after {_VOLUMES_SECONDS} s of waiting for volumes. It will be tried again."
        for uid in uids:
            del self._unbound[uid]
            self._claims.forget(uid)
            if (pod := self._pods[uid]).request:
                self._due.pop(uid, None)
                self._reports.waits(pod, why, "SchedulerError")
                self._try_later(uid)

    def _is_known_unbound(self, pod: PendingPod) -> bool:
        """An earlier try may have bound it, and an API server that is starting refuses every role for a moment."""
        try:
            return not self._cluster.call("GET", pod.path)["spec"].get("nodeName")
        except ClusterError:
            return False

    def _try_later(self, uid: str, at_least_seconds: float = 0) -> None:
        tries = self._tries[uid] = self._tries.get(uid, 0) + 1
        seconds = min(_FIRST_RETRY_SECONDS * 2 ** min(tries - 1, 10), _LAST_RETRY_SECONDS)
        self._delayed[uid] = time.monotonic() + max(seconds, min(at_least_seconds, _LAST_RETRY_SECONDS))


def _is_refusal(error: ClusterError) -> bool:
    """A conflict may mean that an earlier try has bound the pod."""
    status = error.status or HTTPStatus.INTERNAL_SERVER_ERROR
    return status < HTTPStatus.INTERNAL_SERVER_ERROR and status not in (
        HTTPStatus.CONFLICT,
        HTTPStatus.TOO_MANY_REQUESTS,
    )
