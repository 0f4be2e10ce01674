"""The hardware and the versions that a table was measured on."""

import os
import platform
import re
import sqlite3
import subprocess
from importlib.metadata import version
from pathlib import Path

from benchmarks.speed import placement
from scheduler import __version__
from tests.support.service import find_program

_NAMES = {"kube-scheduler": "Kubernetes", "etcd": "etcd", "postgres": "PostgreSQL", "wrk": "wrk"}


def hardware(directory):
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    memory_gib = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    file_system = _output("df", "--output=fstype", directory).split()[-1]
    return (
        f"{len(os.sched_getaffinity(0))} cores ({model[1] if model else platform.machine()}) shared by clients, "
        f"servers and databases; {memory_gib:.0f} GiB; ledgers on {file_system}; Linux {platform.release()}."
    )


def versions(programs):
    found = {"region-scheduler": __version__, "Python": platform.python_version(), "SQLite": sqlite3.sqlite_version}
    found |= {name: version(name) for name in ("Flask", "gunicorn", "NumPy")}
    for program, name in _NAMES.items():
        if program in programs:
            told = re.search(r"\d+(\.\d+)+", _output(find_program(program), "--version"))
            found[name] = told[0] if told else "of unknown version"
    if "placement-manage" in programs:
        script = "from importlib.metadata import version; print(version('openstack-placement'))"
        found["OpenStack Placement"] = _output(placement.program("python"), "-c", script).strip()
    return ", ".join(f"{name} {number}" for name, number in found.items()) + "."


def _output(*command):
    return subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True).stdout
