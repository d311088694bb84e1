"""A whole report: its first screen, and the details that lie behind that."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from rlmatrix.model.bug import Bug
from rlmatrix.model.stack import axes_of
from rlmatrix.model.text import plural
from rlmatrix.report import bugs, commands, labels, screen
from rlmatrix.report.axes import explain_failures
from rlmatrix.report.document import Block, Bullets, Code, Fold, Heading, Paragraph, Table
from rlmatrix.report.screen.failures import worst_first
from rlmatrix.report.tests import suite_tables
from rlmatrix.results.bugs import best_example, bug_of, seen_in
from rlmatrix.results.cells import CellResult, Failure, Sightings, distinct_failures, grouped
from rlmatrix.results.folders import or_default

SIMULATED = (
    "Simulated: contexts, memory, fork and IPC are modelled, and arithmetic runs on the CPU. "
    "A simulated pass is no evidence against a segfault in the real driver."
)
LEGEND = (
    "Counts are out of the trials with a verdict. Percentages are exact one-sided 95% bounds on "
    "the failure rate. ctx: processes that took a CUDA context though every device is cpu."
)
_SAVE_THE_SCRIPT = "--script > finding.py"
_FLAGS_FOR_A_FINDING = (_SAVE_THE_SCRIPT, "--issue", "--pytest")
_MOST_STEPS = 10
_MOST_FILES = 10


def for_a_terminal(
    cells: Sequence[CellResult], folders: Sequence[Path], unread: Sequence[str] = ()
) -> list[Block]:
    """Return the first screen, and the command that prints the details."""
    words = ["rlmatrix", "report", "--all"]
    if list(folders) != list(or_default(())):
        words += [str(folder) for folder in folders]
    return [
        *screen.blocks(cells, unread_warning(unread)),
        Paragraph(f"Every cell, with causes and commands: {commands.joined(words)}"),
    ]


def folded(
    cells: Sequence[CellResult], folders: Sequence[Path] = (), unread: Sequence[str] = ()
) -> list[Block]:
    """Return the first screen, with the details in folds below it."""
    return [*screen.blocks(cells, unread_warning(unread)), *details(cells, folders)]


def details(cells: Sequence[CellResult], folders: Sequence[Path] = ()) -> list[Fold]:
    """Return the folds that go below a first screen."""
    with_trials = [cell for cell in cells if cell.trials]
    return [
        *suite_tables(cells),
        *failures(cells, folders),
        *every_cell(with_trials),
        *remarks(cells),
    ]


def unfolded(
    cells: Sequence[CellResult], folders: Sequence[Path] = (), unread: Sequence[str] = ()
) -> list[Block]:
    """Return the report of `--all`: the headline, and then every detail under a heading."""
    folds = [*every_cell(cells), *suite_tables(cells), *failures(cells, folders), *remarks(cells)]
    return [*unread_warning(unread), screen.headline(cells), *_unfold(folds)]


def _unfold(folds: Iterable[Fold]) -> Iterator[Block]:
    for fold in folds:
        yield Heading(fold.summary)
        yield from fold.blocks


def unread_warning(unread: Sequence[str]) -> list[Block]:
    """Return a warning about the files that could not be read, if there are any."""
    if not unread:
        return []
    files = plural(len(unread), "file")
    listed = "; ".join(_cut_short(unread, _MOST_FILES))
    return [Paragraph(f"Incomplete: the trials of {files} are left out. {listed}")]


def _cut_short(items: Sequence[str], most: int) -> list[str]:
    """Return the first items, and "..." for the rest if there are more."""
    shown = list(items[:most])
    if len(items) > most:
        shown.append("...")
    return shown


def by_driver(cells: Sequence[CellResult]) -> dict[str, list[CellResult]]:
    """Group the cells by driver and engine.

    Drivers on which nothing at all was tried are left out, since `remarks` accounts for them.
    """
    groups = grouped(cells, lambda cell: labels.driver_and_engine(cell.setup))
    return {
        driver: group
        for driver, group in groups.items()
        if any(cell.setup.engine for cell in group)
    }


def every_cell(cells: Sequence[CellResult]) -> Iterator[Fold]:
    """Yield a table of each driver's cells.

    Each cell has a row, so that a new result changes no other's line.
    """
    for driver, group in grouped(cells, lambda cell: labels.driver_and_engine(cell.setup)).items():
        axes = axes_of(cell.setup.stack for cell in group)
        rows = []
        for cell in sorted(group, key=lambda cell: labels.scenario(cell.setup)):
            versions = labels.stack_columns(cell.setup.stack, axes)
            rows.append([labels.scenario(cell.setup), *versions, labels.result(cell)])
        table = Table(["scenario", *labels.headers(axes), "result"], rows)
        yield Fold(f"Cells on {driver}", [table])


def remarks(cells: Sequence[CellResult]) -> Iterator[Fold]:
    """Yield the folds that end a report: axes, notes, what was not run, and the legend."""
    if sentences := explain_failures(cells):
        yield Fold("Which axis matters", [Bullets(sentences)])
    if notes := _notes(cells):
        yield Fold("Notes", [Bullets(notes)])
    if reasons := labels.reasons_not_run(cells):
        yield Fold("Not run, and why", [Bullets(reasons)])
    with_trials = [cell for cell in cells if cell.trials]
    if with_trials:
        blocks = [*_settings(with_trials), *_legend(cells)]
        yield Fold("Settings, and how to read the counts", blocks)


def _notes(cells: Sequence[CellResult]) -> list[str]:
    notes = []
    stacks = dict.fromkeys(str(cell.setup.stack) for cell in cells if cell.extension_error)
    if stacks:
        notes.append(f"{labels.NO_EXTENSION}: {'; '.join(stacks)}.")
    for cell in cells:
        notes += [f"{labels.cell_name(cell.setup)}: {note}" for note in labels.trial_notes(cell)]
    return notes


def _settings(cells: Sequence[CellResult]) -> Iterator[Block]:
    settings = {(cell.setup.work, labels.settings(cell.setup)) for cell in cells}
    lines = [f"{scenario}: {text}" for scenario, text in sorted(settings) if text]
    if lines:
        yield Bullets(lines)


def _legend(cells: Sequence[CellResult]) -> Iterator[Paragraph]:
    if any(cell.trials and not cell.cases for cell in cells):
        yield Paragraph(LEGEND)
    if any(cell.setup.simulated and cell.trials for cell in cells):
        yield Paragraph(SIMULATED)
    if stale := sum(cell.stale_trials for cell in cells):
        yield Paragraph(f"Left out: {plural(stale, 'trial')} with another lock, code or settings.")


def drivers_side_by_side(cells: Sequence[CellResult]) -> list[Block]:
    """Return a report with a row for each stack and scenario, and a column for each driver."""
    drivers = by_driver(cells)
    tried = [cell for group in drivers.values() for cell in group]
    tried.sort(key=lambda cell: (cell.setup.stack.sort_key(), cell.setup.work))
    axes = axes_of(cell.setup.stack for cell in tried)

    def first_columns(cell: CellResult) -> tuple[str, ...]:
        return (*labels.stack_columns(cell.setup.stack, axes), labels.scenario(cell.setup))

    rows = []
    for columns, group in grouped(tried, first_columns).items():
        results = {labels.driver_and_engine(cell.setup): labels.result(cell) for cell in group}
        rows.append([*columns, *(results.get(driver, "") for driver in drivers)])
    table = Table([*labels.headers(axes), "scenario", *drivers], rows)
    return [Heading("Drivers compared"), table, *_unfold(remarks(cells))]


def failure_title(places: Sightings) -> str:
    """Name a failure, with how many cells have it and whether all are simulated or expect it."""
    _, failure = places[0]
    tags = [plural(len(places), "cell")]
    if all(cell.setup.simulated for cell, _ in places):
        tags.append("simulated")
    if all(cell.setup.expect == failure.outcome for cell, _ in places):
        tags.append("expected")
    return f"{failure.outcome}: {failure.signature} ({', '.join(tags)})"


def failures(cells: Sequence[CellResult], folders: Sequence[Path] = ()) -> Iterator[Fold]:
    """Yield a fold for each known bug and then for each other failure, the worst first."""
    for bug, places in seen_in(cells).items():
        title = f"{bug.id} ({labels.kind(bug)}): {labels.title(bug)}"
        yield Fold(title, list(bug_details(bug, places, cells, folders)), labels.anchor_of(bug))
    yield from other_failures(cells, folders)


def bug_details(
    bug: Bug, places: Sightings, cells: Sequence[CellResult], folders: Sequence[Path] = ()
) -> Iterator[Block]:
    """Yield a known bug's record, its best example, and the commands that reproduce it."""
    cell, failure = best_example(places)
    yield bugs.summary(bug, cells)
    where = "on the simulated GPU" if cell.setup.simulated else f"on {labels.driver(cell.setup)}"
    yield Paragraph(f"With torchrl {cell.setup.stack.torchrl}, {where}: {failure.signature}")
    yield Code(failure.lines)
    repro = commands.repro(bug.id, folders)
    lines = [repro]
    if failure.finding:
        lines += [f"{repro} {flag}" for flag in _FLAGS_FOR_A_FINDING]
    yield Code(lines)
    yield from _script(cell, failure)


