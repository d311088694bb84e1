"""PyTorch's and TorchRL's own CUDA tests, which pass on a card, on the simulated GPU."""

import json
import os
import shutil
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import click

from bench.measure import Row, Workspace, checkout
from rlmatrix.model.verdict import FAILURES
from rlmatrix.results.folders import cells_in

_STACK = {"torch": "2.6.0", "torchrl": "0.7.2", "python": "3.11"}
_FILES = {
    "pytorch": "test_cuda test_torch test_nn test_autograd test_indexing test_reductions "
    "test_shape_ops test_sort_and_select test_tensor_creation_ops test_view_ops "
    "nn/test_convolution nn/test_embedding nn/test_pooling",
    "rl": "test_distributions test_exploration test_modules test_postprocs test_rb test_specs",
}
_FROM_EACH_FILE = 18
# A later SciPy refuses the empty window that one test compares with.
_NEEDS = ["expecttest", "hypothesis", "ninja", "psutil", "scipy<1.16", "setuptools"]


def measure(workspace: Workspace) -> Iterator[Row]:
    seed = os.environ.get("RLMATRIX_BENCH_SEED", "0")
    scenarios = {}
    for name, version in (("pytorch", _STACK["torch"]), ("rl", _STACK["torchrl"])):
        tests = workspace.folder / f"{name}_tests"
        shutil.copytree(checkout(name, version, workspace) / "test", tests, ignore=_unneeded)
        files = [f"{tests.name}/{stem}.py" for stem in _FILES[name].split()]
        scenarios[name] = {
            "pytest": ["-p", "cuda_sample", "--noconftest", *files],
            "files": ["cuda_sample.py"],
            "requires": _NEEDS,
            "timeout": 150,
            "env": {"SAMPLE_SEED": seed, "SAMPLE_SIZE": _FROM_EACH_FILE},
        }
    shutil.copy(Path(__file__).with_name("cuda_sample.py"), workspace.folder)
    matrix = {"include": _STACK, "scenarios": scenarios}
    (workspace.folder / "matrix.yaml").write_text(json.dumps(matrix))
    workspace.rlmatrix("run", "--engine=venv", "--gpu=simulated", "--trials=1")

    cells = cells_in(workspace.folder / "results/local")
    counts: Counter[str] = Counter()
    for cell in cells:
        for failure in cell.failures:
            click.echo(f"  {failure.outcome}: {failure.signature}", err=True)
        for trial in cell.started:
            counts.update((trial.tests or {}).values())
    failed = sum(counts[outcome] for outcome in FAILURES)
    total = counts.total()
    measured = (
        f"of {total}: {counts['pass']} pass, {counts['not-run']} need a GPU, "
        f"{counts['skipped']} skip, {failed} fail"
    )
    met = not failed and counts["pass"] >= 0.8 * total
    yield Row("CUDA tests on the simulated GPU", measured, "none fails, 4 in 5 pass", met)


def _unneeded(folder: str, names: list[str]) -> list[str]:
    return [
        name for name in names if Path(folder, name).is_dir() and name not in ("nn", "autograd")
    ]
