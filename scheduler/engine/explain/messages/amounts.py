"""Sizes, pins, NUMA nodes and measured load, in words."""

from scheduler.engine.explain.names import Names
from scheduler.model.inventory.numa import HugePages, NodeRoom, Pin
from scheduler.model.load import FRESH_MS, Measurement, Reckoning
from scheduler.model.placement.queue import ReservedShape
from scheduler.model.placement.request import WorkloadRequest
from scheduler.model.placement.shortfall import Unit
from scheduler.model.placement.workload_change import Size, WorkloadChange, size_after
from scheduler.model.values.units import Amount, format_mib, plural


def tell_size(shape: WorkloadRequest) -> str:
    if shape.moves_standby:
        return "a move of its standby"
    if shape.move:
        return "a live move" if shape.live else "a move"
    if shape.resize:
        return f"a resize to {_tell_sizes(size_after(Size(), shape))}"
    return tell_resources(shape)


def tell_resources(shape: WorkloadRequest | ReservedShape) -> str:
    sizes = {"cpus": plural(shape.cpus, "CPU"), "memory_mib": format_mib(shape.memory_mib)}
    parts = [size for field, size in sizes.items() if getattr(shape, field) or not shape.disks]
    parts += [_tell_pages(shape.huge_pages)] if shape.huge_pages else []
    for device in shape.devices:
        type = device.type or "device"
        part = format_mib(device.memory_mib) if device.memory_mib else device.share
        parts.append(f"{part} of a {type}" if part else f"{device.count} {type}")
    parts += [plural(len(listed), noun) for noun, listed in (("disk", shape.disks), ("NIC", shape.nics)) if listed]
    return ", ".join(parts)


def tell_change(change: WorkloadChange, names: Names) -> str:
    """Such as "vm1: a move from h1 to h2"."""
    words = [
        f"{change.name or change.workload}: a {'move of its standby' if change.kind == 'standby_move' else change.kind}"
    ]
    words += [f"from {_tell_sizes(change.from_size)}"] if change.from_size else []
    words += [f"to {_tell_sizes(change.to_size)}"] if change.to_size else []
    if change.kind == "resize" and change.migrates:
        words[-1] += ", with a move"
    if change.from_host:
        words.append(f"{'from' if change.migrates or change.kind != 'resize' else 'on'} {names.host(change.from_host)}")
    if change.to_host and change.to_host != change.from_host:
        words.append(f"to {names.host(change.to_host)}")
    return " ".join(words)


def _tell_sizes(size: Size) -> str:
    parts = [] if size.cpus is None else [plural(size.cpus, "CPU")]
    parts += [] if size.memory_mib is None else [format_mib(size.memory_mib)]
    parts += [_tell_pages(size.huge_pages)] if size.huge_pages else []
    if size.disks_mib is not None:
        parts.append(f"{' + '.join(map(format_mib, size.disks_mib))} of disk" if size.disks_mib else "no disk")
    return " and ".join(parts)


def tell_amount(unit: Unit | None, amount: Amount) -> str:
    if unit == "mib":
        return format_mib(amount) if amount else "0"
    return plural(amount, "CPU") if unit == "cpus" and amount else f"{amount:,}"


def tell_pin(pin: Pin) -> str:
    held = [f"CPUs {pin.cpus}"] * bool(pin.cpus) + [format_mib(pin.memory_mib)] * bool(pin.memory_mib)
    held += [_tell_pages(pin.huge_pages)] if pin.huge_pages else []
    return f"{' and '.join(held)} on node {pin.node}"


def tell_free_capacity(node: NodeRoom) -> str:
    free = [plural(node.free_cpus, "CPU")]
    free += [] if node.free_memory_mib is None else [format_mib(node.free_memory_mib)]
    free += map(_tell_pages, node.free_huge_pages)
    free += [] if node.free_devices is None else [plural(node.free_devices, "suitable device")]
    return f"node {node.node} has free: {', '.join(free)}"


def _tell_pages(pages: HugePages) -> str:
    return f"{plural(pages.count, 'huge page')} of {pages.size_kib:,} KiB"


def tell_age(load: Measurement) -> str:
    if load.age_seconds is None:
        return "no load report, so all that is booked counts as used"
    words = f"load reported {load.age_seconds:,} s ago"
    stale = f", which is stale after {FRESH_MS // 1000} s, so all that is booked counts as used"
    return words + stale if load.stale else words


def tell_reckoning(unit: Unit, terms: Reckoning) -> str:
    used, requested, unreported, allocatable = (
        tell_amount(unit, each) for each in (terms.used, terms.requested, terms.unreported, terms.allocatable)
    )
    return (
        f"{used} used of {requested} requested ({unreported} unreported); "
        f"target {terms.target * 100:g}% of {allocatable}; "
        f"measured ratio {terms.measured_ratio}, ceiling {terms.ceiling}, in force {terms.ratio}"
    )
