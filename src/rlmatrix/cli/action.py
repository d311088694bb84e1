"""The steps of action.yml, as commands. Usage: python -m rlmatrix.cli.action judge|comment"""

import os
import shlex
import sys
from pathlib import Path

from rlmatrix import cli
from rlmatrix.model.errors import BadInput, RlmatrixError
from rlmatrix.results.folders import LOCAL

_GATES = ("regression", "failure", "never")


def _input(name: str) -> str:
    return os.environ.get(f"INPUT_{name}", "").strip()


def _baseline() -> Path | None:
    folder = Path(os.environ["RUNNER_TEMP"], "rlmatrix-base", _input("BASELINE"))
    has_results = any(folder.glob("*.json")) or any(folder.glob("trials/*.json"))
    return folder if _input("BASELINE") and has_results else None


def judge() -> list[str]:
    gate, baseline = _input("FAIL_ON"), _baseline()
    if gate not in _GATES:
        raise BadInput(f"fail-on is {gate!r}; choose from: {', '.join(_GATES)}")
    if gate == "regression" and not baseline:
        print("::notice::The base branch has no results to compare with, so any failure counts.")
        gate = "failure"
    if results := _input("RESULTS"):
        if gate == "regression":
            return ["diff", str(baseline), results]
        return ["report", results, *["--fail-on=failure"] * (gate == "failure")]
    try:
        own = shlex.split(_input("ARGS"))
    except ValueError as error:
        raise BadInput(f"args: {error}") from None
    compared = [f"--baseline={baseline}"] * bool(baseline)
    own.insert([*own, "--"].index("--"), f"--out={LOCAL}")  # the last of ours, not the script's
    return ["run", *compared, *[f"--fail-on={gate}"] * (gate != "never"), *own]


def comment() -> list[str]:
    compared = [f"--baseline={baseline}"] if (baseline := _baseline()) else []
    return ["comment", _input("RESULTS") or str(LOCAL), f"--key={_input('KEY')}", *compared]


if __name__ == "__main__":
    try:
        sys.argv[1:] = {"judge": judge, "comment": comment}[sys.argv[1]]()
    except RlmatrixError as error:
        print(f"rlmatrix: {error}", file=sys.stderr)
        sys.exit(error.exit_status)
    cli.main()
