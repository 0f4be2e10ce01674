import tomllib
from pathlib import Path

import msgspec
import pytest

from scheduler.model.errors import InvalidError
from scheduler.settings import Settings, load_settings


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


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_file_saved_on_windows_reads_like_a_clean_one(tmp_path, encoding):
    assert load(tmp_path, "workers = 3\r\n", encoding=encoding).workers == 3


@pytest.mark.parametrize(
    ("text", "variables", "flags", "message"),
    [
        ("worker = 3", {}, {}, r"s.toml: worker: unknown setting; did you mean 'workers'\?"),
        ("[history]\nmax_age = 3", {}, {}, "history.max_age: unknown setting"),
        ("workers = '3'", {}, {}, "s.toml: workers: expected int"),
        ("history = 3", {"SCHEDULER_HISTORY_MAX_DECISIONS": "4"}, {}, "history: expected object"),
        ("workers =", {}, {}, "not valid TOML"),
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


def test_annotated_file_has_every_setting_at_its_default():
    annotated = Path(__file__).parent.parent / "etc" / "scheduler.toml"

    assert tomllib.loads(annotated.read_text()) == msgspec.json.decode(msgspec.json.encode(Settings()))


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        ('{name = "a", role = "boss", token = "hunter2"}', r"auth.tokens\[0\].role: "),
        ('{name = "a", role = "admin", token = "hunter2 "}', r"auth.tokens\[0\].token: "),
        ('{name = "a", role = "admin", tokn = "hunter2"}', "unknown field tokn"),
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


def test_token_file_without_tokens_does_not_leave_the_service_open(tmp_path):
    (tmp_path / "tokens.toml").write_text("[[token]]")

    with pytest.raises(InvalidError, match="has no"):
        load(tmp_path, "", {"SCHEDULER_AUTH_TOKENS_FILE": str(tmp_path / "tokens.toml")})


@pytest.mark.parametrize("others", ["in_cluster = true", '[[auth.tokens]]\nname = "a"\nrole = "admin"\ntoken = "t"'])
def test_agents_account_needs_both_a_cluster_and_other_callers(tmp_path, others):
    file = tmp_path / "settings.toml"
    file.write_text(f'[kubernetes]\nagent_account = "agents/agent"\n{others}\n')

    with pytest.raises(InvalidError, match=r"kubernetes\.agent_account: needs"):
        load_settings(file, {}, {})
