"""The reported setups as rows that matrix.yaml accepts."""

import re
from dataclasses import dataclass
from typing import NamedTuple

from rlmatrix.investigate.triage.setups import Named, Reported
from rlmatrix.matrix.axes import Included
from rlmatrix.model.stack import CORE_AXES, Stack
from rlmatrix.model.versions import natural_key
from rlmatrix.plan import catalog


@dataclass(frozen=True)
class Rows:
    """Lines to paste into matrix.yaml."""

    lines: list[str]
    left_out: list[str]  # what the text names and no row has, with why


class _Row(NamedTuple):
    line: str | None  # None if no row can be had
    left_out: str | None = None


def rows_for(reported: Reported) -> Rows:
    """Return a row for each reported stack and driver.

    What the text does not say is left to the matrix's defaults.
    """
    rows = [_nearest_row(releases_in(stack)) for stack in reported.stacks]
    stack_lines = dict.fromkeys(row.line for row in rows if row.line)
    left_out = dict.fromkeys(row.left_out for row in rows if row.left_out)
    lines = []
    if stack_lines:
        lines += ["include:", *stack_lines]
    if reported.drivers:
        lines.append("drivers:")
        lines += [_as_list_item({"driver": driver}) for driver in reported.drivers]
    return Rows(lines, list(left_out))


def releases_in(named: Named) -> dict[str, str]:
    """Return the axes for which a reported stack has a released version."""
    releases = {}
    for axis in CORE_AXES:
        version = named[axis]
        if version and not is_nightly(version):
            releases[axis] = version
    return releases


def is_nightly(version: str | None) -> bool:
    """Whether it is a nightly of TorchRL or tensordict, which are numbered by the date."""
    return bool(re.match(r"20\d\d\.", version or ""))


def _nearest_row(releases: dict[str, str]) -> _Row:
    """Return the row that is as near to these releases as can run."""
    given = {axis: version.partition("+")[0] for axis, version in releases.items()}
    if "torch" not in given:
        return _Row(None)
    torch = given["torch"]
    oldest = _oldest_usable_torch()
    if natural_key(torch) < natural_key(oldest):
        return _Row(None, f"No row has torch {torch}: TorchRL needs {oldest} or newer.")
    obstacle = _obstacle(given, force=True)
    if not obstacle:
        return _Row(_line_for(given))
    for dropped in (["python"], ["cuda"], ["python", "cuda"]):
        row = {axis: version for axis, version in given.items() if axis not in dropped}
        if not _obstacle(row, force=True):
            without = " and ".join(f"{axis} {given[axis]}" for axis in dropped)
            return _Row(_line_for(row), f"A row leaves out {without}: {obstacle}.")
    return _Row(None, f"No row has torch {torch}: {obstacle}.")


def _oldest_usable_torch() -> str:
    floors = [catalog.series("torchrl", release).torch for release in catalog.releases("torchrl")]
    return min(filter(None, floors), key=natural_key)


def _line_for(row: dict[str, str]) -> str:
    """Return a stack's line, with `force` if it cannot be had without."""
    if _obstacle(row, force=False):
        row = {**row, "force": "true"}
    return _as_list_item(row)


def _as_list_item(row: dict[str, str]) -> str:
    fields = ", ".join(f"{key}: {value}" for key, value in row.items())
    return "  - {" + fields + "}"


def _obstacle(row: dict[str, str], *, force: bool) -> str | None:
    """Return why matrix.yaml would give no stack for this row, or None if it would give one."""
    try:
        entry = Included.model_validate(row)
    except ValueError:
        return "matrix.yaml does not take such a version"
    first = Stack.of(entry.torch[0], entry.cuda[0], entry.torchrl[0], None, entry.python[0])
    return catalog.why_impossible(catalog.narrow(first).forced(force=force))
