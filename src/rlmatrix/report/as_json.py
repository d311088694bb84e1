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
    "driver",
    "simulated",
    "scenario",
    "gpu",
    "platform",
    "engine",
    "driver_version",
    "row",
    "mode",
    "expect",
    "settings",
    "lock",
    "code",
    "python_build",
    "base",
    "script",
)


def render(cells: Sequence[CellResult], unread: Sequence[str] = ()) -> str:
    """Return the report as one JSON object, with each cell on a line of its own."""
    cell_lines = ",\n".join(json.dumps(describe(cell)) for cell in cells)
    known_bugs = json.dumps(_describe_bugs(cells))
    opening = f'"format": {FORMAT}, "unread": {json.dumps(unread)}, "bugs": {known_bugs}'
    return f'{{{opening}, "cells": [\n{cell_lines}\n]}}\n'


def describe(cell: CellResult) -> dict[str, Any]:
    """Return a cell as the JSON of every command has it."""
    with_most_contexts = max(cell.trials, key=lambda trial: trial.cuda_contexts or 0, default=None)
    entry: dict[str, Any] = {
        "stack": cell.setup.stack.as_json(),
        **{name: getattr(cell.setup, name) for name in _FROM_SETUP},
        "trials": len(cell.trials),
        "outcomes": dict(cell.outcomes),
        "signatures": [failure.signature for failure in cell.failures],
        "cuda_contexts": cell.cuda_contexts,
        "context_calls": with_most_contexts.context_calls if with_most_contexts else [],
        "bounds": _bounds(cell.failed, cell),
    }
    if cell.cases:
        entry["cases"] = cell.case_count
    if cell.tests:
        entry["tests"] = {name: dict(test.outcomes) for name, test in cell.tests.items()}
    entry["failures"] = [_describe_failure(cell, failure) for failure in cell.failures]
    entry["reasons"] = cell.reasons
    entry["notes"] = labels.notes(cell)
    entry.update(_describe_collectors(cell))
    entry["suspect_card"] = cell.suspect_card
    entry["stale_trials"] = cell.stale_trials
    return entry


def _describe_failure(cell: CellResult, failure: Failure) -> dict[str, Any]:
    bug = bug_of(cell, failure)
    entry: dict[str, Any] = {
        "outcome": failure.outcome,
        "signature": failure.signature,
        "bug": bug.id if bug else None,
        "count": len(failure.trials),
        "bounds": _bounds(len(failure.trials), cell),
        "steps": failure.steps,
        "lines": failure.lines,
        "trial": failure.example.id,
        "seed": failure.example.seed,
    }
    if failure.test:
        entry["test"] = failure.test
    if failure.finding:
        entry["case"] = failure.finding.case
        entry["script"] = failure.finding.script
    return entry


def _describe_collectors(cell: CellResult) -> dict[str, Any]:
    """Return the collectors of the latest trial that has any, and the bugs that match the cell."""
    for trial in reversed(cell.started):
        if trial.collectors:
            return {
                "collectors": [asdict(collector) for collector in trial.collectors],
                "matching_bugs": [bug.id for bug in own_work.matching_bugs(cell)],
            }
    return {}


def _describe_bugs(cells: Sequence[CellResult]) -> list[dict[str, Any]]:
    """Return each known bug with its stacks, or nothing if no cell bears on any bug."""
    relevant = [cell for cell in cells if cell.cases or _shows_a_known_bug(cell)]
    if not relevant:
        return []
    entries = []
    for bug in bugs.known():
        entry = {name: getattr(bug, name) for name in _FROM_BUG}
        for presence, stacks in stacks_by_presence(relevant, bug).items():
            entry[presence.value] = [stack.as_json() for stack in stacks]
        entries.append(entry)
    return entries


def _shows_a_known_bug(cell: CellResult) -> bool:
    return any(bug_of(cell, failure) for failure in cell.failures)


def _bounds(failures: int, cell: CellResult) -> list[float] | None:
    """Return the lower and the upper bound on the rate of so many failures in a cell."""
    trials = len(cell.trials)
    if cell.cases or not trials:  # cases are chosen, and so give no rate
        return None
    lower = rates.lower_bound(failures, trials)
    upper = rates.upper_bound(failures, trials)
    return [round(lower, 6), round(upper, 6)]
