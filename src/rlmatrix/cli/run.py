"""`run`, and `plan`, `lock` and `build`, which are its first stages."""

from pathlib import Path
from typing import Any

import click

from rlmatrix.cli import options
from rlmatrix.cli.options import flag, gather
from rlmatrix.investigate import vary
from rlmatrix.matrix import values
from rlmatrix.matrix.load import load, load_if_there
from rlmatrix.model.errors import BadInput
from rlmatrix.model.setup import Mode
from rlmatrix.plan.plan import make_plan
from rlmatrix.plan.selection import Selection
from rlmatrix.report import plan as plan_report
from rlmatrix.report import terminal
from rlmatrix.results import rates
from rlmatrix.results.gate import judge
from rlmatrix.run import estimate, stages
from rlmatrix.run.options import Options
from rlmatrix.run.pipeline import run_matrix
from rlmatrix.system import progress

_every_stack = flag("--require-complete", help="Exit 3 unless every stack succeeds.")


@click.command()
@options.matrix
@options.shard
@options.as_json
def plan(file: Path, *, as_json: bool, **given: Any) -> None:
    """List the stacks, the cells, what is skipped and why, and what a run would cost."""
    planned = make_plan(load(file), gather(Selection, given))
    cost = estimate.estimate_plan(planned)
    if as_json:
        options.show(plan_report.to_json(planned, cost))
    else:
        options.show(terminal.render(plan_report.blocks(planned, cost)))


@click.command()
@options.matrix
@options.shard
@flag("--upgrade", help="Lock again what is locked. Its trials become stale if anything moves.")
@_every_stack
def lock(file: Path, *, upgrade: bool, require_complete: bool, **given: Any) -> None:
    """Pin every package of each stack, with hashes."""
    selection = gather(Selection, given)
    lines = stages.lock(load(file), selection, upgrade=upgrade, require_complete=require_complete)
    options.show_lines(lines)


@click.command()
@options.matrix
@options.shard
@options.engine()
@options.disk
@_every_stack
def build(file: Path, *, require_complete: bool, **given: Any) -> None:
    """Lock and build each stack, and print its image or interpreter."""
    selection = gather(Selection, given)
    run_options = gather(Options, given)
    lines = stages.build(load(file), selection, run_options, require_complete=require_complete)
    options.show_lines(lines)


@click.command()
@options.script
@options.matrix
@click.option(
    "--scenario", "scenarios", multiple=True, metavar="NAME", help="Run this scenario. Repeatable."
)
@click.option(
    "--trials", type=click.IntRange(1, 100_000), metavar="N", help="Trials for each cell."
)
@click.option(
    "--detect",
    type=options.rate,
    metavar="RATE",
    help="As many trials as rule out this failure rate, such as 5%.",
)
@options.engine("current")
@options.python
@options.gpu
@options.devices
@options.out
@options.shard
@flag("--resume", help="Only top each cell up to its number of trials.")
@click.option(
    "--baseline",
    type=options.PATH,
    metavar="DIR",
    help="Compare with DIR, and add trials to cells that look worse until that is settled.",
)
@click.option(
    "--fail-on",
    type=click.Choice(["failure", "regression"]),
    help="Exit 1 on any failure that is not expected, or on a regression from --baseline; "
    "3 if that cannot be told.",
)
@flag("--publish", help="Also merge the trials into results/.")
@flag("--require-complete", help="Exit 3 unless every cell has its verdicts.")
@click.option(
    "--budget", type=values.seconds, metavar="TIME", help="Stop after this long, such as 30m."
)
@options.disk
@click.option(
    "--seed", type=click.IntRange(0, 2**32 - 1), metavar="N", help="Give every trial this seed."
)
@flag("--debug", help="Blocking launches, malloc checks, compute-sanitizer, core dumps.")
@click.option(
    "--trace/--no-trace",
    default=True,
    help="Follow processes with ptrace, which names a faulting library.",
)
@click.option("--check/--no-check", default=True, help="Look at the batches of your collectors.")
@options.keep_failed
@options.stream
@options.test
@flag("--vary", "varying", help="Rerun failing cells with one thing changed at a time.")
def run(
    file: Path, detect: float | None, fail_on: str | None, *, varying: bool, **given: Any
) -> int:
    """Lock, build and run each cell, and print the table. SCRIPT is your own workload."""
    run_options = gather(Options, given)
    mode = gather(Mode, given)
    baseline = given["baseline"]
    if given["trials"] and detect:
        raise BadInput("--trials and --detect both set the number of trials; give one")
    if run_options.python and run_options.engine != "current":
        raise BadInput("--python is for --engine current; --only python=3.11 selects stacks")
    if varying and mode.seed is not None:
        raise BadInput("--vary compares rates, and one --seed gives none")
    if fail_on == "regression" and not baseline:
        raise BadInput("--fail-on regression needs --baseline DIR, the results to compare with")
    if run_options.stream and (varying or baseline):
        raise BadInput("--stream shows one trial, and --vary and --baseline run many")

    trials = _number_of_trials(given["trials"], detect, varying=varying, stream=run_options.stream)
    selection = gather(Selection, {**given, "trials": trials})
    source = load_if_there(file) if run_options.engine == "current" else load(file)
    follow_up = vary.vary if varying else None
    finished = run_matrix(source, selection, run_options, mode, baseline, follow_up)
    options.show(terminal.render(finished.report))
    progress.say(f"trials and their evidence are in {run_options.out}")
    if fail_on:
        judgement = judge(finished.counted, finished.baseline, any_failure=fail_on == "failure")
        if status := options.exit_status_of(judgement):
            return status
    finished.require_verdicts(all_of_them=given["require_complete"])
    return 0


def _number_of_trials(
    trials: int | None, detect: float | None, *, varying: bool, stream: bool
) -> int | None:
    """Return the trials for each cell that the flags ask for, or None to leave it to the matrix."""
    if detect:
        return rates.trials_to_rule_out(detect)
    if trials:
        return trials
    if varying:
        return vary.TRIALS
    if stream:
        return 1
    return None


COMMANDS = (plan, lock, build, run)
