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
    """Return the content of each file of the harness, by its relative path."""
    return {
        str(path.relative_to(paths.HARNESS)): path.read_bytes()
        for path in files.files_under(paths.HARNESS)
    }


@functools.cache
def _stress(module: str) -> ModuleType:
    """Import one of the modules of `stress` that need only the standard library."""
    if _PACKAGE not in sys.modules:  # without its folder on the path, which has a sitecustomize
        spec = importlib.machinery.PathFinder.find_spec(_PACKAGE, [str(paths.HARNESS)])
        assert spec
        sys.modules[_PACKAGE] = importlib.util.module_from_spec(spec)
    return importlib.import_module(f"{_PACKAGE}.stress.{module}")


def case_in_words(case: Mapping[str, Any]) -> str:
    """Return the words of a case that is given as JSON."""
    return str(_stress("case").in_words(case))


def checked_case(words: str) -> str:
    """Return the words of a case in their usual form. Raises ValueError for what is not one."""
    return str(_stress("case").tidied(words))


def is_a_check(symptom: str) -> bool:
    """Whether the symptom is the name of one of the checks of `stress`."""
    return bool(_stress("failures").is_a_check(symptom))


def is_a_leak(symptom: str) -> bool:
    """Whether it is a check of what processes hold, where the others are of the data."""
    return bool(_stress("failures").is_a_leak(symptom))


def same_failure_as(
    case: Mapping[str, Any], symptom: str, message: str, findings: Mapping[str, str]
) -> str | None:
    """Return the smallest case of the finding that this failure is, if it is one of these.

    `findings` has each one's message, under its smallest case.
    """

    def is_worded_alike(smallest_case: str) -> bool:
        return bool(_stress("failures").are_worded_alike(message, findings[smallest_case]))

    failed_case = _stress("case").from_json(case)
    words: str | None = _stress("search").same_failure_as(
        failed_case, symptom, sorted(findings), is_worded_alike
    )
    return words


def is_about_a_full_card(reason: str | None) -> bool:
    """Whether a case had no verdict because other work had filled the GPU."""
    return bool(reason == _stress("room").CARD_WAS_FULL)


def promise_of(symptom: str) -> str | None:
    """Return what TorchRL's documentation promises, as the check of this name cites it."""
    if not is_a_check(symptom):
        return None
    return str(_stress("library").checks()[symptom].promise)


def is_a_case_of_a_finding(words: str) -> bool:
    """Whether the words are a case, in the form that a finding's signature has."""
    try:
        return str(_stress("case").from_words(words)) == words
    except ValueError:
        return False


def require_known_case(words: str, symptom: str) -> None:
    """Raise ValueError unless the words are as a finding has them, and could show the symptom."""
    case = _stress("case").from_words(words)
    if str(case) != words:
        raise ValueError(f"write the case as `{case}`")
    is_an_error_or_crash = " in " in symptom or symptom.startswith(("SIG", "hang", "died"))
    if not is_an_error_or_crash and symptom not in _stress("emit").checks_for(case):
        raise ValueError(f"{symptom} is no check of the case `{case}`")


@functools.cache
def program_of(case: int | str, *, has_users_env: bool = False) -> str:
    """Return a digest of the program of a case, which is given by its number or in words."""
    if isinstance(case, int):
        full_case = _stress("draw").draw(case)
    else:
        full_case = _stress("case").from_words(case)
    if has_users_env:
        full_case = _stress("tasks").over_users_env(full_case, case)
    return str(_stress("emit").digest(full_case))


def has_the_settings_of(known: str, options: Mapping[str, Any], calls: Sequence[str]) -> bool:
    """Whether a collector with these options and calls has all those of a known case."""
    used = _stress("case").Case(tuple(options.items()), tuple(calls))
    wanted = _stress("case").from_words(known)
    triggers = _stress("shrink").triggers_in(used, wanted)
    if triggers is None:
        return False
    # Shrinking tries the CPU in place of a card, but many bugs need the CPU itself.
    for (_, value), trigger in zip(wanted.chosen, triggers, strict=False):
        if value == "cpu" and options[trigger] != "cpu":
            return False
    return True


def revision_of_checks() -> int:
    """Return the number that is raised whenever a stored case could get another verdict."""
    return int(_stress("failures").REVISION)


def digest_of(*prefixes: str) -> str:
    """Return a digest of the files of `rlmatrix_harness` whose paths start with one of these."""
    wanted = tuple(f"rlmatrix_harness/{prefix}" for prefix in prefixes)
    return digest(
        {name: text.decode() for name, text in sources().items() if name.startswith(wanted)}
    )
