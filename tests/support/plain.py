"""A second opinion on the engine: plain loops over plain data, sharing no code with it."""

import itertools
import math
from fractions import Fraction


def exact(number):
    return Fraction(str(number))


class PlainRegion:
    def __init__(self):
        self.zones, self.hosts, self.workloads = {}, {}, {}

    def guests(self, host):
        return [each for each in self.workloads.values() if each["host"] == host["id"]]

    def offered(self, host, field):
        ratio = 1 if host.get("type") == "baremetal" else host.get(f"{field[:6].rstrip('s')}_ratio", 1)
        step = Fraction(1, 1000) if field == "cpus" else 1
        total = (exact(host[field]) - exact(host.get(f"reserved_{field}", 0))) * exact(ratio)
        return math.floor(total / step) * step - exact(host.get(f"held_{field}", 0))

    def free(self, host, field):
        return self.offered(host, field) - sum(exact(each.get(field, 0)) for each in self.guests(host))

    def device_free(self, host, device):
        uses = [use for each in self.guests(host) for use in each.get("devices", ()) if use["id"] == device["id"]]
        return 1 - sum(part_of(device, use) for use in uses)

    def faults(self, host, shape):
        """The rules that keep the shape off the host."""
        type = host.get("type", "hypervisor")
        zone_is_open = self.zones.get(host.get("zone"), {}).get("enabled", True)
        passes = {
            "status": host.get("enabled", True) and host.get("online", True) and zone_is_open,
            "host_type": type == shape["host_type"] if "host_type" in shape else type != "baremetal",
            "zone": shape.get("zone", host.get("zone")) == host.get("zone"),
            "hosts": host["id"] in shape.get("hosts", [host["id"]]),
            "arch": shape.get("arch", host.get("arch")) == host.get("arch"),
            "occupied": shape.get("host_type") != "baremetal" or not self.guests(host),
            "cpus": not shape.get("cpus") or exact(shape["cpus"]) <= self.free(host, "cpus"),
            "memory": not shape.get("memory_mib") or shape["memory_mib"] <= self.free(host, "memory_mib"),
            "devices": any(
                self.devices_hold(host, shape, chosen)
                for chosen in itertools.product(host.get("devices", ()), repeat=len(device_units(shape)))
            ),
        }
        return {rule for rule, passed in passes.items() if not passed}

    def devices_hold(self, host, shape, chosen):
        taken = {}
        for wanted, device in zip(device_units(shape), chosen, strict=True):
            is_part = wanted.get("share", 1) < 1 or "memory_mib" in wanted
            if (
                device["type"] != wanted["type"]
                or device.get("model") not in wanted.get("models", [device.get("model")])
                or (is_part and not device.get("shared"))
                or device.get("memory_mib", 0) < wanted.get("memory_mib", 0)
            ):
                return False
            taken[device["id"]] = taken.get(device["id"], 0) + part_of(device, wanted)
        return all(taken[device["id"]] <= self.device_free(host, device) for device in chosen)

    def spread_score(self, host, shape):
        """The `spread` policy from its description, as an exact number."""
        if shape.get("host_type") == "baremetal":
            return -exact(host["cpus"]), -host["memory_mib"], -len(host.get("devices", ()))
        free = sum(
            max(self.free(host, field), 0) / Fraction(self.offered(host, field))
            for field in ("cpus", "memory_mib")
            if self.offered(host, field) > 0
        )
        has_free_device = any(self.device_free(host, device) > 0 for device in host.get("devices", ()))
        spares_devices = not shape.get("devices") and not has_free_device
        return 4 * Fraction(free) / 2 + Fraction(1, 1 + len(self.guests(host))) + spares_devices

    def overfilled(self):
        """The ids of the hosts that hold more than they have."""
        return [
            host["id"]
            for host in self.hosts.values()
            if (self.guests(host) and min(self.free(host, "cpus"), self.free(host, "memory_mib")) < 0)
            or any(self.device_free(host, device) < 0 for device in host.get("devices", ()))
        ]


def device_units(shape):
    return [wanted for wanted in shape.get("devices", ()) for _ in range(wanted.get("count", 1))]


def part_of(device, use):
    if use.get("memory_mib"):
        return Fraction(use["memory_mib"], device.get("memory_mib") or 1)
    return exact(use.get("share", 1))
