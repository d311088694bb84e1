"""What became of the known bugs, and of other findings, between two runs of `stress`."""

from dataclasses import dataclass, field

from rlmatrix.model.bug import Bug
from rlmatrix.plan import bugs
from rlmatrix.results.bugs import Presence, bug_of, presence_in
from rlmatrix.results.cells import CellResult, Failure


@dataclass(frozen=True)
class Fates:
    """The known bugs that either side has, by what became of them."""

    fixed: list[Bug] = field(default_factory=list)
    still_there: list[Bug] = field(default_factory=list)
    back: list[Bug] = field(default_factory=list)
    cannot_tell: list[Bug] = field(default_factory=list)


def fates_of_bugs(old: CellResult, new: CellResult) -> Fates:
    """Return what became of each known bug that either cell shows, the worst first."""
    fates = Fates()
    for bug in sorted(bugs.known(), key=lambda bug: bug.severity):
        before = presence_in(old, bug)
        after = presence_in(new, bug)
        if after is Presence.SEEN:
            failures = [failure for failure in new.failures if bug_of(new, failure) is bug]
            are_new = {is_new(failure, old, new) for failure in failures}
            if True in are_new:
                fates.back.append(bug)
            elif False in are_new:
                fates.still_there.append(bug)
            else:
                fates.cannot_tell.append(bug)
        elif before is Presence.SEEN and after is Presence.ABSENT:
            fates.fixed.append(bug)
        elif before is Presence.SEEN:
            fates.cannot_tell.append(bug)
    return fates


def is_lacking(failure: Failure, old: CellResult, new: CellResult) -> bool:
    """Return whether the baseline has neither this finding nor its bug."""
    bug = bug_of(new, failure)
    if bug and presence_in(old, bug) is Presence.SEEN:
        return False
    if bug and bug.is_rare_as(failure.signature) and bug.is_in(old.setup.stack.torchrl):
        return False  # the baseline's release has this race, and its run missed it
    return all(failure.signature != other.signature for other in old.failures)


def is_known_to_be_absent(failure: Failure, old: CellResult, new: CellResult) -> bool:
    """Return whether this is a known bug whose cases ran on the baseline and did not show it."""
    bug = bug_of(new, failure)
    return bool(bug and presence_in(old, bug) is Presence.ABSENT)


def is_new(failure: Failure, old: CellResult, new: CellResult) -> bool | None:
    """Return whether the change brought a failure, and did not just uncover it.

    Returns None if nothing tells.
    """
    if not is_lacking(failure, old, new):
        return False
    fails_on = failure.finding.on_baseline if failure.finding else None
    old_stack = str(old.setup.stack)
    if fails_on and old_stack in fails_on:
        return not fails_on[old_stack]
    had_its_chance = any(trial.case_key in old.cases for trial in failure.trials)
    if had_its_chance or is_known_to_be_absent(failure, old, new):
        return True
    return None
