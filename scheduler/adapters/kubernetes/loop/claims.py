"""Pending pods' volume claims: what they ask of a node, and getting them their volumes before the pod is bound."""

import copy
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple
from urllib.parse import quote

from msgspec.structs import replace

from scheduler.adapters.kubernetes import names
from scheduler.adapters.kubernetes.client.connection import ClusterError, Connection, Document
from scheduler.adapters.kubernetes.client.watcher import WatchEvent
from scheduler.adapters.kubernetes.loop.pending import PendingPod, checkable
from scheduler.adapters.kubernetes.source.volumes import Volumes
from scheduler.adapters.kubernetes.translation.storage_objects import Claim, Volume
from scheduler.adapters.kubernetes.translation.volume_reach import reaches
from scheduler.adapters.kubernetes.translation.volumes import (
    ClaimError,
    FirstConsumer,
    UnseenVolumeError,
    pending_with_volumes,
)
from scheduler.model.placement.booking import Booking
from scheduler.model.placement.parts import HostPreference
from scheduler.model.values import limits

_BOUND_BY_CONTROLLER = "pv.kubernetes.io/bound-by-controller"


class VolumesPendingError(ClusterError):
    """The pod keeps its reservation, and is bound once its claims are."""


class NodeUnfitError(ClusterError):
    """The pod's volumes rule its node out, so the reservation is released and the pod is decided again."""


class _Write(NamedTuple):
    claim: Claim
    volume: Volume | None
    """None to have one provisioned."""


@dataclass
class _Claimant:
    pod: PendingPod
    """As the watch gave it, without its volumes."""
    asked_in: str | None = None
    """The placement that it had when its volumes were last asked for."""
    failed_nodes: dict[str, None] = field(default_factory=dict)


