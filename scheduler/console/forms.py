"""Turns a form into a document of the API, and the API's errors into errors on the form's fields."""

import re
from collections.abc import Callable, Mapping
from typing import Any

from scheduler.console.names import host_id, host_problem, names_of
from scheduler.console.queries import is_repeated, understood
from scheduler.model.errors import InvalidError
from scheduler.model.values.units import format_mib, parse_huge_pages, parse_mib

Document = dict[str, Any]

_NUMBER = re.compile(r"[0-9]{1,15}(\.[0-9]{1,15})?|\.[0-9]{1,15}")
_INDEX = re.compile(r"\[[0-9]+\]")
_TEXT_FIELDS = ("zone", "host_type", "arch", "project", "domain", "numa_policy")
_LIST_FIELDS = ("require_tags", "groups")


class Form:
    """The API's schemas judge the document, so the console accepts exactly what the API does."""

    def __init__(self, values: Mapping[str, str]) -> None:
        self.values = values
        self.problems: dict[str, str] = {}
        """By field. Those that concern none are under their path in the document."""
        self._field_at: dict[str, str] = {}

    def read(self, field: str, path: str, parse: Callable[[str], Any] = str) -> Document:
        """The field under the last key of `path`, or nothing if it is empty."""
        self._field_at[path] = field
        understood().add(field)
        if is_repeated(field):
            self.problems[field] = "is given more than once"
        try:
            return {path.rpartition(".")[2]: parse(self.values[field].strip())} if field in self.values else {}
        except ValueError as error:
            self.problems[field] = str(error)
            return {}

    def blame(self, error: InvalidError) -> None:
        for path, problem in error.errors.items():
            plain = f".{_INDEX.sub('', path)}"
            fields = (field for end, field in self._field_at.items() if plain.endswith(f".{end}"))
            self.problems.setdefault(next(fields, path), problem)


def number(text: str) -> int | float:
    if not _NUMBER.fullmatch(text):
        raise ValueError(f"{text!r} is not a number such as 4 or 0.5")
    return float(text) if "." in text else int(text)


def switch(text: str) -> bool:
    if text not in ("1", "true"):
        raise ValueError("must be 1, or be left out")
    return True


def size_mib(text: str) -> int:
    # The API and the commands read 16 as MiB, but people who type 16 mean GiB.
    if _NUMBER.fullmatch(text) and float(text):
        raise ValueError(f"needs a unit, as in {text} GiB or {text} MiB")
    return parse_mib(text)


def names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",") if name.strip()]


def known_host(text: str) -> str:
    if problem := host_problem(text):
        raise ValueError(problem)
    return host_id(text)


def known_hosts(text: str) -> list[str]:
    """A name may itself hold a comma, so the whole text is tried first."""
    return [whole] if (whole := host_id(text)) in names_of("hosts") else list(map(known_host, names(text)))


def fields_of(workload: Document) -> dict[str, str]:
    """The reverse of `workload_of`, for as much of the workload as the form has fields for."""
    gpus, disk = (workload.get(parts, [{}])[0] for parts in ("devices", "disks"))
    sizes, pages = {"memory": workload.get("memory_mib"), "disk": disk.get("size_mib")}, workload.get("huge_pages")
    fields = {field: workload.get(field) for field in ("count", "cpus", *_TEXT_FIELDS)}
    fields |= {field: ", ".join(workload.get(field, ())) for field in _LIST_FIELDS}
    fields |= {field: mib and format_mib(mib).replace(",", "") for field, mib in sizes.items()}
    fields |= {
        "huge_pages": pages and f"{pages['count']}x{pages['size_kib']}KiB",
        "gpus": gpus and gpus.get("share", gpus.get("count", 1)),
        "gpu_models": ", ".join(gpus.get("models", ())),
        "nic": len(workload.get("nics", ())),
    }
    return {field: str(value) for field, value in fields.items() if value}


def workload_of(form: Form) -> Document:
    # A path is matched by its end, so the longer ones come first.
    gpus = form.read("gpus", "devices.count", number)
    if 0 < gpus.get("count", 0) < 1:
        gpus = form.read("gpus", "devices.share", number)
    gpus |= form.read("gpu_models", "devices.models", names)
    disk = form.read("disk", "disks.size_mib", size_mib)
    workload = form.read("cpus", "cpus", number) | form.read("memory", "memory_mib", size_mib)
    workload |= form.read("huge_pages", "huge_pages", parse_huge_pages)
    for field in _TEXT_FIELDS:
        workload |= form.read(field, field)
    for field in _LIST_FIELDS:
        workload |= form.read(field, field, names)
    parts = {
        "devices": [{"type": "gpu"} | gpus] if gpus and gpus.get("count") != 0 else [],
        "disks": [disk] if disk.get("size_mib") else [],
        "nics": [{}] if form.read("nic", "nics", switch) else [],
    }
    workload |= {name: listed for name, listed in parts.items() if listed}
    if not form.problems and workload.keys().isdisjoint(("cpus", "memory_mib", "huge_pages", *parts)):
        form.problems["cpus"] = "give CPUs, memory, GPUs or a disk"
    return workload
