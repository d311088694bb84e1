"""`init`, `doctor` and `clean`: setting a machine up and looking after it."""

import contextlib
from collections.abc import Sequence
from pathlib import Path

import click

from rlmatrix import files
from rlmatrix.cli import options
from rlmatrix.engines.docker import NoDocker
from rlmatrix.errors import BadInput, CannotRun
from rlmatrix.plan.plan import make_plan
from rlmatrix.plan.selection import Selection, parse_only
from rlmatrix.report import terminal
from rlmatrix.report.document import Table
from rlmatrix.run import cleaning
from rlmatrix.run import doctor as checks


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
@options.matrix_options
@options.engine_option()
def doctor(file: Path, profile: str | None, only: Sequence[str], engine: str) -> None:
    """Check that this machine can run trials, and say how to fix what stops it."""
    plan = make_plan(options.load_if_there(file), Selection(profile, parse_only(only)))
    healthy = True
    with options.opened(engine, plan.source) as (opened, session):
        for check in checks.examine(plan, opened, session):
            click.echo(f"{check.status:5} {check.subject}: {check.detail}")
            healthy &= check.status != "FAIL"
    if not healthy:
        raise CannotRun("this machine cannot run the matrix as it is")


@click.command()
@click.option("--dry-run", is_flag=True, help="Only show what is there.")
def clean(dry_run: bool) -> None:
    """Show and free rlmatrix's images, environments and downloads. Results and locks stay."""
    rows: list[list[str]] = []
    with contextlib.suppress(NoDocker), options.opened("docker", options.NO_MATRIX) as opened:
        rows += cleaning.free_stacks(*opened, dry_run)
    with options.opened("venv", options.NO_MATRIX) as (engine, session):
        rows += cleaning.free_stacks(engine, session, dry_run)
        rows += cleaning.free_downloads(session, dry_run)
    click.echo(terminal.render([Table(["what", "size, with what it shares", ""], rows)]), nl=False)


COMMANDS = (init, doctor, clean)
