"""What the first screen's table says of each stack on each driver, and which axes matter to it."""

import bisect
import functools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from rlmatrix.matrix.builtins import BUILTINS
from rlmatrix.matrix.model import family_of
from rlmatrix.model.stack import Stack, axes_of
from rlmatrix.model.verdict import FAILURES
from rlmatrix.report import labels
from rlmatrix.results.cells import CellResult, grouped

PASSED, FAILED, _NEEDS_GPU, _HIDDEN = "✓", "✗", "-", "?"
MEANINGS = {_NEEDS_GPU: "needs a real GPU", _HIDDEN: "another failure came first"}
_NAMED = {"segfault": {"segfault"}, "OOM": {"gpu-oom", "host-oom"}, "child CUDA": {"child-cuda"}}
COLUMNS = {**_NAMED, "other": {*FAILURES}.difference(*_NAMED.values())}
_BANDS = (0.1, 0.5, 1)  # rates in different ones share no row
_ALWAYS_SHOWN = ("torchrl", "torch")
_Failure = tuple[str, str, str, int]  # its scenario, outcome, signature, and the band of its rate


@dataclass(frozen=True)
class Mark:
    sign: str
    failures: frozenset[_Failure] = frozenset()


@dataclass(eq=False)
class Place:
    """A stack on a driver. It shares its marks with those that the table cannot tell it from."""

    site: str
    stack: Stack
    cells: list[CellResult]
    marks: tuple[Mark, ...] = ()

    @property
    def is_simulated(self) -> bool:
        return self.cells[0].setup.simulated

    @property
    def signs(self) -> tuple[str, ...]:
        return tuple(mark.sign for mark in self.marks)

    @functools.cached_property
    def behaviour(self) -> dict[str, frozenset[_Failure]]:
        """In each scenario that has a verdict here."""
        return {labels.scenario(c.setup): frozenset(_failures(c)) for c in self.cells if c.trials}


def marked(cells: Sequence[CellResult]) -> tuple[list[Place], list[str]]:
    """With the axes that need a column."""
    by_place = grouped(cells, lambda cell: (labels.site(cell.setup), cell.setup.stack.identity))
    places = [Place(site, here[0].setup.stack, here) for (site, _), here in by_place.items()]
    places = [each for each in places if each.behaviour]
    axes, showing = _telling_axes(places), {column: _showing(cells, column) for column in COLUMNS}
    for alike in by_axes(places, axes):
        here = [cell for place in alike for cell in place.cells]
        marks = tuple(_mark(here, column, showing[column]) for column in COLUMNS)
        for place in alike:
            place.marks = marks
    return places, axes


def by_axes(places: Iterable[Place], axes: Sequence[str]) -> Iterable[list[Place]]:
    return grouped(places, lambda p: (p.site, *map(p.stack.get, axes))).values()


def disagree(places: Iterable[Place]) -> bool:
    """In a scenario that more than one of them ran."""
    seen = {each for place in places for each in place.behaviour.items()}
    return len(seen) > len(dict(seen))


def _telling_axes(places: list[Place]) -> list[str]:
    """Without each that the others can do without: no two stacks would then look the same and
    yet fail differently."""
    others = [each for each in axes_of(p.stack for p in places) if each not in _ALWAYS_SHOWN]
    axes = [*_ALWAYS_SHOWN, *others]
    for axis in sorted(others, key=lambda each: each != "tensordict"):
        fewer = [each for each in axes if each != axis]
        if not any(map(disagree, by_axes(places, fewer))):
            axes = fewer
    return axes


def _showing(cells: Sequence[CellResult], column: str) -> set[str]:
    """The scenarios with such a failure. A stack that was spared one would look healthier."""
    return {
        cell.setup.work
        for cell in cells
        if any(each.outcome in COLUMNS[column] for each in cell.unexpected)
        and not cell.setup.is_narrowed
    }


def _mark(cells: list[CellResult], column: str, showing: set[str]) -> Mark:
    failures = (each for cell in cells for each in _failures(cell) if each[1] in COLUMNS[column])
    if found := frozenset(failures):
        return Mark(FAILED, found)
    if column == "segfault" and cells[0].setup.simulated:
        return Mark(_NEEDS_GPU)
    looking = [c for c in cells if c.setup.work in showing or _looks_for(c, column)]
    ran = {cell.setup.work for cell in looking if cell.trials}
    is_whole = ran >= showing and all(cell.trials for cell in looking)
    had_the_chance = any(trial.met_every_check for cell in looking for trial in cell.trials)
    if ran and not had_the_chance and column != "other":
        return Mark(_HIDDEN)
    return Mark("not run" if not ran else PASSED if is_whole else "partly run")


def _failures(cell: CellResult) -> Iterator[_Failure]:
    for each in cell.unexpected:
        band = 0 if cell.cases else bisect.bisect(_BANDS, len(each.trials) / len(cell.trials))
        yield labels.scenario(cell.setup), each.outcome, each.signature, band


def _looks_for(cell: CellResult, column: str) -> bool:
    """A pass of cpu-fanout says nothing of CUDA in children. A user's own may show anything."""
    if column == "other":
        return True
    builtin = BUILTINS.get(cell.setup.uses or family_of(cell.setup.scenario))
    wanted = COLUMNS[column]
    return cell.setup.expect not in wanted and (not builtin or bool(wanted & {*builtin.looks_for}))
