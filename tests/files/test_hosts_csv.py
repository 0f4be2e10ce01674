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
    "utf-16 big-endian without a mark": CLEAN.encode("utf-16-be"),
    "utf-32": CLEAN.encode("utf-32"),
    "cp1252": CLEAN.encode("cp1252"),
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
        (CLEAN.replace("Zürich", "可用区A").encode("gbk"), "does not look like Unicode or Windows-1252"),
        (CLEAN.replace("Zürich", "B"), "line 3: zone: 'b' differs from 'B' on line 2 only in letter case"),
        (CLEAN.replace("Zürich", "b."), "line 3: zone: 'b' differs from 'b.'"),
        (CLEAN.replace(",b,", ",Zu\u0308rich,"), "a final dot or Unicode form"),
        (CLEAN.replace("007", "H2"), "line 3: id: 'h2' differs from 'H2' on line 2"),
        ("id,cpus,memory_mib,tags\nh1,4,1024,ssd|a\nh2,4,1024,SSD", "line 3: tags: 'SSD' differs from 'ssd'"),
        (CLEAN.replace("007", "1.23457E+11"), "line 2: id: '1.23457E+11' is a long number that a spreadsheet"),
        ("id,cpus,memory_mib,zones\nh1,4,1024,a", "did you mean 'zone'? If not, name it 'labels.zones'"),
        ("id,cpus,memory_mib,Architecture\nh1,4,1024,aarch64", "did you mean 'arch'?"),
        ("id,cpus,memory_mib,Host type\nh1,4,1024,baremetal", "did you mean 'type'?"),
        ("id,cpus,memory_mib,Disabled\nh1,4,1024,yes", "did you mean 'enabled'?"),
        ("id,cpus,memory_mib,GPU count\nh1,4,1024,8", "did you mean 'gpus'?"),
        ("id,cpus,memory_mib,rack,labels\nh1,4,1024,r1,rack=r2", "line 2: rack: the label 'rack' has another value"),
        ("name,id,cpus,memory_mib\n# old,h1,64.0,256GiB", "line 2: name: '# old' may be commented out"),
        ("h0,4.0,1GiB\nid,cpus,memory_mib\nh1,4,1024", "line 1: looks like data"),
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


TWO = "id,zone,cpus,memory_mib\nh1,a,64,256GiB\nh2,a,64,256GiB\n"


@pytest.mark.parametrize(
    ("content", "line"),
    [
        (TWO + "Total,,128,512GiB\nh3,b,8,1024", 4),
        (TWO + "Gesamt,a,128,512GiB\nh3,b,8,1024", 4),
        (TWO + "All of them,,128,512GiB", 4),
        (TWO + "Average,,64,256GiB\nh3,b,8,1024", 4),
        (TWO + "Total,,100,400GiB\nh3,b,8,1024", 4),
        (TWO + "h3,b,8,1024\nh4,b,8,1024\nb Total,b,16,2048\nh5,c,1,1", 6),
        (TWO.replace("h1", "Everything,,128,512GiB\nh1"), 2),
        ("id,cpus,memory_mib\nh1,64,1024\nTOTAL (1 host),64,1024", 3),
    ],
)
def test_row_of_totals_is_named_and_refused(read, content, line):
    with pytest.raises(InvalidError, match=f"line {line}: looks like a row of totals"):
        read(content)


@pytest.mark.parametrize(
    "row", ["big,a,128,512GiB", "h3,,128,512GiB", "spare,,64,256GiB", "sum,a,8,1024", "total-1,a,128,512GiB"]
)
def test_one_sign_of_a_total_leaves_a_host_a_host(read, row):
    assert read(f"{TWO}{row}\nh9,b,1,1").content["hosts"][2]["id"] == row.split(",")[0]


def test_name_that_starts_with_a_number_sign_is_no_comment(read):
    hosts = read("name,id,cpus,memory_mib\n#1 box,h1,64.0,256GiB\n# two more, soon").content["hosts"]

    assert hosts == [{"name": "#1 box", "id": "h1", "cpus": 64, "memory_mib": 262144}]


def test_other_columns_become_labels_and_the_user_is_told(read, caplog):
    text = 'id,cpus,memory_mib,Rack,remarks,labels.GPU-model\nh1,4,1024,r1,"old,\nnoisy",x\nh2,4,1024,,,'

    first, second = read(text).content["hosts"]

    assert first["labels"] == {"rack": "r1", "remarks": "old, noisy", "GPU-model": "x"}
    assert "labels" not in second
    assert caplog.messages == ["hosts.csv: these columns became labels: 'rack', 'remarks'"]


@pytest.mark.parametrize("name", ["São Paulo", "Genève", "Tromsø", "España", "Köln-Süd"])
def test_windows_code_page_is_read_and_named(read, caplog, name):
    assert read(CLEAN.replace("Zürich", name).encode("cp1252")).content["hosts"][0]["zone"] == name
    assert "was read as Windows-1252" in caplog.text


@pytest.mark.parametrize("name", ["a\u200bb", "ÄÖÜ", "§§§¶¶¶©", "שלום", "北京", "Ã©", "coding: cp1252 é"])
def test_utf_8_is_never_taken_for_something_else(read, caplog, name):
    assert read(CLEAN.replace("Zürich", name)).content["hosts"][0]["zone"] == name
    assert not caplog.messages


def test_name_on_several_lines_becomes_one_line(read):
    assert read('id,name,cpus,memory_mib\nh1,"old\nbox\t2",4,1024').content["hosts"][0]["name"] == "old box 2"


def test_twin_of_the_first_host_is_no_total_though_it_has_a_blank(read):
    assert len(read("id,zone,cpus,memory_mib\nleft,a,8,1024\nright,,8,1024").content["hosts"]) == 2
