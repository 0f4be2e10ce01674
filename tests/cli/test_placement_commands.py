import pytest

pytestmark = pytest.mark.usefixtures("two_hosts")


def test_flags_become_the_request(run):
    flags = "--cpus 4 --memory 16GiB --gpus 0.5 --gpu-model T4 --count 3 --zone a --host big --arch x86_64"
    flags += " --host-type hypervisor --project ml --id flags --policy pack --ttl 1h30m --best-effort --confirm"

    result = run("place", *flags.split())

    assert result.rows[-1] == ["flags-2", "big", "confirmed", "0.5", "of", "gpu1", "16", "GiB"]
    assert run("explain", "flags", "--json").json["request"] == {
        "id": "flags",
        "policy": "pack",
        "ttl_seconds": 5400,
        "best_effort": True,
        "confirm": True,
        "workloads": [
            {
                "cpus": 4,
                "memory_mib": 16384,
                "devices": [{"type": "gpu", "share": 0.5, "models": ["T4"]}],
                "count": 3,
                "zone": "a",
                "hosts": ["big"],
                "arch": "x86_64",
                "host_type": "hypervisor",
                "project": "ml",
            }
        ],
    }


def test_gpu_memory_asks_for_part_of_a_gpu(run):
    assert "4 GiB of gpu0" in run("place", "--gpu-memory", "4GiB").out


@pytest.mark.parametrize("way", [["-"], ["--file", "-"]])
def test_flags_override_the_options_of_a_file(run, way):
    placement = run("place", *way, "--dry-run", "--json", stdin="dry_run: no\nworkloads: [{cpus: 16}]").json

    assert (placement["state"], placement["workloads"][0]["host"]) == ("dry_run", "big")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("", "say what to place"),
        ("request.yaml --cpus 1", "--cpus cannot be used with a file"),
        ("--cpus nan", "'nan' is not a number"),
        ("--memory lots", "'lots' is not a size"),
        ("--gpus 1.5", "--gpus: must be a whole number"),
        ("--gpus 5000", "--gpus: must be at most"),
        ("--count 0", "--count: must be at least 1"),
        ("--gpu-model T4", "--gpu-model needs --gpus"),
        ("--host nowhere", "--host: there is no host 'nowhere'"),
        ("--cpus 1 --policy best", "--policy: must be one of"),
        ("--cpus 1 --ttl soon", "'soon' is not a length of time"),
    ],
)
def test_bad_flag_is_named_in_one_line(run, flags, message):
    result = run("place", *flags.split())

    assert (result.status, result.out, result.err.count("\n")) == (2, "", 1)
    assert message in result.err


def test_refusal_says_why_at_once(run):
    result = run("place", "--memory", "100GiB")

    assert result.status == 1
    assert "wanted 100 GiB, free 64 GiB" in result.out


def test_refusal_is_json_when_asked(run):
    result = run("place", "--memory", "100GiB", "--json")

    assert (result.status, result.json["code"], result.json["reasons"][0]["rule"]) == (1, "no_capacity", "memory")


def test_best_effort_lists_those_left_out(run):
    result = run("place", "--id", "some", "--cpus", 32, "--count", 2, "--best-effort")

    assert (result.status, result.rows[-1]) == (0, ["some-1", "-", "unplaced"])


def test_released_placement_cannot_be_confirmed(run):
    run("place", "--id", "life", "--cpus", 1)
    assert run("confirm", "life", "--json").json["state"] == "confirmed"

    run("release", "life")

    assert run("confirm", "life") == (1, "", "error: placement 'life' was released\n")


def test_one_workload_is_released_alone_and_a_repeat_changes_nothing(run):
    run("place", "--id", "pair", "--host", "big", "--count", 2)

    assert run("release", "--workload", "pair-0").out == "Released workload pair-0.\n"
    assert "nothing changed" in run("release", "--workload", "pair-0").out
    assert run("hosts", "big", "--json").json["usage"]["workloads"] == 1


def test_history_applies_each_filter(run):
    run("place", "--id", "kept", "--project", "filtered", "--host", "small")
    run("place", "--id", "tried", "--project", "filtered", "--cpus", 99, "--dry-run")

    def listed(flags):
        return [row[0] for row in run("history", "--project", "filtered", *flags.split()).rows[1:]]

    assert listed("--since 2h") == listed("--since 2020-01-05T10:30+01:00") == ["tried", "kept"]
    assert listed("--until 2h") == []
    assert listed("--outcome refused") == listed("--dry-run") == listed("--limit 1") == ["tried"]
    assert listed("--host small") == listed("--workload kept-0") == listed("--no-dry-run") == ["kept"]


def test_explain_answers_for_a_decision_a_host_and_a_workload(run):
    run("place", "--id", "why", "--cpus", 16, "--count", 2)

    assert "why-0 (16 CPUs, 0 MiB) went to big" in run("explain", "why").out
    assert "small could not take why-1" in run("explain", "why", "--host", "small", "--workload", "why-1").out
    assert "big was chosen for why-1" in run("explain", "why", "--workload", "why-1").out


def test_replay_sets_another_policy_beside_the_original(run):
    run("place", "--id", "again", "--cpus", 4, "--count", 2, "--policy", "spread")

    assert "Under spread, the result is the same." in run("replay", "again").out
    assert "Under pack, the result is different." in run("replay", "again", "--policy", "pack").out


def test_history_finds_a_decision_by_its_request_id_and_shows_its_name(run, two_hosts, shared_service):
    body = {"id": "traced", "workloads": [{"cpus": 1, "name": "shop/web"}]}
    shared_service.call("POST", "/v1/placements", body, {"X-Request-Id": "trace-1"})

    assert [row[:2] for row in run("history", "--request-id", "trace-1").rows] == [
        ["ID", "NAME"],
        ["traced", "shop/web"],
    ]
