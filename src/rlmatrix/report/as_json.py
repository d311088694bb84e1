"""The report for programs. Keys are only ever added."""

import json
from collections.abc import Sequence
from typing import Any

from rlmatrix.report import labels
from rlmatrix.results import rates
from rlmatrix.results.cells import CellResult
from rlmatrix.results.store import FORMAT

_FROM_SETUP = (
    *("driver", "simulated", "scenario", "gpu", "platform", "engine"),
    *("driver_version", "row", "mode", "expect", "settings", "lock", "code"),
    *("python_build", "base", "script"),
)


def render(cells: Sequence[CellResult], unread: Sequence[str] = ()) -> str:
    lines = ",\n".join(json.dumps(describe(cell)) for cell in cells)
    return f'{{"format": {FORMAT}, "unread": {json.dumps(unread)}, "cells": [\n{lines}\n]}}\n'


def _bounds(failures: int, cell: CellResult) -> list[float] | None:
    if cell.cases or not (trials := len(cell.trials)):  # cases are chosen, and so give no rate
        return None
    return [round(bound(failures, trials), 6) for bound in (rates.lower_bound, rates.upper_bound)]


def describe(cell: CellResult) -> dict[str, Any]:
    count, tests = len(cell.trials), cell.tests
    most_contexts = max(cell.trials, key=lambda trial: trial.cuda_contexts or 0, default=None)
    return {
        "stack": cell.setup.stack.as_json(),
        **{name: getattr(cell.setup, name) for name in _FROM_SETUP},
        "trials": count,
        "outcomes": dict(cell.outcomes),
        "signatures": [failure.signature for failure in cell.failures],
        "cuda_contexts": cell.cuda_contexts,
        "context_calls": most_contexts.context_calls if most_contexts else [],
        "bounds": _bounds(cell.failed, cell),
        **({"cases": len(cell.cases)} if cell.cases else {}),
        **({"tests": {k: dict(v.outcomes) for k, v in tests.items()}} if tests else {}),
        "failures": [
            {
                "outcome": failure.outcome,
                "signature": failure.signature,
                "count": len(failure.trials),
                "bounds": _bounds(len(failure.trials), cell),
                "steps": failure.steps,
                "lines": failure.lines,
                "trial": failure.example.id,
                "seed": failure.example.seed,
                **({"test": failure.test} if failure.test else {}),
                **({"case": f.case, "script": f.script} if (f := failure.finding) else {}),
            }
            for failure in cell.failures
        ],
        "reasons": cell.reasons,
        "notes": labels.notes(cell),
        "suspect_card": cell.suspect_card,
        "stale_trials": cell.stale_trials,
    }
