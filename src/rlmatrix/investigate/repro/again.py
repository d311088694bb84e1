"""Runs a recorded trial again, or opens a shell where it would run."""

import tempfile
from dataclasses import replace
from pathlib import Path

from rlmatrix.investigate.repro.restore import RecordedTrial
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


def run_again(recorded: RecordedTrial, options: Options, count: int) -> list[Block]:
    """Run the trial `count` times with its seed, and return a report on whether it recurred."""
    plan = recorded.plan
    if recorded.finding:
        case = case_in_words(recorded.finding.case)
        plan = recorded.plan_with(plan.scenarios[0].with_case(case, fresh=True))
    with open_run(plan, _options_as_before(recorded, options)) as run:
        host, driver = run.first_driver()
        cell = lock_cell(run, run.plan.stacks[0], host, driver, recorded.mode)
        differences = recorded.say_differences(cell.setup)
        result = CellResult(cell.setup, run_trials(run, {cell: count})[cell])
    if not result.trials:
        raise CannotRun(f"no verdict: {run.recorder.last_reason(cell.setup)}")
    before = recorded.trial
    recurrences = sum(_ended_as_before(before, trial) for trial in result.trials)
    headline = "Reproduced" if recurrences else "Not reproduced"
    notes = [
        f"{headline}: {recurrences} of {len(result.trials)} with seed "
        f"{before.seed} ended as before, {before.signature or before.outcome}",
        f"{labels.cell_name(cell.setup)}: {', '.join(result.outcomes)}",
    ]
    notes += [f"The {name} is not the one of that trial." for name in differences]
    return [Heading("Repro"), Bullets(notes), *layout.failures([result], [options.out])]


def _ended_as_before(before: Trial, now: Trial) -> bool:
    endings_now = [(now.outcome, now.signature), *now.failures]
    if (before.outcome, before.signature) in endings_now:
        return True
    # An earlier release may have had other words for a finding's bug.
    bug = bugs.with_signature(before.signature or "")
    return bool(bug and any(bug.has_symptom(finding.symptom) for finding in now.findings))


def open_shell(recorded: RecordedTrial, options: Options) -> None:
    """Build the trial's stack, and open a shell with its files, its limits and its GPUs."""
    with tempfile.TemporaryDirectory() as folder:
        plan = recorded.with_standalone_script(Path(folder))
        with open_run(plan, _options_as_before(recorded, options)) as run:
            host, driver = run.first_driver()
            cell = lock_cell(run, run.plan.stacks[0], host, driver, recorded.mode)
            recorded.say_differences(cell.setup)
            handle = Disk(host, run.session, None).ensure(cell.lock, busy=set(), upcoming=[])
            lease = host.capacity.try_take(cell.need)
            if not lease:
                raise CannotRun("another run holds the GPUs")
            try:
                progress.hide()
                host.launcher.open_shell(handle, cell.request(cell.mode.seed or 0, lease.gpus))
            finally:
                host.capacity.give_back(lease)


def _options_as_before(recorded: RecordedTrial, options: Options) -> Options:
    """Return the options with the trial's kind of GPU, and its engine unless one was given."""
    setup = recorded.cell.setup
    if options.engine == "auto" and setup.engine in ("venv", "current"):
        options = replace(options, engine=setup.engine)
    return replace(options, gpu="simulated" if setup.simulated else "real")
