"""`run`: everything, ending in the table."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click

from rlmatrix import progress
from rlmatrix.cli import options
from rlmatrix.cli.reports import cells_in
from rlmatrix.compare.changes import compare
from rlmatrix.errors import BadInput, CannotRun
from rlmatrix.matrix import values
from rlmatrix.matrix.load import load
from rlmatrix.plan.plan import Plan, make_plan
from rlmatrix.plan.selection import Selection, parse_only
from rlmatrix.report import changes, layout, markdown, terminal, variations
from rlmatrix.results import rates
from rlmatrix.results.cells import Cell, cells_of
from rlmatrix.results.publish import publish
from rlmatrix.run.lab import open_lab
from rlmatrix.run.runner import Pace
from rlmatrix.run.settle import settle
from rlmatrix.run.station import Choices
from rlmatrix.run.vary import vary
from rlmatrix.text import plural

_MAX_TRIALS = 100_000
_TRIALS_TO_VARY = 10  # with three a side, no change could be told from chance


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
    devices: list[str] | None
    shard: options.Shard | None
    vary: bool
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
        if self.vary and self.seed is not None:
            raise BadInput("--vary compares rates, and one --seed gives none")
        trials = rates.trials_to_rule_out(self.detect) if self.detect else self.trials
        source = options.load_if_there(self.file) if self.engine == "current" else load(self.file)
        trials = trials or (_TRIALS_TO_VARY if self.vary else None)
        only = parse_only(self.only)
        return make_plan(
            source, Selection(self.profile, only, self.scenario, self.script, trials, self.shard)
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
    type=options.rate,
    metavar="RATE",
    help="As many trials as rule out this failure rate, such as 5%.",
)
@options.engine_option("current")
@options.python_option
@options.gpu_option
@options.devices_option
@options.out_option
@options.shard_option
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
@click.option("--vary", is_flag=True, help="Rerun failing cells with one thing changed at a time.")
def run(**given: Any) -> None:
    """Lock, build and run each cell, and print the table. SCRIPT is your own workload."""
    asked = RunOptions(**given)
    deadline = math.inf if asked.budget is None else time.monotonic() + asked.budget
    plan = asked.plan()
    baseline = cells_in(asked.baseline) if asked.baseline else []
    recorder = options.recorder_for(asked.out, asked.publish)
    choices = Choices(asked.engine, asked.python, asked.gpu, asked.devices or (), asked.disk)
    pace = Pace(asked.resume or bool(baseline), deadline, asked.seed)
    try:
        with open_lab(plan, choices, recorder, pace) as lab:
            lab.run(asked.mode)
            if baseline:
                settle(baseline, lambda: cells_of(recorder.everything()), lab.top_up)
            cells = cells_of(recorder.pools())
            experiments = vary(lab) if asked.vary else None
    finally:
        if asked.publish:
            publish(options.PUBLISHED, recorder.pools(), published_page)
    blocks = layout.full_report(cells)
    if baseline:
        blocks += changes.blocks(compare(baseline, cells_of(recorder.everything())))
    if experiments is not None:
        blocks += variations.blocks(experiments)
    options.show(terminal.render(blocks))
    progress.say(f"trials and their evidence are in {asked.out}")
    fresh = not asked.resume and not baseline
    verdicts = [recorder.new_verdicts[c.setup.pool] if fresh else len(c.trials) for c in cells]
    _check_completeness(cells, verdicts, plan, asked.require_complete)


def published_page(cells: list[Cell]) -> str:
    notice = "<!-- Written by `rlmatrix run --publish` from the JSON files here. Do not edit. -->"
    return f"{notice}\n# Results\n\n{markdown.render(layout.full_report(cells))}"


def _check_completeness(cells: list[Cell], verdicts: list[int], plan: Plan, required: bool) -> None:
    if not any(verdicts):
        was_tried = any(cell.setup.engine or cell.setup.remote for cell in cells)
        hint = "" if was_tried else " `--gpu simulated` needs no GPU."
        raise CannotRun(f"no trial reached a verdict.{hint}")
    wanted = {scenario.name: scenario.trials for scenario in plan.scenarios}
    short = sum(n < wanted[cell.setup.scenario] for cell, n in zip(cells, verdicts, strict=True))
    if required and short:
        raise CannotRun(
            f"{plural(short, 'cell')} did not get all verdicts, and --require-complete is set"
        )


COMMANDS = (run,)
