"""Rollouts and their steps, in a terminal."""

import sys
from collections.abc import Mapping, Sequence
from itertools import groupby
from operator import itemgetter
from typing import Self

from scheduler.cli.display import gib, to_the_second
from scheduler.cli.output import print_lines, print_note, print_records, printable
from scheduler.client import Forecast, Rollout, RolloutStanding, Step
from scheduler.model.event import mover_named, some_of
from scheduler.model.values.units import plural


def step_text(step: Step) -> str:
    if step["kind"] == "service":
        return f"step {step['id']}, the service of {step['host']}"
    return f"step {step['id']}, the move of {_subject(step)} from {step['from']} to {step['to']}"


def _subject(step: Step) -> str:
    return mover_named(step.get("workload", ""), is_standby=step.get("standby", False))


def progress_text(standing: RolloutStanding) -> str:
    progress = standing["progress"]
    hosts = f"{progress['hosts_done']:,} of {plural(progress['hosts'], 'host')} serviced, " * bool(progress["hosts"])
    failed = f", {progress['moves_failed']:,} failed" * bool(progress["moves_failed"])
    left = f", {progress['moves_left']:,} planned" * bool(progress["moves_left"])
    return f"{hosts}{plural(progress['moves_done'], 'move')} done{failed}{left}"


def standing_row(standing: RolloutStanding) -> Mapping[str, object]:
    return {
        "ID": standing["id"],
        "KIND": standing["kind"],
        "STATE": standing["state"],
        "STARTED": to_the_second(standing["created_at"]),
        "PROGRESS": progress_text(standing),
    }


def standing_text(standing: RolloutStanding) -> str:
    return f"{standing['id']} ({standing['kind']}) is {standing['state']}: {progress_text(standing)}."


def print_standing(standing: RolloutStanding) -> None:
    print_lines(standing_text(standing), *(f"  {reason}" for reason in standing["reasons"]))


def print_rollout(rollout: Rollout) -> None:
    print_standing(rollout)
    hosts = {"Down": rollout["hosts_down"], "Failed": rollout["failed_hosts"], "Skipped": rollout["skipped_hosts"]}
    lines = [f"{label}: {', '.join(ids)}" for label, ids in hosts.items() if ids]
    lines += [f"Left: {some_of(rollout['hosts_left'])}"] * bool(rollout["hosts_left"])
    print_lines(*lines, f"Forecast at the start: {rollout['forecast']['message']}")
    if rollout["steps"]:
        print_lines("")
        print_steps(rollout["steps"])


def print_steps(steps: Sequence[Step]) -> None:
    print_records(list(map(step_row, steps)), right=("STEP",))


def step_row(step: Step) -> Mapping[str, object]:
    return {
        "STEP": step["id"],
        "KIND": step["kind"],
        "WHAT": step.get("host") or _subject(step),
        "FROM": step.get("from"),
        "TO": step.get("to"),
        "STATE": step["state"] + ",overdue" * step["overdue"],
        "SINCE": to_the_second(step["ended_at"] or step["started_at"] or step["offered_at"]),
        "OWNER": step["owner"],
        "MESSAGE": step["message"],
    }


def print_forecast(forecast: Forecast, *, with_waves: bool) -> None:
    print_lines(forecast["message"], *(f"Warning: {warning}" for warning in forecast["warnings"]))
    waves: list[Mapping[str, object]] = [
        {
            "WAVE": number,
            "MOVES": wave["moves"],
            "GiB COPIED": gib(wave["copied_mib"]),
            "HOSTS": " ".join(wave["hosts"]),
        }
        for number, wave in enumerate(forecast["waves"] if with_waves else (), 1)
    ]
    left: list[Mapping[str, object]] = [
        {"CANNOT BE EMPTIED": host, "HOLDS": some_of([each["workload"] for each in held]), "WHY": held[0]["message"]}
        for host, (*held,) in groupby(sorted(forecast["stranded"], key=itemgetter("host")), itemgetter("host"))
    ]
    for rows in filter(None, (waves, left)):
        print_lines("")
        print_records(rows, right=("WAVE", "MOVES", "GiB COPIED"))
    if unlisted := sorted(set(forecast["stuck_hosts"]).difference(each["host"] for each in forecast["stranded"])):
        print_lines(f"These cannot be emptied either: {', '.join(unlisted)}")


class ProgressBar:
    """On stderr, if that is a terminal. It has no thread of its own, because the driver forks."""

    def __init__(self) -> None:
        from rich.console import Console
        from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

        columns = BarColumn(), TextColumn("{task.description}", markup=False), TimeElapsedColumn()
        options = {"auto_refresh": False, "redirect_stdout": False, "redirect_stderr": False, "transient": True}
        self._bar = Progress(*columns, console=Console(stderr=True), disable=not sys.stderr.isatty(), **options)  # type: ignore[arg-type]
        self._task = self._bar.add_task("")

    def __enter__(self) -> Self:
        self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        if not self._bar.disable:
            self._bar.stop()

    def show(self, standing: RolloutStanding) -> None:
        progress = standing["progress"]
        done = progress["hosts_done"] if progress["hosts"] else progress["moves_done"]
        total = progress["hosts"] or done + progress["moves_left"]
        self._bar.update(self._task, description=progress_text(standing), completed=done, total=total, refresh=True)

    def print(self, line: str) -> None:
        if self._bar.disable:
            print_note(line)
        else:
            self._bar.console.out(printable(line), highlight=False)
