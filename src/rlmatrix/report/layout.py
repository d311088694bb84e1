"""A whole report: its first screen, and the details that lie behind that."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from rlmatrix.model.bug import Bug
from rlmatrix.model.stack import axes_of
from rlmatrix.model.text import plural
from rlmatrix.model.verdict import severity_of
from rlmatrix.report import bugs, commands, labels, screen
from rlmatrix.report.axes import explain_failures
from rlmatrix.report.document import Block, Bullets, Code, Fold, Heading, Paragraph, Table
from rlmatrix.report.tests import tests
from rlmatrix.results.bugs import best_example, bug_of, seen_in
from rlmatrix.results.cells import CellResult, Failure, Places, distinct_failures, grouped
from rlmatrix.results.folders import or_default

SIMULATED = (
    "Simulated: contexts, memory, fork and IPC are modelled, and arithmetic runs on the CPU. "
    "A simulated pass is no evidence against a segfault in the real driver."
)
LEGEND = (
    "Counts are out of the trials with a verdict. Percentages are exact one-sided 95% bounds on "
    "the failure rate. ctx: processes that took a CUDA context though every device is cpu."
)
_FOR_A_SCRIPT = ("--script > finding.py", "--issue", "--pytest")
_MAX_STEPS, _MAX_FILES_LISTED = 10, 10


def for_a_terminal(
    cells: Sequence[CellResult], folders: Sequence[Path], unread: Sequence[str] = ()
) -> list[Block]:
    named = [] if [*folders] == [*or_default(())] else [*map(str, folders)]
    more = commands.joined(["rlmatrix", "report", "--all", *named])
    return [
        *screen.blocks(cells, left_out(unread)),
        Paragraph(f"Every cell, with causes and commands: {more}"),
    ]


def folded(
    cells: Sequence[CellResult], folders: Sequence[Path] = (), unread: Sequence[str] = ()
) -> list[Block]:
    return [*screen.blocks(cells, left_out(unread)), *details(cells, folders)]


def details(cells: Sequence[CellResult], folders: Sequence[Path] = ()) -> list[Fold]:
    tried = [cell for cell in cells if cell.trials]
    return [*tests(cells), *failures(cells, folders), *every_cell(tried), *remarks(cells)]


def unfolded(
    cells: Sequence[CellResult], folders: Sequence[Path] = (), unread: Sequence[str] = ()
) -> list[Block]:
    folds = [*every_cell(cells), *tests(cells), *failures(cells, folders), *remarks(cells)]
    return [*left_out(unread), screen.headline(cells), *opened(folds)]


def opened(folds: Sequence[Fold]) -> Iterator[Block]:
    for fold in folds:
        yield from (Heading(fold.summary), *fold.blocks)


def about_unread(unread: Sequence[str]) -> str:
    more = ["..."] * (len(unread) > _MAX_FILES_LISTED)
    listed = "; ".join([*unread[:_MAX_FILES_LISTED], *more])
    return f"Incomplete: the trials of {plural(len(unread), 'file')} are left out. {listed}"


def left_out(unread: Sequence[str]) -> list[Block]:
    return [Paragraph(about_unread(unread))] if unread else []


def by_site(cells: Sequence[CellResult]) -> dict[str, list[CellResult]]:
    """Without the sites where nothing at all was tried, which `remarks` accounts for."""
    sites = grouped(cells, lambda cell: labels.site(cell.setup))
    return {name: group for name, group in sites.items() if any(c.setup.engine for c in group)}


def every_cell(cells: Sequence[CellResult]) -> Iterator[Fold]:
    """A row for each, so that a new result changes no other's line."""
    for site, here in grouped(cells, lambda cell: labels.site(cell.setup)).items():
        axes = axes_of(cell.setup.stack for cell in here)
        rows = [
            [labels.scenario(c.setup), *labels.stack_columns(c.setup.stack, axes), labels.result(c)]
            for c in sorted(here, key=lambda cell: labels.scenario(cell.setup))
        ]
        yield Fold(f"Cells on {site}", [Table(["scenario", *labels.headers(axes), "result"], rows)])


def remarks(cells: Sequence[CellResult]) -> Iterator[Fold]:
    tried = [cell for cell in cells if cell.trials]
    if sentences := explain_failures(cells):
        yield Fold("Which axis matters", [Bullets(sentences)])
    if found := notes_on(cells):
        yield Fold("Notes", [Bullets(found)])
    if reasons := labels.reasons_not_run(cells):
        yield Fold("Not run, and why", [Bullets(reasons)])
    if tried:
        yield Fold("Settings, and how to read the counts", [*_settings(tried), *legend(cells)])


def _settings(cells: Sequence[CellResult]) -> Iterator[Block]:
    settings = {(cell.setup.work, labels.settings(cell.setup)) for cell in cells}
    if listed := [f"{scenario}: {text}" for scenario, text in sorted(settings) if text]:
        yield Bullets(listed)


def legend(cells: Sequence[CellResult]) -> Iterator[Paragraph]:
    if any(cell.trials and not cell.cases for cell in cells):
        yield Paragraph(LEGEND)
    if any(cell.setup.simulated and cell.trials for cell in cells):
        yield Paragraph(SIMULATED)
    if stale := sum(cell.stale_trials for cell in cells):
        yield Paragraph(f"Left out: {plural(stale, 'trial')} with another lock, code or settings.")


