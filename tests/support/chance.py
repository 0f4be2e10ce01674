"""Small random regions and requests, in which every rule often binds."""

ZONES = ["a", "b"]
HOST_IDS = [f"h{n}" for n in range(12)]


def some(chance, likelihood, **choices):
    """Each field with the given likelihood, at one of its values."""
    return {name: chance.choice(values) for name, values in choices.items() if chance.random() < likelihood}


def random_zone(chance, id):
    return {"id": id, "enabled": chance.random() < 0.85}


def random_host(chance, id):
    devices = [
        {"id": f"d{n}", "type": chance.choice(["gpu", "gpu", "gpu", "npu"]), "model": chance.choice("AB")}
        | some(chance, 0.7, shared=[True], memory_mib=[12, 16])
        for n in chance.sample(range(4), chance.choice([0, 0, 1, 2, 4]))
    ]
    return (
        {"id": id, "cpus": chance.choice([2, 4, 8.5]), "memory_mib": chance.choice([8, 16, 33]), "devices": devices}
        | some(chance, 0.08, enabled=[False], online=[False])
        | some(chance, 0.3, type=["baremetal", "container"], cpu_ratio=[0.5, 1.15, 3], memory_ratio=[1.5])
        | some(chance, 0.2, reserved_cpus=[1], reserved_memory_mib=[3], held_cpus=[0.5], held_memory_mib=[2])
        | some(chance, 0.8, zone=ZONES, arch=["x86_64", "aarch64"])
    )


def random_shape(chance):
    devices = [
        {"type": chance.choice(["gpu", "gpu", "gpu", "npu"])}
        | chance.choice([{}, {"count": 2}, {"share": 0.3}, {"share": 0.5}, {"memory_mib": 4}, {"memory_mib": 13}])
        | some(chance, 0.3, models=[["A"], ["A", "B"]])
        for _ in range(chance.choice([0, 0, 0, 1, 1, 2]))
    ]
    return (
        some(chance, 0.8, cpus=[0.25, 1, 3], memory_mib=[1, 4, 9])
        | some(chance, 0.15, host_type=["baremetal", "container"], zone=ZONES, arch=["x86_64"])
        | some(chance, 0.1, hosts=[chance.sample(HOST_IDS, 3)])
        | {"devices": devices}
    )
