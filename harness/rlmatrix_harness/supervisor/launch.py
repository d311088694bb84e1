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
from typing import Any, NamedTuple

from rlmatrix_harness.supervisor import libc, ptrace

_HARNESS = Path(__file__).parents[2]
_MALLOC_DEBUG = "libc_malloc_debug.so.0"  # from glibc 2.34, MALLOC_CHECK_ does nothing without it
_TRACED = b"T"
_NOT_TRACED = b"-"


class Child(NamedTuple):
    pid: int
    is_traced: bool


def environment(folder: Path, request: dict[str, Any]) -> dict[str, str]:
    """Return the workload's environment variables."""
    variables = {
        **os.environ,
        "PYTHONUNBUFFERED": "1",
        **request["env"],
        **request.get("passed", {}),
    }
    _extend_search_paths(variables, folder)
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
        _prepend(variables, "LD_LIBRARY_PATH", folder / "simgpu")
        _prepend(variables, "LD_PRELOAD", "libsimgpu.so")
        variables["RLMATRIX_SIM_LEDGER"] = str(folder / "ledger")
    if request["debug"]:
        variables.update(CUDA_LAUNCH_BLOCKING="1", MALLOC_CHECK_="3")
        with contextlib.suppress(OSError):
            ctypes.CDLL(_MALLOC_DEBUG)
            _prepend(variables, "LD_PRELOAD", _MALLOC_DEBUG)
    return variables


def _extend_search_paths(variables: dict[str, str], folder: Path) -> None:
    """Put the stack's programs, the packages that came with the trial and the harness first."""
    package_folders = [Path(entry) for entry in sys.path]
    carried = folder / "site-packages"
    if carried.exists():
        package_folders.append(carried)
        _prepend(variables, "PYTHONPATH", carried)
    _prepend(variables, "PYTHONPATH", _HARNESS)
    _prepend(variables, "PATH", Path(sys.executable).parent)
    for packages in package_folders:
        programs = packages / "bin"  # where an image has its packages' programs
        if packages.name == "site-packages" and programs.exists():
            _prepend(variables, "PATH", programs)


def _prepend(variables: dict[str, str], name: str, entry: Path | str) -> None:
    rest = variables.get(name)
    variables[name] = f"{entry}:{rest}" if rest else str(entry)


def find_program(request: dict[str, Any], variables: dict[str, str], work: Path) -> str | None:
    """Return the path of the workload's program, or None if the stack has none of that name."""
    name: str = request.get("program", "python")
    if name in ("python", "python3"):
        return sys.executable
    if "/" in name:
        name = str(work / name)
    return shutil.which(name, path=variables["PATH"])


def write_suite_file(folder: Path, request: dict[str, Any], done: list[str]) -> None:
    """Tell the pytest plugin which tests to run, if the workload is a suite."""
    if suite := request.get("suite"):
        (folder / "suite.json").write_text(json.dumps({"only": suite["only"], "done": done}))


def limit_descriptors(request: dict[str, Any]) -> None:
    """Set the limit on open files, for this process and all that it starts."""
    current, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    usual = request.get("usual_descriptors", current)
    limit = request["descriptors"] or min(usual, most)
    if limit > most:
        raise SystemExit(f"`descriptors` is {limit}, and this host allows {most}")
    resource.setrlimit(resource.RLIMIT_NOFILE, (limit, most))


def sanitizer(request: dict[str, Any]) -> list[str]:
    """Return the words that put a command under compute-sanitizer, or none if it is not used."""
    if not request["debug"] or request["simulated"]:
        return []
    path = shutil.which("compute-sanitizer")
    return [path, "--target-processes", "all", "--error-exitcode", "1"] if path else []


def start(
    command: list[str],
    variables: dict[str, str],
    folder: Path,
    output: int,
    *,
    attach: Callable[[int], bool] | None = None,
    core_dumps: bool = False,
    enter: Callable[[], None] | None = None,
) -> Child:
    """Start a command in `folder`, with both its streams going to the descriptor `output`.

    `attach` gets the process's id before that runs anything, and returns whether it traces it.
    `enter` is a workload that this process has loaded already, and stands in for the command.
    """
    gate_out, gate_in = os.pipe()  # holds the child back until `attach` has answered
    pid = os.fork()
    if pid == 0:
        try:
            os.close(gate_in)
            if os.read(gate_out, 1) == _TRACED:
                variables["RLMATRIX_TRACED"] = "1"
                with contextlib.suppress(OSError):  # then only Python's own are known
                    ptrace.announce_sigkills()
            _prepare_child(folder, output, core_dumps=core_dumps)
            if enter:
                _drop_supervisors_handlers()
                os.environ.update(variables)
                enter()
            os.execve(command[0], command, variables)
        except Exception:
            traceback.print_exc(file=sys.stderr)
        finally:
            os._exit(127)
    is_traced = attach is not None and attach(pid)
    os.write(gate_in, _TRACED if is_traced else _NOT_TRACED)
    os.close(gate_in)
    os.close(gate_out)
    return Child(pid, is_traced)


def _drop_supervisors_handlers() -> None:
    """Handle signals as a new Python process would."""
    signal.set_wakeup_fd(-1)
    for number in (signal.SIGCHLD, signal.SIGTERM):
        signal.signal(number, signal.SIG_DFL)
    signal.signal(signal.SIGINT, signal.default_int_handler)


def _prepare_child(folder: Path, output: int, *, core_dumps: bool) -> None:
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
