from benchmarks import load_reports, overcommit
from benchmarks.speed.bench import Bench


def test_simulated_measured_ratio_admits_more_than_none_and_runs_cooler_than_its_ceiling(monkeypatch):
    monkeypatch.setattr(overcommit, "HOSTS", 3)
    monkeypatch.setattr(overcommit, "STEPS_PER_DAY", 60)

    none, ceiling, measured = (
        overcommit.simulate(*side, 0, 0.3) for side in (("fixed", 1), ("fixed", 3), ("measured", 3))
    )

    assert none.running < measured.running < ceiling.running
    assert measured.over_target < ceiling.over_target


def test_benchmark_of_reports_finds_none_in_the_change_log(tmp_path):
    lines = list(load_reports.measure(Bench(1, 1, 0.2, 0, tmp_path), 100))

    assert lines[0].startswith("One round of reports added 0 rows to the change log, and 100 ")
