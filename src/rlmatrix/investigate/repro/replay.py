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


def revive(kind: Any, value: Any) -> Any:
    """JSON as the dataclasses that the annotation names."""
    if typing.get_origin(kind) is list:
        return [revive(typing.get_args(kind)[0], each) for each in value]
    for record in (kind, *typing.get_args(kind)):
        if isinstance(record, type) and dataclasses.is_dataclass(record) and value is not None:
            hints = typing.get_type_hints(record)
            return record(**{key: revive(hints[key], value[key]) for key in hints.keys() & value})
    return value


def given_variables(folder: Path) -> dict[str, str]:
    """Return the credentials that the export lacks and this process was given. Name the rest."""
    names = (folder / "variables.txt").read_text().split()
    if missing := [name for name in names if name not in os.environ]:
        print(f"not set, though the trial may need it: {', '.join(missing)}", file=sys.stderr)
    return {name: os.environ[name] for name in names if name in os.environ}


if __name__ == "__main__":
    folder = Path(__file__).resolve().parent
    env = {**os.environ, "RLMATRIX_PASSED": json.dumps(given_variables(folder))}
    supervisor = [sys.executable, str(folder / "harness/supervise.py"), str(folder)]
    if subprocess.run(supervisor, env=env).returncode:
        sys.exit(3)
    evidence = revive(Evidence, json.loads((folder / "evidence.json").read_text()))
    verdict = classify(evidence)
    headline = ": ".join(filter(None, [verdict.outcome, verdict.signature]))
    said = "\n".join([evidence.output, "-" * 40, headline, *verdict.lines])
    print(said.encode(errors="replace").decode())
    sys.exit(0 if verdict.outcome == "pass" else 1 if verdict.outcome in FAILURES else 3)
