"""One self-contained HTML file."""

import base64
import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import jinja2

from rlmatrix.model.text import printable
from rlmatrix.report import bugs, commands, labels, layout, screen
from rlmatrix.report.html import details
from rlmatrix.report.tests import suite_tables
from rlmatrix.results.cells import CellResult, grouped

_HERE = Path(__file__).parent


@dataclass(frozen=True)
class _HeatMap:
    """The cells of one driver."""

    scenarios: list[str]
    rows: dict[str, dict[str, CellResult]]  # by stack, and then by scenario


def render(
    cells: Sequence[CellResult],
    folders: Sequence[Path],
    unread: Sequence[str] = (),
    *,
    everything: bool = False,
) -> str:
    """Return the page. With `everything`, it has no table at the top, and its folds are open."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_HERE),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    script = (_HERE / "page.js").read_text()
    heat_maps = {driver: _heat_map(group) for driver, group in layout.by_driver(cells).items()}
    above = layout.unread_warning(unread)
    top = [*above, screen.headline(cells)] if everything else screen.blocks(cells, above)
    page = environment.get_template("page.html").render(
        first_screen=top,
        bugs=bugs.against_stacks(cells),
        folds=[*suite_tables(cells), *layout.failures(cells, folders), *layout.remarks(cells)],
        is_open=everything,
        heat_maps=heat_maps,
        outcomes=sorted({outcome for cell in cells for outcome in details.outcomes(cell)}),
        labels=labels,
        commands=commands,
        details=details,
        folders=folders,
        style=(_HERE / "page.css").read_text(),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
    return printable(page) + "\n"


def _heat_map(cells: Sequence[CellResult]) -> _HeatMap:
    scenarios = list(dict.fromkeys(labels.scenario(cell.setup) for cell in cells))
    rows = {}
    for stack, row in grouped(cells, lambda cell: labels.stack_name(cell.setup)).items():
        rows[stack] = {labels.scenario(cell.setup): cell for cell in row}
    return _HeatMap(scenarios, rows)
