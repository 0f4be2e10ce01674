"""The built-in policies. A policy is a weight for each score."""

from scheduler.model.decision import Weights
from scheduler.model.errors import InvalidError

_ALWAYS = {"smallest_machine": 1.0}

POLICIES: dict[str, Weights] = {
    "balanced": _ALWAYS | {"headroom": 2.0, "even_use": 1.0, "spare_devices": 2.0, "device_fit": 1.0},
    "spread": _ALWAYS | {"low_load": 4.0, "few_workloads": 1.0, "spare_devices": 1.0},
    "pack": _ALWAYS | {"tight_fit": 1.0, "in_use": 1.0, "spare_devices": 1.0, "device_fit": 2.0, "devices_usable": 8.0},
}


def weights_of(policy: str) -> Weights:
    if policy not in POLICIES:
        raise InvalidError({"policy": f"must be one of {', '.join(POLICIES)}"})
    return POLICIES[policy]
