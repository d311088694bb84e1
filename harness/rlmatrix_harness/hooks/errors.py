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

_MAX_TEXT = 32_000
_MAX_MESSAGE = 8000
_MAX_FRAMES = 60


def install() -> None:
    """Watch every way in which an exception can end a thread or a process."""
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


def report(error: BaseException, *, ignored: bool = False) -> None:
    """Report an exception, unless it is SystemExit. Python carries on after an `ignored` one."""
    if not isinstance(error, SystemExit):
        events.emit("error", **described(error), ignored=ignored)
        contexts.check()


def _report_end(error: BaseException) -> None:
    """Report the exception that ends this process."""
    report(error)
    if not isinstance(error, SystemExit):  # so any earlier sys.exit was caught, and is no cause
        events.emit("exit", text="")


def described(error: BaseException) -> dict[str, object]:
    """Return an event's fields for an exception: its traceback, its types and its signal."""
    parts = traceback.format_exception(error, limit=-_MAX_FRAMES)
    text = "".join(_clip(part, _MAX_MESSAGE) for part in parts)
    return {
        "text": _clip(text, _MAX_TEXT),
        "types": [base.__name__ for base in type(error).__mro__],
        "signal": _signal_behind(error),
    }


def _clip(text: str, limit: int) -> str:
    """Return the text, without its middle if it is longer than the limit."""
    if len(text) <= limit:
        return text
    return f"{text[: limit // 2]}\n[...]\n{text[-limit // 2 :]}"


def _signal_behind(error: BaseException) -> str | None:
    """Return the signal whose handler raised the exception in order to unwind the process.

    An exception from a bug in a handler has no such signal.
    """
    import opcode

    trace = error.__traceback__
    while trace and trace.tb_next:
        trace = trace.tb_next
    if trace:
        instruction = trace.tb_frame.f_code.co_code[trace.tb_lasti]
        is_from_a_raise = instruction == opcode.opmap["RAISE_VARARGS"]
        is_meant = is_from_a_raise and type(error) is not AssertionError
        if is_meant and (signal := signals.being_handled([trace.tb_frame])):
            return signal
    return "SIGINT" if isinstance(error, KeyboardInterrupt) else None


def _on_uncaught(_hook: object, _type: object, error: BaseException, trace: Any) -> None:
    # An extension may print an exception this way and go on. The audit hook, which is one frame
    # up from here, then has a caller.
    if not sys._getframe(1).f_back:
        _report_end(error if error.__traceback__ else error.with_traceback(trace))
        events.emit("raised")


def _on_unraisable(_hook: object, failure: "sys.UnraisableHookArgs") -> None:
    if failure.exc_value:
        ended_a_thread = "in thread started by" in (failure.err_msg or "")
        report(failure.exc_value, ignored=not ended_a_thread)


def _on_kill(target: int, number: int) -> None:
    reaches_this_process = signals.report_sent(target, number)
    error = sys.exc_info()[1]
    # Ending one's own group in a `finally` would otherwise swallow the exception.
    if reaches_this_process and error:
        _report_exit(error)


def _report_exit(reason: BaseException) -> None:
    """Report why this process is leaving. That counts only if it does then end badly."""
    if not isinstance(reason, SystemExit):
        events.emit("exit", **described(reason))


class _Builtin:
    """Stands in for a built-in function.

    A Python function would be given `self` where a class has it as an attribute.
    """

    def __init__(self, function: Callable[..., NoReturn], module: str) -> None:
        functools.update_wrapper(self, function)
        self._function = function
        self._name = function.__name__
        self.__module__ = module

    def __call__(self, *args: Any, **kwargs: Any) -> NoReturn:
        self._function(*args, **kwargs)

    def __reduce__(self) -> str:
        return self._name  # pickle looks for it in its module


def _watch_exits() -> None:
    """Make sys.exit and os._exit report the reason for a failure.

    A status alone does not say why: `except ...: sys.exit(1)` is how many programs fail.
    """
    leave = sys.exit
    leave_at_once = os._exit

    @functools.wraps(leave)
    def reporting_exit(status: Any = None, /) -> NoReturn:
        is_a_failure = status is not None and status != 0
        if is_a_failure and not _report_why_leaving():
            message = "" if isinstance(status, int) else f"SystemExit: {status}"
            events.emit("exit", text=message[:_MAX_MESSAGE])
        leave(status)

    @functools.wraps(leave_at_once)
    def reporting_exit_at_once(status: int) -> NoReturn:
        try:
            if status:
                _report_why_leaving()
        finally:
            leave_at_once(status)

    sys.exit = _Builtin(reporting_exit, "sys")
    os._exit = _Builtin(reporting_exit_at_once, "os")


def _report_why_leaving() -> bool:
    """Report the signal or the exception that is being handled. Return whether there is one."""
    callers = (frame for frame, _ in traceback.walk_stack(sys._getframe(1)))
    handled = sys.exc_info()[1]
    if signal := signals.being_handled(callers):
        events.emit("exit", text="", signal=signal)
    elif handled:
        _report_exit(handled)
    return bool(signal or handled)


def _watch_threads() -> None:
    """Report the exception that ends a thread.

    Each thread makes its own function for calling threading.excepthook, when it is created.
    """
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
    """Report a worker's exception, which multiprocessing prints itself, past sys.excepthook."""
    bootstrap = process.BaseProcess._bootstrap

    def watched_bootstrap(self: Any, *args: object, **kwargs: object) -> object:
        self.run = _wrap_run(self.run)
        try:
            return bootstrap(self, *args, **kwargs)
        finally:
            contexts.check()  # a forked worker leaves through os._exit, past atexit

    process.BaseProcess._bootstrap = watched_bootstrap


def _wrap_run(run: Callable[[], None]) -> Callable[[], None]:
    def reporting_run() -> None:  # outcome/rules.py knows a worker's traceback by this name
        events.emit("began_work")
        try:
            run()
        except BaseException as error:
            _report_end(error)
            raise

    return reporting_run


def _watch_queue_feeders(queues: ModuleType) -> None:
    """Report why a queue's thread could not send an item.

    The thread drops the item and carries on, leaving the reader waiting.
    """
    print_error = queues.Queue._on_queue_feeder_error

    def on_error(error: BaseException, item: object) -> None:
        report(error)
        print_error(error, item)

    queues.Queue._on_queue_feeder_error = staticmethod(on_error)
