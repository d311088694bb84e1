"""The top of a report: a headline, a table for each driver, what was found, and the limits."""

from collections.abc import Hashable, Iterator, Mapping, Sequence

from rlmatrix.model.bug import Bug
from rlmatrix.model.setup import Mode
from rlmatrix.model.text import one_line, plural
from rlmatrix.report import labels
from rlmatrix.report.document import Block, Bullets, Heading, Headline, Link, Paragraph
from rlmatrix.report.screen import failures, marks, own_work, table
from rlmatrix.report.screen.table import AddressOf, DriverTable
from rlmatrix.results import rates
from rlmatrix.results.bugs import builtin_of, seen_in
from rlmatrix.results.cells import CellResult

_RARE = 0.1  # a rate that passes cannot rule out makes their trials few
_MOST_NAMED = 3
_MOST_REASONS = 5
_MOST_NOTES = 3
_LONGEST_NOTE = 160
_IPC_FAULTS = {"refused": "that refuses CUDA IPC", "zeros": "whose CUDA IPC gives zeros"}
_MEANINGS = {
    marks.PASSED: "searched and not found",
    marks.HIDDEN: "another failure came first",
    marks.NO_COLLECTOR: "no collector was seen, or one whose batches cannot be judged",
}


def _address_of_its_fold(bug: Bug) -> str:
    return f"#{labels.anchor_of(bug)}"


def blocks(
    cells: Sequence[CellResult],
    above: Sequence[Block] = (),
    address_of: AddressOf = _address_of_its_fold,
    pages: Mapping[str, str] | None = None,
) -> list[Block]:
    """Return the top of a report. With `pages`, by driver, a real driver's table is only linked."""
    top = [*above, headline(cells)]
    reruns = [cell for cell in cells if cell.setup.mode]
    cells = _without_reruns(cells)
    ran = [cell for cell in cells if cell.trials]
    if not ran:
        return [*top, _why_nothing_ran(cells)]
    drivers = table.build_tables(cells)
    screen = [
        *top,
        *_tables(drivers, address_of, pages),
        *_where_drivers_differ(drivers, address_of),
        Bullets([_legend(ran, drivers), *_key_to_bugs(ran), *_limits(cells, drivers)]),
        *failures.list_of_bugs(ran, address_of),
        *failures.list_of_others(ran),
        *own_work.blocks(ran, reruns),
    ]
    notes = list(_notes(ran))
    if notes:
        screen.append(Bullets(notes))
    return screen


def _why_nothing_ran(cells: Sequence[CellResult]) -> Bullets:
    reasons = labels.reasons_not_run(cells)
    lines = reasons[:_MOST_REASONS]
    if len(reasons) > _MOST_REASONS:
        lines.append(f"and {plural(len(reasons) - _MOST_REASONS, 'more reason')}")
    return Bullets(lines)


def _without_reruns(cells: Sequence[CellResult]) -> list[CellResult]:
    """Leave out the cells of other modes that add nothing to an ordinary cell."""
    if not any(cell.setup.mode for cell in cells):
        return list(cells)
    ordinary = {_key_in_any_mode(cell): cell for cell in cells if _is_ordinary(cell)}
    return [cell for cell in cells if not _is_rerun(cell, ordinary.get(_key_in_any_mode(cell)))]


def _key_in_any_mode(cell: CellResult) -> Hashable:
    return labels.driver_and_engine(cell.setup), cell.setup.stack.identity, cell.setup.work


def _is_ordinary(cell: CellResult) -> bool:
    return bool(cell.trials) and not cell.setup.mode


def _is_rerun(cell: CellResult, ordinary: CellResult | None) -> bool:
    """Whether a cell only varies the ordinary one, or repeats a seed and shows nothing new."""
    if not ordinary:
        return False
    mode = Mode.parse(cell.setup.mode)
    if mode.variation:  # whose failures are provoked
        return True
    known = {failure.signature for failure in ordinary.failures}
    return mode.seed is not None and all(failure.signature in known for failure in cell.failures)


