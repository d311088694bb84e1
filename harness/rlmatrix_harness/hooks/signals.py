"""Reports the signals that a process sends, and tells when one of its handlers is running."""

import itertools
import os
import signal
import sys
import threading
import time
import traceback
from collections.abc import Iterable
from types import FrameType

from rlmatrix_harness import events

_LAST_WORDS_SECONDS = 2


def report_sent(target: int, number: int) -> bool:
    """Without the tracer only the sender can tell. Returns whether it reaches the sender too."""
    from rlmatrix_harness.procfs import reached_by

    if number in (signal.SIGTERM, signal.SIGKILL) and target > 0 and _is_handling_a_lost_peer():
        _let_it_finish(target)
    is_own_crash = target == os.getpid() and number in events.FAULTS
    targets = reached_by(os.getpid(), target, number) if number and not is_own_crash else []
    if targets:
        events.emit("sent", targets=targets, signal=int(number))
    if os.getpid() in targets and target <= 0 and _is_the_programs_own_course():
        events.emit("ends_its_group")
    return os.getpid() in targets


def _is_the_programs_own_course() -> bool:
    """Whether the main thread got here by itself. A watchdog is another thread, or a handler."""
    callers = (frame for frame, _ in traceback.walk_stack(sys._getframe()))
    return threading.current_thread() is threading.main_thread() and not being_handled(callers)


def being_handled(frames: Iterable[FrameType]) -> str | None:
    """The signal whose handler is among these. A handler may since have been replaced, but it
    is still the one function that is given the frame which it was called from."""
    for frame in frames:
        code, values = frame.f_code, frame.f_locals
        named = [values.get(name) for name in code.co_varnames[: code.co_argcount + 1]]
        arguments = [v for each in named for v in (each if type(each) is tuple else [each])]
        for number, interrupted in itertools.pairwise(arguments):
            if interrupted is frame.f_back and type(number) is int and 0 < number < 32:
                return signal.Signals(number).name
    return None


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
