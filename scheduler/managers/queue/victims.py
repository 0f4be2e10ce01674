"""Names the victims of requests that wait, and of capacity reservations that others overrun. The caller evicts them."""

from collections.abc import Iterator
from functools import partial

from msgspec.structs import replace

from scheduler.engine.fleet import Fleet
from scheduler.ledger.snapshot import Snapshot
from scheduler.ledger.unit_of_work import UnitOfWork
from scheduler.ledger.writer import Writer
from scheduler.managers.planner import Planner
from scheduler.managers.queue.restored import paused
from scheduler.model.errors import InvalidError
from scheduler.model.event import Notice, some_of
from scheduler.model.placement.booking import Change
from scheduler.model.placement.request import PlacementRequest
from scheduler.model.plan import Eviction, Preemption
from scheduler.model.record import Record
from scheduler.queueing.holds import reserved
from scheduler.queueing.order import order_of
from scheduler.queueing.reclaim import is_owed_room
from scheduler.queueing.shares import share_of
from scheduler.store.database import Database
from scheduler.store.queries import bookings, key_value
from scheduler.store.transaction import Transaction, read

FIRST_IN_QUEUE = 16
"""Victims are sought for this many requests from the front of the queue, and for the head of each line."""

_KEY = "victims"
_SEEK_AGAIN_MS = 60_000


class Named(Record, frozen=True, kw_only=True):
    victims: tuple[str, ...]
    message: str
    at_ms: int
    basis: tuple[str, ...] = ()


class _AllNamed(Record, frozen=True, kw_only=True):
    by_request: dict[str, Named] = {}  # noqa: RUF012


def named_victims(transaction: Transaction) -> dict[str, Named]:
    return key_value.get(transaction, _KEY, _AllNamed()).by_request


class Victims:
    def __init__(self, database: Database, snapshot: Snapshot, writer: Writer, planner: Planner) -> None:
        self._database, self._snapshot, self._writer, self._planner = database, snapshot, writer, planner

    def for_refused(self, request: PlacementRequest) -> Eviction | None:
        """None unless it asks for victims, or is owed capacity. Only those that it is owed are announced."""
        is_owed = self._snapshot.has_claims and is_owed_room(self._snapshot.copy(), request)
        if not (is_owed or request.preempt):
            return None
        eviction = self.seek(request)
        if is_owed and eviction.victims and not request.dry_run:
            self._writer.run(partial(_announce, request, eviction))
        return eviction

    def for_queued(self, request: PlacementRequest) -> None:
        if request.preempt or self._snapshot.has_claims:
            self.sweep(only=request.id)

    def sweep(self, only: str | None = None) -> None:
        """Victims are sought again when those that were named have gone, when their basis changes, and each minute."""
        if not (self._snapshot.has_queue or self._snapshot.has_claims):
            return
        with self._snapshot.view() as (transaction, fleet):
            pauses = paused(transaction, fleet)
        claimants = {each.id: each for each in _claimants(fleet) if only in (None, each.id) and each.id not in pauses}
        with read(self._database) as transaction:
            named = named_victims(transaction)
            due = [
                each for id, each in claimants.items() if id not in named or _is_stale(transaction, fleet, named[id])
            ]
        for request in due:
            try:
                before = named[request.id].victims if request.id in named else ()
                self._writer.run(partial(_keep, request, self.seek(request, before)))
            except InvalidError:
                # It names something that has gone, so the next round takes it out of the queue.
                continue

    def nominate(self, request: PlacementRequest, eviction: Eviction | None) -> bool:
        """Keeps the eviction's hosts for the request, or with None frees them. Returns whether it still waits."""
        return self._writer.run(partial(_nominate, request, eviction))

    def seek(
        self, request: PlacementRequest, named_before: tuple[str, ...] = (), spared: tuple[str, ...] = ()
    ) -> Eviction:
        eviction = self._planner.plan(
            Preemption(request=request, by_priority=request.preempt, named_before=named_before, spared=spared)
        )
        assert isinstance(eviction, Eviction)
        return eviction


def _claimants(fleet: Fleet) -> Iterator[PlacementRequest]:
    first = [fleet.queue[row] for row in order_of(fleet).rows[:FIRST_IN_QUEUE].tolist()]
    for queued in (*first, *filter(None, map(fleet.queue.get, fleet.set_asides.ids))):
        if not queued.request.victims_from and (queued.request.preempt or is_owed_room(fleet, queued.request)):
            yield queued.request
    for hold in reserved(fleet) if fleet.endings.count_until(fleet.now_ms) else ():
        if hold.starts_at_ms <= fleet.now_ms and (rest := hold.request(fleet)).workloads:
            yield replace(rest, capacity_reservation=hold.holder.id)


def _basis_of(fleet: Fleet) -> tuple[str, ...]:
    """The heads, to which the victims' capacity might go first, and the projects that borrow."""
    borrowers = (
        each.project or "" for each in fleet.quotas if each.guaranteed and share_of(fleet, each.project).borrowed
    )
    return (*fleet.set_asides.ids, *borrowers)


def _is_stale(transaction: Transaction, fleet: Fleet, named: Named) -> bool:
    have_gone = named.victims and not bookings.by_ids(transaction, named.victims)
    return (
        bool(have_gone) or named.basis != _basis_of(fleet) or not 0 <= transaction.now_ms - named.at_ms < _SEEK_AGAIN_MS
    )


def _keep(request: PlacementRequest, eviction: Eviction, uow: UnitOfWork) -> None:
    now_ms, named = uow.transaction.now_ms, named_victims(uow.transaction)
    if not (_is_reservation(request) or uow.fleet.queue.get(request.id)):
        return
    if eviction.victims and (request.id not in named or named[request.id].victims != eviction.victims):
        _announce(request, eviction, uow)
    # What is no longer renewed belongs to a request that has left the queue, or its front.
    kept = {
        id: each for id, each in named.items() if now_ms - each.at_ms < 2 * _SEEK_AGAIN_MS or uow.fleet.queue.get(id)
    }
    kept[request.id] = Named(
        victims=eviction.victims, message=eviction.message, at_ms=now_ms, basis=_basis_of(uow.fleet)
    )
    key_value.put(uow.transaction, _KEY, _AllNamed(by_request=kept))


def _nominate(request: PlacementRequest, eviction: Eviction | None, uow: UnitOfWork) -> bool:
    if not (queued := uow.fleet.queue.get(request.id)):
        return False
    uow.transaction.cause = "queue"
    if (nominee := replace(queued, nominated=eviction.hosts if eviction else {})) != queued:
        uow.change([Change("queue", queued.id, queued, nominee)])
    if eviction and eviction.victims:
        _announce(request, eviction, uow)
    return True


def _is_reservation(request: PlacementRequest) -> bool:
    return "/" in request.id


def _announce(request: PlacementRequest, eviction: Eviction, uow: UnitOfWork) -> None:
    victims = [each.workload for each in bookings.by_ids(uow.transaction, eviction.victims).values()]
    notice = Notice(
        kind="placement.victims_named",
        id=request.id,
        message=f"{some_of(eviction.victims)}. {eviction.message}",
        workloads=eviction.victims,
        hosts=sorted({each.host for each in victims}),
        projects=sorted(filter(None, {request.project, *(each.project for each in victims)})),
    )
    if _is_reservation(request):
        notice = replace(notice, kind="capacity_reservation.overrun", id=request.capacity_reservation or "")
    uow.transaction.cause = "queue"
    uow.announce(notice)
