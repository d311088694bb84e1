"""For each suite, a table of tests against stacks."""

from collections.abc import Iterator, Sequence

from rlmatrix.model.stack import Stack, axes_of, title_of
from rlmatrix.model.text import plural
from rlmatrix.report import labels
from rlmatrix.report.document import Fold, Table
from rlmatrix.results.cells import CellResult, grouped


def suite_tables(cells: Sequence[CellResult]) -> Iterator[Fold]:
    """Yield a fold for each suite, with the tests that fail or that differ between stacks.

    A test does not differ just because a stack lacks it.
    """
    with_tests = [cell for cell in cells if cell.tests]
    for scenario, suite in grouped(with_tests, lambda cell: labels.scenario(cell.setup)).items():
        names = dict.fromkeys(name for cell in suite for name in cell.tests)
        rows = []
        for name in names:
            parts = [cell.parts.get(name) for cell in suite]
            if _fails_or_differs(parts):
                rows.append([name, *map(_result, parts)])
        if rows:
            title = f"{scenario}: {len(rows)} of {plural(len(names), 'test')} fail or differ"
            yield Fold(title, [Table(["test", *_headers(suite)], rows)])


def _fails_or_differs(parts: Sequence[CellResult | None]) -> bool:
    outcomes = {outcome for part in parts if part for outcome in part.outcomes}
    return len(outcomes) > 1 or not outcomes <= {"pass", "skipped"}


def _result(test: CellResult | None) -> str:
    if not test:
        return "absent"
    if not test.trials:
        return labels.without_hyphens(test.records[-1].outcome)
    return f"✗ {labels.counts(test)}" if test.failed else "✓"


def _headers(cells: Sequence[CellResult]) -> Iterator[str]:
    """Name each cell by what tells it from the others. A simulated one says so."""
    axes = _axes_to_name([cell.setup.stack for cell in cells])
    has_several_drivers = len({labels.driver_and_engine(cell.setup) for cell in cells}) > 1
    for cell in cells:
        parts = [f"{title_of(axis)} {cell.setup.stack.get(axis) or '-'}" for axis in axes]
        if has_several_drivers:
            parts.append(labels.driver_and_engine(cell.setup))
        elif cell.setup.simulated:
            parts.append("simulated")
        yield ", ".join(filter(None, parts))


def _axes_to_name(stacks: Sequence[Stack]) -> list[str]:
    """Return torchrl and the axes that vary, but not tensordict if it only follows torchrl."""
    axes = []
    for axis in axes_of(stacks):
        varies = len({stack.get(axis) for stack in stacks}) > 1
        is_implied = axis == "tensordict" and all(stack.has_usual_tensordict for stack in stacks)
        if axis == "torchrl" or (varies and not is_implied):
            axes.append(axis)
    return axes
