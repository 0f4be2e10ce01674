"""Books a decision that was made on an earlier fleet. Only the workloads that later changes can affect are checked."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from scheduler.engine.arrays import only
from scheduler.engine.claims import Claim, claims_of
from scheduler.engine.domains import domains
from scheduler.engine.effort import Effort, TrialOverError, counting, current
from scheduler.engine.entries import Booked, Entry, entries_of
from scheduler.engine.fleet import Fleet
from scheduler.engine.placement import Result, best_attempt, releases_of
from scheduler.engine.pools import NETWORKS, STORAGES, PoolKind
from scheduler.engine.ranking import ranking_of
from scheduler.engine.rules.quota import exceeds_a_quota
from scheduler.engine.selection import pick
from scheduler.model.books import Booking, Change
from scheduler.model.decision import Decision, Weights
from scheduler.model.request import PlacementRequest
from scheduler.model.shortfall import Shortfall
from scheduler.model.units import to_milli

_STEPS_PER_CHECK = 12


class Proposal(NamedTuple):
    request: PlacementRequest
    weights: Weights
    decision: Decision
    pending: Sequence[Change]
    """The booking of each of the decision's workloads, in their order."""
    basis: Fleet
    """The fleet on which they were found to fit: without them, and without what the request releases."""


def rebook(
    fleet: Fleet, proposal: Proposal, subjects: Mapping[str, Booking], now_ms: int, effort: Effort
) -> Result | None:
    """As `place`, with all left pending. None, and the fleet as it was, if a workload now finds no host in time.

    A workload keeps its host if that still takes it, and is otherwise placed anew.
    """
    releases = releases_of(proposal.request, subjects)
    fleet.apply(releases)
    rebooking = _Rebooking(fleet, proposal, subjects, now_ms)
    try:
        with counting(effort):
            is_whole = rebooking.book_all()
    except TrialOverError:
        is_whole = False
    if not is_whole:
        rebooking.lift(list(rebooking.placed))
        fleet.apply(change.reversed() for change in releases)
        return None
    placed = [rebooking.placed[each.id] for each in proposal.decision.workloads]
    decision, first = proposal.decision, proposal.decision.first_choices()
    decision = replace(
        decision,
        workloads=tuple(assignment for assignment, _ in placed),
        choices=tuple(each for each in decision.choices if rebooking.placed[each.workload][0].host == each.winner.host),
        superseded=tuple(first[new.id] for new, _ in placed if new is not first[new.id] and new != first[new.id]),
    )
    return Result(decision, [*releases, *(change for _, change in placed)], None)


class _Rebooking:
    def __init__(self, fleet: Fleet, proposal: Proposal, subjects: Mapping[str, Booking], now_ms: int) -> None:
        self._fleet, self._proposal, self._subjects, self._now_ms = fleet, proposal, subjects, now_ms
        self.placed: dict[str, Booked] = {}

    def book_all(self) -> bool:
        proposal, fleet = self._proposal, self._fleet
        drift, expires_at_ms = _Drift(proposal.basis, fleet), self._now_ms + to_milli(proposal.request.ttl_seconds)
        claims = {change.id: list(claims_of(change.after)) for change in proposal.pending}
        unaffected = {
            change.id: (assignment, change._replace(after=_expiring(change.after, expires_at_ms)))
            for assignment, change in zip(proposal.decision.workloads, proposal.pending, strict=True)
            if change.before in (None, self._subjects.get(change.id)) and not any(map(drift.affects, claims[change.id]))
        }
        if not current().spend(_STEPS_PER_CHECK * (len(claims) - len(unaffected))):
            return False
        fleet.apply(change for _, change in unaffected.values())
        self.placed |= unaffected
        overdrawn = _drawing_on_overdrawn(fleet, {id: claims[id] for id in unaffected})
        self.lift(overdrawn)
        if not current().spend(_STEPS_PER_CHECK * len(overdrawn)):
            return False
        hosts = {each.id: each.host for each in proposal.decision.workloads if each.id not in self.placed}
        displaced = [
            id for entry in self._entries(hosts) for id in entry.ids if not self._book_on(hosts[id], id, entry)
        ]
        if not displaced or self._place_anew(displaced):
            return True
        # A group that must stay together may have to go elsewhere as a whole.
        groups = {group for id in displaced for group in claims[id][0].workload.groups}
        together = {group.id for group in map(fleet.groups.get, groups) if group and group.policy == "together"}
        fellows = [id for id in self.placed if not together.isdisjoint(claims[id][0].workload.groups)]
        self.lift(fellows)
        return bool(fellows) and self._place_anew([*displaced, *fellows])

    def lift(self, ids: Iterable[str]) -> None:
        self._fleet.apply([self.placed.pop(id)[1].reversed() for id in ids])

    def _entries(self, ids: Iterable[str]) -> list[Entry]:
        if not (among := set(ids)):
            return []
        return entries_of(self._fleet, self._proposal.request, self._subjects, self._now_ms, among)

    def _book_on(self, host: str, id: str, entry: Entry) -> bool:
        if (row := self._fleet.hosts.find(host)) is None or not current().spend(0):
            return False
        # Scores matter only to the choice of a standby's host.
        ranking = ranking_of(self._fleet, entry.shape, self._proposal.weights if entry.shape.standby else {})
        if not ranking.passes(only(row)).item() or isinstance(picked := pick(ranking, row, {}), Shortfall):
            return False
        _, change = self.placed[id] = entry.book(id, host, picked)
        self._fleet.apply((change,))
        return True

    def _place_anew(self, ids: Sequence[str]) -> bool:
        if current().ran_out:
            return False
        attempt = best_attempt(self._fleet, self._entries(ids), self._proposal.weights)
        if attempt.refusal:
            attempt.give_up()
        self.placed |= attempt.placed
        return not attempt.refusal


