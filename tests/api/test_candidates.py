import pytest

from tests.support.builders import host, vm


@pytest.fixture
def region(api):
    api.apply(
        host("a-metal", type="baremetal", zone="x"),
        host("b-taken", type="baremetal"),
        host("c", zone="x", name="charlie"),
        host("d", enabled=False),
        host("e,f", type="container"),
        zones=[{"id": "x"}],
        workloads=[vm(id="tenant", host="b-taken")],
    )
    return api


@pytest.mark.parametrize(
    ("query", "ids"),
    [
        ("", ["c", "d", "e,f", "a-metal", "b-taken"]),
        ("type=host", ["c", "d", "e,f"]),
        ("type=baremetal", ["a-metal", "b-taken"]),
        ("zone=x", ["c", "a-metal"]),
        ("available=true", ["c", "e,f", "a-metal"]),
        ("available=false", ["d", "b-taken"]),
        ("ids=a-metal,charlie,nobody", ["c", "a-metal"]),
        ("ids=e,f&ids=d", ["d", "e,f"]),
    ],
)
def test_candidates_are_hosts_then_bare_metal_as_filtered(region, query, ids):
    assert region.ids(f"/v1/candidates?{query}") == ids


def test_pages_cross_from_hosts_to_bare_metal_with_the_true_total(region):
    pages = [region.get(f"/v1/candidates?limit=2&offset={offset}").json for offset in (0, 2, 4, 6)]

    assert [[item["id"] for item in page["items"]] for page in pages] == [
        ["c", "d"],
        ["e,f", "a-metal"],
        ["b-taken"],
        [],
    ]
    assert {page["total"] for page in pages} == {5}
