"""`scheduler rollout`. The driver has its tests in `tests/rollouts/`."""

import json

import pytest

from tests.support.builders import GIB, host


@pytest.fixture
def id(run, tmp_path):
    """For the test's rollout, on three hosts of which h1 holds a VM."""
    inventory = {
        "hosts": [host(f"h{n}") for n in (1, 2, 3)],
        "workloads": [{"id": "web", "host": "h1", "memory_mib": 8 * GIB}],
    }
    assert run("apply", "-", stdin=json.dumps(inventory)).status == 0
    yield tmp_path.name
    run("rollout", "cancel", tmp_path.name)


@pytest.fixture
def advance(shared_service, id):
    return lambda: shared_service.call("POST", f"/v1/rollouts/{id}/next").json()


def test_start_stores_the_limits_and_says_how_to_drive(run, id):
    started = run("rollout", "start", "maintenance", "h1", "--id", id, "--max-hosts-down", 2, "--overdue-after", "5m")
    assert started.out.endswith(f"Drive it: scheduler rollout run {id} --move COMMAND --service COMMAND\n")
    shown = run("rollout", "show", id, "--json").json
    assert (shown["max_hosts_down"], shown["overdue_after_seconds"], shown["hosts_left"]) == (2, 300, ["h1"])
    assert run("rollout", "list").rows[1][:3] == [id, "maintenance", "running"]


def test_start_that_is_repeated_after_the_end_offers_no_driver(run, id):
    run("rollout", "start", "drain", "h1", "--id", id)
    run("rollout", "cancel", id)

    assert run("rollout", "start", "drain", "h1", "--id", id).out.endswith(f"{id} is cancelled.\n")


def test_status_tells_of_a_rollout_until_it_ends_and_of_waiting_requests(run, id):
    run("rollout", "start", "drain", "h1", "--id", id)
    run("place", "--id", id, "--cpus", 1, "--host", "h1", "--queue", "1h")
    during = run("status").out
    run("rollout", "cancel", id)
    run("release", id)
    after = run("status").out

    assert f"1 request waiting: see `scheduler queue`.\nRollout {id} (drain) is running: 0 moves done" in during
    assert ("Rollout" in after, "waiting" in after) == (False, False)


def test_host_that_a_rollout_closed_is_cordoned_and_names_the_rollout_once(run, id):
    run("rollout", "start", "drain", "h1", "--id", id)

    assert f"status  cordoned\ncordon  drain by rollout {id}, at " in run("hosts", "h1").out


def test_dry_run_prints_the_waves_and_stores_nothing(run, id):
    forecast = run("rollout", "start", "maintenance", "h1", "h2", "--id", id, "--dry-run")
    assert (forecast.status, [(row[0], row[1], row[-1]) for row in forecast.rows[-2:]]) == (
        0,
        [("1", "0", "h2"), ("2", "1", "h1")],
    )
    assert id not in run("rollout", "list").out


def test_dry_run_names_a_host_that_cannot_be_emptied_and_exits_with_1(run, id):
    run("apply", "-", stdin=json.dumps({"workloads": [{"id": "pet", "host": "h2", "movable": False}]}))
    forecast = run("rollout", "start", "maintenance", "h1", "h2", "--dry-run")
    assert (forecast.status, forecast.rows[-1][:2]) == (1, ["h2", "pet"])


def test_steps_are_shown_and_can_be_reported_by_hand(run, id, advance):
    run("rollout", "start", "drain", "h1", "--id", id)
    target = advance()["steps"][0]["to"]
    assert run("rollout", "show", id).rows[-1][:6] == ["1", "move", "web", "h1", target, "offered"]
    assert run("rollout", "report", id, 1, "failed", "--message", "no route").out.rstrip().endswith("no route")
    advance()
    assert run("rollout", "report", id, 2, "done").status == 0
    assert [(row[0], row[5]) for row in run("rollout", "steps", id).rows[1:3]] == [("2", "done"), ("1", "failed")]
    late = run("rollout", "report", id, 2, "failed")
    assert (late.status != 0, "is done already" in late.err, advance()["state"]) == (True, True, "done")


def test_pause_resume_and_cancel_say_the_new_state(run, id):
    run("rollout", "start", "maintenance", "h1", "h2", "--id", id)
    assert f"{id} (maintenance) is paused" in run("rollout", "pause", id).out
    assert "is running: 0 of 1 host serviced" in run("rollout", "resume", id, "--skip", "h2").out
    cancelled = run("rollout", "cancel", id).out
    assert ("is cancelled" in cancelled, "Skipped: h2" in cancelled) == (True, True)
    assert "is cancelled" in run("rollout", "resume", id).err


@pytest.mark.parametrize(
    ("flags", "problem"),
    [(("--move", "true", "--service", " "), "--service is empty"), (("--move", ""), "--move is empty"), ((), "--move")],
)
def test_run_without_a_command_is_refused_and_starts_nothing(run, id, flags, problem):
    run("rollout", "start", "maintenance", "h1", "--id", id)
    refused = run("rollout", "run", id, *flags)
    assert (refused.status, problem in refused.err) == (2, True)
    assert run("rollout", "show", id, "--json").json["waves"] == []
