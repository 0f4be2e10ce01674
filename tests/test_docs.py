"""Runs the commands in the docs, page by page. Each page gets a fresh demo, or else an empty ledger."""

import re
import runpy
import shlex
import subprocess
import sys

import pytest

from tests.support import ROOT
from tests.support.programs import install_command
from tests.support.service import Service, clean_environment, find_program

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]
INDEX = ROOT / "docs/README.md"
ON_AN_EMPTY_LEDGER = (ROOT / "docs/tutorial.md", ROOT / "docs/guides/gpu-queue.md")


def name_of(page):
    return page.relative_to(ROOT).as_posix()


def every_block(page):
    return re.findall(r"^```(sh|python)\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def programs_for(block):
    """Those that it names in a line such as `# Needs wrk, etcd`."""
    return [name for names in re.findall(r"^# Needs (.+)$", block[1], re.MULTILINE) for name in names.split(", ")]


def blocks_of(page, *, needing_trace):
    blocks = [block for block in every_block(page) if not programs_for(block)]
    return [block for block in blocks if ("OPENB_TRACE_DIR" in block[1]) == needing_trace]


def run_blocks(blocks, directory, *, empty_ledger=False):
    install_command(directory / "bin")
    (directory / "benchmarks").symlink_to(ROOT / "benchmarks")
    (directory / "etc").symlink_to(ROOT / "etc")
    (directory / ".venv").symlink_to(sys.prefix)
    ledger = ["--database", f"sqlite:///{directory}/empty.db"] if empty_ledger else ["--demo"]
    with Service(*ledger) as service:
        environment = clean_environment(SCHEDULER_URL=service.url)
        environment["PATH"] = f"{directory / 'bin'}:{environment['PATH']}"
        for language, text in blocks:
            for arguments in re.findall(r"^\S*scheduler serve(.*)$", text, re.MULTILINE):
                with Service(*shlex.split(arguments, comments=True), "--bind", "127.0.0.1:0", cwd=directory) as served:
                    assert served.stop() == 0
            script = re.sub(r"^\S*scheduler serve.*$", "", text, flags=re.MULTILINE)
            script = re.sub(
                r"^(.*?)\s+# exits (\d)$", r"status=0; \1 || status=$?; [ $status = \2 ]", script, flags=re.M
            )
            command = ["bash", "-eo", "pipefail", "-c", script] if language == "sh" else [sys.executable, "-c", text]
            done = subprocess.run(command, cwd=directory, env=environment, capture_output=True, text=True, timeout=600)
            assert done.returncode == 0, f"{text}\n{done.stdout[-2000:]}\n{done.stderr}"


def pages_with_blocks(needing_trace):
    pages = [page for page in PAGES if blocks_of(page, needing_trace=needing_trace)]
    return pytest.mark.parametrize("page", pages, ids=name_of)


@pages_with_blocks(needing_trace=False)
def test_commands_on_the_page_work(page, tmp_path):
    run_blocks(blocks_of(page, needing_trace=False), tmp_path, empty_ledger=page in ON_AN_EMPTY_LEDGER)


@pages_with_blocks(needing_trace=True)
def test_commands_on_the_page_that_need_the_trace_work(page, tmp_path, trace_dir):
    run_blocks(blocks_of(page, needing_trace=True), tmp_path)


@pytest.mark.parametrize(
    "block",
    [pytest.param(block, id=name_of(page)) for page in PAGES for block in every_block(page) if programs_for(block)],
)
def test_commands_that_need_other_programs_work(block, tmp_path):
    if absent := [name for name in programs_for(block) if not find_program(name)]:
        pytest.skip(f"absent from the PATH: {', '.join(absent)}")
    run_blocks([block], tmp_path)


def test_links_lead_somewhere_and_the_index_has_one_to_every_page():
    def targets(page):
        return {(page.parent / link).resolve() for link in re.findall(r"\]\((?!http)([^)#]+)", page.read_text())}

    assert [target for page in PAGES for target in targets(page) if not target.exists()] == []
    assert {page.resolve() for page in PAGES if page != INDEX} <= targets(INDEX)
    assert INDEX in targets(ROOT / "README.md")


def test_links_to_headings_lead_to_headings():
    def anchors(page):
        headings = re.findall(r"^#+ (.+)$", page.read_text(), re.MULTILINE)
        return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}

    links = [(page, *link) for page in PAGES for link in re.findall(r"\]\(([\w./-]*)#([^)]+)\)", page.read_text())]

    assert [link for link in links if link[2] not in anchors(link[0].parent / (link[1] or link[0].name))] == []


def test_page_whose_examples_read_the_service_s_address_says_how_to_set_it():
    reading = [page for page in PAGES if any("SCHEDULER_URL" in text for _, text in every_block(page))]

    assert reading
    assert [page for page in reading if not re.search("running-the-examples|SCHEDULER_URL=", page.read_text())] == []


def test_messages_that_operators_look_up_are_still_the_program_s():
    troubles = (ROOT / "docs/operating/troubleshooting.md").read_text()
    messages = re.findall(r"^\| `([^`]+)` \|", troubles, re.MULTILINE)
    source = "".join(path.read_text() for path in (ROOT / "scheduler").rglob("*.py"))

    assert messages
    assert [message for message in messages if message not in source] == []


def test_generated_references_are_current():
    pages = runpy.run_path(str(ROOT / "bin/generators/references.py"))["pages"]()

    stale = [name_of(page) for page, text in pages.items() if page.read_text() != text]

    assert stale == [], "run bin/generate"
