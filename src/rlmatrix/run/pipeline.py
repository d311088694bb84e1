"""matrix.yaml -> plan -> lock -> image -> trial -> evidence -> outcome -> results -> report."""

from collections.abc import Callable, Iterable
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

Sequel = Callable[[Run, list[Cell], bool], Iterable[Block]]  # told whether cells are topped up


@dataclass(frozen=True)
class Finished:
    report: list[Block]
    cells: list[CellResult]
    counted: Results  # this run's own trials, and earlier ones only if it resumed
    baseline: Results | None
    goals: dict[str, int]  # the number of trials that each scenario asks for

    def require_verdicts(self, all_of_them: bool) -> None:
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
    baseline: Path | None = None,
    sequel: Sequel | None = None,
) -> Finished:
    if options.publish:
        require_room(folders.PUBLISHED)
    plan = settled_plan(source, selection)
    if options.stream and (len(plan.scenarios) > 1 or plan.scenarios[0].is_stress):
        raise BadInput("--stream shows one trial; name one scenario, other than stress")
    if options.budget is None and selection.profile:
        options = replace(options, budget=source.matrix.profiles[selection.profile].budget)
    before = folders.results_in(baseline) if baseline else None
    top_up, new = options.resume, dict[Cell, list[Trial]]()

    def run_on(url: str | None) -> None:
        try:
            host, drivers = run.open(url)
            cells = lock_cells(run, host, drivers, mode)
        except tools.Stopped:
            if run.is_late():  # another host met the deadline before this one had its cells
                rows = (row for row in run.plan.rows if row.host == url)
                late = [Driver(row, excuse=BUDGET_SPENT, obstacle="trouble") for row in rows]
                lock_cells(run, None, late, mode)
            raise
        if options.publish:  # only now is it known which files these cells go to
            require_room(folders.PUBLISHED, [cell.setup for cell in cells])
        if options.stream and (count := len(new) + sum(c.scenario.trials for c in cells)) > 1:
            raise BadInput(
                f"--stream shows one trial, and this selects {count}; narrow with --only"
            )
        new.update(run_trials(run, {cell: cell.scenario.trials for cell in cells}, top_up))

    with open_run(plan, options) as run:
        run.baseline = before.cells if before else ()
        record = runs.begin(options.out, _name_of_selection(plan, mode))
        try:
            side_by_side(run_on, urls_of(plan, options))
            if before:
                _settle(before, run, [*new])
                try_findings_on_baseline(run, before.cells, [*new])
            counted = Results(_counted_cells(run), has_every_selected_cell=True)
            runs.finish(record, counted.cells, selection.shard)
            if not before:
                repeat_where_data_differs(run, [*new])
            results = cells_of(run.recorder.pools())
            unread = [*(before.unread if before else ()), *run.recorder.unread]
            read = [options.out, *[folders.PUBLISHED] * options.publish]
            report = layout.for_a_terminal(results, read, unread)
            if before:
                judgement = judge(counted, before)
                report += changes.first_screen(judgement.changes, gate.doubts(judgement))
            report += sequel(run, [*new], top_up) if sequel else ()
        except BadInput:
            record.unlink()  # it was refused, and so is no unfinished run
            raise
        finally:
            if options.publish and record.exists():
                publish(folders.PUBLISHED, run.recorder.pools(), pages.published)
    if top_up and new and not any(new.values()):
        progress.say(f"no trial was run; all are those that {options.out} had")
    goals = {scenario.name: scenario.trials for scenario in run.plan.scenarios}
    return Finished(report, results, counted, before, goals)


def _name_of_selection(plan: Plan, mode: Mode) -> str:
    """Return a digest that two runs share if they ask for the same cells."""
    stacks = [str(stack.wanted) for stack in plan.stacks]
    scenarios = [scenario.asked_by for scenario in plan.scenarios]
    return digest(stacks, scenarios, [row.label for row in plan.rows], str(mode))


def _counted_cells(run: Run) -> list[CellResult]:
    """Return the cells for the gate. One that the run never got to has a reason filed for it."""
    run.recorder.excuse(run.recorder.unanswered(), Unavailable(BUDGET_SPENT))
    return run.recorder.cells_of_this_run()


def _settle(baseline: Results, run: Run, cells: list[Cell]) -> None:
    """Add trials to the cells that look worse than in the baseline."""

    def top_up(goals: Goals) -> None:
        have = {cell.setup.cell: len(cell.trials) for cell in run.recorder.cells_of_this_run()}
        missing = {key: goal - have[key] for key, goal in goals.items()}
        if not run.is_late():
            run_trials(run, {c: missing[c.setup.cell] for c in cells if c.setup.cell in missing})

    settle(baseline.cells, run.recorder.cells_of_this_run, top_up)
