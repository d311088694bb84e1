"""What the table says of one stack in each column."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from rlmatrix.matrix.builtins import BUILTINS
from rlmatrix.model.bug import Bug
from rlmatrix.model.text import plural
from rlmatrix.model.verdict import COLUMNS, column_of
from rlmatrix.plan import bugs
from rlmatrix.report import labels
from rlmatrix.results.bugs import Presence, bug_of, builtin_of, presence_on, probes_of
from rlmatrix.results.cells import CellResult, Failure

PASSED = "✓"
FAILED = "✗"
HIDDEN = "?"  # another failure came first
NOT_RUN = "not run"
NO_COLLECTOR = "not checked"

_OTHER_COLUMN = COLUMNS[-1]
_DATA_COLUMN = "your data"


@dataclass(frozen=True)
class Mark:
    """One entry of the table."""

    text: str
    failures: frozenset[str] = frozenset()  # bugs' ids and other signatures
    bug: Bug | None = None  # that it names


def columns_for(cells: Sequence[CellResult]) -> dict[str, set[str]]:
    """Return the columns, each with the scenarios that have such a failure somewhere.

    A stack that was spared one of those would look healthier.
    """
    names = list(COLUMNS)
    if any(_has_data(cell) for cell in cells):
        names.insert(-1, _DATA_COLUMN)
    failing: dict[str, set[str]] = {name: set() for name in names}
    for cell in cells:
        for failure in cell.unexpected:
            # A search has the case of a known bug that another scenario shows.
            needs_this_scenario = cell.is_search or not (bug_of(cell, failure) or failure.finding)
            if needs_this_scenario and not cell.setup.is_narrowed:
                failing[_column_of(cell, failure)].add(cell.setup.work)
    return failing


def marks_of(cells: Sequence[CellResult], columns: Mapping[str, set[str]]) -> tuple[Mark, ...]:
    """Return a mark for each column, from the cells of one stack on one driver."""
    return tuple(
        _mark_of_failures(cells, column) or _mark_without_failures(cells, column, failing_elsewhere)
        for column, failing_elsewhere in columns.items()
    )


def _has_data(cell: CellResult) -> bool:
    """Whether it is the user's own program, whose collectors may be checked."""
    return not (builtin_of(cell.setup) or "pytest" in cell.setup.settings)


def _column_of(cell: CellResult, failure: Failure) -> str:
    if failure.outcome == "wrong-data" and _has_data(cell):
        return _DATA_COLUMN
    return column_of(failure.outcome, failure.signature)


def _mark_of_failures(cells: Sequence[CellResult], column: str) -> Mark | None:
    """Return the mark of a column that has failures: its worst bug, and what has no record."""
    seen: set[Bug] = set()
    signatures: set[str] = set()
    parts = []
    for cell in cells:
        unknown = []
        for failure in cell.unexpected:
            if _column_of(cell, failure) != column:
                continue
            if bug := bug_of(cell, failure):
                seen.add(bug)
            else:
                unknown.append(failure)
        if unknown:
            signatures.update(failure.signature for failure in unknown)
            parts.append(_count_unknown(cell, unknown, column, is_only_cell=len(cells) == 1))

    worst = None
    if seen and column == _OTHER_COLUMN:
        parts.insert(0, _count_other_bugs(cells, len(seen)))
    elif seen:
        worst = min(seen, key=lambda bug: bug.severity)
        parts.insert(0, f"{worst.id} +{len(seen) - 1}" if len(seen) > 1 else worst.id)
    if not parts:
        return None
    names = frozenset({bug.id for bug in seen} | signatures)
    return Mark(f"{FAILED} {', '.join(parts)}", names, worst)


