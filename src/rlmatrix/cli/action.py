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
    """Return the folder with the base branch's results, or None if there are none."""
    folder = Path(os.environ["RUNNER_TEMP"], "rlmatrix-base", _input("BASELINE"))
    has_results = any(folder.glob("*.json")) or any(folder.glob("trials/*.json"))
    return folder if _input("BASELINE") and has_results else None


def judge() -> list[str]:
    """Return the arguments of the command that runs the matrix, or judges given results."""
    gate = _input("FAIL_ON")
    baseline = _baseline()
    if gate not in _GATES:
        raise BadInput(f"fail-on is {gate!r}; choose from: {', '.join(_GATES)}")
    if gate == "regression" and not baseline:
        print("::notice::The base branch has no results to compare with, so any failure counts.")
        gate = "failure"
    results = _input("RESULTS")
    if not results:
        return _run_arguments(gate, baseline)
    if gate == "regression":
        return ["diff", str(baseline), results]
    if gate == "failure":
        return ["report", results, "--fail-on=failure"]
    return ["report", results]


def _run_arguments(gate: str, baseline: Path | None) -> list[str]:
    try:
        user_args = shlex.split(_input("ARGS"))
    except ValueError as error:
        raise BadInput(f"args: {error}") from None
    arguments = ["run"]
    if baseline:
        arguments.append(f"--baseline={baseline}")
    if gate != "never":
        arguments.append(f"--fail-on={gate}")
    # The last --out counts, but what follows `--` is the script's.
    end = user_args.index("--") if "--" in user_args else len(user_args)
    return [*arguments, *user_args[:end], f"--out={LOCAL}", *user_args[end:]]


def comment() -> list[str]:
    """Return the arguments of the command that comments on the pull request."""
    arguments = ["comment", _input("RESULTS") or str(LOCAL), f"--key={_input('KEY')}"]
    if baseline := _baseline():
        arguments.append(f"--baseline={baseline}")
    return arguments


if __name__ == "__main__":
    step = {"judge": judge, "comment": comment}[sys.argv[1]]
    try:
        sys.argv[1:] = step()
    except RlmatrixError as error:
        print(f"rlmatrix: {error}", file=sys.stderr)
        sys.exit(error.exit_status)
    cli.main()
