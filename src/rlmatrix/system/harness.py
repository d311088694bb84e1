"""The harness's files, read once, so that an edit during a run cannot mix two versions."""

import functools
import importlib.machinery
import importlib.util
import sys
from collections.abc import Mapping, Sequence
from types import ModuleType
from typing import Any

from rlmatrix.model.digest import digest
from rlmatrix.system import files, paths

_PACKAGE = "rlmatrix_harness"


@functools.cache
def sources() -> dict[str, bytes]:
    found = files.files_under(paths.HARNESS)
    return {str(path.relative_to(paths.HARNESS)): path.read_bytes() for path in found}


@functools.cache
def _stress(module: str) -> ModuleType:
    """Import one of the modules of `stress` that need only the standard library."""
    if _PACKAGE not in sys.modules:  # without its folder on the path, which has a sitecustomize
        spec = importlib.machinery.PathFinder.find_spec(_PACKAGE, [str(paths.HARNESS)])
        assert spec
        sys.modules[_PACKAGE] = importlib.util.module_from_spec(spec)
    return importlib.import_module(f"{_PACKAGE}.stress.{module}")


def case_in_words(case: Mapping[str, Any]) -> str:
    return str(_stress("case").in_words(case))


def checked_case(words: str) -> str:
    """Return the words of a case in their usual form. Raises ValueError for what is not one."""
    return str(_stress("case").tidied(words))


def is_a_check(symptom: str) -> bool:
    return bool(_stress("failures").is_a_check(symptom))


def is_a_leak(symptom: str) -> bool:
    """Whether it is a check of what processes hold, where the others are of the data."""
    return bool(_stress("failures").is_a_leak(symptom))


def same_failure_as(
    case: Mapping[str, Any], symptom: str, smallest_cases: Sequence[str]
) -> str | None:
    """Return the smallest case of the finding that this failure is, if it is one of these."""
    made = _stress("case").from_json(case)
    words: str | None = _stress("search").same_failure_as(made, symptom, smallest_cases)
    return words


def is_about_a_full_card(reason: str | None) -> bool:
    """Whether a case had no verdict because other work had filled the GPU."""
    return bool(reason == _stress("room").CARD_WAS_FULL)


def promise_of(symptom: str) -> str | None:
    """Return what TorchRL's documentation promises, as the check of this name cites it."""
    return str(_stress("library").checks()[symptom].promise) if is_a_check(symptom) else None


def require_known_case(words: str, symptom: str) -> None:
    """Raise ValueError unless the words are as a finding has them, and could show the symptom."""
    case = _stress("case").from_words(words)
    if str(case) != words:
        raise ValueError(f"write the case as `{case}`")
    has_a_place = " in " in symptom or symptom.startswith(("SIG", "hang", "died"))
    if not has_a_place and symptom not in _stress("emit").checks_for(case):
        raise ValueError(f"{symptom} is no check of the case `{case}`")


@functools.cache
def program_of(case: int | str, *, has_users_env: bool = False) -> str:
    """Return a digest of the program of a case, which is given by its number or in words."""
    is_drawn = isinstance(case, int)
    made = _stress("draw").draw(case) if is_drawn else _stress("case").from_words(case)
    if has_users_env:
        made = _stress("tasks").over_users_env(made, case)
    return str(_stress("emit").digest(made))


def has_the_settings_of(known: str, options: Mapping[str, Any], calls: Sequence[str]) -> bool:
    """Whether a collector with these options and calls has all those of a known case."""
    case = _stress("case")
    used, wanted = case.Case(tuple(options.items()), tuple(calls)), case.from_words(known)
    triggers = _stress("shrink").triggers_in(used, wanted)
    if triggers is None:
        return False
    # Shrinking tries the CPU in place of a card, but many bugs need the CPU itself.
    pairs = zip(wanted.chosen, triggers, strict=False)
    return all(options[name] == "cpu" for (_, value), name in pairs if value == "cpu")


def revision_of_checks() -> int:
    return int(_stress("failures").REVISION)


def digest_of(*prefixes: str) -> str:
    """Of the modules and packages of `rlmatrix_harness` that start with one of these."""
    wanted = tuple(f"rlmatrix_harness/{prefix}" for prefix in prefixes)
    return digest(
        {name: text.decode() for name, text in sources().items() if name.startswith(wanted)}
    )
