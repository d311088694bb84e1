"""The table: a row for each stack on a driver, and where drivers differ."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from rlmatrix.model.bug import Bug
from rlmatrix.model.stack import Stack, axes_of
from rlmatrix.report import labels
from rlmatrix.report.document import Link, Table, Text
from rlmatrix.report.screen import marks
from rlmatrix.report.screen.marks import Mark
from rlmatrix.results.cells import CellResult, grouped

Home = Callable[[Bug], str | None]  # gives the address of a bug's details
_MAY_SHARE_A_ROW = ("python", "cuda")


@dataclass(frozen=True)
class Row:
    versions: Mapping[str, str]  # by axis
    marks: tuple[Mark, ...]


@dataclass(frozen=True)
class Driver:
    """The marks of each stack that has a verdict on one driver."""

    name: str
    cells: Sequence[CellResult]
    columns: Sequence[str]
    stacks: Mapping[Stack, tuple[Mark, ...]]

    @classmethod
    def each_in(cls, cells: Sequence[CellResult]) -> list["Driver"]:
        drivers = []
        for name, here in grouped(cells, lambda cell: labels.driver(cell.setup)).items():
            columns = marks.columns_for(here)
            by_stack = grouped(here, lambda cell: cell.setup.stack.forced(force=False))
            ran = [stack for stack, own in by_stack.items() if any(cell.trials for cell in own)]
            ran.sort(
                key=lambda stack: (stack.with_(torch="", cuda="").sort_key(), stack.sort_key())
            )
            stacks = {stack: marks.marks_of(by_stack[stack], columns) for stack in ran}
            if stacks:
                drivers.append(cls(name, here, [*columns], stacks))
        return drivers

    @property
    def fault(self) -> str | None:
        """How its CUDA IPC is broken, if it is a simulated driver that is built to fail."""
        modes = (cell.setup.settings.get("ipc", "working") for cell in self.cells)
        return next((mode for mode in modes if mode != "working"), None)

    def mark(self, stack: Stack, column: str) -> Mark:
        if stack not in self.stacks or column not in self.columns:
            return Mark(marks.NOT_RUN)
        return self.stacks[stack][self.columns.index(column)]

    def table(self, home: Home) -> Table:
        axes = _axes_to_show([*self.stacks])
        rows = [
            Row(dict(zip(axes, labels.stack_columns(stack, axes), strict=True)), own)
            for stack, own in self.stacks.items()
        ]
        for axis in _MAY_SHARE_A_ROW:
            rows = _merged(rows, axis)
        titles = [*self.columns]
        if any(cell.cases for cell in self.cells):
            titles[-1] = "other bugs"
        body = [[*row.versions.values(), *(_text(m, home) for m in row.marks)] for row in rows]
        return Table([*labels.headers(axes), *titles], body)


def _axes_to_show(stacks: Sequence[Stack]) -> list[str]:
    """tensordict has a column only where torchrl's version does not tell it."""
    is_usual = all(stack.has_usual_tensordict for stack in stacks)
    follows = len({stack.with_(tensordict=None) for stack in stacks}) == len(stacks)
    return [axis for axis in axes_of(stacks) if axis != "tensordict" or not (is_usual and follows)]


def _merged(rows: Sequence[Row], axis: str) -> list[Row]:
    """Join the rows that differ in nothing but this axis."""
    alike = grouped(rows, lambda row: (*{**row.versions, axis: ""}.values(), row.marks))
    return [
        Row({**same[0].versions, axis: ", ".join(r.versions[axis] for r in same)}, same[0].marks)
        for same in alike.values()
    ]


def _text(mark: Mark, home: Home) -> Text:
    address = home(mark.bug) if mark.bug else None
    return Link(mark.text, address) if address else mark.text


def differences(drivers: Sequence[Driver], home: Home) -> Table:
    """Return a row for each stack and column in which two drivers have different failures."""
    rows: list[list[Text]] = []
    for stack in dict.fromkeys(stack for driver in drivers for stack in driver.stacks):
        for column in dict.fromkeys(column for driver in drivers for column in driver.columns):
            found = [driver.mark(stack, column) for driver in drivers]
            answers = {m.failures for m in found if m.failures or m.text == marks.PASSED}
            if len(answers) > 1:
                rows.append([str(stack), column, *(_text(mark, home) for mark in found)])
    return Table(["stack", "column", *(driver.name for driver in drivers)], rows)
