"""A GPU cluster with a queue, and what its operator and its users do."""

from scheduler.model.values.times import iso_time, ms_of
from tests.support.builders import GIB

DAY = 86_400


def nodes(count, per_rack=8, gpus=8, first=0, **fields):
    devices = [{"id": f"g{n}", "type": "gpu"} for n in range(gpus)]
    return [
        {
            "id": f"n{n:02}",
            "cpus": 64,
            "memory_mib": 512 * GIB,
            "devices": devices,
            "labels": {"rack": f"r{n // per_rack}"},
        }
        | fields
        for n in range(first, first + count)
    ]


def job(gpus=8, count=1, **fields):
    return {
        "count": count,
        "cpus": gpus,
        "memory_mib": gpus * GIB,
        "devices": [{"type": "gpu", "count": gpus}],
        **fields,
    }


def start(api, id, *workloads, **options):
    reply = api.place(*workloads, id=id, confirm=True, **options)
    assert reply.status_code == 201, reply.json
    return [each["host"] for each in reply.json["workloads"]]


def submit(api, id, *workloads, **options):
    """Returns the placement, which has started or waits."""
    reply = api.place(*workloads, id=id, **{"confirm": True, "queue_seconds": 30 * DAY} | options)
    assert reply.status_code == {"queued": 202}.get(reply.json.get("state"), 201), reply.json
    return reply.json


def settle(api):
    """Runs the round that the service runs by itself, and waits for it."""
    while api.manager.tasks.admissions.catch_up(even_if_not_due=True):
        pass


def promise(api, id, *shapes, starts=None, ends=None, **fields):
    """A capacity reservation for the project `p`."""
    times = {field: in_seconds(api, each) for field, each in (("starts_at", starts), ("ends_at", ends)) if each}
    return api.put(f"/v1/capacity_reservations/{id}", {"project": "p", "workloads": shapes, **times, **fields})


def finish(api, *ids):
    for id in ids:
        assert api.delete(f"/v1/placements/{id}").status_code == 204
    settle(api)


def placement(api, id):
    return api.get(f"/v1/placements/{id}").json


def states(api, *ids):
    return [placement(api, id)["state"] for id in ids]


def rules_of(reply):
    assert (reply.status_code, reply.json["code"]) == (409, "no_capacity"), reply.json
    return [reason["rule"] for reason in reply.json["reasons"]]


def in_seconds(api, seconds):
    return iso_time(round((api.clock.now_seconds + seconds) * 1000))


def seconds_until(api, time):
    return time and round(ms_of(time) / 1000 - api.clock.now_seconds)


def events(api, kind, **filters):
    return api.get("/v1/events", query_string={"kind": kind, **filters}).json["items"]
