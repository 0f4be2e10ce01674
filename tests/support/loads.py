"""Measured hosts and their reports."""

from tests.support.builders import host


def measured(id, cpus=32, **fields):
    return host(id, cpus=cpus, **{"cpu_ratio": 2, "overcommit": "measured"} | fields)


def tenants(host, count=4, cpus=8, **fields):
    return [{"id": f"{host}-{n}", "host": host, "cpus": cpus, **fields} for n in range(count)]


def report(api, host, cpus_by_id, **fields):
    workloads = [{"id": id, "cpus": cpus} for id, cpus in cpus_by_id.items()]
    reply = api.post(f"/v1/hosts/{host}/load", {"workloads": workloads, **fields})
    assert reply.status_code == 200, reply.json
    return reply.json


def each_using(cpus, host="h1", count=4):
    return {f"{host}-{n}": cpus for n in range(count)}


def cpu_load(api, host="h1"):
    return api.get(f"/v1/hosts/{host}").json["load"]["cpus"]


def report_at_random(api, chance, hosts, most=1.2):
    """Most of each host's workloads, and now and then one that is not there. Returns what was sent."""
    booked = api.get("/v1/workloads?limit=10000").json["items"]
    sent = {id: [] for id in hosts}
    for each in booked:
        for id in hosts:
            if chance.random() < (0.9 if each["host"] == id else 0.01):
                share = chance.choice([0, 0.125, 0.25, 0.5, most])
                use = {"cpus": round(each["cpus"] * share, 3), "memory_mib": int(each["memory_mib"] * share)}
                sent[id].append({"id": each["id"], **use})
    reply = api.post("/v1/load", {"hosts": [{"id": id, "workloads": some} for id, some in sent.items()]})
    assert reply.status_code == 200, reply.json
    return sent