def other_failures(cells: Sequence[CellResult], folders: Sequence[Path] = ()) -> Iterator[Fold]:
    """Yield a fold for each failure that is no known bug or was expected, the worst first."""
    for places in worst_first(distinct_failures(cells)):
        cell, failure = places[0]
        if failure.finding:
            cell, failure = best_example(places)
        if bug_of(cell, failure) and failure in cell.unexpected:
            continue
        lines = list(failure.lines)
        if failure.outcome == "gpu-oom":
            lines += [f"CUDA contexts: {call}" for call in failure.example.context_calls]
        blocks = [
            Bullets([_occurrence(*place) for place in places]),
            Code(lines),
            Code(_commands_to_repeat(cell, failure, folders)),
            *_script(cell, failure),
        ]
        yield Fold(failure_title(places), blocks)


def _commands_to_repeat(cell: CellResult, failure: Failure, folders: Sequence[Path]) -> list[str]:
    trial = failure.example
    is_one_of_several = failure.finding or trial.later or failure.test
    repro = commands.repro(trial.id, folders, failure.signature if is_one_of_several else None)
    if failure.finding:
        return [repro, f"{repro} {_SAVE_THE_SCRIPT}"]
    return [repro, commands.rerun_command(cell.setup, trial.seed, failure.test)]


def _script(cell: CellResult, failure: Failure) -> Iterator[Block]:
    if failure.finding and failure.finding.script:
        caption = f"Its script, for torchrl {cell.setup.stack.torchrl}:"
        yield Code(failure.finding.script.splitlines(), is_a_script=True, caption=caption)


def _occurrence(cell: CellResult, failure: Failure) -> str:
    """Say how often a cell has a failure, and when in a trial it comes."""
    name = labels.cell_name(cell.setup)
    if cell.cases:
        failing_cases = {trial.case_key for trial in failure.trials}
        return f"{name}: {len(failing_cases)} of {plural(len(cell.cases), 'case')}"
    text = f"{name}: {len(failure.trials)}/{len(cell.parts[failure.test].trials)}"
    trial = failure.example
    if trial.signature != failure.signature and not trial.tests:
        return f"{text}, after {trial.signature}"
    steps = [str(step) for step in dict.fromkeys(failure.steps)]
    if steps:
        text += f", at step {', '.join(_cut_short(steps, _MOST_STEPS))}"
    return text
