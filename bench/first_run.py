"""The shipped matrix from an empty cache: its estimate against a real run, on a small disk."""

import contextlib
import json
import shutil
import threading
from collections.abc import Iterator
from pathlib import Path

from bench.measure import Row, Workspace
from rlmatrix.lock.obtain import settled_plan
from rlmatrix.matrix.load import load
from rlmatrix.model.text import duration, gigabytes
from rlmatrix.plan.selection import Selection
from rlmatrix.results.folders import cells_in
from rlmatrix.run import estimate

_CHECKOUT = Path(__file__).parents[1]
# Three torch versions that share no CUDA library, and a bound in which two of them fit.
_ONLY = ("torchrl=0.5.0,0.7.2,0.9.2", "cuda=pypi", "python=3.11", "driver=simulated")
_BOUND_GIB = 22
_GPU_HOST = estimate.Machine(cores=16, memory=128 * 2**30, cards=1)
_TWO_HOURS = 7200


def measure(workspace: Workspace) -> Iterator[Row]:
    shutil.copy(_CHECKOUT / "matrix.yaml", workspace.folder)
    shutil.copytree(_CHECKOUT / "images/locks", workspace.folder / "images/locks")
    yield _estimate_for_a_gpu_host()

    only = [f"--only={selection}" for selection in _ONLY]
    expected = json.loads(workspace.rlmatrix("plan", "--json", *only).output)["estimate"]
    options = ("--engine=docker", "--gpu=simulated", f"--disk={_BOUND_GIB}g")
    try:
        with _watching_free_space(workspace.folder) as free_bytes:
            seconds = workspace.rlmatrix("run", *only, *options).seconds
        kept = workspace.rlmatrix("clean", "--dry-run").output.count(":torch")
    finally:
        workspace.rlmatrix("clean")

    measured = f"{duration(seconds)}, estimated at {duration(expected['seconds'])}"
    is_close = 0.5 <= expected["seconds"] / seconds <= 2
    yield Row("a default run of three torch versions", measured, "within 2x", is_close)

    cells = cells_in(workspace.folder / "results/local")
    stacks = len({cell.setup.stack for cell in cells if cell.trials})
    peak, bound = free_bytes[0] - min(free_bytes), _BOUND_GIB * 2**30
    measured = f"{gigabytes(peak)}; {stacks} stacks have verdicts, and {kept} are still there"
    yield Row("its peak disk", measured, gigabytes(bound), peak <= bound and kept < stacks == 3)


def _estimate_for_a_gpu_host() -> Row:
    plan = settled_plan(load(_CHECKOUT / "matrix.yaml"), Selection())
    cost = estimate.estimate_plan(plan, _GPU_HOST)
    work = "the whole default run on 16 cores and one card, estimated"
    return Row(work, str(cost), "2 hours", cost.seconds <= _TWO_HOURS)


@contextlib.contextmanager
def _watching_free_space(folder: Path) -> Iterator[list[int]]:
    """Yield a list that gains a reading each second. Docker must keep its images on this disk."""
    readings = [shutil.disk_usage(folder).free]
    is_over = threading.Event()

    def watch() -> None:
        while not is_over.wait(1):
            readings.append(shutil.disk_usage(folder).free)

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield readings
    finally:
        is_over.set()
