"""A line for each finding: what goes wrong, and on which versions and drivers."""

from collections.abc import Sequence

from rlmatrix.model.stack import axes_between, title_of, values_of
from rlmatrix.model.text import one_line, plural
from rlmatrix.model.verdict import FAILURES
from rlmatrix.model.versions import natural
from rlmatrix.outcome import signature
from rlmatrix.report import labels
from rlmatrix.report.document import Line
from rlmatrix.report.screen import names
from rlmatrix.report.screen.places import COLUMNS, FAILED
from rlmatrix.results import rates
from rlmatrix.results.cells import CellResult, Failure, Places, distinct_failures

_MOST_LISTED, _LONGEST, _LONGEST_WHAT = 3, 130, 36
_SILENT = ("wrong-data", "leak")  # which nobody notices, and so come before what raises


class Findings:
    def __init__(self, cells: Sequence[CellResult]) -> None:
        self._cells, self._sites = cells, names.of_sites(cells)
        self._is_one_place = len(self._sites) == len({c.setup.stack.identity for c in cells}) == 1
        self._found = [*distinct_failures(cells, with_expected=False).values()]

    def __len__(self) -> int:
        return len(self._found)

    def lines(self, most: int) -> list[Line]:
        """What the table has a column for comes first, then what the newest torchrl still has."""
        newest = max((cell.setup.stack.torchrl for cell in self._cells), key=natural)

        def rank(places: Places) -> tuple[int, bool, bool, int, str]:
            outcome = places[0][1].outcome
            column = next(i for i, each in enumerate(COLUMNS.values()) if outcome in each)
            is_gone = all(cell.setup.stack.torchrl != newest for cell, _ in places)
            order = FAILURES.index(outcome)
            return column, is_gone, outcome not in _SILENT, order, places[0][1].signature

        return [*map(self._line, sorted(self._found, key=rank)[:most])]

    def _line(self, places: Places) -> Line:
        cell, failure = places[0]
        scenarios = [*dict.fromkeys(labels.scenario(each.setup) for each, _ in places)]
        by = scenarios[0] + f" and {len(scenarios) - 1} more" * (len(scenarios) > 1)
        kind = labels.outcome_name(failure.outcome)
        if failure.test:
            ran = sum(len(each.parts[failure.test].trials) for each, _ in places)
            failed = sum(len(each.trials) for _, each in places)
            start = f"{failure.test}: {kind} {failed}/{ran}, "
        elif cell.cases:  # whose signatures need the room, and mostly say their kind
            start = "" if failure.outcome in COLUMNS["other"] else f"{kind}: "
        else:
            start = f"{kind}: " if by == failure.outcome else f"{kind} in {by}: "
        has_script = any(each.finding and each.finding.script for _, each in places)
        return Line(
            one_line(f"{FAILED} {start}{_cause(cell, failure)}", _LONGEST),
            "" if self._is_one_place else self._extent(places, {*scenarios}),
            labels.anchor_of(failure) if has_script else None,
        )

    def _extent(self, places: Places, scenarios: set[str]) -> str:
        failing = {id(cell) for cell, _ in places}
        case = next((each.finding.case for _, each in places if each.finding), {})
        numbers = {trial.case_key for _, each in places for trial in each.trials}

        def speaks_against(cell: CellResult) -> bool:
            """One that always failed in another way, or lacks the case, never had the chance."""
            if test := places[0][1].test:
                return test in cell.parts and bool(cell.parts[test].outcomes["pass"])
            return any(
                trial.met_every_check
                and (
                    not cell.cases
                    or (trial.case_key in numbers and {*case} <= {"calls", *(trial.case or ())})
                )
                for trial in cell.trials
            )

        passing = [
            cell
            for cell in self._cells
            if labels.scenario(cell.setup) in scenarios and id(cell) not in failing
            if speaks_against(cell)
        ]
        sites = dict.fromkeys(labels.site(cell.setup) for cell, _ in places)
        stacks = {cell.setup.stack.identity for cell, _ in places}
        here = [cell for cell in passing if labels.site(cell.setup) in sites]
        text = _versions(places, [c for c in here if c.setup.stack.identity not in stacks])
        on = ", ".join(self._sites[site] for site in sites)
        if any(
            c.setup.stack.identity in stacks and labels.site(c.setup) not in sites for c in passing
        ):
            return f"{text}; only on {on}"
        has_real = not all(cell.setup.simulated for cell in self._cells)
        is_unreal = has_real and all(cell.setup.simulated for cell, _ in places)
        return f"{text}; on {on}" if is_unreal else text


def _cause(cell: CellResult, failure: Failure) -> str:
    what, where = signature.parts_of(failure.signature)
    if failure.test:
        return what
    calls = failure.example.context_calls
    if failure.outcome == "gpu-oom" and calls and "room" in cell.setup.settings:
        count, _, call = calls[0].partition(" in ")
        return f"{count} contexts from {call.rpartition('.')[2]}"
    if failure.finding:
        return signature.compose(
            "hang" if what.startswith("hang in ") else one_line(what, _LONGEST_WHAT), where
        )
    if what.startswith("hang in ") and where:
        return f"waits in {where}"
    return failure.signature


def _versions(places: Places, passing: list[CellResult]) -> str:
    """By the axis that separates the two sides, if there is one."""
    failing = [cell for cell, _ in places]

    def values(cells: list[CellResult], axis: str) -> set[str]:
        return values_of((cell.setup.stack for cell in cells), axis)

    separating = axes_between(*([c.setup.stack for c in cells] for cells in (failing, passing)))
    separating.sort(key=lambda each: (each != "torchrl", each == "tensordict"))
    if not separating:
        bad, good = ({c.setup.stack.identity for c in cells} for cells in (failing, passing))
        return f"{len(bad)} of {plural(len(bad | good), 'stack')}"
    axis = separating[0]
    bad_values, good_values = values(failing, axis), values(passing, axis)
    if not passing and len(bad_values) > _MOST_LISTED:
        return f"all {len({cell.setup.stack.identity for cell in failing})} stacks"
    text = f"{title_of(axis)} {names.of_versions(bad_values, _MOST_LISTED)}"
    if not passing:
        return text
    last = max(map(natural, bad_values))
    later = [each for each in good_values if natural(each) > last]
    nearest = min(later, key=natural) if later else max(good_values, key=natural)
    counts = (
        sum(len(failure.trials) for _, failure in places),
        sum(len(cell.trials) for cell in failing),
        0,
        sum(len(cell.trials) for cell in passing if values([cell], axis) == {nearest}),
    )
    is_sure = bool(failing[0].cases) or rates.chance_of_so_many(*counts) <= rates.ALPHA
    is_before = natural(nearest) < min(map(natural, bad_values))
    absent = "gone" if later else "not yet" if is_before else "not"
    text += f"; {absent if is_sure else 'not seen'} in {nearest}"
    moved = [title_of(each) for each in separating[1:] if each != "tensordict"]
    return text + (f" ({moved[0]} moved too)" if moved else "")
