"""Runs the real command in a folder and a cache of its own, and times it."""

import os
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple


class Row(NamedTuple):
    work: str
    measured: str
    target: str
    met: bool


class Timed(NamedTuple):
    seconds: float
    peak_bytes: int
    output: str
    cpu_seconds: float  # with its descendants'


class Workspace:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def rlmatrix(self, *arguments: str, **variables: str) -> Timed:
        """Run a command with these variables, and raise if it fails."""
        env = {**os.environ, "RLMATRIX_CACHE": str(self.folder / "cache"), **variables}
        command = [sys.executable, "-m", "rlmatrix", *arguments]
        started = time.monotonic()
        with subprocess.Popen(command, cwd=self.folder, env=env, stdout=subprocess.PIPE) as process:
            output = process.stdout.read() if process.stdout else b""
            _, status, usage = os.wait4(process.pid, 0)
        if status:
            raise RuntimeError(f"rlmatrix {' '.join(arguments)} failed: {output.decode()}")
        seconds = time.monotonic() - started
        cpu_seconds = usage.ru_utime + usage.ru_stime
        return Timed(seconds, usage.ru_maxrss * 1024, output.decode(), cpu_seconds)


def checkout(name: str, version: str, workspace: Workspace) -> Path:
    """Clone a release of one of PyTorch's repositories, from where a variable says if it is set."""
    variable = f"RLMATRIX_BENCH_{'TORCHRL' if name == 'rl' else name.upper()}"
    repository = os.environ.get(variable, f"https://github.com/pytorch/{name}")
    clone = ["git", "clone", "--quiet", "--depth=1", f"--branch=v{version}", repository, name]
    subprocess.run(clone, cwd=workspace.folder, check=True)
    return workspace.folder / name
