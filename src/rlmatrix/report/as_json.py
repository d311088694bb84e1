"""The report for programs. Keys are only ever added."""

import json
from collections.abc import Sequence
from typing import Any

from rlmatrix.plan import bugs
from rlmatrix.report import labels
from rlmatrix.report.screen.places import COLUMNS
from rlmatrix.results import rates
from rlmatrix.results.bugs import stacks_by_presence
from rlmatrix.results.cells import CellResult, Failure
from rlmatrix.results.store import FORMAT

_FROM_BUG = ("id", "title", "outcome", "signatures", "cause", "way_round", "upstream")
_FROM_SETUP = (
    *("driver", "simulated", "scenario", "gpu", "platform", "engine"),
    *("driver_version", "row", "mode", "expect", "settings", "lock", "code"),
    *("python_build", "base", "script"),
)


def render(cells: Sequence[CellResult], unread: Sequence[str] = ()) -> str:
    lines = ",\n".join(json.dumps(describe(cell)) for cell in cells)
    known = json.dumps(_bugs_in([cell for cell in cells if cell.cases]))
    opening = f'"format": {FORMAT}, "unread": {json.dumps(unread)}, "bugs": {known}'
    return f'{{{opening}, "cells": [\n{lines}\n]}}\n'


def _bugs_in(searches: Sequence[CellResult]) -> list[dict[str, Any]]:
    described = []
    for bug in bugs.known() if searches else ():
        stacks = stacks_by_presence(searches, bug)
        described.append(
            {
                **{name: getattr(bug, name) for name in _FROM_BUG},
                "column": next(name for name, kinds in COLUMNS.items() if bug.outcome in kinds),
                **{kind.value: [stack.as_json() for stack in on] for kind, on in stacks.items()},
            }
        )
    return described


def _bug_of(failure: Failure) -> str | None:
    bug = bugs.with_signature(failure.signature) if failure.finding else None
    return bug.id if bug else None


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
        **({"cases": cell.case_count} if cell.cases else {}),
        **({"tests": {k: dict(v.outcomes) for k, v in tests.items()}} if tests else {}),
        "failures": [
            {
                "outcome": failure.outcome,
                "signature": failure.signature,
                "bug": _bug_of(failure),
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
