"""Binds a pod: reserves in the ledger, binds through the API server, and releases if that refuses."""

import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from msgspec.structs import replace

from scheduler.engine.effort import TrialOverError, counting
from scheduler.engine.selection import select
from scheduler.engine.words import nearest_miss, refusal_message
from scheduler.kube import intents, names
from scheduler.kube.asking import Ask
from scheduler.kube.connection import ClusterError, Connection, Document, pod_path
from scheduler.kube.pins import annotation_of
from scheduler.managers.books import Books, removal_of
from scheduler.managers.decider import Decider, trial
from scheduler.managers.scheduler import SchedulerManager
from scheduler.managers.status import find_placement
from scheduler.managers.waiting import even_if_abandoned
from scheduler.model.errors import ConflictError
from scheduler.model.history import HistoryEntry
from scheduler.store import placements

REFUSAL = "binding_refused"
"""In a placement's note, what the API server said."""


class Binder:
    def __init__(self, manager: SchedulerManager, cluster: Connection, ask_of: Callable[[Document], Ask]) -> None:
        self._manager = manager
        self._cluster = cluster
        self._ask_of = ask_of

    def bind(self, namespace: str, name: str, uid: str, node: str) -> None:
        """Repeating it changes nothing."""
        arrived, path = time.perf_counter(), pod_path(namespace, name)
        # The call does not carry the pod, and may come before our watch has seen it.
        pod = self._cluster.call("GET", path)
        if pod["metadata"]["uid"] != uid:
            raise ConflictError("id_conflict", f"{namespace}/{name} has been replaced by another pod of that name")
        if bound_to := pod["spec"].get("nodeName"):
            if bound_to != node:
                raise ConflictError("id_conflict", f"{namespace}/{name} is bound to {bound_to} already")
            return
        ask = self._ask_of(pod)
        entry = self._manager.tasks.run(partial(self._reserve, ask, node), arrived)
        if refusal := entry.decision.refusal:
            if refusal.search_exhausted:
                raise ConflictError("no_capacity", refusal_message(entry.request, refusal))
            raise ConflictError("no_capacity", f"the node cannot take the pod. {nearest_miss(refusal.near_misses[0])}")
        [given] = entry.decision.workloads
        told = {
            names.DEVICES: ",".join(dict.fromkeys(use.id for use in given.devices)),
            names.NUMA: annotation_of(given.numa),
        }
        # A pod that was made from another's manifest may come with that one's.
        annotations = {key: text for key, text in told.items() if text or key in pod["metadata"].get("annotations", {})}
        # The API server copies a binding's annotations to the pod.
        metadata = {"name": name, "uid": uid, "annotations": annotations}
        try:
            self._cluster.call("POST", f"{path}/binding", {"metadata": metadata, "target": {"name": node}})
        except ClusterError as error:
            # Otherwise the pod may be bound all the same. The watch, the next try or the time-out will settle that.
            if error.status and error.status < 500:
                with even_if_abandoned():
                    self._manager.writer.run(partial(_release, ask, entry.request.id, error.message))
            raise

    def _reserve(self, ask: Ask, node: str, books: Books, decider: Decider) -> HistoryEntry:
        transaction, fleet = books.transaction, books.fleet
        if (row := fleet.hosts.find(node)) is None:
            raise ConflictError("no_capacity", f"{node} is not in the inventory")
        if (earlier := ask.booking(transaction)) and earlier.state == "confirmed":
            raise ConflictError("id_conflict", f"{ask.workload.name} runs on {earlier.workload.host} already")
        # Where the engine would choose this node of all, history can show the rivals that it beat.
        is_best = False
        with suppress(TrialOverError), counting(trial()):
            is_best = not earlier and select(ask.ranking(fleet)).row == row
        request = ask.request(transaction, fleet, None if is_best else (node,))
        entry = decider.decide(books, request)
        self._manager.tasks.conclude(books, entry, fingerprint="", note={})
        intents.drop(transaction, ask.uid)
        return entry


def _release(ask: Ask, placement: str, refusal: str, books: Books) -> None:
    """Unless another try has replaced the reservation, or has bound the pod."""
    if (booking := ask.booking(books.transaction)) and booking.pending_placement == placement:
        books.change([removal_of(booking)])
        placements.replace(
            books.transaction, [replace(find_placement(books.transaction, placement), note={REFUSAL: refusal})]
        )
