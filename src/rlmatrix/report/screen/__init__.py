"""The top of a report: a headline, a table for each driver, what was found, and the limits."""

from collections.abc import Iterator, Mapping, Sequence

from rlmatrix.model.bug import Bug
from rlmatrix.model.setup import Mode
from rlmatrix.model.text import one_line, plural
from rlmatrix.report import labels
from rlmatrix.report.document import Block, Bullets, Heading, Headline, Link, Paragraph
from rlmatrix.report.screen import failures, marks, own_work, table
from rlmatrix.report.screen.table import Driver, Home
from rlmatrix.results import rates
from rlmatrix.results.bugs import builtin_of, seen_in
from rlmatrix.results.cells import CellResult

_RARE = 0.1  # a rate that passes cannot rule out makes their trials few
_MOST_NAMED, _MOST_REASONS, _MOST_NOTES = 3, 5, 3
_IPC = {"refused": "that refuses CUDA IPC", "zeros": "whose CUDA IPC gives zeros"}


def in_a_fold(bug: Bug) -> str:
    return f"#{labels.anchor_of(bug)}"


def blocks(
    cells: Sequence[CellResult],
    above: Sequence[Block] = (),
    home: Home = in_a_fold,
    pages: Mapping[str, str] | None = None,
) -> list[Block]:
    """Return the top of a report. With `pages`, by driver, a real driver's table is only linked."""
    top, reruns = [*above, headline(cells)], [cell for cell in cells if cell.setup.mode]
    cells = _without_reruns(cells)
    if not (ran := [cell for cell in cells if cell.trials]):
        reasons = labels.reasons_not_run(cells)
        if len(reasons) > _MOST_REASONS:
            reasons[_MOST_REASONS:] = [f"and {plural(len(reasons) - _MOST_REASONS, 'more reason')}"]
        return [*top, Bullets(reasons)]
    drivers, notes = Driver.each_in(cells), [*_notes(ran)]
    return [
        *top,
        *_tables(drivers, home, pages),
        *_where_drivers_differ(drivers, home),
        Bullets([_legend(ran, drivers), *_key_to_bugs(ran), *_limits(cells, drivers)]),
        *failures.list_of_bugs(ran, home),
        *failures.list_of_others(ran),
        *own_work.blocks(ran, reruns),
        *([Bullets(notes)] if notes else []),
    ]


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


def headline(cells: Sequence[CellResult]) -> Headline:
    cells = _without_reruns(cells)
    if not (ran := [cell for cell in cells if cell.trials]):
        return Headline(["No trial reached a verdict"])
    known, others = len(seen_in(ran)), len(failures.without_a_record(ran))
    counts = [plural(known, "bug")] if known else []
    if others:
        counts.append(plural(others, "other finding" if known else "finding"))
    none = "No unexpected failure" if any(cell.failed for cell in ran) else "No failure"
    stacks = plural(len({cell.setup.stack.identity for cell in ran}), "stack")
    parts = [f"{' and '.join(counts) or none} on {stacks}"]
    still = failures.bugs_of_the_newest(ran)
    if still and len({cell.setup.stack.torchrl for cell in ran}) > 1:
        parts.append(f"{plural(len(still), 'bug')} still in torchrl {failures.newest_release(ran)}")
    return Headline([*parts, gpus_of(ran), *_not_run(cells, ran)])


def gpus_of(cells: Sequence[CellResult]) -> str:
    real = dict.fromkeys(cell.setup.gpu or "?" for cell in cells if not cell.setup.simulated)
    named = ", ".join(real) if len(real) <= _MOST_NAMED else plural(len(real), "model")
    kinds = [f"real GPU ({named})"] if real else []
    if any(cell.setup.simulated for cell in cells):
        kinds.append("simulated GPU")
    return " and ".join(kinds)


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


def _tables(
    drivers: Sequence[Driver], home: Home, pages: Mapping[str, str] | None
) -> Iterator[Block]:
    sound = [driver for driver in drivers if not driver.fault] or drivers[:1]
    first = max(sound, key=lambda driver: len(driver.stacks))
    for driver in sorted(drivers, key=lambda driver: driver is not first):
        if driver is not first and (line := _as_one_line(driver)):
            yield Paragraph(line)
        elif driver is first or driver.fault or pages is None:
            if len(drivers) > 1:
                yield Heading(_title(driver))
            yield driver.table(home)
    if pages:
        yield Bullets([Link(f"Every cell on {name}", page) for name, page in pages.items()])


