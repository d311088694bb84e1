"""matrix.yaml -> plan -> lock -> trials -> results -> report.

`run_trials` takes each cell from its lock through image, trial and evidence to an outcome.
"""

import contextlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from rlmatrix.lock.obtain import settled_plan
from rlmatrix.matrix.load import MatrixFile
from rlmatrix.model.digest import digest
from rlmatrix.model.errors import BadInput, CannotRun, Unavailable
from rlmatrix.model.setup import Mode
from rlmatrix.model.text import plural
from rlmatrix.model.trial import Trial
from rlmatrix.plan.plan import Plan
from rlmatrix.plan.selection import Selection
from rlmatrix.report import changes, gate, layout, pages
from rlmatrix.report.document import Block
from rlmatrix.results import folders, runs
from rlmatrix.results.cells import CellResult, cells_of
from rlmatrix.results.gate import Results, judge
from rlmatrix.results.publish import publish, require_room
from rlmatrix.run.cell import Cell
from rlmatrix.run.context import Run, open_run, side_by_side
from rlmatrix.run.drivers import Driver, urls_of
from rlmatrix.run.locking import lock_cells
from rlmatrix.run.options import Options
from rlmatrix.run.settle import Goals, settle
from rlmatrix.run.trials import BUDGET_SPENT, run_trials
from rlmatrix.run.twins import repeat_where_data_differs
from rlmatrix.run.uncovering import try_findings_on_baseline
from rlmatrix.system import progress, tools

# More trials for the cells that have run, and what the report says of them, as with `--vary`.
FollowUp = Callable[[Run, list[Cell]], Iterable[Block]]


@dataclass(frozen=True)
class Finished:
    report: list[Block]
    cells: list[CellResult]
    counted: Results  # this run's own trials, and earlier ones only if it resumed
    baseline: Results | None
    goals: dict[str, int]  # the number of trials that each scenario asks for

    def require_verdicts(self, *, all_of_them: bool) -> None:
        """Raise CannotRun if no cell got a verdict, or with `all_of_them` if any got too few."""
        cells = self.counted.cells
        if not any(cell.trials for cell in cells):
            was_tried = any(cell.setup.engine or cell.setup.remote for cell in cells)
            hint = "" if was_tried else " `--gpu simulated` needs no GPU."
            raise CannotRun(f"no trial reached a verdict.{hint}")
        short = sum(len(cell.trials) < self.goals[cell.setup.scenario] for cell in cells)
        if all_of_them and short:
            cause = f"{plural(short, 'cell')} did not get all verdicts"
            raise CannotRun(f"{cause}, and --require-complete is set")


def run_matrix(
    source: MatrixFile,
    selection: Selection,
    options: Options,
    mode: Mode,
    baseline_folder: Path | None = None,
    follow_up: FollowUp | None = None,
) -> Finished:
    """Take the selected cells of a matrix through every stage, and return their report."""
    plan = _plan(source, selection, options)
    baseline = folders.results_in(baseline_folder) if baseline_folder else None

    with open_run(plan, _with_budget(options, source, selection)) as run:
        run.baseline = baseline.cells if baseline else ()
        with _with_a_run_file(run, mode) as run_file:
            cells = _lock_and_run_trials(run, mode)
            for_the_gate = _conclude(run, cells, baseline, run_file, selection.shard)
            results = cells_of(run.recorder.pools())
            report = _report(run, results, for_the_gate, baseline)
            if follow_up:
                report += follow_up(run, cells)

    goals = {scenario.name: scenario.trials for scenario in run.plan.scenarios}
    return Finished(report, results, for_the_gate, baseline, goals)


def _plan(source: MatrixFile, selection: Selection, options: Options) -> Plan:
    """Return the plan, having refused what is known by now not to work."""
    if options.publish:
        require_room(folders.PUBLISHED)
    plan = settled_plan(source, selection)
    if options.stream and (len(plan.scenarios) > 1 or plan.scenarios[0].runs_cases):
        raise BadInput("--stream shows one trial; name one scenario, other than stress")
    return plan


def _with_budget(options: Options, source: MatrixFile, selection: Selection) -> Options:
    """Return the options with the profile's budget, unless they have their own."""
    if options.budget is None and selection.profile:
        return replace(options, budget=source.matrix.profiles[selection.profile].budget)
    return options


