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
    broken = (
        _name(change, failure)
        for change in changes
        for failure in change.new_failures
        if change.is_regression and failure.finding
    )
    fixed = (bug.id for change in changes if change.fates for bug in change.fates.fixed)
    for verb, names in (("breaks", broken), ("fixes", fixed)):
        if listed := _listed(names):
            yield f"{verb} {listed}"


def lines(changes: Sequence[Change]) -> Iterator[str]:
    """Yield what became of the known bugs in each cell where anything did, or that has a patch."""
    for change in changes:
        fates, name = change.fates, labels.cell_name(change.setup)
        if fates and (fates.fixed or fates.back or change.setup.stack.is_patched):
            yield f"{name}: {in_words(fates)}."
        if uncovered := _listed(_name(change, failure) for failure in change.uncovered):
            yield f"Only uncovered, since the baseline's stack fails there too: {uncovered}."


def in_words(fates: Fates) -> str:
    named = {"back": fates.back, "fixed": fates.fixed, "cannot be told": fates.cannot_tell}
    parts = [f"{word}: {_ids(found)}" for word, found in named.items() if found]
    return "; ".join([*parts, f"{plural(len(fates.still_there), 'known bug')} still there"])


def describe(fates: Fates) -> dict[str, list[str]]:
    """Return them as the JSON of `diff` has them."""
    return {name: [bug.id for bug in found] for name, found in vars(fates).items()}


def _ids(found: Iterable[Bug]) -> str:
    return ", ".join(bug.id for bug in found)


def _name(change: Change, failure: Failure) -> str:
    assert change.new
    bug = bug_of(change.new, failure)
    return bug.id if bug else f'"{failure.signature}"'


def _listed(names: Iterable[str]) -> str:
    distinct = [*dict.fromkeys(names)]
    listed, more = ", ".join(distinct[:_MOST_NAMED]), len(distinct) - _MOST_NAMED
    return f"{listed} and {more} more" if more > 0 else listed
