"""Commands on large made-up inputs; `plan` and `report` at two sizes, to show them linear."""

import itertools
import subprocess
import sys
import time
from collections.abc import Iterator

from bench.measure import Row, Timed, Workspace
from rlmatrix.hosts.processes.launcher import ProcessLauncher
from rlmatrix.hosts.processes.venv import bare_environment
from rlmatrix.model.request import Request
from rlmatrix.model.setup import Setup
from rlmatrix.model.stack import Stack
from rlmatrix.model.trial import Pool, Trial, now
from rlmatrix.results import store
from rlmatrix.system import paths
from rlmatrix.system.session import Session

_TRIALS_PER_CELL = 100
_LINEAR = 2.3  # twice the input may take this many times as long
_LOUD = """
for step in range(1_000_000):
    print(f"step {step} td_error 0.25 memory default {' 0.125' * 160}")
"""
_TRACEBACK = tuple(f'  File "torchrl/envs/common.py", line {n}, in step' for n in range(9))


def measure(workspace: Workspace) -> Iterator[Row]:
    half, whole = (_plan(workspace, cells) for cells in (5_000, 10_000))
    measured = f"{whole.seconds:.1f} s ({half.seconds:.1f} s for half)"
    yield Row(
        "`plan` of 10,000 cells", measured, "2 s", whole.seconds <= min(2, _LINEAR * half.seconds)
    )

    one, many = (_plan(workspace, 10_000, excludes) for excludes in (1, 1000))
    measured = f"{many.seconds:.1f} s ({one.seconds:.1f} s with one)"
    yield Row("the same with 1,000 excludes", measured, "1.5x", many.seconds <= 1.5 * one.seconds)

    half, whole = (_report(workspace, range(start, start + 50_000)) for start in (0, 50_000))
    measured = (
        f"{whole.seconds:.1f} s, {whole.peak_bytes / 1e6:.0f} MB ({half.seconds:.1f} s for half)"
    )
    met = whole.seconds <= min(5, _LINEAR * half.seconds) and whole.peak_bytes <= 500e6
    yield Row("`report` of 100,000 trials", measured, "5 s, 500 MB", met)

    timed = _triage(workspace)
    measured = f"{timed.seconds:.1f} s, {timed.peak_bytes / 1e6:.0f} MB"
    met = timed.seconds <= 5 and timed.peak_bytes <= 200e6 and "gpu-oom" in timed.output
    yield Row("`triage` of a 100 MB log", measured, "5 s, 200 MB", met)
    yield _loud_script()


def _loud_script() -> Row:
    """Time a loud script under the supervisor, against a pipe that is only emptied."""
    started = time.monotonic()
    subprocess.run(
        ["sh", "-c", '"$0" -uc "$1" | cat >/dev/null', sys.executable, _LOUD], check=True
    )
    bare = time.monotonic() - started
    with Session() as session:
        launcher = ProcessLauncher(session, bare_environment)
        ours = launcher.run(sys.executable, Request(["-c", _LOUD])).seconds
    measured = f"{ours:.1f} s against {bare:.1f} s"
    return Row("a script that prints 1 GB", measured, "1.5x", ours <= 1.5 * bare)


def _triage(workspace: Workspace) -> Timed:
    """Time `triage` on progress lines and a warning that repeats, with the failure at the end."""
    with (workspace.folder / "large.log").open("w") as log:
        for step in itertools.count():
            log.write(f"2025-03-01 10:11:12 [rank{step % 8}]: step {step} loss {1 / (step + 1)}\n")
            if step % 100 == 0:
                log.write(f"env.py:7: UserWarning: TD error {step} is out of range\n")
                if log.tell() >= 100e6:
                    break
        log.write("RuntimeError: CUDA error: out of memory\n")
    return workspace.rlmatrix("triage", "large.log", "--results", str(paths.RESULTS))


def _plan(workspace: Workspace, cells: int, excludes: int = 0) -> Timed:
    """Time `plan` with one cell a stack, which is the slowest shape."""
    torch, torchrl = ([f"3.{n}.0" for n in range(count)] for count in (100, cells // 100))
    matrix = f"axes: {{torch: {torch}, torchrl: {torchrl}}}\nscenarios: [cpu-fanout]"
    excluded = [{"torch": torch[n % 100], "torchrl": f"4.{n}.0"} for n in range(excludes)]
    (workspace.folder / "matrix.yaml").write_text(f"{matrix}\nexclude: {excluded}")
    return workspace.rlmatrix("plan")


def _report(workspace: Workspace, numbers: range) -> Timed:
    """Time `report` on a file for each trial, as `run` leaves them. One in ten failed."""
    folder = workspace.folder / "results/local/trials"
    folder.mkdir(parents=True, exist_ok=True)
    for cell, group in itertools.groupby(numbers, lambda number: number // _TRIALS_PER_CELL):
        stack = Stack.of(f"2.{cell // 40}.0", "cu126", f"0.{cell // 8 % 5}.0", "0.9.1", "3.11")
        setup = Setup(
            stack,
            scenario=f"scenario-{cell % 8}",
            row="550",
            driver="550.90.07",
            simulated=False,
            driver_version="550.90.07",
            gpu="NVIDIA A100",
            platform="linux",
            engine="docker",
            lock="0" * 16,
            code="1" * 16,
            settings={"workers": 4},
        )
        for number in group:
            trial = Trial(
                f"t{number}", now(), "pass", number, step=2048, seconds=9, gpu_uuids=("GPU-1",)
            )
            if number % 10 == 0:
                trial = Trial(f"t{number}", now(), "segfault", number, "SIGSEGV <- f", _TRACEBACK)
            (folder / f"{trial.id}.json").write_text(store.to_text([Pool(setup, [trial], now())]))
    return workspace.rlmatrix("report")
