"""The first screen of a report: a headline, a table, a line for each finding, and the limits."""

from collections.abc import Callable, Iterator, Sequence

from rlmatrix.model.setup import Mode
from rlmatrix.model.text import one_line, plural
from rlmatrix.model.trial import Trial
from rlmatrix.report import labels, markdown, terminal
from rlmatrix.report.document import Block, Bullets, Headline, Line, Lines, Table
from rlmatrix.report.screen import lines, places, table
from rlmatrix.results import rates
from rlmatrix.results.cells import CellResult, distinct_failures

# With room for a page's title or the terminal's last line, these come to 25 and 2,500.
_MOST_LINES, _MOST_CHARACTERS = {terminal.render: 23, markdown.render: 22}, 2300
_RARE = 0.1  # a rate that passes cannot rule out makes their trials few
_MOST_NAMED = 3
_FEWEST_LINES = 3  # of findings, with the one that counts the rest; then rows give way
_MOST_REASONS = 5
_IPC = {"refused": "that refuses CUDA IPC", "zeros": "whose CUDA IPC gives zeros"}


def blocks(cells: Sequence[CellResult], above: Sequence[Block] = ()) -> list[Block]:
    """With as many rows and findings as fit below what is `above`."""
    top, cells = [*above, headline(cells)], _without_reruns(cells)
    if not (ran := [cell for cell in cells if cell.trials]):
        reasons = labels.reasons_not_run(cells)
        if len(reasons) > _MOST_REASONS:
            reasons[_MOST_REASONS:] = [f"and {plural(len(reasons) - _MOST_REASONS, 'more reason')}"]
        return [*top, Bullets(reasons)]
    found = lines.Findings(ran)
    every, notes, asides = found.lines(max(_MOST_LINES.values())), [*_notes(cells)], _asides(ran)

    def listed(count: int) -> list[Block]:
        more = len(found) - count
        shown = [*every[:count], *[Line(f"and {plural(more, 'more finding')}")] * bool(more)]
        return [Lines(shown)] if shown else []

    rows, fewest = table.MOST_ROWS, min(len(every), _FEWEST_LINES - (len(every) > _FEWEST_LINES))
    while True:
        grid, about_axes = table.of(cells, rows)
        foot = [_marks(ran, grid), about_axes, *notes, *_first_of(asides)]
        limits = Lines([*map(Line, filter(None, foot))])
        fits = _room_beside([*top, grid, limits])
        if fits(listed(fewest)):
            break
        if asides != (least := _count_of_lost(ran)):  # a row says more than a note
            asides = least
        elif not (rows := min(rows, len(grid.rows)) - 1):
            break
    count = next((each for each in range(len(every), 0, -1) if fits(listed(each))), 0)
    return [*top, grid, *listed(count), limits]


def _without_reruns(cells: Sequence[CellResult]) -> list[CellResult]:
    """Beside an ordinary cell, a variation's failures are provoked, and a seed's are no news."""

    def place(cell: CellResult) -> object:
        return labels.site(cell.setup), cell.setup.stack.identity, cell.setup.work

    def is_rerun(cell: CellResult) -> bool:
        mode, usual = Mode.parse(cell.setup.mode), ordinary.get(place(cell))
        if not usual or mode.variation:
            return bool(usual)
        known = {each.signature for each in usual.failures}
        return mode.seed is not None and all(each.signature in known for each in cell.failures)

    if not any(cell.setup.mode for cell in cells):
        return [*cells]
    ordinary = {place(cell): cell for cell in cells if cell.trials and not cell.setup.mode}
    return [cell for cell in cells if not is_rerun(cell)]


def _room_beside(fixed: Sequence[Block]) -> Callable[[Sequence[Block]], bool]:
    rendered = {render: render(fixed) for render in _MOST_LINES}

    def fits(more: Sequence[Block]) -> bool:
        texts = {render: f"{text}\n{render(more)}" for render, text in rendered.items()}
        return all(
            text.count("\n") <= _MOST_LINES[render] and len(text) <= _MOST_CHARACTERS
            for render, text in texts.items()
        )

    return fits


