import pytest

from scheduler.files.formats import is_csv, parse_inventory, parse_request
from scheduler.files.text import TextFile
from scheduler.model.errors import InvalidError


def piped(text):
    return TextFile("standard input", text)


def host(fields):
    return parse_inventory(piped(f"hosts:\n  - {{{fields}}}\n")).content["hosts"][0]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("id,cpus,memory_mib\nh1,1,1", True),
        ("Export: January\nid;cpus;memory_mib\nh1;1;1", True),
        ('{"hosts": []}', False),
        ("{hosts: []}", False),
        ("# id and cpus\nhosts:\n  - tags: [a, zone, type, b]", False),
        ("# zones, storages, networks, tags\nhosts: []", False),
    ],
)
def test_format_of_standard_input_is_told_by_its_content(text, expected):
    assert is_csv(piped(text)) is expected


@pytest.mark.parametrize("text", ["010", "123", "no", "true", "1e3", "1.10", "2026-01-05", "12:30", "0x1f"])
def test_yaml_leaves_text_fields_as_they_were_written(text):
    fields = host(f"id: {text}, tags: [{text}], labels: {{{text}: {text}}}")

    assert fields == {"id": text, "tags": [text], "labels": {text: text}}


def test_yaml_reads_numbers_and_truths_where_a_field_holds_them():
    fields = host("cpus: 0.5, memory_mib: 1e3, enabled: no, zone: null, devices: [{id: 0, memory_mib: 16_384}]")

    devices = [{"id": "0", "memory_mib": 16384}]
    assert fields == {"cpus": 0.5, "memory_mib": 1000, "enabled": False, "zone": None, "devices": devices}


def test_yaml_request_is_read_by_its_own_fields():
    request = parse_request(piped("id: 7\nconfirm: yes\nworkloads:\n  - {count: 2, hosts: [010]}"))

    assert request.content == {"id": "7", "confirm": True, "workloads": [{"count": 2, "hosts": ["010"]}]}


def test_yaml_label_match_is_one_text_or_a_list():
    request = parse_request(piped("workloads:\n  - require_labels: {kernel: 6.10, rack: [01, no], sku: []}"))

    assert request.content["workloads"] == [{"require_labels": {"kernel": "6.10", "rack": ["01", "no"], "sku": []}}]


def test_yaml_reads_a_workload_s_parts_by_their_own_fields():
    text = """workloads:
      - raid: [{slots: [0, 1], splits: [40%, 512, rest]}]
        disks: [{size_mib: 10, storage: 7, shared: no}]
        nics: [{ipv6: yes, device: {ids: [0], share: 0.5}}]
    """

    assert parse_request(piped(text)).content["workloads"][0] == {
        "raid": [{"slots": [0, 1], "splits": ["40%", "512", "rest"]}],
        "disks": [{"size_mib": 10, "storage": "7", "shared": False}],
        "nics": [{"ipv6": True, "device": {"ids": ["0"], "share": 0.5}}],
    }


@pytest.mark.parametrize(
    "written", ["a < 2 && b", "'a < 2 && b'", ">\n      a < 2\n      && b", "|\n      a < 2\n      && b"]
)
def test_yaml_condition_is_one_line_of_text(written):
    document = parse_inventory(piped(f"tags:\n  - condition: {written}\n"))

    assert document.content["tags"] == [{"condition": "a < 2 && b"}]


def test_yaml_size_may_carry_a_unit():
    assert host("memory_mib: 1.5 GiB, labels: {cache_mib: 1G}") == {"memory_mib": 1536, "labels": {"cache_mib": "1G"}}


def test_own_keys_win_over_merged_ones():
    document = parse_inventory(piped("hosts:\n  - &big {id: a, cpus: 64}\n  - {id: b, <<: *big}"))

    assert document.content["hosts"][1] == {"id": "b", "cpus": 64}


def nested_aliases(form):
    levels = (f"k{n}: &a{n} " + form.format(", ".join([f"*a{n - 1}"] * 9)) for n in range(1, 12))
    return "k0: &a0 {x: y}\n" + "\n".join(levels)


BAD = {
    "quote text that starts with '!'": "tags:\n  - condition: !network.ipv6",
    "line 2: 'lots' is not a size": "storages:\n  - capacity_mib: lots",
    "line 2: '4G' is not a number": "hosts:\n  - cpus: 4G",
    "line 3: the key 'id' appears twice": "hosts:\n  - id: a\n    id: b",
    "line 2: 010 is octal to some readers": "hosts:\n  - cpus: 010",
    "line 2: '.nan' is not a number": "hosts:\n  - cpus: .nan",
    "line 2: 'maybe' is neither true nor false": "hosts:\n  - online: maybe",
    "line 3: a second document starts here": "hosts: []\n---\nzones: []",
    "line 2: is not valid YAML: indent with spaces": "hosts:\n\t- id: a",
    "line 2: has a no-break space": "hosts:\n  - id:\u00a0a",
    "the tag !!python/name:int is not supported": "hosts: !!python/name:int",
    "line 1: is nested too deeply": "hosts: " + "[" * 50,
    "line 1: aliases expand the file too far": "hosts: &self [*self]",
    "must hold an object with a key such as 'hosts'": '[{"id": "a"}]',
    "the key 'cpus' appears twice in the object with the id 'a'": '{"id": "a", "cpus": 1, "cpus": 2}',
    "line 2: NaN is not a finite number": '{"name": "NaN",\n"cpus": NaN}',
    "1e999 is not a finite number": '{"cpus": 1e999}',
    "JSON has no comments": '{\n// none\n"hosts": []}',
    "the file ends too soon": '{"hosts": [',
    "input: is nested too deeply": '{"hosts": ' + "[" * 100_000,
}


@pytest.mark.parametrize("message", BAD)
def test_bad_document_is_refused_with_its_cause(message):
    with pytest.raises(InvalidError) as caught:
        parse_inventory(piped(BAD[message]))

    assert message in caught.value.message


@pytest.mark.parametrize("form", ["[{}]", "{{<<: [{}]}}"])
def test_aliases_cannot_expand_without_bound(form):
    with pytest.raises(InvalidError, match="aliases expand the file too far"):
        parse_inventory(piped(nested_aliases(form)))
