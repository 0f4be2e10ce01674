"""A method for each call of the API."""

import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import datetime
from functools import partial
from typing import Any, Self, cast

from scheduler.client import types
from scheduler.client.errors import ServiceError, UnreachableError
from scheduler.client.following import following, through_outages

DEFAULT_URL = "http://127.0.0.1:8897"
# Below the time for which proxies commonly keep a silent connection.
_LONGEST_WAIT_SECONDS = 25


class Client:
    """Keeps its connections open between calls. Any number of threads may share one."""

    def __init__(
        self,
        url: str = DEFAULT_URL,
        token: str | None = None,
        *,
        timeout_seconds: float = 120,
        ca_file: str | None = None,
    ) -> None:
        """`url` may be those of several replicas, joined by commas. `self.url` is then the first.

        `ca_file` is the CA certificate to trust for an https URL, in place of the system's.
        """
        # Imported here, so that the command line can import this package without loading urllib3 for `--help`.
        from scheduler.client.transport import Transport

        self._transport = Transport(url, timeout_seconds, ca_file)
        self._call = self._transport.call
        self._wait_seconds = min(timeout_seconds / 2, _LONGEST_WAIT_SECONDS)
        self.url = self._transport.url
        if token:
            self.use_token(token)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._transport.close()

    def use_token(self, token: str) -> None:
        """For the calls from now on, as when a token is renewed."""
        self._transport.use_token(token)

    def apply(self, inventory: Mapping[str, Any] | bytes, *, dry_run: bool = False) -> dict[str, Any]:
        """Create or replace the objects listed, atomically. Bytes are sent as they are, and must be JSON.

        Returns a `Tally` for each collection. A dry run changes nothing, and adds `changes`: `PlannedChange`s.
        """
        return cast(dict[str, Any], self._call("PATCH", "inventory", body=inventory, dry_run=dry_run or None))

    def replace(
        self,
        inventory: Mapping[str, Any] | bytes,
        *,
        only: Sequence[str] | None = None,
        allow_mass_removal: bool = False,
        dry_run: bool = False,
    ) -> dict[str, Any]:
        """As `apply`, and remove what is not listed: from the collections that it has, or from `only` these."""
        if only is not None and not only:
            return self.apply(inventory, dry_run=dry_run)
        switches: dict[str, Any] = {"allow_mass_removal": allow_mass_removal or None, "dry_run": dry_run or None}
        return cast(dict[str, Any], self._call("PUT", "inventory", body=inventory, remove=only, **switches))

    def export(self) -> types.Inventory:
        return cast(types.Inventory, self._call("GET", "inventory"))

    def export_with_cursor(self) -> tuple[types.Inventory, str]:
        """Following events from the cursor gives exactly the changes that came after this inventory."""
        reply = self._transport.send("GET", ("inventory",), None, {})
        return self._transport.document(reply), reply.headers["X-Event-Cursor"]

    def list(self, collection: str, *, limit: int | None = None, offset: int = 0) -> types.Page[Any]:
        """The items are `Storage`s for "storages", and so on. `get`, `put` and `patch` return one such object."""
        return self._page(collection, limit, offset)

    def get(self, collection: str, id: str) -> Any:
        return self._call("GET", collection, id)

    def get_with_etag(self, collection: str, id: str) -> tuple[Any, str]:
        """A write that is given the ETag as `if_match` fails with `precondition_failed` if the object has changed."""
        reply = self._transport.send("GET", (collection, id), None, {})
        return self._transport.document(reply), reply.headers["ETag"]

    def put(self, collection: str, id: str, fields: Mapping[str, Any], *, if_match: str | None = None) -> Any:
        """Create the object, or replace it whole."""
        return self._call("PUT", collection, id, body=fields, if_match=if_match)

    def patch(self, collection: str, id: str, fields: Mapping[str, Any], *, if_match: str | None = None) -> Any:
        """Change these fields only. None resets one."""
        return self._call("PATCH", collection, id, body=fields, if_match=if_match)

    def delete(self, collection: str, id: str, *, force: bool = False, if_match: str | None = None) -> None:
        """`force`, for a host, releases its workloads too."""
        self._call("DELETE", collection, id, force=force or None, if_match=if_match)

    def cordon(self, id: str, *, reason: str | None = None) -> types.Host:
        """Close the host to new work until `uncordon`. Without a reason, a cordon that it has keeps its own."""
        stated = {} if reason is None else {"cordon": {"reason": reason}}
        return cast(types.Host, self.patch("hosts", id, {"enabled": False, **stated}))

    def uncordon(self, id: str) -> types.Host:
        return cast(types.Host, self.patch("hosts", id, {"enabled": None}))

    def status(self) -> types.Status:
        return cast(types.Status, self._call("GET", "status"))

    def sources(self) -> types.Page[types.Source]:
        return cast(types.Page[types.Source], self._call("GET", "sources"))

    def accept_removal(self, source: str) -> types.Source:
        """Remove the objects that the source no longer lists, whose removal was held."""
        return cast(types.Source, self._call("POST", "sources", source, "accept"))

    def zones(self, *, limit: int | None = None, offset: int = 0) -> types.Page[types.Zone]:
        return self.list("zones", limit=limit, offset=offset)

    def report_host(self, id: str, report: Mapping[str, Any]) -> types.AgentReceipt:
        """As an agent. From then on the host goes offline unless the call is repeated."""
        return cast(types.AgentReceipt, self._call("PUT", "hosts", id, "agent", body=report))

    def booked_devices(self, id: str) -> types.HostGpus:
        """As an agent: the host's GPUs, and the shares of them to deliver."""
        return cast(types.HostGpus, self._call("GET", "hosts", id, "agent", "devices"))

    def report_devices(self, id: str, workloads: Sequence[Mapping[str, Any]]) -> None:
        """As an agent: the whole GPUs that the host itself gave these workloads."""
        self._call("POST", "hosts", id, "agent", "devices", body={"workloads": workloads})

    def detach_agent(self, id: str) -> None:
        self._call("DELETE", "hosts", id, "agent")

    def hosts(
        self,
        *,
        type: str | None = None,
        zone: str | None = None,
        available: bool | None = None,
        overcommitted: bool | None = None,
        tag: str | None = None,
        storage: str | None = None,
        network: str | None = None,
        ids: Sequence[str] | None = None,
        label: Sequence[str] | None = None,
        device_model: str | None = None,
        closed: bool | None = None,
        search: str | None = None,
        order: str | None = None,
        limit: int | None = None,
        offset: int = 0,
    ) -> types.Page[types.Host]:
        """`ids` may hold names too. Each of `label` is `KEY` or `KEY=VALUE`."""
        filters = {"type": type, "zone": zone, "available": available, "overcommitted": overcommitted}
        filters |= {"tag": tag, "storage": storage, "network": network}
        filters |= {"device_model": device_model, "closed": closed, "search": search, "order": order}
        return self._page("hosts", limit, offset, ids=ids, label=label or None, **filters)

    def candidates(self, *, limit: int | None = None, offset: int = 0, **filters: Any) -> types.Page[types.Host]:
        """Hosts, and then bare metal. The filters are those of `hosts`, and `type` may be "host" or "all" too."""
        return self._page("candidates", limit, offset, **filters)

    def host(self, id: str) -> types.Host:
        return cast(types.Host, self._call("GET", "hosts", id))

    def report_load(self, workloads_by_host: Mapping[str, Sequence[Mapping[str, Any]]]) -> types.Receipt:
        """Each workload has its `id`, and the `cpus` and `memory_mib` that it uses now."""
        hosts = [{"id": id, "workloads": workloads} for id, workloads in workloads_by_host.items()]
        return cast(types.Receipt, self._call("POST", "load", body={"hosts": hosts}))

    def workloads(
        self,
        *,
        state: str | None = None,
        host: str | None = None,
        project: str | None = None,
        source: str | None = None,
        placement: str | None = None,
        limit: int | None = None,
        offset: int = 0,
    ) -> types.Page[types.Workload]:
        filters = {"state": state, "host": host, "project": project, "source": source, "placement": placement}
        return self._page("workloads", limit, offset, **filters)

    def workload(self, id: str) -> types.Workload:
        return cast(types.Workload, self._call("GET", "workloads", id))

    def place(self, request: Mapping[str, Any]) -> types.Placement:
        """`request` is the body of `POST /v1/placements`. Raises `RefusedError` if nothing fits.

        With `queue_seconds` it may return a placement whose `state` is "queued": see `wait`.
        """
        # With its id fixed before the first try, a request that is sent twice is reserved once.
        id = uuid.uuid4().hex[:20] if request.get("id") is None else request["id"]
        try:
            return cast(types.Placement, self._call("POST", "placements", body={**request, "id": id}))
        except UnreachableError as error:
            error.placement_id = id
            raise

    def placement(self, id: str) -> types.Placement:
        return cast(types.Placement, self._call("GET", "placements", id))

    def placements(
        self,
        *,
        state: str | None = None,
        project: str | None = None,
        host: str | None = None,
        kind: str | None = None,
        limit: int | None = None,
        offset: int = 0,
    ) -> types.Page[types.ListedPlacement]:
        return self._page("placements", limit, offset, state=state, project=project, host=host, kind=kind)

    def queue(self, *, project: str | None = None, limit: int | None = None, offset: int = 0) -> types.Queue:
        """The requests that wait, in order, and each project's share. One page of them, 100 by default."""
        return cast(types.Queue, self._call("GET", "queue", project=project, limit=limit, offset=offset))

    def wait(self, id: str, *, on_queued: Callable[[types.Placement], None] | None = None) -> types.Placement:
        """Returns the placement once it has left the queue, admitted or not. It reconnects while the service is down.

        `on_queued` gets the waiting placement at the start and after each of its events, as when victims are named.
        """
        while True:
            # The cursor is read first, so that no event falls between it and the placement.
            cursor = through_outages(partial(self.events, after="now"), "events")["cursor"]
            placement = through_outages(partial(self.placement, id), "the placement")
            if placement["state"] != "queued":
                return placement
            if on_queued:
                on_queued(placement)
            try:
                next(self.follow(cursor, kind="placement", id=id))
            except ServiceError as error:
                if error.code != "cursor_expired":
                    raise

    def extend(self, id: str, ttl_seconds: float) -> types.Placement:
        """Keep a pending placement for this long from now."""
        return cast(types.Placement, self._call("POST", "placements", id, "extend", body={"ttl_seconds": ttl_seconds}))

    def confirm(self, id: str) -> types.Placement:
        return cast(types.Placement, self._call("POST", "placements", id, "confirm"))

    def release(self, id: str) -> None:
        self._call("DELETE", "placements", id)

    def release_workload(self, id: str) -> None:
        self._call("DELETE", "workloads", id)

    def plan(self, kind: types.PlanKind, **fields: Any) -> types.Plan:
        """The fields are those of `POST /v1/plans`. It changes nothing."""
        return cast(types.Plan, self._call("POST", "plans", body={"kind": kind, **fields}))

    def start_rollout(self, plan: Mapping[str, Any], **fields: Any) -> types.Rollout:
        """The other fields are those of `POST /v1/rollouts`, such as `id`, `max_hosts_down` and `dry_run`."""
        # With its id fixed before the first try, a request that is sent twice starts one rollout.
        body = {"id": uuid.uuid4().hex[:12], "plan": plan, **fields}
        return cast(types.Rollout, self._call("POST", "rollouts", body=body))

    def rollouts(self, *, limit: int | None = None, offset: int = 0) -> types.Page[types.RolloutStanding]:
        return self._page("rollouts", limit, offset)

    def rollout(self, id: str) -> types.Rollout:
        return cast(types.Rollout, self._call("GET", "rollouts", id))

    def rollout_steps(self, id: str, *, limit: int | None = None, offset: int = 0) -> types.Page[types.Step]:
        """Newest first, with those that have ended."""
        return cast(types.Page[types.Step], self._call("GET", "rollouts", id, "steps", limit=limit, offset=offset))

    def next_steps(self, rollout: str) -> types.RolloutStanding:
        """Reserve what may start now. `steps` has all that are in flight, so claim one with `start_step`."""
        return cast(types.RolloutStanding, self._call("POST", "rollouts", rollout, "next"))

    def start_step(self, rollout: str, step: str, owner: str) -> types.Step:
        """Act on the step only if this returns."""
        return cast(types.Step, self._call("POST", "rollouts", rollout, "steps", step, "start", body={"owner": owner}))

    def report_step(self, rollout: str, step: str, outcome: str, message: str | None = None) -> types.Step:
        """`outcome` is "done" or "failed"."""
        body = {"outcome": outcome, "message": message}
        return cast(types.Step, self._call("POST", "rollouts", rollout, "steps", step, body=body))

    def pause_rollout(self, id: str) -> types.Rollout:
        return cast(types.Rollout, self._call("POST", "rollouts", id, "pause"))

    def resume_rollout(self, id: str, *, skip: Sequence[str] = ()) -> types.Rollout:
        """What has failed is tried again, except for the hosts in `skip`."""
        return cast(types.Rollout, self._call("POST", "rollouts", id, "resume", body={"skip": skip}))

    def cancel_rollout(self, id: str) -> types.Rollout:
        return cast(types.Rollout, self._call("DELETE", "rollouts", id))

    def history(
        self,
        *,
        since: datetime | None = None,
        until: datetime | None = None,
        outcome: str | None = None,
        dry_run: bool | None = None,
        project: str | None = None,
        host: str | None = None,
        workload: str | None = None,
        name: str | None = None,
        request_id: str | None = None,
        limit: int | None = None,
        offset: int = 0,
    ) -> types.Page[types.HistoryItem]:
        """Newest first. A time without a zone is UTC."""
        filters = {"since": since, "until": until, "outcome": outcome, "dry_run": dry_run}
        filters |= {"project": project, "host": host, "workload": workload, "name": name, "request_id": request_id}
        return self._page("history", limit, offset, **filters)

    def explain(self, id: str) -> types.Decision:
        """A pod may be given as `namespace/name`."""
        return cast(types.Decision, self._call("GET", "history", *id.split("/", 1)))

    def explain_host(self, id: str, host: str, *, workload: str | None = None) -> types.Verdict:
        return cast(types.Verdict, self._call("GET", "history", id, "hosts", host, workload=workload))

    def replay(self, id: str, *, policy: str | None = None) -> types.Replay:
        return cast(types.Replay, self._call("POST", "history", id, "replay", body={"policy": policy}))

    def events(
        self,
        *,
        after: str | None = None,
        wait_seconds: float | None = None,
        last: int | None = None,
        limit: int | None = None,
        **filters: Any,
    ) -> types.Events:
        """One page, oldest first. The filters are kind, id, host, project, actor, cause, since and until."""
        query = {"after": after, "wait_seconds": wait_seconds, "last": last, "limit": limit, **filters}
        return cast(types.Events, self._call("GET", "events", **query))

    def follow(self, after: str = "now", **filters: Any) -> Iterator[types.Event]:
        """Every event after the cursor, for ever. It reconnects while the service is down.

        Raises `ServiceError` with the code `cursor_expired` when the caller must list again.
        """
        # Not in the generator, which would put off "now" until its first step.
        cursor = self.events(after=after, **filters)["cursor"] if after == "now" else after
        return following(partial(self.events, wait_seconds=self._wait_seconds, **filters), cursor)

    def add_usage(self, samples: Sequence[Mapping[str, Any]]) -> types.UsageReceipt:
        """Not tried again once it may have arrived, since the samples would count twice."""
        return cast(types.UsageReceipt, self._call("POST", "usage", body={"samples": samples}))

    def recommendations(
        self,
        *,
        namespace: str | None = None,
        workload: str | None = None,
        container: str | None = None,
        order: str | None = None,
        limit: int | None = None,
        offset: int = 0,
    ) -> types.Recommendations:
        """`order` is "name", or "cpus" or "memory" to list the largest savings first."""
        query: dict[str, Any] = {"namespace": namespace, "workload": workload, "container": container, "order": order}
        return cast(types.Recommendations, self._call("GET", "recommendations", limit=limit, offset=offset, **query))

    def histograms(self, namespace: str, workload: str, container: str) -> types.UsageHistograms:
        return cast(types.UsageHistograms, self._call("GET", "recommendations", namespace, workload, container))

    def _page(self, listing: str, limit: int | None, offset: int, **filters: Any) -> types.Page[Any]:
        # A query string cannot say an empty list, and without `ids` the service would list everything.
        if filters.get("ids") is not None and not filters["ids"]:
            return {"items": [], "total": 0}
        return cast(types.Page[Any], self._call("GET", listing, limit=limit, offset=offset, **filters))
