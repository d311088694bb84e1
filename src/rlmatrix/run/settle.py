"""Adds trials to the cells that may have regressed, until the comparison can tell."""

from collections.abc import Callable, Sequence

from rlmatrix.model.setup import CellKey
from rlmatrix.model.text import plural
from rlmatrix.results.cells import CellResult
from rlmatrix.results.changes import compare
from rlmatrix.system import progress

Goals = dict[CellKey, int]


def settle(
    baseline: Sequence[CellResult],
    current: Callable[[], list[CellResult]],
    top_up: Callable[[Goals], None],
) -> None:
    """Compare and add trials in turn, until no cell asks for more.

    `current` returns the cells as they are now, and `top_up` brings cells up to so many trials.
    """
    asked: Goals = {}
    while True:
        wanted: Goals = {}
        for change in compare(baseline, current()):
            if change.next_look:
                cell = change.setup.cell  # which several tests may share
                wanted[cell] = max(change.next_look, wanted.get(cell, 0))
        # A cell that did not get what it last asked for will not get it now.
        goals = {key: count for key, count in wanted.items() if count > asked.get(key, 0)}
        if not goals:
            return
        progress.say(f"adding trials to {plural(len(goals), 'suspect cell')}")
        asked.update(goals)
        top_up(goals)
