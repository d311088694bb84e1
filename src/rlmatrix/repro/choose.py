"""Finds the trial that the user means."""

from collections.abc import Sequence

from rlmatrix.errors import BadInput
from rlmatrix.matrix.model import Filter
from rlmatrix.plan.stacks import PlannedStack
from rlmatrix.report import labels
from rlmatrix.results.cells import Cell, cells_of
from rlmatrix.results.records import Pool, Setup, Trial
from rlmatrix.stack import is_within

_MOST_LISTED = 12


def by_id(pools: Sequence[Pool], part: str) -> tuple[Cell, Trial]:
    found = [
        (Cell(pool.setup, pool.trials), trial)
        for pool in pools
        for trial in pool.trials
        if part in trial.id and trial.seed is not None
    ]
    if not found:
        raise BadInput(f"no trial's id has {part!r}. `rlmatrix report` gives one for each failure.")
    return _the_only(found)


def by_cell(pools: Sequence[Pool], wanted: Filter | None) -> tuple[Cell, Trial]:
    """The latest trial with the cell's commonest failure. Failing cells come before others."""
    cells = [
        c for c in cells_of([*pools]) if c.trials and (not wanted or _matches(c.setup, wanted))
    ]
    if not cells:
        raise BadInput("no cell with trials matches. `rlmatrix report` shows those that there are.")
    cells = [cell for cell in cells if not cell.setup.mode] or cells
    failing = [(cell, cell.failures[0].trials[-1]) for cell in cells if cell.failures]
    return _the_only(failing or [(cell, cell.trials[-1]) for cell in cells])


def _matches(setup: Setup, wanted: Filter) -> bool:
    def is_driver(name: str) -> bool:
        return name in (setup.row, setup.driver) or is_within(setup.driver_version, name)

    return (
        PlannedStack(setup.stack, setup.stack).matches(wanted)
        and (not wanted.driver or any(map(is_driver, wanted.driver)))
        and (not wanted.scenario or setup.scenario in wanted.scenario)
    )


def _the_only(found: list[tuple[Cell, Trial]]) -> tuple[Cell, Trial]:
    if len(found) == 1:
        return found[0]
    lines = [f"  {trial.id}  {trial.outcome}: {labels.cell_name(c.setup)}" for c, trial in found]
    more = [f"  and {len(lines) - _MOST_LISTED} more"] * (len(lines) > _MOST_LISTED)
    raise BadInput("\n".join(["several match; name one trial:", *lines[:_MOST_LISTED], *more]))
