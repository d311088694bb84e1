"""Usage: python shell.py. Opens a shell where the trial that request.json describes would run."""

import json
import os
import shlex
import shutil
from pathlib import Path

from rlmatrix_harness.supervisor import launch, passed

if __name__ == "__main__":
    folder = Path(__file__).resolve().parents[1]
    request = json.loads((folder / "request.json").read_text())
    request["passed"] = passed.take(folder)
    for name in ("work", "stacks"):
        (folder / name).mkdir(exist_ok=True)
    (folder / "events").touch()
    launch.limit_descriptors(request)
    variables = launch.environment(folder, request)  # the shell stands in for the supervisor
    launch.write_suite_file(folder, request, done=[])
    del variables["RLMATRIX_STACKS"]
    variables["PYTHONFAULTHANDLER"] = "1"
    os.chdir(folder / "work")
    print("The trial ran:", shlex.join([request["program"], *request["arguments"]]), flush=True)
    shell = shutil.which("bash") or "/bin/sh"
    command = [shell]
    if shell.endswith("bash"):
        command.append("--norc")
    os.execve(shell, command, variables)
