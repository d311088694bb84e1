"""Reports each exception that ends a thread or a process, whatever hooks the workload has set.

The output cannot give these: tracebacks of several processes interleave there, and a program
prints those that it has handled too.
"""

import functools
import os
import sys
import threading
import traceback
from collections.abc import Callable
from types import ModuleType
from typing import Any, NoReturn

from rlmatrix_harness import events
from rlmatrix_harness.hooks import contexts, signals
from rlmatrix_harness.hooks.imports import after_import

_MAX_TEXT, _MAX_MESSAGE, _MAX_FRAMES = 32_000, 8000, 60


def install() -> None:
    listeners: dict[str, Callable[..., None]] = {
        "sys.excepthook": _on_uncaught,
        "sys.unraisablehook": _on_unraisable,
        "os.kill": _on_kill,
        "os.killpg": lambda group, number: _on_kill(-group, number),
    }

    def audit(event: str, arguments: tuple[Any, ...]) -> None:
        if event in listeners:
            try:  # noqa: SIM105  (late in the exit, any module may be gone)
                listeners[event](*arguments)
            except Exception:
                pass

    sys.addaudithook(audit)
    _watch_threads()
    _watch_exits()
    after_import("multiprocessing.process", _watch_workers)
    after_import("multiprocessing.queues", _watch_queue_feeders)


def report(error: BaseException, ignored: bool = False) -> None:
    if not isinstance(error, SystemExit):
        events.emit("error", **described(error), ignored=ignored)
        contexts.check()


def _report_end(error: BaseException) -> None:
    report(error)
    if not isinstance(error, SystemExit):  # so any earlier sys.exit was caught, and is no cause
        events.emit("exit", text="")


def described(error: BaseException) -> dict[str, object]:
    parts = traceback.format_exception(error, limit=-_MAX_FRAMES)
    return {
        "text": _clipped("".join(_clipped(part, _MAX_MESSAGE) for part in parts), _MAX_TEXT),
        "types": [each.__name__ for each in type(error).__mro__],
        "signal": _signal_behind(error),
    }


def _clipped(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[: most // 2]}\n[...]\n{text[-most // 2 :]}"


def _signal_behind(error: BaseException) -> str | None:
    """Where a handler raised it to unwind the process. A bug in a handler is not that."""
    import opcode

    trace = error.__traceback__
    while trace and trace.tb_next:
        trace = trace.tb_next
    raised_here = trace and trace.tb_frame.f_code.co_code[trace.tb_lasti]
    is_meant = raised_here == opcode.opmap["RAISE_VARARGS"] and type(error) is not AssertionError
    by_handler = signals.being_handled([trace.tb_frame]) if trace and is_meant else None
    return by_handler or ("SIGINT" if isinstance(error, KeyboardInterrupt) else None)


def _on_uncaught(_hook: object, _type: object, error: BaseException, trace: Any) -> None:
    # An extension may print an exception this way and go on, and then it has a caller.
    if not sys._getframe(1).f_back:
        _report_end(error if error.__traceback__ else error.with_traceback(trace))
        events.emit("raised")


def _on_unraisable(_hook: object, failure: "sys.UnraisableHookArgs") -> None:
    if failure.exc_value:
        report(failure.exc_value, ignored="in thread started by" not in (failure.err_msg or ""))


def _on_kill(target: int, number: int) -> None:
    # Ending one's own group in a `finally` would otherwise swallow the exception.
    if signals.report_sent(target, number) and (error := sys.exc_info()[1]):
        _report_exit(error)


def _report_exit(reason: BaseException) -> None:
    """It counts only if the process does then end badly."""
    if not isinstance(reason, SystemExit):
        events.emit("exit", **described(reason))


class _Builtin:
    """Stands in for one. A function would take `self` where a class has it as an attribute."""

    def __init__(self, function: Callable[..., NoReturn], module: str) -> None:
        functools.update_wrapper(self, function)
        self._function, self._name, self.__module__ = function, function.__name__, module

    def __call__(self, *args: Any, **kwargs: Any) -> NoReturn:
        self._function(*args, **kwargs)

    def __reduce__(self) -> str:
        return self._name  # pickle looks for it in its module


def _watch_exits() -> None:
    """A status alone does not say why: `except ...: sys.exit(1)` is how many programs fail."""
    leave, leave_at_once = sys.exit, os._exit

    @functools.wraps(leave)
    def reporting_exit(status: Any = None, /) -> NoReturn:
        if status is not None and status != 0 and not _report_why_leaving():
            said = "" if isinstance(status, int) else f"SystemExit: {status}"
            events.emit("exit", text=said[:_MAX_MESSAGE])
        leave(status)

    @functools.wraps(leave_at_once)
    def reporting_exit_at_once(status: int) -> NoReturn:
        try:
            if status:
                _report_why_leaving()
        finally:
            leave_at_once(status)

    sys.exit, os._exit = _Builtin(reporting_exit, "sys"), _Builtin(reporting_exit_at_once, "os")


def _report_why_leaving() -> bool:
    callers = (frame for frame, _ in traceback.walk_stack(sys._getframe(1)))
    handled = sys.exc_info()[1]
    if signal := signals.being_handled(callers):
        events.emit("exit", text="", signal=signal)
    elif handled:
        _report_exit(handled)
    return bool(signal or handled)


def _watch_threads() -> None:
    """Each thread makes its own way to threading.excepthook, when it is created."""
    make = threading._make_invoke_excepthook  # type: ignore[attr-defined]

    def make_reporting() -> Callable[[threading.Thread], None]:
        invoke = make()

        def reporting_invoke(thread: threading.Thread) -> None:
            try:
                report(sys.exc_info()[1] or SystemExit())
            finally:
                invoke(thread)

        return reporting_invoke

    threading._make_invoke_excepthook = make_reporting  # type: ignore[attr-defined]


def _watch_workers(process: ModuleType) -> None:
    """multiprocessing prints a worker's exception itself, past sys.excepthook."""
    bootstrap = process.BaseProcess._bootstrap

    def watched_bootstrap(self: Any, *args: object, **kwargs: object) -> object:
        self.run = _reporting(self.run)
        try:
            return bootstrap(self, *args, **kwargs)
        finally:
            contexts.check()  # a forked worker leaves through os._exit, past atexit

    process.BaseProcess._bootstrap = watched_bootstrap


def _reporting(run: Callable[[], None]) -> Callable[[], None]:
    def reporting_run() -> None:
        events.emit("began_work")
        try:
            run()
        except BaseException as error:
            _report_end(error)
            raise

    return reporting_run


def _watch_queue_feeders(queues: ModuleType) -> None:
    """A queue's thread drops what it cannot send and carries on, leaving the reader waiting."""
    print_error = queues.Queue._on_queue_feeder_error

    def on_error(error: BaseException, item: object) -> None:
        report(error)
        print_error(error, item)

    queues.Queue._on_queue_feeder_error = staticmethod(on_error)
