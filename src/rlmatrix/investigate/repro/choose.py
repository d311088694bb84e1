"""Finds the trial that the user means."""

import difflib
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from rlmatrix.model.bug import Bug
from rlmatrix.model.errors import BadInput
from rlmatrix.model.trial import Finding, Trial
from rlmatrix.plan import bugs
from rlmatrix.report import labels
from rlmatrix.results import folders
from rlmatrix.results.bugs import best_example, seen_in
from rlmatrix.results.cells import CellResult, Failure, cells_of, with_signature
from rlmatrix.results.selecting import selected

_MOST_LISTED = 12


class ChosenTrial(NamedTuple):
    """A stored trial, with its cell and the failure that is meant."""

    cell: CellResult
    trial: Trial
    failure: Failure | None  # of the several that a trial may have

    @property
    def finding(self) -> Finding | None:
        return self.failure.finding if self.failure else None


def script_of(finding: Finding | None) -> str:
    """Return the finding's standalone script. Raises BadInput if there is none."""
    if not finding or not finding.script:
        raise BadInput(
            "only a finding of `stress` has a standalone script, and this trial has none"
        )
    return finding.script


def by_id(places: Sequence[Path], part: str, signature: str | None) -> ChosenTrial:
    """Return the one trial in these folders of results whose id has `part` in it."""
    candidates = [
        ChosenTrial(CellResult(pool.setup, pool.records), trial, failure=None)
        for pool in folders.known_results(places)
        for trial in pool.trials
        if part in trial.id
    ]
    if not candidates:
        hint = "`rlmatrix report --all` gives one for each failure."
        if similar := difflib.get_close_matches(part, [bug.id for bug in bugs.known()], n=1):
            hint = f"Did you mean {similar[0]}?"
        raise BadInput(f"no bug has that name, and no trial's id has {part!r}. {hint}")
    cell, trial, _ = _the_only(candidates)
    failures = [failure for failure in cell.failures if trial in failure.trials]
    # The one that gave the trial its verdict comes first.
    failures.sort(key=lambda failure: failure.signature != trial.signature)
    if signature:
        return ChosenTrial(cell, trial, with_signature(failures, signature)[0])
    return ChosenTrial(cell, trial, failures[0] if failures else None)


def by_bug(places: Sequence[Path], bug: Bug, only: Sequence[str]) -> ChosenTrial:
    """Return a finding of the bug on the newest release that has it, the user's own first."""
    # An empty list stands for all the usual folders.
    searches: list[Sequence[Path]] = [places] if places else [[folders.LOCAL], []]
    for where in searches:
        cells = selected(cells_of(folders.known_results(where)), only)
        if sightings := seen_in(cells).get(bug):
            cell, failure = best_example(sightings)
            return ChosenTrial(cell, failure.example, failure)
    cause = f"no results show {bug.id}"
    if only:
        cause += " on a cell that matches"
    raise BadInput(f"{cause}. `rlmatrix run --scenario stress --trials 1` looks for it.")


def by_cell(places: Sequence[Path], only: Sequence[str], signature: str | None) -> ChosenTrial:
    """Return the latest trial with the commonest failure of the one cell that matches.

    Failing cells come before others. If no cell fails, it is simply the cell's latest trial.
    """
    if not places and folders.LOCAL.is_dir():
        places = [folders.LOCAL]  # the user's own results are meant, if there are any
    cells = [cell for cell in cells_of(folders.known_results(places)) if cell.trials]
    cells = selected(cells, only)
    if not cells:
        raise BadInput("no cell with trials matches. `rlmatrix report` shows those that there are.")
    cells = [cell for cell in cells if not cell.setup.mode] or cells
    failing = _commonest_failures(cells, signature)
    if not failing:
        return _the_only([ChosenTrial(cell, cell.trials[-1], failure=None) for cell in cells])
    # A search or a suite comes before the cells that `repro` and `bisect` made of its parts.
    whole = [candidate for candidate in failing if not candidate.cell.setup.is_narrowed]
    return _the_only(whole or failing)


def _commonest_failures(cells: Sequence[CellResult], signature: str | None) -> list[ChosenTrial]:
    """Return an example of each cell's commonest failure, of those that match the signature."""
    failures = [failure for cell in cells for failure in cell.failures]
    matching = with_signature(failures, signature) if signature else failures
    wanted = {failure.signature for failure in matching}
    examples = []
    for cell in cells:
        for failure in cell.failures:
            if failure.signature in wanted:
                examples.append(ChosenTrial(cell, failure.example, failure))
                break
    return examples


def _the_only(candidates: list[ChosenTrial]) -> ChosenTrial:
    """Return the one candidate. Raises BadInput, with a list of them, if there are several."""
    if len(candidates) == 1:
        return candidates[0]
    lines = ["several match; name one trial:"]
    for cell, trial, _ in candidates[:_MOST_LISTED]:
        lines.append(f"  {trial.id}  {trial.outcome}: {labels.cell_name(cell.setup)}")
    if len(candidates) > _MOST_LISTED:
        lines.append(f"  and {len(candidates) - _MOST_LISTED} more")
    raise BadInput("\n".join(lines))
