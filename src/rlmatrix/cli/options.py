"""Options and steps that several commands share."""

import contextlib
import math
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, TypeVar

import click

from rlmatrix import files, paths, progress
from rlmatrix.engines.choose import open_engine
from rlmatrix.engines.engine import Engine
from rlmatrix.matrix import values
from rlmatrix.matrix.load import MatrixFile, load
from rlmatrix.matrix.model import Matrix
from rlmatrix.plan.plan import Plan, make_plan
from rlmatrix.plan.selection import Selection, parse_only, parse_shard
from rlmatrix.results import store
from rlmatrix.results.records import Pool
from rlmatrix.run.recorder import Recorder
from rlmatrix.session import Session

Command = TypeVar("Command", bound=Callable[..., Any])
Shard = tuple[int, int]
DEFAULT_MATRIX = Path("matrix.yaml")
NO_MATRIX = MatrixFile(DEFAULT_MATRIX, Matrix.model_validate({"axes": {"torch": "2.7.1"}}), None)
PUBLISHED, LOCAL_RESULTS = Path("results"), Path("results/local")
PATH = click.Path(path_type=Path)


file_option = click.option(
    "-f", "--file", type=PATH, default=DEFAULT_MATRIX, help="The matrix (matrix.yaml)."
)
shard_option = click.option(
    "--shard", type=parse_shard, metavar="I/N", help="Only part I of N of the stacks."
)
gpu_option = click.option(
    "--gpu",
    type=click.Choice(["auto", "real", "simulated"]),
    default="auto",
    help="auto: the real one if there is any.",
)
devices_option = click.option(
    "--devices",
    type=lambda text: text.split(","),
    metavar="LIST",
    help="The GPUs to use, by index or UUID, such as 0,2.",
)
python_option = click.option(
    "--python", metavar="PATH", help="The interpreter for --engine current."
)
out_option = click.option(
    "--out", type=PATH, default=LOCAL_RESULTS, help="Where trials are added (results/local)."
)
json_option = click.option("--json", "as_json", is_flag=True, help="For programs.")
results_option = click.option(
    "--results",
    "folders",
    type=click.Path(path_type=Path, exists=True, file_okay=False),
    multiple=True,
    metavar="DIR",
    help="Look here, and not in results/local, results/ and those that ship. Repeatable.",
)


def only_option(description: str) -> Callable[[Command], Command]:
    keys = "KEY is an axis, driver or scenario."
    return click.option("--only", multiple=True, metavar="KEY=VALUE", help=f"{description} {keys}")


def matrix_options(command: Command) -> Command:
    profile = click.option("--profile", metavar="NAME", help="A selection named in the matrix.")
    return file_option(profile(only_option("Keep the cells that match.")(command)))


def rate(text: str) -> float:
    try:
        number = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    except ValueError:
        number = math.nan
    if not 0.0001 <= number < 1:
        raise ValueError(f"{text!r} is not a rate from 0.01% to below 100%, such as 5%")
    return number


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


def planned(file: Path, profile: str | None, only: Sequence[str], shard: Shard | None) -> Plan:
    return make_plan(load(file), Selection(profile, parse_only(only), shard=shard))


def known_results(folders: Sequence[Path]) -> list[Pool]:
    return store.load(*(folders or (LOCAL_RESULTS, PUBLISHED, paths.RESULTS)))


def recorder_for(out: Path, publish: bool = False) -> Recorder:
    recorder = Recorder(out, PUBLISHED if publish else None)
    if out == LOCAL_RESULTS:
        files.write_atomically(out / ".gitignore", "*\n")  # in any repository, not only ours
    return recorder


def show(text: str) -> None:
    click.echo(text.encode(errors="replace"), nl=False)  # UTF-8, whatever the locale


def load_if_there(file: Path) -> MatrixFile:
    """For commands that build no stack from the matrix, and so can do without one."""
    return load(file) if file != DEFAULT_MATRIX or file.exists() else NO_MATRIX


@contextlib.contextmanager
def opened(name: str, source: MatrixFile) -> Iterator[tuple[Engine, Session]]:
    with (
        Session() as session,
        open_engine(name, session, source.matrix.base_image, source.mirrors) as engine,
        progress.shown(),
    ):
        yield engine, session
