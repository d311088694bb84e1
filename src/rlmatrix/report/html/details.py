"""What opens under a cell of the heat map: its evidence, and the lines of its plots."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

from rlmatrix.model.evidence import Evidence
from rlmatrix.model.trial import Finding, Trial
from rlmatrix.results import store
from rlmatrix.results.cells import CellResult
from rlmatrix.system import files

_OUTPUT_SHOWN = 6000  # characters, from its end
_MOST_EXAMPLES = 30
_KINDS_OF_MEMORY = ("host", "/dev/shm", "GPU")  # in the order of `Evidence.memory_over_time`
Points = list[tuple[float, float]]


@dataclass(frozen=True)
class Plot:
    """A line chart whose axes start at zero."""

    title: str
    x_unit: str
    y_unit: str
    lines: dict[str, Points]
    y_max: float

    @property
    def x_max(self) -> float:
        return max(x for points in self.lines.values() for x, _ in points) or 1

    def path(self, name: str, width: int, height: int) -> str:
        """Return one line as the `points` of an SVG polyline, scaled to this size."""
        x_scale = width / self.x_max
        y_scale = height / self.y_max
        return " ".join(
            f"{x * x_scale:.1f},{height - y * y_scale:.1f}" for x, y in self.lines[name]
        )


def outcomes(cell: CellResult) -> list[str]:
    """Return the outcomes of a cell's trials, and of the later failures within them."""
    of_failures = [failure.outcome for failure in cell.failures]
    return list(dict.fromkeys([*cell.outcomes, *of_failures]))


def heat(cell: CellResult) -> str:
    """Return the CSS class that colours a cell."""
    if not cell.trials:
        return "none"
    unexpected = cell.failed_with({failure.outcome for failure in cell.unexpected})
    if not unexpected:
        return "expected" if cell.failed else "ok"
    if unexpected == len(cell.trials):
        return "bad3"
    return "bad2" if 2 * unexpected >= len(cell.trials) else "bad1"


@dataclass(frozen=True)
class Example:
    """A trial that is shown with its evidence."""

    title: str
    trial: Trial
    lines: tuple[str, ...]
    finding: Finding | None = None

    def evidence(self, folders: Sequence[Path]) -> Evidence | None:
        """Read its evidence from the first folder that has it, with long output cut short."""
        name = self.trial.id
        if self.finding and self.finding.evidence:
            name = self.finding.evidence
        for folder in folders:
            if evidence := store.evidence_of(folder, name):
                if len(evidence.output) > _OUTPUT_SHOWN:
                    evidence.output = f"[...]\n{evidence.output[-_OUTPUT_SHOWN:]}"
                return evidence
        return None


def examples(cell: CellResult) -> list[Example]:
    """Return one trial of each distinct failure, or else the latest that was started."""
    if cell.failures:
        return [
            Example(failure.signature, failure.example, failure.lines, failure.finding)
            for failure in cell.failures[:_MOST_EXAMPLES]
        ]
    if cell.started:
        latest = cell.started[-1]
        return [Example(latest.outcome, latest, latest.lines)]
    return []


def artifacts(cell: CellResult, folders: Sequence[Path]) -> Iterator[tuple[Trial, dict[str, str]]]:
    """Yield each trial that left artifacts, with a link to each file by its name."""
    for trial in cell.started:
        for folder in folders:
            root = store.evidence_path(folder, trial.id, ".artifacts")
            if root.is_dir():
                paths = files.files_under(root)
                yield trial, {str(path.relative_to(root)): _link_to(path) for path in paths}


def _link_to(path: Path) -> str:
    """Return a link that holds from the folder where `report` ran."""
    return quote(os.fsencode(os.path.relpath(path)))


class _End(NamedTuple):
    """How a trial ended. At one step, failures sort before passes."""

    step: int
    has_passed: bool


def survival(cell: CellResult) -> Plot | None:
    """Plot the share of trials without a failure by step, if any trial counted steps.

    It is the Kaplan-Meier estimate: a trial that passed tells nothing of the steps after its last.
    """
    ends = sorted(_End(trial.step or 0, has_passed=not trial.failed) for trial in cell.trials)
    if not ends or not ends[-1].step:
        return None
    percent_alive = 100.0
    points: Points = [(0, percent_alive)]
    for ended_before, end in enumerate(ends):
        if not end.has_passed:
            still_running = len(ends) - ended_before
            points.append((end.step, percent_alive))
            percent_alive *= 1 - 1 / still_running
            points.append((end.step, percent_alive))
    points.append((ends[-1].step, percent_alive))
    return Plot("Survival by step", "steps", "%", {"no failure yet": points}, y_max=100)


def memory(evidence: Evidence) -> Plot | None:
    """Plot each kind of memory that a trial measured, if it has two samples or more."""
    if len(evidence.memory_over_time) < 2:
        return None
    lines = {}
    for column, name in enumerate(_KINDS_OF_MEMORY, start=1):
        points: Points = []
        for sample in evidence.memory_over_time:
            seconds = sample[0] or 0
            used = sample[column]
            if used is not None:
                points.append((seconds, used / 2**20))
        if points:
            lines[name] = points
    heights = [mebibytes for points in lines.values() for _, mebibytes in points]
    return Plot("Memory over time", "s", "MiB", lines, y_max=max([1, *heights]))
