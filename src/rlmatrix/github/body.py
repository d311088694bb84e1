"""The comment: what changed, or else the first screen, as Markdown that fits a size limit."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

from rlmatrix.model.text import plural
from rlmatrix.report import changes as change_report
from rlmatrix.report import labels, layout, markdown, screen
from rlmatrix.report.document import Block, Bullets, Fold, Headline, Paragraph, Table
from rlmatrix.results.cells import CellResult, distinct_failures
from rlmatrix.results.changes import Change

COMMENT_LIMIT, SUMMARY_LIMIT = 65_000, 1_000_000  # a little under GitHub's, in bytes
_SHORTENED = Paragraph("Shortened to fit. rlmatrix report --all has the details.")


def fitted(
    cells: Sequence[CellResult],
    changes: Sequence[Change] | None,
    limit: int,
    unread: Sequence[str] = (),
    doubts: Sequence[Block] = (),
) -> str:
    """Return the longest version that fits. `doubts` say why the gate cannot tell."""
    top, table = _first_screen(cells, changes, layout.left_out(unread), doubts)
    versions = _ever_shorter(cells, changes or (), top, table)
    return next(text for text in map(markdown.render, versions) if len(text.encode()) <= limit)


def _first_screen(
    cells: Sequence[CellResult],
    changes: Sequence[Change] | None,
    above: list[Block],
    doubts: Sequence[Block],
) -> tuple[list[Block], list[Fold]]:
    """With the table in a fold, unless it is the news: there is no baseline, or a new driver."""
    if not changes:
        return screen.blocks(cells, above), []
    top = [*above, *change_report.first_screen(changes, doubts)]
    before = [change.old for change in changes if change.old]
    known = {labels.site(cell.setup) for cell in before}
    if all(labels.site(cell.setup) in known for cell in cells if cell.trials):
        return top, [Fold("The table", screen.blocks(cells))]
    if _only_adds(changes) and not doubts:
        top = [*above, change_report.headline(changes)]
    others = [change.old for change in changes if change.old and not change.new]
    both = sorted([*others, *cells], key=lambda cell: cell.setup.simulated)
    return [*top, *screen.blocks(both)], []


def _only_adds(changes: Sequence[Change]) -> bool:
    """Then the table says all that there is to say of the new cells' failures."""
    return not any(change.is_worse or change.skip_reason for change in changes)


def _ever_shorter(
    cells: Sequence[CellResult], changes: Sequence[Change], top: list[Block], table: list[Fold]
) -> Iterator[list[Block]]:
    """Detail goes first. Every version accounts for every failure."""
    compared = [*change_report.details(changes, with_coverage=False)]
    yield [*top, *compared, *table, *layout.details(cells)]

    failures, remarks = [*layout.failures(cells)], [*layout.remarks(cells)]
    yield [*top, *compared, *table, *failures, *remarks, _SHORTENED]

    top, distinct = [*map(_without_links, top)], distinct_failures(cells)
    folded = [*map(_without_links, table)]
    title = plural(len(distinct), "distinct failure")
    named = Fold(title, [Bullets([*map(layout.failure_title, distinct.values())])])
    yield [*top, *compared, *folded, named, *remarks, _SHORTENED]
    yield [*top, *compared, named, _SHORTENED]
    yield [*top, named, _SHORTENED]
    opening = [each for each in top if isinstance(each, Headline | Paragraph)][:2]
    yield [*opening, named, _SHORTENED]

    counts = Counter(
        labels.outcome_name(outcome) + " (simulated)" * cell.setup.simulated
        for cell in cells
        for outcome in {failure.outcome for failure in cell.failures}
    )
    totals = Bullets([f"{name}: {plural(count, 'cell')}" for name, count in counts.items()])
    yield [*top, Fold(title, [totals]), _SHORTENED]
    yield [*opening, Fold(title, [totals]), _SHORTENED]


def _without_links(block: Block) -> Block:
    """Return it without its links, which lead to folds that have been left out."""
    if isinstance(block, Fold):
        return replace(block, blocks=[*map(_without_links, block.blocks)])
    if isinstance(block, Table):
        return replace(block, rows=[[*map(str, row)] for row in block.rows])
    return block
