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

PASSED, FAILED, HIDDEN, NOT_RUN, NO_COLLECTOR = "✓", "✗", "?", "not run", "not checked"
OTHER, DATA = COLUMNS[-1], "your data"


@dataclass(frozen=True)
class Mark:
    text: str
    failures: frozenset[str] = frozenset()  # bugs' ids and other signatures
    bug: Bug | None = None  # that it names


def columns_for(cells: Sequence[CellResult]) -> dict[str, set[str]]:
    """Return the columns, each with the scenarios that have such a failure somewhere.

    A stack that was spared one of those would look healthier.
    """
    names = [*COLUMNS]
    if any(_has_data(cell) for cell in cells):
        names.insert(-1, DATA)
    failing: dict[str, set[str]] = {name: set() for name in names}
    for cell in cells:
        for failure in cell.unexpected:
            # A search has the case of a known bug that another scenario shows.
            is_its_own = cell.is_search or not (bug_of(cell, failure) or failure.finding)
            if is_its_own and not cell.setup.is_narrowed:
                failing[_column_of(cell, failure)].add(cell.setup.work)
    return failing


def marks_of(cells: Sequence[CellResult], columns: Mapping[str, set[str]]) -> tuple[Mark, ...]:
    """Return a mark for each column, from the cells of one stack on one driver."""
    return tuple(
        _failed(cells, column) or _not_failed(cells, column, failing_elsewhere)
        for column, failing_elsewhere in columns.items()
    )


def _has_data(cell: CellResult) -> bool:
    """Whether it is the user's own program, whose collectors may be checked."""
    return not (builtin_of(cell.setup) or "pytest" in cell.setup.settings)


def _column_of(cell: CellResult, failure: Failure) -> str:
    if failure.outcome == "wrong-data" and _has_data(cell):
        return DATA
    return column_of(failure.outcome, failure.signature)


def _failed(cells: Sequence[CellResult], column: str) -> Mark | None:
    """Return the mark of a column that has failures: its worst bug, and what has no record."""
    seen, signatures, parts = set[Bug](), set[str](), list[str]()
    for cell in cells:
        here = [failure for failure in cell.unexpected if _column_of(cell, failure) == column]
        seen.update(filter(None, (bug_of(cell, failure) for failure in here)))
        if unknown := [failure for failure in here if not bug_of(cell, failure)]:
            signatures.update(failure.signature for failure in unknown)
            parts.append(_without_a_record(cell, unknown, column, is_alone=len(cells) == 1))
    worst = min(seen, key=lambda bug: bug.severity, default=None)
    if worst and column == OTHER:
        parts.insert(0, _count_of_other_bugs(cells, len(seen)))
    elif worst:
        parts.insert(0, f"{worst.id} +{len(seen) - 1}" if len(seen) > 1 else worst.id)
    if not parts:
        return None
    names = frozenset({bug.id for bug in seen} | signatures)
    return Mark(f"{FAILED} {', '.join(parts)}", names, None if column == OTHER else worst)


def _without_a_record(
    cell: CellResult, failures: list[Failure], column: str, *, is_alone: bool
) -> str:
    if cell.cases:
        return f"{len(failures)} new"
    words = [] if is_alone else [labels.scenario(cell.setup)]
    if tests := {failure.test for failure in failures if failure.test}:
        return " ".join([*words, plural(len(tests), "test")])
    outcomes = {failure.outcome for failure in failures}
    if column == OTHER and is_alone and len(outcomes) == 1:
        words.append(labels.outcome_name(*outcomes))
    trials = {trial.id for failure in failures for trial in failure.trials}
    return " ".join([*words, f"{len(trials)}/{len(cell.trials)}"])


def _count_of_other_bugs(cells: Sequence[CellResult], seen: int) -> str:
    """Count them out of those that can run here, if all of those were looked for."""
    others = [bug for bug in bugs.known() if bug.column == OTHER]
    if not any(_has_probed(cell, others) for cell in cells):
        return plural(seen, "bug")
    possible = sum(presence_on(cells, bug) is not Presence.CANNOT_RUN for bug in others)
    return f"{seen} of {possible}"


def _has_probed(cell: CellResult, known: Sequence[Bug]) -> bool:
    return cell.is_search and all(all(probes_of(cell, bug)) for bug in known)


def _has_searched(cell: CellResult, known: Sequence[Bug]) -> bool:
    """Whether it looked for the kind of these bugs: by a case of theirs, or by a whole search."""
    could_run_one = any(presence_on([cell], bug) is not Presence.CANNOT_RUN for bug in known)
    is_whole = cell.case_count >= BUILTINS["stress"].trials
    return _has_probed(cell, known) and (could_run_one or is_whole)


def _not_failed(cells: Sequence[CellResult], column: str, failing_elsewhere: set[str]) -> Mark:
    if column == DATA:
        own = [cell for cell in cells if _has_data(cell)]
        if not own or not all(cell.trials for cell in own):
            return Mark(NOT_RUN)
        return Mark(PASSED if all(cell.has_checked_data for cell in own) else NO_COLLECTOR)
    known = [bug for bug in bugs.known() if bug.column == column]
    searches = [cell for cell in cells if _has_searched(cell, known)]
    others = [
        cell
        for cell in cells
        if not cell.is_search and (cell.setup.work in failing_elsewhere or looks_for(cell, column))
    ]
    ran = {cell.setup.work for cell in (*searches, *others) if cell.trials}
    is_whole = ran >= failing_elsewhere and all(cell.trials for cell in others)
    if not ran or not is_whole:
        return Mark(NOT_RUN)
    had_the_chance = any(t.met_every_check for cell in (*searches, *others) for t in cell.trials)
    is_in_doubt = any(presence_on(searches, bug) is Presence.CANNOT_TELL for bug in known)
    if (searches and is_in_doubt) or not (had_the_chance or column == OTHER):
        return Mark(HIDDEN)
    return Mark(PASSED)


def looks_for(cell: CellResult, column: str) -> bool:
    """Whether a pass of this cell speaks against the column."""
    setup, builtin = cell.setup, builtin_of(cell.setup)
    if setup.expect and column_of(setup.expect, "") == column != OTHER:
        return False
    if not builtin:
        return True
    if column == "segfault" and setup.simulated:  # the built-in ones look inside the driver
        return False
    # The first release passed a cpu-fanout that took contexts.
    is_its_column = column in (builtin.looks_for or (OTHER,))
    return is_its_column and not (column == "OOM" and cell.cuda_contexts)
