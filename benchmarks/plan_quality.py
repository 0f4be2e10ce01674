"""How far drains and preemptions are from the best there is, on fleets small enough to try everything."""

import argparse
import random
import sys
from collections import Counter
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from tests.support.exhaustive import drain_trial, preemption_trial


def row(measure, distances):
    counts = Counter((distance > 0) - (distance < 0) for distance in distances)
    print(f"| {measure} | {len(distances):,} | {counts[-1]} | {counts[0]:,} | {counts[1]} | {max(distances)} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fleets", type=int, default=1000)
    seeds = range(parser.parse_args().fleets)
    drains = [drain_trial(random.Random(seed)) for seed in seeds]
    preemptions = [preemption_trial(random.Random(seed)) for seed in seeds]
    solved = [each for each in preemptions if each.best and each.ours]
    print("| Against the best | Fleets | Better | Equal | Worse | By at most |\n|---|--:|--:|--:|--:|--:|")
    row("Stranded, with direct moves only", [each.stranded - each.least_directly for each in drains])
    row("Stranded, with any one further move", [each.stranded - each.least_with_one_more for each in drains])
    row("Victims found where there are any", [int(not each.ours) for each in preemptions if each.best])
    row("Their top priority", [each.ours[0] - each.best[0] for each in solved])
    row("Their number, at that priority", [one.ours[1] - one.best[1] for one in solved if one.ours[0] == one.best[0]])
    print(f"\n{sum(each.least_directly > 0 for each in drains)} of the hosts cannot be drained by direct moves.")


if __name__ == "__main__":
    main()
