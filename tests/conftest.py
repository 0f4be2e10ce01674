from contextlib import ExitStack
from functools import cache
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings
from werkzeug.routing import Rule

from scheduler.demo import load_demo
from tests.support.api import Api, Clock
from tests.support.databases import KINDS
from tests.support.kubernetes import DRA_GATE, ControlPlane
from tests.support.outside_data import OPENB_TRACE, is_skip_for_absent_data
from tests.support.service import Service

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

# Where the ledger matters. Other tests run on SQLite, unless they parametrize `database_kind` themselves.
_ON_EVERY_KIND = (
    "store/",
    "ledger/",
    "events/test_cursors.py",
    "inventory/",
    "managers/",
    "queueing/test_waiting.py",
    "rollouts/test_steps.py",
    "telemetry/",
    "api/",
    "adapters/cloudpods/test_sessions.py",
)
_EXCEPT = (
    "api/test_bad_input.py",
    "api/test_numa.py",
    "api/test_overcommit.py",
    "api/test_resizes.py",
    "api/test_shared_resources.py",
    "api/test_description.py",
    "api/test_access.py",
    "managers/test_policies.py",
)


# The quick tier leaves out these paths, the tests that use these fixtures, and the database servers.
_SLOW_PATHS = (
    "test_docs.py",
    "test_packaging.py",
    "test_systemd.py",
    "proof/",
    "runtime/",
    "adapters/cloudpods/recorded/",
    "adapters/cloudpods/test_with_region.py",
    "adapters/kubernetes/test_rollout_recipe.py",
    "adapters/kubernetes/test_source_faults.py",
    "adapters/kubernetes/test_through_kube_scheduler.py",
    "adapters/kubernetes/webhooks/test_through_api_server.py",
    "adapters/prometheus/",
    "agent/resources/test_crashes.py",
    "agent/test_run.py",
    "api/test_abandoned.py",
    "api/test_bad_input.py",
    "api/test_large_inventory.py",
    "bench/test_load.py",
    "bench/test_overcommit_benchmarks.py",
    "bench/test_pods_command.py",
    "bench/test_simulator.py",
    "bench/test_simulator_and_service.py",
    "cli/test_completion.py",
    "console/test_agrees_with_api.py",
    "console/test_behind_proxy.py",
    "console/test_every_page.py",
    "console/test_finding_by_name.py",
    "console/test_idle_container.py",
    "console/test_in_browser.py",
    "demo/",
    "engine/rules/test_numa_on_random_fleets.py",
    "engine/test_against_plain_loop.py",
    "engine/test_failover_against_exhaustive.py",
    "engine/test_repeats.py",
    "events/test_waiting.py",
    "managers/test_long_decisions.py",
    "managers/test_policies.py",
    "monitoring/test_across_workers.py",
    "monitoring/test_alerts_and_dashboard.py",
    "monitoring/test_logs.py",
    "plans/test_against_exhaustive.py",
    "plans/test_on_random_fleets.py",
    "plans/test_properties.py",
    "rollouts/test_driver.py",
    "store/test_servers.py",
)
_SLOW_FIXTURES = {"service", "served_demo", "shared_control_plane", "trace_dir"}


def pytest_addoption(parser):
    parser.addoption("--all", action="store_true", help="run the slow tests too, as naming a path does")
    parser.addoption("--no-skips", action="store_true", help="fail a test that skips, unless it lacks outside data")


def pytest_generate_tests(metafunc):
    path = _path_of(metafunc.definition)
    chooses = any("database_kind" in mark.args[0] for mark in metafunc.definition.iter_markers("parametrize"))
    if (
        "database_server" in metafunc.fixturenames
        and path.startswith(_ON_EVERY_KIND)
        and not (path in _EXCEPT or chooses)
    ):
        metafunc.parametrize("database_kind", KINDS)


def pytest_collection_modifyitems(config, items):
    if _is_quick_tier(config):
        items[:] = [item for item in items if not _is_slow(item)]
    # The longest files go first, so that no process is left alone with one at the end.
    items.sort(key=lambda item: item.path.name not in ("test_docs.py", "test_packaging.py", "test_server.py"))


def pytest_terminal_summary(config, terminalreporter):
    if _is_quick_tier(config):
        terminalreporter.line("This was the quick tier. `bin/test --all` adds the slow tests and the real servers.")


def _is_quick_tier(config):
    return not config.getoption("--all") and not config.option.file_or_dir


def _is_slow(item):
    database_kind = getattr(item, "callspec", None) and item.callspec.params.get("database_kind")
    uses_a_server = database_kind not in (None, "sqlite") or not _SLOW_FIXTURES.isdisjoint(item.fixturenames)
    return uses_a_server or _path_of(item).startswith(_SLOW_PATHS)


def _path_of(item):
    return item.path.relative_to(Path(__file__).parent).as_posix()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and item.config.getoption("--no-skips") and not is_skip_for_absent_data(str(report.longrepr)):
        report.outcome, report.longrepr = "failed", f"skipped, which --no-skips forbids: {report.longrepr}"
    return report


@pytest.fixture(scope="session")
def trace_dir():
    return OPENB_TRACE.require()


@pytest.fixture(scope="session")
def server_of():
    """Gives the server of a kind that all tests share. One that stops or kills a server starts its own."""
    with ExitStack() as running:
        yield cache(lambda kind: running.enter_context(KINDS[kind]()))


@pytest.fixture
def database_kind():
    return "sqlite"


@pytest.fixture
def database_server(server_of, database_kind):
    return server_of(database_kind)


@pytest.fixture
def database(database_server):
    """The URL of a ledger with nothing in it."""
    return database_server.ledger()


@pytest.fixture(scope="session", autouse=True)
def _url_builders_compiled_once():
    """Werkzeug compiles two functions for each route, which takes over half of a replica's start."""
    compile_builder, compiled = Rule._compile_builder, {}

    def cached(rule, append_unknown=True):
        if (key := (rule.rule, repr(rule.defaults), append_unknown)) not in compiled:
            compiled[key] = compile_builder(rule, append_unknown)
        return compiled[key]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Rule, "_compile_builder", cached)
        yield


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


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    """The example region, in this process. A module's tests share it."""
    api = Api(f"sqlite:///{tmp_path_factory.mktemp('demo')}/ledger.db", Clock())
    load_demo(api.manager)
    yield api
    api.manager.stop()


@pytest.fixture(scope="module")
def served_demo():
    """The same under real gunicorn."""
    with Service("--demo") as running:
        yield running


@pytest.fixture(scope="session")
def shared_control_plane():
    with ControlPlane(DRA_GATE) as running:
        yield running


@pytest.fixture
def cluster(shared_control_plane):
    """A real API server, with no nodes, and no pods in `default`."""
    shared_control_plane.clear()
    return shared_control_plane
