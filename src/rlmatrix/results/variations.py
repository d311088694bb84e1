"""Whether changing one thing changed the rate of a cell's commonest failure."""

from dataclasses import dataclass

from rlmatrix.outcome.signature import parts_of
from rlmatrix.results import rates
from rlmatrix.results.cells import CellResult, Failure


@dataclass(frozen=True)
class Experiment:
    original: CellResult
    varied: dict[str, CellResult | str]  # or why that was not tried

    @property
    def signature(self) -> str:
        return self.original.failures[0].signature

    def effect_of(self, name: str) -> str:
        cell = self.varied[name]
        if isinstance(cell, str):
            return f"not tried: {cell}"
        if not cell.trials:
            return f"no verdict: {next(iter(cell.reasons), 'not run')}"
        before, after = self._counts(self.original), self._counts(cell)
        # A trial that failed in another way never had the chance to fail in this one.
        if after[1] * 2 < len(cell.trials):
            other = next(each for each in cell.failures if not self._is_followed(each))
            return f"fails in another way: {other.signature}"
        # Either direction of any variation could have been the finding.
        level = rates.ALPHA / (
            2 * sum(isinstance(each, CellResult) for each in self.varied.values())
        )
        if rates.chance_of_so_many(*before, *after) <= level:
            return "LOWERS THE RATE" if cell.failed else "STOPS IT"
        if rates.chance_of_so_many(*after, *before) <= level:
            return "RAISES THE RATE"
        return "still fails" if after[0] else "not seen, but too few trials to tell"

    def _counts(self, cell: CellResult) -> tuple[int, int]:
        failed = sum(len(each.trials) for each in cell.failures if self._is_followed(each))
        return failed, failed + cell.outcomes["pass"]

    def _is_followed(self, failure: Failure) -> bool:
        """In whichever function, since a change of timing moves a crash."""
        return parts_of(failure.signature)[0] == parts_of(self.signature)[0]
