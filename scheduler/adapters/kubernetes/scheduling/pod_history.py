"""Finds the decision about a pod by its namespace and name."""

import re
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass

from scheduler.adapters.kubernetes.client.connection import ClusterError, Connection, Document, pod_path
from scheduler.adapters.kubernetes.scheduling.binding import REFUSAL
from scheduler.adapters.kubernetes.scheduling.pod_request import PodRequest
from scheduler.api import views
from scheduler.managers.gateway import Gateway
from scheduler.managers.history import HistoryManager
from scheduler.managers.queue.manager import QueueManager
from scheduler.model.errors import NotFoundError
from scheduler.model.history import HistoryEntry, HistoryFilter
from scheduler.model.page import Window
from scheduler.model.placement.request import PlacementRequest
from scheduler.queueing.standing import tell_standing


@dataclass(frozen=True)
class Explainer:
    _gateway: Gateway
    _history: HistoryManager
    _queue: QueueManager
    _cluster: Connection | None
    _pod_request_of: Callable[[Document], PodRequest]

    def explain(self, namespace: str, name: str) -> views.Document:
        """A pending pod that is not queued gets a new dry run, since history may have nothing about it."""
        pod, title = self._pod(namespace, name), f"{namespace}/{name}"
        if pod and not pod["spec"].get("nodeName"):
            return self._standing(pod) or self._try(pod, title)
        wanted = HistoryFilter(workload=pod["metadata"]["uid"], dry_run=False) if pod else HistoryFilter(name=title)
        if entries := self._history.list_entries(wanted, Window(limit=1)).items:
            document = self._document(entries[0])
            return document | {"explanation": [*self._refusal_of(document["id"]), *document["explanation"]]}
        raise NotFoundError("record that this service bound the pod" if pod else "decision about the pod", title)

    def _document(self, entry: HistoryEntry) -> views.Document:
        return views.history_entry(entry, self._history.names(entry), self._history.fate_of(entry))

    def _pod(self, namespace: str, name: str) -> Document | None:
        """History outlasts the pod, and an outage of the cluster."""
        try:
            return self._cluster.call("GET", pod_path(namespace, name)) if self._cluster else None
        except ClusterError:
            return None

    def _refusal_of(self, id: str) -> list[str]:
        with self._gateway.view(with_overdue=True) as view:
            placement = view.placements([id]).get(id)
        if not placement or REFUSAL not in placement.note:
            return []
        return [f"The API server refused this binding, and the room was released: {placement.note[REFUSAL]}", ""]

    def _standing(self, pod: Document) -> views.Document | None:
        """None unless the pod is in the queue, alone or with its gang."""
        wanted = HistoryFilter(workload=pod["metadata"]["uid"], dry_run=False)
        entry = next(iter(self._history.list_entries(wanted, Window(limit=1)).items), None)
        if not entry or not (waiting := self._queue.waiting([entry.request.id]).get(entry.request.id)):
            return None
        with self._gateway.view() as view:
            queued = filter(None, map(view.fleet.queue.get, (entry.request.id, *waiting.standing.ahead)))
            names = _names_in(each.request for each in queued)
        document = self._document(entry)
        standing = [_with_names(line, names) for line in tell_standing(waiting.standing)]
        return document | {"explanation": [*standing, "", "When it came:", *document["explanation"]]}

    def _try(self, pod: Document, title: str) -> views.Document:
        arrived, pod_request = time.perf_counter(), self._pod_request_of(pod)
        entry = pod_request.record_dry_run(self._gateway, arrived)
        document = self._document(entry)
        unmodelled = ", ".join(pod_request.workload.unmodelled)
        # The loop checks volumes, but only the process that follows the cluster knows them.
        speaker, checker = ("Its condition", "dry run") if pod_request.is_ours else ("kube-scheduler", "service")
        unchecked = f", but for its {unmodelled}, which this {checker} does not check" if unmodelled else ""
        status = [f"{title} is not bound yet.", *(f"{speaker} says: {each}" for each in _why_it_waits(pod))]
        opening = [*status, f"This is how it would fare now{unchecked}.", ""]
        return document | {"explanation": [*opening, *document["explanation"]]}


def _why_it_waits(pod: Document) -> Iterator[str]:
    for condition in pod.get("status", {}).get("conditions", ()):
        if condition["type"] == "PodScheduled" and condition.get("message"):
            yield condition["message"]


def _names_in(requests: Iterable[PlacementRequest]) -> dict[str, str]:
    return {each.id: each.name for request in requests for each in request.workloads if each.id and each.name}


def _with_names(line: str, names: Mapping[str, str]) -> str:
    return re.sub(r"[\w-]+", lambda word: names.get(word[0], word[0]), line)
