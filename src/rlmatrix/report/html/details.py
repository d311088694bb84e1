"""What opens under a cell of the heat map: its evidence, and the lines of its plots."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

from rlmatrix.model.evidence import Evidence
from rlmatrix.model.trial import Finding, Trial
from rlmatrix.results import store
from rlmatrix.results.cells import CellResult
from rlmatrix.system import files

_OUTPUT_SHOWN, _MOST_EXAMPLES = 6000, 30
Points = list[tuple[float, float]]


@dataclass(frozen=True)
class Plot:
    title: str
    x_unit: str
    y_unit: str
    lines: dict[str, Points]
    y_max: float

    @property
    def x_max(self) -> float:
        return max(x for points in self.lines.values() for x, _ in points) or 1

    def path(self, name: str, width: int, height: int) -> str:
        x_scale, y_scale = width / self.x_max, height / self.y_max
        return " ".join(
            f"{x * x_scale:.1f},{height - y * y_scale:.1f}" for x, y in self.lines[name]
        )


def outcomes(cell: CellResult) -> list[str]:
    return [*dict.fromkeys([*cell.outcomes, *(each.outcome for each in cell.failures)])]


def heat(cell: CellResult) -> str:
    if not cell.trials:
        return "none"
    unexpected = cell.failed_with({each.outcome for each in cell.unexpected})
    if not unexpected:
        return "expected" if cell.failed else "ok"
    return f"bad{1 + 2 * unexpected // len(cell.trials)}"


@dataclass(frozen=True)
class Example:
    title: str
    trial: Trial
    lines: tuple[str, ...]
    finding: Finding | None = None

    def evidence(self, folders: Sequence[Path]) -> Evidence | None:
        name = (self.finding and self.finding.evidence) or self.trial.id
        for folder in folders:
            if evidence := store.evidence_of(folder, name):
                if len(evidence.output) > _OUTPUT_SHOWN:
                    evidence.output = f"[...]\n{evidence.output[-_OUTPUT_SHOWN:]}"
                return evidence
        return None


def examples(cell: CellResult) -> list[Example]:
    """One trial of each distinct failure, or else the latest that was started."""
    started = cell.started[-1:]
    failing = [
        Example(f.signature, f.example, f.lines, f.finding) for f in cell.failures[:_MOST_EXAMPLES]
    ]
    return failing or [Example(each.outcome, each, each.lines) for each in started]


def artifacts(cell: CellResult, folders: Sequence[Path]) -> Iterator[tuple[Trial, dict[str, str]]]:
    """Each file's name, with a link that holds from the folder where `report` ran."""
    for trial in cell.started:
        for home in (store.evidence_path(each, trial.id, ".artifacts") for each in folders):
            if home.is_dir():
                found = files.files_under(home)
                yield trial, {str(path.relative_to(home)): _link_to(path) for path in found}


def _link_to(path: Path) -> str:
    return quote(os.fsencode(os.path.relpath(path)))


def survival(cell: CellResult) -> Plot | None:
    """Kaplan-Meier: a trial that passed tells nothing about the steps after its last."""
    ends = sorted((trial.step or 0, not trial.failed) for trial in cell.trials)
    if not ends or not ends[-1][0]:
        return None
    alive = 100.0
    points: Points = [(0, alive)]
    for ended_before, (step, passed) in enumerate(ends):
        if not passed:
            points += [(step, alive), (step, alive := alive * (1 - 1 / (len(ends) - ended_before)))]
    return Plot(
        "Survival by step", "steps", "%", {"no failure yet": [*points, (ends[-1][0], alive)]}, 100
    )


def memory(evidence: Evidence) -> Plot | None:
    lines = {
        name: points
        for column, name in enumerate(("host", "/dev/shm", "GPU"), start=1)
        if (
            points := [
                (row[0] or 0, used / 2**20)
                for row in evidence.memory_over_time
                if (used := row[column]) is not None
            ]
        )
    }
    if len(evidence.memory_over_time) < 2:
        return None
    return Plot(
        "Memory over time",
        "s",
        "MiB",
        lines,
        max(1, *(y for each in lines.values() for _, y in each)),
    )
