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


class Chosen(NamedTuple):
    cell: CellResult
    trial: Trial
    failure: Failure | None  # of the several that a trial may have

    @property
    def finding(self) -> Finding | None:
        return self.failure.finding if self.failure else None


def script_of(finding: Finding | None) -> str:
    if not finding or not finding.script:
        raise BadInput(
            "only a finding of `stress` has a standalone script, and this trial has none"
        )
    return finding.script


def by_id(places: Sequence[Path], part: str, signature: str | None) -> Chosen:
    found = [
        (CellResult(pool.setup, pool.records), trial)
        for pool in folders.known_results(places)
        for trial in pool.trials
        if part in trial.id
    ]
    if not found:
        hint = "`rlmatrix report --all` gives one for each failure."
        if similar := difflib.get_close_matches(part, [bug.id for bug in bugs.known()], n=1):
            hint = f"Did you mean {similar[0]}?"
        raise BadInput(f"no bug has that name, and no trial's id has {part!r}. {hint}")
    cell, trial = _the_only(found)
    own = [each for each in cell.failures if trial in each.trials]
    own.sort(key=lambda each: each.signature != trial.signature)
    failure = with_signature(own, signature)[0] if signature else next(iter(own), None)
    return Chosen(cell, trial, failure)


def by_bug(places: Sequence[Path], bug: Bug, only: Sequence[str]) -> Chosen:
    """Return a finding of the bug on the newest release that has it, the user's own first."""
    for where in [places] if places else [[folders.LOCAL], []]:
        cells = selected(cells_of(folders.known_results(where)), only)
        if seen := seen_in(cells).get(bug):
            cell, failure = best_example(seen)
            return Chosen(cell, failure.example, failure)
    cause = f"no results show {bug.id}{' on a cell that matches' if only else ''}"
    raise BadInput(f"{cause}. `rlmatrix run --scenario stress --trials 1` looks for it.")


def by_cell(places: Sequence[Path], only: Sequence[str], signature: str | None) -> Chosen:
    """The latest trial with the cell's commonest failure. Failing cells come before others."""
    own = [folders.LOCAL] if folders.LOCAL.is_dir() else []  # which are meant, if there are any
    cells = [cell for cell in cells_of(folders.known_results(places or own)) if cell.trials]
    cells = selected(cells, only)
    if not cells:
        raise BadInput("no cell with trials matches. `rlmatrix report` shows those that there are.")
    cells = [cell for cell in cells if not cell.setup.mode] or cells
    failures = [each for cell in cells for each in cell.failures]
    wanted_names = {
        e.signature for e in (with_signature(failures, signature) if signature else failures)
    }
    firsts = [
        (cell, failure)
        for cell in cells
        for failure in [each for each in cell.failures if each.signature in wanted_names][:1]
    ]
    # A search or a suite comes before the cells that `repro` and `bisect` made of its parts.
    firsts = [each for each in firsts if not each[0].setup.is_narrowed] or firsts
    found = [(cell, failure.example) for cell, failure in firsts]
    cell, trial = _the_only(found or [(cell, cell.trials[-1]) for cell in cells])
    return Chosen(cell, trial, firsts[0][1] if firsts else None)


def _the_only(found: list[tuple[CellResult, Trial]]) -> tuple[CellResult, Trial]:
    if len(found) == 1:
        return found[0]
    lines = [f"  {trial.id}  {trial.outcome}: {labels.cell_name(c.setup)}" for c, trial in found]
    more = [f"  and {len(lines) - _MOST_LISTED} more"] * (len(lines) > _MOST_LISTED)
    raise BadInput("\n".join(["several match; name one trial:", *lines[:_MOST_LISTED], *more]))
