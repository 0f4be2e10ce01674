import json

import pytest

from scheduler.cli.main import main


@pytest.fixture
def check(cloud, tmp_path, capsys):
    def run(*flags, **settings):
        config = tmp_path / "scheduler.toml"
        config.write_text(
            "[cloudpods]\n" + "".join(f'{key} = "{value}"\n' for key, value in (cloud.settings | settings).items())
        )
        with pytest.raises(SystemExit) as exit:
            main(["cloudpods", "check", "--config", str(config), *flags])
        return exit.value.code, *capsys.readouterr()

    return run


def test_check_says_what_it_read_and_could_not_map_and_changes_nothing(region, check, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    region.host("h1")
    region.host("h2", mem_size="lots")

    status, out, _ = check()

    assert status == 0
    assert ["hosts", "2"] in [line.split() for line in out.splitlines()]
    assert out.endswith(
        "1 of 2 hosts can take workloads.\n1 problem:\n"
        "  hosts: h2 has an unreadable mem_size; kept out of placement: host h2\n"
    )
    assert {request.method for request in region.requests} == {"GET"}
    assert [path.name for path in tmp_path.iterdir()] == ["scheduler.toml"]


def test_check_answers_in_json(region, check):
    region.host("h1")

    report = json.loads(check("--json")[1])

    assert (report["read"]["hosts"], report["usable_hosts"], report["problems"]) == (1, 1, [])


@pytest.mark.parametrize(("service", "words"), [("keystone", "Keystone"), ("region", "the region")])
def test_check_fails_in_one_line_when_a_service_is_down(cloud, check, service, words):
    down = getattr(cloud, service)
    down.is_down = True

    assert check() == (
        1,
        "",
        f"error: cannot reach {words} at {down.url.removeprefix('http://')}: the connection was cut\n",
    )


def test_check_fails_in_one_line_when_the_login_is_refused(check):
    assert check(password="wrong") == (1, "", "error: Keystone refused the login of 'scheduler', with status 401\n")


def test_check_names_the_setting_that_is_missing(check):
    status, _, err = check(auth_url="")

    assert (status, err.partition(";")[0]) == (2, "error: cloudpods.auth_url: is not set")
