"""Reads and writes inventory."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

from msgspec.structs import replace

from scheduler.engine.views.usage import ItemUsage
from scheduler.inventory.agent_fields import keeping_attachment
from scheduler.inventory.capacity_reservations import check_promises, usages
from scheduler.inventory.follower import Follower
from scheduler.inventory.large_documents import (
    needs_steps,
    unlisted_ids,
    what_remains,
    with_nothing_taken_away,
    workload_steps,
)
from scheduler.inventory.overrides import signing_cordon
from scheduler.inventory.preconditions import IfMatch, check_precondition, stored
from scheduler.inventory.recency import checked_time, note_observed, preferring_newer
from scheduler.inventory.references import Paths, check_changes, check_domains, check_references
from scheduler.inventory.removals import mass_removal
from scheduler.inventory.reports import listed_changes, owner_of, unlisted_changes, write_report
from scheduler.inventory.source_sync import Judge, Synced, plan_sync
from scheduler.ledger.snapshot import Snapshot
from scheduler.ledger.unit_of_work import UnitOfWork
from scheduler.ledger.writer import Writer
from scheduler.managers.completed import CompletedManager
from scheduler.model.errors import ConflictError, NotFoundError
from scheduler.model.event import Cursor
from scheduler.model.inventory.objects import AGENT_SOURCE, API_SOURCE, Host
from scheduler.model.inventory.source import Fields, Inventory, Keys
from scheduler.model.page import Page, Window
from scheduler.model.placement.booking import COLLECTIONS, Booking, Change, Key, WorkloadFilter, noun_of, removal_of
from scheduler.model.placement.decision import Assignment
from scheduler.model.placement.workload import Workload
from scheduler.model.values import limits
from scheduler.model.values.packed import Packed
from scheduler.store.database import Database
from scheduler.store.queries import bookings, events
from scheduler.store.transaction import read

Tally = dict[str, Counter[str]]

# What a pending move or resize was worked out from: the size, and all that was assigned.
_CLAIMED = ("cpus", "memory_mib", "huge_pages", *Assignment.__struct_fields__)
Written = Booking | ItemUsage
"""An object as a write left it."""


class Applied(NamedTuple):
    tally: Tally
    changes: Sequence[Change]
    """Only for a dry run."""


class DataManager:
    def __init__(
        self,
        database: Database,
        snapshot: Snapshot,
        completed: CompletedManager,
        writer: Writer,
        followed: Mapping[str, Follower],
    ) -> None:
        """`followed` has the sources that the service reads by itself, by name."""
        self._database = database
        self._snapshot = snapshot
        self._completed = completed
        self._writer = writer
        self._followed = followed

    def apply(
        self,
        inventory: Inventory,
        *,
        remove_from: Collection[str] = (),
        allow_mass_removal: bool = False,
        observed_at_ms: int | None = None,
        dry_run: bool = False,
    ) -> Applied:
        """Create or replace what is listed, and remove the API's other objects from `remove_from`. All or nothing.

        A collection that the document does not have is left alone. A dry run does the same work, so that it
        meets the same errors, and rolls it back.
        """
        paths = {
            (collection, fields["id"]): f"{collection}[{index}]."
            for collection, listed in inventory.items()
            if not (collection == "workloads" and isinstance(listed, Packed))
            for index, fields in enumerate(listed)
        }

        made: list[Change] | None = [] if dry_run else None
        take = partial(self._take, allow_mass_removal=allow_mass_removal, made=made)

        def work(uow: UnitOfWork) -> Tally:
            uow.transaction.cause = "document"
            at_ms = None if observed_at_ms is None else checked_time(uow, observed_at_ms)
            proposed: list[Change] = []
            removes = "workloads" in inventory and "workloads" in remove_from
            in_steps = needs_steps(uow, inventory.get("workloads", ()), removes=removes)
            for collection in filter(inventory.__contains__, COLLECTIONS):
                if in_steps and collection == "workloads":
                    continue
                listed = {fields["id"]: fields for fields in inventory[collection]}
                proposed += self._keeping_followed(listed_changes(uow, collection, listed, is_fresh=False))
                if collection in remove_from:
                    proposed += unlisted_changes(uow, collection, API_SOURCE, listed)
            if not in_steps:
                return take(uow, proposed, paths, at_ms)
            unlisted = unlisted_ids(uow, inventory["workloads"]) if removes else []
            if not allow_mass_removal:
                _refuse_mass_removal(uow, [("workloads", id) for id in unlisted])
            steps = workload_steps(uow, inventory["workloads"], unlisted)
            return take(uow, proposed, paths, at_ms, steps=steps)

        return Applied(self._writer.submit(work, is_rehearsal=dry_run).result(), made or ())

    def sync(
        self, uow: UnitOfWork, source: str, listed: Mapping[Key, Fields], gone: Keys | None, judge: Judge | None = None
    ) -> Synced:
        """Write a source's objects, and remove those of its own that are `gone`, or if None all that are not listed.

        `judge` says which losses to believe. Without one, the source has vouched for each, and for its freshness.
        """
        changes, synced = plan_sync(uow, source, listed, gone, judge)
        write_report(uow, changes)
        self._completed.note_arrivals(uow, changes)
        return synced

    def put(self, collection: str, fields: Fields, if_match: IfMatch = None) -> Written:
        def work(uow: UnitOfWork) -> Written:
            # Putting a workload reports it, as a document does.
            uow.transaction.cause = "document" if collection == "workloads" else "edit"
            check_precondition(uow, collection, fields["id"], if_match)
            [change] = listed_changes(uow, collection, {fields["id"]: fields}, is_fresh=True)
            self._check_owner(change)
            self._refuse_edit_that_cannot_last(change)
            self._take(uow, [change], {}, None)
            return _written(uow, collection, change.id)

        return self._writer.run(work)

    def edit(self, collection: str, id: str, edited: Callable[[Any], Fields], if_match: IfMatch = None) -> Written:
        """Replace an object by a function of itself, with no other write in between."""

        def work(uow: UnitOfWork) -> Written:
            transaction, before = uow.transaction, _existing(uow, collection, id, if_match)
            if collection == "workloads":
                after: Any = _edited_booking(before, Workload(**edited(before.workload)))
            else:
                after = COLLECTIONS[collection](**edited(_without_agent(before)))
            if isinstance(after, Host):
                after = signing_cordon(before, keeping_attachment(before, after), transaction.actor, transaction.now_ms)
            change = Change(collection, id, before, after)
            self._refuse_edit_that_cannot_last(change)
            note_observed(uow, _make(uow, [change]), transaction.now_ms)
            return _written(uow, collection, id)

        return self._writer.run(work)

    def delete(self, collection: str, id: str, *, force: bool = False, if_match: IfMatch = None) -> None:
        """With `force`, the workloads, standbys and targets of moves on a host are released along with it."""

        def work(uow: UnitOfWork) -> None:
            changes = [Change(collection, id, _existing(uow, collection, id, if_match), None)]
            if force:
                changes += (_without_host(each, id) for each in bookings.on_hosts(uow.transaction, [id]))
            _make(uow, changes)

        self._writer.run(work)

    def export(self) -> tuple[dict[str, list[Any]], Cursor]:
        """Everything but pending workloads, at one revision, and where the events after it begin."""
        with self._snapshot.view() as (transaction, fleet):
            confirmed = (each.workload for each in bookings.every(transaction) if each.state == "confirmed")
            return {
                collection: sorted(confirmed, key=lambda workload: workload.id)
                if collection == "workloads"
                else list(fleet.tables[collection])
                for collection in COLLECTIONS
            }, events.newest_cursor(transaction)

    def get_workload(self, id: str) -> Booking:
        with read(self._database) as transaction:
            booking = bookings.present_by_ids(transaction, [id]).get(id)
        if not booking:
            raise NotFoundError("workload", id)
        return booking

    def list_workloads(self, wanted: WorkloadFilter, window: Window) -> Page[Booking]:
        with read(self._database) as transaction:
            return events.dated(transaction, bookings.page(transaction, wanted, window))

    def _take(
        self,
        uow: UnitOfWork,
        proposed: Sequence[Change],
        paths: Paths,
        observed_at_ms: int | None,
        *,
        allow_mass_removal: bool = False,
        steps: Iterable[tuple[list[Change], Paths]] | None = None,
        made: list[Change] | None = None,
    ) -> Tally:
        """With `steps`, those hold the workloads, and `proposed` all else. The changes are added to `made`."""
        proposed, outdated = preferring_newer(uow, proposed, observed_at_ms)
        changes = [change for change in proposed if change.before != change.after]
        if not allow_mass_removal:
            _refuse_mass_removal(uow, [change[:2] for change in changes if not change.after])
        tally = _tally(proposed, outdated)
        if made is not None:
            made += changes[: limits.CHANGES_LISTED - len(made)]
        rest = changes
        if steps is not None:
            check_references(uow, changes, paths)
            write_report(uow, with_nothing_taken_away(changes))
            for step, step_paths in steps:
                taken = self._take(
                    uow, self._keeping_followed(step), step_paths, observed_at_ms, allow_mass_removal=True, made=made
                )
                tally["workloads"].update(taken["workloads"])
                uow.pack_applied()
            rest = what_remains(uow, changes)
        check_changes(uow, rest, paths)
        write_report(uow, rest)
        _check_outcome(uow, changes)
        self._completed.note_arrivals(uow, rest)
        # A document with a time also vouches for what it leaves unchanged.
        followed = [each for each in (changes if observed_at_ms is None else proposed) if each[:2] not in outdated]
        note_observed(uow, followed, uow.transaction.now_ms if observed_at_ms is None else observed_at_ms)
        return tally

    def _keeping_followed(self, changes: Iterable[Change]) -> list[Change]:
        """The service reads a followed source itself, so a document's copy of its object is the older."""
        return [
            each._replace(after=each.before) if each.after and self._is_followed(each) else each for each in changes
        ]

    def _is_followed(self, change: Change) -> bool:
        self._check_owner(change)
        return bool(change.before) and owner_of(change.before) in self._followed

    def _check_owner(self, change: Change) -> None:
        owner, claimant = change.before and owner_of(change.before), owner_of(change.after)
        are_sources = not {owner, claimant} & {None, API_SOURCE, AGENT_SOURCE}
        if claimant != owner and (are_sources or owner in self._followed):
            message = f"{noun_of(change.collection)} {change.id!r} belongs to the source {owner}; use another id"
            raise ConflictError("id_conflict", f"{message}, or PATCH it to change its fields")

    def _refuse_edit_that_cannot_last(self, change: Change) -> None:
        """The source's next reading would undo the edit, and nobody would be told."""
        collection, id, before, after = change
        if collection == "zones" and before:
            # Readings keep this setting.
            after = replace(after, failover_domain=before.failover_domain)
        follower = self._followed.get(owner_of(before) or "") if before else None
        if follower and collection in follower.overwrites and before != after and owner_of(after) == follower.name:
            message = f"{noun_of(collection)} {id!r} belongs to the source {follower.name}, which would undo this edit"
            raise ConflictError("id_conflict", f"{message}; change it there, or PATCH its source to api")


