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
        old, new = pair.old, pair.new
        if not (old and new and old.cases and new.cases and new.setup.stack.is_patched):
            continue
        if old.setup.stack.identity != new.setup.stack.identity:
            _try_on(run, by_pool[new.setup.pool], old, new)


def _try_on(run: Run, cell: Cell, old: CellResult, new: CellResult) -> None:
    name, new_ones = str(old.setup.stack), 0
    in_doubt = [
        failure
        for failure in new.unexpected
        if failure.finding
        and name not in (failure.finding.on_baseline or {})
        and patches.is_lacking(failure, old, new)
        and not patches.is_known_to_be_absent(failure, old, new)
    ]
    if in_doubt:
        progress.say(f"trying {plural(len(in_doubt), 'finding')} on the baseline's {name}")
    for failure in sorted(in_doubt, key=lambda f: severity_of(f.outcome, f.signature)):
        if run.is_late() or new_ones == _MOST_NEW:
            return
        try:
            fails = _fails_on(run, cell, _as_wanted(old, run), failure)
        except Unavailable as error:
            progress.say(f"the baseline's stack cannot be had: {error}")
            return
        if fails is not None:
            _store(run, cell, failure, {name: fails})
            new_ones += not fails


def _as_wanted(old: CellResult, run: Run) -> Stack:
    """Return the baseline's stack, with what it had built from source as that commit."""
    stack = old.setup.stack
    for package in ("torchrl", "tensordict"):
        _, is_built, commit = (stack[package] or "").partition("+g")
        if not is_built:
            continue
        places = (planned.wanted.sources.get(package) for planned in run.plan.stacks)
        place = next(filter(None, places), None)
        if not place or "." in commit:
            raise Unavailable(f"its {package} has edits, or the matrix does not name its source")
        stack = stack.with_(**{package: checkout.source_at(place, run.plan.source.folder, commit)})
    return stack


def _fails_on(run: Run, cell: Cell, stack: Stack, failure: Failure) -> bool | None:
    """Whether the finding's case fails there, in its way or before it gets so far."""
    assert failure.finding and cell.host
    scenario = cell.scenario.with_case(harness.case_in_words(failure.finding.case))
    with tempfile.TemporaryDirectory() as folder:  # it is no cell that the user asked for
        plan = replace(run.plan, scenarios=[scenario])
        aside = replace(run, plan=plan, recorder=Recorder(Path(folder)))
        there = lock_cell(aside, PlannedStack(stack, stack), cell.host, cell.driver, cell.mode)
        trials = run_trials(aside, {there: _RUNS})[there]
    findings = [finding for trial in trials for finding in trial.findings]
    if any(f.symptom == failure.finding.symptom or f.hides_others for f in findings):
        return True
    # What the baseline cannot run is the patch's own, and so is its failure.
    is_told = all(trial.has_verdict or trial.obstacle == "unsupported" for trial in trials)
    return False if trials and is_told else None


def _store(run: Run, cell: Cell, failure: Failure, answer: dict[str, bool]) -> None:
    stored = run.recorder.result(cell.setup).started
    trial = next(trial for trial in stored if trial.id == failure.example.id)
    findings = (
        replace(finding, on_baseline={**(finding.on_baseline or {}), **answer})
        if finding.signature == failure.signature
        else finding
        for finding in trial.findings
    )
    run.recorder.add(cell.setup, replace(trial, findings=(*findings,)))
