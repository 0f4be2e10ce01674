from urllib.parse import quote

import pytest

from tests.support.api import failure, hosts_of
from tests.support.builders import GIB, gpu, gpus, host, vm


def test_patch_keeps_what_it_does_not_list_and_put_removes_it(api):
    api.apply(host("h1"), host("h2"))
    api.apply(host("h2", cpus=1), host("h3"))
    assert api.ids("/v1/hosts") == ["h1", "h2", "h3"]

    reply = api.put("/v1/inventory", {"hosts": [host("h2"), host("h3"), host("h4")]})

    assert reply.json["hosts"] == {"created": 1, "updated": 1, "removed": 1, "unchanged": 1}
    assert api.ids("/v1/hosts") == ["h2", "h3", "h4"]


def test_put_removes_only_the_callers_own(api):
    api.apply(host("h1"), host("theirs", source="cluster"), workloads=[vm(id="reported", host="h1")])
    api.place(vm(id="placed", hosts=["h1"]), confirm=True)

    api.put("/v1/inventory", {"hosts": [host("h1")], "workloads": []})

    assert (api.ids("/v1/hosts"), api.ids("/v1/workloads")) == (["h1", "theirs"], ["placed"])


def test_put_can_be_kept_to_one_collection(api):
    api.apply(host("h1"), host("h2"), zones=[{"id": "a"}], workloads=[vm(id="vm", host="h1")])

    api.put("/v1/inventory?remove=hosts", {"hosts": [host("h1")]})

    assert [api.ids(f"/v1/{name}") for name in ("hosts", "zones", "workloads")] == [["h1"], ["a"], ["vm"]]


def test_applying_an_export_changes_nothing(api):
    api.apply(
        host("h1", zone="a", devices=gpus(2, shared=True, memory_mib=24 * GIB), labels={"rack": "1"}),
        zones=[{"id": "a"}],
        workloads=[vm(id="reported", host="h1", cpus=0.5, movable=False)],
    )
    api.place(vm(id="confirmed", zone="a", devices=[gpu(memory_mib=8 * GIB)]), confirm=True)
    api.place(vm(id="pending"))
    export = api.get("/v1/inventory").json

    tally = api.put("/v1/inventory", export).json

    assert [each["id"] for each in export["workloads"]] == ["confirmed", "reported"]
    assert {kind for counts in tally.values() for kind, count in counts.items() if count} == {"unchanged"}
    assert api.get("/v1/workloads/pending").json["state"] == "pending"


def test_workloads_that_show_up_before_their_confirmation_count_once(api):
    api.apply(host("h1", memory_mib=480 * GIB))

    for n in range(8):
        assert hosts_of(api.place(vm(id=f"vm{n}", memory_mib=60 * GIB), id=f"p{n}")) == ["h1"]
        api.apply(workloads=[vm(id=f"vm{n}", host="h1", memory_mib=60 * GIB)])

    assert failure(api.place(vm(memory_mib=60 * GIB))) == (409, "no_capacity")
    assert api.post("/v1/placements/p0/confirm").json["state"] == "confirmed"
    assert (api.usage("h1")["used"], api.usage("h1")["pending"]) == (480 * GIB, 0)


def test_workload_that_shows_up_elsewhere_leaves_its_first_host_and_keeps_its_constraints(api):
    api.apply(host("h1"), host("h2"))
    api.place(vm(id="vm", memory_mib=16 * GIB, project="blue", hosts=["h1"]))

    api.apply(workloads=[vm(id="vm", host="h2", memory_mib=16 * GIB)])

    assert (api.usage("h1")["free"], api.usage("h2")["used"]) == (256 * GIB, 16 * GIB)
    shown = api.get("/v1/workloads/vm").json
    assert (shown["source"], shown["project"], shown["hosts"]) == ("api", "blue", ["h1"])


def test_report_that_is_silent_about_devices_does_not_free_them_but_one_that_names_them_wins(api):
    api.apply(host("h1", devices=gpus(2)))
    api.place(vm(id="vm", devices=[gpu()]))

    api.apply(workloads=[vm(id="vm", host="h1")])
    assert api.usage("h1", "devices") == {"gpu0": {"free": 0}, "gpu1": {"free": 1}}

    api.apply(workloads=[vm(id="vm", host="h1", devices=[{"id": "gpu1"}])])
    assert api.usage("h1", "devices") == {"gpu0": {"free": 1}, "gpu1": {"free": 0}}


