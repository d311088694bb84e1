"""Exact statistics of failures among trials."""

import functools
import math

ALPHA = 0.05


def _log_choose(total: int, chosen: int) -> float:
    return math.lgamma(total + 1) - math.lgamma(chosen + 1) - math.lgamma(total - chosen + 1)


def _at_most(failures: int, trials: int, rate: float) -> float:
    """Return the chance of at most so many failures, at a rate of at least failures / trials."""
    term = math.exp(
        _log_choose(trials, failures)
        + failures * math.log(rate)
        + (trials - failures) * math.log1p(-rate)
    )
    total = term
    for count in range(failures, 0, -1):
        term *= count / (trials - count + 1) * (1 - rate) / rate
        total += term
        if term <= total * 1e-15:  # the terms only shrink
            break
    return total


@functools.cache
def upper_bound(failures: int, trials: int) -> float:
    """Return the highest rate that fits these trials: Clopper-Pearson, one-sided, 95%."""
    if failures >= trials:
        return 1.0
    low = failures / trials
    high = 1.0
    for _ in range(40):
        middle = (low + high) / 2
        if _at_most(failures, trials, middle) > ALPHA:
            low = middle
        else:
            high = middle
    return high


def lower_bound(failures: int, trials: int) -> float:
    """Return the lowest rate that fits these trials, as sure as `upper_bound` is."""
    return 1 - upper_bound(trials - failures, trials)


def trials_to_rule_out(rate: float) -> int:
    """Return the fewest trials that, all passing, put the upper bound at or below this rate."""
    return math.ceil(math.log(ALPHA) / math.log1p(-rate) - 1e-9)


@functools.cache
def chance_of_so_many(failures: int, trials: int, other_failures: int, other_trials: int) -> float:
    """Return how likely the first group is to get at least this many of the failures.

    This is Fisher's exact test, one-sided: it supposes that both groups have the same rate.
    """
    all_failures = failures + other_failures
    log_all_ways = _log_choose(trials + other_trials, all_failures)
    chances = []
    for count in range(failures, min(trials, all_failures) + 1):
        log_ways = _log_choose(trials, count) + _log_choose(other_trials, all_failures - count)
        chances.append(math.exp(log_ways - log_all_ways))
    return min(1.0, sum(chances))
