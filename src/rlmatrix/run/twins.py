"""Repeats one seed of a user's program, where that can tell a stack's effect from chance."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from rlmatrix.results import own_work
from rlmatrix.results.cells import grouped
from rlmatrix.run.cell import Cell
from rlmatrix.run.context import Run
from rlmatrix.run.trials import run_trials
from rlmatrix.system import progress


def repeat_where_data_differs(run: Run, cells: Sequence[Cell]) -> None:
    twins = dict.fromkeys(_twins(run, cells), 1)
    if twins and not run.is_late():
        progress.say("the stacks gave different data; repeating a seed to see if chance does that")
        run_trials(run, twins, top_up=True)


def _twins(run: Run, cells: Sequence[Cell]) -> Iterator[Cell]:
    ordinary = (cell for cell in cells if cell.scenario.is_checked and not cell.setup.mode)
    for alike in grouped(ordinary, lambda cell: (cell.setup.work, cell.driver)).values():
        trials = {cell: run.recorder.result(cell.setup).trials for cell in alike}
        seen = {cell: own for cell, own in trials.items() if any(map(own_work.digests_of, own))}
        first = next(iter(seen.values()), [])
        if all(own_work.differing_keys(first, own) is not None for own in seen.values()):
            continue
        for cell, own in seen.items():
            if own_work.steady_keys(own) is None:
                seed = next(trial.seed for trial in own if own_work.digests_of(trial))
                yield replace(cell, mode=replace(cell.mode, seed=seed))
