"""Repeats one seed of a user's program, where that can tell a stack's effect from chance."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from rlmatrix.model.trial import Trial
from rlmatrix.results import own_work
from rlmatrix.results.cells import grouped
from rlmatrix.run.cell import Cell
from rlmatrix.run.context import Run
from rlmatrix.run.trials import run_trials
from rlmatrix.system import progress


def repeat_where_data_differs(run: Run, cells: Sequence[Cell]) -> None:
    """Run a seed again on stacks whose data differ, unless it is known whether chance does that."""
    twins = dict.fromkeys(_twins(run, cells), 1)
    if twins and not run.is_late():
        progress.say("the stacks gave different data; repeating a seed to see if chance does that")
        run_trials(run, twins, top_up=True)


def _twins(run: Run, cells: Sequence[Cell]) -> Iterator[Cell]:
    """Yield each cell that should repeat one of its seeds, with that seed as its mode."""
    ordinary = [cell for cell in cells if cell.scenario.is_checked and not cell.setup.mode]
    for comparable in grouped(ordinary, lambda cell: (cell.setup.work, cell.driver)).values():
        trials_by_cell = _trials_with_data(run, comparable)
        if _can_all_be_compared(list(trials_by_cell.values())):
            continue
        for cell, trials in trials_by_cell.items():
            if own_work.steady_keys(trials) is None:
                yield replace(cell, mode=replace(cell.mode, seed=trials[0].seed))


def _trials_with_data(run: Run, cells: Sequence[Cell]) -> dict[Cell, list[Trial]]:
    """Return the trials that have checksums of their data, for each cell that has any."""
    by_cell = {}
    for cell in cells:
        trials = run.recorder.result(cell.setup).trials
        with_data = [trial for trial in trials if own_work.digests_of(trial)]
        if with_data:
            by_cell[cell] = with_data
    return by_cell


def _can_all_be_compared(of_each_stack: Sequence[list[Trial]]) -> bool:
    """Return whether each stack's trials tell if its data differ from the first stack's."""
    return all(
        own_work.differing_keys(of_each_stack[0], trials) is not None for trials in of_each_stack
    )
