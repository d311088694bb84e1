"""The pages of published results: a short first one, and one for each driver and bug."""

from collections.abc import Sequence

from rlmatrix.model.bug import Bug
from rlmatrix.report import labels, layout, markdown, screen
from rlmatrix.report.document import Block, Bullets, Code, Fold, Link, Paragraph
from rlmatrix.report.tests import tests
from rlmatrix.results import publish
from rlmatrix.results.bugs import seen_in
from rlmatrix.results.cells import CellResult, Places, grouped


def published(cells: Sequence[CellResult], unread: Sequence[str] = ()) -> dict[str, str]:
    """Return the text of each file, by its path in the folder."""
    ran = [cell for cell in cells if cell.setup.engine]
    by_page = grouped(ran, lambda cell: publish.page_of_driver(cell.setup))
    pages = {labels.driver(here[0].setup): page for page, here in by_page.items()}
    seen = seen_in(cells)
    blocks = screen.blocks(cells, layout.left_out(unread), publish.page_of_bug, pages)
    if seen:
        links = [Link(f"{bug.id}: {labels.title(bug)}", publish.page_of_bug(bug)) for bug in seen]
        blocks.append(Fold("Every bug that was seen", [Bullets(links)]))
    if reasons := labels.reasons_not_run(cells):
        blocks.append(Fold("Not run, and why", [Bullets(reasons)]))
    texts = {publish.FIRST_PAGE: _page("Results", blocks)}
    for page, here in by_page.items():
        texts[page] = _page("Results on one driver", _of_a_driver(here))
    for bug, places in seen.items():
        texts |= _of_a_bug(bug, places, cells)
    return texts


def _page(title: str, blocks: Sequence[Block]) -> str:
    return f"# {title} {publish.NOTICE}\n\n{markdown.render(blocks)}"


def _of_a_driver(cells: Sequence[CellResult]) -> list[Block]:
    return [
        *screen.blocks(cells, home=lambda bug: f"../{publish.page_of_bug(bug)}"),
        *tests(cells),
        *layout.other_failures(cells),
        *layout.every_cell(cells),
        *layout.remarks(cells),
    ]


def _of_a_bug(bug: Bug, places: Places, cells: Sequence[CellResult]) -> dict[str, str]:
    texts = {}
    blocks: list[Block] = [Paragraph(f"{labels.title(bug)}. Its kind is {labels.kind(bug)}.")]
    for block in layout.of_a_bug(bug, places, cells):
        if isinstance(block, Code) and block.is_a_script:
            texts[publish.script_of_bug(bug)] = "\n".join([f"# {publish.NOTICE}", *block.lines, ""])
            blocks.append(Bullets([Link(f"{block.caption} {bug.id}.py", f"{bug.id}.py")]))
        else:
            blocks.append(block)
    return {publish.page_of_bug(bug): _page(bug.id, blocks), **texts}
