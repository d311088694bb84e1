"""Results and comparisons in each format that a command offers."""

from collections.abc import Sequence
from pathlib import Path

from rlmatrix.report import as_json, changes, gate, html, junit, layout, markdown, terminal
from rlmatrix.results.cells import CellResult
from rlmatrix.results.gate import Judgement

DOCUMENTS = {"table": terminal.render, "markdown": markdown.render}


def render_results(
    cells: Sequence[CellResult],
    folders: Sequence[Path],
    form: str,
    *,
    by_driver: bool,
    unread: Sequence[str] = (),
    everything: bool = False,
) -> str:
    """Render the cells that were read from these folders, as `rlmatrix report` prints them."""
    if form == "html":
        return html.render(cells, folders, unread, everything=everything)
    if form == "junit":
        return junit.render(cells, unread)
    if form not in DOCUMENTS:
        return as_json.render(cells, unread)
    if by_driver:
        blocks = [*layout.unread_warning(unread), *layout.drivers_side_by_side(cells)]
    elif everything:
        blocks = layout.unfolded(cells, folders, unread)
    elif form == "markdown":
        blocks = layout.folded(cells, folders, unread)
    else:
        blocks = layout.for_a_terminal(cells, folders, unread)
    return DOCUMENTS[form](blocks)


def render_comparison(judgement: Judgement, form: str, unread: Sequence[str] = ()) -> str:
    """Render what changed since a baseline, with the gate's answer."""
    if form == "json":
        return changes.to_json(judgement.changes, unread, gate.describe(judgement))
    blocks = [
        *layout.unread_warning(unread),
        *changes.first_screen(judgement.changes, gate.doubts(judgement)),
        *changes.details(judgement.changes, with_coverage=form == "markdown"),
    ]
    return DOCUMENTS[form](blocks)
