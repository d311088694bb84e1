"""Chooses the GPU jobs for a change, for the workflow in .github/workflows/gpu.yml.

Usage: python -m rlmatrix.github.jobs OLD_MATRIX NEW_MATRIX < CHANGED_FILES
"""

import json
import sys
from collections.abc import Sequence
from pathlib import Path

from rlmatrix.matrix.load import load
from rlmatrix.matrix.model import DriverRow, Matrix
from rlmatrix.model.errors import BadInput

_DEFAULT_RUNNER = "gpu"


def jobs(old: Matrix, new: Matrix, changed: Sequence[str]) -> list[dict[str, str]]:
    """Return each job's runner and the driver rows that it runs. No rows mean the whole matrix."""
    real_rows = [row for row in new.drivers if not row.simulated]
    if _changes_only_rows(old, new, changed):
        added = [row for row in real_rows if row not in old.drivers]
        return [{"runner": _runner_of(row), "driver": row.label} for row in added]

    runners = list(dict.fromkeys(_runner_of(row) for row in real_rows)) or [_DEFAULT_RUNNER]
    # Without names, every runner would run every remote row.
    named_rows = real_rows if any(row.host for row in real_rows) else []
    chosen = []
    for runner in runners:
        labels = [row.label for row in named_rows if _runner_of(row) == runner]
        chosen.append({"runner": runner, "driver": ",".join(labels)})
    return chosen


def _changes_only_rows(old: Matrix, new: Matrix, changed: Sequence[str]) -> bool:
    """Return whether the driver rows have changed, and nothing else but results and locks."""
    outputs = ("results/", f"{new.locks}/")
    if not all(path == "matrix.yaml" or path.startswith(outputs) for path in changed):
        return False
    with_new_rows = old.model_copy(update={"drivers": new.drivers})
    return old != new and with_new_rows == new


def _runner_of(row: DriverRow) -> str:
    return row.runner or _DEFAULT_RUNNER


if __name__ == "__main__":
    try:
        before, after = (load(Path(argument)).matrix for argument in sys.argv[1:])
    except BadInput as error:
        sys.exit(str(error))
    print(json.dumps(jobs(before, after, sys.stdin.read().splitlines())))
