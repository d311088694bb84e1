"""Reports workers and how children end, and prepares the Python stack dumps."""

import faulthandler
import os
import threading
from types import ModuleType
from typing import Any

from rlmatrix_harness import events
from rlmatrix_harness.hooks.imports import after_import


def install(*, is_top: bool) -> None:
    """Install these hooks. The first Python process of a trial `is_top`."""
    is_traced = "RLMATRIX_TRACED" in os.environ
    if "RLMATRIX_STACKS" in os.environ:
        _prepare_dumps(for_crashes=not is_traced)
    after_import("multiprocessing.process", _report_workers)
    after_import("subprocess", _report_children_forgotten)
    if not is_traced:
        _report_ends_of_children()
    if is_top:
        events.emit("script")
        # Runs before threads and workers are joined, unlike atexit.
        threading._register_atexit(_report_exiting, os.getpid())  # type: ignore[attr-defined]


def _report_exiting(top_pid: int) -> None:
    if os.getpid() == top_pid:  # and not a forked child, which inherits the call
        events.emit("exiting")


def _prepare_dumps(*, for_crashes: bool) -> None:
    """Have this process and its forks write their Python stacks on request, each to its own file.

    With `for_crashes` they also do when they crash. The tracer asks for a crash's dump itself, so
    that the fault signals stay the workload's.
    """
    folder = os.environ["RLMATRIX_STACKS"]

    def open_stack_file() -> None:
        path = os.path.join(folder, str(os.getpid()))
        try:
            descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND | os.O_CLOEXEC)
        except OSError:
            return
        faulthandler.register(events.DUMP_SIGNAL, descriptor, all_threads=False)
        if for_crashes:
            faulthandler.enable(descriptor)

    open_stack_file()
    os.register_at_fork(after_in_child=open_stack_file)
    if for_crashes:  # disabling ours would remove any handler that was installed after it
        faulthandler.disable = lambda: None


def _report_workers(process: ModuleType) -> None:
    start = process.BaseProcess.start

    def reporting_start(self: Any) -> None:
        target = getattr(self, "_target", None)
        role = getattr(target, "__name__", type(self).__name__)
        start(self)
        events.emit("worker", child=self.pid, role=role)

    process.BaseProcess.start = reporting_start


def _report_children_forgotten(subprocess: ModuleType) -> None:
    """Report each child whose Popen is dropped before its status was read.

    subprocess reaps these itself, which is not the workload reading their status.
    """
    forget = subprocess.Popen.__del__

    def reporting_forget(self: Any) -> None:
        try:
            if self._child_created and self.returncode is None:
                events.emit("unread", child=self.pid)
        except Exception:  # late in the exit, any module may be gone
            pass
        forget(self)

    subprocess.Popen.__del__ = reporting_forget


def _report_ends_of_children() -> None:
    """Report how each child ended, which without the tracer only its parent learns."""
    wait = os.waitpid

    def reporting_wait(pid: int, options: int, /) -> tuple[int, int]:
        child, status = wait(pid, options)
        if child and (os.WIFEXITED(status) or os.WIFSIGNALED(status)):
            events.emit("ended", child=child, status=status)
        return child, status

    os.waitpid = reporting_wait