def drivers_side_by_side(cells: Sequence[CellResult]) -> list[Block]:
    sites = by_site(cells)
    tried = [cell for group in sites.values() for cell in group]
    tried.sort(key=lambda cell: (cell.setup.stack.sort_key(), cell.setup.work))
    axes = axes_of(cell.setup.stack for cell in tried)
    rows = []
    for heading, group in grouped(
        tried, lambda c: (*labels.stack_columns(c.setup.stack, axes), labels.scenario(c.setup))
    ).items():
        results = {labels.site(cell.setup): labels.result(cell) for cell in group}
        rows.append([*heading, *(results.get(site, "") for site in sites)])
    table = Table([*labels.headers(axes), "scenario", *sites], rows)
    return [Heading("Drivers compared"), table, *opened([*remarks(cells)])]


def failure_title(places: Places) -> str:
    failure = places[0][1]
    expected = all(cell.setup.expect == failure.outcome for cell, _ in places)
    simulated = all(cell.setup.simulated for cell, _ in places)
    marks = [plural(len(places), "cell"), *["simulated"] * simulated, *["expected"] * expected]
    return f"{failure.outcome}: {failure.signature} ({', '.join(marks)})"


def failures(cells: Sequence[CellResult], folders: Sequence[Path] = ()) -> Iterator[Fold]:
    """Yield a fold for each known bug and then for each other failure, the worst first."""
    for bug, places in seen_in(cells).items():
        title = f"{bug.id} ({labels.kind(bug)}): {labels.title(bug)}"
        yield Fold(title, [*of_a_bug(bug, places, cells, folders)], labels.anchor_of(bug))
    yield from other_failures(cells, folders)


def of_a_bug(
    bug: Bug, places: Places, cells: Sequence[CellResult], folders: Sequence[Path] = ()
) -> Iterator[Block]:
    cell, failure = best_example(places)
    yield from bugs.about(bug, cells)
    where = "on the simulated GPU" if cell.setup.simulated else f"on {labels.driver(cell.setup)}"
    yield Paragraph(f"With torchrl {cell.setup.stack.torchrl}, {where}: {failure.signature}")
    yield Code(failure.lines)
    again = commands.repro(bug.id, folders)
    yield Code([again, *(f"{again} {flag}" for flag in _FOR_A_SCRIPT if failure.finding)])
    yield from _script(cell, failure)


def other_failures(cells: Sequence[CellResult], folders: Sequence[Path] = ()) -> Iterator[Fold]:
    found = distinct_failures(cells)
    for key in sorted(found, key=lambda key: (severity_of(*key), key)):
        places = found[key]
        cell, failure = best_example(places) if places[0][1].finding else places[0]
        if bug_of(cell, failure) and failure in cell.unexpected:
            continue
        example, finding = failure.example, failure.finding
        calls = example.context_calls if failure.outcome == "gpu-oom" else ()
        is_one_of_several = finding or example.later or failure.test
        again = commands.repro(
            example.id, folders, failure.signature if is_one_of_several else None
        )
        repeat = [again, commands.run_again(cell.setup, example.seed, failure.test)]
        if finding:
            repeat[1] = f"{again} {_FOR_A_SCRIPT[0]}"
        inside: list[Block] = [
            Bullets([_occurrence(*place) for place in places]),
            Code([*failure.lines, *(f"CUDA contexts: {call}" for call in calls)]),
            Code(repeat),
            *_script(cell, failure),
        ]
        yield Fold(failure_title(places), inside)


def _script(cell: CellResult, failure: Failure) -> Iterator[Block]:
    if failure.finding and failure.finding.script:
        title = f"Its script, for torchrl {cell.setup.stack.torchrl}:"
        yield Code(failure.finding.script.splitlines(), is_a_script=True, caption=title)


def _occurrence(cell: CellResult, failure: Failure) -> str:
    name = labels.cell_name(cell.setup)
    if cell.cases:
        numbers = {trial.case_key for trial in failure.trials}
        return f"{name}: {len(numbers)} of {plural(len(cell.cases), 'case')}"
    count = f"{name}: {len(failure.trials)}/{len(cell.parts[failure.test].trials)}"
    if (first := failure.example).signature != failure.signature and not first.tests:
        return f"{count}, after {first.signature}"
    steps = list(dict.fromkeys(map(str, failure.steps)))
    more = ["..."] * (len(steps) > _MAX_STEPS)
    return f"{count}, at step {', '.join([*steps[:_MAX_STEPS], *more])}" if steps else count


def notes_on(cells: Sequence[CellResult]) -> list[str]:
    stacks = dict.fromkeys(str(cell.setup.stack) for cell in cells if cell.extension_error)
    found = [f"{labels.NO_EXTENSION}: {'; '.join(stacks)}."] if stacks else []
    return found + [
        f"{labels.cell_name(cell.setup)}: {note}"
        for cell in cells
        for note in labels.trial_notes(cell)
    ]
