"""From an edit in a checkout of TorchRL to its first trial, beside the first build of it."""

import time
from collections.abc import Iterator

from bench.measure import Row, Workspace, checkout

_MATRIX = "axes: {torch: 2.7.1, torchrl: [0.13.3, ./rl], python: 3.11}\n"


def measure(workspace: Workspace) -> Iterator[Row]:
    checkout("rl", "0.13.3", workspace)
    (workspace.folder / "matrix.yaml").write_text(_MATRIX)
    (workspace.folder / "clock.py").write_text("import time; print(time.time())")

    def seconds_to_a_trial(out: str, torchrl: str = "source") -> float:
        once = ("--gpu=simulated", "--trials=1", f"--out={out}")
        started = time.time()
        workspace.rlmatrix("run", "clock.py", f"--only=torchrl={torchrl}", *once)
        return float(next(workspace.folder.glob(f"{out}/evidence/*.log")).read_text()) - started

    try:
        seconds_to_a_trial("released", "0.13.3")  # so that torch counts on neither side
        full = seconds_to_a_trial("first")
        with (workspace.folder / "rl/torchrl/_utils.py").open("a") as module:
            module.write("EDITED = True\n")
        edited = seconds_to_a_trial("edited")
    finally:
        workspace.rlmatrix("clean")
    measured = f"{edited:.1f} s against {full:.0f} s: {full / edited:.0f}x"
    yield Row("from a Python edit in TorchRL to its first trial", measured, "10 s", edited <= 10)