@contextlib.contextmanager
def _with_a_run_file(run: Run, mode: Mode) -> Iterator[Path]:
    """Write the file that says that the run has begun, and publish however the run ends."""
    run_file = runs.begin(run.options.out, _name_of_selection(run.plan, mode))
    try:
        yield run_file
    except BadInput:
        run_file.unlink()  # it was refused, and so is no unfinished run
        raise
    finally:
        if run.options.publish and run_file.exists():
            publish(folders.PUBLISHED, run.recorder.pools(), pages.render_pages)


def _lock_and_run_trials(run: Run, mode: Mode) -> list[Cell]:
    """Lock and build each host's stacks, run their trials, and file each one's outcome."""
    options = run.options
    new_trials: dict[Cell, list[Trial]] = {}

    def run_on(url: str | None) -> None:
        cells = _lock(run, url, mode)
        if options.publish:  # only now is it known which files these cells go to
            require_room(folders.PUBLISHED, [cell.setup for cell in cells])
        goals = {cell: cell.scenario.trials for cell in cells}
        count = len(new_trials) + sum(goals.values())
        if options.stream and count > 1:
            raise BadInput(
                f"--stream shows one trial, and this selects {count}; narrow with --only"
            )
        new_trials.update(run_trials(run, goals, top_up=options.resume, says_the_cost=True))

    side_by_side(run_on, urls_of(run.plan, options))
    if options.resume and new_trials and not any(new_trials.values()):
        progress.say(f"no trial was run; all are those that {options.out} had")
    return list(new_trials)


def _lock(run: Run, url: str | None, mode: Mode) -> list[Cell]:
    """Open one host, and return its cells with their locks."""
    try:
        host, drivers = run.open(url)
        return lock_cells(run, host, drivers, mode)
    except tools.Stopped:
        if run.is_late():  # another host met the deadline before this one had its cells
            rows = [row for row in run.plan.rows if row.host == url]
            late = [Driver(row, skip_reason=BUDGET_SPENT, obstacle="trouble") for row in rows]
            lock_cells(run, None, late, mode)
        raise


def _conclude(
    run: Run,
    cells: list[Cell],
    baseline: Results | None,
    run_file: Path,
    shard: tuple[int, int] | None,
) -> Results:
    """Add the trials that a comparison needs, and note which ones count for the gate."""
    if baseline:
        _add_trials_where_worse(baseline, run, cells)
        try_findings_on_baseline(run, baseline.cells, cells)
    counted = Results(_counted_cells(run), has_every_selected_cell=True)
    runs.finish(run_file, counted.cells, shard)
    if not baseline:  # the stacks are then compared with each other
        repeat_where_data_differs(run, cells)
    return counted


def _report(
    run: Run, results: list[CellResult], counted: Results, baseline: Results | None
) -> list[Block]:
    """Return the table, and below it what changed since the baseline."""
    read_from = [run.options.out]
    if run.options.publish:
        read_from.append(folders.PUBLISHED)
    if not baseline:
        return layout.for_a_terminal(results, read_from, run.recorder.unread)
    table = layout.for_a_terminal(results, read_from, [*baseline.unread, *run.recorder.unread])
    judgement = judge(counted, baseline)
    return [*table, *changes.first_screen(judgement.changes, gate.doubts(judgement))]


def _name_of_selection(plan: Plan, mode: Mode) -> str:
    """Return a digest that two runs share if they ask for the same cells."""
    stacks = [str(stack.wanted) for stack in plan.stacks]
    scenarios = [scenario.asked_by for scenario in plan.scenarios]
    return digest(stacks, scenarios, [row.label for row in plan.rows], str(mode))


def _counted_cells(run: Run) -> list[CellResult]:
    """Return the cells for the gate. One that the run never got to has a reason filed for it."""
    run.recorder.skip(run.recorder.without_records(), Unavailable(BUDGET_SPENT))
    return run.recorder.cells_of_this_run()


def _add_trials_where_worse(baseline: Results, run: Run, cells: list[Cell]) -> None:
    """Add trials to the cells that look worse than in the baseline."""

    def top_up(goals: Goals) -> None:
        have = {cell.setup.cell: len(cell.trials) for cell in run.recorder.cells_of_this_run()}
        missing = {key: goal - have[key] for key, goal in goals.items()}
        if not run.is_late():
            run_trials(run, {c: missing[c.setup.cell] for c in cells if c.setup.cell in missing})

    settle(baseline.cells, run.recorder.cells_of_this_run, top_up)
