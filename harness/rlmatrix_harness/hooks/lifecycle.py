"""Reports workers, the signals sent to them and their ends, and prepares the Python stack dumps."""

import faulthandler
import os
import signal
import sys
import threading
import time
from types import ModuleType
from typing import Any

from rlmatrix_harness import events
from rlmatrix_harness.hooks.imports import after_import

_LAST_WORDS_SECONDS = 2


def install(is_top: bool) -> None:
    if "RLMATRIX_STACKS" in os.environ:
        _open_stack_file()
        os.register_at_fork(after_in_child=_open_stack_file)
    after_import("multiprocessing.process", _report_workers)
    _report_signals_sent()
    if "RLMATRIX_TRACED" not in os.environ:
        _report_ends_of_children()
    if is_top:
        # Runs before threads and workers are joined, unlike atexit.
        threading._register_atexit(events.emit, "exiting")  # type: ignore[attr-defined]


def _open_stack_file() -> None:
    path = os.path.join(os.environ["RLMATRIX_STACKS"], str(os.getpid()))
    try:
        descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND | os.O_CLOEXEC)
    except OSError:
        return
    faulthandler.enable(descriptor)
    faulthandler.register(events.DUMP_SIGNAL, descriptor)


def _report_workers(process: ModuleType) -> None:
    start = process.BaseProcess.start

    def reporting_start(self: Any) -> None:
        role = getattr(getattr(self, "_target", None), "__name__", type(self).__name__)
        start(self)
        events.emit("worker", child=self.pid, role=role)

    process.BaseProcess.start = reporting_start


def _report_signals_sent() -> None:
    """Nobody can see who sent a SIGKILL, so the sender says so."""
    kill, kill_group = os.kill, os.killpg

    def reporting_kill(pid: int, number: int, /) -> None:
        if number in (signal.SIGTERM, signal.SIGKILL) and _is_handling_a_lost_peer():
            _let_it_finish(pid)
        if number:
            events.emit("sent", target=pid, signal=int(number))
        kill(pid, number)

    def reporting_kill_group(group: int, number: int, /) -> None:
        from rlmatrix_harness.procfs import all_processes

        for process in all_processes() if number else []:
            if process.group == group:
                events.emit("sent", target=process.pid, signal=int(number))
        kill_group(group, number)

    os.kill, os.killpg = reporting_kill, reporting_kill_group


def _is_handling_a_lost_peer() -> bool:
    error = sys.exc_info()[1]
    chain = (error, error.__context__) if error else ()
    return any(isinstance(each, EOFError | ConnectionError) for each in chain)


def _let_it_finish(pid: int) -> None:
    """A failing worker's pipe closes first, so its parent may end it before it has said why."""
    from rlmatrix_harness.procfs import read

    end = time.monotonic() + _LAST_WORDS_SECONDS
    while time.monotonic() < end and pid != os.getpid():
        time.sleep(0.02)
        if read(f"/proc/{pid}/stat").rpartition(") ")[2][:1] not in ("R", "D", "t"):
            return


def _report_ends_of_children() -> None:
    """Without the tracer, only a child's parent learns how it ended."""
    wait = os.waitpid

    def reporting_wait(pid: int, options: int, /) -> tuple[int, int]:
        child, status = wait(pid, options)
        if child and (os.WIFEXITED(status) or os.WIFSIGNALED(status)):
            events.emit("ended", child=child, status=status)
        return child, status

    os.waitpid = reporting_wait
