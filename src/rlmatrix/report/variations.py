"""The table of `run --vary`."""

from collections.abc import Iterator, Sequence

from rlmatrix.report import labels
from rlmatrix.report.document import Block, Heading, Paragraph, Table
from rlmatrix.results.variations import Experiment


def blocks(experiments: Sequence[Experiment]) -> Iterator[Block]:
    yield Heading("One thing changed at a time")
    if not experiments:
        yield Paragraph("No trial failed, so there was nothing to vary. Try more --trials.")
    for each in experiments:
        yield Paragraph(f"{labels.cell_name(each.original.setup)}: {each.signature}")
        rows = [
            [name, "" if isinstance(cell, str) else labels.result(cell), each.effect_of(name)]
            for name, cell in each.varied.items()
        ]
        unchanged = ["nothing", labels.result(each.original), ""]
        yield Table(["changed", "result", "effect"], [unchanged, *rows])
