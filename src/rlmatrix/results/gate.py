"""The gate: whether new results are no worse, worse, or such that it cannot tell.

`judge` is pure, and `run`, `report`, `diff`, `comment` and the Action all call it. It fails
closed: whatever should have been measured and was not is a reason for CANNOT_TELL.
"""

import enum
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass

from rlmatrix.model.setup import Setup
from rlmatrix.model.trial import Record, Trial
from rlmatrix.results.cells import CellResult
from rlmatrix.results.changes import Change, changes_in
from rlmatrix.results.pairing import Pair, pair_cells, split_by_test

_RUN_AGAIN = "remove the cause, and run again with --resume"
_MORE_TRIALS = "add trials with `rlmatrix run --resume --baseline DIR`"
_MORE_BASELINE = "give the baseline more trials, with `rlmatrix run --publish` on its code"
_EXTEND_BASELINE = "fix the failure, declare it with `expect`, or add the cell to the baseline"
_RESTORE = "restore the file, or delete it and run its cells again"
_COMPLETE = (
    "repeat that run with --resume, and give the folders of all shards; "
    "or delete its file under runs/ if it is no longer wanted"
)
_RUN_MISSING = "run those cells too, or take them out of the baseline"


class Answer(enum.IntEnum):
    """The gate's answer. Its value is the command's exit status."""

    NO_WORSE = 0
    WORSE = 1
    CANNOT_TELL = 3


@dataclass(frozen=True)
class Results:
    """One side of a comparison: the new results, or the baseline."""

    cells: Sequence[CellResult]
    unread: Sequence[str] = ()  # the files that could not be read, each with the cause
    gaps: Sequence[str] = ()  # how the runs that made them are incomplete, each with the remedy
    # Whether these are known to be all the cells that were selected. If not, one that only the
    # baseline has may have been lost.
    has_every_selected_cell: bool = False


@dataclass(frozen=True)
class Reason:
    """One thing that keeps the gate from answering NO_WORSE."""

    answer: Answer
    text: str
    next_step: str | None = None
    setup: Setup | None = None
    test: str | None = None


@dataclass(frozen=True)
class Judgement:
    """All that the gate found: its reasons, and what changed since the baseline."""

    reasons: Sequence[Reason]
    changes: Sequence[Change] = ()

    @property
    def answer(self) -> Answer:
        """The answer of all reasons together. Worse stays worse, whatever else is unknown."""
        if any(reason.answer is Answer.WORSE for reason in self.reasons):
            return Answer.WORSE
        return Answer.CANNOT_TELL if self.reasons else Answer.NO_WORSE


def judge(new: Results, baseline: Results | None = None, *, any_failure: bool = False) -> Judgement:
    """Judge results against a baseline.

    With `any_failure`, or without a baseline, every failure that is not expected is worse.
    """
    whole_cells = pair_cells(baseline.cells if baseline else (), new.cells)
    pairs = [part for pair in whole_cells for part in split_by_test(pair)]
    changes = changes_in(pairs) if baseline else []
    reasons = list(_incomplete(new, baseline))
    if any_failure or not baseline:
        reasons += _failures(pairs)
    if baseline:
        measured = _measured_stacks_and_drivers(baseline)
        for change in changes:
            reasons += _reasons_in(change, measured)
        if not new.has_every_selected_cell:
            reasons += _missing_cells(whole_cells)
    for pair in pairs:
        reasons += _lost_trials(pair, is_fresh=new.has_every_selected_cell)
    if not any(cell.trials for cell in new.cells):
        reasons.append(Reason(Answer.CANNOT_TELL, "no trial reached a verdict", _RUN_AGAIN))
    return Judgement(reasons, changes)


def _incomplete(new: Results, baseline: Results | None) -> Iterator[Reason]:
    """Yield a reason for each file that cannot be read, and each gap in the new results."""
    unread_in_baseline = baseline.unread if baseline else ()
    for cause in [*unread_in_baseline, *new.unread]:
        yield Reason(Answer.CANNOT_TELL, f"cannot read {cause}", _RESTORE)
    for gap in new.gaps:
        yield Reason(Answer.CANNOT_TELL, gap, _COMPLETE)


def _failures(pairs: Sequence[Pair]) -> Iterator[Reason]:
    """Yield a reason for each new cell or test that has a failure which is not expected."""
    for pair in pairs:
        if pair.new and pair.new.unexpected:
            failure = pair.new.unexpected[0]
            text = f"{failure.outcome}: {failure.signature}"
            yield Reason(Answer.WORSE, text, setup=pair.new.setup, test=pair.new.test)


def _measured_stacks_and_drivers(baseline: Results) -> set[Hashable]:
    measured: set[Hashable] = set()
    for cell in baseline.cells:
        if cell.trials:
            measured.update(_stacks_and_drivers(cell.setup))
    return measured


