"""A plan as document blocks, or as JSON."""

import json
from collections.abc import Sequence
from dataclasses import asdict

from rlmatrix.model.estimate import Estimate
from rlmatrix.model.stack import axes_of
from rlmatrix.model.text import plural
from rlmatrix.plan.plan import Plan
from rlmatrix.plan.stacks import PlannedStack
from rlmatrix.report import labels
from rlmatrix.report.document import Block, Heading, Paragraph, Table


def to_json(plan: Plan, estimate: Estimate) -> str:
    """Return the JSON of `rlmatrix plan`."""
    # Made once for each stack, since many cells repeat it.
    stacks = {id(stack): stack.shown.as_json() for stack in plan.stacks}
    cells = [
        {
            "stack": stacks[id(stack)],
            "driver": row.label if row else None,
            "scenario": scenario.name,
            "trials": scenario.trials,
        }
        for stack, row, scenario in plan.cells()
    ]
    skipped = [{**stack.shown.as_json(), "reason": stack.skipped_because} for stack in plan.skipped]
    drivers = [
        {"label": row.label, **row.model_dump(exclude=None if row.platform else {"platform"})}
        for row in plan.rows
    ]
    document = {
        "stacks": list(stacks.values()),
        "skipped": skipped,
        "drivers": drivers,
        "cells": cells,
        "estimate": asdict(estimate),
    }
    return json.dumps(document) + "\n"


def blocks(plan: Plan, estimate: Estimate) -> list[Block]:
    """Return what a run would do and cost, and the stacks that it would skip."""
    cells = plan.cells()
    trials = sum(scenario.trials for _, _, scenario in cells)
    axes = axes_of(stack.shown for stack in plan.stacks + plan.skipped)
    rows = []
    for stack in plan.stacks:
        locked = "yes" if stack.is_locked else "no"
        note = "forced" if stack.wanted.force else ""
        rows.append([*_versions(stack, axes), locked, note])
    totals = [plural(len(rows), "stack"), plural(len(cells), "cell"), plural(trials, "trial")]
    document: list[Block] = [
        Heading(", ".join(totals)),
        Table([*labels.headers(axes), "locked", "note"], rows),
        Paragraph(f"Drivers: {', '.join(row.label for row in plan.rows) or 'this machine'}"),
        Paragraph(f"Scenarios: {', '.join(scenario.name for scenario in plan.scenarios)}"),
        Paragraph(f"A first run on this machine takes {estimate}."),
    ]
    if plan.skipped:
        skipped = [[*_versions(stack, axes), stack.skipped_because or ""] for stack in plan.skipped]
        document += [
            Heading(f"{len(skipped)} skipped"),
            Table([*labels.headers(axes), "reason"], skipped),
        ]
    return document


def _versions(stack: PlannedStack, axes: Sequence[str]) -> list[str]:
    return [stack.shown.get(axis) or "-" for axis in axes]
