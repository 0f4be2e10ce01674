import random
from datetime import UTC, datetime

import pytest

from tests.support.api import failure, hosts_of
from tests.support.builders import GIB, host, vm
from tests.support.chance import HOST_IDS, random_host, random_region, random_shape


def told(reply):
    return "\n".join(reply.json["explanation"])


def test_both_reasons_for_a_refusal_outlast_a_restart(start_replica):
    api = start_replica()
    api.apply(
        host("off", enabled=False),
        host("small", memory_mib=4 * GIB),
        workloads=[vm(id="w", host="small", memory_mib=GIB)],
    )
    refusal = api.place(vm(memory_mib=4 * GIB), id="p").json
    api.manager.stop()

    entry = start_replica().get("/v1/history/p")

    assert [reason["rule"] for reason in refusal["reasons"]] == ["memory", "status"]
    assert entry.json["result"]["reasons"] == refusal["reasons"]
    assert "status: is disabled" in told(entry)
    assert "To fit on small, p-0 lacks 1 GiB of memory." in told(entry)


def test_advice_does_not_suggest_freeing_room_on_a_host_that_is_too_small(api):
    api.apply(host("h1", cpus=4))
    api.place(vm(cpus=5), id="p")

    assert "even if it were empty" in told(api.get("/v1/history/p"))


def test_success_records_the_winner_and_the_runners_up(api):
    api.apply(host("large", cpus=64), host("small", cpus=8))
    api.place(vm(cpus=4), id="p")

    entry = api.get("/v1/history/p")

    [choice] = entry.json["result"]["choices"]
    assert (choice["winner"]["host"], choice["runners_up"][0]["host"]) == ("large", "small")
    assert entry.json["request"] == {"id": "p", "workloads": [{"cpus": 4}]}
    assert entry.json["timings"]["decided_ms"] > 0
    assert "went to large, the best of 2 hosts" in told(entry)