def _stacks_and_drivers(setup: Setup, *, any_torchrl: bool = True) -> list[Hashable]:
    """Return a setup's stack, as locked and as asked for, each with its driver."""
    stacks = [setup.stack, setup.asked_as or setup.stack]
    if any_torchrl:  # a patch is no new stack, although its version is new
        stacks.append(setup.stack.with_(torchrl=""))
    driver = (setup.simulated, setup.driver)  # on any GPU and platform
    return [(stack.with_(tensordict=None).identity, driver) for stack in stacks]


def _reasons_in(change: Change, measured: set[Hashable]) -> Iterator[Reason]:
    """Yield the reason that a change gives, if any.

    `measured` has the stacks and drivers on which the baseline has verdicts.
    """
    setup = change.setup
    test = change.test
    if change.is_regression:
        text = change.kind
        if change.skip_reason:
            text = f"passed in the baseline, and now {change.skip_reason}"
        yield Reason(Answer.WORSE, text, setup=setup, test=test)
    elif change.is_in_doubt:
        next_step = _MORE_TRIALS if change.next_look else _MORE_BASELINE
        text = f"{change.kind}, in too few trials to be sure"
        yield Reason(Answer.CANNOT_TELL, text, next_step, setup, test)
    elif change.new_failures and not change.old:
        # A new stack or driver that fails is news. A new or renamed scenario could hide anything.
        ran_on = _stacks_and_drivers(setup, any_torchrl=setup.stack.is_patched)
        if not measured.isdisjoint(ran_on):
            text = "fails, and the baseline has no verdict to compare that with"
            yield Reason(Answer.CANNOT_TELL, text, _EXTEND_BASELINE, setup, test)


def _missing_cells(pairs: Sequence[Pair]) -> Iterator[Reason]:
    """Yield the baseline's cells of which the new results say nothing at all."""
    mentioned = {pair.new.setup.skip_key for pair in pairs if pair.new}
    for pair in pairs:
        old = pair.old
        if pair.new or not old or not old.trials:
            continue
        if mentioned.isdisjoint(old.setup.skips_replaced()):
            text = "is in the baseline, and not in the new results"
            yield Reason(Answer.CANNOT_TELL, text, _RUN_MISSING, old.setup)


def _lost_trials(pair: Pair, *, is_fresh: bool) -> Iterator[Reason]:
    """Yield what it means that trials of a cell, or of its tests, have no verdict."""
    if not pair.new:
        return
    # A suite that was compared test by test is in parts already.
    parts = {pair.new.test: pair.new} if pair.new_suite else pair.new.parts
    for test, part in parts.items():
        old = pair.old
        if old and not pair.new_suite:
            old = old.parts.get(test)
        if old and test is None and not pair.new.trials:
            old = pair.old  # the suite as a whole was lost
        for record in part.lost:
            answer = _answer_for_lost(record, part.setup, old, is_fresh=is_fresh)
            if answer is Answer.WORSE and not part.trials:
                continue  # its change says so
            if answer is not Answer.NO_WORSE:
                text = f"no verdict: {record.reason or record.outcome}"
                yield Reason(answer, text, _RUN_AGAIN, part.setup, test)


def _answer_for_lost(
    record: Record, setup: Setup, old: CellResult | None, *, is_fresh: bool
) -> Answer:
    """Judge a record without a verdict. The first of these that holds decides:

    no worse     it is another host's to run, or is the baseline's own record, or is a case of
                 `stress` that had no verdict in the baseline either
    worse        the code is broken, and passed in the baseline
    cannot tell  the host had trouble, or the baseline has a verdict
    no worse     the stack never could run it, or the baseline lost it in the same way
    cannot tell  anything else
    """
    had_no_host = record.obstacle is None and not setup.engine and not setup.remote
    if record.obstacle == "elsewhere" or had_no_host:
        return Answer.NO_WORSE
    before = old.records if old else []
    # Published results keep their old records, so two revisions of them share some.
    if not is_fresh and _is_among(record, before):
        return Answer.NO_WORSE
    if isinstance(record, Trial) and record.case is not None and old and old.cases:
        before = [trial for trial in old.started if trial.case_key == record.case_key]
        if before and record.case_key not in old.cases:
            return Answer.NO_WORSE
    if record.obstacle == "broken" and old and old.has_passes:
        return Answer.WORSE
    if record.obstacle == "trouble" or any(earlier.has_verdict for earlier in before):
        return Answer.CANNOT_TELL
    was_lost_before = any(_are_lost_the_same_way(earlier, record) for earlier in before)
    if record.obstacle == "unsupported" or was_lost_before:
        return Answer.NO_WORSE
    return Answer.CANNOT_TELL


def _is_among(record: Record, others: Sequence[Record]) -> bool:
    return any(other.id == record.id and other.reason == record.reason for other in others)


def _are_lost_the_same_way(one: Record, other: Record) -> bool:
    are_both_broken = one.obstacle == "broken" and other.obstacle == "broken"
    have_one_cause = one.outcome == other.outcome and one.reason == other.reason
    return are_both_broken or have_one_cause
