import pytest

from tests.support.builders import host
from tests.support.plans import ZONES, carry_out, hosts_of_gib, moves_of, plan, running

FIT = {"labels": {"class": "gold"}, "tags": ["fast"], "zone": "a"}
BREACHES = [
    ({"require_labels": {"class": ["gold"]}}, {"labels": {}}, "has no label class"),
    ({"any_of": [{"require_labels": {"class": []}}]}, {"labels": {}}, "has no label class"),
    ({"require_tags": ["fast"]}, {"tags": []}, "lacks the tag fast"),
    ({"exclude_tags": ["old"]}, {"tags": ["old"]}, "has the tag old"),
    ({"zone": "a"}, {"zone": "b"}, "is in zone b, not a"),
    ({}, {"online": False}, "is offline"),
]


def problems_in(made):
    return [(each["problem"], each["subject"], each["message"]) for each in made["unresolved"]]


@pytest.mark.parametrize(("asked", "change", "fault"), BREACHES)
def test_misplaced_workload_is_named_and_is_moved_once_a_host_suits_it(api, asked, change, fault):
    api.apply(host("h1", **FIT | change), zones=ZONES, workloads=running("h1", 1, **asked))
    assert problems_in(plan(api, "rebalance")) == [("misplaced", "h1-0", f"h1-0 is on h1, which {fault}.")]
    api.apply(host("h2", **FIT))

    made = plan(api, "rebalance")

    assert (moves_of(made), made["moves"][0]["purpose"], made["unresolved"]) == ([("h1-0", "h2")], "misplaced", [])
    carry_out(api, made)
    assert plan(api, "rebalance")["moves"] == []


@pytest.mark.parametrize(
    ("asked", "change", "words"),
    [
        ({"movable": False}, {"online": False}, "It is not movable."),
        ({"host_type": "container"}, {}, "is of type hypervisor, not container."),
        ({"arch": "aarch64"}, {"arch": "x86_64"}, "is x86_64, not aarch64."),
    ],
)
def test_misplaced_workload_that_no_move_can_fix_is_named(api, asked, change, words):
    api.apply(host("h1", **change), host("h2", arch="aarch64"), host("h3"), workloads=running("h1", 1, **asked))

    made = plan(api, "rebalance")

    assert (made["moves"], [each["subject"] for each in made["unresolved"]]) == ([], ["h1-0"])
    assert made["unresolved"][0]["message"].endswith(words)


@pytest.mark.parametrize(
    "closed", [{"enabled": False}, {"taints": [{"key": "k"}]}, {"allowed_projects": ["p"]}, {"tags": ["fenced"]}]
)
def test_what_only_keeps_new_work_out_misplaces_nothing(api, closed):
    tags = [{"id": "fenced", "default_strategy": "exclude"}]
    api.apply(host("h1", **closed), host("h2"), tags=tags, workloads=running("h1", 1))

    made = plan(api, "rebalance")

    assert (made["moves"], made["unresolved"]) == ([], [])


def test_higher_priority_leaves_an_offline_host_first(api):
    database, scratch = running("h1", 16, 32)
    api.apply(host("h1", online=False), *hosts_of_gib(h2=32), workloads=[database | {"priority": 1000}, scratch])

    made = plan(api, "rebalance")

    assert (moves_of(made), [each["subject"] for each in made["unresolved"]]) == ([("h1-0", "h2")], ["h1-1"])
