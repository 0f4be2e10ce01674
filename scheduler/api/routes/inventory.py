"""The inventory as one document, and each collection in it."""

from collections.abc import Collection, Mapping
from functools import partial
from typing import Any

import flask
from msgspec.structs import asdict

from scheduler.api import views
from scheduler.api.access import caller
from scheduler.api.routing import Routes, if_match, json_reply, listing_reply, load, page_reply
from scheduler.api.schemas import queries, replies
from scheduler.api.schemas.agents import AgentReportSchema
from scheduler.api.schemas.base import Schema
from scheduler.api.schemas.inventory import SCHEMAS, InventorySchema, TolerantHostSchema
from scheduler.inventory.agents import AgentManager
from scheduler.inventory.overrides import patched
from scheduler.managers.candidates import CandidateManager
from scheduler.managers.data import DataManager, Written
from scheduler.managers.expire import ExpireManager
from scheduler.model.errors import ForbiddenError, InvalidError
from scheduler.model.inventory.agent import HARDWARE
from scheduler.model.inventory.objects import Host
from scheduler.model.placement.booking import COLLECTIONS, Booking, WorkloadFilter, noun_of
from scheduler.model.record import checksum
from scheduler.model.values import limits

routes = Routes("Inventory")

_APPLYING: dict[str, Any] = {
    "body": InventorySchema(),
    "max_body_bytes": limits.INVENTORY_BYTES,
    "example": {
        "zones": [{"id": "a"}],
        "hosts": [
            {"id": id, "zone": "a", "cpus": 64, "memory_mib": 262144, "devices": [{"id": "gpu1", "type": "gpu"}]}
            for id in ("h1", "h2")
        ],
    },
    "replies": {200: replies.ApplyReply},
}
_CONFLICTS = ("in_use", "id_conflict", "no_capacity")
_AGENT_REPORT = AgentReportSchema()
_HOST_PAGE = replies.page_of(replies.HostReply)


@routes.add("GET /v1/inventory", "Export everything but pending workloads", replies={200: InventorySchema})
def export(data: DataManager) -> flask.Response:
    inventory, cursor = data.export()
    return listing_reply({name: [views.exported(item) for item in items] for name, items in inventory.items()}, cursor)


@routes.add(
    "PATCH /v1/inventory",
    "Create or replace the objects listed, atomically",
    query=queries.ApplyQuery(),
    conflicts=_CONFLICTS,
    **_APPLYING,
)
def apply(data: DataManager, body: dict[str, Any], query: dict[str, Any]) -> views.Document:
    tally, changes = data.apply(body, observed_at_ms=body.pop("observed_at", None), **query)
    return {**tally, "changes": list(map(views.planned_change, changes))} if query.get("dry_run") else tally


@routes.add(
    "PUT /v1/inventory",
    "As PATCH, and remove the API's unlisted objects from the collections that the document has",
    query=queries.ReplaceQuery(),
    conflicts=(*_CONFLICTS, "mass_removal"),
    **_APPLYING,
)
def replace(data: DataManager, body: dict[str, Any], query: dict[str, Any]) -> views.Document:
    return apply(data, body, {"remove_from": query.pop("remove", COLLECTIONS), **query})


@routes.add("GET /v1/hosts", "List hosts, with usage", query=queries.HostQuery(), replies={200: _HOST_PAGE})
def list_hosts(candidates: CandidateManager, query: dict[str, Any]) -> flask.Response:
    return page_reply(candidates.list_hosts(*queries.split_host_query(query)), views.item)


@routes.add(
    "GET /v1/candidates",
    "List hosts and then bare metal, with usage",
    query=queries.CandidateQuery(),
    replies={200: _HOST_PAGE},
)
def list_candidates(candidates: CandidateManager, query: dict[str, Any]) -> flask.Response:
    return page_reply(candidates.list_hosts(*queries.split_host_query(query), bare_metal_last=True), views.item)


@routes.add(
    "DELETE /v1/hosts/<id>",
    "Remove a host",
    query=queries.DeleteHostQuery(),
    replies={204: None},
    conflicts=("in_use",),
    checks_etag=True,
)
def delete_host(data: DataManager, id: str, query: dict[str, Any]) -> None:
    data.delete("hosts", id, if_match=if_match(), **query)


@routes.add(
    "GET /v1/workloads",
    "List workloads by id, pending ones included",
    query=queries.WorkloadQuery(),
    replies={200: replies.page_of(replies.WorkloadReply)},
)
def list_workloads(candidates: CandidateManager, data: DataManager, query: dict[str, Any]) -> flask.Response:
    filters, window = queries.split_window(query)
    listed = data.list_workloads(WorkloadFilter(**filters), window)
    if not listed.total and "host" in filters:
        candidates.check_host_filter(filters["host"])
    return page_reply(listed, views.workload)


@routes.add(
    "DELETE /v1/workloads/<id>",
    "Release a workload, if it is there",
    need="place",
    replies={204: None},
    checks_etag=True,
)
def release_workload(expire: ExpireManager, id: str) -> None:
    expire.release_workload(id, if_match())


