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
    """Run one helper for the simulated GPU's dry runs, which every case asks.

    One for each process would cost more than its case, and look like a hang.
    """
    address = os.path.join(tempfile.gettempdir(), "helper")
    os.environ[sim_helper.SHARED] = address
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
    server = subprocess.Popen(command, env=variables)
    deadline = time.monotonic() + seconds
    while server.poll() is None and time.monotonic() < deadline and not _WRAP_UP.exists():
        results = list(folder.glob("*.result"))
        events.fact(progress=f"{len(results)} cases done")
        with contextlib.suppress(subprocess.TimeoutExpired):
            server.wait(min(_SECONDS_BETWEEN_COUNTS, deadline - time.monotonic()))
    if server.poll() is not None:
        return True
    for process in procfs.descendants(os.getpid()):  # from the top, so that none is judged
        with contextlib.suppress(OSError):
            os.kill(process.pid, signal.SIGKILL)
    return False


def _request_for_a_case(trial_request: dict[str, Any], job: dict[str, Any]) -> dict[str, Any]:
    """Return the request of each case's own supervisor, which runs inside this trial's limits."""
    return {
        **trial_request,
        "contained": True,
        "gpu": False,
        "watch_memory": False,
        "is_brief": True,
        "prints_progress": False,
        "streams": False,
        "trace": job["trace"],
        "timeout": job["timeout"],
    }


def main(job: dict[str, Any]) -> None:
    """Run the job's cases, and report their results and findings as facts of the trial."""
    folder = Path(".search").absolute()
    request = json.loads(Path("../request.json").read_text())
    job["request"] = _request_for_a_case(request, job)
    has_real_gpu = request["gpu"] and not request["simulated"]
    cards = room.real_cards() if has_real_gpu else []
    job["cards"] = cards
    job["places"] = room.places_on(cards)
    folder.mkdir()
    (folder / "job").write_text(json.dumps(job))
    knowledge = Knowledge(folder, job["known"])
    helper = _one_helper_for_all_cases() if request["simulated"] else contextlib.nullcontext()
    with helper:
        was_in_time = _serve(folder, job["seconds"])
    events.fact(
        cases=[json.loads(path.read_text()) for path in folder.glob("*.result")],
        findings=knowledge.proofs(),
        ran_out_of_time=not was_in_time,
    )


if __name__ == "__main__":
    main(json.loads(sys.argv[1]))
