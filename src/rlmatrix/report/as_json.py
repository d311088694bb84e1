"""The report for programs. Keys are only ever added."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from rlmatrix.plan import bugs
from rlmatrix.report import labels
from rlmatrix.results import own_work, rates
from rlmatrix.results.bugs import bug_of, stacks_by_presence
from rlmatrix.results.cells import CellResult, Failure
from rlmatrix.results.store import FORMAT

_FROM_BUG = (
    "id",
    "title",
    "outcome",
    "column",
    "signatures",
    "cause",
    "way_round",
    "upstream",
    "cost",
    "follows",
)
_FROM_SETUP = (
    *("driver", "simulated", "scenario", "gpu", "platform", "engine"),
    *("driver_version", "row", "mode", "expect", "settings", "lock", "code"),
    *("python_build", "base", "script"),
)


def render(cells: Sequence[CellResult], unread: Sequence[str] = ()) -> str:
    lines = ",\n".join(json.dumps(describe(cell)) for cell in cells)
    known = json.dumps(_bugs_in(cells))
    opening = f'"format": {FORMAT}, "unread": {json.dumps(unread)}, "bugs": {known}'
    return f'{{{opening}, "cells": [\n{lines}\n]}}\n'


def _bugs_in(cells: Sequence[CellResult]) -> list[dict[str, Any]]:
    described = []
    telling = [cell for cell in cells if cell.cases or any(bug_of(cell, f) for f in cell.failures)]
    for bug in bugs.known() if telling else ():
        stacks = stacks_by_presence(telling, bug)
        described.append(
            {
                **{name: getattr(bug, name) for name in _FROM_BUG},
                **{kind.value: [stack.as_json() for stack in on] for kind, on in stacks.items()},
            }
        )
    return described


def _bug_of(cell: CellResult, failure: Failure) -> str | None:
    bug = bug_of(cell, failure)
    return bug.id if bug else None


def _bounds(failures: int, cell: CellResult) -> list[float] | None:
    if cell.cases or not (trials := len(cell.trials)):  # cases are chosen, and so give no rate
        return None
    return [round(bound(failures, trials), 6) for bound in (rates.lower_bound, rates.upper_bound)]


def _of_collectors(cell: CellResult) -> dict[str, Any]:
    uses = next((trial.collectors for trial in reversed(cell.started) if trial.collectors), ())
    matching = [bug.id for bug in own_work.matching_bugs(cell)]
    return {"collectors": [*map(asdict, uses)], "matching_bugs": matching} if uses else {}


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
                "bug": _bug_of(cell, failure),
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
        **_of_collectors(cell),
        "suspect_card": cell.suspect_card,
        "stale_trials": cell.stale_trials,
    }
