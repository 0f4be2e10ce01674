"""A pod as a request to the engine."""

from collections.abc import Container, Mapping, Sequence
from itertools import count

from msgspec.structs import replace

from scheduler.adapters.kubernetes import names
from scheduler.adapters.kubernetes.client.connection import Document
from scheduler.adapters.kubernetes.scheduling import assumed_pods, takeover
from scheduler.adapters.kubernetes.scheduling.booked_shares import placement_id
from scheduler.adapters.kubernetes.translation.evictions import controller_of
from scheduler.adapters.kubernetes.translation.extended_resources import slice_label_of
from scheduler.adapters.kubernetes.translation.gangs import gang_id_of, gang_of
from scheduler.adapters.kubernetes.translation.objects import Pod, decode
from scheduler.adapters.kubernetes.translation.pods import request_of
from scheduler.engine.explain.reasons import first_failures
from scheduler.engine.fleet import Fleet
from scheduler.engine.policies import weights_of
from scheduler.engine.search.ranking import Ranking, ranking_of
from scheduler.engine.search.shaping import shape_of_new
from scheduler.managers.commands import Preview, Reserving, State
from scheduler.managers.gateway import Gateway
from scheduler.managers.replacements import is_left_to_replacement
from scheduler.model.errors import InvalidError
from scheduler.model.history import HistoryEntry
from scheduler.model.placement.booking import Booking, expiry_of, removal_of
from scheduler.model.placement.decision import Weights
from scheduler.model.placement.request import PlacementRequest, WorkloadRequest
from scheduler.model.placement.workload import Constraints, Requested, Workload, fields_of
from scheduler.queueing.holds import veto_for

# Long enough for the watch to show a bound pod, across a restart of either side.
TTL_SECONDS = 300


