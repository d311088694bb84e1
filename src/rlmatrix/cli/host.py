"""`init`, `schema`, `doctor` and `clean`: setting a machine up and looking after it."""

from pathlib import Path
from typing import Any

import click

from rlmatrix.cli import options
from rlmatrix.matrix.load import DEFAULT_MATRIX, load_if_there, write_starter
from rlmatrix.matrix.schema import as_text
from rlmatrix.plan.plan import make_plan
from rlmatrix.plan.selection import Selection
from rlmatrix.report import terminal
from rlmatrix.report.document import Table
from rlmatrix.run import cleaning
from rlmatrix.run.doctor import examine
from rlmatrix.run.options import Options


@click.command()
@options.file
def init(file: Path) -> None:
    """Write a starter matrix."""
    write_starter(file)
    where = "" if file == DEFAULT_MATRIX else f" -f {file}"
    click.echo(f"Wrote {file}. Next: rlmatrix run{where} --profile quick")


@click.command()
def schema() -> None:
    """Print a JSON Schema of matrix.yaml, for editors."""
    options.show(as_text())


@click.command()
@options.matrix
@options.engine()
@options.gpu
def doctor(file: Path, engine: str, gpu: str, **given: Any) -> None:
    """Check that each host can run trials, and say how to fix what stops it."""
    plan = make_plan(load_if_there(file), options.gather(Selection, given))
    options.show_lines(examine(plan, Options(engine, gpu=gpu)))


@click.command()
@options.file
@options.flag("--dry-run", help="Only show what is there.")
def clean(file: Path, *, dry_run: bool) -> None:
    """Show and free rlmatrix's images, environments and downloads. Results and locks stay."""
    rows = list(cleaning.clean(file, dry_run=dry_run))
    options.show(terminal.render([Table(["what", "size, with what it shares", "note"], rows)]))


COMMANDS = (init, schema, doctor, clean)
