"""What the rules depend on besides the fleet and the request. Each decision records it, so that replay is exact."""

from scheduler.model.inventory.objects import HostType
from scheduler.model.record import Record


class RuleSettings(Record, frozen=True, kw_only=True):
    """The defaults are those of the decisions that were made before this was recorded."""

    default_host_types: tuple[HostType, ...] = ("hypervisor", "container")
    """Where a workload without a `host_type` may go."""
    version: int = 0
    """Rises when a release makes a rule decide differently. Replay then follows the rule of the decision's time.

    Version 1 refuses a device of unknown memory for `min_memory_mib`, takes the smallest device before the fullest,
    rates a host by the first scarce device that is asked for, and fails safe on a condition that cannot be evaluated.
    It also keeps moves and standbys to their host's type and architecture, and copies nothing from an offline host.
    Version 2 scores a crowded domain of a group by its rank among the domains, and not by its count. It also
    counts huge pages for each host as a whole.
    """


CURRENT_RULES = RuleSettings(default_host_types=("hypervisor",), version=2)
