"""Finds the cell of a baseline that each new cell, or each test of a suite, is compared with."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace

from rlmatrix.model.setup import Setup
from rlmatrix.model.stack import Stack
from rlmatrix.results.cells import CellResult


@dataclass(frozen=True)
class Pair:
    """A baseline's cell and a new one. Either may be missing, or be there without a verdict."""

    old: CellResult | None
    new: CellResult | None
    new_suite: CellResult | None = None  # the whole cell, where the two are one test's part


def pair_cells(old: Sequence[CellResult], new: Sequence[CellResult]) -> list[Pair]:
    """Pair every new cell, and add the baseline's cells that none was paired with."""
    # Later cells replace earlier ones under a key. So a patch is compared with the newest torchrl
    # beside it, and with an earlier patch before a release.
    ordered = sorted(
        old, key=lambda cell: (_is_from_source(cell.setup.stack), cell.setup.stack.sort_key())
    )
    measured = {key: cell for cell in ordered if cell.trials for key in _keys(cell.setup)}
    unmeasured = {key: cell for cell in ordered if not cell.trials for key in _keys(cell.setup)}
    pairs = []
    for cell in new:
        keys = list(_keys(cell.setup, any_torchrl=_is_from_source(cell.setup.stack)))
        partner = _closest(measured, keys) or _closest(unmeasured, keys)
        pairs.append(Pair(partner, cell))
    paired = {id(pair.old) for pair in pairs}
    return pairs + [Pair(cell, None) for cell in old if id(cell) not in paired]


def _closest(cells: dict[Hashable, CellResult], keys: Sequence[Hashable]) -> CellResult | None:
    """Return the cell under the first of these keys that has one."""
    for key in keys:
        if key in cells:
            return cells[key]
    return None


def _is_from_source(stack: Stack) -> bool:
    """Return whether a stack has a patch, built or not."""
    return stack.is_patched or bool(stack.sources)


def _keys(setup: Setup, *, any_torchrl: bool = True) -> Iterator[Hashable]:
    """Yield ever looser descriptions of a cell. Two cells that share one can be compared."""
    asked = setup.asked_as or setup.stack
    stacks = {
        "the same": setup.stack,
        # A new lock may move tensordict, a nightly or a specifier: just the change to look at.
        "any tensordict": setup.stack.with_(tensordict=None),
        "as asked for": asked.with_(tensordict=None),
    }
    if any_torchrl:
        stacks["any torchrl"] = setup.stack.with_(torchrl="", tensordict=None)
        stacks["any torchrl, as asked for"] = asked.with_(torchrl="", tensordict=None)
    for likeness, stack in stacks.items():
        key = (likeness, stack.identity, setup.work, setup.device, setup.mode)
        yield (*key, setup.engine)
        yield key


def split_by_test(pair: Pair) -> list[Pair]:
    """Return a pair for each test of a suite, and one for what happens outside its tests."""
    old = pair.old
    new = pair.new
    if not old or not new:
        return [pair]
    have_verdicts = old.trials and new.trials
    if not have_verdicts or not old.tests:
        return [pair]
    pairs = []
    for test in old.parts | new.parts:
        before = old.parts.get(test)
        after = new.parts.get(test)
        if after and after.failed and not before:
            # A new test that fails, or a file that no longer imports: the baseline had neither.
            passes = [replace(trial, outcome="pass", tests=None) for trial in old.trials]
            before = CellResult(old.setup, passes, test=test, is_absent=True)
        failed_before = before and before.failed
        if after and after.setup.expect and not failed_before:
            # `expect` covers the tests that failed in the baseline, and no others.
            after = replace(after, setup=replace(after.setup, expect=None))
        pairs.append(Pair(before, after, new))
    return pairs
