"""Classes each cell. docs/pull-requests.md gives the statistics."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from rlmatrix.model.setup import Setup
from rlmatrix.model.verdict import FAILURES
from rlmatrix.outcome import signature
from rlmatrix.results import patches, rates
from rlmatrix.results.bugs import bug_of
from rlmatrix.results.cells import CellResult, Failure, grouped
from rlmatrix.results.pairing import Pair, pair_cells, split_by_test

KINDS = (
    *("newly failing", "changed in rate", "failing differently", "fixed"),
    *("no longer covered", "newly covered", "unchanged"),
)
MOST_TRIALS = 60
Count = tuple[int, int]  # failures that were not expected, and trials


class _Rise(NamedTuple):
    before: Count
    after: Count
    failures: list[Failure]


@dataclass(frozen=True)
class Change:
    kind: str
    old: CellResult | None
    new: CellResult | None
    is_worse: bool = False
    is_supported: bool = True
    # Unconfirmed, and more than a flaky cell's usual ups and downs, so the gate cannot pass it.
    is_in_doubt: bool = False
    # How many trials the new cell should have before it is looked at again.
    next_look: int | None = None
    new_failures: tuple[Failure, ...] = ()  # that make it worse, or that have no baseline
    skip_reason: str | None = None  # why a cell that was tried again has no verdict now
    fates: patches.Fates | None = None  # of the known bugs, where both sides ran `stress`
    uncovered: tuple[Failure, ...] = ()  # that the baseline lacks, and whose cases fail there too

    @property
    def setup(self) -> Setup:
        return next(cell.setup for cell in (self.new, self.old) if cell)

    @property
    def test(self) -> str | None:
        return next(cell.test for cell in (self.new, self.old) if cell)

    @property
    def is_regression(self) -> bool:
        return self.is_worse and self.is_supported

    @property
    def is_suspect(self) -> bool:
        return self.is_worse and not self.is_supported

    @property
    def new_findings(self) -> list[str]:
        """Of `stress`, by their signatures."""
        return [each.signature for each in self.new_failures if each.finding and self.old]

    @property
    def more_contexts(self) -> tuple[int, int] | None:
        before, after = (cell and cell.cuda_contexts for cell in (self.old, self.new))
        if isinstance(before, int) and isinstance(after, int) and after > before:
            return before, after
        return None


def compare(old: Sequence[CellResult], new: Sequence[CellResult]) -> list[Change]:
    """Return what became of each cell that has a verdict on either side, the worst first."""
    return changes_in([part for pair in pair_cells(old, new) for part in split_by_test(pair)])


def changes_in(pairs: Sequence[Pair]) -> list[Change]:
    """As `compare`, for cells and tests that are paired already."""
    # The chance of a false alarm is shared among the cells that could raise one. The baseline
    # alone says which those are, so that one cell's breaking never raises the bar for another.
    flaky = sum(_is_flaky(pair.old) for pair in pairs if pair.old and pair.new)
    alpha = rates.ALPHA / max(1, flaky)
    changes = []
    for pair in pairs:
        old = pair.old if pair.old and pair.old.trials else None
        new = pair.new if pair.new and pair.new.trials else None
        if old and new:
            changes.append(_change(old, new, alpha))
        elif old:
            changes.append(_loss(old, pair))
        elif new:
            changes.append(Change("newly covered", None, new, new_failures=(*new.unexpected,)))
    return sorted(changes, key=_worst_first)


def _is_flaky(cell: CellResult) -> bool:
    return not cell.cases and len({(*trial.failures,) for trial in cell.trials}) > 1


def _loss(old: CellResult, pair: Pair) -> Change:
    """Describe a cell or a test that had verdicts, and has none now."""
    skip_reason, is_broken = None, False
    if pair.new and pair.new.records:
        last = pair.new.records[-1]
        skip_reason = f"the test is {last.outcome} now" if old.test else last.reason
        is_broken = any(record.obstacle == "broken" for record in pair.new.lost)
    elif pair.new_suite and old.test:
        skip_reason, is_broken = _why_gone(old.test, pair.new_suite)
    is_worse = is_broken and old.has_passes
    return Change("no longer covered", old, None, is_worse=is_worse, skip_reason=skip_reason)


def _why_gone(test: str, suite: CellResult) -> tuple[str, bool]:
    """Return why a suite no longer has this test, and whether that is a breakage."""
    for name, part in suite.tests.items():
        if test.startswith((f"{name}::", f"{name}/")):
            if part.failed or any(record.obstacle == "broken" for record in part.lost):
                return "the test can no longer be collected", True
            return f"the test's file is {part.records[-1].outcome} now", False
    return "the test is gone", False


def _worst_first(change: Change) -> tuple[bool, bool, int, int]:
    gravest = min((FAILURES.index(each.outcome) for each in change.new_failures), default=0)
    return not change.is_regression, not change.is_worse, gravest, KINDS.index(change.kind)


def _count(cell: CellResult, expect: str | None) -> Count:
    return cell.failed_with({*FAILURES} - {expect}), len(cell.trials)


def _is_higher(one: Count, other: Count, alpha: float) -> bool:
    return rates.chance_of_so_many(*one, *other) <= alpha * (1 + 1e-9)


def _change(old: CellResult, new: CellResult, alpha: float) -> Change:
    if old.cases and new.cases:
        return _change_in_findings(old, new)
    before, after = (_count(cell, new.setup.expect) for cell in (old, new))
    rises = [*_rises(old, new, before, after)]
    if rises:
        unknown = [each for rise in rises if not rise.before[0] for each in rise.failures]
        kind = "failing differently" if unknown else "changed in rate"
        if 0 < before[0] < before[1]:
            alpha /= 2  # two chances of a false alarm: all failures together, and the unknown ones
        is_sure = any(_is_higher(each.after, each.before, alpha) for each in rises)
        looks = (_next_look(each.before, each.after, alpha) for each in rises if not is_sure)
        has_stopped_passing = after[0] == after[1]
        return Change(
            kind if old.failed else "newly failing",
            old,
            new,
            is_worse=True,
            is_supported=is_sure,
            is_in_doubt=not is_sure and (bool(unknown) or has_stopped_passing),
            next_look=max(filter(None, looks), default=None),
            new_failures=(*(unknown or new.unexpected),),
        )
    if old.failed and not new.failed:
        return Change(
            "fixed", old, new, is_supported=_is_higher((old.failed, before[1]), after, alpha)
        )
    if {each.signature for each in new.failures} - {each.signature for each in old.failures}:
        return Change("failing differently" if old.failed else "unchanged", old, new)
    return Change("changed in rate" if _is_higher(before, after, alpha) else "unchanged", old, new)


def _rises(old: CellResult, new: CellResult, before: Count, after: Count) -> Iterator[_Rise]:
    """Of all failures together, and of those that the baseline lacks, which others may hide."""
    if after[0] * before[1] > before[0] * after[1]:
        yield _Rise(before, after, new.unexpected)
    is_same_code = old.setup.stack.identity == new.setup.stack.identity

    def name(failure: Failure) -> tuple[str, str]:
        """Another version may have renamed the function that fails."""
        what, _ = signature.parts_of(failure.signature)
        return failure.outcome, failure.signature if is_same_code else what

    known = {name(each) for each in old.failures}
    if before[0] and (unknown := [each for each in new.unexpected if name(each) not in known]):
        trials = {id(trial) for each in unknown for trial in each.trials}
        yield _Rise((0, before[1]), (len(trials), after[1]), unknown)


def _change_in_findings(old: CellResult, new: CellResult) -> Change:
    """Cases are the same on both sides and findings are confirmed, so this needs no statistics."""
    lacking = [failure for failure in new.unexpected if patches.is_lacking(failure, old, new)]
    answers = grouped(lacking, lambda failure: patches.is_new(failure, old, new))
    fates, uncovered = patches.fates_of_bugs(old, new), (*answers.get(False, ()),)
    change = Change("unchanged", old, new, fates=fates, uncovered=uncovered)
    if added := answers.get(True) or answers.get(None):
        return replace(
            change,
            kind="failing differently" if old.failed else "newly failing",
            is_worse=True,
            is_supported=True in answers,
            is_in_doubt=True not in answers,
            new_failures=(*added,),
        )
    gone = (f for f in old.unexpected if not bug_of(old, f) and patches.is_new(f, new, old))
    if fates.fixed or uncovered or any(gone):
        return replace(change, kind="failing differently" if new.failed else "fixed")
    return change


def _next_look(before: Count, after: Count, alpha: float) -> int | None:
    """Twice the trials, since each look is another chance of a false alarm. None if even
    failing in all that remain would not settle it."""
    failures, trials = after
    at_worst = (failures + MOST_TRIALS - trials, MOST_TRIALS)
    if trials >= MOST_TRIALS or not _is_higher(at_worst, before, alpha):
        return None
    return min(2 * trials, MOST_TRIALS)
