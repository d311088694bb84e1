"""`init`, `schema`, `doctor` and `clean`: setting a machine up and looking after it."""

import contextlib
from collections.abc import Sequence
from pathlib import Path

import click

from rlmatrix import files, progress
from rlmatrix.cli import options
from rlmatrix.engines.docker import NoDocker
from rlmatrix.errors import BadInput, CannotRun
from rlmatrix.matrix.schema import as_text
from rlmatrix.plan.plan import make_plan
from rlmatrix.plan.selection import Selection, parse_only
from rlmatrix.report import terminal
from rlmatrix.report.document import Table
from rlmatrix.run import cleaning
from rlmatrix.run import doctor as checks
from rlmatrix.run.station import Choices
from rlmatrix.session import Session
from rlmatrix.text import printable


@click.command()
@click.option(
    "-f",
    "--file",
    type=options.PATH,
    default=options.DEFAULT_MATRIX,
    help="Where to write it (matrix.yaml).",
)
def init(file: Path) -> None:
    """Write a starter matrix."""
    if file.exists():
        raise BadInput(f"{file} exists already, and is left as it is")
    files.write_atomically(file, Path(__file__).with_name("starter.yaml").read_text())
    where = "" if file == options.DEFAULT_MATRIX else f" -f {file}"
    click.echo(f"Wrote {file}. Next: rlmatrix run{where} --profile quick")


@click.command()
def schema() -> None:
    """Print a JSON Schema of matrix.yaml, for editors."""
    options.show(as_text())


@click.command()
@options.matrix_options
@options.engine_option()
def doctor(file: Path, profile: str | None, only: Sequence[str], engine: str) -> None:
    """Check that each host can run trials, and say how to fix what stops it."""
    plan = make_plan(options.load_if_there(file), Selection(profile, parse_only(only)))
    healthy = True
    with Session() as session, progress.shown():
        for check in checks.examine(plan, Choices(engine), session):
            click.echo(printable(f"{check.status:5} {check.subject}: {check.detail}"))
            healthy &= check.status != "FAIL"
    if not healthy:
        raise CannotRun("the matrix cannot run as it is")


@click.command()
@options.file_option
@click.option("--dry-run", is_flag=True, help="Only show what is there.")
def clean(file: Path, dry_run: bool) -> None:
    """Show and free rlmatrix's images, environments and downloads. Results and locks stay."""
    rows: list[list[str]] = []
    with contextlib.suppress(NoDocker), options.opened("docker", options.NO_MATRIX) as opened:
        rows += cleaning.free_stacks(*opened, dry_run)
    with options.opened("venv", options.NO_MATRIX) as (engine, session):
        rows += cleaning.free_stacks(engine, session, dry_run)
        rows += cleaning.free_downloads(session, dry_run)
        try:
            rows += cleaning.free_on_hosts(options.load_if_there(file), session, dry_run)
        except BadInput as error:
            progress.say(f"leaving the matrix's hosts out: {error}")
    click.echo(
        terminal.render([Table(["what", "size, with what it shares", "note"], rows)]), nl=False
    )


COMMANDS = (init, schema, doctor, clean)
