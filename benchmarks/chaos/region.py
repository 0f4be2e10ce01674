"""A region with too little of everything, and what a workload takes of it. It shares no code with the engine."""

from collections import Counter

HOSTS = {
    f"h{n}": {
        "id": f"h{n}",
        "zone": "ab"[n % 2],
        "cpus": 10,
        "memory_mib": 20480,
        "storages": ["san"],
        "networks": ["lan"],
        "devices": [{"id": f"gpu{index}", "type": "gpu", "shared": True} for index in range(2 if n < 3 else 0)],
    }
    for n in range(8)
}
# Of a type that the clients do not ask for, so a fault can count on its room.
HOSTS["spare"] = {"id": "spare", "type": "container", "zone": "a", "cpus": 8, "memory_mib": 1024}
FILLS_SPARE = {"host_type": "container", "hosts": ["spare"], "cpus": 8, "memory_mib": 512}
GROUPS = {
    "by-host": {"id": "by-host", "domain": "host", "max_per_domain": 1},
    "by-zone": {"id": "by-zone", "domain": "zone", "max_per_domain": 2},
}
STORAGE_MIB, ADDRESSES, QUOTA_CPUS = 8192, 8, 12
INVENTORY = {
    "zones": [{"id": "a"}, {"id": "b"}],
    "hosts": list(HOSTS.values()),
    "groups": list(GROUPS.values()),
    "storages": [{"id": "san", "type": "rbd", "capacity_mib": STORAGE_MIB}],
    "networks": [{"id": "lan", "addresses": ADDRESSES}],
    "quotas": [{"id": "blue", "project": "blue", "cpus": QUOTA_CPUS}],
}
GUESTS = {f"guest{n:02}": f"full{n:02}" for n in range(12)}
"""The workloads of the source, each with the host that it fills."""
KINDS = ("cpus", "memory", "devices", "storage", "network", "group", "quota")


def random_shape(chance):
    """All amounts are exact in binary, so sums of them are too."""
    extras = {
        "devices": [{"type": "gpu"} | chance.choice([{}, {"count": 2}, {"share": 0.5}, {"share": 0.25}])],
        "disks": [{"size_mib": chance.choice([512, 1024, 2048])}],
        "nics": [{}] * chance.choice([1, 1, 2]),
        "groups": [chance.choice(list(GROUPS))],
        "project": "blue",
    }
    size = {"cpus": chance.choice([0.5, 1, 2, 4]), "memory_mib": chance.choice([1024, 2048, 4096, 8192])}
    return size | {name: value for name, value in extras.items() if chance.random() < 0.3}


def takes(workload):
    """The amount of each resource, keyed by its kind and its name."""
    host = workload["host"]
    amounts = Counter({("cpus", host): workload["cpus"], ("memory", host): workload["memory_mib"]})
    for device in workload.get("devices", ()):
        amounts["devices", f"{host}/{device['id']}"] += device["share"]
    for disk in workload.get("disks", ()):
        amounts["storage", disk["storage"]] += disk["size_mib"]
    for nic in workload.get("nics", ()):
        amounts["network", nic["network"]] += 1
    for group in workload.get("groups", ()):
        amounts["group", f"{group}/{host if GROUPS[group]['domain'] == 'host' else _zone_of(host)}"] += 1
    if workload.get("project") == "blue":
        amounts["quota", "blue"] += workload["cpus"]
    return amounts


def _zone_of(host):
    return HOSTS[host]["zone"] if host in HOSTS else "the source's"


def capacity(resource):
    match resource[0], *resource[1].split("/"):
        case "cpus" | "memory", host if host in GUESTS.values():
            return 0
        case "cpus", host:
            return HOSTS[host]["cpus"]
        case "memory", host:
            return HOSTS[host]["memory_mib"]
        case "devices", host, device:
            return sum(each["id"] == device for each in HOSTS[host]["devices"])
        case "group", group, _:
            return GROUPS[group]["max_per_domain"]
    return {("storage", "san"): STORAGE_MIB, ("network", "lan"): ADDRESSES, ("quota", "blue"): QUOTA_CPUS}[resource]
