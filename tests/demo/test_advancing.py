"""The demo, left running. The ledger's clock is moved, and the test runs the job that each worker would."""

from functools import partial

import pytest

from scheduler.audit.run import audit
from scheduler.demo import ADVANCE_SECONDS, advance, load_demo
from tests.support.api import at_once
from tests.support.pages import Visitor

HOUR = 3600


@pytest.fixture
def api(api):
    load_demo(api.manager)
    return api


def pass_time(seconds, *workers):
    workers[0].clock.advance(seconds)
    at_once([partial(advance, each.manager) for each in workers])
    workers[0].manager.tasks.admissions.catch_up(even_if_not_due=True)


def rollouts(api):
    return api.get("/v1/rollouts").json["items"]


def assert_is_in_use(api):
    overview, queue = api.manager.candidates.overview(), api.get("/v1/queue").json
    [rollout] = (each for each in rollouts(api) if not each["ended_at"])
    assert (overview.fresh_reports, overview.stale_reports, overview.silent_agents) == (51, 0, 0)
    assert 3 <= queue["total"] <= 5
    assert rollout["state"] == "running"
    assert {(step["state"], step["overdue"]) for step in rollout["steps"]} == {("started", False)}


def assert_pages_show_use(api):
    visitor, rollout = Visitor(api), rollouts(api)[0]["id"]
    fleet, queue = visitor.open("/").text(), visitor.open("/console/queue").text()
    assert ("stale on 0" in fleet, "warehouse" in fleet) == (True, True)
    assert all(id in queue for id in [*api.ids("/v1/queue"), "premiere"])
    assert "demo-driver" in visitor.open(visitor.open("/console/rollouts").link(rollout)).text()
    assert rollout in visitor.open("/console/activity").text()


def workloads_outside_the_rollout_and_the_queue(api):
    workloads = Visitor(api).client.get("/v1/workloads?limit=10000&state=confirmed").json["items"]
    hosts = {each["id"]: each["host"] for each in workloads if not each["ends_at"]}
    return {id: host for id, host in hosts.items() if not host.startswith(("east-kube", "south-kube"))}


def test_demo_is_in_use_at_its_start_and_after_a_day_of_two_workers_and_moves_nothing_else(api, start_replica):
    other, before = start_replica(), workloads_outside_the_rollout_and_the_queue(api)
    assert_is_in_use(api)
    assert_pages_show_use(api)

    for _ in range(27):
        pass_time(0.9 * HOUR, api, other)
        assert_is_in_use(api)

    assert_pages_show_use(api)
    assert [each["state"] for each in rollouts(api)][:2] == ["running", "done"]
    jobs = [id for state in ("queued", "confirmed") for id in api.ids(f"/v1/placements?state={state}&project=genomics")]
    assert sorted(id.partition("-")[0] for id in jobs) == ["alignment", "annotation", "assembly"]
    assert "alignment" not in jobs
    assert api.get("/v1/capacity_reservations/premiere").json["state"] == "upcoming"
    assert workloads_outside_the_rollout_and_the_queue(api) == before
    assert audit(api.manager.database).findings == ()


def test_load_reports_are_still_fresh_when_the_next_are_due_and_a_step_lasts_longer_than_that(api):
    steps = rollouts(api)[0]["steps"]

    pass_time(ADVANCE_SECONDS, api)
    api.clock.advance(1.5 * ADVANCE_SECONDS)

    assert_is_in_use(api)
    assert rollouts(api)[0]["steps"] == steps


def test_what_the_user_has_cancelled_or_deleted_stays_so_and_the_rest_goes_on(api):
    paths = ["rollouts/kube-upgrade-1", "placements/feature", "capacity_reservations/premiere"]
    assert all(api.delete(f"/v1/{path}").status_code < 300 for path in paths)

    pass_time(30 * HOUR, api)

    assert [(each["state"], each["steps"]) for each in rollouts(api)] == [("cancelled", [])]
    assert sorted(api.ids("/v1/placements?project=render")) == ["feature", "trailer", "trailer-run2"]
    assert api.ids("/v1/capacity_reservations") == []
    assert api.manager.candidates.overview().stale_reports == 0
