"""Exact statistics of failures among trials."""

import functools
import math

ALPHA = 0.05


def _log_choose(n: int, k: int) -> float:
    return math.lgamma(n + 1) - math.lgamma(k + 1) - math.lgamma(n - k + 1)


def _at_most(failures: int, trials: int, rate: float) -> float:
    """The binomial distribution function, for a rate of at least failures / trials."""
    term = math.exp(
        _log_choose(trials, failures)
        + failures * math.log(rate)
        + (trials - failures) * math.log1p(-rate)
    )
    total = term
    for k in range(failures, 0, -1):
        term *= k / (trials - k + 1) * (1 - rate) / rate
        total += term
        if term <= total * 1e-15:  # the terms only shrink
            break
    return total


@functools.cache
def upper_bound(failures: int, trials: int) -> float:
    """Clopper-Pearson, one-sided, 95%."""
    if failures >= trials:
        return 1.0
    low, high = failures / trials, 1.0
    for _ in range(40):
        middle = (low + high) / 2
        low, high = (middle, high) if _at_most(failures, trials, middle) > ALPHA else (low, middle)
    return high


def lower_bound(failures: int, trials: int) -> float:
    return 1 - upper_bound(trials - failures, trials)


def trials_to_rule_out(rate: float) -> int:
    """The fewest trials that, all passing, put the upper bound at or below this rate."""
    return math.ceil(math.log(ALPHA) / math.log1p(-rate) - 1e-9)


@functools.cache
def chance_of_so_many(failures: int, trials: int, other_failures: int, other_trials: int) -> float:
    """Fisher's exact test, one-sided: how likely the first group is to get at least this many of
    the failures if both have the same rate."""
    all_failures = failures + other_failures
    ways = _log_choose(trials + other_trials, all_failures)
    chances = (
        math.exp(_log_choose(trials, k) + _log_choose(other_trials, all_failures - k) - ways)
        for k in range(failures, min(trials, all_failures) + 1)
    )
    return min(1.0, sum(chances))
