"""`plan`, `lock` and `build`: the first stages of a run, each alone."""

import json
from collections.abc import Sequence
from pathlib import Path

import click

from rlmatrix import progress
from rlmatrix.cli import options
from rlmatrix.errors import CannotRun, Unavailable
from rlmatrix.lock.lockfile import Lock
from rlmatrix.lock.obtain import obtain
from rlmatrix.plan.plan import Plan
from rlmatrix.report import terminal
from rlmatrix.report.document import Block, Heading, Paragraph, Table
from rlmatrix.report.labels import STACK_HEADERS
from rlmatrix.run.builds import Builder
from rlmatrix.run.scheduler import Postponed
from rlmatrix.stack import Stack
from rlmatrix.text import plural

_require_complete = click.option(
    "--require-complete", is_flag=True, help="Exit 3 unless every stack succeeds."
)


@click.command()
@options.matrix_options
@options.shard_option
@options.json_option
def plan(
    file: Path, profile: str | None, only: Sequence[str], shard: options.Shard | None, as_json: bool
) -> None:
    """List the stacks, the cells, and what is skipped and why."""
    made = options.planned(file, profile, only, shard)
    click.echo(_plan_json(made) if as_json else terminal.render(_plan_blocks(made)), nl=as_json)


def _plan_json(made: Plan) -> str:
    stacks = {id(each): each.shown.as_json() for each in made.stacks}
    cells = [
        {
            "stack": stacks[id(stack)],
            "driver": row and row.label,
            "scenario": each.name,
            "trials": each.trials,
        }
        for stack, row, each in made.cells()
    ]
    return json.dumps(
        {
            "stacks": list(stacks.values()),
            "skipped": [
                {**each.shown.as_json(), "reason": each.skipped_because} for each in made.skipped
            ],
            "drivers": [{"label": row.label, **row.model_dump()} for row in made.rows],
            "cells": cells,
        }
    )


def _columns(stack: Stack) -> list[str]:
    return [value or "-" for value in stack.as_json().values()]


def _plan_blocks(made: Plan) -> list[Block]:
    cells = made.cells()
    rows = [
        [*_columns(each.shown), "yes" if each.is_locked else "no", "forced" * each.wanted.force]
        for each in made.stacks
    ]
    trials = sum(scenario.trials for *_, scenario in cells)
    blocks: list[Block] = [
        Heading(
            f"{plural(len(rows), 'stack')}, {plural(len(cells), 'cell')}, {plural(trials, 'trial')}"
        ),
        Table([*STACK_HEADERS, "locked", "note"], rows),
        Paragraph(f"Drivers: {', '.join(row.label for row in made.rows) or 'this machine'}"),
        Paragraph(f"Scenarios: {', '.join(scenario.name for scenario in made.scenarios)}"),
    ]
    if skipped := [[*_columns(each.shown), each.skipped_because or ""] for each in made.skipped]:
        blocks += [Heading(f"{len(skipped)} skipped"), Table([*STACK_HEADERS, "reason"], skipped)]
    return blocks


def _lock_all(made: Plan, upgrade: bool = False) -> tuple[list[Lock], int]:
    """The locks, and how many could not be had."""
    locks, failed = [], 0
    extras = sorted({(), *(tuple(scenario.entry.requires) for scenario in made.scenarios)})
    for stack in made.stacks:
        try:
            for requires in extras:
                locks.append(obtain(made, stack, requires, upgrade and not requires))
        except Unavailable as error:
            click.echo(f"{stack.shown}: not locked: {error}")
            failed += 1
    return locks, failed


def _conclude(done: int, failed: int, verb: str, require_complete: bool) -> None:
    if not done or (failed and require_complete):
        raise CannotRun(f"{plural(failed, 'stack')} could not be {verb}")


@click.command()
@options.matrix_options
@options.shard_option
@click.option(
    "--upgrade",
    is_flag=True,
    help="Lock again what is locked. Its trials become stale if anything moves.",
)
@_require_complete
def lock(
    file: Path,
    profile: str | None,
    only: Sequence[str],
    shard: options.Shard | None,
    upgrade: bool,
    require_complete: bool,
) -> None:
    """Pin every package of each stack, with hashes."""
    with progress.shown():
        locks, failed = _lock_all(options.planned(file, profile, only, shard), upgrade)
    for each in locks:
        click.echo(f"{each.stack}: {plural(len(each.pins), 'package')} locked")
    _conclude(len(locks), failed, "locked", require_complete)


@click.command()
@options.matrix_options
@options.shard_option
@options.engine_option()
@options.disk_option
@_require_complete
def build(
    file: Path,
    profile: str | None,
    only: Sequence[str],
    shard: options.Shard | None,
    engine: str,
    disk: int | None,
    require_complete: bool,
) -> None:
    """Lock and build each stack, and print its image or interpreter."""
    made, built = options.planned(file, profile, only, shard), set[str]()
    with options.opened(engine, made.source) as (opened, session):
        locks, failed = _lock_all(made)
        locks.sort(key=lambda each: list(opened.parts(each)))
        builder = Builder(opened, session, disk)
        builder.check_disk(locks)
        for each in locks:
            try:
                builder.ensure(each, built, locks)
            except (Unavailable, Postponed) as error:
                click.echo(f"{each.stack}: not built: {error}")
                failed += 1
            else:
                click.echo(f"{each.stack}: {opened.handle(each)}")
                built.add(opened.handle(each))
    _conclude(len(built), failed, "built", require_complete)


COMMANDS = (plan, lock, build)
