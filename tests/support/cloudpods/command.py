"""Runs `scheduler cloudpods ...` in this process."""

import json

import pytest

from scheduler.cli.main import main


def run_command(arguments, settings, directory, capsys):
    """The exit status, standard output and standard error. `settings` is the `[cloudpods]` table."""
    config = directory / "scheduler.toml"
    config.write_text("[cloudpods]\n" + "".join(f"{key} = {json.dumps(value)}\n" for key, value in settings.items()))
    with pytest.raises(SystemExit) as exit:
        main(["cloudpods", *arguments, "--config", str(config)])
    return exit.value.code, *capsys.readouterr()
