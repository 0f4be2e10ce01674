"""Hosts with NUMA nodes, and workloads that ask for them."""

from tests.support.builders import GIB, host


def numa_host(id, nodes=2, cpus=8, gib=16, node_fields=(), **fields):
    """Each node has `cpus` and `gib`. `node_fields` has more fields for each, in order."""
    listed = [{"id": n, "cpus": f"{n * cpus}-{(n + 1) * cpus - 1}", "memory_mib": gib * GIB} for n in range(nodes)]
    for node, more in zip(listed, node_fields, strict=False):
        node.update(more)
    return host(id, nodes * cpus, nodes * gib * GIB, numa_nodes=listed, **fields)


def pinned(cpus, gib=1, policy="single-numa-node", **fields):
    return {"cpus": cpus, "memory_mib": gib * GIB, "numa_policy": policy, **fields}


def pin(node, cpus, gib=1):
    return {"node": node, "cpus": cpus, "memory_mib": gib * GIB}


def pins_of(reply):
    assert reply.status_code in (200, 201), reply.json
    return [workload.get("numa") for workload in reply.json["workloads"]]
