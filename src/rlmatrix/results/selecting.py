"""Applies `--only` to results."""

from collections.abc import Sequence

from rlmatrix.model.setup import Setup
from rlmatrix.model.versions import prefixes
from rlmatrix.plan.filters import Filters
from rlmatrix.plan.selection import parse_only
from rlmatrix.results.cells import CellResult


def selected(cells: Sequence[CellResult], only: Sequence[str]) -> list[CellResult]:
    """Return the cells that match each KEY=VALUE."""
    packages = [name for cell in cells for name in cell.setup.stack.packages]
    wanted = parse_only(only, packages)
    if not wanted:
        return list(cells)
    filters = Filters([wanted])
    return [cell for cell in cells if _matches(cell.setup, filters)]


def _matches(setup: Setup, filters: Filters) -> bool:
    driver_names = [setup.row, setup.driver, *prefixes(setup.driver_version or "")]
    if not setup.simulated:
        driver_names.append("real")
    by_stack = filters.of_stack(setup.asked_as or setup.stack, setup.stack)
    by_driver = filters.of_names("driver", driver_names)
    by_scenario = filters.of_scenario(setup.scenario)
    return bool(by_stack & by_driver & by_scenario)
