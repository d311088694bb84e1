"""How many bugs that TorchRL released and later fixed the search finds again by itself."""

import csv
import json
import re
from collections.abc import Iterator
from pathlib import Path

import click

from bench.measure import Row, Workspace
from rlmatrix.results.cells import Failure
from rlmatrix.results.folders import cells_in

_CASES = 400
_FIRST_CASES = 100
_FOR_A_NEWER_TORCH = "0.14.0"
Past = dict[str, str]  # a row of history.tsv


def measure(workspace: Workspace) -> Iterator[Row]:
    with Path(__file__).with_name("history.tsv").open() as file:
        history = [*csv.DictReader(file, delimiter="\t")]
    releases = {past[column] for past in history for column in ("affected", "fixed")}
    stacks = [
        {"torch": "2.7.1", "torchrl": release, "force": release == _FOR_A_NEWER_TORCH}
        for release in sorted(releases)
    ]
    scenarios = {"stress": {"with": {"known_bugs": "unfixed"}}}  # none of which is in the history
    matrix = {"include": stacks, "scenarios": scenarios}
    (workspace.folder / "matrix.yaml").write_text(json.dumps(matrix))
    found = 0
    for release in sorted({past["affected"] for past in history}):
        rows = [past for past in history if past["affected"] == release]
        found += _count_found(workspace, release, rows)
    count = len(history)
    yield Row("past bugs found again", f"{found} of {count}", "2 in 3", 3 * found >= 2 * count)


def _count_found(workspace: Workspace, release: str, rows: list[Past]) -> int:
    """Search one release, and stop early if its first cases give all of its rows."""
    for cases in (_FIRST_CASES, _CASES):
        _run(workspace, release, release, "--scenario=stress", f"--trials={cases}")
        if all(_findings_like(workspace, past) for past in rows) or cases == _CASES:
            found = sum(is_found(workspace, past) for past in rows)
            if found == len(rows):
                break
    return found


def _run(workspace: Workspace, release: str, out: str, *more: str) -> None:
    where = ("--engine=venv", "--gpu=simulated", f"--only=torchrl={release}", f"--out={out}")
    workspace.rlmatrix("run", *more, *where, "--resume")


def is_found(workspace: Workspace, past: Past) -> bool:
    """Whether a finding has its trigger and its symptom, and a script that the fix makes pass."""
    candidates = _findings_like(workspace, past)
    cured = next((failure for failure in candidates if _passes(workspace, failure, past)), None)
    if cured:
        verdict = cured.signature
    elif candidates:
        verdict = "its script still fails"
    else:
        verdict = "missed"
    click.echo(f"  rl#{past['pull_request']}: {verdict}", err=True)
    return bool(cured)


def _findings_like(workspace: Workspace, past: Past) -> list[Failure]:
    (cell,) = cells_in(workspace.folder / past["affected"])
    return [failure for failure in cell.failures if _is_like(failure, past)]


def _is_like(failure: Failure, past: Past) -> bool:
    case = failure.signature.partition(" <- ")[2]
    symptom = failure.finding.symptom if failure.finding else ""
    has_trigger = all(re.search(pattern, case) for pattern in past["trigger"].split())
    return has_trigger and bool(re.search(past["symptom"], symptom))


def _passes(workspace: Workspace, failure: Failure, past: Past) -> bool:
    assert failure.finding
    (workspace.folder / "finding.py").write_text(failure.finding.script or "")
    out = f"{past['pull_request']}-{failure.finding.evidence}"
    _run(workspace, past["fixed"], out, "finding.py", "--trials=1")
    # A staged fault is a worker's crash to the harness, so the script's own status decides.
    (evidence,) = (workspace.folder / out).glob("evidence/*.json")
    processes = json.loads(evidence.read_text())["processes"]
    return any(process["role"] == "main" and process["exit_code"] == 0 for process in processes)
