"""`run`: everything, ending in the table."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import click

from rlmatrix import files, progress
from rlmatrix.cli import options
from rlmatrix.cli.reports import cells_in
from rlmatrix.compare.changes import compare
from rlmatrix.errors import BadInput, CannotRun
from rlmatrix.matrix import values
from rlmatrix.matrix.load import load
from rlmatrix.plan.plan import Plan, make_plan
from rlmatrix.plan.selection import Selection, parse_only
from rlmatrix.report import changes, layout, markdown, terminal
from rlmatrix.results import rates
from rlmatrix.results.cells import Cell, cells_of
from rlmatrix.results.publish import publish
from rlmatrix.run.builds import Builder
from rlmatrix.run.recorder import Recorder
from rlmatrix.run.runner import Pace, Runner
from rlmatrix.run.settle import settle
from rlmatrix.run.sites import find_sites
from rlmatrix.run.targets import TargetFinder
from rlmatrix.text import plural

_MAX_TRIALS = 100_000


def _rate(text: str) -> float:
    try:
        rate = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    except ValueError:
        rate = math.nan
    if not 0.0001 <= rate < 1:
        raise ValueError(f"{text!r} is not a rate from 0.01% to below 100%, such as 5%")
    return rate


@dataclass(frozen=True)
class RunOptions:
    script: Path | None
    file: Path
    profile: str | None
    only: Sequence[str]
    scenario: Sequence[str]
    trials: int | None
    detect: float | None
    engine: str
    python: str | None
    gpu: str
    devices: str
    out: Path
    resume: bool
    publish: bool
    baseline: Path | None
    require_complete: bool
    budget: float | None
    disk: int | None
    seed: int | None
    debug: bool
    trace: bool

    @property
    def mode(self) -> str:
        seed = [] if self.seed is None else [f"seed {self.seed}"]
        return " ".join(["debug"] * self.debug + ["untraced"] * (not self.trace) + seed)

    def plan(self) -> Plan:
        if self.trials and self.detect:
            raise BadInput("--trials and --detect both set the number of trials; give one")
        if self.python and self.engine != "current":
            raise BadInput("--python is for --engine current; --only python=3.11 selects stacks")
        trials = rates.trials_to_rule_out(self.detect) if self.detect else self.trials
        source = options.load_if_there(self.file) if self.engine == "current" else load(self.file)
        return make_plan(
            source,
            Selection(self.profile, parse_only(self.only), self.scenario, self.script, trials),
        )


@click.command()
@click.argument("script", type=options.PATH, required=False)
@options.matrix_options
@click.option("--scenario", multiple=True, metavar="NAME", help="Run this scenario. Repeatable.")
@click.option(
    "--trials", type=click.IntRange(1, _MAX_TRIALS), metavar="N", help="Trials for each cell."
)
@click.option(
    "--detect",
    type=_rate,
    metavar="RATE",
    help="As many trials as rule out this failure rate, such as 5%.",
)
@options.engine_option("current")
@click.option("--python", metavar="PATH", help="The interpreter for --engine current.")
@click.option(
    "--gpu",
    type=click.Choice(["auto", "real", "simulated"]),
    default="auto",
    help="auto: the real one if there is any.",
)
@click.option(
    "--devices", default="", metavar="LIST", help="The GPUs to use, by index or UUID, such as 0,2."
)
@click.option(
    "--out",
    type=options.PATH,
    default=options.LOCAL_RESULTS,
    help="Where trials are added (results/local).",
)
@click.option("--resume", is_flag=True, help="Only top each cell up to its number of trials.")
@click.option(
    "--baseline",
    type=options.PATH,
    metavar="DIR",
    help="Resume, then add trials to cells that look worse than in DIR until that is settled.",
)
@click.option("--publish", is_flag=True, help="Also merge the trials into results/.")
@click.option("--require-complete", is_flag=True, help="Exit 3 unless every cell has its verdicts.")
@click.option(
    "--budget", type=values.seconds, metavar="TIME", help="Stop after this long, such as 30m."
)
@options.disk_option
@click.option(
    "--seed", type=click.IntRange(0, 2**32 - 1), metavar="N", help="Give every trial this seed."
)
@click.option(
    "--debug", is_flag=True, help="Blocking launches, malloc checks, compute-sanitizer, core dumps."
)
@click.option(
    "--trace/--no-trace",
    default=True,
    help="Follow processes with ptrace, which names a faulting library.",
)
def run(**given: Any) -> None:
    """Lock, build and run each cell, and print the table. SCRIPT is your own workload."""
    asked = RunOptions(**given)
    deadline = math.inf if asked.budget is None else time.monotonic() + asked.budget
    plan = asked.plan()
    baseline = cells_in(asked.baseline) if asked.baseline else []
    recorder = Recorder(asked.out, options.PUBLISHED if asked.publish else None)
    if asked.out == options.LOCAL_RESULTS:
        files.write_atomically(asked.out / ".gitignore", "*\n")  # in any repository, not only ours
    try:
        _carry_out(
            plan,
            asked,
            recorder,
            Pace(asked.resume or bool(baseline), deadline, asked.seed),
            baseline,
        )
    finally:
        if asked.publish:
            publish(options.PUBLISHED, recorder.pools(), published_page)
    cells = cells_of(recorder.pools())
    compared = (
        changes.blocks(compare(baseline, cells_of(recorder.everything()))) if baseline else ()
    )
    click.echo(terminal.render([*layout.full_report(cells), *compared]), nl=False)
    progress.say(f"trials and their evidence are in {asked.out}")
    fresh = not asked.resume and not baseline
    verdicts = [recorder.new_verdicts[c.setup.pool] if fresh else len(c.trials) for c in cells]
    _check_completeness(cells, verdicts, plan, asked.require_complete)


def _carry_out(
    plan: Plan, asked: RunOptions, recorder: Recorder, pace: Pace, baseline: list[Cell]
) -> None:
    with options.opened(asked.engine, plan.source, asked.python) as (engine, session):
        copies = [
            each.copied_to(session.folder / "scenarios" / each.name) for each in plan.scenarios
        ]
        plan = replace(plan, scenarios=copies)
        devices = asked.devices.split(",") if asked.devices else []
        sites = find_sites(plan.source.matrix.drivers, engine, asked.gpu, devices)
        targets = TargetFinder(plan, engine, sites, recorder, asked.mode).find()
        runner = Runner(engine, Builder(engine, session, asked.disk), recorder, pace)
        runner.run(targets)
        if baseline:
            settle(
                baseline, lambda: cells_of(recorder.everything()), partial(runner.top_up, targets)
            )


def published_page(cells: list[Cell]) -> str:
    notice = "<!-- Written by `rlmatrix run --publish` from the JSON files here. Do not edit. -->"
    return f"{notice}\n# Results\n\n{markdown.render(layout.full_report(cells))}"


def _check_completeness(cells: list[Cell], verdicts: list[int], plan: Plan, required: bool) -> None:
    if not any(verdicts):
        hint = (
            "" if any(cell.setup.engine for cell in cells) else " `--gpu simulated` needs no GPU."
        )
        raise CannotRun(f"no trial reached a verdict.{hint}")
    wanted = {scenario.name: scenario.trials for scenario in plan.scenarios}
    short = sum(n < wanted[cell.setup.scenario] for cell, n in zip(cells, verdicts, strict=True))
    if required and short:
        raise CannotRun(
            f"{plural(short, 'cell')} did not get all verdicts, and --require-complete is set"
        )


COMMANDS = (run,)
