"""Results and comparisons in each format that a command offers."""

from collections.abc import Sequence
from pathlib import Path

from rlmatrix.report import as_json, changes, html, junit, layout, markdown, terminal
from rlmatrix.results.cells import CellResult
from rlmatrix.results.changes import Change

DOCUMENTS = {"table": terminal.render, "markdown": markdown.render}


def of_results(
    cells: Sequence[CellResult], folders: Sequence[Path], form: str, by_driver: bool
) -> str:
    if by_driver:
        return DOCUMENTS[form](layout.drivers_side_by_side(cells))
    if form in DOCUMENTS:
        return DOCUMENTS[form](layout.full_report(cells, folders))
    if form == "html":
        return html.render(cells, folders)
    return junit.render(cells) if form == "junit" else as_json.render(cells)


def of_changes(found: Sequence[Change], form: str) -> str:
    return changes.to_json(found) if form == "json" else DOCUMENTS[form](changes.blocks(found))