class PodRequest:
    def __init__(self, pod: Document, policies: Mapping[str, Weights], default_policy: str, own_name: str) -> None:
        """`own_name` is the `schedulerName` that our own loop serves, or empty."""
        self.workload = request_of(pod)
        self.is_ours = bool(own_name) and pod["spec"].get("schedulerName") == own_name
        if self.is_ours and self.workload.devices:
            # A device from a ResourceSlice has to be allocated through a claim, which only kube-scheduler does.
            unusable = dict.fromkeys(map(slice_label_of, self.workload.devices), ())
            self.workload = replace(self.workload, exclude_labels=unusable)
        self.preempts = self.is_ours and pod["spec"].get("preemptionPolicy") != "Never"
        self.uid = self.workload.id or ""
        self.controller = controller_of(decoded := decode(pod, Pod))
        self.gang, self.gang_id = gang_of(decoded.metadata), gang_id_of(self.workload)
        self.policy = (pod["metadata"].get("annotations") or {}).get(names.POLICY, default_policy)
        try:
            self.weights = weights_of(str(self.policy), policies)
        except InvalidError as error:
            raise InvalidError({names.POLICY: error.errors["policy"]}) from None

    def booking(self, state: State) -> Booking | None:
        """A pod that is still to be bound has one if an earlier bind was cut short."""
        return state.workloads([self.uid]).get(self.uid)

    def moves_of_siblings(self, state: State, nodes: Container[str] = ()) -> list[Booking]:
        """The reserved moves that the pod could complete, best first. It has none once it has its own reservation."""
        reserved = state.reserved_for_replacements() if self.controller else []
        return takeover.meant_for(reserved, self._unplaced(), nodes) if reserved and not self.booking(state) else []

    def inheritance(self, state: State, nodes: Container[str] = ()) -> Booking | None:
        """The reserved move of an evicted pod that this one replaces, unless other replacements are steered there."""
        moves = list(filter(is_left_to_replacement, self.moves_of_siblings(state, nodes)))
        for node in assumed_pods.nodes_of_siblings(state, self._unplaced()) if moves else ():
            if claimed := [each for each in moves if takeover.node_of(each) == node]:
                moves.remove(claimed[-1])
        return moves[0] if moves else None

    def reserve(self, edit: Reserving, node: str, nodes: tuple[str, ...] | None) -> HistoryEntry:
        """Reserves the pod on `node`, chosen among `nodes`, and ends the move of the pod that it replaces."""
        move = next(filter(is_left_to_replacement, self.moves_of_siblings(edit, [node])), None)
        if move and takeover.node_of(move) != node:
            move = self.inheritance(edit)
        if not move:
            return edit.reserve(self.request(edit, nodes))
        request = self.request(edit, (node,))
        edit.fleet.apply([freeing := expiry_of(move)])
        try:
            fits = edit.would_fit(request)
        finally:
            edit.fleet.apply([freeing.reversed()])
        if fits:
            edit.note_replaced(move, node)
        return edit.reserve(request)

    def fleet_and_reserved_node(self, view: Preview, nodes: Container[str]) -> tuple[Fleet, str | None]:
        """As `fleet_without_pod`, and without the reservation that the pod would take over. Gives its node."""
        if move := self.inheritance(view, nodes):
            view.fleet.apply([expiry_of(move)])
        return self.fleet_without_pod(view), takeover.node_of(move) if move else None

    def fleet_without_pod(self, view: Preview) -> Fleet:
        """Takes the pod's own reservation off the view's fleet, so that the pod does not compete with itself."""
        if booking := self.booking(view):
            view.fleet.apply([removal_of(booking)])
        return view.fleet

    def ranking(self, fleet: Fleet) -> Ranking:
        return ranking_of(fleet, shape_of_new(fleet, self.workload_for(fleet)), self.weights)

    def failures(self, ranking: Ranking, rows: Sequence[int]) -> dict[int, tuple[str, bool]]:
        return first_failures(ranking, rows, veto_for(ranking.fleet, self.workload_for(ranking.fleet)))

    def request(self, state: State, nodes: tuple[str, ...] | None) -> PlacementRequest:
        """The id is the pod's UID, with a number added if an earlier placement has it. `nodes` of None means all."""
        workload = self.workload_for(state.fleet)
        return PlacementRequest(
            id=unused_placement_id(state, self.uid),
            workloads=(replace(workload, hosts=nodes) if nodes else workload,),
            policy=self.policy,
            ttl_seconds=TTL_SECONDS,
            preempt=self.preempts,
            victims_from=names.SOURCE if self.is_ours else None,
            release=(self.uid,) if self.booking(state) else (),
        )

    def record_dry_run(self, gateway: Gateway, arrived: float, nodes: Sequence[str] = ()) -> HistoryEntry:
        """On those of `nodes` that the inventory has, or without any on all."""
        with gateway.view() as view:
            known = tuple(node for node in nodes if node in view.fleet.hosts.row_of)
            request = self.request(view, known if len(known) < len(view.fleet.hosts) else None)
            problem = view.prepare(replace(request, dry_run=True))
        return gateway.dry_run(problem, arrived)

    def _unplaced(self) -> Workload:
        requested = Requested(devices=self.workload.devices) if self.workload.devices else None
        asked = fields_of(self.workload, Constraints)
        return Workload(**asked, id=self.uid, host="", requested=requested, controller=self.controller)

    def workload_for(self, fleet: Fleet) -> WorkloadRequest:
        for id in self.workload.groups:
            if not fleet.groups.get(id):
                raise InvalidError({names.GROUP: f"there is no group {id!r}"})
        workload = self.workload
        if not self.is_ours and any(term.policy == "together" and not term.weight for term in workload.affinity):
            # kube-scheduler has checked this, and it counts the pods that it has yet to bind, which the ledger lacks.
            workload = replace(workload, ignore_rules=(*workload.ignore_rules, "affinity"))
        if not self.is_ours and any(not term.weight for term in workload.spread):
            workload = replace(workload, ignore_rules=(*workload.ignore_rules, "spread"))
        if not self.workload.ignore_rules:
            return workload
        # A pod can tolerate the node's own cordon, but not a cordon that an operator has set in the service.
        return replace(workload, exclude_hosts=fleet.derived(cordoned))


def unused_placement_id(state: State, stem: str) -> str:
    ids = (placement_id(stem, number) for number in count(1))
    return next(id for id in ids if not state.placements([id]))


def cordoned(fleet: Fleet) -> tuple[str, ...]:
    ours = (host for host in fleet.hosts if host.source != names.SOURCE or "enabled" in host.overridden)
    return tuple(host.id for host in ours if not host.enabled)