def _refuse_mass_removal(uow: UnitOfWork, removed: Collection[Key]) -> None:
    if mass := mass_removal(uow, API_SOURCE, removed):
        advice = "if that is meant, repeat it with allow_mass_removal=true, or apply --allow-mass-removal"
        raise ConflictError("mass_removal", f"this would remove {mass} by not listing them; {advice}")


def _edited_booking(before: Booking, workload: Workload) -> Booking:
    """An edit is not a report, so a pending workload stays pending."""
    if not before.change or all(getattr(before.workload, field) == getattr(workload, field) for field in _CLAIMED):
        return replace(before, workload=workload)
    if before.change.is_dispute:
        return replace(before, workload=workload, change=None)
    message = f"{before.id!r} is pending in {before.change.placement!r}; confirm or release that first"
    raise ConflictError("change_pending", message)


def _without_agent(item: Any) -> Any:
    """Drop `agent`: it is read-only in the API."""
    return replace(item, agent=None) if isinstance(item, Host) and item.agent else item


def _written(uow: UnitOfWork, collection: str, id: str) -> Written:
    if collection == "workloads":
        return bookings.by_ids(uow.transaction, [id])[id]
    return usages(uow.fleet, collection, [uow.fleet.tables[collection].row_of[id]])[0]


def _make(uow: UnitOfWork, proposed: Sequence[Change]) -> list[Change]:
    changes = [change for change in proposed if change.before != change.after]
    check_changes(uow, changes, {})
    uow.transaction.cause = "edit"
    uow.change(changes)
    _check_outcome(uow, changes)
    return changes


