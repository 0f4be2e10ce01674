"""What a host must offer to take a workload."""

from scheduler.engine.checks import Rule
from scheduler.engine.rules import baremetal, capacity, devices, identity, status

RULES: tuple[Rule, ...] = (
    status.status,
    identity.host_type,
    identity.zone,
    identity.named_hosts,
    identity.arch,
    baremetal.one_tenant,
    capacity.cpus_and_memory,
    devices.devices,
)
