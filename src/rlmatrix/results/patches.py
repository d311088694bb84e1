"""What became of the known bugs, and of other findings, between two runs of `stress`."""

from dataclasses import dataclass, field

from rlmatrix.model.bug import Bug
from rlmatrix.plan import bugs
from rlmatrix.results.bugs import Presence, bug_of, presence_in
from rlmatrix.results.cells import CellResult, Failure


@dataclass(frozen=True)
class Fates:
    """Of the known bugs that either side has."""

    fixed: list[Bug] = field(default_factory=list)
    still_there: list[Bug] = field(default_factory=list)
    back: list[Bug] = field(default_factory=list)
    cannot_tell: list[Bug] = field(default_factory=list)


def fates_of_bugs(old: CellResult, new: CellResult) -> Fates:
    fates = Fates()
    for bug in sorted(bugs.known(), key=lambda bug: bug.severity):
        before, after = presence_in(old, bug), presence_in(new, bug)
        if after is Presence.SEEN:
            failures = (failure for failure in new.failures if bug_of(new, failure) is bug)
            answers = {is_new(failure, old, new) for failure in failures}
            if True in answers:
                fates.back.append(bug)
            else:
                (fates.still_there if False in answers else fates.cannot_tell).append(bug)
        elif before is Presence.SEEN:
            (fates.fixed if after is Presence.ABSENT else fates.cannot_tell).append(bug)
    return fates


def is_lacking(failure: Failure, old: CellResult, new: CellResult) -> bool:
    """Whether the baseline has neither this finding nor its bug."""
    bug = bug_of(new, failure)
    if bug and presence_in(old, bug) is Presence.SEEN:
        return False
    return all(failure.signature != other.signature for other in old.failures)


def is_known_to_be_absent(failure: Failure, old: CellResult, new: CellResult) -> bool:
    bug = bug_of(new, failure)
    return bool(bug and presence_in(old, bug) is Presence.ABSENT)


def is_new(failure: Failure, old: CellResult, new: CellResult) -> bool | None:
    """Whether the change brought it, and did not just uncover it. None if nothing tells."""
    if not is_lacking(failure, old, new):
        return False
    tried = (failure.finding and failure.finding.on_baseline) or {}
    if str(old.setup.stack) in tried:
        return not tried[str(old.setup.stack)]
    had_its_chance = any(trial.case_key in old.cases for trial in failure.trials)
    return True if had_its_chance or is_known_to_be_absent(failure, old, new) else None
