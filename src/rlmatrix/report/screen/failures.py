"""The lists below the table: the newest release's bugs, and the failures that have no record."""

from collections.abc import Iterator, Mapping, Sequence

from rlmatrix.model.bug import Bug
from rlmatrix.model.text import one_line, plural
from rlmatrix.model.verdict import severity_of
from rlmatrix.model.versions import natural_key
from rlmatrix.outcome import signature
from rlmatrix.report import labels
from rlmatrix.report.document import Block, Bullets, Link, Paragraph, Table, Text
from rlmatrix.report.screen.table import AddressOf
from rlmatrix.results.bugs import bug_of, seen_in
from rlmatrix.results.cells import CellResult, Sightings, distinct_failures

_MOST_LISTED = 20
_LONGEST_LINE = 200


def newest_release(cells: Sequence[CellResult]) -> str:
    """Return the newest torchrl that `stress` ran on, or else the newest."""
    searched = [cell for cell in cells if cell.cases] or cells
    return max((cell.setup.stack.torchrl for cell in searched), key=natural_key)


def bugs_of_the_newest(cells: Sequence[CellResult]) -> list[Bug]:
    """Return the known bugs that were seen on the newest release, the worst first."""
    release = newest_release(cells)
    return list(seen_in([cell for cell in cells if cell.setup.stack.torchrl == release]))


def list_of_bugs(cells: Sequence[CellResult], address_of: AddressOf) -> Iterator[Block]:
    """Yield the list of the newest release's bugs with its caption, if it has any."""
    rows: list[list[Text]] = [
        [Link(bug.id, address_of(bug)), labels.kind(bug), labels.title(bug)]
        for bug in bugs_of_the_newest(cells)
    ]
    if rows:
        has_other_releases = len({cell.setup.stack.torchrl for cell in cells}) > 1
        opening = "Still in" if has_other_releases else "In"
        yield Paragraph(f"{opening} torchrl {newest_release(cells)}, worst first")
        yield Table(["bug", "kind", "what goes wrong"], rows, has_headers=False)


def worst_first(failures: Mapping[tuple[str, str], Sightings]) -> list[Sightings]:
    """Sort failures that are given by their outcome and signature."""
    keys = sorted(failures, key=lambda key: (severity_of(*key), key))
    return [failures[key] for key in keys]


def without_a_record(cells: Sequence[CellResult]) -> list[Sightings]:
    """Return where each unexpected failure that is no known bug was seen, the worst first."""
    unknown = []
    for places in worst_first(distinct_failures(cells, with_expected=False)):
        cell, failure = places[0]
        if not bug_of(cell, failure):
            unknown.append(places)
    return unknown


def list_of_others(cells: Sequence[CellResult]) -> Iterator[Block]:
    """Yield the list of the failures that have no record, if there are any."""
    table_rows = {(labels.driver(cell.setup), cell.setup.stack.identity) for cell in cells}
    unknown = without_a_record(cells)
    lines = []
    for places in unknown[:_MOST_LISTED]:
        line = one_line(_what_failed(places), _LONGEST_LINE)
        if len(table_rows) > 1:
            line += f" · {_where_it_failed(places)}"
        lines.append(line)
    if len(unknown) > _MOST_LISTED:
        lines.append(f"and {plural(len(unknown) - _MOST_LISTED, 'more finding')}")
    if lines:
        yield Bullets(lines)


def _what_failed(places: Sightings) -> str:
    _, first = places[0]
    outcome = labels.outcome_name(first.outcome)
    if first.test:
        trials = sum(len(cell.parts[first.test].trials) for cell, _ in places)
        failed = sum(len(failure.trials) for _, failure in places)
        what = signature.parts_of(first.signature)[0]
        return f"{first.test}: {outcome} {failed}/{trials}, {what}"
    scenarios = dict.fromkeys(labels.scenario(cell.setup) for cell, _ in places)
    return f"{outcome} in {', '.join(scenarios)}: {first.signature}"


def _where_it_failed(places: Sightings) -> str:
    setups = [cell.setup for cell, _ in places]
    stack_count = len({setup.stack.identity for setup in setups})
    stacks = plural(stack_count, "stack") if stack_count > 1 else str(setups[0].stack)
    drivers = dict.fromkeys(setup.driver for setup in setups)
    return f"{stacks} on {', '.join(drivers)}"
