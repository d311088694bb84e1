"""Says what became of each cell since a baseline. docs/pull-requests.md gives the statistics."""

from collections.abc import Sequence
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
    "newly failing",
    "changed in rate",
    "failing differently",
    "fixed",
    "no longer covered",
    "newly covered",
    "unchanged",
)
MOST_TRIALS = 60


class Count(NamedTuple):
    failures: int  # that were not expected
    trials: int


class _Rise(NamedTuple):
    """Failures that are commoner than in the baseline, be it by chance or not."""

    before: Count
    after: Count
    failures: list[Failure]


@dataclass(frozen=True)
class Change:
    """What became of one cell, or of one test of a suite."""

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
    def _latest(self) -> CellResult:
        cell = self.new or self.old
        assert cell
        return cell

    @property
    def setup(self) -> Setup:
        return self._latest.setup

    @property
    def test(self) -> str | None:
        return self._latest.test

    @property
    def is_regression(self) -> bool:
        return self.is_worse and self.is_supported

    @property
    def is_suspect(self) -> bool:
        return self.is_worse and not self.is_supported

    @property
    def new_findings(self) -> list[str]:
        """The signatures of the findings of `stress` that the baseline's cell does not have."""
        if not self.old:
            return []
        return [failure.signature for failure in self.new_failures if failure.finding]

    @property
    def more_contexts(self) -> tuple[int, int] | None:
        """The number of CUDA contexts before and after, if it has risen."""
        before = self.old.cuda_contexts if self.old else None
        after = self.new.cuda_contexts if self.new else None
        if before is not None and after is not None and after > before:
            return before, after
        return None


def compare(old: Sequence[CellResult], new: Sequence[CellResult]) -> list[Change]:
    """Return what became of each cell that has a verdict on either side, the worst first."""
    return changes_in([part for pair in pair_cells(old, new) for part in split_by_test(pair)])


def changes_in(pairs: Sequence[Pair]) -> list[Change]:
    """Return what `compare` does, for cells and tests that are paired already."""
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
            changes.append(Change("newly covered", None, new, new_failures=tuple(new.unexpected)))
    return sorted(changes, key=_worst_first)


def _is_flaky(cell: CellResult) -> bool:
    """Return whether its trials ended in different ways. Cases of `stress` are meant to."""
    if cell.cases:
        return False
    endings = {tuple(trial.failures) for trial in cell.trials}
    return len(endings) > 1


def _loss(old: CellResult, pair: Pair) -> Change:
    """Describe a cell or a test that had verdicts, and has none now."""
    skip_reason = None
    is_broken = False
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
    ranks = [FAILURES.index(failure.outcome) for failure in change.new_failures]
    gravest = min(ranks, default=0)
    return not change.is_regression, not change.is_worse, gravest, KINDS.index(change.kind)


def _count(cell: CellResult, expect: str | None) -> Count:
    return Count(cell.failed_with(set(FAILURES) - {expect}), len(cell.trials))


def _is_higher(one: Count, other: Count, alpha: float) -> bool:
    """Return whether the first rate is higher by more than chance explains."""
    chance = rates.chance_of_so_many(one.failures, one.trials, other.failures, other.trials)
    return chance <= alpha * (1 + 1e-9)


def _change(old: CellResult, new: CellResult, alpha: float) -> Change:
    """Describe a cell or a test that has verdicts on both sides."""
    if old.cases and new.cases:
        return _change_in_findings(old, new)
    before = _count(old, new.setup.expect)
    after = _count(new, new.setup.expect)
    if rises := _rises(old, new, before, after):
        if 0 < before.failures < before.trials:
            alpha /= 2  # two chances of a false alarm: all failures together, and the unknown ones
        has_stopped_passing = after.failures == after.trials
        return _worsening(old, new, rises, alpha, has_stopped_passing=has_stopped_passing)
    if old.failed and not new.failed:
        is_sure = _is_higher(Count(old.failed, before.trials), after, alpha)
        return Change("fixed", old, new, is_supported=is_sure)
    old_signatures = {failure.signature for failure in old.failures}
    if any(failure.signature not in old_signatures for failure in new.failures):
        return Change("failing differently" if old.failed else "unchanged", old, new)
    has_fallen = _is_higher(before, after, alpha)
    return Change("changed in rate" if has_fallen else "unchanged", old, new)


