"""An export's verdict is rlmatrix's own."""

import json
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.parametrize(
    ("script", "status", "verdict"),
    [
        ("", 0, "pass"),
        ("import ctypes; ctypes.string_at(0)", 1, "segfault: SIGSEGV"),
        ("raise RuntimeError('CUDA error: out of memory')", 1, "gpu-oom: CUDA out of memory"),
        ("raise RuntimeError('Found no NVIDIA driver')", 3, "environment"),
        (
            "import atexit; atexit.register(exec, 'raise OSError(\"CUDA error: misaligned address\")', {})",
            1,
            "cuda-error",
        ),
    ],
)
def test_it_needs_only_the_standard_library(cli, fake, script, status, verdict):
    cli("run", "job.py", "--trials=1")
    Path("job.py").write_text(script)
    cli("repro", "--export=issue")
    assert json.loads(Path("issue/trial/request.json").read_text())["arguments"] == ["./job.py"]
    done = subprocess.run(
        [sys.executable, "-ES", "issue/trial/replay.py"], capture_output=True, text=True
    )
    assert (done.returncode, f"{'-' * 40}\n{verdict}" in done.stdout) == (status, True), done
