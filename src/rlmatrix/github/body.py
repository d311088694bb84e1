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

# Both are in bytes, and a little under GitHub's.
COMMENT_LIMIT = 65_000
SUMMARY_LIMIT = 1_000_000
_SHORTENED = Paragraph("Shortened to fit. rlmatrix report --all has the details.")


def render_within(
    cells: Sequence[CellResult],
    changes: Sequence[Change] | None,
    limit: int,
    unread: Sequence[str] = (),
    doubts: Sequence[Block] = (),
) -> str:
    """Return the longest version that fits. `doubts` say why the gate cannot tell."""
    top, table = _first_screen(cells, changes, layout.unread_warning(unread), doubts)
    versions = _ever_shorter(cells, changes or (), top, table)
    texts = map(markdown.render, versions)  # lazily, since the first one usually fits
    return next(text for text in texts if len(text.encode()) <= limit)


def _first_screen(
    cells: Sequence[CellResult],
    changes: Sequence[Change] | None,
    above: list[Block],
    doubts: Sequence[Block],
) -> tuple[list[Block], list[Fold]]:
    """Return the blocks that open the comment, and the fold with the table, if it has one.

    The table is not folded where it is the news: there is no baseline, or a new driver.
    """
    if not changes:
        return screen.blocks(cells, above), []
    top = [*above, *change_report.first_screen(changes, doubts)]
    before = [change.old for change in changes if change.old]
    known = {labels.driver_and_engine(cell.setup) for cell in before}
    if all(labels.driver_and_engine(cell.setup) in known for cell in cells if cell.trials):
        return top, [Fold("The table", screen.blocks(cells))]
    if _only_adds(changes) and not doubts:
        top = [*above, change_report.headline(changes)]
    only_in_baseline = [change.old for change in changes if change.old and not change.new]
    both = sorted([*only_in_baseline, *cells], key=lambda cell: cell.setup.simulated)
    return [*top, *screen.blocks(both)], []


def _only_adds(changes: Sequence[Change]) -> bool:
    """Return whether nothing got worse or was lost, so that the table says all there is to say."""
    return not any(change.is_worse or change.skip_reason for change in changes)


def _ever_shorter(
    cells: Sequence[CellResult], changes: Sequence[Change], top: list[Block], table: list[Fold]
) -> Iterator[list[Block]]:
    """Yield ever shorter versions. Detail goes first, and each accounts for every failure."""
    compared = list(change_report.details(changes, with_coverage=False))
    yield [*top, *compared, *table, *layout.details(cells)]

    failures = list(layout.failures(cells))
    remarks = list(layout.remarks(cells))
    yield [*top, *compared, *table, *failures, *remarks, _SHORTENED]

    # From here on, failures are only named.
    top = [_without_links(block) for block in top]
    plain_table = [_without_links(fold) for fold in table]
    distinct = distinct_failures(cells)
    title = plural(len(distinct), "distinct failure")
    names = Fold(title, [Bullets([layout.failure_title(places) for places in distinct.values()])])
    yield [*top, *compared, *plain_table, names, *remarks, _SHORTENED]
    yield [*top, *compared, names, _SHORTENED]
    yield [*top, names, _SHORTENED]
    opening = [block for block in top if isinstance(block, Headline | Paragraph)][:2]
    yield [*opening, names, _SHORTENED]

    # From here on, they are only counted.
    totals = Fold(title, [_cells_by_outcome(cells)])
    yield [*top, totals, _SHORTENED]
    yield [*opening, totals, _SHORTENED]


def _cells_by_outcome(cells: Sequence[CellResult]) -> Bullets:
    """Return a list of how many cells have each kind of failure."""
    counts: Counter[str] = Counter()
    for cell in cells:
        for outcome in {failure.outcome for failure in cell.failures}:
            name = labels.outcome_name(outcome)
            if cell.setup.simulated:
                name += " (simulated)"
            counts[name] += 1
    return Bullets([f"{name}: {plural(count, 'cell')}" for name, count in counts.items()])


def _without_links(block: Block) -> Block:
    """Return a block without its links, which lead to folds that have been left out."""
    if isinstance(block, Fold):
        return replace(block, blocks=[_without_links(inner) for inner in block.blocks])
    if isinstance(block, Table):
        return replace(block, rows=[[str(text) for text in row] for row in block.rows])
    return block
