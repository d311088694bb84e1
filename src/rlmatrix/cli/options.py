"""Options that several commands share."""

import dataclasses
import functools
import math
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, TypeVar

import click

from rlmatrix.matrix import values
from rlmatrix.matrix.load import DEFAULT_MATRIX
from rlmatrix.plan.selection import parse_shard
from rlmatrix.report import gate
from rlmatrix.results.folders import LOCAL
from rlmatrix.results.gate import Judgement
from rlmatrix.system import logs, progress

T = TypeVar("T")
Command = TypeVar("Command", bound=Callable[..., Any])
PATH = click.Path(path_type=Path)
flag = functools.partial(click.option, is_flag=True)

verbose = flag(
    "-v",
    "--verbose",
    expose_value=False,
    callback=lambda _context, _option, given: logs.verbose.set() if given else None,
    help="Show each step, and the path of its log.",
)
file = click.option(
    "-f", "--file", type=PATH, default=DEFAULT_MATRIX, help="The matrix (matrix.yaml)."
)
shard = click.option(
    "--shard", type=parse_shard, metavar="I/N", help="Only part I of N of the stacks."
)
gpu = click.option(
    "--gpu",
    type=click.Choice(["auto", "real", "simulated"]),
    default="auto",
    help="auto: the real one if there is any.",
)
python = click.option("--python", metavar="PATH", help="The interpreter for --engine current.")
out = click.option(
    "--out", type=PATH, default=LOCAL, help="Where trials are added (results/local)."
)
disk = click.option(
    "--disk",
    type=values.size,
    metavar="SIZE",
    help="The most that images and cache may take, such as 25g.",
)
keep_failed = flag("--keep-failed", help="Keep the container or folder of a trial that fails.")
stream = flag("--stream", help="Show the output of a single trial as it comes.")
test = click.option("--test", metavar="ID", help="Only this test of a pytest scenario.")
as_json = flag("--json", "as_json", help="For programs.")
results = click.option(
    "--results",
    "folders",
    type=click.Path(path_type=Path, exists=True, file_okay=False),
    multiple=True,
    metavar="DIR",
    help="Look here, and not in results/local, results/ and those that ship. Repeatable.",
)


def script(command: Command) -> Command:
    """Add the arguments that name a user's script and what is passed to it."""
    arguments = click.argument("arguments", metavar="[-- ARGS]", nargs=-1)
    return click.argument("script", type=PATH, required=False)(arguments(command))


def devices(command: Command) -> Command:
    """Add the options that say which real GPUs a command may use."""
    which = click.option(
        "--devices",
        type=lambda text: text.split(","),
        metavar="LIST",
        help="The GPUs to use, by index or UUID, such as 0,2.",
    )
    wait = click.option(
        "--gpu-wait",
        type=values.seconds,
        default="30m",
        metavar="TIME",
        help="How long to wait while other work is using every GPU (30m).",
    )
    share = flag("--share-gpu", help="Use a GPU even while other work holds its memory.")
    return which(wait(share(command)))


def only(description: str) -> Callable[[Command], Command]:
    """Return the option --only, with this start to its help."""
    keys = "KEY is an axis, driver or scenario."
    return click.option("--only", multiple=True, metavar="KEY=VALUE", help=f"{description} {keys}")


def matrix(command: Command) -> Command:
    """Add the options that name a matrix and select cells of it."""
    profile = click.option("--profile", metavar="NAME", help="A selection named in the matrix.")
    return file(profile(only("Keep the cells that match.")(command)))


def engine(*more: str) -> Callable[[Command], Command]:
    """Return the option --engine, with these choices beside the usual ones."""
    choices = click.Choice(["auto", "docker", "venv", *more])
    return click.option(
        "--engine", type=choices, default="auto", help="auto: Docker if it answers, else venv."
    )


def rate(text: str) -> float:
    """Parse a rate such as 5% or 0.05."""
    try:
        number = float(text.removesuffix("%"))
    except ValueError:
        number = math.nan
    if text.endswith("%"):
        number /= 100
    if not 0.0001 <= number < 1:
        raise ValueError(f"{text!r} is not a rate from 0.01% to below 100%, such as 5%")
    return number


def gather(kind: type[T], given: dict[str, Any]) -> T:
    """Build a dataclass from the options that are named as its fields are."""
    names = [field.name for field in dataclasses.fields(kind)]  # type: ignore[arg-type]
    return kind(**{name: given[name] for name in names if name in given})


def show(text: str) -> None:
    click.echo(text.encode(errors="replace"), nl=False)  # UTF-8, whatever the locale


def show_lines(lines: Iterable[str]) -> None:
    """Print lines as they come, with the progress of the work between them."""
    with progress.shown():
        for line in lines:
            show(f"{line}\n")


def exit_status_of(judgement: Judgement) -> int:
    """Say on standard error what the gate answered, and return that as an exit status."""
    progress.say(gate.summary(judgement))
    return int(judgement.answer)
