from contextlib import closing

import pytest

from scheduler.cli.main import main
from scheduler.store.database import Database
from scheduler.store.schema import prepare_schema


@pytest.fixture
def ledger(database):
    with closing(Database(database)) as opened:
        prepare_schema(opened)
        yield opened


@pytest.fixture
def command(capsys, monkeypatch, tmp_path):
    """Runs `scheduler` in an empty directory. Gives its status and all that it printed."""
    monkeypatch.chdir(tmp_path)
    for variable in ("SCHEDULER_DATABASE", "SCHEDULER_CONFIG"):
        monkeypatch.delenv(variable, raising=False)

    def run(*arguments):
        with pytest.raises(SystemExit) as exit:
            main(list(map(str, arguments)))
        return exit.value.code, "".join(capsys.readouterr())

    return run
