"""Turns a row of the change log into events. They are worked out when read, so a write pays nothing for them."""

from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace

from scheduler.model.event import Event, Notice, mover_named, moves_message
from scheduler.model.inventory.objects import Host
from scheduler.model.placement.booking import COLLECTIONS, Booking, StandbyMove, State, noun_of
from scheduler.store.queries.changelog import NOTICES
from scheduler.store.queries.events import LogRow

_Transition = tuple[str, State | None, State]
"""A placement's id, and the state of one of its workloads before and after."""


def events_of(row: LogRow) -> list[Event]:
    if row.collection == NOTICES:
        found = list(map(_announced, row.items))
    elif row.collection == "workloads":
        found = _workload_events(row)
    elif row.collection == "hosts":
        found = [event for before, after in row.items for event in _host_events(before, after)]
    elif row.collection in COLLECTIONS:
        found = [_changed(noun_of(row.collection), before, after) for before, after in row.items if before != after]
        for event in found if row.collection in ("quotas", "capacity_reservations") else ():
            event.projects = list(filter(None, {each.project for each in (event.before, event.after) if each}))
    else:
        return []
    for count, event in enumerate(found, 1):
        event.cursor = row.cursor if count == len(found) else row.cursor._replace(events_read=count)
        event.actor, event.request_id, event.cause = row.actor, row.request_id, row.cause
    return found


def _announced(notice: Notice) -> Event:
    return Event(notice.kind, notice.id, notice=notice, hosts=notice.hosts, projects=notice.projects)


def _changed(noun: str, before: Any, after: Any) -> Event:
    action = "removed" if not after else "updated" if before else "created"
    return Event(f"{noun}.{action}", (after or before).id, before, after)


def _host_events(before: Host | None, after: Host | None) -> list[Event]:
    """One write may cordon a host, take it offline and change other fields. Each is an event with its own fields."""
    if not (before and after):
        event = _changed("host", before, after)
        event.hosts = (event.id,)
        return [event]
    steps: list[tuple[str, Host]] = []
    host = before
    if (before.enabled, bool(before.cordon)) != (after.enabled, bool(after.cordon)):
        host = replace(host, enabled=after.enabled, cordon=after.cordon)
        is_closing = bool(after.cordon) or before.enabled
        steps.append(("cordoned" if is_closing else "uncordoned", host))
    if before.is_up != after.is_up:
        host = replace(host, online=after.online, agent=after.agent)
        steps.append(("online" if after.is_up else "offline", host))
    # `overridden` changes along with the fields that it is about, so it alone makes no further event.
    if steps and replace(host, overridden=after.overridden) == after:
        steps[-1] = steps[-1][0], after
    elif host != after:
        steps.append(("updated", after))
    earlier = [before, *(host for _, host in steps)]
    return [
        Event(f"host.{action}", after.id, old, new, hosts=(after.id,))
        for old, (action, new) in zip(earlier, steps, strict=False)
    ]


def _workload_events(row: LogRow) -> list[Event]:
    """The placements' events come last, so that a consumer has seen their workloads."""
    found, concerned = [], dict[_Transition, list[Event]]()
    for before, after in row.items:
        if before == after:
            continue
        event, known = _changed("workload", before, after), [each for each in (before, after) if each]
        event.hosts = list(dict.fromkeys(host for each in known for host in each.hosts))
        event.projects = list(dict.fromkeys(each.workload.project for each in known if each.workload.project))
        found.append(event)
        for transition in _transitions(before, after, row):
            concerned.setdefault(transition, []).append(event)
    for (id, old, new), events in concerned.items():
        action = new if new != "pending" else "extended" if old else "reserved"
        moves = [move for event in events if (move := _move_in(id, event))]
        notice = Notice(
            kind=f"placement.{action}",
            id=id,
            message=moves_message(moves) if len(moves) == len(events) else None,
            changes=(("state", old, new),) if old != new else (),
            workloads=[event.id for event in events],
            hosts=list(dict.fromkeys(host for event in events for host in event.hosts)),
            projects=list(dict.fromkeys(project for event in events for project in event.projects)),
        )
        found.append(_announced(notice))
    return found


def _move_in(placement: str, event: Event) -> tuple[str, str | None, str] | None:
    for booking in filter(None, (event.before, event.after)):
        if booking.target_host and booking.pending_placement == placement:
            name = mover_named(booking.id, is_standby=isinstance(booking.change, StandbyMove))
            return name, booking.source_host, booking.target_host
    return None


def _transitions(before: Booking | None, after: Booking | None, row: LogRow) -> Iterator[_Transition]:
    was_pending_in, is_pending_in = before and before.pending_placement, after and after.pending_placement
    if before and was_pending_in and was_pending_in != is_pending_in:
        yield was_pending_in, "pending", _end_of_reservation(before, after, row)
    if after and is_pending_in and is_pending_in != was_pending_in:
        yield is_pending_in, None, "pending"
    elif before and after and is_pending_in and before.pending_until_ms != after.pending_until_ms:
        yield is_pending_in, "pending", "pending"
    if before and not after and before.placement and before.state == "confirmed":
        yield before.placement, "confirmed", "released"
    if after and not before and after.placement and after.state == "confirmed":
        yield after.placement, None, "confirmed"


def _end_of_reservation(before: Booking, after: Booking | None, row: LogRow) -> State:
    if before.is_overdue(row.cursor.at_ms):
        return "expired"
    if before.awaits_replacement and row.cause == "confirmation":
        return "confirmed"
    if not after or row.cause == "release":
        return "released"
    if before.change:
        return "confirmed" if row.cause == "confirmation" or before.change.is_done(after.workload) else "released"
    return "confirmed" if after.placement == before.placement else "released"
