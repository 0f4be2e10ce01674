"""The API page: what it says of roles, and its examples, hold against the service."""

import os
import subprocess

import pytest

from scheduler.api.blueprint import GROUPS
from tests.support.pages import text_of
from tests.support.service import find_program

ROLES = ("reader", "placer", "agent", "admin")
ROUTES = [route for group in GROUPS for route in group.routes if route.need != "nothing"]
IN_TURN = [
    "patch_inventory",
    "post_placements",
    "post_placements_id_extend",
    "post_placements_id_confirm",
    "get_history_id",
    "post_history_id_replay",
    "put_hosts_id_agent",
    "post_hosts_id_load",
    "post_load",
    "post_usage",
    "post_plans",
    "post_rollouts",
    "post_rollouts_id_next",
    "post_rollouts_id_steps_step_start",
    "post_rollouts_id_steps_step",
]


def test_each_route_admits_exactly_the_roles_that_it_names(start_replica):
    api = start_replica(auth={"tokens": [{"name": role, "token": role, "role": role, "host": "h1"} for role in ROLES]})
    for route in ROUTES:
        path = "/".join("h1" if part.startswith("<") else part for part in route.path.split("/"))
        body = route.example or ({} if route.body else None)
        replies = (api.call(route.method, path, body, headers={"Authorization": f"Bearer {role}"}) for role in ROLES)

        admitted = {role for role, reply in zip(ROLES, replies, strict=True) if reply.status_code != 403}

        assert admitted == {role for role in ROLES if role in route.who_may().partition(".")[0]}, route.path


def test_page_says_that_a_placement_needs_a_placer_and_a_dry_run_a_reader(visitor):
    words = visitor.open("/docs").text("post_placements")

    assert "It needs the role placer or admin. A dry run needs the role reader, placer or admin." in words


def test_examples_curl_lines_succeed_one_after_another(visitor, service):
    if not find_program("curl"):
        pytest.skip("curl is absent from the PATH")
    page, settings = visitor.open("/docs"), os.environ | {"SCHEDULER_URL": service.url, "no_proxy": "*"}

    for operation in IN_TURN:
        line = text_of(page.part(operation).find("pre"))
        done = subprocess.run(f"{line} -sS --fail-with-body", shell=True, env=settings, capture_output=True)

        assert done.returncode == 0, (line, done.stdout, done.stderr)
