"""The known bugs, from their records."""

import functools
import json
import re
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from rlmatrix.matrix import yaml_tree
from rlmatrix.model.bug import Bug, KnownCase
from rlmatrix.model.errors import BadInput
from rlmatrix.outcome import race
from rlmatrix.system import harness, paths

_DRAFT = """\
# Complete this, name the file for the bug, and move it to bugs/. If a bug there has the same
# cause, add the case to that one.
title:
outcome: {outcome}
cases:
  - case: {case}
    symptom: {symptom}
    fails: {fails}
    style: {style}{optional_keys}
cause:
way_round:
since: {since}
upstream: []
"""


@functools.cache
def known() -> list[Bug]:
    """Return the bugs whose records ship with rlmatrix."""
    return [read(path) for path in sorted(paths.BUGS.glob("*.yaml"))]


@functools.cache
def _adapter() -> TypeAdapter[Bug]:
    return TypeAdapter(Bug)


def read(path: Path) -> Bug:
    """Read and check a bug's record. Raises BadInput for a faulty one."""
    try:
        bug = _adapter().validate_python({"id": path.stem, **yaml_tree.parse(path.read_bytes())})
        for known_case in bug.cases:
            harness.require_known_case(known_case.case, known_case.symptom)
    except ValidationError as error:
        detail = error.errors()[0]
        keys = ".".join(str(step) for step in detail["loc"])
        raise BadInput(f"{path}: {keys}: {detail['msg']}") from None
    except yaml_tree.YamlProblem as problem:
        raise BadInput(f"{path}:{problem.line}: {problem.cause}") from None
    except (ValueError, TypeError) as error:
        raise BadInput(f"{path}: {error}") from None
    return bug


def program_of(words: str, runs: int) -> str:
    """Return what a trial of a known case records of its program, and of how often that may run."""
    return f"{harness.program_of(words)}x{runs}"


def with_signature(signature: str) -> Bug | None:
    """Return the bug that a finding is of, if it is known."""
    unmarked = signature.replace(race.MARK, "").replace("users_env, ", "")
    for bug in known():
        if unmarked in bug.signatures:
            return bug
    return None


def named(name: str) -> Bug | None:
    """Return the known bug with this id, if there is one."""
    for bug in known():
        if bug.id == name:
            return bug
    return None


def draft(outcome: str, case: KnownCase, release: str) -> tuple[str, str]:
    """Return a file name and a record for a new bug, with all that was measured filled in."""
    name = "-".join(re.findall(r"[a-z0-9]+", case.signature.lower()))[:120]
    optional_keys = ""
    if case.style_holds:
        optional_keys += f"\n    style_holds: {json.dumps(case.style_holds)}"
    if case.message:
        optional_keys += f"\n    message: {json.dumps(case.message)}"
    if case.rounds:
        optional_keys += f"\n    rounds: {json.dumps(case.rounds)}"
    text = _DRAFT.format(
        outcome=outcome,
        case=json.dumps(case.case),
        symptom=json.dumps(case.symptom),
        fails=case.fails,
        style=case.style,
        optional_keys=optional_keys,
        since=release,
    )
    return f"{name}.yaml", text