def headline(cells: Sequence[CellResult]) -> Headline:
    """Return what was found on how many stacks, on which GPUs, and what was not run."""
    cells = _without_reruns(cells)
    ran = [cell for cell in cells if cell.trials]
    if not ran:
        return Headline(["No trial reached a verdict"])
    stacks = plural(len({cell.setup.stack.identity for cell in ran}), "stack")
    parts = [f"{_count_failures(ran)} on {stacks}"]
    unfixed = failures.bugs_of_the_newest(ran)
    has_other_releases = len({cell.setup.stack.torchrl for cell in ran}) > 1
    if unfixed and has_other_releases:
        release = failures.newest_release(ran)
        parts.append(f"{plural(len(unfixed), 'bug')} still in torchrl {release}")
    parts.append(gpus_of(ran))
    if not_run := _count_not_run(cells, ran):
        parts.append(f"not run: {', '.join(not_run)}")
    return Headline(parts)


def _count_failures(ran: Sequence[CellResult]) -> str:
    bugs = len(seen_in(ran))
    findings = len(failures.without_a_record(ran))
    if bugs and findings:
        return f"{plural(bugs, 'bug')} and {plural(findings, 'other finding')}"
    if bugs:
        return plural(bugs, "bug")
    if findings:
        return plural(findings, "finding")
    return "No unexpected failure" if any(cell.failed for cell in ran) else "No failure"


def gpus_of(cells: Sequence[CellResult]) -> str:
    """Say whether the cells ran on real GPUs and which, on the simulated one, or on both."""
    kinds = []
    models = dict.fromkeys(cell.setup.gpu or "?" for cell in cells if not cell.setup.simulated)
    if models:
        names = ", ".join(models) if len(models) <= _MOST_NAMED else plural(len(models), "model")
        kinds.append(f"real GPU ({names})")
    if any(cell.setup.simulated for cell in cells):
        kinds.append("simulated GPU")
    return " and ".join(kinds)


def _count_not_run(cells: Sequence[CellResult], ran: Sequence[CellResult]) -> list[str]:
    """Count each cell without a verdict once: with its driver, or else its stack, or else alone."""
    rows_run = {cell.setup.row for cell in ran}
    stacks_run = {_unlocked_stack(cell) for cell in ran}
    missing = [cell for cell in cells if not cell.trials]
    drivers = dict.fromkeys(cell.setup.driver for cell in missing if cell.setup.row not in rows_run)
    remaining = [cell for cell in missing if cell.setup.row in rows_run]
    stacks = {_unlocked_stack(cell) for cell in remaining} - stacks_run
    single_cells = [cell for cell in remaining if _unlocked_stack(cell) in stacks_run]

    parts = []
    if stacks:
        parts.append(plural(len(stacks), "stack"))
    if single_cells:
        parts.append(plural(len(single_cells), "cell"))
    if len(drivers) > _MOST_NAMED:
        parts.append(f"{len(drivers)} drivers")
    elif drivers:
        parts.append(f"driver {', '.join(drivers)}")
    return parts


def _unlocked_stack(cell: CellResult) -> Hashable:
    """Return the identity of a cell's stack without tensordict, which only a lock gives."""
    return cell.setup.stack.with_(tensordict=None).identity


def _tables(
    drivers: Sequence[DriverTable], address_of: AddressOf, pages: Mapping[str, str] | None
) -> Iterator[Block]:
    """Yield the table of the sound driver with the most stacks, and then what the others show."""
    sound = [driver for driver in drivers if not driver.fault]
    main = max(sound, key=lambda driver: len(driver.stacks), default=drivers[0])
    others = [driver for driver in drivers if driver is not main]
    if others:
        yield Heading(_title(main))
    yield main.as_block(address_of)
    for driver in others:
        if line := _as_one_line(driver):
            yield Paragraph(line)
        elif driver.fault or pages is None:
            yield Heading(_title(driver))
            yield driver.as_block(address_of)
    if pages:
        yield Bullets([Link(f"Every cell on {name}", page) for name, page in pages.items()])


def _title(driver: DriverTable) -> str:
    return f"{driver.name}, a host {_IPC_FAULTS[driver.fault]}" if driver.fault else driver.name


