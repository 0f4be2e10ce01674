"""Brings the books in line with some nodes and their pods, inside one write."""

from collections.abc import Sequence

from msgspec.structs import asdict

from scheduler.kube.mirror import Portion, Problem
from scheduler.kube.names import GROUP, NUMA, SOURCE
from scheduler.kube.nodes import zone_for
from scheduler.kube.pins import exceeds_its_size
from scheduler.kube.pods import BoundPod
from scheduler.kube.seating import Seating
from scheduler.managers.books import Books, removal_of
from scheduler.managers.data import DataManager
from scheduler.model.books import Change, Key
from scheduler.model.inventory import AGENT_SOURCE, Host
from scheduler.model.source import Fields, Keys
from scheduler.store import bookings


class Batch:
    """What is odd about one node or pod becomes a problem, and the others are written all the same."""

    def __init__(self, books: Books, data: DataManager, portions: Sequence[Portion]) -> None:
        self.problems: list[Problem] = []
        self.vacated: set[str] = set()
        self.missing: dict[Key, str] = {}
        """What the ledger has and the cluster's lists lack, with no word of a deletion. Each has its name."""
        self._books = books
        self._data = data
        self._portions = portions
        self._pods = [pod for portion in portions for pod in portion.pods]
        ids = [*(pod.workload.id for pod in self._pods), *(uid for portion in portions for uid in portion.absent)]
        self._known = bookings.by_ids(books.transaction, ids)

    def write(self) -> None:
        changes_before = len(self._books.applied)
        self._remove_pods()
        self._write_nodes()
        self._write_pods()
        made = self._books.applied[changes_before:]
        self.vacated = {each.before.workload.host for each in made if each.collection == "workloads" and each.before}

    def _remove_pods(self) -> None:
        """One that nobody has reported is a reservation, which stays while its pod may still come."""
        gone = {}
        for portion in self._portions:
            for uid, has_ended in portion.absent.items():
                if not (booking := self._known.get(uid)):
                    continue
                if has_ended and booking.workload.source in (SOURCE, None):
                    gone[uid] = booking
                elif booking.workload.source == SOURCE:
                    self.missing["workloads", uid] = booking.workload.name or ""
        self._books.change([removal_of(booking) for booking in gone.values()])

    def _write_nodes(self) -> None:
        fleet, changes_before = self._books.fleet, len(self._books.applied)
        listed: dict[tuple[str, str], Fields] = {}
        gone: Keys = set()
        for name, node, _, _, is_deleted in self._portions:
            before = fleet.hosts.get(name)
            self.problems += (_of_node(name, words) for words in (node.problems if node else ()))
            if is_deleted:
                gone.add(("hosts", name))
            elif not node:
                if before and before.source == SOURCE:
                    self.missing["hosts", name] = name
            elif before and before.source not in (SOURCE, AGENT_SOURCE):
                self.problems.append(
                    _of_node(name, f"a host of this id belongs to {before.source}, and stays as it is")
                )
            elif before != node.host:
                listed["hosts", name] = asdict(node.host)
                if (zone := zone_for(node.host)) and not fleet.zones.get(zone.id):
                    listed["zones", zone.id] = asdict(zone)
        for key in sorted(self._data.sync(self._books, SOURCE, listed, gone).lingering if listed or gone else ()):
            words = (
                "it is deleted, and stays" if key in gone else "it no longer offers devices that are in use; they stay"
            )
            self.problems.append(_of_node(key[1], f"{words}, closed, until the workloads leave"))
        if any(change.before for change in self._books.applied[changes_before:]):
            self._remove_empty_zones()

    def _remove_empty_zones(self) -> None:
        fleet = self._books.fleet
        used = {zone for zones in fleet.hosts.facet(_zones_of).values for zone in zones}
        used.update(quota.zone for quota in fleet.quotas)
        empty = [zone for zone in fleet.zones if zone.source == SOURCE and zone.id not in used]
        self._books.change([Change("zones", zone.id, zone, None) for zone in empty])

    def _write_pods(self) -> None:
        seating, listed = Seating(self._books.fleet), {}
        # Those that know their devices go first, so that no guess takes one of theirs.
        for pod in sorted(self._pods, key=lambda pod: not pod.told_devices):
            workload = pod.workload
            fields, problems = self._report(pod, seating)
            if fields:
                listed["workloads", workload.id] = fields
            for words in (*pod.problems, *problems):
                self.problems.append(Problem(workload.host, workload.id, f"pod {workload.name}: {words}"))
        if listed:
            self._data.sync(self._books, SOURCE, listed, set())

    def _report(self, pod: BoundPod, seating: Seating) -> tuple[Fields | None, list[str]]:
        """Every field, so that nothing remains of what a reservation added, such as its one allowed host."""
        fleet, workload, known = self._books.fleet, pod.workload, self._known.get(pod.workload.id)
        if known and known.workload.source not in (SOURCE, None):
            return None, [f"a workload of its id belongs to {known.workload.source}, and stays as it is"]
        if not fleet.hosts.get(workload.host):
            return None, [f"there is no node {workload.host}, so it is not counted"]
        devices, problems = seating.seat(pod, known)
        fields = asdict(workload) | {"devices": devices}
        # One that has shrunk in place still holds what it was given.
        if workload.numa and exceeds_its_size(workload) and not (known and known.workload.numa == workload.numa):
            problems.append(f"{NUMA}: names more than the pod asks for; it is counted as unpinned")
            fields["numa"] = ()
        if undefined := [id for id in workload.groups if not fleet.groups.get(id)]:
            problems += (f"{GROUP}: there is no group {id!r}" for id in undefined)
            fields["groups"] = tuple(id for id in workload.groups if id not in undefined)
            fields["unmodelled"] = (*workload.unmodelled, *(f"undefined group {id}" for id in undefined))
        return fields, problems


def _of_node(name: str, words: str) -> Problem:
    return Problem(name, None, f"node {name}: {words}")


def _zones_of(host: Host) -> tuple[str | None, str | None]:
    """Where an operator has set another, the node's own is needed again once that is reset."""
    return host.zone, host.overridden.get("zone")