class _Drift:
    """What differs between two fleets. It says only which claims to check, and never whether one fits."""

    def __init__(self, then: Fleet, now: Fleet) -> None:
        self._then, self._now = then, now
        self._is_total = any(
            then.tables[name] is not now.tables[name] and list(then.tables[name]) != list(now.tables[name])
            for name in ("zones", "tags")
        )
        self._rows_then = np.array([then.hosts.row_of.get(id, -1) for id in now.hosts.ids], np.int64)
        self._is_unlike = (now.state_of_hosts() != then.state_of_hosts()[:, self._rows_then]).any(axis=0).tolist()
        self._host = cache(self._host_differs)
        self._group = cache(self._group_differs)
        self._target = cache(self._target_differs)

    def affects(self, claim: Claim) -> bool:
        return (
            self._is_total
            or self._host(claim.host)
            or any(map(self._group, claim.workload.groups))
            or any(self._target(kind, id) for kind, id in _targets_of(claim))
        )

    def _host_differs(self, id: str) -> bool:
        then, now = self._then, self._now
        if (row := now.hosts.row_of.get(id)) is None or self._is_unlike[row]:
            return True
        old_row, host = then.hosts.row_of[id], now.hosts[row]
        if (host is not then.hosts[old_row] and host != then.hosts[old_row]) or now.pins.held(row) != then.pins.held(
            old_row
        ):
            return True
        return bool(host.devices) and not np.array_equal(
            now.devices.free[now.devices.members.of_owner(row)],
            then.devices.free[then.devices.members.of_owner(old_row)],
        )

    def _group_differs(self, id: str) -> bool:
        def seats(fleet: Fleet) -> object:
            by, row_of = fleet.derived(domains, group.domain), fleet.hosts.row_of
            members = fleet.group_members.by_host(id)
            return members, [by.of_host(row_of[host]) for host in sorted(members)], fleet.group_moves.of(id)

        group = self._now.groups.need(id)
        return group != self._then.groups.get(id) or (group.strict and seats(self._then) != seats(self._now))

    def _target_differs(self, kind: PoolKind, id: str) -> bool:
        """In itself, or in whether hosts share it. How much of it is left is seen once all are booked."""

        def nature(fleet: Fleet) -> object:
            table = fleet.pools[kind].table
            return (row := table.row_of.get(id)) is not None and (table[row], fleet.links(kind).is_shared[row])

        return nature(self._then) != nature(self._now)


def _drawing_on_overdrawn(fleet: Fleet, claims: Mapping[str, Sequence[Claim]]) -> list[str]:
    """Those of the booked workloads that use a storage, a network or a quota of which too much is now taken."""

    @cache
    def is_overdrawn(kind: PoolKind, id: str, with_devices: bool) -> bool:
        pool = fleet.pools[kind]
        return bool(pool.free(with_devices=with_devices)[pool.table.row_of[id]] < 0)

    @cache
    def is_over_quota(project: str | None, domain: str | None) -> bool:
        return exceeds_a_quota(fleet, project, domain)

    def draws(claim: Claim) -> bool:
        return is_over_quota(claim.workload.project, claim.workload.domain) or any(
            is_overdrawn(kind, id, claim.with_devices) for kind, id in _targets_of(claim)
        )

    return [id for id, its_claims in claims.items() if any(map(draws, its_claims))]


def _targets_of(claim: Claim) -> list[tuple[PoolKind, str]]:
    storages = [(STORAGES, disk.storage) for disk in claim.disks if disk.storage]
    return storages + [(NETWORKS, nic.network) for nic in claim.nics]


def _expiring(booking: Booking, expires_at_ms: int) -> Booking:
    """A reservation's time starts when it is committed."""
    if booking.change:
        return replace(booking, change=replace(booking.change, expires_at_ms=expires_at_ms))
    return replace(booking, expires_at_ms=expires_at_ms)
