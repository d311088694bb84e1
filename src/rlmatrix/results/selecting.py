"""Applies `--only` to results."""

from collections.abc import Sequence

from rlmatrix.model.setup import Setup
from rlmatrix.model.versions import prefixes
from rlmatrix.plan.filters import Filters
from rlmatrix.plan.selection import parse_only
from rlmatrix.results.cells import CellResult


def selected(cells: Sequence[CellResult], only: Sequence[str]) -> list[CellResult]:
    """Return the cells that match each KEY=VALUE."""
    wanted = parse_only(only, [name for cell in cells for name in cell.setup.stack.packages])
    if not wanted:
        return [*cells]
    filters = Filters([wanted])
    return [cell for cell in cells if _matches(cell.setup, filters)]


def _matches(setup: Setup, wanted: Filters) -> bool:
    driver = [setup.row, setup.driver, *prefixes(setup.driver_version or "")]
    if not setup.simulated:
        driver.append("real")
    stack = wanted.of_stack(setup.asked_as or setup.stack, setup.stack)
    return bool(stack & wanted.of_names("driver", driver) & wanted.of_scenario(setup.scenario))
