"""Rollouts. An administrator starts and steers one, and whoever may place can drive it."""

from typing import Any

import flask

from scheduler.api import rollout_views as views
from scheduler.api.routing import Routes, json_reply, page_reply
from scheduler.api.schemas.derive import schema_of
from scheduler.api.schemas.queries import PageQuery
from scheduler.api.schemas.replies import page_of
from scheduler.api.schemas.rollouts import RolloutReply, RolloutRequestSchema, RolloutStanding, StepReply
from scheduler.managers.rollouts.manager import RolloutManager
from scheduler.model.page import Window
from scheduler.model.rollout import Claim, Resumption, RolloutRequest, StepReport

routes = Routes("Rollouts")


@routes.add(
    "POST /v1/rollouts",
    "Start a rollout: 201 if it is new, 200 for a retry or a dry run",
    dry_run_need="read",
    body=RolloutRequestSchema(),
    example={"id": "firmware", "plan": {"kind": "maintenance", "hosts": ["h1"]}, "max_hosts_down": 2},
    replies={200: RolloutReply, 201: RolloutReply},
    conflicts=("id_conflict", "in_use", "no_capacity"),
)
def start(rollouts: RolloutManager, body: RolloutRequest) -> flask.Response:
    status, is_new = rollouts.start(body)
    return json_reply(views.whole(status), 201 if is_new and not body.dry_run else 200)


@routes.add(
    "GET /v1/rollouts",
    "List rollouts: those that have not ended, and then the newest",
    query=PageQuery(),
    replies={200: page_of(RolloutStanding)},
)
def list_rollouts(rollouts: RolloutManager, query: dict[str, Any]) -> flask.Response:
    return page_reply(rollouts.list_rollouts(Window(**query)), views.standing)


@routes.add("GET /v1/rollouts/<id>", "Show a rollout, with its waves and its forecast", replies={200: RolloutReply})
def show(rollouts: RolloutManager, id: str) -> RolloutReply:
    return views.whole(rollouts.show(id))


@routes.add(
    "POST /v1/rollouts/<id>/next",
    "Reserve what may start now, and list every step that is in flight",
    need="place",
    replies={200: RolloutStanding},
)
def next_steps(rollouts: RolloutManager, id: str) -> RolloutStanding:
    return views.standing(rollouts.next(id))


@routes.add(
    "GET /v1/rollouts/<id>/steps",
    "List a rollout's steps, newest first",
    query=PageQuery(),
    replies={200: page_of(StepReply)},
)
def list_steps(rollouts: RolloutManager, id: str, query: dict[str, Any]) -> flask.Response:
    return page_reply(rollouts.list_steps(id, Window(**query)), views.step)


@routes.add(
    "POST /v1/rollouts/<id>/steps/<step>/start",
    "Claim a step, before acting on it",
    need="place",
    body=schema_of(Claim)(),
    example={"owner": "driver-7f3a"},
    replies={200: StepReply},
    conflicts=("step_taken", "step_ended", "paused"),
)
def claim(rollouts: RolloutManager, id: str, step: str, body: Claim) -> StepReply:
    return views.step(rollouts.claim(id, step, body.owner))


@routes.add(
    "POST /v1/rollouts/<id>/steps/<step>",
    "Report how a step ended",
    need="place",
    body=schema_of(StepReport)(),
    example={"outcome": "done"},
    replies={200: StepReply},
    conflicts=("step_ended",),
)
def report(rollouts: RolloutManager, id: str, step: str, body: StepReport) -> StepReply:
    return views.step(rollouts.report(id, step, body))


@routes.add(
    "POST /v1/rollouts/<id>/pause",
    "Let no more steps start",
    replies={200: RolloutReply},
    conflicts=("rollout_ended",),
)
def pause(rollouts: RolloutManager, id: str) -> RolloutReply:
    return views.whole(rollouts.pause(id))


@routes.add(
    "POST /v1/rollouts/<id>/resume",
    "Go on, and try again what has failed",
    body=schema_of(Resumption)(),
    example={},
    replies={200: RolloutReply},
    conflicts=("rollout_ended", "step_taken"),
)
def resume(rollouts: RolloutManager, id: str, body: Resumption) -> RolloutReply:
    return views.whole(rollouts.resume(id, body.skip))


@routes.add(
    "DELETE /v1/rollouts/<id>",
    "Cancel a rollout: free what has not started, and lift the cordons that it set",
    replies={200: RolloutReply},
    conflicts=("rollout_ended",),
)
def cancel(rollouts: RolloutManager, id: str) -> RolloutReply:
    return views.whole(rollouts.cancel(id))
