"""Says which known bugs the results show, and of each on which stacks it is absent."""

import enum
from collections.abc import Sequence

from rlmatrix.matrix.builtins import BUILTINS, Builtin
from rlmatrix.matrix.model import family_of
from rlmatrix.model.bug import Bug
from rlmatrix.model.setup import Setup
from rlmatrix.model.stack import Stack
from rlmatrix.model.trial import CaseKey, Trial
from rlmatrix.model.versions import natural
from rlmatrix.plan import bugs
from rlmatrix.results.cells import CellResult, Failure, Places, grouped


class Presence(enum.Enum):
    """From the answer that counts most, where a stack has several cells."""

    SEEN = "seen_on"
    ABSENT = "not_on"
    CANNOT_RUN = "cannot_run_on"
    CANNOT_TELL = "cannot_tell_on"


def builtin_of(setup: Setup) -> Builtin | None:
    """Return the built-in scenario that it runs, or None for the user's own work."""
    return BUILTINS.get(setup.uses or family_of(setup.scenario))


def bug_of(cell: CellResult, failure: Failure) -> Bug | None:
    """Return the known bug that a failure of a built-in scenario is."""
    bug = bugs.with_signature(failure.signature)
    if not bug or failure.finding:
        return bug
    # Without a case, a signature says less, and another release may have it for another cause.
    return bug if builtin_of(cell.setup) and bug.is_in(cell.setup.stack.torchrl) else None


def seen_in(cells: Sequence[CellResult]) -> dict[Bug, Places]:
    """Return each bug that these cells show, the worst first, with where."""
    places = ((cell, failure) for cell in cells for failure in cell.unexpected)
    by_bug = grouped(places, lambda place: bug_of(*place))
    return {bug: by_bug[bug] for bug in sorted(filter(None, by_bug), key=lambda b: b.severity)}


def best_example(places: Places) -> tuple[CellResult, Failure]:
    """Return a finding with a script if there is one, from the newest release that has it."""

    def rank(place: tuple[CellResult, Failure]) -> tuple[object, ...]:
        cell, failure = place
        has_script = bool(failure.finding and failure.finding.script)
        is_current = bool(failure.example.program)  # the first release stored none
        is_recorded = bool(failure.example.probe)
        return has_script, is_current, natural(cell.setup.stack.torchrl), is_recorded

    return max(places, key=rank)


def probes_of(cell: CellResult, bug: Bug) -> list[Trial | None]:
    """Return the trial of each of the bug's cases, or None for one that has not run."""
    keys = [CaseKey(known.signature, bugs.program_of(known.case, known.runs)) for known in bug.cases]
    return [cell.latest_by_case.get(key) for key in keys]


def presence_in(cell: CellResult, bug: Bug) -> Presence:
    """A bug is absent only if each of its cases that can run here ran, and did not show it."""
    if any(bug_of(cell, failure) is bug for failure in cell.failures):
        return Presence.SEEN
    if not cell.cases:
        return Presence.CANNOT_TELL
    possible = [p for p in probes_of(cell, bug) if not p or p.obstacle != "unsupported"]
    if not possible:
        return Presence.CANNOT_RUN
    had_its_chance = all(probe and probe.met_every_check for probe in possible)
    return Presence.ABSENT if had_its_chance else Presence.CANNOT_TELL


def presence_on(cells: Sequence[CellResult], bug: Bug) -> Presence:
    """Return the answer for one stack, from its cells."""
    answers = (presence_in(cell, bug) for cell in cells)
    return min(answers, key=[*Presence].index, default=Presence.CANNOT_TELL)


def stacks_by_presence(cells: Sequence[CellResult], bug: Bug) -> dict[Presence, list[Stack]]:
    """Sort the stacks that `stress` searched, or on which a scenario showed the bug."""
    found: dict[Presence, list[Stack]] = {kind: [] for kind in Presence}
    for stack, here in grouped(cells, lambda cell: cell.setup.stack).items():
        presence = presence_on(here, bug)
        if presence is Presence.SEEN or any(cell.is_search for cell in here):
            found[presence].append(stack)
    return found
