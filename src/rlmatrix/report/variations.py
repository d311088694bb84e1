"""The table of `run --vary`."""

from collections.abc import Iterator, Sequence

from rlmatrix.report import labels
from rlmatrix.report.document import Block, Heading, Paragraph, Table
from rlmatrix.results.variations import Experiment


def blocks(experiments: Sequence[Experiment]) -> Iterator[Block]:
    """Yield a table for each experiment, with the unchanged cell and then each variation."""
    yield Heading("One thing changed at a time")
    if not experiments:
        yield Paragraph("No trial failed, so there was nothing to vary. Try more --trials.")
    for experiment in experiments:
        yield Paragraph(f"{labels.cell_name(experiment.original.setup)}: {experiment.signature}")
        rows = [["nothing", labels.result(experiment.original), ""]]
        for name, cell_or_reason in experiment.varied.items():
            result = "" if isinstance(cell_or_reason, str) else labels.result(cell_or_reason)
            rows.append([name, result, experiment.effect_of(name)])
        yield Table(["changed", "result", "effect"], rows)
