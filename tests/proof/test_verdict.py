"""The chaos run's verdict finds each kind of broken promise in a log that was made to hold it."""

from collections import Counter
from datetime import UTC, datetime

import pytest

from benchmarks.chaos.clients import Call
from benchmarks.chaos.verdict import Fork, Verdict

SMALL = {"cpus": 1, "memory_mib": 1}
BIG = {"cpus": 6, "memory_mib": 1}


def placed(id, at, shape=BIG, *, host="h0", status=201, expires_at=None, **parts):
    """Confirmed at once, unless it expires. Like every call here, it is answered a second after it is sent."""
    reply = {
        "expires_at": expires_at and datetime.fromtimestamp(expires_at, UTC).isoformat(),
        "workloads": [{"id": shape.get("move", f"{id}-0"), "host": host, **parts}],
    }
    return Call("place", id, {"workloads": [shape], "confirm": not expires_at}, at, at + 1, status, reply)


def asked(action, id, at, status, code=None):
    return Call(action, id, None, at, at + 1, status, {"code": code})


def sampled(at, *ids, host="h0"):
    items = [{"id": f"{id}-0", "placement": id, "host": host, "state": "confirmed", "change": None} | BIG for id in ids]
    return Call("sample", None, None, at, at + 1, 200, {"items": items})


def recorded(call, at):
    line = {"id": call.id, "outcome": "placed", "hosts": [call.reply["workloads"][0]["host"]]}
    return line | {"at": datetime.fromtimestamp(at, UTC).isoformat()}


def history_of(calls):
    return [recorded(call, call.sent) for call in calls if call.status == 201]


def found(*calls, history=None, **faults):
    verdict = Verdict(calls, history_of(calls) if history is None else history, **faults)
    return {each.kind for each in verdict.violations}


def fork(*kept):
    """The database loses what was committed from 10 until 20, but for these placements."""
    return [Fork(10, 20, 20, {f"{id}-0": id for id in kept}, Counter(kept))]


@pytest.mark.parametrize(
    ("shape", "parts", "hosts"),
    [
        (BIG, {}, ["h0", "h0"]),
        ({"cpus": 1, "memory_mib": 16384}, {}, ["h0", "h0"]),
        (SMALL, {"devices": [{"id": "gpu0", "share": 0.75}]}, ["h0", "h0"]),
        (SMALL, {"disks": [{"storage": "san", "size_mib": 5000}]}, ["h0", "h1"]),
        (SMALL, {"nics": [{"network": "lan"}] * 5}, ["h0", "h1"]),
        (SMALL | {"groups": ["by-host"]}, {}, ["h0", "h0"]),
        (SMALL | {"groups": ["by-zone"]}, {}, ["h0", "h2", "h4"]),
        ({"cpus": 7, "memory_mib": 1, "project": "blue"}, {}, ["h0", "h1"]),
    ],
    ids=["cpus", "memory", "devices", "storage", "network", "group", "group by zone", "quota"],
)
def test_an_overbooking_is_found_though_it_has_passed_by_the_end(shape, parts, hosts):
    first, *others = (placed(f"p{n}", 2 * n, shape, host=host, **parts) for n, host in enumerate(hosts))

    assert found(first, *others, asked("release", "p0", 10, 204)) == {"overbooked"}
    assert found(first, *others, asked("release", "p0", 2, 204)) == set()


def test_a_reservation_holds_until_it_expires_and_longer_once_confirmed():
    pending = placed("a", 0, expires_at=5)

    assert found(pending, placed("b", 3)) == {"overbooked"}
    assert found(pending, placed("b", 5)) == set()
    assert found(pending, asked("confirm", "a", 2, 200), placed("b", 5)) == {"overbooked"}


def test_a_move_holds_both_hosts_until_it_is_confirmed_and_then_only_its_target():
    moving = [placed("a", 0), placed("m", 2, {"move": "a-0"}, host="h1", expires_at=20), asked("confirm", "m", 8, 200)]

    assert [found(*moving, placed("b", 4, host=host)) for host in ("h0", "h1")] == [{"overbooked"}] * 2
    assert [found(*moving, placed("b", 30, host=host)) for host in ("h0", "h1")] == [set(), {"overbooked"}]


def test_an_overbooking_by_a_request_that_was_never_answered_is_found_in_a_sample():
    assert found(placed("a", 0), placed("b", 0, status=None), sampled(5, "a", "b")) == {"overbooked"}


def test_a_promise_that_is_not_in_the_books_as_it_was_made_is_lost():
    assert found(placed("a", 0), sampled(5, "a")) == set()
    assert found(placed("a", 0), sampled(5)) == {"lost"}
    assert found(placed("a", 0), sampled(5, "a", host="h1")) == {"lost"}


