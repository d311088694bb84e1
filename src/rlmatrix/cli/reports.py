"""`report`."""

from collections.abc import Sequence
from pathlib import Path

import click

from rlmatrix.cli import options
from rlmatrix.errors import BadInput
from rlmatrix.report import as_json, layout, markdown, terminal
from rlmatrix.results import store
from rlmatrix.results.cells import Cell, cells_of


def cells_in(*folders: Path) -> list[Cell]:
    for folder in folders:
        if not folder.is_dir():
            raise BadInput(f"{folder}: no such results folder")
    if cells := cells_of(store.load(*folders)):
        return cells
    raise BadInput(f"{', '.join(map(str, folders))}: no results there. `rlmatrix run` makes some.")


def default_folder() -> Path:
    local = options.LOCAL_RESULTS
    return options.PUBLISHED if options.PUBLISHED.is_dir() and not local.is_dir() else local


@click.command()
@click.argument("folders", metavar="[DIR]...", nargs=-1, type=options.PATH)
@click.option(
    "--format",
    "form",
    type=click.Choice(["table", "markdown", "json"]),
    default="table",
    help="table by default.",
)
@click.option(
    "--by-driver", is_flag=True, help="One grid with the drivers as columns (table and markdown)."
)
def report(folders: Sequence[Path], form: str, by_driver: bool) -> None:
    """Render results: results/local if there are any, else the published ones."""
    cells = cells_in(*folders or [default_folder()])
    if form == "json":
        click.echo(as_json.render(cells), nl=False)
        return
    blocks = layout.drivers_side_by_side(cells) if by_driver else layout.full_report(cells)
    click.echo((terminal if form == "table" else markdown).render(blocks), nl=False)


COMMANDS = (report,)