def test_history_is_newest_first_and_can_be_filtered(api):
    api.apply(host("h1", cpus=4), host("h2", cpus=4))
    api.place(vm(id="vm1", project="blue", hosts=["h1"]), id="first")
    api.clock.advance(60)
    between = datetime.fromtimestamp(api.clock.now_seconds - 30, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
    api.place(vm(id="vm2", project="red", cpus=5), id="second")
    api.place(vm(hosts=["h2"], project="blue"), id="third", dry_run=True)

    expected = {
        "": ["third", "second", "first"],
        "limit=1&offset=1": ["second"],
        f"since={between}": ["third", "second"],
        f"until={between}": ["first"],
        "outcome=refused": ["second"],
        "dry_run=true": ["third"],
        "project=blue": ["third", "first"],
        "project=blue&host=h1": ["first"],
        "workload=vm2": ["second"],
    }
    assert {query: api.ids(f"/v1/history?{query}") for query in expected} == expected
    assert api.get("/v1/history?project=blue&limit=1").json["total"] == 2


def test_replay_sees_the_fleet_as_it_was_and_holds_nothing(api):
    api.apply(host("h1"), host("h2"))
    api.place(vm(cpus=1, count=2), id="p", policy="spread")
    api.delete("/v1/hosts/h1?force=true")

    again = api.post("/v1/history/p/replay").json
    packed = api.post("/v1/history/p/replay", {"policy": "pack"}).json

    assert (again["same"], packed["same"]) == (True, False)
    assert [each["host"] for each in packed["result"]["workloads"]] == ["h1", "h1"]
    assert (api.ids("/v1/history"), api.ids("/v1/workloads")) == (["p"], ["p-1"])


def test_replay_of_a_dry_run_leaves_out_what_was_overdue_then(api):
    api.apply(host("h1", cpus=1))
    api.place(vm(cpus=1), ttl_seconds=1)
    api.clock.advance(1)
    assert hosts_of(api.place(vm(cpus=1), id="dry", dry_run=True)) == ["h1"]

    assert api.post("/v1/history/dry/replay").json["same"] is True


@pytest.mark.parametrize("seed", range(3))
def test_every_decision_replays_the_same_on_another_replica(start_replica, seed):
    chance, replicas = random.Random(seed), [start_replica(), start_replica()]
    replicas[0].apply(*(random_host(chance, id) for id in HOST_IDS), **random_region(chance))
    for step in range(60):
        api, earlier = chance.choice(replicas), f"p{chance.randrange(step + 1)}"
        options = {"dry_run": chance.random() < 0.3, "best_effort": chance.random() < 0.3, "ttl_seconds": 20}
        api.place(*(random_shape(chance) for _ in range(chance.randint(1, 3))), id=f"p{step}", **options)
        api.clock.advance(chance.choice([0, 0, 7]))
        chance.choice(replicas).call(
            *chance.choice(
                [
                    ("POST", f"/v1/placements/{earlier}/confirm"),
                    ("DELETE", f"/v1/placements/{earlier}"),
                    ("PATCH", "/v1/inventory", {"hosts": [random_host(chance, chance.choice(HOST_IDS))]}),
                ]
            )
        )

    api = start_replica()
    replays = [api.post(f"/v1/history/p{step}/replay").json for step in range(60)]

    assert all(each["same"] and each["result"] == each["original"] for each in replays)


def test_why_not_names_the_shortfall_or_the_better_host(api):
    api.apply(host("large", cpus=64), host("medium", cpus=8), host("small", cpus=2), host("twin", cpus=64))
    api.place(vm(cpus=4), id="p")
    api.apply(host("small", cpus=128))

    def why_not(host):
        return told(api.get(f"/v1/history/p/hosts/{host}"))

    assert "cpus: wanted 4 CPUs, free 2 CPUs" in why_not("small")
    assert "medium could take p-0, but large scored higher" in why_not("medium")
    assert "large scored the same and has the lower id" in why_not("twin")
    assert "large was chosen" in why_not("large")


def test_why_not_reaches_any_workload_of_a_request(api):
    api.apply(host("h1", cpus=20))
    api.place(vm(cpus=1, count=30), id="p")

    assert "h1 was chosen for p-15" in told(api.get("/v1/history/p/hosts/h1?workload=p-15"))
    assert "h1 could not take p-29" in told(api.get("/v1/history/p/hosts/h1?workload=p-29"))
    assert "h1 could not take p-20" in told(api.get("/v1/history/p/hosts/h1"))
    assert failure(api.get("/v1/history/p/hosts/h1?workload=x")) == (422, "invalid")
    assert failure(api.get("/v1/history/p/hosts/later")) == (404, "not_found")


def test_decisions_are_found_by_their_workload_s_name(api):
    for id in ("web", "db"):
        api.place(vm(name=f"shop/{id}"), id=id)

    assert api.ids("/v1/history?name=shop/web") == api.ids("/v1/history?name=web") == ["web"]


@pytest.mark.parametrize(
    ("names", "shown"),
    [(["shop/web"], "shop/web"), (["db", "db"], "db"), (["a", "b"], None), (["a", None], None), ([None], None)],
)
@pytest.mark.parametrize("hosts", [[], [host("h1")]], ids=["refused", "placed"])
def test_history_finds_any_workloads_name_and_shows_the_one_that_all_have(api, hosts, names, shown):
    api.apply(*hosts)
    api.place(*(vm(name=name) for name in names), id="p")

    assert [item["name"] for item in api.get("/v1/history").json["items"]] == [shown]
    assert api.ids(f"/v1/history?name={names[0]}") == (["p"] if names[0] else [])


@pytest.mark.parametrize("name", ["web-3", 'shop/wéb "3" 100%'])
def test_decision_is_found_once_by_the_name_that_its_workload_was_given_later(api, name):
    api.apply(host("h1"))
    api.place(vm(id="a", name="web"), vm(id="b", name="web"), id="batch", confirm=True)
    api.place(vm(id="c", name=f"{name}0", labels={"name": name}), id="other", confirm=True)

    api.apply(workloads=[vm(id=id, host="h1", name=name) for id in "ab"])

    for asked in (name, name.removeprefix("shop/"), "web"):
        listed = api.get("/v1/history", query_string={"name": asked, "host": "h1"}).json
        assert ([each["id"] for each in listed["items"]], listed["total"]) == (["batch"], 1)
