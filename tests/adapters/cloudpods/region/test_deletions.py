"""An empty list from the region frees nothing, and a real deletion frees capacity at once."""

import pytest

from scheduler.inventory.poller import Poller
from scheduler.store.queries import stale_hosts
from tests.support.cloudpods.server import Reply, error

pytestmark = pytest.mark.parametrize("database_kind", ["sqlite"])


@pytest.fixture
def ended_sessions():
    return []


@pytest.fixture
def follow(api, region, reader, ended_sessions):
    """Makes one reading: of a host, or in full. The guest is recycled, which the region hides unless it is asked."""
    region.host("h1")
    region.device("gpu", "h1")
    region.schedtag("fast", ["h1"])
    region.guest("vm", "h1", [10], ["n1"], ["gpu"], pending_deleted=True)
    manager = api.manager

    def after(uow, marks, revision):
        ended_sessions.extend(mark.placement for mark in marks if mark.placement)

    poller = manager.followers["cloudpods"] = Poller(
        reader.source, manager.database, manager.writer, manager.data.sync, after
    )

    def read(host=None):
        manager.writer.run(lambda uow: stale_hosts.mark(uow.transaction, "cloudpods", host, host and "session"))
        poller.tick()

    poller.heartbeat()
    read()
    region.requests.clear()
    return read


def empty(collection):
    return Reply(200, {collection: [], "total": 0})


def asked_by_id(region):
    return [call.path for call in region.requests if call.path.count("/") == 2 and "distinct" not in call.path]


@pytest.mark.parametrize(
    "collection",
    ["servers", "guestdisks", "disks", "guestnetworks", "guestisolateddevices", "isolated_devices", "hosts"],
)
def test_list_that_stays_empty_frees_nothing(api, region, follow, collection):
    before = api.get("/v1/workloads/vm").json
    region.intercept = lambda request: empty(collection) if request.path == f"/{collection}" else None

    for host in ("h1", None, None):
        follow(host)

    # `stays_because` takes no capacity, and follows the list.
    assert api.get("/v1/workloads/vm").json | {"stays_because": before["stays_because"]} == before


def test_table_that_is_empty_once_is_listed_again_in_the_same_reading(api, region, follow):
    once = [empty("schedtaghosts")]
    region.intercept = lambda call: (
        once.pop() if once and (call.path, call.query.get("limit")) == ("/schedtaghosts", "1000") else None
    )

    follow()

    assert (once, api.get("/v1/hosts/h1").json["tags"]) == ([], ["fast"])


def test_session_keeps_its_share_while_its_hosts_guests_are_in_doubt(region, follow, ended_sessions):
    region.intercept = lambda request: empty("servers") if request.path == "/servers" else None
    follow("h1")
    assert ended_sessions == []

    region.intercept = lambda request: None
    follow()
    assert ended_sessions == ["session"]


def test_deleted_guest_is_freed_by_the_reading_of_its_host_for_two_more_calls(api, region, follow):
    region.delete_guest("vm")

    follow("h1")

    assert (api.ids("/v1/workloads"), asked_by_id(region)) == ([], ["/servers/vm", "/disks/vm"])


def test_detached_device_is_freed_by_the_reading_of_its_host(api, region, follow):
    region.delete("guestisolateddevices", guest_id="vm")

    follow("h1")

    assert (api.get("/v1/workloads/vm").json["devices"], asked_by_id(region)) == ([], ["/servers/vm"])


def test_404_that_is_not_the_regions_word_confirms_nothing(api, region, follow):
    region.delete_guest("vm")
    region.intercept = lambda request: error(404, "NotFoundError") if request.path == "/servers/vm" else None

    follow("h1")
    assert api.ids("/v1/workloads") == ["vm"]
    follow()
    assert api.ids("/v1/workloads") == []


def test_guests_details_do_not_confirm_that_it_has_left_a_group(api, region, follow):
    region.group("db")
    region.add("groupguests", guest_id="vm", group_id="db")
    follow()
    region.intercept = lambda request: empty("groupguests") if request.path == "/groupguests" else None

    follow("h1")

    assert api.get("/v1/workloads/vm").json["groups"] == ["db"]
