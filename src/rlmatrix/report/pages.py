"""The pages of published results: a short first one, and one for each driver and bug."""

from collections.abc import Sequence

from rlmatrix.model.bug import Bug
from rlmatrix.report import labels, layout, markdown, screen
from rlmatrix.report.document import Block, Bullets, Code, Fold, Link, Paragraph
from rlmatrix.report.tests import suite_tables
from rlmatrix.results import publish
from rlmatrix.results.bugs import seen_in
from rlmatrix.results.cells import CellResult, Sightings, grouped


def render_pages(cells: Sequence[CellResult], unread: Sequence[str] = ()) -> dict[str, str]:
    """Return the text of each file, by its path in the folder."""
    tried = [cell for cell in cells if cell.setup.engine]
    cells_by_page = grouped(tried, lambda cell: publish.page_of_driver(cell.setup))
    page_by_driver = {labels.driver(group[0].setup): page for page, group in cells_by_page.items()}
    seen = seen_in(cells)
    blocks = screen.blocks(
        cells, layout.unread_warning(unread), publish.page_of_bug, page_by_driver
    )
    if seen:
        links = [Link(f"{bug.id}: {labels.title(bug)}", publish.page_of_bug(bug)) for bug in seen]
        blocks.append(Fold("Every bug that was seen", [Bullets(links)]))
    if reasons := labels.reasons_not_run(cells):
        blocks.append(Fold("Not run, and why", [Bullets(reasons)]))

    files = {publish.FIRST_PAGE: _render_page("Results", blocks)}
    for page, group in cells_by_page.items():
        files[page] = _render_page("Results on one driver", _driver_blocks(group))
    for bug, places in seen.items():
        files |= _bug_files(bug, places, cells)
    return files


def _render_page(title: str, blocks: Sequence[Block]) -> str:
    return f"# {title} {publish.NOTICE}\n\n{markdown.render(blocks)}"


def _driver_blocks(cells: Sequence[CellResult]) -> list[Block]:
    return [
        *screen.blocks(cells, address_of=lambda bug: f"../{publish.page_of_bug(bug)}"),
        *suite_tables(cells),
        *layout.other_failures(cells),
        *layout.every_cell(cells),
        *layout.remarks(cells),
    ]


def _bug_files(bug: Bug, places: Sightings, cells: Sequence[CellResult]) -> dict[str, str]:
    """Return a bug's page and, if it has one, the script that the page links to, by path."""
    scripts = {}
    blocks: list[Block] = [Paragraph(f"{labels.title(bug)}. Its kind is {labels.kind(bug)}.")]
    for block in layout.bug_details(bug, places, cells):
        if isinstance(block, Code) and block.is_a_script:
            lines = [f"# {publish.NOTICE}", *block.lines]
            scripts[publish.script_of_bug(bug)] = "\n".join(lines) + "\n"
            blocks.append(Bullets([Link(f"{block.caption} {bug.id}.py", f"{bug.id}.py")]))
        else:
            blocks.append(block)
    return {publish.page_of_bug(bug): _render_page(bug.id, blocks), **scripts}
