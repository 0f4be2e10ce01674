"""What one host lacked, how the figures were computed, and what would make the workload fit."""

from collections.abc import Iterator, Sequence
from typing import get_args

from scheduler.engine.explain.messages.amounts import tell_age, tell_amount, tell_free_capacity, tell_reckoning
from scheduler.engine.explain.names import Names
from scheduler.engine.rules.capacity import OCCUPIED
from scheduler.engine.rules.failover import FAILOVER
from scheduler.model.placement.decision import Refusal
from scheduler.model.placement.queue import HoldRule
from scheduler.model.placement.shortfall import NearMiss, Shortfall
from scheduler.model.values.units import Amount, from_milli, to_milli


def nearest_miss(miss: NearMiss, name: str | None = None) -> str:
    return f"Nearest miss: {name or miss.host} {tell_lacks(miss.shortfalls)}"


def tell_shortfall(shortfall: Shortfall) -> str:
    if shortfall.wanted is None:
        return shortfall.detail or "does not match"
    if shortfall.rule == FAILOVER.name:
        return f"the zone would lack {tell_lack(shortfall)}"
    wanted = " ".join(filter(None, [tell_amount(shortfall.unit, shortfall.wanted), shortfall.detail]))
    return f"wanted {wanted}, free {tell_amount(shortfall.unit, shortfall.free or 0)}"


def tell_workings(shortfall: Shortfall) -> Iterator[str]:
    """The lines that show how the shortfall's free amount was computed."""
    if shortfall.total is not None:
        yield _arithmetic(shortfall)
    yield from map(tell_free_capacity, shortfall.nodes)
    if (load := shortfall.load) and shortfall.unit:
        yield tell_age(load)
        yield tell_reckoning(shortfall.unit, load.cpus if shortfall.unit == "cpus" else load.memory_mib)


def tell_advice(refusal: Refusal, names: Names) -> str:
    workload, near_misses = names.workload(refusal.workload), refusal.near_misses
    short = [miss for miss in near_misses if all(each.wanted is not None for each in miss.shortfalls)]
    nearest = (short or near_misses)[0]
    host, shortfalls = names.host(nearest.host), nearest.shortfalls
    if not short:
        return f"Freeing room would not help: {host}, the nearest, {tell_lacks(shortfalls)}."
    if all(each.rule == "quota" for each in shortfalls):
        quotas = " and ".join(dict.fromkeys(f"quota {each.subject}" for each in shortfalls))
        return f"There is room on {host}, but not under {quotas}."
    if shortfalls[0].rule == FAILOVER.name:
        return f"There is room on {host}, but the zone keeps it for a failover."
    if all(each.rule in get_args(HoldRule) for each in shortfalls):
        return f"There is room on {host}, but it is held for later."
    if curable := next((miss for miss in short if not any(map(exceeds_host, miss.shortfalls))), None):
        lacks = " and ".join(map(tell_lack, curable.shortfalls))
        return f"To fit on {names.host(curable.host)}, {workload} lacks {lacks}."
    most = " and ".join(tell_most(each) for each in shortfalls if exceeds_host(each))
    return f"None of the nearest hosts would hold {workload} even if it were empty: {host} has only {most}."


def tell_lacks(shortfalls: Sequence[Shortfall]) -> str:
    return " and ".join(map(_tell_host_lacks, shortfalls))


def _tell_host_lacks(shortfall: Shortfall) -> str:
    if shortfall.wanted is None:
        return tell_shortfall(shortfall)
    if shortfall.rule == OCCUPIED.name:
        return "is occupied" if "machine" in (shortfall.detail or "") else "is at its limit of workloads"
    if shortfall.rule in get_args(HoldRule):
        return f"has no {shortfall.detail}"
    return f"is short of {shortfall.rule} ({tell_shortfall(shortfall)})"


def _arithmetic(shortfall: Shortfall) -> str:
    def shown(field: str) -> str:
        return tell_amount(shortfall.unit, getattr(shortfall, field))

    words = f"{shortfall.subject}: " if shortfall.subject else ""
    words += f"total {shown('total')}"
    if shortfall.ratio is not None and shortfall.unit != "count":
        words += f" (ratio {shortfall.ratio}, after {shown('reserved')} reserved)"
    words += "".join(
        f" - {field} {shown(field)}" for field in ("held", "used", "pending") if getattr(shortfall, field) is not None
    )
    if shortfall.held_for_devices:
        words += f"; held includes {shown('held_for_devices')} that only workloads with devices may have"
    if shortfall.measured_free is not None:
        words += f", but its measured use leaves only {shown('measured_free')}"
    taken = sum(to_milli(each or 0) for each in (shortfall.held, shortfall.used, shortfall.pending))
    if shortfall.load and to_milli(shortfall.free or 0) < to_milli(shortfall.total or 0) - taken:
        words += f", but only {shown('free')} for a move, which counts as using all that it asks for"
    return words


def tell_lack(shortfall: Shortfall) -> str:
    return _tell_quantity(shortfall, from_milli(to_milli(shortfall.wanted or 0) - to_milli(shortfall.free or 0)))


def _tell_quantity(shortfall: Shortfall, amount: Amount) -> str:
    what = shortfall.detail or (f"of {shortfall.rule}" if shortfall.unit == "mib" else "")
    return f"{tell_amount(shortfall.unit, amount)} {what}".strip()


def tell_most(shortfall: Shortfall) -> str:
    return _tell_quantity(shortfall, _most(shortfall))


def _most(shortfall: Shortfall) -> Amount:
    """What the host would have free if it were empty."""
    return from_milli(max(to_milli(shortfall.total or 0) - to_milli(shortfall.held or 0), 0))


def exceeds_host(shortfall: Shortfall) -> bool:
    return shortfall.total is not None and (shortfall.wanted or 0) > _most(shortfall)
