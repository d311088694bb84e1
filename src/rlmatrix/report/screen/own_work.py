"""The part of a report about the user's own programs: their notes, and what a stack changes."""

import itertools
from collections import Counter
from collections.abc import Iterator, Sequence

from rlmatrix.model.setup import Mode
from rlmatrix.model.text import one_line, plural
from rlmatrix.model.trial import Trial
from rlmatrix.model.versions import natural_key
from rlmatrix.report import labels
from rlmatrix.report.document import Block, Bullets, Heading, Paragraph
from rlmatrix.results import own_work
from rlmatrix.results.bugs import builtin_of
from rlmatrix.results.cells import CellResult, grouped

_MOST_NOTES = 20
_MOST_KEYS = 8


def blocks(cells: Sequence[CellResult], reruns: Sequence[CellResult]) -> Iterator[Block]:
    """Yield the notes on the user's programs, and for each what an upgrade changes."""
    programs = [cell for cell in cells if not builtin_of(cell.setup)]
    notes = list(_notes(programs))
    if notes:
        yield Bullets(notes)
    watched = [cell for cell in programs if any(trial.collectors for trial in cell.trials)]
    groups = grouped(
        watched, lambda cell: (labels.scenario(cell.setup), labels.driver_and_engine(cell.setup))
    )
    for (scenario, _), group in groups.items():
        if len(group) > 1:
            group.sort(key=lambda cell: natural_key(cell.setup.stack.torchrl))
            yield Heading(f"What an upgrade changes for {scenario}")
            yield from _upgrades(group, reruns)


def _notes(cells: Sequence[CellResult]) -> Iterator[str]:
    """Yield each note once, with its stacks unless it holds on all."""
    cell_counts = Counter(labels.scenario(cell.setup) for cell in cells)
    cells_by_note: dict[tuple[str, str], list[CellResult]] = {}
    for cell in cells:
        for note in (*labels.matches(cell), *cell.notes):
            cells_by_note.setdefault((note, labels.scenario(cell.setup)), []).append(cell)

    for note, scenario in list(cells_by_note)[:_MOST_NOTES]:
        noted = cells_by_note[note, scenario]
        where = []
        if len(cell_counts) > 1:
            where.append(scenario)
        if len(noted) < cell_counts[scenario]:
            releases = dict.fromkeys(cell.setup.stack.torchrl for cell in noted)
            where.append(f"torchrl {', '.join(releases)}")
        yield one_line(f"Note ({', '.join(where)}): {note}" if where else f"Note: {note}")
    if len(cells_by_note) > _MOST_NOTES:
        yield f"And {plural(len(cells_by_note) - _MOST_NOTES, 'more note')}."


def _upgrades(cells: Sequence[CellResult], reruns: Sequence[CellResult]) -> Iterator[Block]:
    """Yield what changes from each of a program's stacks to the next, and which are clean."""
    for old, new in itertools.pairwise(cells):
        yield Paragraph(f"From {old.setup.stack} to {new.setup.stack}:")
        yield Bullets(list(_changes(old, new, reruns)))
    clean = [
        str(cell.setup.stack)
        for cell in cells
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
    bugs_before = own_work.matching_bugs(old)
    bugs_after = own_work.matching_bugs(new)
    gained = [bug.id for bug in bugs_after if bug not in bugs_before]
    lost = [bug.id for bug in bugs_before if bug not in bugs_after]
    if gained:
        yield f"gains {_name_bugs(gained)}"
    if lost:
        yield f"loses {_name_bugs(lost)}"
    yield f"data: {_compare_data(old, new, reruns)}"
    for warning in own_work.new_warnings(old, new):
        yield f"new warning: {warning}"
    for shift in own_work.shifts(old, new):
        yield _describe_shift(shift, is_simulated=new.setup.simulated)
    if min(len(old.trials), len(new.trials)) < 2:
        yield "contexts, memory and speed: not compared, since one trial has no spread"


def _name_bugs(ids: Sequence[str]) -> str:
    noun = "bugs" if len(ids) > 1 else "bug"
    return f"the known {noun} {', '.join(ids)}"


def _compare_data(old: CellResult, new: CellResult, reruns: Sequence[CellResult]) -> str:
    keys = own_work.differing_keys(_with_reruns(old, reruns), _with_reruns(new, reruns))
    if keys is None:
        return "not compared, since no seed was run twice on each stack"
    if not keys:
        return "the first batch differs in no entry on which two runs of one stack agree"
    text = f"the first batch of one seed differs in {', '.join(keys[:_MOST_KEYS])}"
    if len(keys) > _MOST_KEYS:
        text += f" and {len(keys) - _MOST_KEYS} more"
    return text


def _with_reruns(cell: CellResult, reruns: Sequence[CellResult]) -> list[Trial]:
    """Return a cell's trials, and those that repeat one of their seeds on the same code."""
    trials = list(cell.trials)
    for rerun in reruns:
        seed = Mode.parse(rerun.setup.mode).seed
        has_only_a_seed = rerun.setup.mode == str(Mode(seed=seed))
        is_same_work = rerun.setup.work == cell.setup.work
        if has_only_a_seed and is_same_work and not cell.setup.differences(rerun.setup):
            trials += rerun.trials
    return trials


def _describe_shift(shift: own_work.Shift, *, is_simulated: bool) -> str:
    if "memory" in shift.name:
        return f"{shift.name}: {shift.before / 2**20:,.0f} to {shift.after / 2**20:,.0f} MiB"
    text = f"{shift.name}: {shift.before:,.0f} to {shift.after:,.0f}"
    if is_simulated and shift.name == "frames a second":
        text += ", which on the simulated GPU is the CPU's speed"
    return text
