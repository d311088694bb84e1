"""What a change did to the known bugs, in words."""

from collections.abc import Iterable, Iterator, Sequence

from rlmatrix.model.bug import Bug
from rlmatrix.model.text import plural
from rlmatrix.report import labels
from rlmatrix.results.bugs import bug_of
from rlmatrix.results.cells import Failure
from rlmatrix.results.changes import Change
from rlmatrix.results.patches import Fates

_MOST_NAMED = 3


def verdicts(changes: Sequence[Change]) -> Iterator[str]:
    """Yield "breaks Y" and "fixes X", where they hold."""
    broken = []
    fixed = []
    for change in changes:
        if change.is_regression:
            broken += [_name(change, failure) for failure in change.new_failures if failure.finding]
        if change.fates:
            fixed += [bug.id for bug in change.fates.fixed]
    if broken:
        yield f"breaks {_list_the_first(broken)}"
    if fixed:
        yield f"fixes {_list_the_first(fixed)}"


def lines(changes: Sequence[Change]) -> Iterator[str]:
    """Yield what became of the known bugs in each cell where anything did, or that has a patch."""
    for change in changes:
        fates = change.fates
        if fates and (fates.fixed or fates.back or change.setup.stack.is_patched):
            yield f"{labels.cell_name(change.setup)}: {summarise_fates(fates)}."
        if change.uncovered:
            names = _list_the_first(_name(change, failure) for failure in change.uncovered)
            yield f"Only uncovered, since the baseline's stack fails there too: {names}."


def summarise_fates(fates: Fates) -> str:
    """Name the bugs that are back, fixed or in doubt, and count those that are still there."""
    named = {"back": fates.back, "fixed": fates.fixed, "cannot be told": fates.cannot_tell}
    parts = [f"{fate}: {_list_ids(bugs)}" for fate, bugs in named.items() if bugs]
    parts.append(f"{plural(len(fates.still_there), 'known bug')} still there")
    return "; ".join(parts)


def describe(fates: Fates) -> dict[str, list[str]]:
    """Return the ids of the bugs with each fate, as the JSON of `diff` has them."""
    return {fate: [bug.id for bug in bugs] for fate, bugs in vars(fates).items()}


def _list_ids(bugs: Iterable[Bug]) -> str:
    return ", ".join(bug.id for bug in bugs)


def _name(change: Change, failure: Failure) -> str:
    """Name a failure of the new cell by its bug, or else by its signature."""
    assert change.new
    bug = bug_of(change.new, failure)
    return bug.id if bug else f'"{failure.signature}"'


def _list_the_first(names: Iterable[str]) -> str:
    distinct = list(dict.fromkeys(names))
    text = ", ".join(distinct[:_MOST_NAMED])
    if len(distinct) > _MOST_NAMED:
        text += f" and {len(distinct) - _MOST_NAMED} more"
    return text
