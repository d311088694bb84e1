"""Reports each exception that nothing caught, with its process and time.

The output cannot give these: tracebacks of several processes interleave there.
"""

import sys
import threading
import traceback
from collections.abc import Callable
from types import ModuleType, TracebackType
from typing import Any

from rlmatrix_harness import events
from rlmatrix_harness.hooks import contexts
from rlmatrix_harness.hooks.imports import after_import

_MAX_TEXT = 16_000


def install() -> None:
    previous_hook, previous_thread_hook = sys.excepthook, threading.excepthook
    previous_unraisable_hook = sys.unraisablehook

    def hook(kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
        report(error)
        previous_hook(kind, error, trace)

    def thread_hook(failure: threading.ExceptHookArgs) -> None:
        if failure.exc_value:
            report(failure.exc_value)
        previous_thread_hook(failure)

    def unraisable_hook(failure: "sys.UnraisableHookArgs") -> None:
        try:
            if failure.exc_value:
                report(failure.exc_value, ignored=True)
        except Exception:  # this late in the exit, modules may be gone
            pass
        previous_unraisable_hook(failure)

    sys.excepthook, threading.excepthook, sys.unraisablehook = hook, thread_hook, unraisable_hook
    after_import("multiprocessing.process", _watch_workers)
    after_import("multiprocessing.queues", _watch_queue_feeders)


def report(error: BaseException, ignored: bool = False) -> None:
    if isinstance(error, SystemExit):
        return
    text = "".join(traceback.format_exception(error))
    if len(text) > _MAX_TEXT:
        text = f"{text[: _MAX_TEXT // 2]}\n[...]\n{text[-_MAX_TEXT // 2 :]}"
    events.emit("error", text=text, ignored=ignored)
    contexts.check()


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
        try:
            run()
        except BaseException as error:
            report(error)
            raise

    return reporting_run


def _watch_queue_feeders(queues: ModuleType) -> None:
    """A queue's thread drops what it cannot send and carries on, leaving the reader waiting."""
    print_error = queues.Queue._on_queue_feeder_error

    def on_error(error: BaseException, item: object) -> None:
        report(error)
        print_error(error, item)

    queues.Queue._on_queue_feeder_error = staticmethod(on_error)