def _title(driver: Driver) -> str:
    return f"{driver.name}, a host {_IPC[driver.fault]}" if driver.fault else driver.name


def _as_one_line(driver: Driver) -> str | None:
    """Sum up a driver that is built to fail, if all its stacks have the same child-CUDA failure."""
    found = {driver.mark(stack, "child CUDA").failures for stack in driver.stacks}
    looking = (cell for cell in driver.cells if marks.looks_for(cell, "child CUDA"))
    has_survivors = any(cell.trials and not cell.failed for cell in looking)
    if not driver.fault or len(found) != 1 or not any(found) or has_survivors:
        return None
    stacks = f"each of {len(driver.stacks)} stacks" if len(driver.stacks) > 1 else "its one stack"
    return f"{_title(driver)}: {marks.FAILED} child CUDA on {stacks}."


def _where_drivers_differ(drivers: Sequence[Driver], home: Home) -> Iterator[Block]:
    sound = [driver for driver in drivers if not driver.fault]
    if len(sound) < 2:
        return
    different = table.differences(sound, home)
    if different.rows:
        yield from (Heading("Where drivers differ"), different)
    else:
        yield Paragraph("No two drivers differ where both have an answer.")


def _legend(ran: Sequence[CellResult], drivers: Sequence[Driver]) -> str:
    shown = {mark.text for driver in drivers for row in driver.stacks.values() for mark in row}
    meanings = {
        marks.PASSED: "searched and not found",
        marks.HIDDEN: "another failure came first",
        marks.NO_COLLECTOR: "no collector was seen, or one whose batches cannot be judged",
    }
    parts = [f"({sign}) {meaning}" for sign, meaning in meanings.items() if sign in shown]
    plain = [cell for cell in ran if not cell.cases and not cell.setup.expect]
    passing = [cell for cell in plain if not cell.failed]
    if counts := [len(cell.trials) for cell in passing or plain]:
        parts.append(f"{_span(counts, 'trial')} a scenario")
        if passing and rates.upper_bound(0, min(counts)) > _RARE:
            parts[-1] += ", too few to rule out a rare failure"
    if cases := [cell.case_count for cell in ran if cell.cases]:
        parts.append(f"stress: {_span(cases, 'case')}")
    return " · ".join(parts) or "Only expected failures were looked for."


def _key_to_bugs(ran: Sequence[CellResult]) -> Iterator[str]:
    if not any(cell.is_search for cell in ran):
        return
    yield "(+2) two more bugs of that kind · OOM is a full GPU, or waste that can fill one"
    yield (
        "(5 of 30) of the bugs whose cases can run there; old releases lack most · "
        "(5 bugs) not all were looked for"
    )


def _span(counts: Sequence[int], noun: str) -> str:
    most = plural(max(counts), noun)
    return f"{min(counts)} to {most}" if min(counts) < max(counts) else most


def _limits(cells: Sequence[CellResult], drivers: Sequence[Driver]) -> Iterator[str]:
    ran = [cell for cell in cells if cell.trials]
    if any(cell.setup.simulated for cell in ran):
        yield "A simulated GPU cannot show a fault inside the driver."
    if len(drivers) == 1 and drivers[0].name != "simulated":
        yield f"The driver is {_title(drivers[0])}."
    if stacks := {cell.setup.stack.identity for cell in cells if cell.extension_error}:
        yield f"{labels.NO_EXTENSION}: {plural(len(stacks), 'stack')}."


def _notes(ran: Sequence[CellResult]) -> Iterator[str]:
    """Yield the first notes of the built-in scenarios. Those of the user's own come with them."""
    if lost := [trial for cell in ran for trial in cell.lost]:
        joint = ", such as: " if len({trial.reason for trial in lost}) > 1 else ": "
        yield one_line(
            f"{plural(len(lost), 'trial')} without a verdict{joint}{lost[0].reason}", 160
        )
    of_builtins = (note for cell in ran if builtin_of(cell.setup) for note in cell.notes)
    notes = [*dict.fromkeys(note for note in of_builtins if not note.startswith("skipped "))]
    yield from (f"Note: {one_line(note, 160)}" for note in notes[:_MOST_NOTES])
    if len(notes) > _MOST_NOTES:
        yield f"And {plural(len(notes) - _MOST_NOTES, 'more note')}."
