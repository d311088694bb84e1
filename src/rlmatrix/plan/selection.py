"""What the command line asks for."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from pydantic import ValidationError

from rlmatrix.errors import BadInput, nearest
from rlmatrix.matrix.model import Filter


@dataclass(frozen=True)
class Selection:
    profile: str | None = None
    only: Filter | None = None
    scenarios: Sequence[str] = ()
    script: Path | None = None
    trials: int | None = None
    shard: tuple[int, int] | None = None


def parse_shard(text: str) -> tuple[int, int]:
    found = re.fullmatch(r"(\d{1,4})/(\d{1,4})", text.strip())
    if not found or not 1 <= int(found[1]) <= int(found[2]):
        raise ValueError(f"{text!r} is not I/N with I from 1 to N, such as 2/4")
    return int(found[1]), int(found[2])


def parse_only(options: Sequence[str]) -> Filter | None:
    """Values of one key are alternatives; different keys must all match."""
    wanted: dict[str, list[str]] = {}
    for option in options:
        key, _, values = option.partition("=")
        key = key.strip().lower()
        if not values.strip():
            raise BadInput(f"--only {option}: expected KEY=VALUE, such as torch=2.3.1")
        if key not in Filter.model_fields:
            raise BadInput(f"--only {option}: unknown key; {nearest(key, Filter.model_fields)}")
        wanted.setdefault(key, []).extend(value.strip() for value in values.split(","))
    try:
        return Filter.model_validate(wanted) if wanted else None
    except ValidationError as error:
        detail = error.errors()[0]
        cause = detail["msg"].removeprefix("Value error, ")
        raise BadInput(f"--only {detail['loc'][0]}: {cause}") from None
