import pytest

from scheduler.agent.cgroups import CgroupTree, container_in
from scheduler.agent.meter import Meter
from tests.support.machines import FakeMachine, write

UID = "7c3f0a52-91de-4b6a-8d55-0e2f6b1c9a47"
SLICE = f"pod{UID.replace('-', '_')}.slice"
UNIT = "workloads.slice/web.service"

on_both_versions = pytest.mark.parametrize("version", [1, 2])


@pytest.fixture
def machine(tmp_path):
    return FakeMachine(tmp_path)


@pytest.fixture
def measure(machine):
    """Each call is ten seconds after the last."""
    now_ns = 0
    meter = Meter(CgroupTree(machine.cgroups), lambda: now_ns)

    def measure(has_huge_pages=False):
        nonlocal now_ns
        now_ns += 10 * 10**9
        return meter.measure(has_huge_pages=has_huge_pages)

    return measure


@on_both_versions
def test_use_is_the_mean_of_the_cpus_and_the_memory_without_idle_cache(machine, measure, version):
    machine.cgroup(version, UNIT, cpu_seconds=100)
    first = measure()
    machine.cgroup(version, UNIT, cpu_seconds=115.001, memory_mib=300, cache_mib=700)

    assert (first, measure()) == ([], [{"id": "web", "cpus": 1.501, "memory_mib": 300}])


@on_both_versions
@pytest.mark.parametrize(
    ("path", "ids"),
    [
        (f"kubepods/pod{UID}", [UID]),
        (f"kubepods/burstable/pod{UID}", [UID]),
        (f"kubepods.slice/kubepods-{SLICE}", [UID]),
        (f"kubepods.slice/kubepods-besteffort.slice/kubepods-besteffort-{SLICE}", [UID]),
        (f"kubelet.slice/kubelet-kubepods.slice/kubelet-kubepods-{SLICE}", [UID]),
        (r"machine.slice/machine-qemu\x2d12\x2ddb\x2d1.scope", ["db-1"]),
        (r"machine.slice/machine-prod.slice/machine-lxc\x2d4711\x2dbox.scope", ["box"]),
        ("machine/prod.partition/qemu-3-db.example.libvirt-qemu", ["db.example"]),
        ("workloads.slice/train-7.scope", ["train-7"]),
        (r"workloads.slice/job@caf\xc3\xa9\x2d1.service", ["café-1"]),
        ("workloads.slice/_cpu.service", ["cpu"]),
        (r"workloads.slice/a\x2fb.service", []),
        (r"workloads.slice/\xff.service", []),
        ("machine.slice/libpod-1234.scope", []),
        ("system.slice/sshd.service", []),
    ],
)
def test_workload_is_known_by_the_name_of_its_cgroup(machine, measure, version, path, ids):
    machine.cgroup(version, path)
    measure()

    assert [each["id"] for each in measure()] == ids


@on_both_versions
@pytest.mark.parametrize("damage", ["", "max"])
@pytest.mark.parametrize(
    "files",
    [("cpuacct.usage", "cpu.stat"), ("memory.usage_in_bytes", "memory.current"), ("memory.stat", "memory.stat")],
)
def test_workload_with_missing_data_is_left_out_and_not_its_neighbour(machine, measure, version, files, damage):
    machine.cgroup(version, "workloads.slice/other.service")
    cpu, memory = machine.cgroup(version, UNIT)
    measure()
    file = (cpu if files[0].startswith("cpu") else memory) / files[version - 1]
    file.write_text(damage) if damage else file.unlink()

    assert [each["id"] for each in measure()] == ["other"]


@pytest.mark.parametrize("cpu_seconds", [10, 51])
def test_restarted_workload_is_left_out_for_one_round(machine, measure, tmp_path, cpu_seconds):
    machine.cgroup(2, UNIT, cpu_seconds=50)
    measure()
    (machine.cgroups / UNIT).rename(tmp_path / "gone")
    machine.cgroup(2, UNIT, cpu_seconds=cpu_seconds)

    assert [len(measure()), len(measure())] == [0, 1]


def test_counter_that_was_reset_is_left_out(machine, measure):
    machine.cgroup(1, UNIT, cpu_seconds=50)
    measure()
    machine.cgroup(1, UNIT, cpu_seconds=2)

    assert measure() == []


def test_cgroup_without_processes_is_left_out(machine, measure):
    write(machine.cgroup(2, UNIT)[0], cgroup__events="populated 0")

    assert [measure(), measure()] == [[], []]


def test_id_that_two_cgroups_claim_is_left_out(machine, measure):
    machine.cgroup(2, UNIT)
    machine.cgroup(2, "machine/qemu-1-web.libvirt-qemu")

    assert [measure(), measure()] == [[], []]


@pytest.mark.parametrize(("version", "top", "counter"), [(1, "hugetlb", "usage_in_bytes"), (2, "", "current")])
def test_memory_is_unknown_where_huge_pages_exist_until_they_are_counted(machine, measure, version, top, counter):
    machine.cgroup(version, UNIT, memory_mib=100)
    measure()
    uncounted = measure(has_huge_pages=True)
    files = {f"hugetlb.2MB.{counter}": 2**21, f"hugetlb.1GB.{counter}": 2**30, f"hugetlb.1GB.rsvd.{counter}": 2**30}
    write(machine.cgroups / top / UNIT, **files)

    assert (uncounted, measure(has_huge_pages=True)[0]["memory_mib"]) == ([{"id": "web", "cpus": 0}], 1126)


@pytest.mark.parametrize(
    ("version", "pod", "container"),
    [
        (1, f"kubepods/pod{UID}", "abc"),
        (2, f"kubepods.slice/kubepods-{SLICE}", "cri-containerd-abc.scope"),
        (2, f"kubepods.slice/kubepods-{SLICE}", "crio-abc.scope"),
    ],
)
def test_container_is_found_under_its_pod_and_its_monitor_is_not(machine, version, pod, container):
    machine.cgroup(version, f"{pod}/crio-conmon-abc.scope")
    tree = CgroupTree(machine.cgroups)
    before = container_in(tree.pods("memory")[UID], "runtime://abc")
    _, made = machine.cgroup(version, f"{pod}/{container}")

    assert (before, container_in(tree.pods("memory")[UID], "runtime://abc")) == (None, made)
