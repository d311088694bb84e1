"""A plan as document blocks, or as JSON."""

import json
from dataclasses import asdict

from rlmatrix.model.estimate import Estimate
from rlmatrix.model.stack import axes_of
from rlmatrix.model.text import plural
from rlmatrix.plan.plan import Plan
from rlmatrix.plan.stacks import PlannedStack
from rlmatrix.report import labels
from rlmatrix.report.document import Block, Heading, Paragraph, Table


def to_json(plan: Plan, estimate: Estimate) -> str:
    stacks = {id(each): each.shown.as_json() for each in plan.stacks}
    cells = [
        {
            "stack": stacks[id(stack)],
            "driver": row and row.label,
            "scenario": scenario.name,
            "trials": scenario.trials,
        }
        for stack, row, scenario in plan.cells()
    ]
    skipped = [{**each.shown.as_json(), "reason": each.skipped_because} for each in plan.skipped]
    drivers = [
        {"label": row.label, **row.model_dump(exclude=None if row.platform else {"platform"})}
        for row in plan.rows
    ]
    whole = {"stacks": [*stacks.values()], "skipped": skipped, "drivers": drivers, "cells": cells}
    return json.dumps({**whole, "estimate": asdict(estimate)}) + "\n"


def blocks(plan: Plan, estimate: Estimate) -> list[Block]:
    cells, axes = plan.cells(), axes_of(each.shown for each in plan.stacks + plan.skipped)

    def columns(stack: PlannedStack) -> list[str]:
        return [stack.shown.get(axis) or "-" for axis in axes]

    rows = [
        [*columns(each), "yes" if each.is_locked else "no", "forced" * each.wanted.force]
        for each in plan.stacks
    ]
    trials = plural(sum(scenario.trials for *_, scenario in cells), "trial")
    made: list[Block] = [
        Heading(f"{plural(len(rows), 'stack')}, {plural(len(cells), 'cell')}, {trials}"),
        Table([*labels.headers(axes), "locked", "note"], rows),
        Paragraph(f"Drivers: {', '.join(row.label for row in plan.rows) or 'this machine'}"),
        Paragraph(f"Scenarios: {', '.join(scenario.name for scenario in plan.scenarios)}"),
        Paragraph(f"A first run on this machine takes {estimate}."),
    ]
    if skipped := [[*columns(each), each.skipped_because or ""] for each in plan.skipped]:
        made += [
            Heading(f"{len(skipped)} skipped"),
            Table([*labels.headers(axes), "reason"], skipped),
        ]
    return made
