"""The flags of `place` for each rule, on the example region."""

import pytest

pytestmark = pytest.mark.usefixtures("region")

FIELDS = {
    "--disk 50GiB,medium=ssd,shared=no --disk 10,storage=pool,existing": {
        "disks": [
            {"size_mib": 51200, "medium": "ssd", "shared": False},
            {"size_mib": 10, "storage": "pool", "existing": True},
        ]
    },
    "--disk 10,avoid-tag=a,avoid-tag=b": {"disks": [{"size_mib": 10, "avoid_tags": ["a", "b"]}]},
    "--nic auto --nic lan,ipv6,bond": {"nics": [{}, {"network": "lan", "ipv6": True, "bond": True}]},
    "--nic auto,kind=pxe,device=nic": {"nics": [{"kinds": ["pxe"], "device": {"type": "nic"}}]},
    "--require-tag require --exclude-tag exclude --prefer-tag prefer --avoid-tag avoid --allow-tag allow": {
        f"{strategy}_tags": [strategy] for strategy in ("require", "exclude", "prefer", "avoid", "allow")
    },
    "--require-label rack=r1 --require-label rack=r2 --exclude-label old --exclude-label old=yes": {
        "require_labels": {"rack": ["r1", "r2"]},
        "exclude_labels": {"old": []},
    },
    "--group dns --domain retail --region example --exclude-host a1": {
        "groups": ["dns"],
        "domain": "retail",
        "region": "example",
        "exclude_hosts": ["a1"],
    },
    "--gpus 1 --gpu-vendor nvidia --gpu-min-memory 8GiB": {
        "devices": [{"type": "gpu", "vendor": "nvidia", "min_memory_mib": 8192}]
    },
    "--host-type baremetal --boot-mode uefi --exact-size --raid RAID1,slot=0,slot=1,split=40%,split=rest": {
        "host_type": "baremetal",
        "boot_mode": "uefi",
        "exact_size": True,
        "raid": [{"level": "raid1", "slots": [0, 1], "splits": ["40%", "rest"]}],
    },
    "--move dns-1 --live": {"move": "dns-1", "live": True},
    "--resize dns-1 --cpus 0": {"resize": "dns-1", "cpus": 0},
}


@pytest.mark.parametrize("flags", FIELDS)
def test_flags_become_the_workload_s_fields(run, flags):
    id = f"fields-{list(FIELDS).index(flags)}"

    run("place", "--id", id, "--dry-run", *flags.split())

    assert run("explain", id, "--json").json["request"]["workloads"] == [FIELDS[flags]]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--disk big", "'--disk': 'big' is not a size"),
        ("--disk medium=ssd", "'--disk': 'medium=ssd' must start with a size"),
        ("--disk 1G,meduim=ssd", "there is no option 'meduim'; did you mean 'medium'?"),
        ("--disk 1G,medium", "medium needs a value"),
        ("--disk 1G,type=a,type=b", "type is given twice"),
        ("--disk 0", "--disk: size_mib: must be at least 1"),
        ("--disk 1G --disk 1G,storage=x", "--disk #2: storage: there is no storage 'x'"),
        ("--nic auto,ipv6=maybe", "'--nic': 'maybe' is neither true nor false"),
        ("--nic wan", "--nic: network: there is no network 'wan'"),
        ("--group db", "--group: there is no group 'db'"),
        ("--require-label =x", "--require-label: must not be empty"),
        ("--gpu-vendor amd", "--gpu-vendor needs --gpus"),
        ("--gpus 1 --gpu-min-memory 9999P", "--gpu-min-memory: must be at most"),
        ("--standby-domain rack", "--standby-domain: needs --standby"),
        ("--raid raid1", "--raid: needs --host-type baremetal"),
        ("--raid raid1,count=two", "'--raid': 'two' is not a whole number"),
        ("--raid raid7", "--raid: level: must be one of"),
        ("--live", "--live: needs --move"),
        ("--move absent", "--move: there is no workload 'absent'"),
        ("--move dns-1 --gpus 1", "--gpus: cannot be given with --move, which takes --host, "),
        ("--resize dns-1", "--resize: needs --cpus or --memory"),
    ],
)
def test_bad_flag_is_named_in_one_line(run, flags, message):
    result = run("place", *flags.split())

    assert (result.status, result.out, result.err.count("\n")) == (2, "", 1)
    assert message in result.err


def test_result_has_only_the_columns_that_it_fills(run):
    assert run("place", "--cpus", 1).rows[1] == ["WORKLOAD", "HOST", "STATE"]


def test_result_shows_the_standby_the_networks_and_the_disks(run):
    flags = "--id paired --cpus 1 --disk 50GiB,medium=ssd --nic auto --standby --standby-domain rack"

    row = run("place", *flags.split()).rows[-1]

    assert " ".join(row) == "paired-0 a1 pending a2 lan 50 GiB on a1-ssd"


def test_result_shows_a_bare_metal_layout(run):
    flags = "--id metal --host-type baremetal --raid raid1 --disk 50GiB --nic auto,bond"

    row = run("place", *flags.split()).rows[-1]

    assert " ".join(row) == "metal-0 b-metal pending lan (eth0+eth1) 960 GiB raid1 of 2 50 GiB on volume 0"


def test_pending_move_is_listed_and_blocks_another_change_by_its_flag(run):
    run("place", "--move", "dns-1")

    assert "move to a2" in run("list", "workloads").out
    assert run("place", "--resize", "dns-1", "--cpus", 4).err.startswith("error: --resize: 'dns-1' is pending")