def _worsening(
    old: CellResult,
    new: CellResult,
    rises: Sequence[_Rise],
    alpha: float,
    *,
    has_stopped_passing: bool,
) -> Change:
    """Describe a cell that looks worse, and say how sure that is."""
    unknown: list[Failure] = []
    for rise in rises:
        if not rise.before.failures:
            unknown += rise.failures

    if not old.failed:
        kind = "newly failing"
    elif unknown:
        kind = "failing differently"
    else:
        kind = "changed in rate"

    is_sure = any(_is_higher(rise.after, rise.before, alpha) for rise in rises)
    next_look = None
    if not is_sure:
        looks = [_next_look(rise.before, rise.after, alpha) for rise in rises]
        next_look = max(filter(None, looks), default=None)
    return Change(
        kind,
        old,
        new,
        is_worse=True,
        is_supported=is_sure,
        is_in_doubt=not is_sure and (bool(unknown) or has_stopped_passing),
        next_look=next_look,
        new_failures=tuple(unknown or new.unexpected),
    )


def _rises(old: CellResult, new: CellResult, before: Count, after: Count) -> list[_Rise]:
    """Return any rise of all failures together, and any of those that the baseline lacks.

    The latter are counted apart, since the others may hide them.
    """
    rises = []
    has_higher_rate = after.failures * before.trials > before.failures * after.trials
    if has_higher_rate:
        rises.append(_Rise(before, after, new.unexpected))
    is_same_code = old.setup.stack.identity == new.setup.stack.identity

    def key_of(failure: Failure) -> tuple[str, str]:
        # Another version may have renamed the function that fails.
        what, _ = signature.parts_of(failure.signature)
        return failure.outcome, failure.signature if is_same_code else what

    known = {key_of(failure) for failure in old.failures}
    unknown = [failure for failure in new.unexpected if key_of(failure) not in known]
    if before.failures and unknown:
        failed = {id(trial) for failure in unknown for trial in failure.trials}
        rises.append(_Rise(Count(0, before.trials), Count(len(failed), after.trials), unknown))
    return rises


def _change_in_findings(old: CellResult, new: CellResult) -> Change:
    """Describe a cell of `stress`.

    Cases are the same on both sides and findings are confirmed, so this needs no statistics.
    """
    lacking = [failure for failure in new.unexpected if patches.is_lacking(failure, old, new)]
    by_is_new = grouped(lacking, lambda failure: patches.is_new(failure, old, new))
    brought = by_is_new.get(True, [])
    uncovered = by_is_new.get(False, [])
    in_doubt = by_is_new.get(None, [])

    fates = patches.fates_of_bugs(old, new)
    change = Change("unchanged", old, new, fates=fates, uncovered=tuple(uncovered))
    if brought or in_doubt:
        return replace(
            change,
            kind="failing differently" if old.failed else "newly failing",
            is_worse=True,
            is_supported=bool(brought),
            is_in_doubt=not brought,
            new_failures=tuple(brought or in_doubt),
        )
    if fates.fixed or uncovered or _has_lost_a_finding(old, new):
        return replace(change, kind="failing differently" if new.failed else "fixed")
    return change


def _has_lost_a_finding(old: CellResult, new: CellResult) -> bool:
    """Return whether one of the baseline's findings that is no known bug is gone."""
    # What is gone would be new if the two sides changed places.
    return any(
        not bug_of(old, failure) and patches.is_new(failure, old=new, new=old)
        for failure in old.unexpected
    )


def _next_look(before: Count, after: Count, alpha: float) -> int | None:
    """Return how many trials the cell should have before it is looked at again.

    That is twice as many, since each look is another chance of a false alarm. It is None if even
    failing in all that remain would not settle it.
    """
    remaining = MOST_TRIALS - after.trials
    at_worst = Count(after.failures + remaining, MOST_TRIALS)
    if remaining <= 0 or not _is_higher(at_worst, before, alpha):
        return None
    return min(2 * after.trials, MOST_TRIALS)
