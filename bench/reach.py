"""How many lines of TorchRL's local collectors, weight updates and batched envs the cases reach."""

import json
import shutil
from collections.abc import Iterator
from pathlib import Path

import click
import coverage

from bench.measure import Row, Workspace

_FILES = (
    *("collectors/_*.py", "collectors/utils.py", "collectors/weight_update.py"),
    *(f"weight_update/{name}.py" for name in ("_mp", "_noupdate", "_shared", "utils")),
    *("weight_update/weight_sync_schemes.py", "envs/batched_envs.py", "envs/async_envs.py"),
)
_CASES = 400
_LONG_ENOUGH_TO_NAME = 15  # statements


def measure(workspace: Workspace) -> Iterator[Row]:
    folder = workspace.folder
    included = ",".join(f"*/torchrl/{name}" for name in _FILES)
    settings = [f"data_file = {folder}/lines/data", f"include = {included}", "parallel = true"]
    # Cases and their workers are forked, and leave through os._exit.
    (folder / "coveragerc").write_text("\n".join(["[run]", *settings, "patch = _exit, fork"]))
    (folder / "lines").mkdir()
    shutil.copy(Path(__file__).with_name("each_once.py"), folder)
    scenario: dict[str, object] = {
        "script": "each_once.py",
        "args": [_CASES],
        "requires": ["coverage>=7.13"],
    }
    scenario |= {"timeout": "2h", "env": {"COVERAGE_PROCESS_START": f"{folder}/coveragerc"}}
    stack = {"torch": "2.16.0", "torchrl": "0.15.0"}
    (folder / "matrix.yaml").write_text(
        json.dumps({"include": [stack], "scenarios": {"a": scenario}})
    )
    workspace.rlmatrix("run", "--engine=venv", "--gpu=simulated", "--no-trace", "--trials=1")

    measured = coverage.Coverage(config_file=str(folder / "coveragerc"))
    measured.combine()
    measured.json_report(outfile=str(folder / "lines.json"))
    report = json.loads((folder / "lines.json").read_text())
    for path, of_file in report["files"].items():
        missed = [
            name
            for name, function in of_file["functions"].items()
            if not function["executed_lines"]
            and len(function["missing_lines"]) >= _LONG_ENOUGH_TO_NAME
        ]
        share = of_file["summary"]["percent_covered"]
        click.echo(
            f"  {path.rpartition('/torchrl/')[2]}: {share:.0f}%; never: {', '.join(missed)}",
            err=True,
        )
    totals = report["totals"]
    share = totals["percent_covered"]
    lines = f"{totals['covered_lines']} of {totals['num_statements']}: {share:.0f}%"
    yield Row(f"lines of torchrl 0.15.0 that {_CASES} cases reach", lines, "75%", share >= 75)
