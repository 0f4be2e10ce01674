"""The real service: `scheduler serve` under gunicorn, on a free loopback port."""

import contextlib
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import urllib3

COMMAND = [sys.executable, "-m", "scheduler"]


def clean_environment(**variables):
    return {name: value for name, value in os.environ.items() if not name.startswith("SCHEDULER_")} | variables


def find_program(name):
    """On the PATH, or where Debian keeps servers. None if it is absent."""
    debian = sorted(map(str, Path("/usr/lib/postgresql").glob("*/bin")), reverse=True)
    return shutil.which(name, path=os.pathsep.join([*debian, os.environ["PATH"], "/usr/sbin"]))


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


class Service:
    """`with Service("--demo") as service:` gives `service.url`, and stops the service afterwards."""

    def __init__(self, *arguments, command=COMMAND, cwd=None, env=None, ca_file=None):
        self._scratch = tempfile.TemporaryDirectory()
        self._log = tempfile.TemporaryFile("a+")  # noqa: SIM115
        self.process = subprocess.Popen(
            [*command, "serve", "--bind", "127.0.0.1:0", *map(str, arguments)],
            stdout=subprocess.PIPE,
            stderr=self._log,
            text=True,
            cwd=cwd,
            # A killed demo cannot remove its ledger, so it gets a directory that we can.
            env=clean_environment(TMPDIR=self._scratch.name, **(env or {})),
            start_new_session=True,
        )
        self.greeting = self.process.stdout.readline() + self.process.stdout.readline()
        announced = re.search(r"https?://\S+", self.greeting)
        assert announced, self.log()
        self.url = announced[0]
        self._http = urllib3.PoolManager(maxsize=64, retries=False, timeout=120, ca_certs=ca_file)
        assert self.call("GET", "/readyz").status == 200

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def close(self):
        self.kill()
        self.process.stdout.close()
        self._log.close()
        self._scratch.cleanup()

    def call(self, method, path, json=None, headers=None):
        return self._http.request(method, self.url + path, json=json, headers=headers)

    def log(self):
        self._log.seek(0)
        return self._log.read()

    def stop(self):
        """SIGTERM, and the exit status."""
        self._http.clear()
        self.process.terminate()
        return self.process.wait(60)

    def kill(self):
        """`kill -9` for the master and its workers at once."""
        if self.process.poll() is None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()
