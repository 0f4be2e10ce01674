"""Runs the chaos on each database in turn. Exits with 1 if a promise was broken, or if a run was cut short."""

import argparse
import signal
import sys
import tempfile
from collections import Counter
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))

from benchmarks.chaos.run import Plan, run
from tests.support.databases import KINDS
from tests.support.service import COMMAND

UNLOCKED = [sys.executable, "-m", "benchmarks.chaos.unlocked"]


def describe(kind, report):
    def counts(counter):
        return ", ".join(f"{name} {count:,}" for name, count in sorted(counter.items()))

    by_kind = Counter(each.kind for each in report.violations)
    yield f"{kind}: {report.requests:,} requests and {report.faults.total()} faults in {report.seconds:.0f} s"
    yield f"  faults: {counts(report.faults)}"
    yield f"  refused for: {counts(report.refused_by)}"
    yield f"  filled to the brim: {', '.join(sorted(report.filled))}"
    yield f"  committed without an answer, and found by a retry: {report.recovered}"
    yield from (f"  {count:7,}  {answer}" for answer, count in sorted(report.answers.items()))
    yield f"  violations: {counts(by_kind) or 'none'}"
    for name in sorted(by_kind):
        yield from [f"    {name}: {each.detail}" for each in report.violations if each.kind == name][:5]


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.chaos", description=__doc__)
    parser.add_argument("--database", choices=KINDS, action="append", help="may be repeated; default: all")
    parser.add_argument("--requests", type=int, default=34_000, help="on each database; default: %(default)s")
    parser.add_argument("--faults", type=int, default=36, help="on each database; default: %(default)s")
    parser.add_argument("--max-seconds", type=float, default=600, help="on each database; default: %(default)s")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--logs", type=Path, help="a directory in which to keep every call and the replicas' logs")
    parser.add_argument("--unlocked", action="store_true", help="remove the revision lock, to see the run fail")
    options = parser.parse_args()
    # So that these, like Ctrl-C, stop the replicas and the database on the way out.
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: sys.exit(1))

    plan, has_passed = Plan(options.requests, options.faults, options.seed, options.max_seconds), True
    for kind in options.database or KINDS:
        with KINDS[kind]() as server, tempfile.TemporaryDirectory() as scratch:
            directory = (options.logs or Path(scratch)) / kind
            directory.mkdir(parents=True, exist_ok=True)
            report = run(server, plan, directory, UNLOCKED if options.unlocked else COMMAND)
        print(*describe(kind, report), sep="\n", flush=True)
        if not report.completes(plan):
            print(f"  cut short after {plan.max_seconds:g} s", flush=True)
        has_passed &= report.completes(plan) and not report.violations
    return 0 if has_passed else 1


if __name__ == "__main__":
    sys.exit(main())
