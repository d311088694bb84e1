"""Chooses each next trial, and says how sure the answer is. It knows nothing of stacks.

Releases are numbered from the good end. The model: from some release on, each trial shows the
failure at one unknown rate, and before that release none does.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from rlmatrix.results import rates

_FAILURES_FOR_A_RATE = 3
RAREST = 0.05  # a bad end that rules out this rate does not fail
_PRIOR = 0.5  # Jeffreys', for the rate: it allows both for rare failures and for certain ones
_INCONCLUSIVE_ALLOWED = 3
_MOST_WEIGHED = 50  # candidates for the next trial


@dataclass(frozen=True)
class Tally:
    """What the trials of one release have shown."""

    failures: int = 0  # with the signature that is followed
    passes: int = 0
    inconclusive: int = 0
    cannot_run: bool = False

    @property
    def trials(self) -> int:
        return self.failures + self.passes

    @property
    def is_open(self) -> bool:
        """Whether another trial of it can tell anything."""
        too_many_inconclusive = self.inconclusive >= _INCONCLUSIVE_ALLOWED * (1 + self.trials)
        return not self.cannot_run and not too_many_inconclusive

    @property
    def is_skipped(self) -> bool:
        """Whether the search gave it up without having seen it fail."""
        return not self.failures and not self.is_open


@dataclass(frozen=True)
class Answer:
    """How a search ended. `last_good` and `first_bad` are numbers of releases."""

    kind: Literal["found", "unsure", "bad end passes", "good end fails", "end cannot run"]
    last_good: int = 0
    first_bad: int = 0
    confidence: float = 0.0


def search(
    tallies: Callable[[], Sequence[Tally]],
    run_trial: Callable[[int], None],
    confidence: float,
    max_trials: int,
) -> Answer:
    """Run trials until the first bad release is known with this confidence, or they run out.

    `tallies` returns the present tally of each release, and `run_trial` adds to one of them.
    """
    for _ in range(max_trials):
        step = _next_step(tallies(), confidence)
        if isinstance(step, Answer):
            return step
        run_trial(step)
    step = _next_step(tallies(), confidence)
    if isinstance(step, Answer):
        return step
    return replace(_best_guess(tallies()), kind="unsure")


def _next_step(tallies: Sequence[Tally], confidence: float) -> int | Answer:
    """Return the number of the release to try next, or the answer if the search is over."""
    step = _next_step_at_the_ends(tallies)
    if step is not None:
        return step
    guess = _best_guess(tallies)
    if guess.confidence >= confidence:
        return guess
    worth_trying = [index for index in range(guess.first_bad) if tallies[index].is_open]
    if not worth_trying:
        return replace(guess, kind="unsure")
    return min(_thin_out(worth_trying), key=lambda index: _doubt_after(tallies, index))


def _next_step_at_the_ends(tallies: Sequence[Tally]) -> int | Answer | None:
    """Return the end to try next, or what is wrong with one. None means that both are settled."""
    good = tallies[0]
    bad = tallies[-1]
    bad_index = len(tallies) - 1
    enough_trials = rates.trials_to_rule_out(RAREST)
    if good.failures:
        return Answer("good end fails")
    if bad.is_skipped:
        return Answer("end cannot run", first_bad=bad_index)
    if good.is_skipped and not good.passes:
        return Answer("end cannot run", first_bad=0)
    if not bad.failures:
        return bad_index if bad.trials < enough_trials else Answer("bad end passes")
    if not good.passes:
        return 0
    failures = sum(tally.failures for tally in tallies)
    rate_is_unknown = failures < _FAILURES_FOR_A_RATE
    may_fail_again = bad.is_open and bad.trials < enough_trials * failures
    if rate_is_unknown and may_fail_again:
        return bad_index
    return None


def _thin_out(indexes: list[int]) -> list[int]:
    """Return few enough candidates to weigh, ever more thinly spread further from the failure."""
    if len(indexes) <= _MOST_WEIGHED:
        return indexes
    kept = set()
    for step in range(_MOST_WEIGHED + 1):
        distance = round(len(indexes) ** (step / _MOST_WEIGHED))
        kept.add(indexes[-distance])
    return sorted(kept)


def _log_likelihoods(tallies: Sequence[Tally]) -> dict[int, float]:
    """Return how likely the tallies are if a release is the first bad one, for each that can be.

    For release 0, that means that the good end is bad too.
    """
    failures = sum(tally.failures for tally in tallies)
    first_failing = next(index for index, tally in enumerate(tallies) if tally.failures)
    likelihoods = {}
    passes = 0  # from this release on
    for index in reversed(range(len(tallies))):
        tally = tallies[index]
        passes += tally.passes
        if index <= first_failing and (tally.passes or not tally.is_skipped):
            likelihoods[index] = _log_beta(failures + _PRIOR, passes + _PRIOR)
    return likelihoods


def _log_beta(alpha: float, beta: float) -> float:
    return math.lgamma(alpha) + math.lgamma(beta) - math.lgamma(alpha + beta)


def _best_guess(tallies: Sequence[Tally]) -> Answer:
    if not any(tally.failures for tally in tallies) or not tallies[0].passes:
        return Answer("unsure", last_good=0, first_bad=len(tallies) - 1)
    likelihoods = _log_likelihoods(tallies)
    first_bad, last_good = sorted(likelihoods, reverse=True)[:2]
    best = likelihoods[first_bad]
    total = sum(math.exp(likelihood - best) for likelihood in likelihoods.values())
    return Answer("found", last_good, first_bad, confidence=1 / total)


def _doubt_after(tallies: Sequence[Tally], index: int) -> float:
    """Return the answer's entropy after one more trial of this release, up to a common factor."""
    scale = max(_log_likelihoods(tallies).values())
    tally = tallies[index]
    if_it_fails = replace(tally, failures=tally.failures + 1)
    if_it_passes = replace(tally, passes=tally.passes + 1)
    doubt = 0.0
    for new_tally in (if_it_fails, if_it_passes):
        likelihoods = _log_likelihoods([*tallies[:index], new_tally, *tallies[index + 1 :]])
        weights = [math.exp(likelihood - scale) for likelihood in likelihoods.values()]
        total = sum(weights)
        doubt -= sum(weight * math.log(weight / total) for weight in weights if weight)
    return doubt
