"""Usage: python replay.py [--shell]

Runs the trial that request.json describes, and prints its output and what befell its processes.
Exits 1 after an uncaught exception, a fatal signal, a kill for memory or a stall.
"""

import json
import os
import shlex
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from rlmatrix_harness.supervisor import launch
from rlmatrix_harness.supervisor.trial import main

FOLDER = Path(__file__).resolve().parents[1]


def open_shell() -> None:
    request = json.loads((FOLDER / "request.json").read_text())
    for name in ("work", "stacks"):
        (FOLDER / name).mkdir(exist_ok=True)
    (FOLDER / "events").touch()
    launch.limit_descriptors(request["descriptors"])
    variables = launch.environment(FOLDER, request)  # the shell stands in for the supervisor
    variables["PATH"] = f"{Path(sys.executable).parent}:{variables.get('PATH', os.defpath)}"
    del variables["RLMATRIX_STACKS"]
    variables["PYTHONFAULTHANDLER"] = "1"
    os.chdir(FOLDER / "work")
    print("The trial ran:", shlex.join(["python", *request["arguments"]]), flush=True)
    shell = shutil.which("bash") or "/bin/sh"
    os.execve(shell, [shell, *(["--norc"] if shell.endswith("bash") else [])], variables)


def mishaps(evidence: dict[str, Any]) -> Iterator[str]:
    stopped = evidence["stopped"]
    if stopped:
        yield f"stopped after {stopped['at']:.0f} s, {stopped['silent_for']:.0f} s without progress"
    for error in evidence["errors"]:
        if not error.get("ignored"):
            yield f"process {error['pid']} raised:\n{error['text']}"
    for process in evidence["processes"]:
        who, stack = f"process {process['pid']}", process["python_stack"] or ""
        if (fault := process["fault"]) and process["signal"]:
            frames = (f"  {each['library']}+{each['offset']:#x}" for each in fault["frames"][:12])
            yield "\n".join([f"{who} got {fault['signal']}", *frames, stack])
        elif process["killed_for"] == "memory":
            yield f"{who} was killed for memory"
        elif process["killed_for"]:
            yield from [f"{who} was in:\n{stack}"] if stopped and stack else []
        elif process["role"] and not process["received"] and not process["exit_was_planned"]:
            ending = process["signal"] or process["exit_code"]
            yield from [f"{who} ended with {ending}\n{stack}"] if ending else []
    if evidence["oom_kills"]:
        yield "the kernel killed a process for memory"


if __name__ == "__main__":
    if sys.argv[1:] == ["--shell"]:
        open_shell()
    main(FOLDER)
    recorded = json.loads((FOLDER / "evidence.json").read_text())
    found = list(mishaps(recorded))
    gave_up = [f"no verdict: {recorded['not_run']['reason']}"] if recorded["not_run"] else []
    said = "\n".join(
        [recorded["output"], "-" * 40, *(found + gave_up or ["every process ended well"])]
    )
    print(said.encode(errors="replace").decode())
    sys.exit(1 if found else 3 if gave_up else 0)