def headline(cells: Sequence[CellResult]) -> Headline:
    cells = _without_reruns(cells)
    if not (ran := [cell for cell in cells if cell.trials]):
        return Headline(["No trial reached a verdict"])
    count = len(distinct_failures(ran, with_expected=False))
    stacks = plural(len({cell.setup.stack.identity for cell in ran}), "stack")
    none = "No unexpected failure" if any(cell.failed for cell in ran) else "No failure"
    first = f"{plural(count, 'finding') if count else none} on {stacks}"
    warning = ", so no word on driver crashes" * all(cell.setup.simulated for cell in ran)
    return Headline([first, gpus_of(ran) + warning, *_not_run(cells, ran)])


def gpus_of(cells: Sequence[CellResult]) -> str:
    real = dict.fromkeys(cell.setup.gpu or "?" for cell in cells if not cell.setup.simulated)
    named = ", ".join(real) if len(real) <= _MOST_NAMED else plural(len(real), "model")
    simulated = ["simulated GPU"] * any(cell.setup.simulated for cell in cells)
    return " and ".join([*[f"real GPU ({named})"] * bool(real), *simulated])


def _not_run(cells: Sequence[CellResult], ran: Sequence[CellResult]) -> Iterator[str]:
    """Each cell is counted once: with its driver, or else with its stack, or else alone."""

    def stack_of(cell: CellResult) -> object:
        return cell.setup.stack.with_(tensordict=None).identity  # which only a lock gives

    rows, stacks = {cell.setup.row for cell in ran}, set(map(stack_of, ran))
    missing = [cell for cell in cells if not cell.trials]
    drivers = dict.fromkeys(cell.setup.driver for cell in missing if cell.setup.row not in rows)
    rest = [stack_of(cell) for cell in missing if cell.setup.row in rows]
    counts = {"stack": len({*rest} - stacks), "cell": sum(each in stacks for each in rest)}
    parts = [plural(count, noun) for noun, count in counts.items() if count]
    if drivers:
        is_few = len(drivers) <= _MOST_NAMED
        parts.append(f"driver {', '.join(drivers)}" if is_few else f"{len(drivers)} drivers")
    if parts:
        yield f"not run: {', '.join(parts)}"


def _marks(ran: Sequence[CellResult], grid: Table) -> str:
    shown = {text for row in grid.rows for text in row}
    plain = [cell for cell in ran if not cell.cases and not cell.setup.expect]
    counts = [len(cell.trials) for cell in [c for c in plain if not c.failed] or plain]
    cases = [cell.case_count for cell in ran if cell.cases]
    parts = []
    if counts and places.PASSED in shown:
        is_few = rates.upper_bound(0, min(counts)) > _RARE
        parts.append(
            f"({places.PASSED}) {_span(counts, 'trial')} a scenario"
            + ", too few to rule out a rare failure" * is_few
        )
    parts += [f"stress: {_span(cases, 'case')}"] if cases else []
    parts += [f"({sign}) {meaning}" for sign, meaning in places.MEANINGS.items() if sign in shown]
    return " · ".join(parts)


def _span(counts: Sequence[int], noun: str) -> str:
    return f"{min(counts)} to " * (min(counts) < max(counts)) + plural(max(counts), noun)


def _notes(cells: Sequence[CellResult]) -> Iterator[str]:
    ran = [cell for cell in cells if cell.trials]
    faulty = {c.setup.driver: ipc for c in ran if (ipc := c.setup.settings.get("ipc")) in _IPC}
    if faulty:
        yield " ".join(f"{name} simulates a host {_IPC[ipc]}." for name, ipc in faulty.items())
    if stacks := {cell.setup.stack.identity for cell in cells if cell.extension_error}:
        yield f"{labels.NO_EXTENSION}: {plural(len(stacks), 'stack')}."


def _lost(ran: Sequence[CellResult]) -> list[Trial]:
    return [each for cell in ran for each in cell.lost]


def _count_of_lost(ran: Sequence[CellResult]) -> list[str]:
    return [f"{plural(len(lost), 'trial')} without a verdict"] if (lost := _lost(ran)) else []


def _asides(ran: Sequence[CellResult]) -> list[str]:
    notes = [note for cell in ran for note in cell.notes if not note.startswith("skipped ")]
    if lost := _lost(ran):
        example = ", such as" * (len({each.reason for each in lost}) > 1)
        notes.insert(0, f"{_count_of_lost(ran)[0]}{example}: {lost[0].reason}")
    return [*dict.fromkeys(notes)]


def _first_of(asides: Sequence[str]) -> Iterator[str]:
    if asides:
        yield f"Note{f' 1 of {len(asides)}' * (len(asides) > 1)}: {one_line(asides[0], 160)}"
