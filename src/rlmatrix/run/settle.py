"""Adds trials to the cells that may have regressed, until the comparison can tell."""

from collections.abc import Callable, Sequence

from rlmatrix import progress
from rlmatrix.compare.changes import compare
from rlmatrix.results.cells import Cell
from rlmatrix.text import plural

Goals = dict[tuple[object, ...], int]  # by `Setup.pool`


def settle(
    baseline: Sequence[Cell], current: Callable[[], list[Cell]], top_up: Callable[[Goals], None]
) -> None:
    asked: Goals = {}
    while True:
        wanted = {
            change.setup.pool: change.next_look
            for change in compare(baseline, current())
            if change.next_look
        }
        # A cell that did not get what it last asked for will not get it now.
        goals = {key: count for key, count in wanted.items() if count > asked.get(key, 0)}
        if not goals:
            return
        progress.say(f"adding trials to {plural(len(goals), 'suspect cell')}")
        asked.update(goals)
        top_up(goals)
