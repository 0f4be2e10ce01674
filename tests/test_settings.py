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
    text = "workers = 3\nthreads = 3\n[history]\nmax_decisions = 3\nmax_age_days = 3"
    variables = {"SCHEDULER_WORKERS": "4", "SCHEDULER_THREADS": "4", "SCHEDULER_HISTORY_MAX_DECISIONS": "4"}

    settings = load(tmp_path, text, variables, workers="5")

    assert (settings.workers, settings.threads) == (5, 4)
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
        ("", {}, {"workers": "0"}, "^--workers: expected int >= 1"),
    ],
)
def test_bad_setting_is_named_as_the_user_wrote_it(tmp_path, text, variables, flags, message):
    with pytest.raises(InvalidError, match=message):
        load(tmp_path, text, variables, **flags)


def test_annotated_file_has_every_setting_at_its_default():
    annotated = Path(__file__).parent.parent / "etc" / "scheduler.toml"

    assert tomllib.loads(annotated.read_text()) == msgspec.to_builtins(Settings())
