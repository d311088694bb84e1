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
    profile: str | None = None
    only: Sequence[str] = ()  # each KEY=VALUE
    scenarios: Sequence[str] = ()
    script: Path | None = None
    trials: int | None = None
    shard: tuple[int, int] | None = None
    arguments: Sequence[str] = ()  # the script's
    test: str | None = None
    check: bool = True  # False turns off each scenario's


def parse_shard(text: str) -> tuple[int, int]:
    found = re.fullmatch(r"(\d{1,4})/(\d{1,4})", text.strip())
    if not found or not 1 <= int(found[1]) <= int(found[2]):
        raise ValueError(f"{text!r} is not I/N with I from 1 to N, such as 2/4")
    return int(found[1]), int(found[2])


def key_of(option: str) -> str:
    return canonicalize_name(option.partition("=")[0].strip())


def parse_only(options: Sequence[str], packages: Sequence[str] = ()) -> Filter | None:
    """Values of one key are alternatives; different keys must all match."""
    wanted: dict[str, list[str]] = {}
    for option in options:
        key, values = key_of(option), option.partition("=")[2]
        if not values.strip():
            raise BadInput(f"--only {option}: expected KEY=VALUE, such as torch=2.3.1")
        if key not in (valid := [*KEYS, *packages]):
            raise BadInput(f"--only {option}: unknown key; {nearest(key, valid)}")
        wanted.setdefault(key, []).extend(map(str.strip, _BETWEEN_VALUES.split(values)))
    try:
        return Filter.model_validate(wanted, context=packages) if wanted else None
    except ValidationError as error:
        detail = error.errors()[0]
        key = next(str(each) for each in detail["loc"] if each != "packages")
        raise BadInput(f"--only {key}: {detail['msg'].removeprefix('Value error, ')}") from None
