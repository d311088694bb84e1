"""Chooses the GPU jobs for a change, for the workflow in .github/workflows/gpu.yml.

Usage: python -m rlmatrix.github.jobs OLD_MATRIX NEW_MATRIX < CHANGED_FILES
"""

import json
import sys
from collections.abc import Sequence
from pathlib import Path

from rlmatrix.matrix.load import load
from rlmatrix.matrix.model import Matrix
from rlmatrix.model.errors import BadInput

_DEFAULT_RUNNER = "gpu"


def jobs(old: Matrix, new: Matrix, changed: Sequence[str]) -> list[dict[str, str]]:
    """Each job's runner, and the driver rows that it runs, if not the whole matrix."""
    real = [row for row in new.drivers if not row.simulated]
    outputs = ("results/", f"{new.locks}/")
    only_rows = all(path == "matrix.yaml" or path.startswith(outputs) for path in changed)
    if only_rows and old != new and old.model_copy(update={"drivers": new.drivers}) == new:
        added = [row for row in real if row not in old.drivers]
        return [{"runner": row.runner or _DEFAULT_RUNNER, "driver": row.label} for row in added]
    runners = dict.fromkeys(row.runner or _DEFAULT_RUNNER for row in real) or [_DEFAULT_RUNNER]
    # Every runner would otherwise run every remote row.
    named = real if any(row.host for row in real) else []
    return [
        {
            "runner": runner,
            "driver": ",".join(r.label for r in named if (r.runner or _DEFAULT_RUNNER) == runner),
        }
        for runner in runners
    ]


if __name__ == "__main__":
    try:
        before, after = (load(Path(argument)).matrix for argument in sys.argv[1:])
    except BadInput as error:
        sys.exit(str(error))
    print(json.dumps(jobs(before, after, sys.stdin.read().splitlines())))
