import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from scheduler.engine.conditions.scopes import check_condition
from scheduler.engine.conditions.syntax import ConditionError
from tests.support.builders import disk, host, storage, vm
from tests.support.cluster import Cluster


def holds(condition):
    check_condition(condition, ("host", "workload"))
    cluster = Cluster(
        host("kvm-01", cpus=8.5, tags=["a", "b"], labels={"rack": "r1", "a/b": "c"}, storages=["s"]),
        storages=[storage("s")],
        tags=[{"id": "t", "condition": condition}],
    )
    return bool(cluster.hosts_for(vm(cpus=2, disks=[disk(1), disk(5)], require_tags=["t"])))


@pytest.mark.parametrize(
    ("condition", "expected"),
    [
        ("1 + 2 * 3 == 7 && -(1 - 3) % 3 == 2", True),
        ("true || false && false", True),
        ("not (host.cpus > 8) or host.free_cpus != 8.5", False),
        ("host.id.startswith('kvm') and host.id.endswith(\"01\") and host.id.contains('-')", True),
        ("host.id.substr(0, 3).in('xen', 'kvm') && host.id.len() == 6", True),
        ('host.labels.rack == "r1" && host.labels["a/b"] == "c" && host.labels.absent == ""', True),
        ("host.labels.contains('rack') && host.labels.keys().len() == 2", True),
        ("host.tags == 'b' && host.tags.contains('a') && host.tags[0] == 'a'", True),
        ("workload.disks.size_mib > 5000", True),
        ("workload.disks.size_mib * 2 > 20000", False),
        ("workload.nics.len() == 0 || workload.nics[0].ipv6", True),
        ("workload.nics[0].ipv6 || true", False),
        ("host.cpus / host.guest_count > 0", False),
        ("host.zone == ''", True),
    ],
)
def test_condition_means_what_it_says_and_one_that_cannot_be_evaluated_is_false(condition, expected):
    assert holds(condition) is expected


@pytest.mark.parametrize(
    ("condition", "message"),
    [
        ("host.guest_count <", "column 19: expected a value, found the end"),
        ("host.guest_count = 2", "column 18: write == to compare"),
        ("host.guest_cuont < 2", "column 6: host has no field 'guest_cuont'; did you mean 'guest_count'"),
        ("storage.ratio > 1", "column 1: 'storage' is unknown here"),
        ("host.zone == east", "column 14: .*put text in quotes"),
        ("true || host.cpus > 'x'", "column 19: > cannot take a number and text"),
        ("host.cpus", "column 1: this gives a number"),
        ("host.id.upper()", "column 9: text has no method 'upper'"),
        ("host.id.startswith(1)", "cannot take these arguments"),
        ("__import__('os').system('true')", "column 1"),
        ("host.__class__ == 1", "no field"),
        ("'a' * 999999999 == ''", "cannot take text and a number"),
        ("9 ** 9 ** 9 > 1", "column 4"),
        ("(" * 30 + "true" + ")" * 30, "nests at most"),
        ("1+" * 150 + "1 > 0", "at most 200 terms"),
        (" " * 1001, "at most 1000 characters"),
    ],
    ids=lambda value: value[:25],
)
def test_bad_condition_is_refused_pointing_at_the_fault(condition, message):
    with pytest.raises(ConditionError, match=message):
        check_condition(condition, ("host", "workload"))


VALUES = [
    "host.cpus",
    "host.id",
    "host.tags",
    "host.labels",
    "host.guest_count",
    "workload.disks",
    "0",
    "9" * 400,
    "'a'",
    "true",
]
EXPRESSIONS = st.recursive(
    st.sampled_from(VALUES),
    lambda inner: st.one_of(
        st.tuples(inner, st.sampled_from([*"+-*/%<", "==", "&&", "||"]), inner).map(lambda each: f"({' '.join(each)})"),
        st.tuples(inner, st.sampled_from(["len", "contains", "substr", "in", "keys"]), inner | st.just("")).map(
            lambda each: "{}.{}({})".format(*each)
        ),
        st.tuples(inner, inner).map(lambda each: "{}[{}]".format(*each)),
        inner.map("!{}".format),
        inner.map("{}.size_mib".format),
    ),
    max_leaves=4,
)


@settings(max_examples=400)
@given(EXPRESSIONS | st.text("host.cpu1<=&|!()[],'\" \\", max_size=14))
def test_any_text_is_refused_when_saved_or_can_be_evaluated(condition):
    try:
        outcome = holds(condition) if condition else False
    except ConditionError as error:
        outcome = str(error).startswith("at column") or None

    assert isinstance(outcome, bool)
