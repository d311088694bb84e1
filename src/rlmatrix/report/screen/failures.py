"""The lists below the table: the newest release's bugs, and the failures that have no record."""

from collections.abc import Iterator, Sequence

from rlmatrix.model.bug import Bug
from rlmatrix.model.text import one_line, plural
from rlmatrix.model.verdict import severity_of
from rlmatrix.model.versions import natural
from rlmatrix.outcome import signature
from rlmatrix.report import labels
from rlmatrix.report.document import Block, Bullets, Link, Paragraph, Table, Text
from rlmatrix.report.screen.table import Home
from rlmatrix.results.bugs import bug_of, seen_in
from rlmatrix.results.cells import CellResult, Places, distinct_failures

_MOST_LISTED, _LONGEST = 20, 200


def newest_release(cells: Sequence[CellResult]) -> str:
    """Return the newest torchrl that `stress` ran on, or else the newest."""
    searched = [cell for cell in cells if cell.cases] or cells
    return max((cell.setup.stack.torchrl for cell in searched), key=natural)


def bugs_of_the_newest(cells: Sequence[CellResult]) -> list[Bug]:
    release = newest_release(cells)
    return [*seen_in([cell for cell in cells if cell.setup.stack.torchrl == release])]


def list_of_bugs(cells: Sequence[CellResult], home: Home) -> Iterator[Block]:
    rows: list[list[Text]] = []
    for bug in bugs_of_the_newest(cells):
        address = home(bug)
        rows.append(
            [Link(bug.id, address) if address else bug.id, labels.kind(bug), labels.title(bug)]
        )
    if rows:
        has_older = len({cell.setup.stack.torchrl for cell in cells}) > 1
        yield Paragraph(
            f"{'Still in' if has_older else 'In'} torchrl {newest_release(cells)}, worst first"
        )
        yield Table(["bug", "kind", "what goes wrong"], rows, has_headers=False)


def without_a_record(cells: Sequence[CellResult]) -> list[Places]:
    """Return each unexpected failure that is no known bug, the worst first, with where."""
    found = distinct_failures(cells, with_expected=False)
    ordered = sorted(found, key=lambda key: (severity_of(*key), key))
    return [found[key] for key in ordered if not bug_of(*found[key][0])]


def list_of_others(cells: Sequence[CellResult]) -> Iterator[Block]:
    is_one_place = len({(labels.driver(c.setup), c.setup.stack.identity) for c in cells}) == 1
    found = without_a_record(cells)
    lines = [_line(places, says_where=not is_one_place) for places in found[:_MOST_LISTED]]
    if len(found) > _MOST_LISTED:
        lines.append(f"and {plural(len(found) - _MOST_LISTED, 'more finding')}")
    if lines:
        yield Bullets(lines)


def _line(places: Places, *, says_where: bool) -> str:
    cell, failure = places[0]
    kind = labels.outcome_name(failure.outcome)
    if failure.test:
        ran = sum(len(other.parts[failure.test].trials) for other, _ in places)
        failed = sum(len(same.trials) for _, same in places)
        text = f"{failure.test}: {kind} {failed}/{ran}, {signature.parts_of(failure.signature)[0]}"
    else:
        scenarios = ", ".join(dict.fromkeys(labels.scenario(other.setup) for other, _ in places))
        text = f"{kind} in {scenarios}: {failure.signature}"
    if not says_where:
        return one_line(text, _LONGEST)
    stacks = {other.setup.stack.identity for other, _ in places}
    where = plural(len(stacks), "stack") if len(stacks) > 1 else str(cell.setup.stack)
    drivers = ", ".join(dict.fromkeys(other.setup.driver for other, _ in places))
    return f"{one_line(text, _LONGEST)} · {where} on {drivers}"
