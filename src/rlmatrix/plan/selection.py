"""What the command line asks for."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from packaging.utils import canonicalize_name
from pydantic import ValidationError

from rlmatrix.matrix.axes import Filter
from rlmatrix.model.errors import BadInput, nearest
from rlmatrix.model.stack import CORE_AXES

KEYS = (*CORE_AXES, "driver", "scenario")
# Not within a scenario's [a=1,b=2], nor within a specifier such as >=1.2,<2.
_BETWEEN_VALUES = re.compile(r",(?![^\[]*\]|\s*[<>=!~]=|\s*[<>])")


@dataclass(frozen=True)
class Selection:
    """The options that choose a matrix's cells, and how often each is run."""

    profile: str | None = None
    only: Sequence[str] = ()  # each KEY=VALUE
    scenarios: Sequence[str] = ()
    script: Path | None = None
    trials: int | None = None
    shard: tuple[int, int] | None = None  # its number from 1, and how many there are
    arguments: Sequence[str] = ()  # the script's
    test: str | None = None
    check: bool = True  # False turns off each scenario's


def parse_shard(text: str) -> tuple[int, int]:
    """Return the two numbers of I/N."""
    if match := re.fullmatch(r"(\d{1,4})/(\d{1,4})", text.strip()):
        number = int(match[1])
        count = int(match[2])
        if 1 <= number <= count:
            return number, count
    raise ValueError(f"{text!r} is not I/N with I from 1 to N, such as 2/4")


def key_of(option: str) -> str:
    """Return the key of KEY=VALUE, in its one spelling."""
    return canonicalize_name(option.partition("=")[0].strip())


def parse_only(options: Sequence[str], packages: Sequence[str] = ()) -> Filter | None:
    """Return the filter that the `--only` options make, or None if there are none.

    Values of one key are alternatives; different keys must all match.
    """
    valid_keys = [*KEYS, *packages]
    wanted: dict[str, list[str]] = {}
    for option in options:
        key = key_of(option)
        typed = option.partition("=")[2]
        if not typed.strip():
            raise BadInput(f"--only {option}: expected KEY=VALUE, such as torch=2.3.1")
        if key not in valid_keys:
            raise BadInput(f"--only {option}: unknown key; {nearest(key, valid_keys)}")
        values = [value.strip() for value in _BETWEEN_VALUES.split(typed)]
        wanted.setdefault(key, []).extend(values)
    if not wanted:
        return None
    try:
        return Filter.model_validate(wanted, context=packages)
    except ValidationError as error:
        detail = error.errors()[0]
        location = [str(step) for step in detail["loc"] if step != "packages"]
        key = location[0]
        raise BadInput(f"--only {key}: {detail['msg'].removeprefix('Value error, ')}") from None
