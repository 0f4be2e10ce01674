"""The short form of the chaos run: one fault of each kind."""

import pytest

from benchmarks.chaos.region import KINDS as RESOURCES
from benchmarks.chaos.run import Plan, run
from tests.support.databases import KINDS


@pytest.mark.parametrize("kind", KINDS)
def test_nothing_is_overbooked_lost_or_booked_twice_while_replicas_and_the_database_fail(kind, tmp_path):
    plan = Plan(requests=1200, faults=3, freeze_seconds=(2.5,))

    with KINDS[kind]() as server:
        report = run(server, plan, tmp_path)

    assert report.violations == []
    assert report.completes(plan)
    assert set(report.refused_by) >= set(RESOURCES), "something was never scarce"
