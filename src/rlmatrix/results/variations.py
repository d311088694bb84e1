"""Whether changing one thing changed the rate of a cell's commonest failure."""

from dataclasses import dataclass
from typing import NamedTuple

from rlmatrix.outcome.signature import parts_of
from rlmatrix.results import rates
from rlmatrix.results.cells import CellResult, Failure


class _Count(NamedTuple):
    failures: int  # of the kind that is followed
    trials: int  # those, and the ones that passed


@dataclass(frozen=True)
class Experiment:
    """A failing cell, and by each variation's name the same cell with that one thing changed."""

    original: CellResult
    varied: dict[str, CellResult | str]  # or why that was not tried

    @property
    def signature(self) -> str:
        """The signature of the failure that is followed."""
        return self.original.failures[0].signature

    def effect_of(self, name: str) -> str:
        """Return in words what one variation did to the failure."""
        cell = self.varied[name]
        if isinstance(cell, str):
            return f"not tried: {cell}"
        if not cell.trials:
            reason = cell.reasons[0] if cell.reasons else "not run"
            return f"no verdict: {reason}"
        before = self._count(self.original)
        after = self._count(cell)
        # A trial that failed in another way never had the chance to fail in this one.
        if after.trials * 2 < len(cell.trials):
            others = [failure for failure in cell.failures if not self._is_followed(failure)]
            return f"fails in another way: {others[0].signature}"
        if self._is_higher(before, after):
            return "LOWERS THE RATE" if cell.failed else "STOPS IT"
        if self._is_higher(after, before):
            return "RAISES THE RATE"
        return "still fails" if after.failures else "not seen, but too few trials to tell"

    def _count(self, cell: CellResult) -> _Count:
        followed = [failure for failure in cell.failures if self._is_followed(failure)]
        failed = sum(len(failure.trials) for failure in followed)
        return _Count(failed, failed + cell.outcomes["pass"])

    def _is_higher(self, one: _Count, other: _Count) -> bool:
        """Return whether the first rate is higher by more than chance explains."""
        # Either direction of any variation could have been the finding.
        tried = sum(isinstance(cell, CellResult) for cell in self.varied.values())
        alpha = rates.ALPHA / (2 * tried)
        chance = rates.chance_of_so_many(one.failures, one.trials, other.failures, other.trials)
        return chance <= alpha

    def _is_followed(self, failure: Failure) -> bool:
        """Return whether this is the original's failure, in whichever function.

        The function is left out, since a change of timing moves a crash.
        """
        what, _ = parts_of(failure.signature)
        followed, _ = parts_of(self.signature)
        return what == followed
