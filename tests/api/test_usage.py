import json

import pytest

from tests.support.api import failure
from tests.support.usage import DAY, advice, iso, push, sample

pytestmark = pytest.mark.parametrize("database_kind", ["sqlite"])


def test_pushed_samples_give_a_recommendation(api):
    push(api, *[sample(cpus=0.25, memory_mib=100)] * 6)
    receipt = push(api, *[sample(cpus=0.537, memory_mib=1000, measured=False)] * 4)

    assert receipt == {"accepted": 4, "too_old": 0, "evicted": 0}
    assert advice(api, "cpus", "limit_cpus", "memory_mib", "peak_memory_mib", "samples") == [
        (0.535, 0.54, 1002, 1050, 10)
    ]


def test_one_bad_sample_is_refused_by_field_and_changes_nothing(api):
    bad = [
        ("cpus", float("nan"), "must be a finite number"),
        ("memory_mib", float("inf"), "must be a finite number"),
        ("cpus", -0.1, "must not be negative"),
        ("cpus", "1", "must be a number"),
        ("at", iso(api.clock.now_seconds + 60), "must not be in the future"),
        ("at", 1_700_000_000, "must be a time such as"),
        ("throttled_share", 25, "must be at most 1"),
        ("copies", 3, "needs request_cpus or request_memory_mib"),
        ("workload", "a/b", "must not contain '/'"),
        ("measured", "true", "must be true or false"),
    ]
    for field, value, problem in bad:
        reply = api.post("/v1/usage", data=json.dumps({"samples": [sample(cpus=1), sample(cpus=1) | {field: value}]}))

        assert (reply.status_code, list(reply.json["errors"])) == (422, [f"samples[1].{field}"])
        assert problem in reply.json["message"]
    assert failure(api.post("/v1/usage", {"samples": [sample()]})) == (422, "invalid")
    assert advice(api) == []


def test_sample_from_a_clock_that_is_slightly_fast_counts_as_now(api):
    push(api, sample(cpus=1, at=iso(api.clock.now_seconds + 2)))

    assert advice(api, "samples", "seen_at") == [(1, iso(api.clock.now_seconds).replace("+00:00", ".000Z"))]


def test_sample_that_would_have_aged_out_is_left_out_and_said_to_be(api):
    receipt = push(api, sample(cpus=1), sample(cpus=9, at=iso(api.clock.now_seconds - 91 * DAY)))

    assert (receipt["accepted"], receipt["too_old"], advice(api, "cpus")) == (1, 1, [(1.1,)])


def test_room_to_win_back_is_what_each_copy_asks_beyond_the_buffered_recommendation(api):
    push(api, sample(cpus=0.99, memory_mib=950, request_cpus=4, request_memory_mib=512, copies=3))
    push(api, sample(workload="unasked", cpus=0.1))

    listed = api.get("/v1/recommendations?limit=0").json

    assert listed == {
        "items": [],
        "total": 2,
        "reclaimable_cpus": 8.4,
        "reclaimable_memory_mib": 0,
        "buffer_percent": 20,
    }
    assert advice(api, "request_cpus", "request_memory_mib", "copies") == [(None, None, 0), (4, 512, 3)]


def test_latest_request_stands_whatever_the_order_of_arrival(api):
    push(api, sample(request_cpus=2))
    push(api, sample(request_cpus=8, at=iso(api.clock.now_seconds - 60)))

    assert advice(api, "request_cpus", "copies", "cpus") == [(2, 1, None)]


def test_nothing_is_won_back_from_copies_that_have_not_been_reported_for_long(api):
    push(api, sample(cpus=1, request_cpus=4))
    api.clock.advance(2 * DAY)

    assert advice(api, "request_cpus", "copies", "reclaimable_cpus") == [(4, 0, 0)]


def test_throttled_cpu_is_won_back_after_a_quiet_round_and_memory_that_was_too_little_is_not(api):
    asked = {"cpus": 0.99, "memory_mib": 95, "request_cpus": 2, "request_memory_mib": 1000}
    seen = []
    for trouble in ({"oom_killed": True, "throttled_share": 0.24}, {"throttled_share": 0.25}, {}, {}):
        push(api, sample(**asked, **trouble))
        seen += advice(api, "cpu_level", "memory_level", "reclaimable_cpus", "reclaimable_memory_mib")
        api.clock.advance(7200)

    assert seen == [(0, 1, 0.8, 0), (1, 1, 0, 0), (1, 1, 0, 0), (0, 0, 0.8, 0)]


def test_list_is_filtered_ordered_and_paged(api):
    push(api, *(sample(workload=name, cpus=0.1, request_cpus=cpus) for name, cpus in (("b", 9), ("c", 5), ("a", 1))))
    push(api, sample(namespace="other", workload="a", container="proxy", memory_mib=9, request_memory_mib=99))

    assert advice(api, "workload", namespace="shop") == [("a",), ("b",), ("c",)]
    assert advice(api, "workload", order="cpus", limit=2, offset=1) == [("c",), ("a",)]
    assert advice(api, "namespace", order="memory", workload="a") == [("other",), ("shop",)]
    assert api.get("/v1/recommendations?container=proxy").json["reclaimable_cpus"] == 0


def test_histograms_of_measured_and_ordinary_pods_are_shown_apart(api):
    push(api, sample(cpus=0.537), sample(cpus=0.531), sample(cpus=0.25), sample(cpus=2, measured=True))

    shown = api.get("/v1/recommendations/shop/web/app").json

    assert shown["ordinary"]["cpus"] == [
        {"low": 0.25, "high": 0.26, "count": 1},
        {"low": 0.53, "high": 0.54, "count": 2},
    ]
    assert (shown["measured"], shown["cpus"]) == (
        {"cpus": [{"low": 2, "high": 2.1, "count": 1}], "memory_mib": []},
        2.1,
    )
    assert failure(api.get("/v1/recommendations/shop/web/other")) == (404, "not_found")


def test_idle_container_that_asks_for_much_has_the_most_to_win(api):
    push(api, sample(workload="idle", cpus=0.005, request_cpus=2), sample(workload="busy", cpus=1, request_cpus=2))

    assert advice(api, "workload", "cpus", "reclaimable_cpus", order="cpus")[0] == ("idle", 0.01, 1.988)


@pytest.mark.parametrize(
    "known",
    [
        {"memory_mib": 950, "request_memory_mib": 1024},
        {"request_memory_mib": 1024},
        {"memory_mib": 100, "request_memory_mib": 256, "limit_memory_mib": 1024},
        {"limit_memory_mib": 1024},
    ],
)
def test_container_that_was_killed_at_a_gib_is_advised_more_for_as_long_as_the_kill_is_remembered(api, known):
    push(api, sample(oom_killed=True, **known))
    assert advice(api, "memory_mib", "limit_memory_mib") == [(1536, 1536)]

    # It now runs with the advised request, and the level falls again.
    for _ in range(3):
        api.clock.advance(7200)
        push(api, sample(memory_mib=900, request_memory_mib=1536))
    assert advice(api, "memory_mib", "memory_level", "reclaimable_memory_mib") == [(1536, 0, 0)]

    api.clock.advance(90 * 86_400)
    push(api, sample(memory_mib=900))
    assert advice(api, "memory_mib")[0] < (1024,)


def test_throttled_container_is_advised_more_than_it_was_let_use(api):
    push(api, sample(cpus=0.999, throttled_share=0.5))

    assert advice(api, "cpus", "cpu_level") == [(1.5, 1)]
