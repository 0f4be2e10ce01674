"""Extended resources, such as `nvidia.com/gpu`, as devices."""

from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache

from scheduler.adapters.kubernetes import names
from scheduler.adapters.kubernetes.translation.quantities import Millis, count_of
from scheduler.model.inventory.objects import Device
from scheduler.model.placement.parts import DeviceRequest
from scheduler.model.values import limits
from scheduler.model.values.units import parse_mib

GPU = "gpu"

# The ledger lists each unit that a workload holds. What is asked for by the hundreds is bytes or percent, not devices.
_MOST_UNITS = 128
_MOST_RESOURCES = limits.DEVICES_PER_HOST // _MOST_UNITS


def requests_for(millis: Millis) -> tuple[tuple[DeviceRequest, ...], list[str]]:
    """The devices that a pod asks for; and the other resources, but for CPU and memory, which are not counted."""
    requests: list[DeviceRequest] = []
    uncounted = []
    for resource, milli in sorted(millis.items()):
        if not milli or resource in ("cpu", "memory"):
            continue
        if _is_extended(resource) and count_of(milli) <= _MOST_UNITS and len(requests) < _MOST_RESOURCES:
            type, vendor = _kind_of(resource)
            requests.append(DeviceRequest(type=type, vendor=vendor, count=count_of(milli)))
        else:
            uncounted.append(resource)
    return tuple(requests), uncounted


def devices_of(allocatable: Millis, labels: Mapping[str, str], beside: Sequence[Device] = ()) -> Iterator[Device]:
    """Leaves out the resources that have devices among `beside`, and takes none of their ids."""
    taken = {(device.type, device.vendor) for device in beside}
    # Those at 0 too, so that ids stay put while one vendor's plugin restarts.
    resources = sorted(filter(_is_extended, allocatable), key=lambda name: (name != "nvidia.com/gpu", name))
    resources = [name for name in resources if _kind_of(name) not in taken]
    has_gpus = any(type == GPU for type, _ in taken)
    first_gpu = next((name for name in resources if _kind_of(name)[0] == GPU and not has_gpus), None)
    for resource in resources:
        (type, vendor), count = _kind_of(resource), count_of(allocatable[resource])
        id = GPU if resource == first_gpu else resource.replace("/", "_")
        if vendor and count <= _MOST_UNITS:
            memory_mib = _memory_mib(labels.get(f"{resource}.memory") or labels.get(f"{resource}.vram", ""))
            model = labels.get(f"{resource}.product") or labels.get(f"{resource}.product-name") or None
            yield from _cards(id, count, vendor, model, memory_mib, labels.get(names.SHARED_GPUS) == "true")
        elif count:
            yield Device(id=id, type=type, vendor=vendor, slots=min(count, limits.SLOTS_PER_DEVICE))


def slice_label_of(device: Device | DeviceRequest) -> str:
    return ".".join(filter(None, (names.FROM_SLICES, device.vendor, device.type)))


def _memory_mib(label: str) -> int | None:
    try:
        return min(parse_mib(label), limits.MEMORY_MIB) or None
    except ValueError:
        return None


@lru_cache(maxsize=256)
def _cards(
    prefix: str, count: int, vendor: str, model: str | None, memory_mib: int | None, shared: bool
) -> tuple[Device, ...]:
    return tuple(
        Device(id=f"{prefix}{index}", type=GPU, vendor=vendor, model=model, memory_mib=memory_mib, shared=shared)
        for index in range(count)
    )


def _is_extended(resource: str) -> bool:
    """With a name short enough to make ids from."""
    return "/" in resource[1:] and "kubernetes.io/" not in resource and len(resource) <= limits.ID_LENGTH - 3


def _kind_of(resource: str) -> tuple[str, str | None]:
    """Its devices' type, and for GPUs their vendor."""
    domain, _, name = resource.rpartition("/")
    return (GPU, domain.removesuffix(".com") or domain) if name == GPU else (resource, None)
