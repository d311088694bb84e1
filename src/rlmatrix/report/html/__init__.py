"""One self-contained HTML file."""

import base64
import hashlib
from collections.abc import Sequence
from pathlib import Path

import jinja2

from rlmatrix.model.text import printable
from rlmatrix.report import bugs, commands, labels, layout, screen
from rlmatrix.report.html import details
from rlmatrix.report.tests import tests
from rlmatrix.results.cells import CellResult, grouped

_HERE = Path(__file__).parent


def render(
    cells: Sequence[CellResult],
    folders: Sequence[Path],
    unread: Sequence[str] = (),
    everything: bool = False,
) -> str:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_HERE),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    script = (_HERE / "page.js").read_text()
    sites = {
        site: {
            "scenarios": list(dict.fromkeys(labels.scenario(cell.setup) for cell in group)),
            "rows": {
                stack: {labels.scenario(cell.setup): cell for cell in row}
                for stack, row in grouped(group, lambda c: labels.stack_name(c.setup)).items()
            },
        }
        for site, group in layout.by_site(cells).items()
    }
    above = layout.left_out(unread)
    top = [*above, screen.headline(cells)] if everything else screen.blocks(cells, above)
    page = environment.get_template("page.html").render(
        first_screen=top,
        bugs=bugs.against_stacks(cells),
        folds=[*tests(cells), *layout.failures(cells, folders), *layout.remarks(cells)],
        is_open=everything,
        sites=sites,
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
