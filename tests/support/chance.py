"""Small random regions and requests, in which every rule often binds."""

from tests.support.plain import CONDITIONS

ZONES = ["a", "b"]
HOST_IDS = [f"h{n}" for n in range(12)]
SHARED_STORAGES = ["san", "ceph"]
NETWORKS = ["n0", "n1", "n2"]
GROUPS = ["g0", "g1", "g2"]
OWNERS = {"allowed_projects": [["blue"]], "allowed_domains": [["east"]]}


def some(chance, likelihood, **choices):
    """Each field with the given likelihood, at one of its values."""
    return {name: chance.choice(values) for name, values in choices.items() if chance.random() < likelihood}


def random_region(chance):
    """Everything but hosts and workloads."""
    local = [f"{host}-{n}" for host in HOST_IDS for n in range(2)]
    return {
        "zones": [
            {"id": id, "enabled": chance.random() < 0.93} | some(chance, 0.2, tags=[["fast"]], labels=[{"rack": "z"}])
            for id in ZONES
        ],
        "tags": [
            {"id": "fenced", "default_strategy": "exclude"},
            {"id": "quiet", "condition": chance.choice(list(CONDITIONS))},
            {"id": "cold", "resource": "storage"} | some(chance, 0.5, default_strategy=["exclude", "avoid"]),
        ],
        "storages": [
            {"id": id, "capacity_mib": chance.choice([20, 40, 90]), "medium": chance.choice(["ssd", "ssd", "rotate"])}
            | ({"type": "rbd"} if id in SHARED_STORAGES else {})
            | some(chance, 0.15, ratio=[1.5], reserved_mib=[5], held_mib=[3], device_held_mib=[9], tags=[["cold"]])
            | some(chance, 0.15, measured_used_mib=[12])
            | some(chance, 0.04, online=[False], **OWNERS)
            for id in local + SHARED_STORAGES
        ],
        "networks": [
            {"id": id, "addresses": chance.choice([3, 8, 30])}
            | some(chance, 0.5, ipv6=[True], held_addresses=[1], tags=[["fast"]])
            | some(chance, 0.1, auto_allocate=[False], kind=["container"], **OWNERS)
            for id in NETWORKS
        ],
        "groups": [
            {"id": id, "policy": chance.choice(["apart", "apart", "together"]), "strict": chance.random() < 0.8}
            | {"domain": chance.choice(["host", "zone", "rack"]), "max_per_domain": chance.choice([1, 2])}
            for id in GROUPS
        ],
        "quotas": [
            {"id": f"q{n}"}
            | chance.choice([{"project": "blue"}, {"domain": "east"}, {"project": "red", "zone": "a"}, {"zone": "b"}])
            | some(chance, 0.3, workloads=[6], cpus=[9], memory_mib=[30], disk_mib=[50], devices=[3], nics=[4])
            for n in range(3)
        ],
    }


def random_host(chance, id):
    devices = [
        {"id": f"d{n}", "type": chance.choice(["gpu", "gpu", "gpu", "npu"]), "model": chance.choice("AB")}
        | chance.choice([{}, {"slots": 2}, {"shared": True}, {"shared": True}])
        | some(chance, 0.7, memory_mib=[12, 16])
        for n in chance.sample(range(4), chance.choice([0, 1, 2, 4]))
    ]
    return (
        {"id": id, "cpus": chance.choice([2, 4, 8.5]), "memory_mib": chance.choice([8, 16, 33]), "devices": devices}
        | {"storages": chance.sample([f"{id}-0", f"{id}-1", *SHARED_STORAGES], chance.randint(1, 4))}
        | {"networks": chance.sample(NETWORKS, chance.randint(1, 3))}
        | some(chance, 0.05, enabled=[False], online=[False], **OWNERS)
        | some(chance, 0.3, type=["baremetal", "container"], cpu_ratio=[0.5, 1.15, 3], memory_ratio=[1.5])
        | some(chance, 0.2, reserved_cpus=[1], reserved_memory_mib=[3], held_cpus=[0.5], held_memory_mib=[2])
        | some(chance, 0.15, device_held_cpus=[1.5], device_held_memory_mib=[6], max_workloads=[2])
        | some(chance, 0.5, tags=[["fast"], ["fast"], ["fenced"], ["fast", "fenced"]])
        | some(chance, 0.8, zone=ZONES, arch=["x86_64", "aarch64"], labels=[{"rack": "1"}, {"rack": "2"}])
    )


def random_shape(chance):
    def several(make):
        return [make() for _ in range(chance.choice([0, 0, 0, 1, 1, 2]))]

    def device():
        return (
            {"type": chance.choice(["gpu", "gpu", "gpu", "npu"])}
            | chance.choice([{}, {"count": 2}, {"share": 0.3}, {"share": 0.6}, {"memory_mib": 4}, {"memory_mib": 13}])
            | some(chance, 0.2, models=[["A"], ["A", "B"]], min_memory_mib=[14])
        )

    def disk():
        kinds = some(chance, 0.2, medium=["ssd"], type=["local", "rbd"])
        return (
            {"size_mib": chance.choice([4, 11, 25])}
            | kinds
            | some(chance, 0.07, storage=["san"], allow_tags=[["cold"]])
        )

    def nic():
        return some(chance, 0.2, network=NETWORKS, ipv6=[True], require_tags=[["fast"]])

    return (
        some(chance, 0.8, cpus=[0.25, 1, 3], memory_mib=[1, 4, 9])
        | some(chance, 0.1, host_type=["baremetal", "container"], zone=ZONES, arch=["x86_64"])
        | some(chance, 0.07, hosts=[chance.sample(HOST_IDS, 4)], exclude_tags=[["fast"], ["quiet"]])
        | some(chance, 0.07, require_labels=[{"rack": ["1", "z"]}, {"rack": []}], exclude_labels=[{"rack": ["2"]}])
        | some(chance, 0.25, require_tags=[["fast"], ["quiet"], ["fenced"]], prefer_tags=[["fenced"], ["quiet"]])
        | some(chance, 0.4, project=["blue", "red"], domain=["east"], groups=[["g0"], ["g1"], ["g2"], ["g0", "g1"]])
        | ({"standby": True} | some(chance, 0.5, standby_domain=["zone", "rack"]) if chance.random() < 0.15 else {})
        | {"devices": several(device), "disks": several(disk), "nics": several(nic)}
    )
