"""Tells what a patch broke from what it uncovered, by trying its findings on the baseline."""

import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from rlmatrix.lock import checkout
from rlmatrix.model.errors import Unavailable
from rlmatrix.model.stack import Stack
from rlmatrix.model.text import plural
from rlmatrix.model.verdict import severity_of
from rlmatrix.plan.stacks import PlannedStack
from rlmatrix.results import patches
from rlmatrix.results.cells import CellResult, Failure
from rlmatrix.results.pairing import pair_cells
from rlmatrix.results.recorder import Recorder
from rlmatrix.run.cell import Cell
from rlmatrix.run.context import Run
from rlmatrix.run.locking import lock_cell
from rlmatrix.run.trials import run_trials
from rlmatrix.system import harness, progress

_RUNS = 2  # of a case on the baseline's stack
_MOST_NEW = 3  # after which the patch is known to be worse, and the rest need not be tried


def try_findings_on_baseline(run: Run, baseline: Sequence[CellResult], cells: list[Cell]) -> None:
    """Store with each finding that the baseline lacks whether its case fails on that stack."""
    by_pool = {cell.setup.pool: cell for cell in cells}
    for pair in pair_cells(baseline, run.recorder.cells_of_this_run()):
        old = pair.old
        new = pair.new
        if not old or not new:
            continue
        both_ran_stress = old.cases and new.cases
        is_another_stack = old.setup.stack.identity != new.setup.stack.identity
        if both_ran_stress and new.setup.stack.is_patched and is_another_stack:
            _try_findings(run, by_pool[new.setup.pool], old, new)


def _try_findings(run: Run, cell: Cell, old: CellResult, new: CellResult) -> None:
    """Try one cell's findings that are in doubt on the baseline's stack, the worst first."""
    old_stack = str(old.setup.stack)
    in_doubt = [failure for failure in new.unexpected if _is_in_doubt(failure, old, new)]
    in_doubt.sort(key=lambda failure: severity_of(failure.outcome, failure.signature))
    if in_doubt:
        progress.say(f"trying {plural(len(in_doubt), 'finding')} on the baseline's {old_stack}")
    new_findings = 0
    for failure in in_doubt:
        if run.is_late() or new_findings == _MOST_NEW:
            return
        try:
            fails = _fails_on(run, cell, _as_wanted(old, run), failure)
        except Unavailable as error:
            progress.say(f"the baseline's stack cannot be had: {error}")
            return
        if fails is None:
            continue
        _store_answer(run, cell, failure, {old_stack: fails})
        if not fails:
            new_findings += 1


def _is_in_doubt(failure: Failure, old: CellResult, new: CellResult) -> bool:
    """Return whether only a run on the baseline's stack can tell if it has this finding too."""
    if not failure.finding:
        return False
    was_tried = str(old.setup.stack) in (failure.finding.on_baseline or {})
    if was_tried or not patches.is_lacking(failure, old, new):
        return False
    return not patches.is_known_to_be_absent(failure, old, new)


def _as_wanted(old: CellResult, run: Run) -> Stack:
    """Return the baseline's stack, with what it had built from source as that commit."""
    stack = old.setup.stack
    for package in ("torchrl", "tensordict"):
        _, is_built, commit = (stack[package] or "").partition("+g")
        if not is_built:
            continue
        source = _source_of(package, run)
        has_edits = "." in commit
        if not source or has_edits:
            raise Unavailable(f"its {package} has edits, or the matrix does not name its source")
        at_commit = checkout.source_at(source, run.plan.source.folder, commit)
        stack = stack.with_(**{package: at_commit})
    return stack


def _source_of(package: str, run: Run) -> str | None:
    """Return the first source that one of the plan's stacks builds this package from."""
    for stack in run.plan.stacks:
        if source := stack.wanted.sources.get(package):
            return source
    return None


def _fails_on(run: Run, cell: Cell, stack: Stack, failure: Failure) -> bool | None:
    """Return whether a finding's case fails on a stack, in its way or before it gets so far.

    Returns None if the trials there do not tell.
    """
    assert failure.finding and cell.host
    scenario = cell.scenario.with_case(harness.case_in_words(failure.finding.case))
    with tempfile.TemporaryDirectory() as folder:  # it is no cell that the user asked for
        plan = replace(run.plan, scenarios=[scenario])
        side_run = replace(run, plan=plan, recorder=Recorder(Path(folder)))
        planned = PlannedStack(stack, stack)
        old_cell = lock_cell(side_run, planned, cell.host, cell.driver, cell.mode)
        trials = run_trials(side_run, {old_cell: _RUNS})[old_cell]
    for trial in trials:
        for finding in trial.findings:
            if finding.symptom == failure.finding.symptom or finding.hides_others:
                return True
    # What the baseline cannot run is the patch's own, and so is its failure.
    is_conclusive = all(trial.has_verdict or trial.obstacle == "unsupported" for trial in trials)
    if trials and is_conclusive:
        return False
    return None


def _store_answer(run: Run, cell: Cell, failure: Failure, answer: dict[str, bool]) -> None:
    """File the finding's trial again, with the answer added to the finding's `on_baseline`."""
    stored = run.recorder.result(cell.setup).started
    trial = next(trial for trial in stored if trial.id == failure.example.id)
    findings = []
    for finding in trial.findings:
        if finding.signature == failure.signature:
            on_baseline = (finding.on_baseline or {}) | answer
            findings.append(replace(finding, on_baseline=on_baseline))
        else:
            findings.append(finding)
    run.recorder.add(cell.setup, replace(trial, findings=tuple(findings)))
