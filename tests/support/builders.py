"""Short ways to write inventory and requests, as the plain data that the API takes."""

GIB = 1024


def host(id, cpus=64, memory_mib=256 * GIB, **fields):
    return {"id": id, "cpus": cpus, "memory_mib": memory_mib, **fields}


def gpus(count, model="T4", first=0, **fields):
    return [{"id": f"gpu{n}", "type": "gpu", "model": model, **fields} for n in range(first, first + count)]


def gpu(**fields):
    return {"type": "gpu", **fields}


def vm(**fields):
    return fields
