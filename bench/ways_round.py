"""Whether each known bug's script fails as published, and passes with its way round."""

import json
from collections.abc import Iterator
from pathlib import Path

import click
import yaml

from bench.measure import Row, Workspace
from rlmatrix.results.bugs import best_example, seen_in
from rlmatrix.results.cells import CellResult
from rlmatrix.results.folders import cells_in

_ROOT = Path(__file__).parents[1]
_REPORTED_ITS_FAULT = "raised, as it should"  # what a script that stages a fault prints
_ACCEPTS_ANY_EXCEPTION = "    except Exception as error:\n        print("
Way = dict[str, str]  # texts of a script, and what replaces each


def ways_by_bug() -> dict[str, list[Way]]:
    """Return the ways round that can be tried, under each bug's id."""
    entries = yaml.safe_load(Path(__file__).with_suffix(".yaml").read_text())
    return {name: ways for name, ways in entries.items() if not name.startswith("x-")}


def measure(workspace: Workspace) -> Iterator[Row]:
    """Run each script, unchanged and changed, on the stack that it was published for."""
    ways = ways_by_bug()
    _write_matrix(workspace.folder, ways)
    workspace.rlmatrix("run", "--profile=ways", "--engine=venv", "--gpu=simulated", "--resume")
    results = workspace.folder / "results/local"
    cells = cells_in(results)
    unchanged = [cell for cell in cells if cell.setup.scenario in ways]
    changed = [cell for cell in cells if cell.setup.scenario not in ways]
    failing = [cell for cell in unchanged if cell.failures and not _passes(cell, results)]
    passing = [cell for cell in changed if _passes(cell, results)]
    yield _row("published scripts that fail", failing, unchanged)
    yield _row("ways round with which a bug's script passes", passing, changed)


def _row(work: str, as_expected: list[CellResult], cells: list[CellResult]) -> Row:
    """Return the count of the cells that did as expected, and name the others."""
    for cell in cells:
        if cell not in as_expected:
            click.echo(f"  not among the {work}: {cell.setup.scenario}", err=True)
    return Row(work, f"{len(as_expected)} of {len(cells)}", "all", as_expected == cells)


def _write_matrix(folder: Path, ways: dict[str, list[Way]]) -> None:
    """Write each bug's script and one for each way round, and a matrix that runs them."""
    scenarios = {}
    selected = []
    for bug, sightings in seen_in(cells_in(_ROOT / "results")).items():
        cell, failure = best_example(sightings)
        assert failure.finding and failure.finding.script
        stack = {axis: cell.setup.stack[axis] for axis in ("torch", "cuda", "torchrl", "python")}
        scripts = {bug.id: failure.finding.script}
        for number, way in enumerate(ways[bug.id], start=1):
            name = f"{bug.id}-{number}"
            scripts[name] = _applied(way, failure.finding.script, name)
        for name, script in scripts.items():
            (folder / f"{name}.py").write_text(script)
            scenarios[name] = {"script": f"{name}.py", "gpus": 2, "check": False, "trials": 1}
            selected.append({**stack, "scenario": name})

    # BaseLoader keeps Python 3.10 from becoming 3.1.
    shipped = yaml.load((_ROOT / "matrix.yaml").read_text(), yaml.BaseLoader)
    matrix = {
        "axes": shipped["axes"],
        "include": shipped["include"],
        "scenarios": scenarios,
        "profiles": {"ways": {"only": selected}},
    }
    (folder / "matrix.yaml").write_text(json.dumps(matrix))


def _applied(way: Way, script: str, name: str) -> str:
    for old, new in way.items():
        if old not in script:
            raise RuntimeError(f"{name}: the bug's script has no {old!r}")
        script = script.replace(old, new)
    # A script that stages a fault accepts any exception, which must not excuse a slip in the edit.
    slips = "    except (AttributeError, NameError, TypeError):\n        raise\n"
    return script.replace(_ACCEPTS_ANY_EXCEPTION, slips + _ACCEPTS_ANY_EXCEPTION)


def _passes(cell: CellResult, results: Path) -> bool:
    """Whether the trial passed, or failed only by the fault that its script stages."""
    if not cell.failures:
        return bool(cell.trials)
    output = results / f"evidence/{cell.failures[0].example.id}.log"
    return _REPORTED_ITS_FAULT in output.read_text()
