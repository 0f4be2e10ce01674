import tomllib

import msgspec
import pytest

from scheduler.agent.settings import load_agent_settings
from scheduler.config.settings import Settings, ignored_variables, load_settings
from scheduler.model.errors import InvalidError
from tests.support import ROOT
from tests.support.service import Service


def load(tmp_path, text, environment=None, encoding="utf-8", **flags):
    path = tmp_path / "s.toml"
    path.write_text(text, encoding)
    return load_settings(path, environment or {}, flags)


def test_flags_beat_variables_which_beat_the_file(tmp_path):
    text = "workers = 3\nconnections = 30\n[history]\nmax_decisions = 3\nmax_age_days = 3"
    variables = {"SCHEDULER_WORKERS": "4", "SCHEDULER_CONNECTIONS": "4", "SCHEDULER_HISTORY_MAX_DECISIONS": "4"}

    settings = load(tmp_path, text, variables, workers="5")

    assert (settings.workers, settings.connections) == (5, 4)
    assert (settings.history.max_decisions, settings.history.max_age_days) == (4, 3)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "cp1252"])
def test_file_saved_on_windows_reads_like_a_clean_one(tmp_path, encoding):
    assert load(tmp_path, "workers = 3\r\n", encoding=encoding).workers == 3


@pytest.mark.parametrize(
    ("text", "variables", "flags", "message"),
    [
        ("worker = 3", {}, {}, r"s.toml: worker: unknown setting; did you mean 'workers'\?"),
        ("[history]\nmax_age = 3", {}, {}, "history.max_age: unknown setting"),
        ("[histroy]", {}, {}, "histroy: unknown setting; did you mean 'history'"),
        ("[prometheus.queries]\nmemroy = 'x'", {}, {}, "prometheus.queries.memroy: .* did you mean 'memory'"),
        ("[log]\nworkers = 3", {}, {}, "log.workers: unknown setting; it belongs above the first section"),
        ("max_age_days = 3", {}, {}, r"it belongs under \[history\] or under \[usage\]"),
        ("", {"SCHEDULER_WORKER": "3"}, {}, "^SCHEDULER_WORKER: unknown setting; did you mean SCHEDULER_WORKERS"),
        ("", {"SCHEDULER_DATABASE_URL": "x"}, {}, r"did you mean SCHEDULER_DATABASE\?"),
        ("", {"scheduler_bind": "x"}, {}, "did you mean SCHEDULER_BIND"),
        ("", {"SCHEDULER_CONFG": "x"}, {}, "did you mean SCHEDULER_CONFIG"),
        ("", {"SCHEDULER_AGENT_OFFLINE_AFTER_SECONDS": "9"}, {}, "did you mean SCHEDULER_AGENTS_OFFLINE_AFTER"),
        ("", {"SCHEDULER_LOG_LEVEL": "warn"}, {}, "^SCHEDULER_LOG_LEVEL: must be one of debug, error, info, warning"),
        ("workers = '3'", {}, {}, "s.toml: workers: expected int"),
        ("history = 3", {"SCHEDULER_HISTORY_MAX_DECISIONS": "4"}, {}, "history: expected object"),
        ("workers =", {}, {}, "not valid TOML"),
        ("workers =\N{NO-BREAK SPACE}2", {}, {}, "replace its no-break spaces"),
        ("", {"SCHEDULER_HISTORY_MAX_AGE_DAYS": "nan"}, {}, "^SCHEDULER_HISTORY_MAX_AGE_DAYS: "),
        ("[overcommit]\ncpu_target = 1.0", {}, {}, "overcommit.cpu_target: expected float <= 0.999"),
        ("[overcommit]\nmemory_estimate = 0.0", {}, {}, "overcommit.memory_estimate: expected float >= 0.001"),
        ("[overcommit]\nmemory_target = nan", {}, {}, "overcommit.memory_target: expected float"),
        ("", {}, {"workers": "0"}, "^--workers: expected int >= 1"),
    ],
)
def test_bad_setting_is_named_as_the_user_wrote_it(tmp_path, text, variables, flags, message):
    with pytest.raises(InvalidError, match=message):
        load(tmp_path, text, variables, **flags)


