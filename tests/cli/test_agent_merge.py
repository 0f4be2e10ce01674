import json

import pytest

from scheduler.cli.main import main


@pytest.fixture
def merged(tmp_path, capsys):
    def run(document):
        (tmp_path / "hints.json").write_text(json.dumps(document))
        with pytest.raises(SystemExit) as stopped:
            main(["agent", "merge", str(tmp_path / "hints.json")])
        printed = capsys.readouterr()
        return stopped.value.code, printed.err or json.loads(printed.out)

    return run


def test_each_case_gets_its_verdict_and_hints(merged):
    providers = [{"cpu": [{"nodes": [3, 2], "preferred": True}], "nic": None}]
    cases = [{"policy": each, "numa_nodes": [0, 1, 2, 3], "providers": providers} for each in ("none", "numeric")]

    hints = {"cpu": {"nodes": [2, 3], "preferred": True}, "nic": {"nodes": None, "preferred": True}}
    assert merged(cases) == (0, [{"admit": True, "hints": {}}, {"admit": True, "hints": hints}])


@pytest.mark.parametrize(
    ("case", "named"),
    [
        ({"policy": "tight", "numa_nodes": [0]}, "[0].policy"),
        ({"policy": "restricted", "numa_nodes": list(range(9))}, "at most 8"),
        ({"policy": "restricted"}, "[0].numa_nodes"),
        ({"policy": "none", "providers": [{"cpu": [{"nodes": [64]}]}]}, "[0].providers[0]"),
        ({"policy": "none", "provider": []}, "unknown field provider"),
    ],
)
def test_bad_case_is_named(merged, case, named):
    status, message = merged([case])

    assert (status, named in message) == (2, True)
