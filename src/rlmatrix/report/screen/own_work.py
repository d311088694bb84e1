"""The part of a report about the user's own programs: their notes, and what a stack changes."""

import itertools
from collections.abc import Iterator, Sequence

from rlmatrix.model.setup import Mode
from rlmatrix.model.text import one_line, plural
from rlmatrix.model.trial import Trial
from rlmatrix.model.versions import natural
from rlmatrix.report import labels
from rlmatrix.report.document import Block, Bullets, Heading, Paragraph
from rlmatrix.results import own_work
from rlmatrix.results.bugs import builtin_of
from rlmatrix.results.cells import CellResult, grouped

_MOST_NOTES, _MOST_KEYS = 20, 8


def blocks(cells: Sequence[CellResult], reruns: Sequence[CellResult]) -> Iterator[Block]:
    own = [cell for cell in cells if not builtin_of(cell.setup)]
    if notes := [*_notes(own)]:
        yield Bullets(notes)
    watched = [cell for cell in own if any(trial.collectors for trial in cell.trials)]
    by_work = grouped(watched, lambda cell: (labels.scenario(cell.setup), labels.site(cell.setup)))
    for (scenario, _), stacks in by_work.items():
        if len(stacks) > 1:
            stacks.sort(key=lambda cell: natural(cell.setup.stack.torchrl))
            yield Heading(f"What an upgrade changes for {scenario}")
            yield from _upgrades(stacks, reruns)


def _notes(cells: Sequence[CellResult]) -> Iterator[str]:
    """Yield each note once, with its stacks unless it holds on all."""
    places = ((note, cell) for cell in cells for note in (*labels.matches(cell), *cell.notes))
    by_note = grouped(places, lambda place: (place[0], labels.scenario(place[1].setup)))
    has_one_scenario = len({labels.scenario(cell.setup) for cell in cells}) == 1
    for (note, scenario), found in [*by_note.items()][:_MOST_NOTES]:
        where = [] if has_one_scenario else [scenario]
        if len(found) < sum(labels.scenario(cell.setup) == scenario for cell in cells):
            releases = dict.fromkeys(cell.setup.stack.torchrl for _, cell in found)
            where.append(f"torchrl {', '.join(releases)}")
        yield one_line(f"Note ({', '.join(where)}): {note}" if where else f"Note: {note}")
    if len(by_note) > _MOST_NOTES:
        yield f"And {plural(len(by_note) - _MOST_NOTES, 'more note')}."


def _upgrades(stacks: Sequence[CellResult], reruns: Sequence[CellResult]) -> Iterator[Block]:
    for old, new in itertools.pairwise(stacks):
        yield Paragraph(f"From {old.setup.stack} to {new.setup.stack}:")
        yield Bullets([*_changes(old, new, reruns)])
    clean = [
        str(cell.setup.stack)
        for cell in stacks
        if cell.has_checked_data and not cell.failed and not own_work.matching_bugs(cell)
    ]
    if clean:
        yield Paragraph(
            f"Clean, with no failure and no known bug's settings, on {'; '.join(clean)}."
        )
    else:
        yield Paragraph(
            "No stack is clean: each fails, has a known bug's settings, or is unchecked."
        )


def _changes(old: CellResult, new: CellResult, reruns: Sequence[CellResult]) -> Iterator[str]:
    before, after = own_work.matching_bugs(old), own_work.matching_bugs(new)
    for verb, ones, others in (("gains", after, before), ("loses", before, after)):
        if ids := [bug.id for bug in ones if bug not in others]:
            yield f"{verb} the known {'bugs' if ids[1:] else 'bug'} {', '.join(ids)}"
    keys = own_work.differing_keys(_with_reruns(old, reruns), _with_reruns(new, reruns))
    if keys is None:
        yield "data: not compared, since no seed was run twice on each stack"
    elif keys:
        more = f" and {len(keys) - _MOST_KEYS} more" if len(keys) > _MOST_KEYS else ""
        yield f"data: the first batch of one seed differs in {', '.join(keys[:_MOST_KEYS])}{more}"
    else:
        yield "data: the first batch differs in no entry on which two runs of one stack agree"
    yield from (f"new warning: {warning}" for warning in own_work.new_warnings(old, new))
    for shift in own_work.shifts(old, new):
        yield _in_words(shift, is_simulated=new.setup.simulated)
    if min(len(old.trials), len(new.trials)) < 2:
        yield "contexts, memory and speed: not compared, since one trial has no spread"


def _with_reruns(cell: CellResult, reruns: Sequence[CellResult]) -> list[Trial]:
    """Return its trials, and those that repeat one of their seeds on the same code."""
    trials = [*cell.trials]
    for other in reruns:
        is_seeded = other.setup.mode == str(Mode(seed=Mode.parse(other.setup.mode).seed))
        if (
            is_seeded
            and other.setup.work == cell.setup.work
            and not cell.setup.differences(other.setup)
        ):
            trials += other.trials
    return trials


def _in_words(shift: own_work.Shift, *, is_simulated: bool) -> str:
    scale, unit = (2**20, " MiB") if "memory" in shift.name else (1, "")
    text = f"{shift.name}: {shift.before / scale:,.0f} to {shift.after / scale:,.0f}{unit}"
    is_the_cpus = is_simulated and shift.name == "frames a second"
    return f"{text}, which on the simulated GPU is the CPU's speed" if is_the_cpus else text
