"""Runs a program under a supervisor of its own: forked from this process, or in a fresh one."""

import ctypes
import importlib
import json
import multiprocessing.context
import multiprocessing.forkserver
import os
import socket
import sys
import tempfile
import time
import traceback
import types
import weakref
from collections.abc import Callable
from pathlib import Path
from typing import Any

from rlmatrix_harness import events, hooks
from rlmatrix_harness.hooks import errors
from rlmatrix_harness.stress.failures import Evidence
from rlmatrix_harness.supervisor import isolation, trial

MODULE = "stress_case"
# The seconds of idleness, and of one process's computing, that are a hang where nothing is
# reported. A fresh process has its imports to do, and TorchRL's own timeouts reach 10.
_BRIEF = {"stall": 3, "spin": 4}
_PATIENT = {"stall": 12, "spin": 30}
_LONGEST = 24 * 3600


def run(
    program: str,
    request: dict[str, Any],
    slowness: float,
    *,
    is_fresh: bool,
    is_patient: bool = False,
    is_long: bool = False,
) -> Evidence:
    """Run the source of a program, and return its evidence.

    `request` is the whole trial's. `slowness` multiplies the time that a hang is given.
    A program that `is_long` may compute for as long as the whole trial lasts.
    """
    usual = _PATIENT if is_fresh or is_patient else _BRIEF
    limits = {name: seconds * slowness for name, seconds in usual.items()}
    if is_long:
        limits |= {"spin": _LONGEST, "timeout": _LONGEST}
    with tempfile.TemporaryDirectory(dir=".", ignore_cleanup_errors=True) as name:
        folder = Path(name).absolute()
        began = time.time()
        (folder / "work").mkdir()
        (folder / f"work/{MODULE}.py").write_text(program)
        case_request = {**request, "arguments": [f"./{MODULE}.py"], **limits}
        (folder / "request.json").write_text(json.dumps(case_request))
        supervisor = in_child(trial.main, folder, None if is_fresh else _run_as_main)
        os.waitpid(supervisor, 0)
        evidence: Evidence = json.loads((folder / "evidence.json").read_text())
        pids = [process["pid"] for process in evidence["processes"]]
        isolation.remove_shared_files(pids, began)
        return evidence


def in_child(work: Callable[..., object], *arguments: object) -> int:
    """Call `work` in a forked process, which then exits, and return its pid."""
    pid = os.fork()
    if pid:
        return pid
    try:
        work(*arguments)
        os._exit(0)
    except Exception:
        traceback.print_exc()
    finally:
        os._exit(1)


def _run_as_main() -> None:
    """Run the program as Python would, in a process that has imported TorchRL already."""
    importlib.reload(events)
    hooks.install()
    sys.path.insert(0, os.getcwd())
    _spawn_from_a_copy()
    for inherited in list(weakref.finalize._registry):  # type: ignore[attr-defined]
        inherited.atexit = False  # or this process would remove its supervisor's folders
    path = os.path.abspath(f"{MODULE}.py")
    main = types.ModuleType("__main__")
    main.__file__ = path
    sys.modules["__main__"] = main
    status = 0
    try:
        exec(compile(Path(path).read_text(), path, "exec"), vars(main))
    except Exception as error:
        errors.report(error)
        status = 1
    del main  # so that its globals are freed when the interpreter's are
    ctypes.pythonapi.Py_Exit(status)


def _spawn_from_a_copy() -> None:
    """Make a copy of this process multiprocessing's fork server, and send `spawn` there too.

    Arguments are still pickled, and the copy has not touched CUDA.
    """
    server: Any = multiprocessing.forkserver._forkserver
    address = os.path.join(os.environ["TMPDIR"], "forks")
    listener = socket.socket(socket.AF_UNIX)
    listener.bind(address)
    listener.listen(64)
    alive_fd, server._forkserver_alive_fd = os.pipe()
    server._forkserver_address = address
    server.ensure_running = lambda: None
    contexts: Any = multiprocessing.context
    contexts.SpawnProcess._Popen = staticmethod(contexts.ForkServerProcess._Popen)
    in_child(lambda: multiprocessing.forkserver.main(listener.detach(), alive_fd, []))
    listener.close()
    os.close(alive_fd)
