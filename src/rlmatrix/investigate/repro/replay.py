"""Usage: python replay.py. Runs the trial in this folder, and prints its output and its verdict.

Exits 0 if it passes, 1 if it fails, and 3 if there is no verdict. An export has a copy of this
file and of rlmatrix's classifier, which need only the standard library.
"""

import dataclasses
import json
import os
import subprocess
import sys
import typing
from pathlib import Path
from typing import Any

from rlmatrix.model.evidence import Evidence
from rlmatrix.model.verdict import FAILURES
from rlmatrix.outcome.classify import classify

_PASSED = 0
_FAILED = 1
_NO_VERDICT = 3


def from_json(annotation: Any, value: Any) -> Any:
    """Turn parsed JSON into the dataclasses that a type annotation names."""
    if typing.get_origin(annotation) is list:
        item_type = typing.get_args(annotation)[0]
        return [from_json(item_type, item) for item in value]
    if value is None:
        return None
    for candidate in (annotation, *typing.get_args(annotation)):  # or the members of a union
        if isinstance(candidate, type) and dataclasses.is_dataclass(candidate):
            hints = typing.get_type_hints(candidate)
            fields = {name: from_json(hints[name], value[name]) for name in hints if name in value}
            return candidate(**fields)
    return value


def given_variables(folder: Path) -> dict[str, str]:
    """Return the credentials that the export lacks and this process was given. Name the rest."""
    names = (folder / "variables.txt").read_text().split()
    missing = [name for name in names if name not in os.environ]
    if missing:
        print(f"not set, though the trial may need it: {', '.join(missing)}", file=sys.stderr)
    return {name: os.environ[name] for name in names if name in os.environ}


def main() -> int:
    """Run the trial, print its output and its verdict, and return the exit status."""
    folder = Path(__file__).resolve().parent
    env = {**os.environ, "RLMATRIX_PASSED": json.dumps(given_variables(folder))}
    supervisor = [sys.executable, str(folder / "harness/supervise.py"), str(folder)]
    if subprocess.run(supervisor, env=env).returncode:
        return _NO_VERDICT
    evidence = from_json(Evidence, json.loads((folder / "evidence.json").read_text()))
    verdict = classify(evidence)
    headline = ": ".join(filter(None, [verdict.outcome, verdict.signature]))
    report = "\n".join([evidence.output, "-" * 40, headline, *verdict.lines])
    print(report.encode(errors="replace").decode())
    if verdict.outcome == "pass":
        return _PASSED
    return _FAILED if verdict.outcome in FAILURES else _NO_VERDICT


if __name__ == "__main__":
    sys.exit(main())