def test_complete_read_that_omits_a_reported_workload_releases_it(api):
    api.apply(host("h1"))
    api.place(vm(id="vm"), id="p")
    api.apply(workloads=[vm(id="vm", host="h1")])

    api.put("/v1/inventory", {"workloads": []})

    assert api.get("/v1/placements/p").json["state"] == "released"


@pytest.mark.parametrize("excess", [{"cpus": 65}, {"memory_mib": 257 * GIB}, {"devices": [{"id": "gpu0"}] * 2}])
def test_workload_that_overfills_its_host_is_accepted_and_flagged(api, excess):
    api.apply(host("h1", devices=gpus(1)), host("h2"), workloads=[vm(id="vm", host="h1", **excess)])

    assert api.ids("/v1/hosts?overcommitted=true") == ["h1"]


def test_nothing_in_use_can_be_taken_away(api):
    api.apply(host("h1", zone="a", devices=gpus(1)), zones=[{"id": "a"}])
    api.place(vm(id="vm", devices=[gpu()]))
    before = api.get("/v1/inventory").json

    replies = {
        "host 'h1'": api.delete("/v1/hosts/h1"),
        "workload 'vm'": api.put("/v1/inventory", {"hosts": [host("h2")]}),
        "device 'gpu0'": api.patch("/v1/hosts/h1", {"devices": []}),
        "zone 'a'": api.delete("/v1/zones/a"),
    }

    for named, reply in replies.items():
        assert failure(reply) == (409, "in_use")
        assert named in reply.json["message"]
    assert api.get("/v1/inventory").json == before


def test_host_and_its_workloads_can_go_in_one_step(api):
    api.apply(host("h1"), host("h2"), workloads=[vm(id="vm", host="h1", cpus=1)])

    api.put("/v1/inventory", {"hosts": [host("h2")], "workloads": [vm(id="vm", host="h2", cpus=1)]})

    assert (api.ids("/v1/hosts"), api.usage("h2", "cpus")["used"]) == (["h2"], 1)


def test_forced_removal_of_a_host_releases_its_workloads(api):
    api.apply(host("h1"))
    api.place(vm(), id="p")

    assert api.delete("/v1/hosts/h1?force=true").status_code == 204
    assert api.get("/v1/placements/p").json["state"] == "released"
    assert failure(api.delete("/v1/hosts/h1")) == (404, "not_found")


def test_patch_changes_only_the_named_fields_and_null_resets_one(api):
    api.apply(host("h1", cpu_ratio=4, arch="x86_64"))

    shown = api.patch("/v1/hosts/h1", {"enabled": False, "cpu_ratio": None}).json

    assert (shown["enabled"], shown["cpu_ratio"], shown["arch"], shown["available"]) == (False, 1, "x86_64", False)


def test_editing_a_pending_workload_does_not_confirm_it(api):
    api.apply(host("h1"))
    api.place(vm(id="vm"))

    shown = api.patch("/v1/workloads/vm", {"priority": 5}).json

    assert (shown["priority"], shown["state"], shown["source"]) == (5, "pending", None)


@pytest.mark.parametrize("path", ["/v1/zones/a", "/v1/hosts/h1", "/v1/workloads/vm"])
def test_fetched_object_can_be_put_back(api, path):
    api.apply(host("h1", devices=gpus(1)), zones=[{"id": "a"}], workloads=[vm(id="vm", host="h1")])
    fetched = api.get(path).json

    assert api.put(path, fetched).json == fetched


@pytest.mark.parametrize("id", ["Büro 1", "a%2Fb", "<script>", "x' OR '1'='1", "q?#&", " ", "H" * 255])
def test_any_text_is_an_id(api, id):
    path = f"/v1/hosts/{quote(id, safe='')}"

    assert api.put(path, {"cpus": 1, "memory_mib": 1}).json["id"] == id
    assert hosts_of(api.place(vm(hosts=[id]))) == [id]
    assert api.get(f"/v1/history?host={quote(id, safe='')}").json["total"] == 1


def test_workloads_can_be_filtered(api):
    api.apply(host("h1"), host("h2"), workloads=[vm(id="a", host="h1", project="blue")])
    api.place(vm(id="b", hosts=["h2"]), id="p")

    found = [api.ids(f"/v1/workloads?{query}") for query in ("host=h1", "project=blue", "state=pending", "placement=p")]

    assert found == [["a"], ["a"], ["b"], ["b"]]