def test_a_promise_that_is_later_unknown_or_expires_early_is_lost():
    pending = placed("a", 0, expires_at=5)

    assert found(pending, asked("confirm", "a", 2, 404, "not_found")) == {"lost"}
    assert found(pending, asked("confirm", "a", 2, 409, "expired")) == {"lost"}
    assert found(pending, asked("confirm", "a", 6, 409, "expired")) == set()


def test_an_answer_that_history_lacks_is_lost():
    assert found(placed("a", 0), history=[]) == {"lost"}
    assert found(placed("a", 0)._replace(status=409, reply={"code": "no_capacity"})) == {"lost"}


def test_a_retry_that_is_decided_again_is_booked_twice():
    first = placed("a", 0)

    assert found(first, placed("a", 2, status=200)) == set()
    assert found(first, placed("a", 2), history=history_of([first])) == {"booked_twice"}
    assert found(first, placed("a", 2, status=200, host="h1")) == {"booked_twice"}
    assert found(first, history=history_of([first, first])) == {"booked_twice"}


def test_what_stays_after_its_release_or_expiry_is_not_freed():
    assert found(placed("a", 0), asked("release", "a", 2, 204), sampled(5, "a")) == {"not_freed"}
    assert found(placed("a", 0, expires_at=3), sampled(5, "a")) == {"not_freed"}
    assert found(placed("a", 0, expires_at=3), asked("confirm", "a", 5, 200)) == {"not_freed"}


def test_a_500_is_a_wrong_answer_and_a_503_is_not():
    assert found(placed("a", 0, status=500)) == {"wrong_answer"}
    assert found(placed("a", 0, status=503)) == set()


def test_a_fork_excuses_the_loss_of_what_the_database_lost_and_of_nothing_else():
    before, during, after = placed("a", 0), placed("a", 12), placed("a", 22)

    assert found(during, sampled(25), history=[], forks=fork()) == set()
    assert found(during, sampled(25), forks=fork("a")) == {"lost"}
    assert found(during, sampled(25, "a"), history=[], forks=fork("a")) == {"lost"}
    assert found(during, sampled(15), history=[], forks=fork()) == {"lost"}
    assert found(before, sampled(25), forks=fork()) == {"lost"}
    assert found(after, sampled(25), forks=fork()) == {"lost"}


def test_room_that_the_database_lost_may_be_given_again_but_not_twice():
    lost = placed("a", 12)

    assert found(lost, placed("b", 22), forks=fork()) == set()
    assert found(lost, placed("b", 15), forks=fork()) == {"overbooked"}
    assert found(placed("b", 22), placed("c", 24), forks=fork()) == {"overbooked"}
    assert found(lost, placed("b", 22), sampled(25, "a", "b"), forks=fork("a")) == {"overbooked"}


def test_a_workload_whose_release_was_lost_is_back_until_it_is_released_again():
    undone = [placed("a", 0), asked("release", "a", 12, 204)]

    assert found(*undone, sampled(25, "a"), forks=fork("a")) == set()
    assert found(*undone, sampled(25), forks=fork("a")) == {"lost"}
    assert found(*undone, asked("release", "a", 22, 204), sampled(25), forks=fork("a")) == set()
    assert found(placed("a", 0), asked("release", "a", 2, 204), sampled(25, "a"), forks=fork()) == {"not_freed"}


def test_only_a_fork_excuses_a_move_that_does_not_find_its_workload():
    calls = [placed("a", 12), placed("m", 22, {"move": "a-0"}, status=422)._replace(reply={"code": "invalid"})]

    assert found(*calls, forks=fork()) == set()
    assert found(*calls) == {"wrong_answer"}


def test_a_jump_of_the_clock_excuses_a_second_and_no_more():
    pending, jumps = placed("a", 0, expires_at=10), [(1, 20)]

    assert found(pending, asked("confirm", "a", 8.5, 409, "expired")) == {"lost"}
    assert found(pending, asked("confirm", "a", 8.5, 409, "expired"), jumps=jumps) == set()
    assert found(pending, asked("confirm", "a", 7.5, 409, "expired"), jumps=jumps) == {"lost"}
    assert found(pending, asked("confirm", "a", 11.5, 200), jumps=jumps) == {"not_freed"}


def test_a_try_that_is_placed_after_its_deadline_is_late():
    unanswered = placed("a", 0, status=None)
    calls = [unanswered, placed("a", 2)._replace(status=409, reply={"code": "no_capacity"})]
    refusal = {"id": "a", "outcome": "refused"}

    assert found(*calls, history=[refusal, recorded(unanswered, 1.9)]) == set()
    assert found(*calls, history=[refusal, recorded(unanswered, 3.5)]) == {"late"}


def test_a_sources_workload_must_stay_and_its_host_has_no_room():
    assert found(sampled(5), guests=["guest00"]) == {"lost"}
    assert found(placed("a", 0, SMALL, host="full00")) == {"overbooked"}
