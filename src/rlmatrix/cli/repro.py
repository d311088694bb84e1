"""`repro`: one trial again, a shell where it ran, or a folder for an upstream issue."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import click

from rlmatrix import progress
from rlmatrix.cli import options
from rlmatrix.errors import BadInput, CannotRun
from rlmatrix.lock.obtain import obtain
from rlmatrix.plan.plan import Plan
from rlmatrix.plan.selection import parse_only
from rlmatrix.report import labels, layout, terminal
from rlmatrix.report.document import Bullets, Heading
from rlmatrix.repro import choose, export, restore
from rlmatrix.results.cells import Cell
from rlmatrix.results.records import Setup, Trial
from rlmatrix.run.cell import CellRun, measured_with
from rlmatrix.run.lab import open_lab
from rlmatrix.run.runner import Pace
from rlmatrix.run.sites import Site
from rlmatrix.run.station import Choices


@dataclass(frozen=True)
class ReproOptions:
    trial: str | None
    only: Sequence[str]
    scenario: str | None
    folders: Sequence[Path]
    file: Path
    shell: bool
    export: Path | None
    trials: int
    engine: str
    python: str | None
    devices: list[str] | None
    out: Path

    def recorded(self) -> tuple[Cell, Trial]:
        only = parse_only([*self.only, *([f"scenario={self.scenario}"] if self.scenario else [])])
        if self.trial and only:
            raise BadInput("name a TRIAL, or a cell with --only and --scenario, but not both")
        if self.shell and self.export:
            raise BadInput("give --shell or --export, but not both")
        if self.trial:
            return choose.by_id(options.known_results(self.folders), self.trial)
        # Of a cell, the user's own results are meant, if there are any.
        own = [options.LOCAL_RESULTS] if options.LOCAL_RESULTS.is_dir() else []
        return choose.by_cell(options.known_results(self.folders or own), only)

    def plan(self, setup: Setup) -> Plan:
        given = self.file != options.DEFAULT_MATRIX
        return restore.plan_for(
            setup, lambda named: options.load_if_there(self.file if given or not named else named)
        )


@click.command()
@click.argument("trial", required=False)
@options.only_option("Choose a cell, in place of a TRIAL.")
@click.option("--scenario", metavar="NAME", help="The cell's scenario.")
@options.results_option
@options.file_option
@click.option("--shell", is_flag=True, help="Open a shell where the trial would run.")
@click.option(
    "--export", type=options.PATH, metavar="DIR", help="Write it out for an upstream issue."
)
@click.option(
    "--trials", type=click.IntRange(1, 100_000), default=1, metavar="N", help="How often (1)."
)
@options.engine_option("current")
@options.python_option
@options.devices_option
@options.out_option
def repro(**given: Any) -> None:
    """Run a trial again with its seed. TRIAL is its id, or any part that tells it apart."""
    asked = ReproOptions(**given)
    cell, trial = asked.recorded()
    progress.say(f"trial {trial.id}, {labels.cell_name(cell.setup)}: {trial.outcome}")
    plan = asked.plan(cell.setup)
    if asked.export:
        _export(asked.export, plan, cell, trial)
    else:
        _run_again(asked, plan, cell.setup, trial)


def _export(folder: Path, plan: Plan, cell: Cell, trial: Trial) -> None:
    export.refuse_used_folder(folder)
    (scenario,), site = plan.scenarios, Site(plan.rows[0])
    with progress.shown():
        lock = obtain(plan, plan.stacks[0], scenario.entry.requires)
    now = replace(cell.setup, stack=lock.stack, lock=lock.digest, **measured_with(site, scenario))
    request = CellRun(site, scenario, now, goal=1).request(trial.seed or 0, ())
    export.export(folder, lock, request, cell, trial, _differences(cell.setup, now))
    click.echo(f"Wrote {folder}. {folder / 'run.sh'} builds and runs it.")


def _run_again(asked: ReproOptions, plan: Plan, setup: Setup, trial: Trial) -> None:
    as_before = asked.engine == "auto" and setup.engine in ("venv", "current")
    engine = str(setup.engine) if as_before else asked.engine
    choices = Choices(
        engine, asked.python, "simulated" if setup.simulated else "real", asked.devices or ()
    )
    recorder = options.recorder_for(asked.out)
    with open_lab(plan, choices, recorder, Pace(seed=trial.seed)) as lab:
        lane, site = lab.first_site()
        targets = lab.targets_of(lab.plan, lane, [site], restore.mode_with_seed(setup, trial.seed))
        if not targets or not lane.runner:
            raise CannotRun("the trial's stack could not be locked")
        (run,) = targets[0].cells
        differences = _differences(setup, run.setup)
        if asked.shell:
            lane.runner.open_shell(targets[0].lock, run)
            return
        run.goal = asked.trials
        lane.run(targets)
        again = Cell(run.setup, [t for t in recorder.trials(run.setup) if t.finished > lab.began])
    if not again.trials:
        raise CannotRun(f"no verdict: {recorder.last_reason(run.setup)}")
    same = sum((t.outcome, t.signature) == (trial.outcome, trial.signature) for t in again.trials)
    notes = [
        f"{'Reproduced' if same else 'Not reproduced'}: {same} of {len(again.trials)} with seed "
        f"{trial.seed} ended as before, {trial.signature or trial.outcome}",
        f"{labels.cell_name(run.setup)}: {', '.join(again.outcomes)}",
        *(f"The {name} is not the one of that trial." for name in differences),
    ]
    options.show(terminal.render([Heading("Repro"), Bullets(notes), *layout.failures([again])]))
    progress.say(f"trials and their evidence are in {asked.out}")


def _differences(recorded: Setup, now: Setup) -> list[str]:
    if found := restore.differences(recorded, now):
        progress.say(f"not the same as in that trial: {', '.join(found)}")
    return found


COMMANDS = (repro,)
