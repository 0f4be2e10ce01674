"""The ways to get the program: a checkout's scripts, a wheel, and a git URL. These download packages."""

import configparser
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.support.service import Service, clean_environment

ROOT = Path(__file__).parent.parent
SHIPPED = ["bin", "etc", "migrations", "scheduler", "README.md", "pyproject.toml", "setup.cfg"]


def run(*command, cwd=None):
    done = subprocess.run(list(map(str, command)), cwd=cwd, env=clean_environment(), capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


@pytest.fixture
def checkout(tmp_path):
    copy = tmp_path / "a checkout"
    copy.mkdir()
    for name in SHIPPED:
        if (ROOT / name).is_dir():
            shutil.copytree(ROOT / name, copy / name, ignore=shutil.ignore_patterns("__pycache__"))
        else:
            shutil.copy(ROOT / name, copy / name)
    return copy


def assert_demo_places(program, cwd):
    with Service("--demo", command=[program], cwd=cwd) as demo:
        assert "vm-0" in run(program, "place", "--id", "vm", "--cpus", 1, "--url", demo.url, cwd=cwd).stdout


def test_script_builds_its_environment_once_and_again_when_the_dependencies_change(checkout, tmp_path):
    script, requirements = checkout / "bin" / "scheduler", checkout / "etc" / "requirements.txt"

    assert_demo_places(script, cwd=tmp_path)
    assert run(script, "--version").stderr == ""

    requirements.write_text("".join(line for line in requirements.read_text().splitlines(True) if "click" in line))
    assert "Installing" in run(script, "--version").stderr
    assert not list((checkout / ".venv").glob("lib/*/site-packages/numpy"))


def test_wheel_built_from_a_git_url_has_every_module_and_runs_the_demo(checkout, tmp_path):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]
    if not shutil.which("git"):
        pytest.skip("git is not installed")
    repository = checkout.rename(tmp_path / "repository")
    for step in (["init"], ["add", "."], ["commit", "-m", "Everything"]):
        run("git", *identity, *step, cwd=repository)
    run(sys.executable, "-m", "venv", tmp_path / "clean")
    pip = [tmp_path / "clean" / "bin" / "python", "-m", "pip"]

    run(*pip, "wheel", "--no-deps", "--wheel-dir", tmp_path, f"git+{repository.as_uri()}")
    run(*pip, "install", "--constraint", ROOT / "etc" / "requirements.txt", *tmp_path.glob("*.whl"))

    [installed] = (tmp_path / "clean").glob("lib/*/site-packages/scheduler")
    modules = [path.relative_to(repository / "scheduler") for path in (repository / "scheduler").rglob("*.py")]
    assert [module for module in modules if not (installed / module).exists()] == []
    assert_demo_places(tmp_path / "clean" / "bin" / "scheduler", cwd=tmp_path / "clean")


def test_pinned_versions_meet_the_declared_dependencies():
    declared = configparser.ConfigParser()
    declared.read(ROOT / "setup.cfg")
    lines = "".join(path.read_text() for path in (ROOT / "etc").glob("requirements*.txt")).splitlines()
    pins = {
        canonicalize_name(name): version for name, _, version in (line.partition("==") for line in lines) if version
    }
    wanted = "\n".join([declared["options"]["install_requires"], *declared["options.extras_require"].values()])

    for requirement in map(Requirement, wanted.split()):
        assert pins[canonicalize_name(requirement.name)] in requirement.specifier
