"""Whether the region can migrate a guest, and where to, so that plans propose only moves that it would make."""

from scheduler.adapters.cloudpods import conventions
from scheduler.adapters.cloudpods.region.mapping.platforms import OWN_TYPES
from scheduler.adapters.cloudpods.region.rows import guest_rows, host_rows
from scheduler.model.inventory.source import Fields

_MIGRATING_PLATFORMS = ("hypervisor", "esxi", "openstack", "cloudpods")
# A guest keeps whatever its report leaves out of the request that placed it. These bind only that request: a named
# host would otherwise tie the guest to it for good, and lift the default strategies of tags for every later move.
_ONLY_AT_CREATION = {"hosts": None, "standby_hosts": None, "allow_tags": ()}


def move_fields(row: guest_rows.Guest, host: host_rows.Host, *, has_devices: bool) -> Fields:
    """A guest stays on its platform and with its provider, and enters no prepaid or dedicated host."""
    kinds = {
        conventions.PLATFORM: "" if host.host_type in OWN_TYPES else host.host_type,
        conventions.MANAGER: host.manager_id,
    }
    closed = [key for key, value in kinds.items() if not value]
    closed += [conventions.RESOURCE_TYPE] if host.resource_type in ("", "shared") else []
    required: dict[str, tuple[str, ...]] = {key: (value,) for key, value in kinds.items() if value}
    if row.cpu_numa_pin and host.enable_numa_allocate:
        # On a host that gives it no new pins, the region leaves a guest with those of the host that it left.
        required[conventions.PINS] = ()
    return {
        **_ONLY_AT_CREATION,
        "require_labels": required,
        "exclude_labels": dict.fromkeys(closed, ()),
        "stays_because": _why_it_stays(row, host, has_devices=has_devices),
    }


def _why_it_stays(row: guest_rows.Guest, host: host_rows.Host, *, has_devices: bool) -> str | None:
    if row.hypervisor == "pod":
        return "Cloudpods cannot migrate a pod."
    if host.host_type not in _MIGRATING_PLATFORMS:
        return "Cloudpods cannot migrate a guest from this type of host."
    if has_devices:
        return "Cloudpods cannot migrate a guest that has isolated devices. Detach them first."
    if row.backup_host_id:
        return "Cloudpods cannot migrate a guest that has a backup. Run climc server-delete-backup first."
    if row.status in ("start_migrate", "migrating", "live_migrating"):
        return "Cloudpods is migrating it already. Wait until it has arrived."
    if row.status.endswith(("_fail", "_failed")):
        return "Cloudpods cannot migrate a guest after a failure. Check it, and run climc server-syncstatus."
    return None