class Claims:
    """`prepare` runs on the threads that bind, and the rest on the loop's. The lock of `Volumes` covers both."""

    def __init__(self, cluster: Connection, volumes: Volumes) -> None:
        self._cluster, self._volumes, self._storage = cluster, volumes, volumes.storage
        self._claimants: dict[str, _Claimant] = {}
        """The pending pods that have claims."""
        self._resolved_version = -1
        self._unready: dict[str | None, list[str]] = {}
        """For the placement of each gang that is starting, the members whose claims may not be bound yet."""
        self._awaiting: dict[str, Booking] = {}
        """The pods that hold a node while they wait for volumes: their own, or their gang's."""
        self._checked: set[str] = set()
        """Those of them that still had to wait at `_checked_version` of the storage."""
        self._checked_version = -1

    def with_attachments(self, event: WatchEvent[PendingPod]) -> WatchEvent[PendingPod]:
        """Adds their volumes to the pods. After a change to the cluster's storage, it has every pod with claims."""
        having = {uid: pod for uid, pod in event.present.items() if pod.claims}
        claimants = self._claimants
        if not (having or claimants):
            return event
        with self._volumes.lock:
            touched = claimants.keys() if event.is_whole else claimants.keys() & {*event.ended, *event.present}
            for uid in touched - having.keys():
                del claimants[uid]
                # Its gang may have waited only for this pod's volumes.
                self._checked.clear()
            for uid, pod in having.items():
                claimants.setdefault(uid, _Claimant(pod)).pod = pod
            due = having if self._resolved_version == self._volumes.version else claimants
            self._resolved_version = self._volumes.version
            resolved = {uid: self._resolved(claimants[uid]) for uid in due}
        return WatchEvent(event.present | resolved, event.ended, event.is_whole)

    def latest(self, pod: PendingPod) -> PendingPod:
        """The pod, now avoiding the node that just failed it. An obstacle is left for the next event to report."""
        if not (claimant := self._claimants.get(pod.uid)):
            return pod
        with self._volumes.lock:
            resolved = self._resolved(claimant)
        return resolved if resolved.request else pod

    def note_gang(self, placement: str, members_of: Callable[[str], Iterable[str]]) -> None:
        """No member is bound until all have their volumes, because there may not be enough for all."""
        if self._claimants and placement not in self._unready:
            members = list(members_of(placement))
            with self._volumes.lock:
                self._unready = {id: each for id, each in self._unready.items() if self._lacks_volumes(id)}
                self._unready[placement] = members

    def note_answer(self, booking: Booking, error: ClusterError | None) -> None:
        self.forget(booking.id)
        if isinstance(error, VolumesPendingError):
            self._awaiting[booking.id] = booking

    def forget(self, uid: str) -> None:
        self._awaiting.pop(uid, None)
        self._checked.discard(uid)

    def take_settled(self) -> list[str]:
        """The pods that wait no longer, because their claims are bound or never will be."""
        if not self._awaiting:
            return []
        if self._checked_version != self._volumes.version:
            self._checked, self._checked_version = set(), self._volumes.version
        settled = [uid for uid, each in self._awaiting.items() if uid not in self._checked and not self._waits(each)]
        for uid in settled:
            del self._awaiting[uid]
        self._checked = set(self._awaiting)
        return settled

    def prepare(self, pod: PendingPod, booking: Booking) -> None:
        """Returns only if every claim is bound to a volume that the node reaches. Raises `ClusterError` otherwise."""
        if pod.claims:
            self._prepare_own(pod, booking)
        if booking.placement in self._unready:
            with self._volumes.lock:
                if self._lacks_volumes(booking.placement):
                    raise VolumesPendingError("Waiting until the other members of its gang have their volumes")

    def _lacks_volumes(self, placement: str | None) -> bool:
        members = self._unready.get(placement, [])
        while members and not self._is_unready(members[-1]):
            members.pop()
        return bool(members)

    def _is_unready(self, uid: str) -> bool:
        try:
            claims = self._storage.usable_claims(each.pod.claims, uid) if (each := self._claimants.get(uid)) else ()
        except ClaimError:
            return True
        return not all(claim.is_bound for claim in claims)

    def _prepare_own(self, pod: PendingPod, booking: Booking) -> None:
        node = booking.workload.host
        with self._volumes.lock:
            unbound, writes = self._remaining(pod, node)
            claimant = self._claimants.get(pod.uid) or _Claimant(pod)
            # A provisioner that fails takes the request off the claim, so there is something to write again.
            if writes and claimant.asked_in == booking.placement:
                claimant.failed_nodes[node] = None
                raise NodeUnfitError(f"no volume could be provided on {node} for {writes[0].claim.id}")
            # The cache shows the writes at once, so that no other pod is given the same volume meanwhile.
            assumed = [self._assume(each, node) for each in writes]
        for done, write in enumerate(writes):
            try:
                self._cluster.call("PATCH", *_patch_for(write, node))
            except ClusterError:
                self._take_back(writes[done:], assumed[done:])
                raise
        if unbound:
            claimant.asked_in = booking.placement
            raise VolumesPendingError(f"Waiting on {node} for the volumes of {', '.join(each.id for each in unbound)}")

    def _resolved(self, claimant: _Claimant) -> PendingPod:
        pod = claimant.pod
        assert pod.request
        if kinds := ", ".join(self._volumes.unreadable):
            return pod._replace(
                request=None, obstacle=f"Its volumes cannot be checked: let the scheduler list {kinds}."
            )
        try:
            claims = self._storage.usable_claims(pod.claims, pod.uid)
        except ClaimError as error:
            return pod._replace(request=None, obstacle=str(error))
        request = copy.copy(pod.request)
        request.workload = workload = pending_with_volumes(request.workload, claims, self._storage)
        # Only a preference, because the provisioner's failure may pass, and no other node may suit.
        if failed := tuple(claimant.failed_nodes):
            elsewhere = HostPreference(exclude_hosts=failed, weight=limits.PREFERENCE_WEIGHT)
            request.workload = replace(workload, prefer_hosts=(*workload.prefer_hosts, elsewhere))
        return checkable(pod._replace(request=request))

    def _waits(self, booking: Booking) -> bool:
        """Whether the pod has asked for volumes that have yet to come or, if it has its own, another member has."""
        with self._volumes.lock:
            if not self._is_unready(booking.id):
                return self._lacks_volumes(booking.placement)
            try:
                unbound, writes = self._remaining(self._claimants[booking.id].pod, booking.workload.host)
            except ClusterError as error:
                return isinstance(error, VolumesPendingError)
        return bool(unbound and not writes)

    def _remaining(self, pod: PendingPod, node: str) -> tuple[list[Claim], list[_Write]]:
        """The claims that are not bound, and what has yet to be written for them."""
        storage = self._storage
        try:
            claims = storage.usable_claims(pod.claims, pod.uid)
        except UnseenVolumeError as error:
            raise VolumesPendingError(str(error)) from None
        except ClaimError as error:
            raise NodeUnfitError(str(error)) from None
        for claim in claims:
            if claim.is_bound and not reaches(
                storage.volumes[claim.volume].reach_in_zone, storage.node_labels.get(node, {})
            ):
                raise NodeUnfitError(f"{node} cannot reach the volume of {claim.id}")
        unbound = [claim for claim in claims if not claim.is_bound]
        # A volume that is being made uses up the capacity that the driver publishes, so that is not checked again.
        unasked = [claim for claim in unbound if claim.selected_node != node]
        if (chosen := FirstConsumer(storage, unasked).choice_on(node)) is None:
            raise NodeUnfitError(f"{node} can no longer get volumes for {', '.join(each.id for each in unasked)}")
        writes = (_Write(claim, chosen[claim.id]) for claim in unasked)
        return unbound, [each for each in writes if not (each.volume and each.volume.claim_uid)]

    def _assume(self, write: _Write, node: str) -> Claim | Volume:
        """The watch's next word of the object replaces what is assumed."""
        claim, volume = write
        self._volumes.note_change()
        if volume:
            self._storage.volumes[volume.id] = volume._replace(claim=claim.id, claim_uid=claim.uid)
            return self._storage.volumes[volume.id]
        self._storage.claims[claim.id] = claim._replace(selected_node=node)
        return self._storage.claims[claim.id]

    def _take_back(self, writes: list[_Write], assumed: list[Claim | Volume]) -> None:
        with self._volumes.lock:
            self._volumes.note_change()
            for (claim, volume), ours in zip(writes, assumed, strict=True):
                if volume and self._storage.volumes.get(volume.id) is ours:
                    self._storage.volumes[volume.id] = volume
                elif self._storage.claims.get(claim.id) is ours:
                    self._storage.claims[claim.id] = claim


def _patch_for(write: _Write, node: str) -> tuple[str, Document]:
    """It names the version that the choice was made on, so that it never overwrites another scheduler's."""
    claim, volume = write
    namespace, name = claim.id.split("/")
    if not volume:
        metadata = {"resourceVersion": claim.version, "annotations": {names.SELECTED_NODE: node}}
        return f"/api/v1/namespaces/{namespace}/persistentvolumeclaims/{quote(name, safe='')}", {"metadata": metadata}
    subject = {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "namespace": namespace, "name": name}
    annotations = {} if volume.claim else {_BOUND_BY_CONTROLLER: "yes"}
    return f"/api/v1/persistentvolumes/{quote(volume.id, safe='')}", {
        "metadata": {"resourceVersion": volume.version, "annotations": annotations},
        "spec": {"claimRef": subject | {"uid": claim.uid}},
    }