@pytest.mark.parametrize(
    "variable",
    [
        "SCHEDULER_URL=http://127.0.0.1:1",
        "SCHEDULER_TOKEN=t",
        "SCHEDULER_CA_FILE=ca.pem",
        "SCHEDULER_CONFIG=s.toml",
        "SCHEDULER_AGENT_TOKEN_FILE=t",
        "SCHEDULER_WORKER=",
        "SCHEDULER_SERVICE_HOST=10.0.0.1",
        "SCHEDULER_SERVICE_PORT_HTTPS=443",
        "SCHEDULER_PORT=tcp://10.0.0.1:8897",
        "SCHEDULER_PORT_8897_TCP_ADDR=10.0.0.1",
        "SCHEDULER_DATABASE_PORT=tcp://10.0.0.2:5432",
    ],
)
def test_variable_of_a_client_an_agent_or_kubernetes_is_left_alone(variable):
    environment = dict([variable.split("=")])

    assert (load_settings(None, environment, {}), ignored_variables(environment)) == (Settings(), [])


def test_variable_that_is_like_no_setting_is_named_in_the_log_without_its_value(database):
    with Service("--database", database, "--workers", 1, env={"SCHEDULER_IMAGE": "hunter2"}) as service:
        assert ("ignored: SCHEDULER_IMAGE" in service.log(), "hunter2" in service.log()) == (True, False)


def test_agent_refuses_a_misspelt_variable_of_its_own():
    with pytest.raises(InvalidError, match="did you mean SCHEDULER_AGENT_HOST_ID"):
        load_agent_settings(None, {"SCHEDULER_AGENT_HOSTID": "h1", "SCHEDULER_WORKER": "3"}, {})


def test_annotated_file_has_every_setting_at_its_default():
    annotated = ROOT / "etc" / "scheduler.toml"

    assert tomllib.loads(annotated.read_text()) == msgspec.json.decode(msgspec.json.encode(Settings()))


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        ('{name = "a", role = "boss", token = "hunter2"}', r"auth.tokens\[0\].role: "),
        ('{name = "a", role = "admin", token = "hunter2 "}', r"auth.tokens\[0\].token: "),
        ('{name = "a", role = "admin", tokn = "hunter2"}', r"tokens\[0\].tokn: unknown setting; did you mean 'token'"),
        (
            '{name = "a", role = "admin", token = "hunter2"}, {name = "b", role = "reader", token = "hunter2"}',
            "same token",
        ),
    ],
)
def test_bad_token_entry_is_named_without_its_secret(tmp_path, entries, message):
    with pytest.raises(InvalidError, match=message) as caught:
        load(tmp_path, f"[auth]\ntokens = [{entries}]")

    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize(("text", "message"), [("", "has no"), ("[[token]]", "did you mean 'tokens'")])
def test_token_file_without_tokens_does_not_leave_the_service_open(tmp_path, text, message):
    (tmp_path / "tokens.toml").write_text(text)

    with pytest.raises(InvalidError, match=message):
        load(tmp_path, "", {"SCHEDULER_AUTH_TOKENS_FILE": str(tmp_path / "tokens.toml")})


@pytest.mark.parametrize("others", ["in_cluster = true", '[[auth.tokens]]\nname = "a"\nrole = "admin"\ntoken = "t"'])
def test_agents_account_needs_both_a_cluster_and_other_callers(tmp_path, others):
    file = tmp_path / "settings.toml"
    file.write_text(f'[kubernetes]\nagent_account = "agents/agent"\n{others}\n')

    with pytest.raises(InvalidError, match=r"kubernetes\.agent_account: needs"):
        load_settings(file, {}, {})
