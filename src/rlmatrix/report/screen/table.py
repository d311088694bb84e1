"""The table: a row for each stack on a driver, and where drivers differ."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass

from rlmatrix.model.bug import Bug
from rlmatrix.model.stack import Stack, axes_of
from rlmatrix.report import labels
from rlmatrix.report.document import Link, Table, Text
from rlmatrix.report.screen import marks
from rlmatrix.report.screen.marks import Mark
from rlmatrix.results.cells import CellResult, grouped

AddressOf = Callable[[Bug], str]  # gives the address of a bug's details
_MAY_SHARE_A_ROW = ("python", "cuda")


@dataclass(frozen=True)
class _Row:
    versions: Mapping[str, str]  # by axis
    marks: tuple[Mark, ...]


@dataclass(frozen=True)
class DriverTable:
    """The marks of each stack that has a verdict on one driver."""

    name: str
    cells: Sequence[CellResult]
    columns: Sequence[str]
    stacks: Mapping[Stack, tuple[Mark, ...]]

    @property
    def fault(self) -> str | None:
        """How its CUDA IPC is broken, if it is a simulated driver that is built to fail."""
        for cell in self.cells:
            ipc: str = cell.setup.settings.get("ipc", "working")
            if ipc != "working":
                return ipc
        return None

    def mark(self, stack: Stack, column: str) -> Mark:
        """Return a stack's mark in a column, which is "not run" if the table lacks either."""
        if stack not in self.stacks or column not in self.columns:
            return Mark(marks.NOT_RUN)
        return self.stacks[stack][self.columns.index(column)]

    def as_block(self, address_of: AddressOf) -> Table:
        """Return the table, in which equal rows that differ only in Python or CUDA are one."""
        axes = _axes_to_show(list(self.stacks))
        rows = []
        for stack, stack_marks in self.stacks.items():
            versions = dict(zip(axes, labels.stack_columns(stack, axes), strict=True))
            rows.append(_Row(versions, stack_marks))
        for axis in _MAY_SHARE_A_ROW:
            rows = _merge(rows, axis)
        titles = list(self.columns)
        if any(cell.cases for cell in self.cells):
            titles[-1] = "other bugs"
        body = [[*row.versions.values(), *_texts(row.marks, address_of)] for row in rows]
        return Table([*labels.headers(axes), *titles], body)


def build_tables(cells: Sequence[CellResult]) -> list[DriverTable]:
    """Return the table of each driver that has a verdict."""
    tables = []
    for name, driver_cells in grouped(cells, lambda cell: labels.driver(cell.setup)).items():
        columns = marks.columns_for(driver_cells)
        by_stack = grouped(driver_cells, lambda cell: cell.setup.stack.forced(force=False))
        ran = [stack for stack in by_stack if any(cell.trials for cell in by_stack[stack])]
        ran.sort(key=_torchrl_first)
        stacks = {stack: marks.marks_of(by_stack[stack], columns) for stack in ran}
        if stacks:
            tables.append(DriverTable(name, driver_cells, list(columns), stacks))
    return tables


def _torchrl_first(stack: Stack) -> tuple[object, ...]:
    """Return a key that sorts by torch and CUDA only after every other axis."""
    return stack.with_(torch="", cuda="").sort_key(), stack.sort_key()


def _axes_to_show(stacks: Sequence[Stack]) -> list[str]:
    """Return the axes that get a column: tensordict only where torchrl does not tell it."""
    axes = axes_of(stacks)
    is_usual = all(stack.has_usual_tensordict for stack in stacks)
    tells_no_rows_apart = len({stack.with_(tensordict=None) for stack in stacks}) == len(stacks)
    if is_usual and tells_no_rows_apart:
        axes.remove("tensordict")
    return axes


def _merge(rows: Sequence[_Row], axis: str) -> list[_Row]:
    """Join the rows that differ in nothing but this axis."""

    def all_but_the_axis(row: _Row) -> Hashable:
        versions = tuple(version for name, version in row.versions.items() if name != axis)
        return versions, row.marks

    merged = []
    for group in grouped(rows, all_but_the_axis).values():
        versions = dict(group[0].versions)
        versions[axis] = ", ".join(row.versions[axis] for row in group)
        merged.append(_Row(versions, group[0].marks))
    return merged


def _texts(row: Sequence[Mark], address_of: AddressOf) -> list[Text]:
    """Return the text of each mark, as a link where it names a bug."""
    return [Link(mark.text, address_of(mark.bug)) if mark.bug else mark.text for mark in row]


def differences(drivers: Sequence[DriverTable], address_of: AddressOf) -> Table:
    """Return a row for each stack and column in which two drivers have different failures."""
    stacks = dict.fromkeys(stack for driver in drivers for stack in driver.stacks)
    columns = dict.fromkeys(column for driver in drivers for column in driver.columns)
    rows: list[list[Text]] = []
    for stack in stacks:
        for column in columns:
            row = [driver.mark(stack, column) for driver in drivers]
            decided = [mark for mark in row if mark.failures or mark.text == marks.PASSED]
            if len({mark.failures for mark in decided}) > 1:
                rows.append([str(stack), column, *_texts(row, address_of)])
    return Table(["stack", "column", *(driver.name for driver in drivers)], rows)
