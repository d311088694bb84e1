"""Starts the workload and the GPU watcher in the trial's environment."""

import contextlib
import ctypes
import json
import os
import resource
import shutil
import signal
import sys
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

from rlmatrix_harness.supervisor import libc, ptrace

_HARNESS = Path(__file__).parents[2]
_MALLOC_DEBUG = "libc_malloc_debug.so.0"  # from glibc 2.34, MALLOC_CHECK_ does nothing without it


def environment(folder: Path, request: dict[str, Any]) -> dict[str, str]:
    variables = {
        **os.environ,
        "PYTHONUNBUFFERED": "1",
        **request["env"],
        **request.get("passed", {}),
    }

    def prepend(name: str, value: object) -> None:
        variables[name] = ":".join(filter(None, [str(value), variables.get(name)]))

    carried = [each for each in [folder / "site-packages"] if each.exists()]
    prepend("PATH", Path(sys.executable).parent)
    for each in (*map(Path, sys.path), *carried):  # where an image has its packages' programs
        if each.name == "site-packages" and (each / "bin").exists():
            prepend("PATH", each / "bin")
    for each in (*carried, _HARNESS):
        prepend("PYTHONPATH", each)
    variables.update(
        RLMATRIX_EVENTS=str(folder / "events"),
        RLMATRIX_STACKS=str(folder / "stacks"),
        RLMATRIX_TOP="1",
        RLMATRIX_SEED=str(request["seed"]),
    )
    if request.get("suite"):
        variables["RLMATRIX_SUITE"] = str(folder / "suite.json")
    variables.setdefault("PYTHONHASHSEED", str(request["seed"]))
    if request["simulated"]:
        prepend("LD_LIBRARY_PATH", folder / "simgpu")
        prepend("LD_PRELOAD", "libsimgpu.so")
        variables["RLMATRIX_SIM_LEDGER"] = str(folder / "ledger")
    if request["debug"]:
        variables.update(CUDA_LAUNCH_BLOCKING="1", MALLOC_CHECK_="3")
        with contextlib.suppress(OSError):
            ctypes.CDLL(_MALLOC_DEBUG)
            prepend("LD_PRELOAD", _MALLOC_DEBUG)
    return variables


def program(request: dict[str, Any], variables: dict[str, str], work: Path) -> str | None:
    if (name := request.get("program", "python")) in ("python", "python3"):
        return sys.executable
    return shutil.which(str(work / name) if "/" in name else name, path=variables["PATH"])


def tell_suite(folder: Path, request: dict[str, Any], done: list[str]) -> None:
    if suite := request.get("suite"):
        (folder / "suite.json").write_text(json.dumps({"only": suite["only"], "done": done}))


def limit_descriptors(request: dict[str, Any]) -> None:
    now, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    limit = request["descriptors"] or min(request.get("usual_descriptors", now), most)
    if limit > most:
        raise SystemExit(f"`descriptors` is {limit}, and this host allows {most}")
    resource.setrlimit(resource.RLIMIT_NOFILE, (limit, most))


def sanitizer(request: dict[str, Any]) -> list[str]:
    path = request["debug"] and not request["simulated"] and shutil.which("compute-sanitizer")
    return [path, "--target-processes", "all", "--error-exitcode", "1"] if path else []


def start(
    command: list[str],
    variables: dict[str, str],
    folder: Path,
    output: int,
    attach: Callable[[int], bool] | None = None,
    core_dumps: bool = False,
    enter: Callable[[], None] | None = None,
) -> tuple[int, bool]:
    """Returns the process's id, and whether `attach` succeeded before it ran anything.
    `enter` is a workload that this process has loaded already, and stands in for the command."""
    gate_out, gate_in = os.pipe()
    if (pid := os.fork()) == 0:
        try:
            os.close(gate_in)
            if os.read(gate_out, 1) == b"T":
                variables["RLMATRIX_TRACED"] = "1"
                with contextlib.suppress(OSError):  # then only Python's own are known
                    ptrace.announce_sigkills()
            _prepare_child(folder, output, core_dumps)
            if enter:
                signal.set_wakeup_fd(-1)
                for number in (signal.SIGCHLD, signal.SIGTERM):
                    signal.signal(number, signal.SIG_DFL)
                signal.signal(signal.SIGINT, signal.default_int_handler)
                os.environ.update(variables)
                enter()
            os.execve(command[0], command, variables)
        except Exception:
            traceback.print_exc(file=sys.stderr)
        finally:
            os._exit(127)
    attached = bool(attach and attach(pid))
    os.write(gate_in, b"T" if attached else b"-")
    os.close(gate_in)
    os.close(gate_out)
    return pid, attached


def _prepare_child(folder: Path, output: int, core_dumps: bool) -> None:
    os.setsid()  # so that a workload which signals its group does not reach the supervisor
    libc.call("prctl", libc.PR_SET_PDEATHSIG, signal.SIGKILL.value)
    # A shell ignores these in a job that it starts in the background, and that is inherited.
    for number in (signal.SIGINT, signal.SIGQUIT, signal.SIGHUP):
        signal.signal(number, signal.SIG_DFL)
    os.chdir(folder)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(output, 1)
    os.dup2(output, 2)
    _, most = resource.getrlimit(resource.RLIMIT_CORE)
    resource.setrlimit(resource.RLIMIT_CORE, (most if core_dumps else 0, most))
    with contextlib.suppress(OSError):  # so that the OOM killer spares the supervisor
        Path("/proc/self/oom_score_adj").write_text("1000")
