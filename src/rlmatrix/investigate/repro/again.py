"""Runs a recorded trial again, or opens a shell where it would run."""

import tempfile
from dataclasses import replace
from pathlib import Path

from rlmatrix.investigate.repro.restore import Recorded
from rlmatrix.model.errors import CannotRun
from rlmatrix.model.trial import Trial
from rlmatrix.plan import bugs
from rlmatrix.report import labels, layout
from rlmatrix.report.document import Block, Bullets, Heading
from rlmatrix.results.cells import CellResult
from rlmatrix.run.context import open_run
from rlmatrix.run.disk import Disk
from rlmatrix.run.locking import lock_cell
from rlmatrix.run.options import Options
from rlmatrix.run.trials import run_trials
from rlmatrix.system import progress
from rlmatrix.system.harness import case_in_words


def run_again(recorded: Recorded, options: Options, count: int) -> list[Block]:
    plan, finding = recorded.plan, recorded.finding
    if finding:
        plan = recorded.running(
            plan.scenarios[0].with_case(case_in_words(finding.case), fresh=True)
        )
    with open_run(plan, _as_before(recorded, options)) as run:
        cell = lock_cell(run, run.plan.stacks[0], *run.first_driver(), recorded.mode)
        differences = recorded.differences(cell.setup)
        again = CellResult(cell.setup, run_trials(run, {cell: count})[cell])
    if not again.trials:
        raise CannotRun(f"no verdict: {run.recorder.last_reason(cell.setup)}")
    trial = recorded.trial
    same = sum(_ended_alike(trial, other) for other in again.trials)
    notes = [
        f"{'Reproduced' if same else 'Not reproduced'}: {same} of {len(again.trials)} with seed "
        f"{trial.seed} ended as before, {trial.signature or trial.outcome}",
        f"{labels.cell_name(cell.setup)}: {', '.join(again.outcomes)}",
        *(f"The {name} is not the one of that trial." for name in differences),
    ]
    return [Heading("Repro"), Bullets(notes), *layout.failures([again], [options.out])]


def _ended_alike(before: Trial, now: Trial) -> bool:
    if (before.outcome, before.signature) in [(now.outcome, now.signature), *now.failures]:
        return True
    # An earlier release may have had other words for a finding's bug.
    bug = bugs.with_signature(before.signature or "")
    return bool(bug and any(bug.has_symptom(finding.symptom) for finding in now.findings))


def open_shell(recorded: Recorded, options: Options) -> None:
    with (
        tempfile.TemporaryDirectory() as folder,
        open_run(
            recorded.with_standalone_script(Path(folder)), _as_before(recorded, options)
        ) as run,
    ):
        host, driver = run.first_driver()
        cell = lock_cell(run, run.plan.stacks[0], host, driver, recorded.mode)
        recorded.differences(cell.setup)
        handle = Disk(host, run.session, None).ensure(cell.lock, set(), [])
        if not (lease := host.capacity.try_take(cell.need)):
            raise CannotRun("another run holds the GPUs")
        try:
            progress.hide()
            host.launcher.open_shell(handle, cell.request(cell.mode.seed or 0, lease.gpus))
        finally:
            host.capacity.give_back(lease)


def _as_before(recorded: Recorded, options: Options) -> Options:
    setup = recorded.cell.setup
    if options.engine == "auto" and setup.engine in ("venv", "current"):
        options = replace(options, engine=setup.engine)
    return replace(options, gpu="simulated" if setup.simulated else "real")