def _count_unknown(
    cell: CellResult, failures: list[Failure], column: str, *, is_only_cell: bool
) -> str:
    """Count a cell's failures that have no record: as findings, as tests or as trials."""
    if cell.cases:
        return f"{len(failures)} new"
    words = [] if is_only_cell else [labels.scenario(cell.setup)]
    tests = {failure.test for failure in failures if failure.test}
    if tests:
        return " ".join([*words, plural(len(tests), "test")])
    has_one_outcome = len({failure.outcome for failure in failures}) == 1
    if column == _OTHER_COLUMN and is_only_cell and has_one_outcome:
        words.append(labels.outcome_name(failures[0].outcome))
    trials = {trial.id for failure in failures for trial in failure.trials}
    return " ".join([*words, f"{len(trials)}/{len(cell.trials)}"])


def _count_other_bugs(cells: Sequence[CellResult], seen: int) -> str:
    """Count the last column's bugs: out of those with an answer, if all were looked for."""
    known = _bugs_in(_OTHER_COLUMN)
    if not any(_has_probed(cell, known) for cell in cells):
        return plural(seen, "bug")
    absent = sum(presence_on(cells, bug) is Presence.ABSENT for bug in known)
    return f"{seen} of {seen + absent}"


def _bugs_in(column: str) -> list[Bug]:
    return [bug for bug in bugs.known() if bug.column == column]


def _has_probed(cell: CellResult, known: Sequence[Bug]) -> bool:
    """Whether it is a search that tried every case of each of these bugs."""
    return cell.is_search and all(all(probes_of(cell, bug)) for bug in known)


def _has_searched(cell: CellResult, known: Sequence[Bug]) -> bool:
    """Whether it looked for the kind of these bugs: by a case of theirs, or by a whole search."""
    could_run_one = any(presence_on([cell], bug) is not Presence.CANNOT_RUN for bug in known)
    is_whole = cell.case_count >= BUILTINS["stress"].trials
    return _has_probed(cell, known) and (could_run_one or is_whole)


def _mark_without_failures(
    cells: Sequence[CellResult], column: str, failing_elsewhere: set[str]
) -> Mark:
    """Return a pass only if everything that could fail in this column ran, and had its chance."""
    if column == _DATA_COLUMN:
        return _mark_of_data(cells)
    known = _bugs_in(column)
    searches = [cell for cell in cells if _has_searched(cell, known)]
    others = [
        cell
        for cell in cells
        if not cell.is_search and (cell.setup.work in failing_elsewhere or looks_for(cell, column))
    ]
    looking = searches + others

    scenarios_run = {cell.setup.work for cell in looking if cell.trials}
    is_complete = scenarios_run >= failing_elsewhere and all(cell.trials for cell in others)
    if not scenarios_run or not is_complete:
        return Mark(NOT_RUN)
    if searches and any(presence_on(searches, bug) is Presence.CANNOT_TELL for bug in known):
        return Mark(HIDDEN)
    had_the_chance = any(trial.met_every_check for cell in looking for trial in cell.trials)
    return Mark(PASSED if had_the_chance or column == _OTHER_COLUMN else HIDDEN)


def _mark_of_data(cells: Sequence[CellResult]) -> Mark:
    """Return the mark of the user's own programs, none of which delivered wrong data."""
    programs = [cell for cell in cells if _has_data(cell)]
    if not programs or not all(cell.trials for cell in programs):
        return Mark(NOT_RUN)
    return Mark(PASSED if all(cell.has_checked_data for cell in programs) else NO_COLLECTOR)


def looks_for(cell: CellResult, column: str) -> bool:
    """Whether a pass of this cell speaks against the column."""
    setup = cell.setup
    expects_such_a_failure = setup.expect and column_of(setup.expect, "") == column
    if expects_such_a_failure and column != _OTHER_COLUMN:
        return False
    builtin = builtin_of(setup)
    if not builtin:
        return True
    if column == "segfault" and setup.simulated:  # the built-in ones look inside the driver
        return False
    if column == "OOM" and cell.cuda_contexts:
        return False  # the first release passed a cpu-fanout that took contexts
    return column in (builtin.looks_for or (_OTHER_COLUMN,))
