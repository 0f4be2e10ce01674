"""Real replicas on loopback, which can be killed and frozen."""

import contextlib
import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import urllib3

from benchmarks.chaos.clock import clear_up_after
from tests.support.service import clean_environment

_COMMAND = [sys.executable, "-m", "benchmarks.chaos.serve"]
_ROOT = Path(__file__).resolve().parents[2]
_READY_WITHIN_SECONDS = 60


class Replica:
    """A gunicorn master and one worker, in a process group of their own."""

    def __init__(self, database, log_path, environment):
        self.url = None
        """None while it is down: its port is then free, and may become somebody else's."""
        self._arguments = [*_COMMAND, "serve", "--database", database, "--bind", "127.0.0.1:0", "--workers", "1"]
        self._environment = environment
        self._log_path = log_path
        self._process = None
        self._announced = None

    def start(self):
        with self._log_path.open("a") as log:
            self._process = subprocess.Popen(
                self._arguments,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
                cwd=_ROOT,
                env=clean_environment(**self._environment),
                start_new_session=True,
            )

    def wait_until_ready(self):
        self._announced = self._announced or re.search(r"http://\S+", self._process.stdout.readline())
        if not self._announced:
            raise RuntimeError(f"a replica did not start:\n{self._log_path.read_text()[-2000:]}")
        deadline = time.monotonic() + _READY_WITHIN_SECONDS
        while time.monotonic() < deadline:
            with contextlib.suppress(urllib3.exceptions.HTTPError):
                if urllib3.request("GET", f"{self._announced[0]}/readyz", retries=False, timeout=10).status == 200:
                    self.url = self._announced[0]
                    return
            time.sleep(0.1)
        raise RuntimeError(f"a replica was not ready within {_READY_WITHIN_SECONDS} s")

    @contextlib.contextmanager
    def frozen(self):
        os.killpg(self._process.pid, signal.SIGSTOP)
        try:
            yield
        finally:
            os.killpg(self._process.pid, signal.SIGCONT)

    def kill(self):
        self.url = self._announced = None
        if process := self._process:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
            process.stdout.close()
            clear_up_after(process.pid)
            self._process = None


def start_all(replicas):
    for replica in replicas:
        replica.start()
    for replica in replicas:
        replica.wait_until_ready()
