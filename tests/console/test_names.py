"""A region whose ids are UUIDs, as those of Cloudpods are."""

from uuid import UUID

import pytest

from tests.support.builders import host, vm
from tests.support.pages import text_of

ZONE, BIG, SMALL, TWIN, OTHER_TWIN, NEW = (str(UUID(int=number)) for number in range(1, 7))


@pytest.fixture(autouse=True)
def region(api):
    api.apply(
        host(BIG, 16, name="kvm-big", zone=ZONE),
        host(SMALL, 2, name="old, <b>small", zone=ZONE),
        host(TWIN, 1, name="twin", zone=ZONE),
        host(OTHER_TWIN, 1, name="twin", zone=ZONE),
        zones=[{"id": ZONE, "name": "east"}],
    )
    api.place(vm(cpus=12, name="db"), id="p", confirm=True)


@pytest.mark.parametrize(
    ("path", "words"),
    [
        ("/", "east 4 hosts"),
        ("/console/candidates", "east hypervisor"),
        (f"/console/candidates/{BIG}", "Zone east"),
        ("/console/what-if/capacity?cpus=1&wait=1", "Copies east"),
        ("/console/what-if/capacity?cpus=1&wanted=99&like=kvm-big&wait=1", "hosts like kvm-big"),
        ("/console/what-if/failover?domain=zone&wait=1", "losing east"),
        ("/console/what-if/drain?hosts=kvm-big&wait=1", "Nearest miss: old, <b>small is short"),
        ("/console/queue", "Nearest miss: kvm-big is short"),
        ("/console/history/waits", "Nearest miss: kvm-big is short"),
        ("/console/activity", "p-0 on kvm-big"),
        ("/console/activity", "workload.created db p-0"),
    ],
)
def test_page_calls_zones_and_hosts_by_their_names(api, visitor, path, words):
    api.place(vm(cpus=12), id="waits", queue_seconds=600)

    assert words in visitor.open(path).text()


def test_zone_is_chosen_by_its_name_and_sent_as_its_id(visitor):
    for path in ("/console/candidates", "/console/what-if"):
        assert text_of(visitor.open(path).root.find(f".//option[@value='{ZONE}']")) == "east"


def test_label_s_value_is_not_taken_for_the_host_with_that_id(api, visitor):
    api.apply(host("r1", 1, name="kvm-9", labels={"rack": "r1"}))

    assert "losing r1" in visitor.open("/console/what-if/failover", domain="rack", wait=1).text()


@pytest.mark.parametrize("path", ["/console/history?host=", "/console/activity?host=", "/console/what-if/drain?hosts="])
def test_misspelt_or_shared_name_of_a_host_is_said_to_be_so(visitor, path):
    assert "here is no host 'kvm-bog'; did you mean 'kvm-big'? " in visitor.open(f"{path}kvm-bog").text()
    assert f"are named 'twin'; give an id, such as {TWIN} or {OTHER_TWIN}" in visitor.open(f"{path}twin").text()
    assert "is no host" not in visitor.open(f"{path}{TWIN}").text()


def test_name_with_a_comma_is_one_host(visitor):
    assert visitor.open("/console/what-if/drain", hosts="old, <b>small", wait=1).status == 200


def test_id_wins_over_another_host_s_name(api, visitor):
    api.apply(host(NEW, name=BIG))

    assert visitor.open("/console/history", host=BIG).column() == ["p db"]


def test_why_not_asks_about_the_host_that_had_the_name_then(api, visitor):
    api.delete(f"/v1/hosts/{SMALL}")
    api.apply(host(NEW, name="old, <b>small"), host("later", name="kvm-later"))

    assert "could not take db" in visitor.open("/console/history/p", host="old, <b>small").text("why-not")
    assert "of a host 'kvm-later'" in api.get("/v1/history/p/hosts/kvm-later").json["message"]
    assert "did you mean 'kvm-later'" not in api.get("/v1/history/p/hosts/kvm-later").json["message"]


def test_name_that_a_request_s_workloads_share_is_answered_with_their_ids(api):
    api.place(vm(name="web", count=2), id="two")

    message = api.get(f"/v1/history/two/hosts/{BIG}?workload=web").json["message"]

    assert "several workloads are named 'web'; give an id, such as two-0 or two-1" in message
