import math
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rlmatrix.report.labels import bounds
from rlmatrix.results import rates

counts = st.integers(1, 300).flatmap(lambda n: st.tuples(st.integers(0, n), st.just(n)))


def chance(failures, trials, rate):
    return sum(math.comb(trials, k) * rate**k * (1 - rate) ** (trials - k) for k in failures)


@given(counts)
def test_bounds_leave_exactly_five_percent_in_each_tail(count):
    failures, trials = count
    low, high = rates.lower_bound(*count), rates.upper_bound(*count)
    assert 0 <= low <= failures / trials <= high <= 1
    if failures < trials:
        assert chance(range(failures + 1), trials, high) == pytest.approx(0.05, abs=1e-6)
    if failures:
        assert chance(range(failures, trials + 1), trials, low) == pytest.approx(0.05, abs=1e-6)


@pytest.mark.parametrize("rate", [0.02, 0.25, 0.9])
def test_the_upper_bound_covers_the_true_rate(rate):
    dice = random.Random(1)
    samples = [sum(dice.random() < rate for _ in range(20)) for _ in range(2000)]
    assert sum(rates.upper_bound(failures, 20) >= rate for failures in samples) >= 1900


@given(st.floats(0.0001, 0.9))
def test_detect_takes_the_fewest_trials_that_rule_the_rate_out(rate):
    trials = rates.trials_to_rule_out(rate)
    assert rates.upper_bound(0, trials) <= rate + 1e-9 < rates.upper_bound(0, trials - 1) + 2e-9


@pytest.mark.parametrize(
    ("count", "shown"),
    [
        ((0, 10), "<26%"),
        ((0, 20), "<14%"),
        ((0, 59), "<5%"),
        ((3, 3), ">36%"),
        ((1, 4), "1.2-76%"),
        ((0, 100_000), "<0.003%"),
    ],
)
def test_bounds_as_shown(count, shown):
    assert bounds(*count) == shown


def test_fishers_test():
    assert rates.chance_of_so_many(3, 3, 0, 3) == pytest.approx(1 / 20)
    assert rates.chance_of_so_many(3, 4, 1, 4) == pytest.approx(17 / 70)
    assert rates.chance_of_so_many(0, 5, 2, 5) == pytest.approx(1)
