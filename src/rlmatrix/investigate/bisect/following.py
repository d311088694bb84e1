"""Which trials show the failure that a bisection follows, whose signature may change on the way."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

from rlmatrix.investigate.bisect.search import Tally
from rlmatrix.model.trial import Trial
from rlmatrix.outcome.signature import parts_of


@dataclass(frozen=True)
class Followed:
    """The failure that a bisection follows, and the others that are known not to be it."""

    signature: str | None  # at the bad end
    renamed: list[str]  # the same failure in a function of another name
    unrelated: set[str]

    @classmethod
    def among(cls, releases: Sequence[Sequence[Trial]], wanted: str) -> "Followed":
        """Choose the bad end's first failure that has `wanted` in its signature.

        `releases` has each release's trials, from the good end.
        """
        by_release = [_signatures_of(trials) for trials in releases]
        at_good_end = by_release[0]
        at_bad_end = by_release[-1]
        signature = next((candidate for candidate in at_bad_end if wanted in candidate), None)

        # One release cannot have a function under both its names.
        seen_beside_it: set[str] = set()
        for signatures in by_release:
            if signature in signatures:
                seen_beside_it.update(signatures)

        what_failed, _ = parts_of(signature or "")
        renamed = []
        for other in dict.fromkeys(itertools.chain.from_iterable(by_release)):
            fails_the_same_way = wanted in other and parts_of(other)[0] == what_failed
            if fails_the_same_way and other not in seen_beside_it:
                renamed.append(other)
        return cls(signature, renamed, unrelated={*seen_beside_it, *at_good_end, *at_bad_end})

    def tally(self, trials: Sequence[Trial], *, cannot_run: bool = False) -> Tally:
        """Count one release's trials by what they say about this failure."""
        followed = {self.signature, *self.renamed}
        failures = 0
        passes = 0
        other_signatures: set[str] = set()
        for trial in trials:
            signatures = {signature for _, signature in trial.failures}
            if not followed.isdisjoint(signatures):
                failures += 1
            elif trial.met_every_check:
                passes += 1
            else:
                other_signatures |= signatures
        # A failure that neither end has may be this one in other words, so no pass clears it.
        if not failures and other_signatures - self.unrelated:
            return Tally(inconclusive=len(trials), cannot_run=True)
        inconclusive = len(trials) - failures - passes
        return Tally(failures, passes, inconclusive, cannot_run=cannot_run)


def _signatures_of(trials: Sequence[Trial]) -> list[str]:
    """Return each signature once, in the order of first appearance."""
    return list(dict.fromkeys(signature for trial in trials for _, signature in trial.failures))
