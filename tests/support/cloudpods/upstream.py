"""A stand-in for upstream's scheduler, with the calls that `cloudpods compare` makes.

Like the real one it answers from a cached copy of the region, which `reload` renews, keeps nothing for GPUs, and counts
no standby disks. Its filters are those of status, CPUs and memory; a test adds others through `refusals`.
"""

import copy
import json

from tests.support.cloudpods.server import Reply, Server

CALLERS_TOKEN, STORAGE_KEY = "token-of-an-earlier-caller", "key-of-a-storage"
_SIZES = {"cpu": ("vcpu_count", "cpu_count"), "mem": ("vmem_size", "mem_size")}


class FakeUpstream(Server):
    def __init__(self, region):
        super().__init__()
        self._region = region
        self.counts_stopped = False
        self.pending = {}
        """By host: `{"cpu": 2, "memory": 4096}`."""
        self.refusals = {}
        """By host: a filter's name and its reason."""
        self.history = {}
        """The requests of earlier placements by session id, oldest first."""
        self.reload()

    def reload(self):
        self._rows = {
            name: copy.deepcopy(self._region.rows(name))
            for name in ("hosts", "servers", "storages", "hoststorages", "disks")
        }

    def asked(self, action):
        return [request.body for request in self.requests if request.path == f"/scheduler/{action}"]

    def answer(self, request):
        if request.path == "/version":
            return Reply(200, b"release/3.12(2de2952)")
        _, _, action, *id = request.path.split("/")
        return getattr(self, f"_{action.replace('-', '_')}")(request.body, *id)

    def _candidate_list(self, body):
        is_wanted = lambda host: (host["host_type"] == "baremetal") == (body["type"] == "baremetal")  # noqa: E731
        rows = [self._row(host) for host in self._rows["hosts"] if is_wanted(host)]
        return Reply(200, {"data": rows[: body["limit"]], "total": len(rows), "limit": body["limit"], "offset": 0})

    def _candidate_detail(self, body, id):
        (host,) = (host for host in self._rows["hosts"] if host["id"] == id)
        guests, running = self._guests(host), self._guests(host, stopped=False)
        detail = {field: host[field] for field in ("id", "name", "cpu_count", "mem_size")}
        detail |= {"cpu_cmtbound": host["cpu_cmtbound"] or 8, "mem_cmtbound": host["mem_cmtbound"] or 1}
        detail |= {"guest_count": len(guests), "running_guest_count": len(running), "creating_guest_count": 0}
        for size, suffix in _SIZES.values():
            detail[f"running_{suffix}"] = sum(guest[size] for guest in running)
            detail[f"required_{suffix}"] = sum(guest[size] for guest in guests)
            detail[f"creating_{suffix}"] = 0
        return Reply(200, {"candidate": detail | {"storages": [{"storage_conf": {"key": STORAGE_KEY}}]}})

    def _forecast(self, body):
        verdicts = list(self._verdicts(body))
        allowed = min(sum(capacity for _, capacity, _ in verdicts), body["count"])
        filtered = [
            {"id": row["id"], "name": row["name"], "filter_name": refusal[0], "reasons": [refusal[1]]}
            for row, _, refusal in verdicts
            if refusal
        ]
        counts = {"can_create": allowed == body["count"], "req_count": body["count"], "allow_count": allowed}
        return Reply(200, counts | {"filtered_candidates": filtered[: body.get("suggestion_limit") or 100]})

    def _test(self, body):
        rows = [{"id": row["id"], "capacity": capacity} for row, capacity, _ in self._verdicts(body) if capacity]
        return Reply(200, {"data": rows, "total": len(rows), "limit": body["suggestion_limit"], "offset": 0})

    def _history_list(self, body):
        # The real one ignores `limit` too.
        rows = [{"session_id": id, "is_suggestion": False} for id in reversed(self.history)]
        return Reply(200, {"data": rows, "total": len(rows), "offset": 0, "limit": len(rows)})

    def _history_detail(self, body, id):
        if not self.history.get(id):
            return Reply(400, {"code": 400, "details": f"Error #01: History '{id}' not found\n"})
        task = {"data": {"UserCred": {"TokenCredential": {"Token": CALLERS_TOKEN}}}}
        raw = json.dumps(self.history[id]) if body.get("raw") else ""
        return Reply(200, {"history": {"session_id": id, "input": raw, "tasks": [task]}})

    def _verdicts(self, body):
        host_type = "baremetal" if body["hypervisor"] == "baremetal" else "hypervisor"
        for host in self._rows["hosts"]:
            if host["host_type"] != host_type or body.get("prefer_host_id", host["id"]) != host["id"]:
                continue
            row, capacities = self._row(host), {}
            for name, column in (("host_cpu", "cpu"), ("host_memory", "mem")):
                wanted, free = body[_SIZES[column][0]], row[column]["free"]
                capacities[name, f"no enough resource, requested: {wanted}, free: {free}"] = max(free // wanted, 0)
            refusals = [
                not host["enabled"] and ("host_status", "enable_status is 'false', expected 'true'"),
                self.refusals.get(host["id"]),
                *(refusal for refusal, capacity in capacities.items() if not capacity),
            ]
            refusal = next(filter(None, refusals), None)
            yield row, 0 if refusal else min(capacities.values()), refusal

    def _guests(self, host, *, stopped=True):
        here = (guest for guest in self._rows["servers"] if host["id"] in (guest["host_id"], guest["backup_host_id"]))
        return [guest for guest in here if stopped or guest["status"] != "ready"]

    def _row(self, host):
        pending, guests = self.pending.get(host["id"]), self._guests(host, stopped=self.counts_stopped)
        row = {field: host[field] for field in ("id", "name", "status", "host_status", "host_type")}
        row |= {"enable_status": "enable" if host["enabled"] else "disable", "pending_usage": pending}
        attached = {link["storage_id"] for link in self._rows["hoststorages"] if link["host_id"] == host["id"]}
        local = [each for each in self._rows["storages"] if each["id"] in attached and each["storage_type"] == "local"]
        local_ids, total = {each["id"] for each in local}, sum(each["capacity"] for each in local)
        used = sum(disk["disk_size"] for disk in self._rows["disks"] if disk["storage_id"] in local_ids)
        row["storage"] = {"free": total - used, "reserverd": 0, "total": total}
        if host["host_type"] == "baremetal":
            sizes = host["cpu_count"], host["mem_size"], sum(disk["size"] for disk in host["storage_info"])
            for column, total in zip(("cpu", "mem", "storage"), sizes, strict=True):
                row[column] = {"free": 0 if self._guests(host) else total, "reserverd": 0, "total": total}
            return row
        for column, held, usual_ratio in (("cpu", "cpu", 8), ("mem", "memory", 1)):
            size, field = _SIZES[column]
            total, reserved = int(host[field] * (host[f"{column}_cmtbound"] or usual_ratio)), host[f"{column}_reserved"]
            used = sum(guest[size] for guest in guests) + (pending or {}).get(held, 0)
            row[column] = {"free": total - reserved - used, "reserverd": reserved, "total": total}
        return row
