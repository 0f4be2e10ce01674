"""What the real region and `climc` sent, sent again to the service, with the recorded rows as its inventory."""

import pytest

from tests.support.cloudpods.real_fields import fields_of
from tests.support.cloudpods.recordings import load_rows, path_of, rows_before_the_region_filled_up
from tests.support.cloudpods_calls import schedule, strict_json

TO_UPSTREAM = ("region-to-upstream", "climc-to-upstream")
TO_US = ("region-to-ours", "climc-to-ours")

# Parts of a reply that differ on purpose. docs/cloudpods/differences.md has each.
_OWN_SHAPE = {
    "test": ("data[].SchedData", "data[].score.", "data[].capacity_details"),
    "candidate-detail": ("candidate.",),
    "history-detail": ("history.tasks[].data.", "history.tasks[].result.ForecastResult."),
}
# Guests that were placed when they were recorded. In the rows, the GPU that the first names and every address of the
# second's network are taken.
_NO_LONGER_FIT = ("gpuid", "tinyx")


@pytest.fixture
def api(cloud, recordings, start_service):
    load_rows(cloud, rows_before_the_region_filled_up(recordings))
    return start_service(dynamic_schedtags=True)


def action_of(exchange):
    return [*path_of(exchange).split("/"), "schedule"][2]


def replay(api, exchanges):
    """Yields each exchange with our status and body. Reservations are released, so that each finds the same room."""
    for exchange in exchanges:
        path, action = exchange["path"], action_of(exchange)
        if action == "history-detail" and exchange["status"] == 200:
            # The recorded session is not in this ledger.
            session_id = api.post("/scheduler/history-list", {"all": True}).json["data"][0]["session_id"]
            path = f"/scheduler/history-detail/{session_id}"
        reply = api.post(path, exchange["request"])
        yield exchange, reply.status_code, strict_json(reply.data)
        if action == "schedule" and reply.status_code == 200:
            api.delete(f"/v1/placements/{reply.json['candidates'][0]['session_id']}")


def lacking(theirs, ours):
    """The fields of upstream's body that ours lacks. Where upstream has null, any type will do."""
    fields = fields_of(ours)
    return sorted(fields_of(theirs) - fields - {(path, "null") for path, _ in fields})


@pytest.mark.parametrize("name", [*TO_UPSTREAM, *TO_US])
def test_request_that_succeeded_succeeds_and_one_that_was_refused_is_refused(api, recordings, name):
    def statuses_for(exchange):
        is_refused = exchange["status"] != 200 or (exchange["request"] or {}).get("name") in _NO_LONGER_FIT
        return (400, 404) if is_refused else (200,)

    replies = replay(api, recordings.read(name))

    assert [(each["path"], status, body) for each, status, body in replies if status not in statuses_for(each)] == []


@pytest.mark.parametrize("name", TO_UPSTREAM)
def test_reply_has_every_key_of_upstreams_reply_with_the_same_json_type(api, recordings, name):
    # So that the history is not empty.
    schedule(api, recordings.read("region-to-upstream")[0]["request"])

    missing = [
        (exchange["path"], path, kind)
        for exchange, _, body in replay(api, recordings.read(name))
        for path, kind in lacking(exchange["response"], body)
        # Only some hosts pin, and we may choose another host than upstream did. The next test has the pins.
        if not path.startswith(_OWN_SHAPE.get(action_of(exchange), ())) and "cpu_numa_pin" not in path
    ]

    assert missing == []


def test_on_the_host_that_upstream_chose_we_pin_as_many_cpus_in_the_same_form(api, recordings):
    def cpus_pinned(entry):
        return sum(len(node["cpu_pin"] or ()) for node in entry["cpu_numa_pin"] or ())

    def first_entry(exchange):
        return (exchange["response"].get("candidates") or [{"cpu_numa_pin": None}])[0]

    def moves_unpinned_guest(request):
        """Upstream's pins make the region fail such a migration, so the service gives none."""
        return request.get("host_id") and not (request["reset_cpu_numa_pin"] or request.get("cpu_numa_pin"))

    pinned = [exchange for exchange in recordings.read("region-to-upstream") if cpus_pinned(first_entry(exchange))]
    pinned = [exchange for exchange in pinned if not moves_unpinned_guest(exchange["request"])]
    for exchange in pinned:
        exchange["request"]["prefer_host_id"] = first_entry(exchange)["host_id"]
    assert pinned

    for exchange, _, body in replay(api, pinned):
        theirs, ours = first_entry(exchange), body["candidates"][0]
        assert lacking(theirs["cpu_numa_pin"], ours["cpu_numa_pin"]) == []
        assert cpus_pinned(ours) == cpus_pinned(theirs)
