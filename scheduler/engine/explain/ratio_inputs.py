"""The inputs and the result of a host's ratios, for its page and for explanations."""

from scheduler.engine.fleet import Fleet
from scheduler.engine.state.loads import is_measured
from scheduler.engine.state.overcommit_ratio import ONE, assumed_load, measured_ratio
from scheduler.engine.state.resources import CPUS, MEMORY, Resource
from scheduler.model.load import KEPT_MS, Measurement, Reckoning
from scheduler.model.values.units import from_milli, plural


def measurement_of(fleet: Fleet, row: int) -> Measurement | None:
    """None for a fixed host that does not report."""
    host, loads = fleet.hosts[row], fleet.loads
    report = loads.reports.get(host.id)
    # Reports older than KEPT_MS are ignored: a newly started process never sees them, and all processes must agree.
    age_ms = max(loads.now_ms - report.at_ms, 0) if report and loads.now_ms - report.at_ms <= KEPT_MS else None
    if age_ms is None and host.overcommit == "fixed":
        return None
    return Measurement(
        stale=not loads.is_fresh[row],
        age_seconds=None if age_ms is None else from_milli(age_ms),
        cpus=_reckoning(fleet, CPUS, row),
        memory_mib=_reckoning(fleet, MEMORY, row),
    )


def _reckoning(fleet: Fleet, resource: Resource, row: int) -> Reckoning:
    host, loads, line = fleet.hosts[row], fleet.loads, resource.index
    shown = from_milli if resource is CPUS else int
    requested, target, allocatable = fleet.booked_on(resource, row), loads.targets[line], resource.allocatable(host)
    covered, used, measured = 0, requested, ONE
    if loads.is_fresh.item(row):
        covered, used = loads.covered.item(line, row), requested - loads.idle.item(line, row)
        measured = measured_ratio(allocatable, requested, used, target)
    return Reckoning(
        allocatable=shown(allocatable),
        requested=shown(requested),
        unreported=shown(requested - covered),
        used=shown(used),
        target=target.load_milli / 1000,
        assumed_load=assumed_load(requested, used, target).shown(),
        measured_ratio=measured.shown(),
        ceiling=resource.ratio(host),
        ratio=loads.ratio(resource, row, requested).shown(),
    )


def stale_load_note(fleet: Fleet, *, reads_all_load: bool = False) -> str | None:
    """For an answer that counts on measured use: that of measured hosts, or with `reads_all_load` of any host."""
    is_read = (fleet.hosts.column(is_measured) > 0) | reads_all_load
    if not (count := int((is_read & ~fleet.loads.is_fresh).sum())):
        return None
    return f"There is no fresh load report for {plural(count, 'host')}, so all that is booked there counts as used."
