"""A finding as text for someone else: its script, an issue, or a regression test."""

from collections.abc import Sequence
from pathlib import Path

from rlmatrix.investigate.repro.choose import ChosenTrial, script_of
from rlmatrix.report import bugs, markdown
from rlmatrix.results import folders
from rlmatrix.results.bugs import bug_of
from rlmatrix.results.cells import cells_of

FORMS = ("script", "issue", "pytest")


def render_finding(chosen: ChosenTrial, form: str, places: Sequence[Path]) -> str:
    """Return the chosen finding in one of FORMS. `places` are the folders of results."""
    script = script_of(chosen.finding)
    assert chosen.failure
    bug = bug_of(chosen.cell, chosen.failure)
    if form == "issue":
        cells = cells_of(folders.known_results(places))
        return markdown.render(bugs.as_an_issue(chosen.cell, chosen.failure, bug, cells))
    if form == "pytest":
        return bugs.as_a_test(chosen.failure, bug)
    return script