def _as_one_line(driver: DriverTable) -> str | None:
    """Sum up a driver that is built to fail, if all its stacks have the same child-CUDA failure."""
    if not driver.fault:
        return None
    failure_sets = {driver.mark(stack, "child CUDA").failures for stack in driver.stacks}
    all_fail_in_one_way = len(failure_sets) == 1 and all(failure_sets)
    looking = [cell for cell in driver.cells if marks.looks_for(cell, "child CUDA")]
    has_survivors = any(cell.trials and not cell.failed for cell in looking)
    if not all_fail_in_one_way or has_survivors:
        return None
    stacks = f"each of {len(driver.stacks)} stacks" if len(driver.stacks) > 1 else "its one stack"
    return f"{_title(driver)}: {marks.FAILED} child CUDA on {stacks}."


def _where_drivers_differ(drivers: Sequence[DriverTable], address_of: AddressOf) -> Iterator[Block]:
    sound = [driver for driver in drivers if not driver.fault]
    if len(sound) < 2:
        return
    differences = table.differences(sound, address_of)
    if differences.rows:
        yield Heading("Where drivers differ")
        yield differences
    else:
        yield Paragraph("No two drivers differ where both have an answer.")


def _legend(ran: Sequence[CellResult], drivers: Sequence[DriverTable]) -> str:
    """Say what the marks that are shown mean, and how many trials and cases are behind them."""
    shown = {mark.text for driver in drivers for row in driver.stacks.values() for mark in row}
    parts = [f"({sign}) {meaning}" for sign, meaning in _MEANINGS.items() if sign in shown]
    with_a_rate = [cell for cell in ran if not cell.cases and not cell.setup.expect]
    if with_a_rate:
        parts.append(_count_trials(with_a_rate))
    case_counts = [cell.case_count for cell in ran if cell.cases]
    if case_counts:
        parts.append(f"stress: {_span(case_counts, 'case')}")
    return " · ".join(parts) or "Only expected failures were looked for."


def _count_trials(cells: Sequence[CellResult]) -> str:
    """Say how many trials the passing cells have, or all the cells if none passes."""
    passing = [cell for cell in cells if not cell.failed]
    counts = [len(cell.trials) for cell in passing or cells]
    text = f"{_span(counts, 'trial')} a scenario"
    if passing and rates.upper_bound(0, min(counts)) > _RARE:
        text += ", too few to rule out a rare failure"
    return text


def _key_to_bugs(ran: Sequence[CellResult]) -> Iterator[str]:
    if not any(cell.is_search for cell in ran):
        return
    yield "(+2) two more bugs of that kind · OOM is a full GPU, or waste that can fill one"
    yield (
        "(5 of 30) of the bugs seen or ruled out there; old releases lack most · "
        "(5 bugs) not all were looked for"
    )


def _span(counts: Sequence[int], noun: str) -> str:
    """Return "3 to 5 trials", or "5 trials" if all the counts are equal."""
    most = plural(max(counts), noun)
    return f"{min(counts)} to {most}" if min(counts) < max(counts) else most


def _limits(cells: Sequence[CellResult], drivers: Sequence[DriverTable]) -> Iterator[str]:
    """Yield what a reader must know before trusting the table."""
    if any(cell.setup.simulated and cell.trials for cell in cells):
        yield "A simulated GPU cannot show a fault inside the driver."
    if len(drivers) == 1 and drivers[0].name != "simulated":
        yield f"The driver is {_title(drivers[0])}."
    stacks = {cell.setup.stack.identity for cell in cells if cell.extension_error}
    if stacks:
        yield f"{labels.NO_EXTENSION}: {plural(len(stacks), 'stack')}."


def _notes(ran: Sequence[CellResult]) -> Iterator[str]:
    """Yield how many trials got no verdict, and the first notes of the built-in scenarios.

    The notes of the user's own programs are in `own_work`.
    """
    lost = [trial for cell in ran for trial in cell.lost]
    if lost:
        text = f"{plural(len(lost), 'trial')} without a verdict"
        if len({trial.reason for trial in lost}) > 1:
            text += ", such as"
        yield one_line(f"{text}: {lost[0].reason}", _LONGEST_NOTE)
    of_builtins = [note for cell in ran if builtin_of(cell.setup) for note in cell.notes]
    notes = list(dict.fromkeys(note for note in of_builtins if not note.startswith("skipped ")))
    for note in notes[:_MOST_NOTES]:
        yield f"Note: {one_line(note, _LONGEST_NOTE)}"
    if len(notes) > _MOST_NOTES:
        yield f"And {plural(len(notes) - _MOST_NOTES, 'more note')}."
