import json

import pytest

from tests.support.builders import GIB, gpus, host, network, storage, zones


@pytest.fixture(autouse=True)
def south(run):
    fields = {"zone": "south", "storages": ["ceph"], "networks": ["guest"], "tags": ["fast"], "labels": {"rack": "r1"}}
    inventory = {
        "zones": [*zones("south"), {"id": "unused", "tags": ["coastal"]}],
        "storages": [storage("ceph")],
        "networks": [network("guest")],
        "tags": [{"id": "declared"}],
        "hosts": [host("kvm-one", devices=gpus(1, memory_mib=16 * GIB, shared=True), **fields)],
    }
    assert run("apply", "-", stdin=json.dumps(inventory)).status == 0


@pytest.mark.parametrize(
    "command",
    [
        "place --dry-run --memory 16",
        "place --dry-run --gpu-memory 16",
        "place --dry-run --gpus 1 --gpu-min-memory 16",
        "place --dry-run --disk 16",
        "place --dry-run --host-type baremetal --raid raid1,split=16",
        "plan capacity --cpus 8 --memory 16",
    ],
)
def test_small_size_without_a_unit_gets_a_note(run, command):
    assert "16 has no unit, so it is 16 MiB. For gibibytes, write 16GiB." in run(*command.split()).err


@pytest.mark.parametrize(("size", "shown"), [("16", "16 MiB"), ("16MiB", "16 MiB"), ("16384", "16 GiB")])
def test_reply_shows_how_the_memory_was_read(run, size, shown):
    placed = run("place", "--dry-run", "--memory", size)

    assert placed.out.rstrip().endswith(shown)
    assert bool(placed.err) == (size == "16")


def test_fraction_without_a_unit_is_an_error_that_suggests_one(run):
    assert "'0.5' needs a unit, as in 0.5GiB" in run("place", "--memory", "0.5").err


@pytest.mark.parametrize(
    ("command", "status", "meant"),
    [
        ("hosts --zone sout", 2, "south"),
        ("hosts --storage cef", 2, None),
        ("hosts --storage cehp", 2, "ceph"),
        ("hosts --network gust", 2, "guest"),
        ("hosts --tag fst", 2, "fast"),
        ("hosts kvm-on", 1, "kvm-one"),
        ("history --host kvm-on", 2, "kvm-one"),
        ("place --cpus 1 --zone sout", 2, "south"),
        ("place --cpus 1 --exclude-host kvm-on", 2, "kvm-one"),
        ("plan capacity --cpus 1 --exclude-host kvm-on", 2, "kvm-one"),
        ("plan drain --zone sout", 2, "south"),
        ("plan failover --domain rak", 2, "rack"),
        ("place --cpus 1 --dry-run --exclude-tag fst", 0, "fast"),
    ],
)
def test_name_of_nothing_is_reported_with_the_nearest_that_exists(run, command, status, meant):
    result = run(*command.split())

    assert result.status == status
    assert repr(command.split()[-1]) in result.err
    assert f"did you mean {meant!r}?" in result.err if meant else "did you mean" not in result.err


@pytest.mark.parametrize(
    "command",
    ["hosts --zone unused", "hosts --tag declared", "hosts --tag coastal", "history --host kvm-one --until 9w"],
)
def test_filter_that_names_something_and_matches_nothing_is_no_error(run, command):
    assert run(*command.split())[:2] == (0, "")


def test_history_takes_a_removed_host_that_a_decision_chose(run, shared_service):
    run("place", "--cpus", 1, "--dry-run")
    shared_service.call("DELETE", "/v1/hosts/kvm-one")

    assert run("history", "--host", "kvm-one", "--until", "9w").status == 0
    assert shared_service.call("GET", "/v1/workloads?host=kvm-one").status == 422


def test_id_of_a_workload_in_place_of_its_placement_s_gets_the_command_that_was_meant(run):
    run("place", "--id", "mistaken", "--cpus", 1)

    errors = {command: run(command, "mistaken-0").err for command in ("explain", "confirm", "release")}

    assert errors["explain"].endswith("so run `scheduler explain mistaken --workload mistaken-0`\n")
    assert errors["confirm"].endswith("so run `scheduler confirm mistaken`\n")
    assert errors["release"].endswith("add --workload\n")
    assert run("release", "never-used") == (1, "", "error: there is no placement 'never-used'\n")


def test_confirming_a_refused_request_points_to_its_explanation(run):
    run("place", "--id", "too-large", "--cpus", 1000)

    assert "has nothing reserved, and `scheduler explain too-large`" in run("confirm", "too-large").err
