"""Options and steps that several commands share."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, TypeVar

import click

from rlmatrix import progress
from rlmatrix.engines.choose import open_engine
from rlmatrix.engines.engine import Engine
from rlmatrix.matrix import values
from rlmatrix.matrix.load import MatrixFile, load
from rlmatrix.matrix.model import Matrix
from rlmatrix.plan.plan import Plan, make_plan
from rlmatrix.plan.selection import Selection, parse_only
from rlmatrix.session import Session

Command = TypeVar("Command", bound=Callable[..., Any])
DEFAULT_MATRIX = Path("matrix.yaml")
NO_MATRIX = MatrixFile(DEFAULT_MATRIX, Matrix.model_validate({"axes": {"torch": "2.7.1"}}), None)
PUBLISHED, LOCAL_RESULTS = Path("results"), Path("results/local")
PATH = click.Path(path_type=Path)


def matrix_options(command: Command) -> Command:
    for option in (
        click.option(
            "--only",
            multiple=True,
            metavar="KEY=VALUE",
            help="Keep the cells that match. KEY is an axis, driver or scenario.",
        ),
        click.option("--profile", metavar="NAME", help="A selection named in the matrix."),
        click.option(
            "-f", "--file", type=PATH, default=DEFAULT_MATRIX, help="The matrix (matrix.yaml)."
        ),
    ):
        command = option(command)
    return command


def engine_option(*names: str) -> Callable[[Command], Command]:
    choices = click.Choice(["auto", "docker", "venv", *names])
    return click.option(
        "--engine", type=choices, default="auto", help="auto: Docker if it answers, else venv."
    )


disk_option = click.option(
    "--disk",
    type=values.size,
    metavar="SIZE",
    help="The most that images and cache may take, such as 25g.",
)


def planned(file: Path, profile: str | None, only: Sequence[str]) -> Plan:
    return make_plan(load(file), Selection(profile, parse_only(only)))


def load_if_there(file: Path) -> MatrixFile:
    """For commands that build no stack from the matrix, and so can do without one."""
    return load(file) if file != DEFAULT_MATRIX or file.exists() else NO_MATRIX


@contextlib.contextmanager
def opened(
    name: str, source: MatrixFile, python: str | None = None
) -> Iterator[tuple[Engine, Session]]:
    with (
        Session() as session,
        open_engine(name, session, source.matrix.base_image, source.mirrors, python) as engine,
        progress.shown(),
    ):
        yield engine, session
