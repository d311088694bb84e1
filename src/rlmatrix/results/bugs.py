"""Says which known bugs the results show, and of each on which stacks it is absent."""

import enum
from collections.abc import Sequence

from rlmatrix.matrix.builtins import BUILTINS, Builtin
from rlmatrix.matrix.model import family_of
from rlmatrix.model.bug import Bug
from rlmatrix.model.setup import Setup
from rlmatrix.model.stack import Stack
from rlmatrix.model.trial import CaseKey, Finding, Trial
from rlmatrix.model.versions import natural_key
from rlmatrix.plan import bugs
from rlmatrix.results.cells import CellResult, Failure, Sightings, grouped


class Presence(enum.Enum):
    """Whether a bug is on a stack. Of several cells' answers, the one listed first counts."""

    SEEN = "seen_on"
    ABSENT = "not_on"
    CANNOT_RUN = "cannot_run_on"
    CANNOT_TELL = "cannot_tell_on"


def builtin_of(setup: Setup) -> Builtin | None:
    """Return the built-in scenario that a setup runs, or None for the user's own work."""
    return BUILTINS.get(setup.uses or family_of(setup.scenario))


def bug_of(cell: CellResult, failure: Failure) -> Bug | None:
    """Return the known bug that a failure of a built-in scenario is."""
    bug = bugs.with_signature(failure.signature)
    if not bug:
        return None
    is_expected_here = bug.is_in(cell.setup.stack.torchrl)
    if failure.finding:
        return bug if is_expected_here else (_broader_bug(cell, failure.finding) or bug)
    # Without a case, a signature says less, and another release may have it for another cause.
    return bug if builtin_of(cell.setup) and is_expected_here else None


def _broader_bug(cell: CellResult, finding: Finding) -> Bug | None:
    """Return a bug of this release that gives the same symptom with a part of these settings."""
    for other in cell.failures:
        if not other.finding or other.finding.symptom != finding.symptom:
            continue
        is_a_part = all(finding.case.get(key) == value for key, value in other.finding.case.items())
        bug = bugs.with_signature(other.signature)
        if is_a_part and bug and bug.is_in(cell.setup.stack.torchrl):
            return bug
    return None


def seen_in(cells: Sequence[CellResult]) -> dict[Bug, Sightings]:
    """Return each bug that these cells show, the worst first, and where it was seen."""
    by_bug: dict[Bug, Sightings] = {}
    for cell in cells:
        for failure in cell.unexpected:
            if bug := bug_of(cell, failure):
                by_bug.setdefault(bug, []).append((cell, failure))
    worst_first = sorted(by_bug, key=lambda bug: bug.severity)
    return {bug: by_bug[bug] for bug in worst_first}


def best_example(places: Sightings) -> tuple[CellResult, Failure]:
    """Return a finding with a script if there is one, from the newest release that has it.

    There a recorded case comes first, then one that is no rare race, and then the shortest script.
    """

    def rank(place: tuple[CellResult, Failure]) -> tuple[object, ...]:
        cell, failure = place
        script = (failure.finding and failure.finding.script) or ""
        is_current = bool(failure.example.program)  # the first release stored none
        is_recorded = any(trial.probe == failure.signature for trial in failure.trials)
        release = natural_key(cell.setup.stack.torchrl)
        bug = bug_of(cell, failure)
        is_reliable = not (bug and bug.is_rare_as(failure.signature))
        length = len(script.splitlines())
        return bool(script), is_current, release, is_recorded, is_reliable, -length

    return max(places, key=rank)


def probes_of(cell: CellResult, bug: Bug) -> list[Trial | None]:
    """Return the trial of each of the bug's cases, or None for one that has not run."""
    probes = []
    for known in bug.cases:
        key = CaseKey(known.signature, bugs.program_of(known.case, known.runs))
        probes.append(cell.latest_by_case.get(key))
    return probes


def presence_in(cell: CellResult, bug: Bug) -> Presence:
    """Return what one cell says of a bug.

    The bug is absent only if each of its cases that can run here ran, and did not show it. The
    passes of a rare race are not enough, since its rate differs from one machine to the next.
    """
    if any(bug_of(cell, failure) is bug for failure in cell.failures):
        return Presence.SEEN
    is_behind_a_broader_bug = any(failure.signature in bug.signatures for failure in cell.failures)
    if is_behind_a_broader_bug or not cell.cases:
        return Presence.CANNOT_TELL
    possible = {
        known: probe
        for known, probe in zip(bug.cases, probes_of(cell, bug), strict=True)
        if not probe or probe.obstacle != "unsupported"
    }
    if not possible:
        return Presence.CANNOT_RUN
    if all(known.is_rare for known in possible):
        return Presence.CANNOT_TELL
    had_its_chance = all(probe and probe.met_every_check for probe in possible.values())
    return Presence.ABSENT if had_its_chance else Presence.CANNOT_TELL


def presence_on(cells: Sequence[CellResult], bug: Bug) -> Presence:
    """Return what the cells of one stack together say of a bug."""
    presences = {presence_in(cell, bug) for cell in cells}
    for presence in Presence:
        if presence in presences:
            return presence
    return Presence.CANNOT_TELL


def stacks_by_presence(cells: Sequence[CellResult], bug: Bug) -> dict[Presence, list[Stack]]:
    """Group the stacks that `stress` searched, or on which a scenario showed the bug."""
    stacks: dict[Presence, list[Stack]] = {presence: [] for presence in Presence}
    for stack, its_cells in grouped(cells, lambda cell: cell.setup.stack).items():
        presence = presence_on(its_cells, bug)
        if presence is Presence.SEEN or any(cell.is_search for cell in its_cells):
            stacks[presence].append(stack)
    return stacks
