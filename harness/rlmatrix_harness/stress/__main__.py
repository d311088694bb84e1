"""Usage: python -m rlmatrix_harness.stress JOB_AS_JSON. Examines some cases, and reports them."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from rlmatrix_harness import events, procfs, sim_helper
from rlmatrix_harness.stress import room
from rlmatrix_harness.stress.knowledge import Knowledge

_WRAP_UP = Path("wrap-up")  # the host makes this file when the run is interrupted
_SECONDS_BETWEEN_COUNTS = 1


@contextlib.contextmanager
def _one_helper_for_all_cases() -> Iterator[None]:
    """One for each process would cost more than its case, and look like a hang."""
    address = os.environ[sim_helper.SHARED] = os.path.join(tempfile.gettempdir(), "helper")
    with sim_helper.start(os.environ, address) as helper:
        try:
            yield
        finally:
            helper.kill()


def _serve(folder: Path, seconds: float) -> bool:
    """Run the cases. Return False if the time ran out first, or the host asked to wrap up."""
    # Without hooks, which each case installs. Asking NVML for the GPUs leaves CUDA untouched.
    variables = {**os.environ, "PYTORCH_NVML_BASED_CUDA_CHECK": "1", "RLMATRIX_EVENTS": ""}
    variables["PYTHONPATH"] += os.pathsep + os.getcwd()  # for a user's env, in a case's own folder
    command = [sys.executable, "-m", "rlmatrix_harness.stress.serve", str(folder)]
    server, end = subprocess.Popen(command, env=variables), time.monotonic() + seconds
    while server.poll() is None and time.monotonic() < end and not _WRAP_UP.exists():
        events.fact(progress=f"{len([*folder.glob('*.result')])} cases done")
        with contextlib.suppress(subprocess.TimeoutExpired):
            server.wait(min(_SECONDS_BETWEEN_COUNTS, end - time.monotonic()))
    if is_late := server.poll() is None:
        for process in procfs.descendants(os.getpid()):  # from the top, so that none is judged
            with contextlib.suppress(OSError):
                os.kill(process.pid, signal.SIGKILL)
    return not is_late


def main(job: dict[str, Any]) -> None:
    folder, whole = Path(".search").absolute(), json.loads(Path("../request.json").read_text())
    # Each case has a supervisor of its own, inside this trial's limits.
    own = {"contained": True, "gpu": False, "watch_memory": False, "is_brief": True}
    own["tells_progress"] = own["streams"] = False
    job["request"] = {**whole, **own, "trace": job["trace"], "timeout": job["timeout"]}
    cards = room.real_cards() if whole["gpu"] and not whole["simulated"] else []
    job["cards"], job["places"] = cards, room.places_on(cards)
    folder.mkdir()
    (folder / "job").write_text(json.dumps(job))
    knowledge = Knowledge(folder, job["known"])
    with _one_helper_for_all_cases() if whole["simulated"] else contextlib.nullcontext():
        was_in_time = _serve(folder, job["seconds"])
    events.fact(
        cases=[json.loads(path.read_text()) for path in folder.glob("*.result")],
        findings=knowledge.proofs(),
        ran_out_of_time=not was_in_time,
    )


if __name__ == "__main__":
    main(json.loads(sys.argv[1]))