def _hardware_from_agent(id: str, host: Mapping[str, Any]) -> dict[str, Any]:
    """What an agent writes counts as a report, so that it replaces nothing of the operator's."""
    caller().require_host(id)
    if host.keys() - {"id", *HARDWARE}:
        raise ForbiddenError(f"an agent may state only {', '.join(HARDWARE)}; other fields need the role admin")
    return {field: host[field] for field in HARDWARE if field in host}


def _schema_for_editing(whole: Schema, current: Any, edited: Collection[str]) -> Schema:
    """A host's hardware can shrink below what an operator has set. Such a host can still be edited or cordoned."""
    if not isinstance(current, Host):
        return whole
    existing = {path: problem for path, problem in whole.check(asdict(current)).items() if path not in edited}
    return TolerantHostSchema(existing) if existing else whole


def _add_item_routes(collection: str) -> None:
    path, noun, schema = f"/v1/{collection}/<id>", noun_of(collection), SCHEMAS[collection]
    whole, reply = schema(), replies.ITEM_REPLIES[collection]
    read_only = replies.reply_fields(reply).keys() - whole.load_fields.keys()
    writes: dict[str, Any] = {
        "need": "report" if collection == "hosts" else "administer",
        "raw_body": True,
        "checks_etag": True,
        "replies": {200: reply},
        "conflicts": (
            "in_use",
            "change_pending",
            "id_conflict",
            *["no_capacity"] * (collection == "capacity_reservations"),
        ),
    }

    def stated(id: str, body: Mapping[str, Any]) -> dict[str, Any]:
        if body.get("id", id) != id:
            raise InvalidError({"id": f"must be {id!r}, as in the path"})
        return {**body, "id": id}

    @routes.add(f"GET {path}", f"Show a {noun}", replies={200: reply})
    def show(candidates: CandidateManager, data: DataManager, id: str) -> Any:
        return _show(candidates, data, collection, id)

    @routes.add(f"PUT {path}", f"Create or replace a {noun}", body=schema(partial=["id"]), **writes)
    def put(
        agents: AgentManager, candidates: CandidateManager, data: DataManager, id: str, body: dict[str, Any]
    ) -> Any:
        if caller().role == "agent":
            agents.report(id, load(_AGENT_REPORT, _hardware_from_agent(id, stated(id, body))), if_match())
            return _show(candidates, data, collection, id)
        # What GET added is ignored, so that an object can be fetched, edited and put back.
        if isinstance(agent := body.get("agent"), dict) and agent.get("silent") and body.get("online") is False:
            body = body | {"online": agent.get("online_if_heard", False)}
        body = {name: value for name, value in body.items() if name not in read_only}
        return _with_etag(data.put(collection, load(whole, stated(id, body)), if_match()))

    @routes.add(f"PATCH {path}", f"Change fields of a {noun}; null resets one", body=schema(partial=True), **writes)
    def patch(
        agents: AgentManager, candidates: CandidateManager, data: DataManager, id: str, body: dict[str, Any]
    ) -> Any:
        changes = stated(id, body)
        if caller().role == "agent":
            agents.amend(id, _hardware_from_agent(id, changes), partial(load, _AGENT_REPORT), if_match())
            return _show(candidates, data, collection, id)

        def edited(current: Any) -> Any:
            fields = patched(current, changes)
            reset = {name for name in body if name in whole.fields and fields.get(name) is None}
            kept = {name: value for name, value in fields.items() if name not in (*reset, "checksums")}
            return load(_schema_for_editing(whole, current, body), kept)

        return _with_etag(data.edit(collection, id, edited, if_match()))


def _show(candidates: CandidateManager, data: DataManager, collection: str, id: str) -> flask.Response:
    return _with_etag(data.get_workload(id) if collection == "workloads" else candidates.get_item(collection, id))


def _with_etag(shown: Written) -> flask.Response:
    """The ETag is of what is stored. It leaves out `usage`, so that placements do not fail an operator's edit."""
    if isinstance(shown, Booking):
        reply, etag = json_reply(views.workload(shown)), checksum(shown)
    else:
        reply, etag = json_reply(views.item(shown)), checksum(shown.item)
    reply.set_etag(etag)
    return reply


def _add_list_and_delete(collection: str) -> None:
    path, reply = f"/v1/{collection}", replies.ITEM_REPLIES[collection]

    @routes.add(
        f"GET {path}", f"List {collection} by id", query=queries.PageQuery(), replies={200: replies.page_of(reply)}
    )
    def list_items(candidates: CandidateManager, query: dict[str, Any]) -> flask.Response:
        return page_reply(candidates.list_items(collection, queries.split_window(query)[1]), views.item)

    @routes.add(
        f"DELETE {path}/<id>",
        f"Remove a {noun_of(collection)}",
        replies={204: None},
        conflicts=("in_use",),
        checks_etag=True,
    )
    def delete(data: DataManager, id: str) -> None:
        data.delete(collection, id, if_match=if_match())


for _collection in COLLECTIONS:
    _add_item_routes(_collection)
    # These two have filters and ways of deleting of their own, above.
    if _collection not in ("hosts", "workloads"):
        _add_list_and_delete(_collection)
