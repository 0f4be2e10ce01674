"""Audits the ledger from its rows alone, at one revision. The service may keep running meanwhile."""

from collections.abc import Iterator, Mapping, Set
from typing import Any

import msgspec

from scheduler.audit.queue_recount import QueueRecount
from scheduler.audit.recount import Inventory, Recount
from scheduler.audit.rollout_recount import rollout_findings
from scheduler.audit.usage_recount import usage_findings
from scheduler.inventory.references import references_of
from scheduler.model.audit import Audit, Finding
from scheduler.model.load import FRESH_MS, MatchedReport
from scheduler.model.placement.booking import LOGGED, Booking, Placement
from scheduler.model.values.units import to_milli
from scheduler.store.database import Database
from scheduler.store.queries import bookings, loads, raw
from scheduler.store.schema import require_schema, unreadable_as_invalid
from scheduler.store.transaction import Transaction, read


def audit(database: Database) -> Audit:
    require_schema(database)
    findings: list[Finding] = []
    inventory: dict[str, dict[str, Any]] = {collection: {} for collection in LOGGED}
    with unreadable_as_invalid(database), read(database) as transaction:
        for collection, id, body in raw.rows(transaction, "inventory"):
            if item := _decode(collection, id, body, findings):
                inventory[collection][id] = item
        for collection, items in inventory.items():
            findings += (finding for item in items.values() for finding in _dangling(collection, item, inventory))
        for host in inventory["hosts"].values():
            if host.cordon and host.enabled:
                findings.append(Finding("unreadable", "hosts", host.id, "it is cordoned, and yet enabled"))
        placement_ids, queue = set[str](), QueueRecount(inventory)
        for id, _, body in raw.rows(transaction, "placements"):
            if placement := _decode("placements", id, body, findings):
                placement_ids.add(id)
                queue.add_placement(placement)
        recount, workloads = Recount(inventory), 0
        pending: dict[str, str] = {}
        reported = _reported_sizes(transaction, list(inventory["hosts"]), findings)
        for row in (each._mapping for each in raw.rows(transaction, "workloads")):
            stored: Booking | None = _decode("workloads", row["id"], row["body"], findings)
            if not stored:
                continue
            findings += _stray_columns(row, stored)
            queue.add_booking(stored)
            size = to_milli(stored.workload.cpus), stored.workload.memory_mib
            if reported.get(key := (stored.workload.host, stored.id)) == size:
                del reported[key]
            if booking := stored.as_of(transaction.now_ms):
                findings += (*_dangling("workloads", booking, inventory), *_lost_placements(booking, placement_ids))
                recount.add(booking)
                workloads += 1
                # A target that waits for a replacement may outlast its step.
                if booking.pending_placement and not booking.workload.controller:
                    pending[booking.id] = booking.pending_placement
        findings += rollout_findings(transaction, pending)
        findings += usage_findings(transaction)
    for host, id in reported:
        findings.append(Finding("dangling", "hosts", host, f"its load report counts {id!r}, which is not so booked"))
    findings += (*recount.findings(), *queue.findings())
    findings.sort(key=msgspec.structs.astuple)
    hosts = len(inventory["hosts"])
    return Audit(revision=transaction.revision, hosts=hosts, workloads=workloads, findings=tuple(findings))


def _decode(collection: str, id: str, body: bytes, findings: list[Finding]) -> Any:
    try:
        return msgspec.json.decode(body, type=Placement if collection == "placements" else LOGGED[collection])
    except (ValueError, KeyError) as error:
        findings.append(Finding("unreadable", collection, id, str(error)))
        return None


def _reported_sizes(
    transaction: Transaction, hosts: list[str], findings: list[Finding]
) -> dict[tuple[str, str], tuple[int, int]]:
    """The workload sizes that fresh load reports were matched against, by host and workload id."""
    sizes = {}
    for _, host, _, body in loads.latest_rows(transaction, hosts, transaction.load_sequence):
        try:
            report = msgspec.json.decode(body, type=MatchedReport)
        except ValueError as error:
            findings.append(Finding("unreadable", "hosts", host, f"its load report: {error}"))
            continue
        if transaction.now_ms - report.at_ms <= FRESH_MS:
            sizes.update({(host, id): entry[:2] for id, entry in report.workloads.items()})
    return sizes


def _stray_columns(row: Mapping[Any, Any], booking: Booking) -> Iterator[Finding]:
    """Report columns that disagree with the body. Queries filter on the columns and then trust the body."""
    for column, value in bookings.row_of(booking).items():
        if column != "body" and row[column] != value:
            detail = f"{column} is {row[column]!r}, and in the body {value!r}"
            yield Finding("unreadable", "workloads", row["id"], detail)


def _dangling(collection: str, item: Any, inventory: Inventory) -> Iterator[Finding]:
    for reference in references_of(item):
        if not reference.resolves(lambda name, id: inventory[name].get(id)):
            yield Finding("dangling", collection, item.id, f"{reference.field}: there is no {reference}")


def _lost_placements(booking: Booking, placement_ids: Set[str]) -> Iterator[Finding]:
    for id in {booking.placement, booking.pending_placement}:
        if id is not None and id not in placement_ids:
            yield Finding("dangling", "workloads", booking.id, f"placement: there is no placement {id!r}")
