"""Audits the books from the rows alone, at one revision, while the service runs."""

from collections.abc import Iterator, Set
from typing import Any

import msgspec

from scheduler.managers.recount import Inventory, Recount
from scheduler.managers.references import references_of
from scheduler.model.audit import Audit, Finding
from scheduler.model.books import COLLECTIONS, Booking
from scheduler.store import raw
from scheduler.store.database import Database
from scheduler.store.schema import require_schema, unreadable_as_invalid
from scheduler.store.transaction import read


def audit(database: Database) -> Audit:
    require_schema(database)
    findings: list[Finding] = []
    inventory: dict[str, dict[str, Any]] = {collection: {} for collection in COLLECTIONS}
    with unreadable_as_invalid(database), read(database) as transaction:
        for collection, id, body in raw.inventory_bodies(transaction):
            if item := _decode(collection, id, body, findings):
                inventory[collection][id] = item
        for collection, items in inventory.items():
            findings += (finding for item in items.values() for finding in _dangling(collection, item, inventory))
        recount, placement_ids, workloads = Recount(inventory), raw.placement_ids(transaction), 0
        for id, body in raw.workload_bodies(transaction):
            stored: Booking | None = _decode("workloads", id, body, findings)
            if booking := stored and stored.as_of(transaction.now_ms):
                findings += (*_dangling("workloads", booking, inventory), *_lost_placements(booking, placement_ids))
                recount.add(booking)
                workloads += 1
    findings += recount.findings()
    findings.sort(key=msgspec.structs.astuple)
    hosts = len(inventory["hosts"])
    return Audit(revision=transaction.revision, hosts=hosts, workloads=workloads, findings=tuple(findings))


def _decode(collection: str, id: str, body: bytes, findings: list[Finding]) -> Any:
    try:
        return msgspec.json.decode(body, type=COLLECTIONS[collection])
    except (ValueError, KeyError) as error:
        findings.append(Finding("unreadable", collection, id, str(error)))
        return None


def _dangling(collection: str, item: Any, inventory: Inventory) -> Iterator[Finding]:
    for reference in references_of(item):
        if not reference.resolves(lambda name, id: inventory[name].get(id)):
            yield Finding("dangling", collection, item.id, f"{reference.field}: there is no {reference}")


def _lost_placements(booking: Booking, placement_ids: Set[str]) -> Iterator[Finding]:
    for id in {booking.placement, booking.pending_placement}:
        if id is not None and id not in placement_ids:
            yield Finding("dangling", "workloads", booking.id, f"placement: there is no placement {id!r}")
