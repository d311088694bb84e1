"""Says of each known bug on which stacks it was seen, and on which it is absent."""

import enum
from collections.abc import Sequence

from rlmatrix.model.bug import Bug
from rlmatrix.model.stack import Stack
from rlmatrix.plan import bugs
from rlmatrix.results.cells import CellResult



class Presence(enum.Enum):
    """From the answer that counts most, where a stack has several cells."""

    SEEN = "seen_on"
    CANNOT_TELL = "cannot_tell_on"
    ABSENT = "not_on"
    CANNOT_RUN = "cannot_run_on"


def presence_in(cell: CellResult, bug: Bug) -> Presence:
    """A bug is absent only if each of its cases that can run here ran, and did not show it."""
    if any(bugs.with_signature(failure.signature) is bug for failure in cell.failures):
        return Presence.SEEN
    latest = {trial.case_key: trial for trial in cell.records}
    keys = [(known.signature, bugs.program_of(known.case, known.runs)) for known in bug.cases]
    probes = [latest.get(key) for key in keys]
    possible = [probe for probe in probes if not probe or probe.obstacle != "unsupported"]
    if not possible:
        return Presence.CANNOT_RUN
    had_its_chance = all(probe and probe.met_every_check for probe in possible)
    return Presence.ABSENT if had_its_chance else Presence.CANNOT_TELL


def stacks_by_presence(cells: Sequence[CellResult], bug: Bug) -> dict[Presence, list[Stack]]:
    answers: dict[Stack, list[Presence]] = {}
    for cell in cells:
        presence = presence_in(cell, bug)
        if presence is Presence.SEEN or not cell.setup.is_narrowed:
            answers.setdefault(cell.setup.stack, []).append(presence)
    best = {stack: min(found, key=[*Presence].index) for stack, found in answers.items()}
    return {kind: [stack for stack in best if best[stack] is kind] for kind in Presence}