def _check_outcome(uow: UnitOfWork, changes: Sequence[Change]) -> None:
    """For what can be judged only once the changes are on the fleet. A refusal rolls them back."""
    check_domains(uow.fleet, changes)
    check_promises(uow.fleet, changes)


def _without_host(booking: Booking, host: str) -> Change:
    if booking.workload.host == host:
        return removal_of(booking)
    after = booking
    if booking.workload.standby_host == host:
        after = replace(booking, workload=booking.workload.without_standby())
        after = after.with_resize(after.resize.without_standby()) if after.resize else after
    if after.target_host == host:
        after = replace(after, change=None)
    return Change("workloads", booking.id, booking, after)


def _existing(uow: UnitOfWork, collection: str, id: str, if_match: IfMatch) -> Any:
    if not (found := stored(uow, collection, id)):
        raise NotFoundError(noun_of(collection), id)
    check_precondition(uow, collection, id, if_match)
    return found


def _tally(changes: Sequence[Change], outdated: Keys) -> Tally:
    tally = {collection: Counter(created=0, updated=0, removed=0, unchanged=0) for collection in COLLECTIONS}
    for collection, id, before, after in changes:
        if (collection, id) in outdated:
            tally[collection]["outdated"] += 1
        elif before and after:
            tally[collection]["unchanged" if before == after else "updated"] += 1
        else:
            tally[collection]["created" if after else "removed"] += 1
    return tally
