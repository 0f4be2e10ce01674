"""Inventories and requests, in whichever format they come."""

import re
from collections.abc import Mapping

from scheduler.files.document import Document
from scheduler.files.hosts_csv import HOST_COLUMNS
from scheduler.files.json_document import parse_json
from scheduler.files.table import find_header
from scheduler.files.text import TextFile
from scheduler.files.yaml_document import parse_yaml
from scheduler.model.governance import Group, Quota, Tag
from scheduler.model.inventory import Host, Network, Storage, Zone
from scheduler.model.record import Record
from scheduler.model.request import PlacementRequest
from scheduler.model.workload import Workload

_YAML_SUFFIXES = (".yaml", ".yml")
_STARTS_AS_JSON = re.compile(r'\s*/[/*]|\s*(\[\s*)?\{\s*["}/]')
_HAS_A_KEY = re.compile(r"^[ {\-]*[\"']?\w+[\"']? *:(\s|$)", re.MULTILINE)
# A comment in YAML may well list "storages, networks, tags", which are columns too.
_ONLY_IN_HEADERS = {"id", "sn", "memory_mib"}


class _Inventory(Record, frozen=True):
    zones: tuple[Zone, ...]
    tags: tuple[Tag, ...]
    storages: tuple[Storage, ...]
    networks: tuple[Network, ...]
    groups: tuple[Group, ...]
    quotas: tuple[Quota, ...]
    hosts: tuple[Host, ...]
    workloads: tuple[Workload, ...]


def is_csv(file: TextFile) -> bool:
    """By its name if that tells, and otherwise by its content."""
    if file.suffix in (".csv", ".tsv", ".json", *_YAML_SUFFIXES):
        return file.suffix in (".csv", ".tsv")
    if file.text.lstrip().startswith("{") or _STARTS_AS_JSON.match(file.text):
        return False
    # A title such as "Export: January" is a key to YAML, and `tags: [a, zone, type, b]` a header to CSV.
    header = find_header(file, HOST_COLUMNS)
    if header and _ONLY_IN_HEADERS & set(header.columns) and not any(":" in column for column in header.columns):
        return True
    return not _HAS_A_KEY.search(file.text)


def parse_inventory(file: TextFile) -> Document:
    return _parse(file, _Inventory, "hosts")


def parse_request(file: TextFile) -> Document:
    return _parse(file, PlacementRequest, "workloads")


def _parse(file: TextFile, model: type, main_key: str) -> Document:
    lines: Mapping[str, int] = {}
    if file.suffix == ".json" or (file.suffix not in _YAML_SUFFIXES and _STARTS_AS_JSON.match(file.text)):
        content = parse_json(file)
    else:
        content, lines = parse_yaml(file, model)
    if not isinstance(content, dict):
        raise file.error(f"must hold an object with a key such as {main_key!r}")
    return Document(file, content, lines)
