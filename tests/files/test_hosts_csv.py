import pytest

from scheduler.files.hosts_csv import parse_hosts
from scheduler.files.text import read_text
from scheduler.model.errors import InvalidError

CLEAN = "id,zone,cpus,memory_mib\n007,Zürich,7.5,262144\nh2,b,4,1024\n"
HOSTS = [
    {"id": "007", "zone": "Zürich", "cpus": 7.5, "memory_mib": 262144},
    {"id": "h2", "zone": "b", "cpus": 4, "memory_mib": 1024},
]
SAVED_AS = {
    "clean": CLEAN,
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "utf-16 without a mark": CLEAN.encode("utf-16-le"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "tabs": CLEAN.replace(",", "\t"),
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "spaces": CLEAN.replace(",", " , "),
    "headings for people": CLEAN.replace("id,zone,cpus,memory_mib", 'ID,"Zone",CPUs,Memory (MiB)'),
    "title": "Hosts: January,,,\n\n" + CLEAN,
    "blank rows": CLEAN.replace("\n", "\n\n,,,\n"),
    "comment": CLEAN + "# more to come, soon\n",
    "trailing delimiters": CLEAN.replace("\n", ",\n"),
    "repeated header": CLEAN.replace("h2", "\ufeffid,zone,cpus,memory_mib\nh2"),
    "thousands": CLEAN.replace("262144", '"262,144"').replace("1024", "1 024"),
    "units": CLEAN.replace("262144", "256 GiB"),
    "exact exponent": CLEAN.replace("1024", "1.024E+03"),
}


@pytest.fixture
def read(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def read(content):
        (tmp_path / "hosts.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
        return parse_hosts(read_text("hosts.csv"))

    return read


@pytest.mark.parametrize("form", SAVED_AS)
def test_file_as_people_save_it_reads_like_a_clean_one(read, form):
    assert read(SAVED_AS[form]).content == {"hosts": HOSTS}


def test_columns_give_lists_labels_truths_and_gpus(read):
    [host] = read(
        "id,type,enabled,cpus,memory_mib,tags,labels,gpus,gpu_model,gpu_memory_mib,gpu_shared\n"
        "h1,BareMetal,NO,8,1024,ssd|fast,rack=r1; row=2,2,T4,16GiB,yes\n"
    ).content["hosts"]

    gpu = {"type": "gpu", "model": "T4", "memory_mib": 16384, "shared": True}
    assert host == {
        "id": "h1",
        "type": "baremetal",
        "enabled": False,
        "cpus": 8,
        "memory_mib": 1024,
        "tags": ["ssd", "fast"],
        "labels": {"rack": "r1", "row": "2"},
        "devices": [{"id": "gpu0", **gpu}, {"id": "gpu1", **gpu}],
    }


def test_columns_give_links_owners_limits_and_gpu_slots(read):
    [host] = read(
        "id,cpus,memory_mib,storages,networks,allowed_domains,device_held_cpus,max_workloads,boot_mode,"
        "gpus,gpu_vendor,gpu_slots\n"
        "h1,8,1024,ssd|ceph,010,retail,0.5,110,UEFI,1,10de,4\n"
    ).content["hosts"]

    assert host == {
        "id": "h1",
        "cpus": 8,
        "memory_mib": 1024,
        "storages": ["ssd", "ceph"],
        "networks": ["010"],
        "allowed_domains": ["retail"],
        "device_held_cpus": 0.5,
        "max_workloads": 110,
        "boot_mode": "uefi",
        "devices": [{"id": "gpu0", "type": "gpu", "vendor": "10de", "slots": 4}],
    }


def test_trace_node_has_shared_gpus_and_the_default_type(read):
    hosts = read("sn,cpu_milli,memory_mib,gpu,model\nn1,500,1024,1,V100\nn2,2000,1024,0,\n").content["hosts"]

    gpu = {"id": "gpu0", "type": "gpu", "model": "V100", "shared": True}
    assert hosts == [
        {"id": "n1", "cpus": 0.5, "memory_mib": 1024, "devices": [gpu]},
        {"id": "n2", "cpus": 2, "memory_mib": 1024},
    ]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("id,cpus,memory\nh1,4,1024", "line 1: unknown column 'memory'; did you mean 'memory_mib'?"),
        ("id,cpus\nh1,4", "line 1: the column 'memory_mib' is missing"),
        ("id,cpus,CPUs,memory_mib\nh1,4,8,1024", "line 1: the column 'cpus' appears twice"),
        ("h1,4,1024\nh2,4,1024", "has no header row"),
        ("id,cpus,memory_mib\n", "has no rows below its header"),
        ("h0,4,1024\nid,cpus,memory_mib\nh1,4,1024", "line 1: looks like data, but stands above the header"),
        ("id;cpus;memory_mib\nh1;4;1.024", "line 2: memory_mib: in '1.024' the '.' may mark thousands"),
        ('id,cpus,memory_mib\nh1,"1,500",1024', "write 1500 or 1,5000"),
        ("id,cpus,memory_mib,gpus\nh1,4,1024,1.5", "line 2: gpus: '1.5' is not a whole number"),
        ("id,cpus,memory_mib,gpus\nh1,4,1024,999999999", "line 2: gpus: must be at most 1,024"),
        ("id,cpus,memory_mib,gpus,gpu_model\nh1,4,1024,,T4", "line 2: gpus: is empty, but"),
        ("id,cpus,memory_mib,boot_mode\nh1,4,1024,efi", "line 2: boot_mode: must be one of bios, uefi"),
        (CLEAN.replace("7.5", "7,5"), "line 2: has 5 cells, but the header has 4"),
        ("id,cpus,memory_mib,name\nh1,7,5,1024,\nh2,4,1024,", "line 2: has 5 cells"),
        (CLEAN.replace("b,4", "4"), "line 3: has 3 cells"),
        (CLEAN.replace("7.5", "NaN"), "line 2: cpus: 'NaN' is not a number"),
        (CLEAN.replace("7.5", "-1"), "line 2: cpus: '-1' is negative"),
        (CLEAN.replace("7.5", ""), "line 2: cpus: is empty"),
        (CLEAN.replace("262144", "2.62E+05"), "a spreadsheet may have rounded it"),
        (CLEAN.replace("h2", "007"), "line 3: id: '007' is also on line 2"),
        (CLEAN.replace("h2", "#h2"), "line 3: id: '#h2' may be commented out"),
        (CLEAN.replace(",b,", ",NULL,"), "line 3: zone: 'NULL' stands for no value"),
        (CLEAN.replace("Zürich", '"Zürich'), "line 2: a quotation mark is not closed"),
        (CLEAN + "Total,,11.5,263168", "line 4: looks like a row of totals"),
        (CLEAN.encode("cp1252"), "line 2: is not valid UTF-8"),
        (b"PK\x03\x04", "is a spreadsheet or an archive"),
        (" \n", "is empty"),
    ],
)
def test_what_cannot_be_read_with_certainty_names_its_line_and_cause(read, content, message):
    with pytest.raises(InvalidError) as caught:
        read(content)

    assert message in caught.value.message


def test_complaint_about_a_host_is_traced_to_its_line(read):
    document = read("Title\n" + CLEAN.replace("h2", "\nh2"))

    assert document.located({"hosts[1].zone": "is bad"}).message == "hosts.csv, line 5: zone: is bad"
