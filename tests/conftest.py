import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from tests.support.api import Api, Clock
from tests.support.service import Service

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="fail a test that skips, unless it lacks the trace")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    lacks_trace = "trace_dir" in item.fixturenames and not os.environ.get("OPENB_TRACE_DIR")
    if report.skipped and item.config.getoption("--no-skips") and not lacks_trace:
        report.outcome, report.longrepr = "failed", f"skipped, which --no-skips forbids: {report.longrepr}"
    return report


@pytest.fixture(scope="session")
def trace_dir():
    if not os.environ.get("OPENB_TRACE_DIR"):
        pytest.skip("the openb trace is absent: set OPENB_TRACE_DIR to the directory of its CSV files")
    return Path(os.environ["OPENB_TRACE_DIR"])


@pytest.fixture
def database(tmp_path):
    return f"sqlite:///{tmp_path}/ledger.db"


@pytest.fixture
def start_replica(database):
    """Starts in-process replicas that share a ledger and a clock."""
    clock, started = Clock(), []

    def start(**settings):
        started.append(Api(database, clock, **settings))
        return started[-1]

    yield start
    for replica in started:
        replica.manager.stop()


@pytest.fixture
def api(start_replica):
    return start_replica()


@pytest.fixture
def service(database):
    """Real gunicorn on an empty ledger."""
    with Service("--database", database) as running:
        yield running
