import csv
import json
from collections import Counter

import pytest

from scheduler.cli.main import main

NODES = "sn,cpu_milli,memory_mib,gpu,model\n"
PODS = "name,cpu_milli,memory_mib,num_gpu,gpu_milli,gpu_spec\n"


def rows_of(path):
    with path.open(newline="") as stream:
        return list(csv.DictReader(stream))


@pytest.fixture
def simulate(tmp_path, capsys):
    """Takes each file as a path or as its rows. Gives the summary and the placements, or the error."""

    def simulate(nodes, pods, *flags):
        if isinstance(nodes, list):
            (tmp_path / "nodes.csv").write_text(NODES + "\n".join(nodes))
            (tmp_path / "pods.csv").write_text(PODS + "\n".join(pods))
            nodes, pods = tmp_path / "nodes.csv", tmp_path / "pods.csv"
        placements = tmp_path / "placements.csv"
        arguments = ["simulate", "--nodes", nodes, "--pods", pods, "--placements", placements, "--json", *flags]
        with pytest.raises(SystemExit) as exit:
            main(list(map(str, arguments)))
        output = capsys.readouterr()
        return (exit.value.code, output.err) if exit.value.code else (json.loads(output.out), rows_of(placements))

    return simulate


def test_pods_are_offered_once_in_file_order_and_nothing_leaves(simulate):
    summary, rows = simulate(["n,8000,64,3,T4"], ["a,1,1,2,1000,", "b,1,1,1,700,", "c,1,1,1,400,"])

    assert [tuple(row.values()) for row in rows] == [("a", "n", "0|1"), ("b", "n", "2"), ("c", "", "")]
    assert (summary["placed"], summary["refused"], summary["gpu_allocation_percent"]) == (2, 1, 90)


def test_gpu_spec_keeps_a_pod_on_its_models(simulate):
    _, rows = simulate(["a,8000,64,1,T4", "b,8000,64,1,V100"], ["p,1,1,1,1000,V100|A10", "q,1,1,1,1000,V100"])

    assert [row["host"] for row in rows] == ["b", ""]


@pytest.mark.parametrize(("policy", "hosts"), [("pack", 1), ("spread", 2)])
def test_policy_decides_the_hosts(simulate, policy, hosts):
    _, rows = simulate(["a,8000,64,0,", "b,8000,64,0,"], ["p,1000,8,0,0,", "q,1000,8,0,0,"], "--policy", policy)

    assert len({row["host"] for row in rows}) == hosts


@pytest.mark.parametrize("in_file", [3, 40])
def test_demand_draws_or_drops_pods_until_it_is_met(simulate, in_file):
    summary, rows = simulate(["n,8000,64,10,T4"], [f"p{n},1,1,1,1000," for n in range(in_file)], "--demand", 1.3)

    assert (summary["placed"], summary["refused"]) == (10, 3)
    assert len({row["name"] for row in rows}) == 13


def test_seed_fixes_the_draws(simulate):
    trace = ["n,8000,64,10,T4"], [f"p{n},1,1,1,1000," for n in range(10)], "--demand", 1.3

    assert simulate(*trace, "--seed", 1) == simulate(*trace, "--seed", 1) != simulate(*trace, "--seed", 2)


def test_demand_that_no_draw_can_meet_is_bad_input(simulate):
    status, error = simulate(["n,8000,64,1,T4"], ["p,1,1,0,0,"], "--demand", 1.3)

    assert (status, error) == (2, "error: --demand: needs nodes that have GPUs and pods that ask for them\n")


def test_names_are_not_written_as_formulas(simulate):
    _, [row] = simulate(["@n,8000,64,0,"], ['"=SUM(1,2)",1,1,0,0,'])

    assert (row["name"], row["host"]) == ("'=SUM(1,2)", "'@n")


def test_placements_never_overwrite_an_input(simulate, tmp_path):
    status, _ = simulate(["n,8000,64,0,"], ["p,1,1,0,0,"], "--placements", tmp_path / "pods.csv")

    assert status == 2
    assert rows_of(tmp_path / "pods.csv")[0]["cpu_milli"] == "1"


@pytest.mark.parametrize(("variant", "flags"), [("default", []), ("gpuspec33", ["--demand", 1.3, "--policy", "pack"])])
def test_recount_of_the_real_trace_finds_nothing_over_capacity(simulate, trace_dir, variant, flags):
    files = trace_dir / "openb_node_list_gpu_node.csv", trace_dir / f"openb_pod_list_{variant}.csv"
    nodes = {row["sn"]: row for row in rows_of(files[0])}
    pods = {row["name"]: row for row in rows_of(files[1])}

    summary, rows = simulate(*files, *flags)

    placed = [row for row in rows if row["host"]]
    used, gpu_milli = Counter(), Counter()
    for row in placed:
        pod, node = pods[row["name"].partition("-copy-")[0]], nodes[row["host"]]
        indexes = {int(index) for index in row["gpus"].split("|") if index}
        assert len(indexes) == int(pod["num_gpu"])
        assert indexes <= set(range(int(node["gpu"])))
        assert not pod["gpu_spec"] or node["model"] in pod["gpu_spec"].split("|")
        used.update({(row["host"], column): int(pod[column]) for column in ("cpu_milli", "memory_mib")})
        gpu_milli.update({(row["host"], index): int(pod["gpu_milli"]) for index in indexes})
    assert all(amount <= int(nodes[host][column]) for (host, column), amount in used.items())
    assert max(gpu_milli.values()) <= 1000
    assert {row["name"] for row in rows} >= pods.keys()
    assert (summary["placed"], summary["refused"]) == (len(placed), len(rows) - len(placed))
    percent = gpu_milli.total() / sum(int(node["gpu"]) for node in nodes.values()) / 10
    assert summary["gpu_allocation_percent"] == pytest.approx(percent, abs=0.01)
    assert percent > 85


def test_gpu_capacity_counts_slots(simulate, tmp_path):
    (tmp_path / "slots.csv").write_text("id,cpus,memory_mib,gpus,gpu_slots\nn,8,64,1,4")
    (tmp_path / "one.csv").write_text(PODS + "p,1,1,1,1000,")

    summary, _ = simulate(tmp_path / "slots.csv", tmp_path / "one.csv")

    assert summary["gpu_allocation_percent"] == 25
