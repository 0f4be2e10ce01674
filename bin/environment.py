"""Builds the checkout's .venv when it is missing or out of date, and runs a module in it."""

import fcntl
import hashlib
import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
VENV = ROOT / ".venv"
PYTHON = VENV / "bin" / "python"
LINK_CHECKOUT = (
    "import pathlib, sys, sysconfig;"
    "pathlib.Path(sysconfig.get_path('purelib'), 'scheduler.pth').write_text(sys.argv[1])"
)


def run(module: str, requirements: str) -> None:
    if not _is_installed(requirements):
        _install(requirements)
    # -P: a directory named `scheduler` where the user stands must not shadow ours.
    os.execv(PYTHON, [str(PYTHON), "-P", "-m", module, *sys.argv[1:]])


def _fingerprint() -> str:
    sources = sorted((ROOT / "etc").glob("requirements*.txt"))
    return hashlib.sha256(b"".join([bytes(ROOT), *(path.read_bytes() for path in sources)])).hexdigest()


def _is_installed(stamp_name: str) -> bool:
    stamp = VENV / f"{stamp_name}.stamp"
    return PYTHON.exists() and stamp.exists() and stamp.read_text() == _fingerprint()


def _stamp(stamp_name: str) -> None:
    (VENV / f"{stamp_name}.stamp").write_text(_fingerprint())


def _install(requirements: str) -> None:
    if sys.version_info < (3, 11):
        sys.exit(f"error: Python 3.11 or later is needed, and python3 is {sys.version.split()[0]}")
    with Path(__file__).open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # two first runs at once must not build over each other
        if _is_installed(requirements):
            return
        print(f"Installing etc/{requirements} into {VENV} ...", file=sys.stderr)
        if not _is_installed("venv"):
            _step(
                "create .venv (on Debian, install python3-venv)",
                sys.executable,
                "-m",
                "venv",
                "--clear",
                VENV,
            )
            _step("link the checkout into .venv", PYTHON, "-c", LINK_CHECKOUT, ROOT)
            _stamp("venv")
        _step("install the dependencies", PYTHON, "-m", "pip", "install", "-r", ROOT / "etc" / requirements)
        _stamp(requirements)


def _step(purpose: str, *command: object) -> None:
    done = subprocess.run(
        [str(word) for word in command],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    if done.returncode:
        sys.exit(f"{done.stdout}\nerror: could not {purpose}")
