import os
import signal
import socket
import subprocess
import sys

import pytest

from scheduler import __version__
from tests.support.service import COMMAND


def test_help_loads_no_heavy_package():
    script = "import atexit, sys; atexit.register(lambda: print(*sys.modules)); import scheduler.__main__"

    words = subprocess.check_output([sys.executable, "-c", script, "--help"], text=True).split()

    assert "scheduler.cli.simulate" in words
    assert not {"numpy", "flask", "sqlalchemy", "rich", "yaml", "urllib3"} & set(words)


@pytest.mark.parametrize("group", ["", "plan", "rollout", "rollout start", "sources", "db", "agent", "cloudpods"])
def test_help_cuts_no_command_s_description_short(run, group):
    usage, *lines = run(*group.split(), "--help").out.splitlines()

    assert usage.startswith("Usage:")
    assert [line for line in lines if line.endswith("...")] == []


def test_version_is_the_package_s(run):
    assert run("--version") == (0, f"scheduler {__version__}\n", "")


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["hots"], 2, "there is no command 'hots'; did you mean 'hosts'?"),
        (["help"], 2, "there is no command 'help'; see `scheduler --help`"),
        (["rollout", "strat"], 2, "there is no command 'strat'; did you mean 'start'?"),
        (["place", "--mem", "4G"], 2, "there is no flag '--mem'; did you mean '--memory'?"),
        (["serve", "--port", "80"], 2, "there is no flag '--port'; see `scheduler serve --help`"),
        (["--json", "hosts"], 2, "there is no flag '--json'; give it after the command"),
        (["list", "hosts"], 2, "invalid value for 'COLLECTION': for hosts, run `scheduler hosts`"),
        (["list", "quota"], 2, "invalid value for 'COLLECTION': there is no collection 'quota'; did you mean 'quotas'"),
        (["hosts", "--limit", "-1"], 2, "invalid value for '--limit': '-1' is not a whole number from 0"),
        (["events", "--limit", "1", "--kind", "hots"], 2, "--kind: there is no kind 'hots'"),
        (["history", "--host", "absent"], 2, "--host: there is no host 'absent'"),
        (["place", "--memory", "4096", "MiB"], 2, "--memory cannot be used with a file, and 'MiB' is taken as one"),
        (["apply", "absent.csv"], 2, "absent.csv: no such file or directory"),
        (["apply", "\x1b[2J\n.csv"], 2, "\\x1b[2J\\n.csv: no such file or directory"),
        (["hosts", "--url", "ftp://127.0.0.1"], 2, "url: 'ftp://127.0.0.1' is not an address"),
        (["completion"], 2, "missing argument '{bash|zsh|fish}'. Choose from: bash, zsh, fish"),
        (["history", "--since", "lately"], 2, "invalid value for '--since'"),
        (["explain", "absent"], 1, "there is no decision 'absent'"),
    ],
)
def test_failure_is_one_line_and_a_status(run, arguments, status, message):
    result = run(*arguments)

    assert (result.status, result.out, result.err.count("\n")) == (status, "", 1)
    assert result.err.startswith(f"error: {message}")


def test_service_that_is_down_is_one_line(run, monkeypatch):
    monkeypatch.setattr("scheduler.client.transport.time.sleep", lambda seconds: None)
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{not_listening.getsockname()[1]}"

        assert run("place", "--cpus", 1, "--url", url) == (1, "", f"error: no answer from {url}: connection refused\n")

        monkeypatch.delenv("SCHEDULER_URL")
        monkeypatch.setattr("scheduler.cli.options.DEFAULT_URL", url)
        assert run("hosts").err.endswith("connection refused; start it with `scheduler serve`, or give --url\n")


def test_https_to_a_service_without_tls_is_told_to_use_http(run, shared_service):
    assert run("hosts", "--url", shared_service.url.replace("http", "https")).err.endswith("so write http://\n")


def test_closed_pipe_ends_quietly(shared_service):
    read_end, write_end = os.pipe()
    os.close(read_end)

    ended = subprocess.run([*COMMAND, "export", "--url", shared_service.url], stdout=write_end, stderr=subprocess.PIPE)

    os.close(write_end)
    assert (ended.returncode, ended.stderr) == (1, b"")


def test_interrupt_ends_quietly():
    with socket.create_server(("127.0.0.1", 0)) as silent:
        silent.settimeout(60)
        process = subprocess.Popen(
            [*COMMAND, "hosts", "--url", f"127.0.0.1:{silent.getsockname()[1]}"],
            stderr=subprocess.PIPE,
            # A shell starts its background jobs with the signal ignored.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )
        with silent.accept()[0]:
            process.send_signal(signal.SIGINT)
            _, error = process.communicate(timeout=60)

    assert (process.returncode, error.strip()) == (130, b"")
