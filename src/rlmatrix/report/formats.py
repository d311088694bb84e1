"""Results and comparisons in each format that a command offers."""

from collections.abc import Sequence
from pathlib import Path

from rlmatrix.report import as_json, changes, gate, html, junit, layout, markdown, terminal
from rlmatrix.results.cells import CellResult
from rlmatrix.results.gate import Judgement

DOCUMENTS = {"table": terminal.render, "markdown": markdown.render}


def of_results(
    cells: Sequence[CellResult],
    folders: Sequence[Path],
    form: str,
    by_driver: bool,
    unread: Sequence[str] = (),
    everything: bool = False,
) -> str:
    if form == "html":
        return html.render(cells, folders, unread, everything)
    if form not in DOCUMENTS:
        return junit.render(cells, unread) if form == "junit" else as_json.render(cells, unread)
    if by_driver:
        return DOCUMENTS[form]([*layout.left_out(unread), *layout.drivers_side_by_side(cells)])
    brief = layout.folded if form == "markdown" else layout.for_a_terminal
    return DOCUMENTS[form]((layout.unfolded if everything else brief)(cells, folders, unread))


def of_comparison(judgement: Judgement, form: str, unread: Sequence[str] = ()) -> str:
    """Render what changed since a baseline, with the gate's answer."""
    found = judgement.changes
    if form == "json":
        return changes.to_json(found, unread, gate.describe(judgement))
    blocks = [*layout.left_out(unread), *changes.first_screen(found, gate.doubts(judgement))]
    return DOCUMENTS[form]([*blocks, *changes.details(found, with_coverage=form == "markdown")])
