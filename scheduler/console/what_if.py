"""Dry runs and plans. None holds or moves anything."""

import secrets
from collections.abc import Callable, Mapping
from contextlib import suppress

import flask
from msgspec.structs import replace

from scheduler.api import views
from scheduler.api.routing import load, read_json
from scheduler.api.schemas.fields import Name
from scheduler.api.schemas.placements import PlacementRequestSchema
from scheduler.api.schemas.plans import PlanRequestSchema
from scheduler.console.formats import as_json
from scheduler.console.forms import (
    Document,
    Form,
    fields_of,
    known_host,
    known_hosts,
    names,
    number,
    switch,
    workload_of,
)
from scheduler.console.queries import AttemptQuery, filled_in, read_query, understood
from scheduler.console.rendering import link, page, redirect
from scheduler.engine.explain import messages
from scheduler.managers.candidates import CandidateManager
from scheduler.managers.history import HistoryManager
from scheduler.managers.planner import Planner
from scheduler.managers.tasks import TaskManager
from scheduler.model.errors import ConflictError, InvalidError, NotFoundError
from scheduler.model.placement.decision import Weights
from scheduler.model.placement.request import PlacementRequest
from scheduler.model.plan import FailoverPlan

# A plan that needs longer is fetched by the page, so that the page itself comes at once.
_SECONDS_WITH_THE_PAGE = 0.1
_ROWS = 200
_OVERRULED = ("id", "dry_run", "confirm", "ttl_seconds")


class LikeQuery(AttemptQuery):
    like = Name()


def dry_run_form(
    candidates: CandidateManager, history: HistoryManager, policies: Mapping[str, Weights]
) -> flask.Response:
    values = filled_in()
    if "like" in values:
        query = read_query(LikeQuery())
        values = _values_for(_afresh(history.get(query["like"], query["at"]).request))
    # A link may fill in the form. Reading it tells which of the link's parameters the form has no field for.
    with suppress(InvalidError):
        _request_on(Form(values))
    return _page(candidates, policies, "dry-run", Form(values), stale_load=candidates.stale_load_note())


def dry_run(candidates: CandidateManager, policies: Mapping[str, Weights], tasks: TaskManager) -> flask.Response:
    """A POST, because history records the dry run. It redirects to the dry run's page in history."""
    form = Form(filled_in())
    try:
        document = _request_on(form)
        if not form.problems:
            return _try_out(tasks, load(PlacementRequestSchema(), document))
    except InvalidError as error:
        form.blame(error)
    except ConflictError as error:
        form.problems["request"] = error.message
    return _page(candidates, policies, "dry-run", form)


def try_again(history: HistoryManager, tasks: TaskManager, id: str) -> flask.Response:
    return _try_out(tasks, _afresh(history.get(id, read_query(AttemptQuery())["at"]).request))


def plan(candidates: CandidateManager, planner: Planner, policies: Mapping[str, Weights], kind: str) -> flask.Response:
    if kind not in _PLANS:
        raise NotFoundError("kind of plan", kind)
    form = Form(filled_in())
    document, made = {"kind": kind} | (_capacity(form) if kind == "capacity" else {}), None
    if kind == "make_room":
        document["workloads"] = [workload_of(form) | form.read("count", "workloads.count", number)]
    for field, parse in _PLANS[kind].items():
        document |= form.read(field, field, parse)
    if understood().isdisjoint(flask.request.args):
        return _page(candidates, policies, kind, Form({}))
    try:
        if not form.problems:
            asked = load(PlanRequestSchema(), document)
            made = (
                planner.plan(asked) if "wait" in form.values else planner.plan_in_worker(asked, _SECONDS_WITH_THE_PAGE)
            )
    except InvalidError as error:
        form.blame(error)
    losses = candidates.losses(document.get("domain", "host")) if isinstance(made, FailoverPlan) else None
    return _page(
        candidates, policies, kind, form, document=None if form.problems else document, plan=made, losses=losses
    )


def _request_on(form: Form) -> Document:
    if text := form.read("json", "json"):
        return read_json(text["json"].encode())
    return {"workloads": [workload_of(form) | form.read("count", "count", number)]} | form.read("policy", "policy")


def _values_for(request: PlacementRequest) -> dict[str, str]:
    """The form's fields if they can say all that the request does, and otherwise its JSON."""

    def question(asked: PlacementRequest) -> Document:
        return {field: value for field, value in views.resendable(asked).items() if field not in _OVERRULED}

    document = question(request)
    form = Form(fields_of(document["workloads"][0]) | {"policy": request.policy})
    with suppress(InvalidError):
        if question(load(PlacementRequestSchema(), _request_on(form))) == document and not form.problems:
            return dict(form.values)
    return {"json": as_json(document)}


def _afresh(request: PlacementRequest) -> PlacementRequest:
    """Drops the workloads' ids, which may have been taken since the request was made."""
    return replace(request, workloads=tuple(replace(entry, id=None) for entry in request.workloads))


def _try_out(tasks: TaskManager, request: PlacementRequest) -> flask.Response:
    # Under a new id, so that it hides no real decision in history.
    id = f"what-if-{secrets.token_hex(6)}"
    tasks.place(replace(request, id=id, dry_run=True))
    return redirect(link("decision", id=id))


def _page(
    candidates: CandidateManager, policies: Mapping[str, Weights], kind: str, form: Form, **result: object
) -> flask.Response:
    choices = {"policies": policies, "default_host_types": candidates.rule_settings.default_host_types}
    values = (
        {"document": None, "plan": None, "stale_load": None, "messages": messages, "rows": _ROWS} | choices | result
    )
    return page("what_if", 422 if form.problems else 200, kind=kind, form=form, **values)


def _capacity(form: Form) -> Document:
    purchase = form.read("add_count", "add_hosts.count", number) | form.read("add_like", "add_hosts.like", known_host)
    if purchase and "like" not in purchase:
        form.problems["add_like"] = "name a host to copy"
    changes = ({"add_hosts": [purchase]} if purchase else {}) | form.read("remove_hosts", "remove_hosts", known_hosts)
    return {"workload": workload_of(form)} | form.read("policy", "policy") | changes


def _share_of_percent(text: str) -> float:
    if (percent := number(text.removesuffix("%").strip())) > 100:
        raise ValueError("must be from 0 to 100")
    return round(percent / 100, 3)


_OF_MOVES: dict[str, Callable[[str], object]] = {"live": switch, "same_labels": names, "ordered_labels": names}
# The fields of each kind's form that go into the request under their own names, with their parsers.
_PLANS: dict[str, dict[str, Callable[[str], object]]] = {
    "capacity": {"wanted": number, "like": known_host},
    "drain": {"hosts": known_hosts, "zone": str, "policy": str, **_OF_MOVES},
    "rebalance": {"max_moves": number, "tolerance": _share_of_percent, "load": str, **_OF_MOVES},
    "consolidate": {"max_moves": number, "free": str, **_OF_MOVES},
    "make_room": {"policy": str, **_OF_MOVES},
    "failover": {"domain": str},
}
