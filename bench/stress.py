"""What `stress` costs, and how many planted bugs it finds. The plants go into a private copy."""

import contextlib
import json
import shutil
from collections.abc import Iterator
from pathlib import Path

import click

from bench.measure import Row, Timed, Workspace
from bench.plants import PLANTS, Plant
from rlmatrix.model.trial import Finding
from rlmatrix.plan import bugs
from rlmatrix.results.folders import cells_in
from rlmatrix.system import harness

_STACK = "include: {torch: 2.7.1, torchrl: 0.13.3, python: 3.11}\n"
_CASES = 400
_STAGES = (30, 100, _CASES)  # most plants show in the first cases
_CONTROL_RUNS = 3
_TIMED_CASES = ("plain", "collector=sync", "collector=async, env=parallel")  # 1, 3 and 7 processes
_FORKED_REPEATS = 21
_FRESH_REPEATS = 2


class _Stack:
    def __init__(self, workspace: Workspace) -> None:
        (workspace.folder / "matrix.yaml").write_text(_STACK)
        built = workspace.rlmatrix("build", "--engine=venv").output
        self.python = Path(built.split(": ")[1].strip())
        self._workspace = workspace

    def run(self, out: str, cases: int, **settings: object) -> Timed:
        """Run `stress` with these settings."""
        scenarios = json.dumps({"stress": {"with": settings}})
        (self._workspace.folder / "matrix.yaml").write_text(f"{_STACK}scenarios: {scenarios}")
        where = ("--engine=venv", "--gpu=simulated", f"--out={out}")
        return self._workspace.rlmatrix("run", "--scenario=stress", f"--trials={cases}", *where)

    def findings_in(self, out: str) -> dict[str, Finding]:
        """Return the findings in a folder, by their signatures."""
        failures = [
            failure for cell in cells_in(self._workspace.folder / out) for failure in cell.failures
        ]
        return {failure.signature: failure.finding for failure in failures if failure.finding}


def measure_cost(workspace: Workspace) -> Iterator[Row]:
    """Compare a run on a release whose bugs are known with running each of its cases once."""
    (workspace.folder / "matrix.yaml").write_text(f"{_STACK}defaults: {{timeout: 1h}}")
    shutil.copy(Path(__file__).with_name("each_once.py"), workspace.folder)
    workspace.rlmatrix("build", "--engine=venv")
    run = ("run", "--engine=venv", "--gpu=simulated")
    each_once = (*run, "each_once.py", "--no-trace", "--trials=1", "--")
    drawn = workspace.rlmatrix(*each_once, str(_CASES)).cpu_seconds
    known_cases = dict.fromkeys(known.case for bug in bugs.known() for known in bug.cases)
    known = workspace.rlmatrix(*each_once, "0", *known_cases).cpu_seconds
    whole = workspace.rlmatrix(*run, "--scenario=stress", f"--trials={_CASES}").cpu_seconds
    work = f"CPU for the known bugs and {_CASES} cases on torchrl 0.13.3"
    for against, once in (("each of those once", drawn + known), ("only the drawn once", drawn)):
        measured = f"{whole:.0f} s against {once:.0f} s: {whole / once:.2f}x"
        yield Row(f"{work}, against {against}", measured, "2x", whole <= 2 * once)


def measure_plants(workspace: Workspace) -> Iterator[Row]:
    """Count the planted bugs for which the search has a finding that the release lacks."""
    stack = _Stack(workspace)
    collectors = next(stack.python.parents[1].glob("lib/*/site-packages/torchrl/collectors"))
    stack.run("released", _CASES)
    released = stack.findings_in("released")

    def is_the_releases_own(finding: Finding) -> bool:
        """Whether its case fails so without the plant, as a race that the first run missed does."""
        shutil.rmtree(workspace.folder / "control", ignore_errors=True)
        stack.run("control", _CONTROL_RUNS, case=harness.case_in_words(finding.case))
        return any(own.symptom == finding.symptom for own in stack.findings_in("control").values())

    def is_found(plant: Plant) -> bool:
        """Search on from the release's own findings, until a run has another."""
        shutil.rmtree(workspace.folder / "planted", ignore_errors=True)
        shutil.copytree(workspace.folder / "released", workspace.folder / "planted")
        for cases in _STAGES:
            with _planted(plant, collectors):
                stack.run("planted", cases, known_bugs="none")
            for signature, finding in stack.findings_in("planted").items():
                if signature not in released and not is_the_releases_own(finding):
                    click.echo(f"  {plant.name}, in {cases} cases: {signature}", err=True)
                    return True
        click.echo(f"  {plant.name}: missed", err=True)
        return False

    found = sum(map(is_found, PLANTS))
    yield Row(
        "planted bugs found", f"{found} of {len(PLANTS)}", "9 in 10", found >= 0.9 * len(PLANTS)
    )


def measure_forks(workspace: Workspace) -> Iterator[Row]:
    """Compare the CPU time of cases in forked processes and in fresh ones."""
    run = _Stack(workspace).run

    def cpu_seconds(case: str, *, fresh: bool) -> float:
        """Return the cost of one more run, so that starting the command counts on neither side."""
        repeats = _FRESH_REPEATS if fresh else _FORKED_REPEATS
        one = run("timed", 1, case=case, fresh=fresh).cpu_seconds
        many = run("timed", repeats, case=case, fresh=fresh).cpu_seconds
        return (many - one) / (repeats - 1)

    def cases_for_a_cpu_second(*, fresh: bool) -> float:
        return len(_TIMED_CASES) / sum(cpu_seconds(case, fresh=fresh) for case in _TIMED_CASES)

    forked = cases_for_a_cpu_second(fresh=False)
    fresh = cases_for_a_cpu_second(fresh=True)
    measured = f"{forked:.2f} against {fresh:.3f}: {forked / fresh:.0f}x"
    yield Row(
        "cases for a CPU second, against fresh processes", measured, "15x", forked >= 15 * fresh
    )


@contextlib.contextmanager
def _planted(plant: Plant, folder: Path) -> Iterator[None]:
    path = folder / plant.file
    kept = folder / "as-released"
    text = path.read_text()
    if plant.old not in text:
        raise RuntimeError(f"{plant.file} has no {plant.old!r}")
    path.rename(kept)  # not an edit in place, since it is a link into uv's cache
    try:
        path.write_text(text.replace(plant.old, plant.new, 1))
        yield
    finally:
        kept.replace(path)
