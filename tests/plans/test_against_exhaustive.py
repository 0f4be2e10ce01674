import random

from tests.support.exhaustive import drain_trial, preemption_trial


def test_drain_rarely_strands_more_than_it_must_and_then_only_one():
    trials = [drain_trial(random.Random(seed)) for seed in range(150)]

    excess = [each.stranded - each.least_with_one_more for each in trials]
    assert max(excess) <= 1
    assert excess.count(1) <= len(trials) // 20
    assert any(each.stranded < each.least_directly for each in trials)


def test_victims_suffice_and_are_nearly_always_the_best():
    trials = [preemption_trial(random.Random(seed)) for seed in range(100)]

    assert all(each.is_enough for each in trials)
    assert sum(each.ours != each.best for each in trials) <= len(trials) // 20
    assert {each.best is None for each in trials} == {True, False}
