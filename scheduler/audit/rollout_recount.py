"""Audits rollouts. Steps catch up with the rest of the ledger only later, so a step may outlast its reservation."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

import msgspec

from scheduler.model.audit import Finding
from scheduler.model.rollout import Rollout, Step
from scheduler.store.queries import raw
from scheduler.store.transaction import Transaction


def rollout_findings(transaction: Transaction, pending: Mapping[str, str]) -> Iterator[Finding]:
    """`pending` has, by workload, the placement that waits to be confirmed."""
    ids, id_by_prefix = set[str](), dict[str, str]()
    claims, moves = defaultdict[str, set[str]](set), set[tuple[str, str | None]]()
    for row in raw.rows(transaction, "rollouts"):
        ids.add(row.id)
        try:
            rollout = msgspec.json.decode(row.body, type=Rollout)
        except ValueError as error:
            yield Finding("unreadable", "rollouts", row.id, str(error))
            continue
        if (row.ended_at_ms is not None) != rollout.has_ended:
            yield Finding("unreadable", "rollouts", row.id, f"it is {rollout.state}, which ended_at_ms contradicts")
        id_by_prefix[f"rollout-{rollout.mark}"] = row.id
        for host in rollout.hosts:
            claims[host].add(row.id)
    for row in raw.rows(transaction, "rollout_steps"):
        try:
            step = msgspec.json.decode(row.body, type=Step)
        except ValueError as error:
            yield Finding("unreadable", "rollouts", row.rollout, f"step {row.number}: {error}")
            continue
        if row.in_flight != step.is_in_flight:
            yield Finding("unreadable", "rollouts", row.rollout, f"{step} is {step.state}, which in_flight contradicts")
        if not step.is_in_flight:
            continue
        if row.rollout not in ids:
            yield Finding("dangling", "rollouts", row.rollout, f"{step} is in flight, and there is no such rollout")
        if step.move:
            moves.add((step.move.workload, step.placement))
        elif step.host:
            claims[step.host].add(row.rollout)
    for host, owners in claims.items():
        if len(owners) > 1:
            yield Finding("claimed_twice", "hosts", host, f"it belongs to the rollouts {', '.join(sorted(owners))}")
    for workload, placement in pending.items():
        if (owner := id_by_prefix.get(placement.rpartition("-")[0])) and (workload, placement) not in moves:
            detail = f"the rollout {owner!r} has reserved its move, and has no step in flight for it"
            yield Finding("dangling", "workloads", workload, detail)
