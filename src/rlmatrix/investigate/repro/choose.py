"""Finds the trial that the user means."""

from collections.abc import Sequence
from pathlib import Path

from rlmatrix.model.errors import BadInput
from rlmatrix.model.setup import Setup
from rlmatrix.model.trial import Trial
from rlmatrix.model.versions import prefixes
from rlmatrix.plan.filters import Filters
from rlmatrix.plan.selection import parse_only
from rlmatrix.report import labels
from rlmatrix.results import folders
from rlmatrix.results.cells import CellResult, cells_of

_MOST_LISTED = 12


def by_id(places: Sequence[Path], part: str) -> tuple[CellResult, Trial]:
    found = [
        (CellResult(pool.setup, pool.trials), trial)
        for pool in folders.known_results(places)
        for trial in pool.trials
        if part in trial.id and trial.seed is not None
    ]
    if not found:
        raise BadInput(f"no trial's id has {part!r}. `rlmatrix report` gives one for each failure.")
    return _the_only(found)


def by_cell(places: Sequence[Path], only: Sequence[str]) -> tuple[CellResult, Trial]:
    """The latest trial with the cell's commonest failure. Failing cells come before others."""
    own = [folders.LOCAL] if folders.LOCAL.is_dir() else []  # which are meant, if there are any
    cells = [each for each in cells_of(folders.known_results(places or own)) if each.trials]
    if wanted := parse_only(only, [name for each in cells for name in each.setup.stack.packages]):
        cells = [each for each in cells if _matches(each.setup, Filters([wanted]))]
    if not cells:
        raise BadInput("no cell with trials matches. `rlmatrix report` shows those that there are.")
    cells = [cell for cell in cells if not cell.setup.mode] or cells
    failing = [(cell, cell.failures[0].trials[-1]) for cell in cells if cell.failures]
    return _the_only(failing or [(cell, cell.trials[-1]) for cell in cells])


def _matches(setup: Setup, wanted: Filters) -> int:
    driver = [setup.row, setup.driver, *prefixes(setup.driver_version or "")]
    stack = wanted.of_stack(setup.asked_as or setup.stack, setup.stack)
    return stack & wanted.of_names("driver", driver) & wanted.of_scenario(setup.scenario)


def _the_only(found: list[tuple[CellResult, Trial]]) -> tuple[CellResult, Trial]:
    if len(found) == 1:
        return found[0]
    lines = [f"  {trial.id}  {trial.outcome}: {labels.cell_name(c.setup)}" for c, trial in found]
    more = [f"  and {len(lines) - _MOST_LISTED} more"] * (len(lines) > _MOST_LISTED)
    raise BadInput("\n".join(["several match; name one trial:", *lines[:_MOST_LISTED], *more]))
